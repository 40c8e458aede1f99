// The two 16-bit float types and their pairs. cuda_fp16.h and cuda_bf16.h each include this with their own names:
// __PERIGEE_HALF and __PERIGEE_PAIR are the types, __PERIGEE_FRACTION is the count of fraction bits, and
// __PERIGEE_NAME(before, after) puts "half" or "bfloat16" between two parts of a function's name.
//
// The user's macros are in force here, so template parameters have reserved names.

#ifndef __PERIGEE_HALF_BITS
#define __PERIGEE_HALF_BITS
namespace __perigee {

template <int _Fraction> struct half_format {
  static constexpr int bias = (1 << (14 - _Fraction)) - 1;
  static constexpr unsigned infinity = 0x7fffU >> _Fraction << _Fraction;

  static unsigned short encode(double value, rounding mode) {
    if (value != value) return 0x7fff;
    const auto bits = bits_as<unsigned long long>(value);
    const unsigned sign = bits >> 48 & 0x8000;
    if (value == 0 || __builtin_isinf(value)) return sign | (value == 0 ? 0 : infinity);
    const int exponent = int(bits >> 52 & 0x7ff) - 1023 + bias;
    const unsigned long long digits = bits << 12 >> 12 | 1ULL << 52;
    const int dropped = min(52 - _Fraction + max(1 - exponent, 0), 63);
    const unsigned long long rest = digits << (64 - dropped);
    // A carry out of the fraction runs into the exponent, which is right.
    unsigned kept = unsigned(digits >> dropped) + (max(exponent - 1, 0) << _Fraction);
    const bool outward = mode == (sign ? rd : ru);
    kept += mode == rn ? (rest | (kept & 1)) > 1ULL << 63 : outward && rest;
    return sign | min(kept, infinity - !(mode == rn || outward));
  }

  static __PERIGEE_INLINE float decode(unsigned short bits) {
    if (bias == 127) return bits_as<float>(unsigned(bits) << 16);
    const unsigned moved = (bits & 0x7fffU) << (23 - _Fraction);
    const float size = (bits & infinity) == infinity ? bits_as<float>(moved | 0x7f800000U)
                                                     : bits_as<float>(moved) * bits_as<float>((254 - bias) << 23);
    return bits & 0x8000 ? -size : size;
  }
};

} // namespace __perigee

#define __PERIGEE_PASTE_(a, b) a##b
#define __PERIGEE_PASTE(a, b) __PERIGEE_PASTE_(a, b)
#endif

#define _H __PERIGEE_HALF
#define _H2 __PERIGEE_PAIR
#define _Format __perigee::half_format<__PERIGEE_FRACTION>

struct alignas(2) __PERIGEE_PASTE(_H, _raw) {
  unsigned short x;
};
struct alignas(4) __PERIGEE_PASTE(_H2, _raw) {
  unsigned short x, y;
};

// It converts to and from every number type, as CUDA's does, so the same mixed expressions are ambiguous.
#define __PERIGEE_HALF_INTEGER(_Type)                                                                                  \
  __PERIGEE_INLINE _H(_Type value) : _H(double(value)) {}                                                              \
  __PERIGEE_INLINE operator _Type() const { return __perigee::clamp_to<_Type>(float(*this)); }

struct alignas(2) _H {
  unsigned short __x;

  _H() = default;
  __PERIGEE_INLINE constexpr _H(const __PERIGEE_PASTE(_H, _raw) & raw) : __x(raw.x) {}
  __PERIGEE_INLINE _H(double value) : __x(_Format::encode(value, __perigee::rn)) {}
  __PERIGEE_INLINE _H(float value) : _H(double(value)) {}
  __PERIGEE_INLINE operator __PERIGEE_PASTE(_H, _raw)() const { return {__x}; }
  __PERIGEE_INLINE operator float() const { return _Format::decode(__x); }
  __PERIGEE_INLINE constexpr operator bool() const { return (__x & 0x7fff) != 0; }
  __PERIGEE_INLINE operator char() const { return __perigee::clamp_to<char>(float(*this)); }
  __PERIGEE_INLINE operator signed char() const { return __perigee::clamp_to<signed char>(float(*this)); }
  __PERIGEE_INLINE operator unsigned char() const { return __perigee::clamp_to<unsigned char>(float(*this)); }
  __PERIGEE_HALF_INTEGER(short)
  __PERIGEE_HALF_INTEGER(unsigned short)
  __PERIGEE_HALF_INTEGER(int)
  __PERIGEE_HALF_INTEGER(unsigned)
  __PERIGEE_HALF_INTEGER(long)
  __PERIGEE_HALF_INTEGER(unsigned long)
  __PERIGEE_HALF_INTEGER(long long)
  __PERIGEE_HALF_INTEGER(unsigned long long)
};

