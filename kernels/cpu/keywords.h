// CUDA's keywords and predefined macros.
#pragma once

#define __PERIGEE_CPU__ 1
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDA_ARCH__ 900

namespace __perigee {
constexpr int launch_bound(int threads, int = 0, int = 0) { return threads; }
} // namespace __perigee

// The library finds kernels and launch bounds in the object file by the no-ops that this attribute puts before a
// function, where they never run. clang's cannot depend on a template's parameters.
#ifdef __CUDACC_DEBUG__
#define __global__ __attribute__((used, patchable_function_entry(1, 1)))
#else
#define __global__ __attribute__((always_inline))
#endif
#if defined(__CUDACC_DEBUG__) || defined(__clang__)
#define __launch_bounds__(...)
#else
#define __launch_bounds__(...)                                                                                         \
  __attribute__((patchable_function_entry(__perigee::launch_bound(__VA_ARGS__), __perigee::launch_bound(__VA_ARGS__))))
#endif

#define __host__
#define __device__
#define __managed__
#define __constant__ __attribute__((used))
// All the threads of a block run on one host thread, which runs one block at a time.
#define __shared__ thread_local
#define __grid_constant__
#define __maxnreg__(count)
#define __forceinline__ inline __attribute__((always_inline))
#define __inline_hint__
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#ifndef __clang__
#define __builtin_assume(condition) ((void)0)
#endif
#define __assume(condition) __builtin_assume(condition)

#define __PERIGEE_INLINE inline __attribute__((always_inline))

#define NULL __null
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long clock_t;

namespace __perigee {

template <class To, class From> __PERIGEE_INLINE To bits_as(const From &from) {
  static_assert(sizeof(To) == sizeof(From), "the sizes differ");
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// Keeps a parameter out of template argument deduction.
template <class T> struct given { using type = T; };

} // namespace __perigee
