// The intrinsics that few kernels use, which would only slow the prelude down. A source that fails for lack of one is
// built again with these. They are templates, so that a source's own definitions are chosen instead.
#pragma once

// An operation of one operand is written like those of two or three.
// NOLINTBEGIN(misc-unused-parameters)

#define __PERIGEE_RARE template <int = 0> inline

// ---- Arithmetic with directed rounding ----

extern "C" int fesetround(int) noexcept;

namespace __perigee {

#ifdef __x86_64__
inline constexpr int rounding_modes[] = {0, 0xc00, 0x800, 0x400};
#elif defined(__aarch64__)
inline constexpr int rounding_modes[] = {0, 0xc00000, 0x400000, 0x800000};
#endif

// The volatile copies keep the arithmetic between the two changes of mode.
template <class _Real, class _Operation>
inline _Real directed(rounding __mode, _Real __x, _Real __y, _Real __z, _Operation __operation) {
  const volatile _Real __a = __x, __b = __y, __c = __z;
  fesetround(rounding_modes[__mode]);
  const volatile _Real __result = __operation(__a, __b, __c);
  fesetround(rounding_modes[rn]);
  return __result;
}

} // namespace __perigee

#define __PERIGEE_DIRECTED(mode, _Real, name, value, ...)                                                              \
  __PERIGEE_RARE _Real name##_##mode(__VA_ARGS__) {                                                                    \
    return __perigee::directed<_Real>(__perigee::mode, __a, __b, __c,                                                  \
                                      [](_Real __a, _Real __b, _Real __c) -> _Real { return value; });                 \
  }
#define __PERIGEE_DIRECTED_PAIR(mode, _Real, name, value)                                                              \
  __PERIGEE_DIRECTED(mode, _Real, name, value, _Real __a, _Real __b, _Real __c = 0)
#define __PERIGEE_DIRECTED_ONE(mode, _Real, name, value)                                                               \
  __PERIGEE_DIRECTED(mode, _Real, name, value, _Real __a, _Real __b = 0, _Real __c = 0)
