// What gpu.thread gives a kernel that was translated from Lua. lua/perigee/kernel/interpret.lua does the same in Lua.
#pragma once
#include "perigee/detail/lua/runtime.cuh"

namespace perigee {
namespace detail {
namespace lua {

// The start of a kernel's arguments, which src/module/geometry.c fills in. Each list has the slowest dimension first.
template <int Rank> struct Launch {
  ErrorSink sink;
  i64 extent[Rank], block[Rank], grid[Rank];
};

// A coordinate of the point with this row-major number.
template <int Rank> PERIGEE_INLINE u32 unravel(u32 number, const i64 (&sizes)[Rank], int dimension) {
#pragma unroll
  for (int d = Rank - 1; d > dimension; d--) number /= u32(sizes[d]);
  return dimension ? number % u32(sizes[dimension]) : number;
}

PERIGEE_INLINE u32 number_in_block() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

template <int Count> PERIGEE_INLINE void clear(u32 (&words)[Count]) {
  const u32 threads = blockDim.x * blockDim.y * blockDim.z;
#pragma unroll 1
  for (u32 i = number_in_block(); i < Count; i += threads) words[i] = 0;
}

// ---- Warps ----

constexpr u32 ALL_LANES = 0xffffffffU;

PERIGEE_INLINE i32 lane() {
#ifdef __PERIGEE_CPU__
  return i32(number_in_block() % WARP_SIZE);
#else
  i32 own = 0;
  asm("mov.u32 %0, %%laneid;" : "=r"(own));
  return own;
#endif
}

// The lane that each kind of shuffle reads.
PERIGEE_INLINE i32 source_of_shuffle(i32 wanted) { return wanted; }
PERIGEE_INLINE i32 source_of_shuffle_down(i32 by) { return lane() + by < WARP_SIZE ? lane() + by : lane(); }
PERIGEE_INLINE i32 source_of_shuffle_up(i32 by) { return lane() >= by ? lane() - by : lane(); }
PERIGEE_INLINE i32 source_of_shuffle_xor(i32 bits) { return lane() ^ bits; }

PERIGEE_INLINE bool has_thread(u32 lanes, i32 source) { return lanes >> source & 1; }

// ---- Atomics ----

template <class T> using Word = Choose<sizeof(T) == 4, u32, u64>;

template <class T> PERIGEE_INLINE T atomic_exchange(char *address, T value) {
  return from_bits<T>(atomicExch(reinterpret_cast<Word<T> *>(address), from_bits<Word<T>>(value)));
}

// A compare-and-swap loop. `replaces` says of the old value whether it gives way.
template <class T, class Test> PERIGEE_INLINE T atomic_replace(char *address, T value, Test replaces) {
  auto *word = reinterpret_cast<Word<T> *>(address);
  Word<T> seen = *static_cast<volatile Word<T> *>(word);
  while (replaces(from_bits<T>(seen))) {
    const Word<T> expected = seen;
    seen = atomicCAS(word, expected, from_bits<Word<T>>(value));
    if (seen == expected) break;
  }
  return from_bits<T>(seen);
}

template <class T> PERIGEE_INLINE T atomic_cas(char *address, T expected, T value) {
  if constexpr (is_float<T>)
    return atomic_replace(address, value, [=](T old) { return old == expected; });
  else
    return T(atomicCAS(reinterpret_cast<Word<T> *>(address), Word<T>(expected), Word<T>(value)));
}

template <class T> PERIGEE_INLINE T atomic_add(char *address, T value) {
  using Added = Choose<is_float<T>, T, Word<T>>;
  return T(atomicAdd(reinterpret_cast<Added *>(address), Added(value)));
}

template <class T> PERIGEE_INLINE T atomic_min(char *address, T value) {
  if constexpr (is_float<T>)
    return atomic_replace(address, value, [=](T old) { return value < old; });
  else
    return atomicMin(reinterpret_cast<T *>(address), value);
}

template <class T> PERIGEE_INLINE T atomic_max(char *address, T value) {
  if constexpr (is_float<T>)
    return atomic_replace(address, value, [=](T old) { return value > old; });
  else
    return atomicMax(reinterpret_cast<T *>(address), value);
}

} // namespace lua
} // namespace detail
} // namespace perigee