struct alignas(4) _H2 {
  _H x, y;

  _H2() = default;
  __PERIGEE_INLINE constexpr _H2(const _H &low, const _H &high) : x(low), y(high) {}
  __PERIGEE_INLINE _H2(const __PERIGEE_PASTE(_H2, _raw) & raw) : _H2(__perigee::bits_as<_H2>(raw)) {}
  __PERIGEE_INLINE operator __PERIGEE_PASTE(_H2, _raw)() const { return {x.__x, y.__x}; }
};

// ---- Conversions ----

__PERIGEE_INLINE _H __PERIGEE_NAME(__ushort_as_, )(unsigned short bits) { return __perigee::bits_as<_H>(bits); }
__PERIGEE_INLINE _H __PERIGEE_NAME(__short_as_, )(short bits) { return __perigee::bits_as<_H>(bits); }
__PERIGEE_INLINE unsigned short __PERIGEE_NAME(__, _as_ushort)(_H a) { return a.__x; }
__PERIGEE_INLINE short __PERIGEE_NAME(__, _as_short)(_H a) { return short(a.__x); }
__PERIGEE_INLINE _H __PERIGEE_NAME(__float2, )(float value) { return value; }
__PERIGEE_INLINE _H __PERIGEE_NAME(__double2, )(double value) { return value; }
__PERIGEE_INLINE float __PERIGEE_NAME(__, 2float)(_H a) { return a; }

#define __PERIGEE_HALF_FROM(mode, prefix, _Type)                                                                       \
  __PERIGEE_INLINE _H __PERIGEE_NAME(prefix, _##mode)(_Type value) {                                                   \
    return __perigee::bits_as<_H>(_Format::encode(double(value), __perigee::mode));                                    \
  }
#define __PERIGEE_HALF_CONVERT(mode, name, _Type)                                                                      \
  __PERIGEE_HALF_FROM(mode, __##name##2, _Type)                                                                        \
  __PERIGEE_INLINE _Type __PERIGEE_NAME(__, 2##name##_##mode)(_H a) {                                                  \
    return __perigee::clamp_to<_Type>(float(__perigee::whole(float(a), __perigee::mode)));                             \
  }
__PERIGEE_EACH_ROUNDING(__PERIGEE_HALF_FROM, __float2, float)
__PERIGEE_EACH_ROUNDING(__PERIGEE_HALF_CONVERT, short, short)
__PERIGEE_EACH_ROUNDING(__PERIGEE_HALF_CONVERT, ushort, unsigned short)
__PERIGEE_EACH_ROUNDING(__PERIGEE_HALF_CONVERT, int, int)
__PERIGEE_EACH_ROUNDING(__PERIGEE_HALF_CONVERT, uint, unsigned)
__PERIGEE_EACH_ROUNDING(__PERIGEE_HALF_CONVERT, ll, long long)
__PERIGEE_EACH_ROUNDING(__PERIGEE_HALF_CONVERT, ull, unsigned long long)

__PERIGEE_INLINE _H2 __PERIGEE_NAME(make_, 2)(_H low, _H high) { return {low, high}; }
__PERIGEE_INLINE _H2 __PERIGEE_NAME(__halves2, 2)(_H low, _H high) { return {low, high}; }
__PERIGEE_INLINE _H2 __PERIGEE_NAME(__floats2, 2_rn)(float low, float high) { return {low, high}; }
__PERIGEE_INLINE _H2 __PERIGEE_NAME(__float2, 2_rn)(float both) { return {both, both}; }
__PERIGEE_INLINE _H2 __PERIGEE_NAME(__float22, 2_rn)(float2 both) { return {both.x, both.y}; }
__PERIGEE_INLINE _H2 __PERIGEE_PASTE(__PERIGEE_NAME(__, 2), __PERIGEE_NAME(, 2))(_H both) { return {both, both}; }
__PERIGEE_INLINE float2 __PERIGEE_NAME(__, 22float2)(_H2 a) { return {a.x, a.y}; }
__PERIGEE_INLINE _H __PERIGEE_NAME(__low2, )(_H2 a) { return a.x; }
__PERIGEE_INLINE _H __PERIGEE_NAME(__high2, )(_H2 a) { return a.y; }
__PERIGEE_INLINE _H2 __PERIGEE_NAME(__low2, 2)(_H2 a) { return {a.x, a.x}; }
__PERIGEE_INLINE _H2 __PERIGEE_NAME(__high2, 2)(_H2 a) { return {a.y, a.y}; }
__PERIGEE_INLINE _H2 __PERIGEE_NAME(__lows2, 2)(_H2 a, _H2 b) { return {a.x, b.x}; }
__PERIGEE_INLINE _H2 __PERIGEE_NAME(__highs2, 2)(_H2 a, _H2 b) { return {a.y, b.y}; }
__PERIGEE_INLINE _H2 __lowhigh2highlow(_H2 a) { return {a.y, a.x}; }
__PERIGEE_INLINE float __low2float(_H2 a) { return a.x; }
__PERIGEE_INLINE float __high2float(_H2 a) { return a.y; }

// ---- Arithmetic: float has enough bits that rounding twice does no harm ----

#define __PERIGEE_HALF_UNARY(one, two, function)                                                                       \
  __PERIGEE_INLINE _H one(_H a) { return function(float(a)); }                                                         \
  __PERIGEE_INLINE _H2 two(_H2 a) { return {one(a.x), one(a.y)}; }
#define __PERIGEE_HALF_BINARY(one, two, ...)                                                                           \
  __PERIGEE_INLINE _H one(_H left, _H right) {                                                                         \
    const float a = left, b = right;                                                                                   \
    return __VA_ARGS__;                                                                                                \
  }                                                                                                                    \
  __PERIGEE_INLINE _H2 two(_H2 a, _H2 b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define __PERIGEE_HALF_FMA(suffix, finish)                                                                             \
  __PERIGEE_INLINE _H __hfma##suffix(_H a, _H b, _H c) {                                                               \
    const double sum = double(float(a)) * float(b) + float(c);                                                         \
    return finish;                                                                                                     \
  }                                                                                                                    \
  __PERIGEE_INLINE _H2 __hfma2##suffix(_H2 a, _H2 b, _H2 c) {                                                          \
    return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)};                                             \
  }
