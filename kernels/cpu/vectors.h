// CUDA's vector types, with its sizes and alignments.
#pragma once

#define __PERIGEE_VECTOR4(name, T, alignment)                                                                          \
  struct alignas(alignment) name {                                                                                     \
    T x, y, z, w;                                                                                                      \
  };                                                                                                                   \
  __PERIGEE_INLINE name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }

#define __PERIGEE_VECTORS(name, T)                                                                                     \
  struct name##1 {                                                                                                     \
    T x;                                                                                                               \
  };                                                                                                                   \
  struct alignas(2 * sizeof(T)) name##2 {                                                                              \
    T x, y;                                                                                                            \
  };                                                                                                                   \
  struct name##3 {                                                                                                     \
    T x, y, z;                                                                                                         \
  };                                                                                                                   \
  __PERIGEE_INLINE name##1 make_##name##1(T x) { return {x}; }                                                         \
  __PERIGEE_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }                                                 \
  __PERIGEE_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                                         \
  __PERIGEE_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

#define __PERIGEE_WIDE_VECTORS(name, T)                                                                                \
  __PERIGEE_VECTORS(name, T)                                                                                           \
  __PERIGEE_VECTOR4(name##4_16a, T, 16)                                                                                \
  __PERIGEE_VECTOR4(name##4_32a, T, 32)

__PERIGEE_VECTORS(char, signed char)
__PERIGEE_VECTORS(uchar, unsigned char)
__PERIGEE_VECTORS(short, short)
__PERIGEE_VECTORS(ushort, unsigned short)
__PERIGEE_VECTORS(int, int)
__PERIGEE_VECTORS(uint, unsigned)
__PERIGEE_VECTORS(float, float)
__PERIGEE_WIDE_VECTORS(long, long)
__PERIGEE_WIDE_VECTORS(ulong, unsigned long)
__PERIGEE_WIDE_VECTORS(longlong, long long)
__PERIGEE_WIDE_VECTORS(ulonglong, unsigned long long)
__PERIGEE_WIDE_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  __PERIGEE_INLINE constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  __PERIGEE_INLINE constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  __PERIGEE_INLINE constexpr operator uint3() const { return {x, y, z}; }
};
