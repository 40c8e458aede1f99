// Stands in for <stdint.h> under NVRTC. The 64-bit types are long long because CCCL's headers declare them so too.
#ifndef PERIGEE_STDINT_H
#define PERIGEE_STDINT_H

#define PERIGEE_INTEGERS(SIGNED, UNSIGNED, type)                                                                       \
  typedef signed type SIGNED;                                                                                          \
  typedef unsigned type UNSIGNED;                                                                                      \
  namespace std {                                                                                                      \
  using ::SIGNED;                                                                                                      \
  using ::UNSIGNED;                                                                                                    \
  }
#define PERIGEE_WIDTH(bits, type)                                                                                      \
  PERIGEE_INTEGERS(int##bits##_t, uint##bits##_t, type)                                                                \
  PERIGEE_INTEGERS(int_least##bits##_t, uint_least##bits##_t, type)                                                    \
  PERIGEE_INTEGERS(int_fast##bits##_t, uint_fast##bits##_t, type)

PERIGEE_WIDTH(8, char)
PERIGEE_WIDTH(16, short)
PERIGEE_WIDTH(32, int)
PERIGEE_WIDTH(64, long long)
PERIGEE_INTEGERS(intptr_t, uintptr_t, long long)
PERIGEE_INTEGERS(intmax_t, uintmax_t, long long)

#undef PERIGEE_WIDTH
#undef PERIGEE_INTEGERS

#ifndef INT8_MAX
#define INT8_MAX 127
#define INT16_MAX 32767
#define INT32_MAX 2147483647
#define INT64_MAX 9223372036854775807LL
#define INT8_MIN (-INT8_MAX - 1)
#define INT16_MIN (-INT16_MAX - 1)
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT8_MAX 255
#define UINT16_MAX 65535
#define UINT32_MAX 4294967295U
#define UINT64_MAX 18446744073709551615ULL
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define INTMAX_MIN INT64_MIN
#define INTMAX_MAX INT64_MAX
#define UINTMAX_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX

#define INT8_C(x) x
#define INT16_C(x) x
#define INT32_C(x) x
#define INT64_C(x) x##LL
#define UINT8_C(x) x
#define UINT16_C(x) x
#define UINT32_C(x) x##U
#define UINT64_C(x) x##ULL
#endif

#endif
