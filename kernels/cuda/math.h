// Stands in for <math.h> under NVRTC, which already has the functions for float and double. This adds the constants,
// the names in std, and the overloads that take integers and mixed types as double.
#ifndef PERIGEE_MATH_H
#define PERIGEE_MATH_H

#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000U)
#define NAN __builtin_bit_cast(float, 0x7fc00000U)
#endif
#ifndef HUGE_VAL
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#endif

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_1_PI 0.3183098861837907
#define M_2_PI (2 * M_1_PI)
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 (M_SQRT2 / 2)

namespace perigee {
namespace detail {
// Has a `type` only if T is float or double, or promotes to an integer.
template <class T> struct double_if_number {};
template <> struct double_if_number<double> { using type = double; };
template <class... T> using as_double = typename double_if_number<decltype((1.0 + ... + T()))>::type;
} // namespace detail
} // namespace perigee

#define PERIGEE_IN_STD(name)                                                                                           \
  namespace std {                                                                                                      \
  using ::name;                                                                                                        \
  }
#define PERIGEE_BOTH(name) PERIGEE_IN_STD(name) PERIGEE_IN_STD(name##f)
#define PERIGEE_UNARY(name)                                                                                            \
  template <class T> __device__ perigee::detail::as_double<T> name(T x) { return name(double(x)); }                    \
  PERIGEE_BOTH(name)
#define PERIGEE_BINARY(name)                                                                                           \
  template <class A, class B> __device__ perigee::detail::as_double<A, B> name(A a, B b) {                             \
    return name(double(a), double(b));                                                                                 \
  }                                                                                                                    \
  PERIGEE_BOTH(name)

// clang-format off
PERIGEE_UNARY(sin) PERIGEE_UNARY(cos) PERIGEE_UNARY(tan) PERIGEE_UNARY(asin) PERIGEE_UNARY(acos) PERIGEE_UNARY(atan)
PERIGEE_UNARY(sinh) PERIGEE_UNARY(cosh) PERIGEE_UNARY(tanh) PERIGEE_UNARY(asinh) PERIGEE_UNARY(acosh)
PERIGEE_UNARY(atanh) PERIGEE_UNARY(exp) PERIGEE_UNARY(exp2) PERIGEE_UNARY(expm1) PERIGEE_UNARY(log) PERIGEE_UNARY(log2)
PERIGEE_UNARY(log10) PERIGEE_UNARY(log1p) PERIGEE_UNARY(logb) PERIGEE_UNARY(sqrt) PERIGEE_UNARY(cbrt) PERIGEE_UNARY(erf)
PERIGEE_UNARY(erfc) PERIGEE_UNARY(tgamma) PERIGEE_UNARY(lgamma) PERIGEE_UNARY(fabs) PERIGEE_UNARY(floor)
PERIGEE_UNARY(ceil) PERIGEE_UNARY(trunc) PERIGEE_UNARY(round) PERIGEE_UNARY(rint) PERIGEE_UNARY(nearbyint)

PERIGEE_BINARY(pow) PERIGEE_BINARY(atan2) PERIGEE_BINARY(hypot) PERIGEE_BINARY(fmod) PERIGEE_BINARY(remainder)
PERIGEE_BINARY(fmin) PERIGEE_BINARY(fmax) PERIGEE_BINARY(fdim) PERIGEE_BINARY(copysign) PERIGEE_BINARY(nextafter)

PERIGEE_BOTH(fma) PERIGEE_BOTH(frexp) PERIGEE_BOTH(ldexp) PERIGEE_BOTH(modf) PERIGEE_BOTH(scalbn) PERIGEE_BOTH(ilogb)
PERIGEE_BOTH(remquo) PERIGEE_BOTH(lround) PERIGEE_BOTH(llround) PERIGEE_BOTH(lrint) PERIGEE_BOTH(llrint)
PERIGEE_BOTH(nan)

PERIGEE_IN_STD(abs) PERIGEE_IN_STD(isnan) PERIGEE_IN_STD(isinf) PERIGEE_IN_STD(isfinite) PERIGEE_IN_STD(signbit)
// clang-format on

#undef PERIGEE_BINARY
#undef PERIGEE_UNARY
#undef PERIGEE_BOTH
#undef PERIGEE_IN_STD

#endif
