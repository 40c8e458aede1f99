// CUDA's intrinsics that convert between number types or reinterpret their bits.
#pragma once

namespace __perigee {

// The GPU's float to integer conversion. NaN gives 0 from float to 32 bits or fewer, and otherwise only the top bit.
template <class To, class From> __PERIGEE_INLINE To clamp_to(From x) {
  constexpr int value_bits = 8 * sizeof(To) - (To(-1) < 0);
  constexpr To highest = To(~0ULL >> (64 - value_bits));
  if (x != x) return sizeof(From) < 8 && sizeof(To) < 8 ? To(0) : To(1ULL << (8 * sizeof(To) - 1));
  if (x >= From(highest)) return highest;
  return x <= From(To(~highest)) ? To(~highest) : To(x);
}

enum rounding { rn, rz, ru, rd };

// Which way the nearest value must step for this rounding, given whether it lies above or below the exact one.
__PERIGEE_INLINE int correction(rounding mode, bool above, bool below, bool negative) {
  if (above && (mode == rd || (mode == rz && !negative))) return -1;
  return below && (mode == ru || (mode == rz && negative));
}

// long double holds every 64-bit integer exactly.
template <class To> __PERIGEE_INLINE To round_to(long double exact, rounding mode) {
  const To near = To(exact);
  const int step = correction(mode, near > exact, near < exact, exact < 0);
  if (step == 0) return near;
  const float limit = step * __builtin_inff();
  return sizeof(To) == sizeof(float) ? __builtin_nextafterf(near, limit) : __builtin_nextafter(near, limit);
}

__PERIGEE_INLINE double whole(double x, rounding mode) {
  return mode == rn ? __builtin_rint(x) : mode == ru ? __builtin_ceil(x) : mode == rd ? __builtin_floor(x) : x;
}

} // namespace __perigee

#define __PERIGEE_EACH_ROUNDING(define, ...)                                                                           \
  define(rn, __VA_ARGS__) define(rz, __VA_ARGS__) define(ru, __VA_ARGS__) define(rd, __VA_ARGS__)
#define __PERIGEE_NARROW(mode, name, From, To)                                                                         \
  __PERIGEE_INLINE To __##name##_##mode(From x) {                                                                      \
    return __perigee::mode == __perigee::rn ? To(x) : __perigee::round_to<To>(x, __perigee::mode);                     \
  }
#define __PERIGEE_CONVERT(mode, Float, name, Integer)                                                                  \
  __PERIGEE_INLINE Integer __##Float##2##name##_##mode(Float x) {                                                      \
    return __perigee::clamp_to<Integer>(Float(__perigee::whole(x, __perigee::mode)));                                  \
  }                                                                                                                    \
  __PERIGEE_NARROW(mode, name##2##Float, Integer, Float)
#define __PERIGEE_CONVERSIONS(name, Integer)                                                                           \
  __PERIGEE_EACH_ROUNDING(__PERIGEE_CONVERT, float, name, Integer)                                                     \
  __PERIGEE_EACH_ROUNDING(__PERIGEE_CONVERT, double, name, Integer)

__PERIGEE_CONVERSIONS(int, int)
__PERIGEE_CONVERSIONS(uint, unsigned)
__PERIGEE_CONVERSIONS(ll, long long)
__PERIGEE_CONVERSIONS(ull, unsigned long long)
__PERIGEE_EACH_ROUNDING(__PERIGEE_NARROW, double2float, double, float)

#define __PERIGEE_REINTERPRET(name, From, To)                                                                          \
  __PERIGEE_INLINE To name(From x) { return __perigee::bits_as<To>(x); }
__PERIGEE_REINTERPRET(__float_as_int, float, int)
__PERIGEE_REINTERPRET(__float_as_uint, float, unsigned)
__PERIGEE_REINTERPRET(__int_as_float, int, float)
__PERIGEE_REINTERPRET(__uint_as_float, unsigned, float)
__PERIGEE_REINTERPRET(__double_as_longlong, double, long long)
__PERIGEE_REINTERPRET(__longlong_as_double, long long, double)

__PERIGEE_INLINE int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
__PERIGEE_INLINE int __double2loint(double x) { return int(__double_as_longlong(x)); }
__PERIGEE_INLINE double __hiloint2double(int high, int low) {
  return __longlong_as_double((long long)high << 32 | unsigned(low));
}
