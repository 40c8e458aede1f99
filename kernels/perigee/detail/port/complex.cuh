// thrust::complex, whose own header needs the host's library. Its functions are libcu++'s, or on the CPU libm's.
//
// The user's macros are in force here, so parameters have reserved names.
#pragma once

#ifndef __PERIGEE_CPU__
#include <cuda/std/complex>
#endif
#include <perigee/detail/port/std.cuh>

namespace thrust {

template <class _Real> class alignas(2 * sizeof(_Real)) complex {
  _Real __re_, __im_;

public:
  using value_type = _Real;
#ifdef __PERIGEE_CPU__
  // There it is cuda::std::complex too, which starts as zero.
  constexpr complex() : __re_(), __im_() {}
#else
  complex() = default;
#endif
  constexpr complex(_Real __re, _Real __im = _Real()) : __re_(__re), __im_(__im) {}
  template <class _Other> constexpr complex(const complex<_Other> &__z) : __re_(__z.real()), __im_(__z.imag()) {}

  constexpr _Real real() const { return __re_; }
  constexpr _Real imag() const { return __im_; }
  _Real real() const volatile { return __re_; }
  _Real imag() const volatile { return __im_; }
  constexpr void real(_Real __re) { __re_ = __re; }
  constexpr void imag(_Real __im) { __im_ = __im; }

  template <class _Other> constexpr complex &operator+=(const _Other &__z) { return *this = *this + __z; }
  template <class _Other> constexpr complex &operator-=(const _Other &__z) { return *this = *this - __z; }
  template <class _Other> constexpr complex &operator*=(const _Other &__z) { return *this = *this * __z; }
  template <class _Other> constexpr complex &operator/=(const _Other &__z) { return *this = *this / __z; }
};

// Operands of different types are converted to the wider one. The other operand may be a built-in number.
#define __PERIGEE_MIXED template <class _Left, class _Right, class _Real = decltype(_Left() + _Right())>
#define __PERIGEE_WITH_NUMBER                                                                                          \
  template <class _Left, class _Right, class = ::std::enable_if_t<::std::is_arithmetic_v<_Right>>,                     \
            class _Real = decltype(_Left() + _Right())>
#define __PERIGEE_COMPLEX_OPERATOR(symbol, both, number_right, number_left)                                            \
  __PERIGEE_MIXED constexpr auto operator symbol(const complex<_Left> &__u, const complex<_Right> &__v) {              \
    const _Real __a = __u.real(), __b = __u.imag(), __c = __v.real(), __d = __v.imag();                                \
    return both;                                                                                                       \
  }                                                                                                                    \
  __PERIGEE_WITH_NUMBER constexpr auto operator symbol(const complex<_Left> &__u, _Right __v) {                        \
    const _Real __a = __u.real(), __b = __u.imag(), __c = __v;                                                         \
    return number_right;                                                                                               \
  }                                                                                                                    \
  __PERIGEE_WITH_NUMBER constexpr auto operator symbol(_Right __v, const complex<_Left> &__u) {                        \
    const _Real __a = __u.real(), __b = __u.imag(), __c = __v;                                                         \
    return number_left;                                                                                                \
  }

// Smith's method, in which the divisor's square cannot overflow.
template <class _Real> constexpr complex<_Real> __quotient(_Real __a, _Real __b, _Real __c, _Real __d) {
  if (__d == 0) return {__a / __c, __b / __c};
  if ((__c < 0 ? -__c : __c) < (__d < 0 ? -__d : __d)) return __quotient(__b, -__a, __d, -__c);
  const _Real __ratio = __d / __c, __scale = __c + __d * __ratio;
  return {(__a + __b * __ratio) / __scale, (__b - __a * __ratio) / __scale};
}

#define _Z complex<_Real>
__PERIGEE_COMPLEX_OPERATOR(+, _Z(__a + __c, __b + __d), _Z(__a + __c, __b), _Z(__c + __a, __b))
__PERIGEE_COMPLEX_OPERATOR(-, _Z(__a - __c, __b - __d), _Z(__a - __c, __b), _Z(__c - __a, -__b))
__PERIGEE_COMPLEX_OPERATOR(*, _Z((__a * __c) - (__b * __d), (__a * __d) + (__b * __c)), _Z((__a * __c), (__b * __c)),
                           _Z((__c * __a), (__c * __b)))
__PERIGEE_COMPLEX_OPERATOR(/, __quotient(__a, __b, __c, __d), _Z(__a / __c, __b / __c),
                           __quotient(__c, _Real(), __a, __b))
__PERIGEE_COMPLEX_OPERATOR(==, __a == __c && __b == __d, __a == __c && __b == 0, __a == __c && __b == 0)
__PERIGEE_COMPLEX_OPERATOR(!=, __a != __c || __b != __d, __a != __c || __b != 0, __a != __c || __b != 0)

template <class _Real> constexpr _Z operator+(const _Z &__z) { return __z; }
template <class _Real> constexpr _Z operator-(const _Z &__z) { return {-__z.real(), -__z.imag()}; }
template <class _Real> constexpr _Z conj(const _Z &__z) { return {__z.real(), -__z.imag()}; }
template <class _Real> constexpr _Real real(const _Z &__z) { return __z.real(); }
template <class _Real> constexpr _Real imag(const _Z &__z) { return __z.imag(); }
template <class _Real> constexpr _Real norm(const _Z &__z) { return __z.real() * __z.real() + __z.imag() * __z.imag(); }
template <class _Real> _Real abs(const _Z &__z) { return ::hypot(__z.real(), __z.imag()); }
template <class _Real> _Real arg(const _Z &__z) { return ::atan2(__z.imag(), __z.real()); }
template <class _Left, class _Right = _Left, class _Real = decltype(_Left() + _Right())>
_Z polar(_Left __size, _Right __angle = _Right()) {
  return {_Real(__size * ::cos(_Real(__angle))), _Real(__size * ::sin(_Real(__angle)))};
}

#ifdef __PERIGEE_CPU__
#define __PERIGEE_IN_LIBRARY(name) __builtin_c##name
template <class _Real> __complex__ double __to_library(const _Z &__z) {
  return __perigee::bits_as<__complex__ double>(complex<double>(__z));
}
inline complex<double> __from_library(__complex__ double __z) { return {__real__ __z, __imag__ __z}; }
#else
#define __PERIGEE_IN_LIBRARY(name) ::cuda::std::name
template <class _Real>::cuda::std::_Z __to_library(const _Z &__z) { return {__z.real(), __z.imag()}; }
template <class _Real> _Z __from_library(const ::cuda::std::_Z &__z) { return {__z.real(), __z.imag()}; }
#endif

#define __PERIGEE_COMPLEX_FUNCTION(name)                                                                               \
  template <class _Real> _Z name(const _Z &__z) {                                                                      \
    return __from_library(__PERIGEE_IN_LIBRARY(name)(__to_library(__z)));                                              \
  }
#define __PERIGEE_EACH_COMPLEX_FUNCTION(define)                                                                        \
  define(exp) define(log) define(sqrt) define(sin) define(cos) define(tan) define(sinh) define(cosh) define(tanh)      \
      define(asin) define(acos) define(atan) define(asinh) define(acosh) define(atanh)
__PERIGEE_EACH_COMPLEX_FUNCTION(__PERIGEE_COMPLEX_FUNCTION)
__PERIGEE_COMPLEX_FUNCTION(proj)

template <class _Real> _Z log10(const _Z &__z) { return log(__z) / _Real(M_LN10); }
__PERIGEE_MIXED _Z pow(const complex<_Left> &__u, const complex<_Right> &__v) {
  return __from_library(__PERIGEE_IN_LIBRARY(pow)(__to_library(_Z(__u)), __to_library(_Z(__v))));
}
__PERIGEE_WITH_NUMBER _Z pow(const complex<_Left> &__u, _Right __v) { return pow(__u, _Z(__v)); }
__PERIGEE_WITH_NUMBER _Z pow(_Right __u, const complex<_Left> &__v) { return pow(_Z(__u), __v); }
#undef _Z

} // namespace thrust
