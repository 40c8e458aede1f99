// What code that was translated from Lua calls: LuaJIT's arithmetic where it differs from C++'s, and memory access.
#pragma once
#include "perigee/detail/common/kernel_error.cuh"

namespace perigee {
namespace detail {
namespace lua {

// `site` names a message of src/device/lua_sites.c, which the two numbers complete.
PERIGEE_INLINE void fail(ErrorSink sink, i64 site, f64 first, f64 second) {
  sink.operation = 0;
  sink.raise(site, from_bits<i64>(first), from_bits<i64>(second));
}

PERIGEE_INLINE ErrorSink sink_at(const void *words) {
  ErrorSink sink;
  memcpy(&sink, words, sizeof sink);
  return sink;
}

// ---- Numbers ----

// The divisor is not zero.
template <class T> PERIGEE_INLINE T floor_divide(T a, T b) {
  const T quotient = a / b, rest = a % b;
  return quotient - (rest != 0 && (rest < 0) != (b < 0));
}
template <class T> PERIGEE_INLINE T modulo(T a, T b) {
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
// The intrinsics keep the compiler from contracting the product and the difference.
PERIGEE_INLINE f64 modulo(f64 a, f64 b) { return __dsub_rn(a, __dmul_rn(::floor(a / b), b)); }

// The unevaluated sum of two doubles, with Dekker's product.
struct DoubleDouble {
  f64 high, low;
  PERIGEE_INLINE DoubleDouble times(DoubleDouble other) const {
    const f64 product = __dmul_rn(high, other.high);
    const f64 rest = __fma_rn(high, other.low, __fma_rn(low, other.high, __fma_rn(high, other.high, -product)));
    const f64 sum = __dadd_rn(product, rest);
    return {sum, __dsub_rn(rest, __dsub_rn(sum, product))};
  }
};

// CUDA's pow may miss by two units in the last place, even where the power is a whole number. So a whole exponent is
// done by binary exponentiation, in twice the precision.
PERIGEE_INLINE f64 power(f64 base, f64 exponent) {
  constexpr f64 max_exponent = 1024, tiny = 0x1p-900, huge = 0x1p1023;
  if (exponent != ::floor(exponent) || ::fabs(exponent) > max_exponent) return ::pow(base, exponent);
  DoubleDouble result = {1, 0}, square = {base, 0};
  for (int left = int(::fabs(exponent)); left; left >>= 1, square = square.times(square))
    if (left & 1) result = result.times(square);
  if (!(::fabs(result.high) > tiny && ::fabs(result.high) <= huge)) return ::pow(base, exponent);
  if (exponent >= 0) return result.high;
  const f64 guess = 1 / result.high;
  return __fma_rn(guess, __fma_rn(-guess, result.low, __fma_rn(-guess, result.high, 1.0)), guess);
}
PERIGEE_INLINE f32 power(f32 base, f32 exponent) { return ::powf(base, exponent); }

// As in LuaJIT, adding 2^52 + 2^51 leaves the rounded number in the low bits.
PERIGEE_INLINE i32 to_bits(f64 x) { return from_bits<i32>(__dadd_rn(x, 0x1.8p52)); }
PERIGEE_INLINE i32 to_bits(i64 x) { return i32(x); }
PERIGEE_INLINE i32 to_bits(i32 x) { return x; }
PERIGEE_INLINE i32 rotate_left(i32 x, i32 by) { return i32(u32(x) << (by & 31) | u32(x) >> (-u32(by) & 31)); }

template <class T> PERIGEE_INLINE T mantissa_of(T x) {
  int exponent = 0;
  return ::frexp(x, &exponent);
}
template <class T> PERIGEE_INLINE i32 exponent_of(T x) {
  int exponent = 0;
  ::frexp(x, &exponent);
  return exponent;
}

// LuaJIT prints no sign for NaN.
PERIGEE_INLINE f64 printable(f64 x) { return x != x ? from_bits<f64>(0x7ff8000000000000ULL) : x; }

// ---- Memory ----

PERIGEE_INLINE u32 at_most(i32 place, u32 last) { return u32(place) < last ? u32(place) : last; }

// The host writes 64 bits. A kernel that was built for a small number reads only the low ones, since the compiler would
// turn a cast into 64-bit arithmetic.
template <class T> struct alignas(8) Size { T value; };

// The host fills it in this order. The strides are in bytes.
template <int Rank, class T> struct View {
  char *data;
  Size<T> shape[Rank], strides[Rank];
};
template <class T> struct View<0, T> { char *data; };

// A part of a struct that is only ever copied.
template <int Size> struct Bytes { char bytes[Size]; };

template <class T, bool Aligned> PERIGEE_INLINE T load(const char *address) {
  if constexpr (Aligned) return *reinterpret_cast<const T *>(address);
  T value;
  memcpy(&value, address, sizeof value);
  return value;
}

template <class T, bool Aligned> PERIGEE_INLINE void store(char *address, T value) {
  if constexpr (Aligned)
    *reinterpret_cast<T *>(address) = value;
  else
    memcpy(address, &value, sizeof value);
}

} // namespace lua
} // namespace detail
} // namespace perigee