#define __PERIGEE_DIRECTED_ALL(mode, _Real, letter, fused)                                                             \
  __PERIGEE_DIRECTED_PAIR(mode, _Real, __##letter##add, __a + __b)                                                     \
  __PERIGEE_DIRECTED_PAIR(mode, _Real, __##letter##sub, __a - __b)                                                     \
  __PERIGEE_DIRECTED_PAIR(mode, _Real, __##letter##mul, (__a * __b))                                                   \
  __PERIGEE_DIRECTED_PAIR(mode, _Real, __##letter##div, __a / __b)                                                     \
  __PERIGEE_DIRECTED_ONE(mode, _Real, __##letter##rcp, 1 / __a)                                                        \
  __PERIGEE_DIRECTED_ONE(mode, _Real, __##letter##sqrt, sqrt(__a))                                                     \
  __PERIGEE_DIRECTED(mode, _Real, fused, fma(__a, __b, __c), _Real __a, _Real __b, _Real __c)
#define __PERIGEE_DIRECTED_MODE(mode)                                                                                  \
  __PERIGEE_DIRECTED_ALL(mode, float, f, __fmaf) __PERIGEE_DIRECTED_ALL(mode, double, d, __fma)

#if defined(__x86_64__) || defined(__aarch64__)
__PERIGEE_DIRECTED_MODE(rz)
__PERIGEE_DIRECTED_MODE(ru)
__PERIGEE_DIRECTED_MODE(rd)
#endif

// ---- The SIMD video intrinsics, which work on each byte or each half of a word ----

namespace __perigee {

template <class _Lane, class _Operation> inline unsigned each_lane(unsigned __x, unsigned __y, _Operation __operation) {
  constexpr int __bits = 8 * sizeof(_Lane);
  unsigned __out = 0;
  for (int __at = 0; __at < 32; __at += __bits)
    __out |= (__operation(_Lane(__x >> __at), _Lane(__y >> __at)) & ((1U << __bits) - 1)) << __at;
  return __out;
}

template <class _Lane> inline int saturated(int __value) { return clamp_to<_Lane>(float(__value)); }

} // namespace __perigee

#define __PERIGEE_VIDEO(name, _Lane, ...)                                                                              \
  __PERIGEE_RARE unsigned __v##name(unsigned __x, unsigned __y = 0) {                                                  \
    return __perigee::each_lane<_Lane>(__x, __y, [](int __a, int __b) -> int { return __VA_ARGS__; });                 \
  }
#define __PERIGEE_VIDEO_TEST(name, _Lane, symbol)                                                                      \
  __PERIGEE_VIDEO(cmp##name, _Lane, -(__a symbol __b)) __PERIGEE_VIDEO(set##name, _Lane, __a symbol __b)
#define __PERIGEE_VIDEO_WITH_SIGN(sign, count, _Lane)                                                                  \
  __PERIGEE_VIDEO(add##sign##s##count, _Lane, __perigee::saturated<_Lane>(__a + __b))                                  \
  __PERIGEE_VIDEO(sub##sign##s##count, _Lane, __perigee::saturated<_Lane>(__a - __b))                                  \
  __PERIGEE_VIDEO(absdiff##sign##count, _Lane, abs(__a - __b))                                                         \
  __PERIGEE_VIDEO(min##sign##count, _Lane, __a < __b ? __a : __b)                                                      \
  __PERIGEE_VIDEO(max##sign##count, _Lane, __a > __b ? __a : __b)                                                      \
  __PERIGEE_VIDEO_TEST(lt##sign##count, _Lane, <)                                                                      \
  __PERIGEE_VIDEO_TEST(le##sign##count, _Lane, <=)                                                                     \
  __PERIGEE_VIDEO_TEST(gt##sign##count, _Lane, >)                                                                      \
  __PERIGEE_VIDEO_TEST(ge##sign##count, _Lane, >=)                                                                     \
  __PERIGEE_RARE unsigned __vsad##sign##count(unsigned __x, unsigned __y) {                                            \
    unsigned __sum = 0;                                                                                                \
    for (int __at = 0; __at < 32; __at += 32 / count) __sum += abs((_Lane)(__x >> __at) - (_Lane)(__y >> __at));       \
    return __sum;                                                                                                      \
  }
#define __PERIGEE_VIDEO_ALL(count, _Size)                                                                              \
  __PERIGEE_VIDEO_WITH_SIGN(s, count, signed _Size)                                                                    \
  __PERIGEE_VIDEO_WITH_SIGN(u, count, unsigned _Size)                                                                  \
  __PERIGEE_VIDEO(add##count, signed _Size, __a + __b)                                                                 \
  __PERIGEE_VIDEO(sub##count, signed _Size, __a - __b)                                                                 \
  __PERIGEE_VIDEO(neg##count, signed _Size, -__a)                                                                      \
  __PERIGEE_VIDEO(abs##count, signed _Size, abs(__a))                                                                  \
  __PERIGEE_VIDEO(avgu##count, unsigned _Size, (__a + __b + 1) >> 1)                                                   \
  __PERIGEE_VIDEO(haddu##count, unsigned _Size, (__a + __b) >> 1)                                                      \
  __PERIGEE_VIDEO_TEST(eq##count, signed _Size, ==)                                                                    \
  __PERIGEE_VIDEO_TEST(ne##count, signed _Size, !=)
__PERIGEE_VIDEO_ALL(2, short)
__PERIGEE_VIDEO_ALL(4, char)

// ---- Dot products of two halves with two bytes ----

#define __PERIGEE_DOT(sign, name, shift)                                                                               \
  __PERIGEE_RARE sign int __dp2a_##name(sign int __a, sign int __b, sign int __sum) {                                  \
    return __sum + (sign short)__a * (sign char)(__b >> shift) +                                                       \
           (sign short)(__a >> 16) * (sign char)(__b >> (shift + 8));                                                  \
  }
__PERIGEE_DOT(signed, lo, 0)
__PERIGEE_DOT(signed, hi, 16)
__PERIGEE_DOT(unsigned, lo, 0)
__PERIGEE_DOT(unsigned, hi, 16)

// ---- Other names for what the prelude has ----

#define __PERIGEE_CLASSIFIERS(_Real, f)                                                                                \
  __PERIGEE_RARE int __isnan##f(_Real __a) { return isnan(__a); }                                                      \
  __PERIGEE_RARE int __isinf##f(_Real __a) { return isinf(__a); }                                                      \
  __PERIGEE_RARE int __finite##f(_Real __a) { return isfinite(__a); }                                                  \
  __PERIGEE_RARE int __signbit##f(_Real __a) { return signbit(__a); }
__PERIGEE_CLASSIFIERS(float, f)
__PERIGEE_CLASSIFIERS(double, )

// NOLINTEND(misc-unused-parameters)
