// CUDA's intrinsics for bits, integer arithmetic, fast float arithmetic, and loads and stores with cache hints.
#pragma once

__PERIGEE_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
__PERIGEE_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__PERIGEE_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
__PERIGEE_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
__PERIGEE_INLINE int __ffs(int x) { return __builtin_ffs(x); }
__PERIGEE_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }

__PERIGEE_INLINE unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  return __builtin_bswap64((x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f));
}
__PERIGEE_INLINE unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

namespace __perigee {
__PERIGEE_INLINE unsigned long long join(unsigned low, unsigned high) { return (unsigned long long)high << 32 | low; }
} // namespace __perigee

__PERIGEE_INLINE unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  unsigned out = 0;
  for (int i = 0; i < 4; i++) out |= unsigned(__perigee::join(x, y) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return out;
}

__PERIGEE_INLINE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return __perigee::join(low, high) << (shift < 32 ? shift : 32) >> 32;
}
__PERIGEE_INLINE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return __perigee::join(low, high) >> (shift < 32 ? shift : 32);
}
__PERIGEE_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift % 32);
}
__PERIGEE_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift % 32);
}

#define __PERIGEE_INTEGER_ARITHMETIC(u, sign)                                                                          \
  __PERIGEE_INLINE sign int __##u##mulhi(sign int a, sign int b) { return (sign long long)a * b >> 32; }               \
  __PERIGEE_INLINE sign long long __##u##mul64hi(sign long long a, sign long long b) {                                 \
    return (sign __int128)a * b >> 64;                                                                                 \
  }                                                                                                                    \
  __PERIGEE_INLINE sign int __##u##mul24(sign int a, sign int b) { return (a << 8 >> 8) * (b << 8 >> 8); }             \
  __PERIGEE_INLINE sign int __##u##hadd(sign int a, sign int b) { return ((long long)a + b) >> 1; }                    \
  __PERIGEE_INLINE sign int __##u##rhadd(sign int a, sign int b) { return ((long long)a + b + 1) >> 1; }               \
  __PERIGEE_INLINE unsigned __##u##sad(sign int a, sign int b, unsigned sum) { return sum + (a > b ? a - b : b - a); } \
  __PERIGEE_INLINE sign int __dp4a(sign int a, sign int b, sign int sum) {                                             \
    for (int i = 0; i < 32; i += 8) sum += (sign char)(a >> i) * (sign char)(b >> i);                                  \
    return sum;                                                                                                        \
  }
__PERIGEE_INTEGER_ARITHMETIC(, signed)
__PERIGEE_INTEGER_ARITHMETIC(u, unsigned)

// The GPU's approximations become the exact functions.
__PERIGEE_INLINE float __expf(float x) { return __builtin_expf(x); }
__PERIGEE_INLINE float __exp10f(float x) { return __builtin_powf(10, x); }
__PERIGEE_INLINE float __logf(float x) { return __builtin_logf(x); }
__PERIGEE_INLINE float __log2f(float x) { return __builtin_log2f(x); }
__PERIGEE_INLINE float __log10f(float x) { return __builtin_log10f(x); }
__PERIGEE_INLINE float __sinf(float x) { return __builtin_sinf(x); }
__PERIGEE_INLINE float __cosf(float x) { return __builtin_cosf(x); }
__PERIGEE_INLINE float __tanf(float x) { return __builtin_tanf(x); }
__PERIGEE_INLINE float __tanhf(float x) { return __builtin_tanhf(x); }
__PERIGEE_INLINE void __sincosf(float x, float *s, float *c) { *s = __sinf(x), *c = __cosf(x); }
__PERIGEE_INLINE float __powf(float x, float y) { return __builtin_powf(x, y); }
__PERIGEE_INLINE float __fdividef(float x, float y) { return x / y; }
__PERIGEE_INLINE float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

#define __PERIGEE_ROUNDED(letter, T)                                                                                   \
  __PERIGEE_INLINE T __##letter##add_rn(T a, T b) { return a + b; }                                                    \
  __PERIGEE_INLINE T __##letter##sub_rn(T a, T b) { return a - b; }                                                    \
  __PERIGEE_INLINE T __##letter##mul_rn(T a, T b) { return a * b; }                                                    \
  __PERIGEE_INLINE T __##letter##div_rn(T a, T b) { return a / b; }                                                    \
  __PERIGEE_INLINE T __##letter##rcp_rn(T x) { return 1 / x; }                                                         \
  __PERIGEE_INLINE T __##letter##sqrt_rn(T x) { return T(__builtin_sqrt(x)); }
__PERIGEE_ROUNDED(f, float)
__PERIGEE_ROUNDED(d, double)
__PERIGEE_INLINE float __frsqrt_rn(float x) { return float(1 / __builtin_sqrt(x)); }
__PERIGEE_INLINE float __fmaf_rn(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
__PERIGEE_INLINE double __fma_rn(double a, double b, double c) { return __builtin_fma(a, b, c); }

#define __PERIGEE_LOAD(name)                                                                                           \
  template <class T> __PERIGEE_INLINE T name(const T *address) { return *address; }
// These two bypass the cache that is not coherent, so kernels use them to see other blocks' writes.
#define __PERIGEE_FRESH_LOAD(name)                                                                                     \
  template <class T> __PERIGEE_INLINE T name(const T *address) { return __threadfence_block(), *address; }
#define __PERIGEE_STORE(name)                                                                                          \
  template <class T> __PERIGEE_INLINE void name(T *address, typename __perigee::given<T>::type value) {                \
    *address = value;                                                                                                  \
  }

// clang-format off
__PERIGEE_LOAD(__ldg) __PERIGEE_LOAD(__ldca) __PERIGEE_LOAD(__ldcs) __PERIGEE_LOAD(__ldlu)
__PERIGEE_FRESH_LOAD(__ldcg) __PERIGEE_FRESH_LOAD(__ldcv)
__PERIGEE_STORE(__stwb) __PERIGEE_STORE(__stcg) __PERIGEE_STORE(__stcs) __PERIGEE_STORE(__stwt)
    // clang-format on
