// cuRAND's default generator, Marsaglia's xorwow, with the same state and the same stream of integers.
//
// The user's macros are in force here, so parameters have reserved names.
#pragma once

#include <math.h>

struct curandStateXORWOW {
  unsigned d, v[5];
  int boxmuller_flag;
  int boxmuller_flag_double;
  float boxmuller_extra;
  double boxmuller_extra_double;
};
typedef curandStateXORWOW curandStateXORWOW_t, curandState_t, curandState;

namespace __perigee::xorwow {

inline constexpr unsigned weyl_step = 362437;

__PERIGEE_INLINE void shift(unsigned (&__v)[5]) {
  const unsigned __oldest = __v[0] ^ __v[0] >> 2, __newest = __v[4];
  for (int __i = 0; __i < 4; __i++) __v[__i] = __v[__i + 1];
  __v[4] = __newest ^ __newest << 4 ^ __oldest ^ __oldest << 1;
}

// `shift` is linear over GF(2), so n of them come to the polynomial x^n in it, modulo its characteristic polynomial
// (Haramoto, Matsumoto, Nishimura, Panneton and L'Ecuyer, 2008).
struct polynomial {
  unsigned long long __words[3];
  bool has(int __power) const { return __words[__power / 64] >> __power % 64 & 1; }
};
inline constexpr int degree = 160;
inline constexpr polynomial x_to_degree = {{0x861003000060001, 0xf3c003500062121, 0xf0e}};
inline constexpr polynomial one_step = {{2}};
// x^(2^67)
inline constexpr polynomial one_sequence = {{0x77bbc24826294934, 0x930052d41a87dad0, 0x947e6dd2}};

inline polynomial times(const polynomial &__a, const polynomial &__b) {
  polynomial __sum = {};
  for (int __power = degree - 1; __power >= 0; __power--) {
    const unsigned long long __reduce = -1ULL * __sum.has(degree - 1), __add = -1ULL * __b.has(__power);
    for (int __i = 2; __i >= 0; __i--)
      __sum.__words[__i] = (__sum.__words[__i] << 1 | (__i ? __sum.__words[__i - 1] >> 63 : 0)) ^
                           (x_to_degree.__words[__i] & __reduce) ^ (__a.__words[__i] & __add);
  }
  return __sum;
}

__attribute__((noinline)) inline void jump(unsigned (&__v)[5], const polynomial &__stride, unsigned long long __count) {
  if (!__count) return;
  polynomial __all = __stride;
  for (int __bit = 62 - __clzll(__count); __bit >= 0; __bit--) {
    __all = times(__all, __all);
    if (__count >> __bit & 1) __all = times(__all, __stride);
  }
  unsigned __sum[5] = {};
  for (int __power = 0; __power < degree; __power++, shift(__v))
    for (int __i = 0; __i < 5; __i++) __sum[__i] ^= __all.has(__power) ? __v[__i] : 0;
  memcpy(__v, __sum, sizeof __sum);
}

// Box-Muller makes two numbers at a time, and the state keeps the second.
template <class _Real, class _Draw>
__PERIGEE_INLINE _Real one_of_pair(int &__has_spare, _Real &__spare, const _Draw &__draw) {
  __has_spare = !__has_spare;
  if (!__has_spare) return __spare;
  const auto __pair = __draw();
  __spare = __pair.y;
  return __pair.x;
}

} // namespace __perigee::xorwow

inline void skipahead(unsigned long long __count, curandState *__state) {
  __perigee::xorwow::jump(__state->v, __perigee::xorwow::one_step, __count);
  __state->d += __perigee::xorwow::weyl_step * unsigned(__count);
}
inline void skipahead_sequence(unsigned long long __count, curandState *__state) {
  __perigee::xorwow::jump(__state->v, __perigee::xorwow::one_sequence, __count);
}

// The constants are Marsaglia's starting state, and those with which cuRAND scrambles a seed into it.
inline void curand_init(unsigned long long __seed, unsigned long long __sequence, unsigned long long __offset,
                        curandState *__state) {
  const unsigned __low = (unsigned(__seed) ^ 0xaad26b49U) * 1099087573U;
  const unsigned __high = (unsigned(__seed >> 32) ^ 0xf7dcefddU) * 2591861531U;
  *__state = {6615241 + __low + __high,
              {123456789 + __low, 362436069 ^ __low, 521288629 + __high, 88675123 ^ __high, 5783321 + __low}};
  skipahead_sequence(__sequence, __state);
  skipahead(__offset, __state);
}

inline unsigned curand(curandState *__state) {
  __perigee::xorwow::shift(__state->v);
  return __state->v[4] + (__state->d += __perigee::xorwow::weyl_step);
}

// In (0, 1].
inline float curand_uniform(curandState *__state) { return (curand(__state) * 0x1p-32F) + 0x1p-33F; }
inline double curand_uniform_double(curandState *__state) {
  const unsigned long long __low = curand(__state), __high = curand(__state);
  return (__low ^ __high << 21) * 0x1p-53 + 0x1p-54;
}

inline float2 curand_normal2(curandState *__state) {
  const float __radius = sqrtf(-2 * logf(curand_uniform(__state))), __turns = curand_uniform(__state);
  return {__radius * sinpif(2 * __turns), __radius * cospif(2 * __turns)};
}
inline double2 curand_normal2_double(curandState *__state) {
  const double __radius = sqrt(-2 * log(curand_uniform_double(__state))), __turns = curand_uniform_double(__state);
  return {__radius * sinpi(2 * __turns), __radius * cospi(2 * __turns)};
}
inline float curand_normal(curandState *__state) {
  return __perigee::xorwow::one_of_pair(__state->boxmuller_flag, __state->boxmuller_extra,
                                        [=] { return curand_normal2(__state); });
}
inline double curand_normal_double(curandState *__state) {
  return __perigee::xorwow::one_of_pair(__state->boxmuller_flag_double, __state->boxmuller_extra_double,
                                        [=] { return curand_normal2_double(__state); });
}
inline float curand_log_normal(curandState *__state, float __mean, float __deviation) {
  return expf(__mean + __deviation * curand_normal(__state));
}
inline double curand_log_normal_double(curandState *__state, double __mean, double __deviation) {
  return exp(__mean + __deviation * curand_normal_double(__state));
}
