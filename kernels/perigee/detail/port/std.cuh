// The parts of the host's C++ library that kernels use under nvcc: limits, type traits, min and max, and array.
//
// The user's macros may be in force here, so parameters have reserved names.
#pragma once

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

namespace std {

template <class _Type, _Type _Value> struct integral_constant {
  using value_type = _Type;
  using type = integral_constant;
  static constexpr _Type value = _Value;
  __device__ constexpr operator _Type() const { return _Value; }
};
template <bool _Value> using bool_constant = integral_constant<bool, _Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;
template <class _Type> __device__ _Type &&declval();

template <bool, class _Type = void> struct enable_if {};
template <class _Type> struct enable_if<true, _Type> { using type = _Type; };
template <bool _Test, class _Type = void> using enable_if_t = typename enable_if<_Test, _Type>::type;

template <bool, class _Yes, class _No> struct conditional { using type = _Yes; };
template <class _Yes, class _No> struct conditional<false, _Yes, _No> { using type = _No; };
template <bool _Test, class _Yes, class _No> using conditional_t = typename conditional<_Test, _Yes, _No>::type;

template <class, class> struct is_same : false_type {};
template <class _Type> struct is_same<_Type, _Type> : true_type {};
template <class _One, class _Other> constexpr bool is_same_v = is_same<_One, _Other>::value;

#define PERIGEE_TRANSFORM(name, ...)                                                                                   \
  template <class _Type> struct name { using type = __VA_ARGS__; };                                                    \
  template <class _Type> using name##_t = typename name<_Type>::type;
#define PERIGEE_REMOVE(name, ...)                                                                                      \
  template <class _Type> struct name<__VA_ARGS__> { using type = _Type; };
// clang-format off
PERIGEE_TRANSFORM(remove_const, _Type) PERIGEE_REMOVE(remove_const, const _Type)
PERIGEE_TRANSFORM(remove_volatile, _Type) PERIGEE_REMOVE(remove_volatile, volatile _Type)
PERIGEE_TRANSFORM(remove_cv, remove_const_t<remove_volatile_t<_Type>>)
PERIGEE_TRANSFORM(remove_reference, _Type)
PERIGEE_REMOVE(remove_reference, _Type &) PERIGEE_REMOVE(remove_reference, _Type &&)
PERIGEE_TRANSFORM(remove_pointer, _Type)
PERIGEE_REMOVE(remove_pointer, _Type *) PERIGEE_REMOVE(remove_pointer, _Type *const)
PERIGEE_REMOVE(remove_pointer, _Type *volatile) PERIGEE_REMOVE(remove_pointer, _Type *const volatile)
template <class _Type> __device__ _Type __by_value(_Type);
PERIGEE_TRANSFORM(decay, decltype(__by_value(declval<_Type>())))
// clang-format on
#undef PERIGEE_REMOVE
#undef PERIGEE_TRANSFORM

template <class _Type, class... _Choices> constexpr bool __is_among = (is_same_v<remove_cv_t<_Type>, _Choices> || ...);
template <class _Type, bool _IsNumber> constexpr bool __has_sign = false;
template <class _Type> constexpr bool __has_sign<_Type, true> = _Type(-1) < _Type(0);

#define PERIGEE_PREDICATE(name, ...)                                                                                   \
  template <class _Type> struct name : bool_constant<(__VA_ARGS__)> {};                                                \
  template <class _Type> constexpr bool name##_v = name<_Type>::value;
PERIGEE_PREDICATE(is_floating_point, __is_among<_Type, float, double, long double>)
PERIGEE_PREDICATE(is_integral,
                  __is_among<_Type, bool, char, signed char, unsigned char, wchar_t, char16_t, char32_t, short,
                             unsigned short, int, unsigned, long, unsigned long, long long, unsigned long long>)
PERIGEE_PREDICATE(is_arithmetic, is_integral_v<_Type> || is_floating_point_v<_Type>)
PERIGEE_PREDICATE(is_signed, __has_sign<_Type, is_arithmetic_v<_Type>>)
PERIGEE_PREDICATE(is_unsigned, is_arithmetic_v<_Type> && !is_signed_v<_Type>)
PERIGEE_PREDICATE(is_pointer, !is_same_v<remove_pointer_t<_Type>, _Type>)
PERIGEE_PREDICATE(is_const, !is_same_v<remove_const_t<_Type>, _Type>)
PERIGEE_PREDICATE(is_void, __is_among<_Type, void>)
PERIGEE_PREDICATE(is_enum, __is_enum(_Type))
PERIGEE_PREDICATE(is_trivially_copyable, __is_trivially_copyable(_Type))
#undef PERIGEE_PREDICATE

#define PERIGEE_LIMIT(type, name, ...)                                                                                 \
  __device__ static constexpr type(name)() { return __VA_ARGS__; }

// Any other type is an error, where the standard's would give zeros.
template <class _Type> struct numeric_limits {
  static_assert(is_integral_v<_Type>, "numeric_limits is known only for the built-in types of numbers");
  static constexpr bool is_specialized = true, is_integer = true, has_infinity = false, has_quiet_NaN = false;
  static constexpr bool is_signed = is_signed_v<_Type>;
  static constexpr int digits = __is_among<_Type, bool> ? 1 : 8 * sizeof(_Type) - is_signed;
  PERIGEE_LIMIT(_Type, max, _Type(~0ULL >> (64 - digits)))
  PERIGEE_LIMIT(_Type, min, is_signed ? _Type(-1 - (max)()) : _Type(0))
  PERIGEE_LIMIT(_Type, lowest, (min)())
  PERIGEE_LIMIT(_Type, epsilon, 0)
  PERIGEE_LIMIT(_Type, infinity, 0)
  PERIGEE_LIMIT(_Type, quiet_NaN, 0)
};
template <class _Type> struct numeric_limits<const _Type> : numeric_limits<_Type> {};

#define PERIGEE_REAL_LIMITS(type, PREFIX)                                                                              \
  template <> struct numeric_limits<type> {                                                                            \
    static constexpr bool is_specialized = true, is_integer = false, has_infinity = true, has_quiet_NaN = true;        \
    static constexpr bool is_signed = true;                                                                            \
    static constexpr int digits = PREFIX##_MANT_DIG;                                                                   \
    PERIGEE_LIMIT(type, max, PREFIX##_MAX)                                                                             \
    PERIGEE_LIMIT(type, min, PREFIX##_MIN)                                                                             \
    PERIGEE_LIMIT(type, lowest, -PREFIX##_MAX)                                                                         \
    PERIGEE_LIMIT(type, epsilon, PREFIX##_EPSILON)                                                                     \
    PERIGEE_LIMIT(type, denorm_min, PREFIX##_TRUE_MIN)                                                                 \
    PERIGEE_LIMIT(type, infinity, INFINITY)                                                                            \
    PERIGEE_LIMIT(type, quiet_NaN, NAN)                                                                                \
  };
PERIGEE_REAL_LIMITS(float, FLT)
PERIGEE_REAL_LIMITS(double, DBL)
#undef PERIGEE_REAL_LIMITS
#undef PERIGEE_LIMIT

template <class _Type> __device__ constexpr const _Type &(min)(const _Type &__a, const _Type &__b) {
  return __b < __a ? __b : __a;
}
template <class _Type> __device__ constexpr const _Type &(max)(const _Type &__a, const _Type &__b) {
  return __a < __b ? __b : __a;
}
template <class _Type>
__device__ constexpr const _Type &(clamp)(const _Type &__x, const _Type &__low, const _Type &__high) {
  return __x < __low ? __low : __high < __x ? __high : __x;
}
template <class _Type> __device__ constexpr void(swap)(_Type &__a, _Type &__b) {
  _Type __old = static_cast<_Type &&>(__a);
  __a = static_cast<_Type &&>(__b);
  __b = static_cast<_Type &&>(__old);
}

template <class _Type, size_t _Count> struct array {
  using value_type = _Type;
  _Type __elements[_Count];
  __device__ constexpr size_t size() const { return _Count; }
#define PERIGEE_ACCESS(qualifier)                                                                                      \
  __device__ constexpr qualifier _Type &operator[](size_t __i) qualifier { return __elements[__i]; }                   \
  __device__ constexpr qualifier _Type *data() qualifier { return __elements; }                                        \
  __device__ constexpr qualifier _Type *begin() qualifier { return __elements; }                                       \
  __device__ constexpr qualifier _Type *end() qualifier { return __elements + _Count; }
  PERIGEE_ACCESS()
  PERIGEE_ACCESS(const)
#undef PERIGEE_ACCESS
};

} // namespace std
