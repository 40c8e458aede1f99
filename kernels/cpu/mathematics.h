// CUDA's math library: C's functions from the host's libm, their overloads for float, and CUDA's additions.
#pragma once

#define __PERIGEE_LIBM(name, Double, Float, doubles, floats, arguments)                                                \
  extern "C" Double name doubles noexcept;                                                                             \
  extern "C" Float name##f floats noexcept;                                                                            \
  __PERIGEE_INLINE Float name floats { return name##f arguments; }
#define __PERIGEE_UNARY(name) __PERIGEE_LIBM(name, double, float, (double), (float x), (x))
#define __PERIGEE_BINARY(name) __PERIGEE_LIBM(name, double, float, (double, double), (float x, float y), (x, y))
#define __PERIGEE_TO(T, name) __PERIGEE_LIBM(name, T, T, (double), (float x), (x))
#define __PERIGEE_WITH(T, name) __PERIGEE_LIBM(name, double, float, (double, T), (float x, T n), (x, n))

// clang-format off
__PERIGEE_UNARY(sin) __PERIGEE_UNARY(cos) __PERIGEE_UNARY(tan) __PERIGEE_UNARY(asin) __PERIGEE_UNARY(acos)
__PERIGEE_UNARY(atan) __PERIGEE_UNARY(sinh) __PERIGEE_UNARY(cosh) __PERIGEE_UNARY(tanh) __PERIGEE_UNARY(asinh)
__PERIGEE_UNARY(acosh) __PERIGEE_UNARY(atanh) __PERIGEE_UNARY(exp) __PERIGEE_UNARY(exp2) __PERIGEE_UNARY(exp10)
__PERIGEE_UNARY(expm1) __PERIGEE_UNARY(log) __PERIGEE_UNARY(log2) __PERIGEE_UNARY(log10) __PERIGEE_UNARY(log1p)
__PERIGEE_UNARY(logb) __PERIGEE_UNARY(sqrt) __PERIGEE_UNARY(cbrt) __PERIGEE_UNARY(erf) __PERIGEE_UNARY(erfc)
__PERIGEE_UNARY(tgamma) __PERIGEE_UNARY(lgamma) __PERIGEE_UNARY(fabs) __PERIGEE_UNARY(floor) __PERIGEE_UNARY(ceil)
__PERIGEE_UNARY(trunc) __PERIGEE_UNARY(round) __PERIGEE_UNARY(rint) __PERIGEE_UNARY(nearbyint)
__PERIGEE_UNARY(j0) __PERIGEE_UNARY(j1) __PERIGEE_UNARY(y0) __PERIGEE_UNARY(y1)

__PERIGEE_BINARY(pow) __PERIGEE_BINARY(atan2) __PERIGEE_BINARY(hypot) __PERIGEE_BINARY(fmod) __PERIGEE_BINARY(remainder)
__PERIGEE_BINARY(fdim) __PERIGEE_BINARY(copysign) __PERIGEE_BINARY(nextafter)

__PERIGEE_TO(int, ilogb) __PERIGEE_TO(long, lrint) __PERIGEE_TO(long, lround) __PERIGEE_TO(long long, llrint)
__PERIGEE_TO(long long, llround)
__PERIGEE_WITH(int, ldexp) __PERIGEE_WITH(int, scalbn) __PERIGEE_WITH(long, scalbln) __PERIGEE_WITH(int *, frexp)

__PERIGEE_LIBM(fma, double, float, (double, double, double), (float x, float y, float z), (x, y, z))
__PERIGEE_LIBM(modf, double, float, (double, double *), (float x, float *whole), (x, whole))
__PERIGEE_LIBM(remquo, double, float, (double, double, int *), (float x, float y, int *quotient), (x, y, quotient))
__PERIGEE_LIBM(sincos, void, void, (double, double *, double *), (float x, float *s, float *c), (x, s, c))
__PERIGEE_LIBM(jn, double, float, (int, double), (int n, float x), (n, x))
__PERIGEE_LIBM(yn, double, float, (int, double), (int n, float x), (n, x))
    // clang-format on

    __PERIGEE_INLINE double nan(const char *) {
  return __builtin_nan("");
}
__PERIGEE_INLINE float nanf(const char *) { return __builtin_nanf(""); }
__PERIGEE_INLINE double pow(double x, int n) { return pow(x, double(n)); }
__PERIGEE_INLINE float pow(float x, int n) { return powf(x, float(n)); }

namespace __perigee {

inline constexpr double pi = 3.141592653589793;
inline constexpr double root_pi = 1.772453850905516;
inline constexpr double root_two = 1.4142135623730951;

// As on the GPU, a number wins over NaN and -0 is below +0. libm's are calls, which stop a loop from being vectorised.
template <class Bits, class T> __PERIGEE_INLINE T lower(T a, T b) {
  return a == b ? bits_as<T>(bits_as<Bits>(a) | bits_as<Bits>(b)) : a < b || b != b ? a : b;
}
template <class Bits, class T> __PERIGEE_INLINE T higher(T a, T b) {
  return a == b ? bits_as<T>(bits_as<Bits>(a) & bits_as<Bits>(b)) : a > b || b != b ? a : b;
}

// sin(pi * x) for a shift of 0 and cos(pi * x) for 1. Quarter turns come off exactly, so the zeros are exact too.
inline double half_turn_wave(double x, int shift) {
  const double turn = fmod(x, 2.0);
  if (turn != turn) return turn;
  const double quarters = rint(2 * turn);
  const double angle = pi * (turn - quarters / 2);
  const int quadrant = int(quarters) + shift;
  const double value = quadrant & 1 ? cos(angle) : sin(angle);
  if (value == 0) return shift ? 0.0 : copysign(0.0, x);
  return quadrant & 2 ? -value : value;
}

inline double scaled_erfc(double x) {
  constexpr double series_from = 25;
  if (x < -27) return __builtin_inf();
  if (!(x >= series_from)) return exp(x * x) * (1 + fma(x, x, -(x * x))) * erfc(x);
  double sum = 1;
  for (int k = 8; k > 0; k--) sum = 1 - sum * (2 * k - 1) / (2 * x * x);
  return sum / x / root_pi;
}

// Newton's method: on erf near 0, and in the tail on log(erfc), which is almost a parabola. `tail` is 1 - `y`, and
// whichever is smaller is exact.
inline double inverse_erf(double y, double tail) {
  constexpr int steps = 7;
  if (!(tail > 0)) return tail == 0 ? __builtin_inf() : __builtin_nan("");
  const bool central = y < 0.5;
  double x = central ? y * root_pi / 2 : sqrt(-log(tail));
  for (int i = 0; i < steps; i++)
    x += root_pi / 2 *
         (central ? (y - erf(x)) * exp(x * x) : (log(scaled_erfc(x)) - x * x - log(tail)) * scaled_erfc(x));
  return x;
}

// The modified Bessel function of the first kind, of order 0 or 1, by its series, whose terms all have one sign.
inline double bessel_i(double x, int order) {
  double term = order ? x / 2 : 1;
  double sum = term;
  for (int k = 1; fabs(term) > fabs(sum) * 0x1p-60; k++) sum += term *= x * x / (4.0 * k * (k + order));
  return x != x ? x : sum;
}

} // namespace __perigee

#define __PERIGEE_EXTREMES(T, Bits, suffix)                                                                            \
  __PERIGEE_INLINE T fmin##suffix(T a, T b) { return __perigee::lower<Bits>(a, b); }                                   \
  __PERIGEE_INLINE T fmax##suffix(T a, T b) { return __perigee::higher<Bits>(a, b); }
__PERIGEE_EXTREMES(double, long long, )
__PERIGEE_EXTREMES(float, int, )
__PERIGEE_EXTREMES(float, int, f)

// Computed in double, which leaves the float forms well within CUDA's error bounds.
#define __PERIGEE_ADDED(name, ...)                                                                                     \
  __PERIGEE_INLINE double name(double x) { return __VA_ARGS__; }                                                       \
  __PERIGEE_INLINE float name##f(float x) { return float(name(double(x))); }                                           \
  __PERIGEE_INLINE float name(float x) { return name##f(x); }

__PERIGEE_ADDED(rcbrt, 1 / cbrt(x))
__PERIGEE_ADDED(sinpi, __perigee::half_turn_wave(x, 0))
__PERIGEE_ADDED(cospi, __perigee::half_turn_wave(x, 1))
__PERIGEE_ADDED(erfcx, __perigee::scaled_erfc(x))
__PERIGEE_ADDED(erfinv, copysign(__perigee::inverse_erf(fabs(x), 1 - fabs(x)), x))
__PERIGEE_ADDED(erfcinv, x > 1 ? -__perigee::inverse_erf(x - 1, 2 - x) : __perigee::inverse_erf(1 - x, x))
__PERIGEE_ADDED(normcdf, erfc(-x / __perigee::root_two) / 2)
__PERIGEE_ADDED(normcdfinv, -__perigee::root_two *erfcinv(2 * x))
__PERIGEE_ADDED(cyl_bessel_i0, __perigee::bessel_i(x, 0))
__PERIGEE_ADDED(cyl_bessel_i1, __perigee::bessel_i(x, 1))

#define __PERIGEE_FOR_PRECISION(T, suffix)                                                                             \
  __PERIGEE_INLINE T rsqrt##suffix(T x) { return 1 / sqrt(x); }                                                        \
  __PERIGEE_INLINE void sincospi##suffix(T x, T *s, T *c) { *s = sinpi(x), *c = cospi(x); }                            \
  __PERIGEE_INLINE T rhypot##suffix(T x, T y) { return 1 / hypot(x, y); }                                              \
  __PERIGEE_INLINE T norm3d##suffix(T x, T y, T z) { return hypot(hypot(x, y), z); }                                   \
  __PERIGEE_INLINE T norm4d##suffix(T x, T y, T z, T w) { return hypot(hypot(x, y), hypot(z, w)); }                    \
  __PERIGEE_INLINE T rnorm3d##suffix(T x, T y, T z) { return 1 / norm3d##suffix(x, y, z); }                            \
  __PERIGEE_INLINE T rnorm4d##suffix(T x, T y, T z, T w) { return 1 / norm4d##suffix(x, y, z, w); }                    \
  inline T norm##suffix(int count, const T *values) {                                                                  \
    double length = 0;                                                                                                 \
    for (int i = 0; i < count; i++) length = hypot(length, double(values[i]));                                         \
    return T(length);                                                                                                  \
  }                                                                                                                    \
  __PERIGEE_INLINE T rnorm##suffix(int count, const T *values) { return 1 / norm##suffix(count, values); }
__PERIGEE_FOR_PRECISION(double, )
__PERIGEE_FOR_PRECISION(float, f)
__PERIGEE_INLINE float rsqrt(float x) { return rsqrtf(x); }
__PERIGEE_INLINE void sincospi(float x, float *s, float *c) { sincospif(x, s, c); }
__PERIGEE_INLINE float fdividef(float x, float y) { return x / y; }

#define __PERIGEE_CLASSIFY(T)                                                                                          \
  __PERIGEE_INLINE bool isnan(T x) { return x != x; }                                                                  \
  __PERIGEE_INLINE bool isinf(T x) { return __builtin_isinf(x); }                                                      \
  __PERIGEE_INLINE bool isfinite(T x) { return __builtin_isfinite(x); }                                                \
  __PERIGEE_INLINE bool signbit(T x) { return __builtin_signbit(x); }                                                  \
  __PERIGEE_INLINE T abs(T x) { return fabs(x); }
__PERIGEE_CLASSIFY(float)
__PERIGEE_CLASSIFY(double)

#define __PERIGEE_ABS(name, T)                                                                                         \
  __PERIGEE_INLINE T name(T x) { return x < 0 ? -x : x; }
__PERIGEE_ABS(abs, int)
__PERIGEE_ABS(abs, long)
__PERIGEE_ABS(abs, long long)
__PERIGEE_ABS(labs, long)
__PERIGEE_ABS(llabs, long long)

#define __PERIGEE_MIN_MAX(prefix, Result, A, B)                                                                        \
  __PERIGEE_INLINE Result prefix##min(A a, B b) { return a < b ? a : b; }                                              \
  __PERIGEE_INLINE Result prefix##max(A a, B b) { return a > b ? a : b; }
#define __PERIGEE_INTEGER_MIN_MAX(T)                                                                                   \
  __PERIGEE_MIN_MAX(, T, T, T)                                                                                         \
  __PERIGEE_MIN_MAX(, unsigned T, unsigned T, unsigned T)                                                              \
  __PERIGEE_MIN_MAX(, unsigned T, unsigned T, T)                                                                       \
  __PERIGEE_MIN_MAX(, unsigned T, T, unsigned T)
#define __PERIGEE_FLOAT_MIN_MAX(Result, A, B)                                                                          \
  __PERIGEE_INLINE Result min(A a, B b) { return fmin(Result(a), Result(b)); }                                         \
  __PERIGEE_INLINE Result max(A a, B b) { return fmax(Result(a), Result(b)); }

__PERIGEE_INTEGER_MIN_MAX(int)
__PERIGEE_INTEGER_MIN_MAX(long)
__PERIGEE_INTEGER_MIN_MAX(long long)
__PERIGEE_MIN_MAX(u, unsigned, unsigned, unsigned)
__PERIGEE_MIN_MAX(ll, long long, long long, long long)
__PERIGEE_MIN_MAX(ull, unsigned long long, unsigned long long, unsigned long long)
__PERIGEE_FLOAT_MIN_MAX(float, float, float)
__PERIGEE_FLOAT_MIN_MAX(double, double, double)
__PERIGEE_FLOAT_MIN_MAX(double, float, double)
__PERIGEE_FLOAT_MIN_MAX(double, double, float)