#define __PERIGEE_HALF_OPERATOR(symbol)                                                                                \
  __PERIGEE_HALF_BINARY(operator symbol, operator symbol, a symbol b)                                                  \
  __PERIGEE_INLINE _H &operator symbol##=(_H &a, const _H &b) { return a = a symbol b; }                               \
  __PERIGEE_INLINE _H2 &operator symbol##=(_H2 &a, const _H2 &b) { return a = a symbol b; }
#define __PERIGEE_HALF_ARITHMETIC(name, symbol)                                                                        \
  __PERIGEE_HALF_OPERATOR(symbol)                                                                                      \
  __PERIGEE_HALF_BINARY(name, name##2, a symbol b)                                                                     \
  __PERIGEE_HALF_BINARY(name##_rn, name##2_rn, a symbol b)                                                             \
  __PERIGEE_HALF_BINARY(name##_sat, name##2_sat, __saturatef(a symbol b))
#define __PERIGEE_HALF_MATH(name, function) __PERIGEE_HALF_UNARY(h##name, h2##name, function)

// clang-format off
__PERIGEE_HALF_ARITHMETIC(__hadd, +) __PERIGEE_HALF_ARITHMETIC(__hsub, -) __PERIGEE_HALF_ARITHMETIC(__hmul, *)
__PERIGEE_HALF_OPERATOR(/) __PERIGEE_HALF_BINARY(__hdiv, __h2div, a / b)
__PERIGEE_HALF_BINARY(__hmin, __hmin2, fminf(a, b)) __PERIGEE_HALF_BINARY(__hmax, __hmax2, fmaxf(a, b))
__PERIGEE_HALF_BINARY(__hmin_nan, __hmin2_nan, a != a || b != b ? a + b : fminf(a, b))
__PERIGEE_HALF_BINARY(__hmax_nan, __hmax2_nan, a != a || b != b ? a + b : fmaxf(a, b))
__PERIGEE_HALF_FMA(, sum) __PERIGEE_HALF_FMA(_sat, sum > 1 ? 1 : sum > 0 ? sum : 0)
__PERIGEE_HALF_FMA(_relu, sum < 0 ? 0 : sum)
__PERIGEE_HALF_UNARY(operator+, operator+, +) __PERIGEE_HALF_UNARY(operator-, operator-, -)
__PERIGEE_HALF_UNARY(__hneg, __hneg2, -) __PERIGEE_HALF_UNARY(__habs, __habs2, fabsf)
__PERIGEE_HALF_MATH(sqrt, sqrtf) __PERIGEE_HALF_MATH(rsqrt, rsqrtf) __PERIGEE_HALF_MATH(rcp, __frcp_rn)
__PERIGEE_HALF_MATH(exp, expf) __PERIGEE_HALF_MATH(exp2, exp2f) __PERIGEE_HALF_MATH(exp10, exp10f)
__PERIGEE_HALF_MATH(log, logf) __PERIGEE_HALF_MATH(log2, log2f) __PERIGEE_HALF_MATH(log10, log10f)
__PERIGEE_HALF_MATH(sin, sinf) __PERIGEE_HALF_MATH(cos, cosf) __PERIGEE_HALF_MATH(tanh, tanhf)
__PERIGEE_HALF_MATH(ceil, ceilf) __PERIGEE_HALF_MATH(floor, floorf) __PERIGEE_HALF_MATH(trunc, truncf)
__PERIGEE_HALF_MATH(rint, rintf)
    // clang-format on

    __PERIGEE_INLINE _H &
    operator++(_H &a) {
  return a += _H(1);
}
__PERIGEE_INLINE _H &operator--(_H &a) { return a -= _H(1); }
__PERIGEE_INLINE _H operator++(_H &a, int) {
  const _H old = a;
  return ++a, old;
}
__PERIGEE_INLINE _H operator--(_H &a, int) {
  const _H old = a;
  return --a, old;
}

// ---- Comparisons: the forms that end in u are also true when either side is NaN ----

__PERIGEE_INLINE bool __hisnan(_H a) { return isnan(float(a)); }
__PERIGEE_INLINE _H2 __hisnan2(_H2 a) { return {int(__hisnan(a.x)), int(__hisnan(a.y))}; }
__PERIGEE_INLINE int __hisinf(_H a) { return !isinf(float(a)) ? 0 : float(a) > 0 ? 1 : -1; }

#define __PERIGEE_HALF_TEST(name, symbol, u, unordered)                                                                \
  __PERIGEE_INLINE bool __h##name##u(_H a, _H b) {                                                                     \
    return __hisnan(a) || __hisnan(b) ? unordered : float(a) symbol float(b);                                          \
  }                                                                                                                    \
  __PERIGEE_INLINE _H2 __h##name##u##2(_H2 a, _H2 b) {                                                                 \
    return {int(__h##name##u(a.x, b.x)), int(__h##name##u(a.y, b.y))};                                                 \
  }                                                                                                                    \
  __PERIGEE_INLINE bool __hb##name##u##2(_H2 a, _H2 b) { return __h##name##u(a.x, b.x) && __h##name##u(a.y, b.y); }
#define __PERIGEE_HALF_COMPARE(name, symbol)                                                                           \
  __PERIGEE_HALF_TEST(name, symbol, , false)                                                                           \
  __PERIGEE_HALF_TEST(name, symbol, u, true)                                                                           \
  __PERIGEE_INLINE bool operator symbol(_H a, _H b) { return float(a) symbol float(b); }                               \
  __PERIGEE_INLINE bool operator symbol(_H2 a, _H2 b) { return a.x symbol b.x && a.y symbol b.y; }

// clang-format off
__PERIGEE_HALF_COMPARE(eq, ==) __PERIGEE_HALF_COMPARE(ne, !=) __PERIGEE_HALF_COMPARE(lt, <)
__PERIGEE_HALF_COMPARE(le, <=) __PERIGEE_HALF_COMPARE(gt, >) __PERIGEE_HALF_COMPARE(ge, >=)

__PERIGEE_SHUFFLES(_H) __PERIGEE_SHUFFLES(_H2)
__PERIGEE_ATOMIC(atomicAdd, _H, __perigee::add_float(address, value))
__PERIGEE_ATOMIC(atomicAdd, _H2, __perigee::add_float(address, value))
// clang-format on

#undef _Format
#undef _H2
#undef _H
#undef __PERIGEE_NAME
#undef __PERIGEE_FRACTION
#undef __PERIGEE_PAIR
#undef __PERIGEE_HALF
