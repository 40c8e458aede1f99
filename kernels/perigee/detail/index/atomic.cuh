// Atomic sums and extremes for every element type, and privatised sums that a block collects in shared memory first.
#pragma once
#include "perigee/detail/index/loader.cuh"

namespace perigee {
namespace detail {

// Replaces the word by `change(word)`, in a compare-and-swap loop.
template <class Change> PERIGEE_INLINE void atomic_update(u16 *word, Change change) {
#if __CUDA_ARCH__ >= 700
  for (u16 expected = 0;;) {
    const u16 seen = atomicCAS(word, expected, u16(change(expected)));
    if (seen == expected) return;
    expected = seen;
  }
#else
  // Pascal's narrowest compare-and-swap is four bytes, so the word's neighbour is written back as it was.
  const u32 shift = u64(word) % 4 * 8;
  for (u32 expected = 0;;) {
    const u32 changed = (expected & ~(0xffffU << shift)) | u32(u16(change(u16(expected >> shift)))) << shift;
    const u32 seen = atomicCAS(reinterpret_cast<u32 *>(u64(word) & ~3ULL), expected, changed);
    if (seen == expected) return;
    expected = seen;
  }
#endif
}

template <class T> PERIGEE_INLINE void atomic_add(T *target, T value) {
  if constexpr (same<T, bool>) {
    if (value) *target = true;
  } else if constexpr (is_complex<T>) {
    atomicAdd(&target->re, value.re);
    atomicAdd(&target->im, value.im);
  } else if constexpr (is_float<T>) {
    atomicAdd(target, value);
  } else if constexpr (is_half<T>) {
    atomic_update(&target->bits, [=](u16 old) { return cast<T>(widen(T{old}) + widen(value)).bits; });
  } else if constexpr (sizeof(T) >= 4) {
    using Unsigned = Choose<sizeof(T) == 4, u32, u64>;
    atomicAdd(reinterpret_cast<Unsigned *>(target), Unsigned(value));
  } else {
#ifdef __PERIGEE_CPU__
    __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
#else
    // A GPU's narrowest compare-and-swap is two bytes, so a single byte's neighbour is written back as it was.
    const u32 shift = u64(target) % 2 * 8, mask = (sizeof(T) == 1 ? 0xffU : 0xffffU) << shift;
    atomic_update(reinterpret_cast<u16 *>(u64(target) & ~1ULL),
                  [=](u32 old) { return (old & ~mask) | ((old + (u32(value) << shift)) & mask); });
#endif
  }
}

// NaN wins, and -0 is below +0, so that the order of the updates does not matter.
template <bool Largest, class T> PERIGEE_INLINE bool replaces(T value, T old) {
  if constexpr (is_float<T> || is_half<T>) {
    const auto fresh = widen(value), kept = widen(old);
    if (fresh == kept) return bool(signbit(Largest ? kept : fresh)) && !signbit(Largest ? fresh : kept);
    return kept == kept && !(Largest ? fresh < kept : fresh > kept);
  } else {
    return Largest ? value > old : value < old;
  }
}

// An element only ever improves, so a stale read of it costs at most one more compare-and-swap.
template <bool Largest, class T> PERIGEE_INLINE void atomic_extreme(T *target, T value) {
  using Bits = Choose<sizeof(T) == 8, u64, Choose<sizeof(T) == 4, u32, Choose<sizeof(T) == 2, u16, u8>>>;
  const auto beats = [=](Bits bits) { return replaces<Largest>(value, from_bits<T>(bits)); };
  Bits *place = reinterpret_cast<Bits *>(target);
  const Bits fresh = from_bits<Bits>(value);
#ifdef __PERIGEE_CPU__
  Bits seen = __atomic_load_n(place, __ATOMIC_RELAXED);
  while (beats(seen) && !__atomic_compare_exchange_n(place, &seen, fresh, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#else
  if constexpr (sizeof(T) >= 4) {
    for (Bits expected = *place, seen; beats(expected); expected = seen)
      if ((seen = atomicCAS(place, expected, fresh)) == expected) return;
  } else if (beats(*place)) {
    const u32 shift = u64(target) % 2 * 8, mask = u32(Bits(~0U)) << shift;
    atomic_update(reinterpret_cast<u16 *>(u64(target) & ~1ULL),
                  [=](u32 old) { return beats(Bits(old >> shift)) ? (old & ~mask) | u32(fresh) << shift : old; });
  }
#endif
}

// A block's private copy of the sums, in shared memory. Every thread of the block must construct and flush it.
template <class Part> struct SharedSums {
  static constexpr u32 slots = sizeof(Part) > 8 ? MAX_SHARED_SUMS : MAX_NARROW_SHARED_SUMS;

  Part *parts;
  u32 count;      // 0 if they do not fit.
  u32 copies = 1; // Atomics on one address are serialised, so a few sums are each kept several times.

  PERIGEE_INLINE explicit SharedSums(u64 wanted) : count(wanted <= slots ? u32(wanted) : 0) {
    __shared__ Part shared[slots];
    parts = shared;
    while (copies < WARP_SIZE && 2 * copies * count <= slots) copies *= 2;
    for (u32 s = threadIdx.x; s < count * copies; s += BLOCK_THREADS) parts[s] = Part(0);
    __syncthreads();
  }

  PERIGEE_INLINE void add(u32 index, Part value) const {
    atomic_add(parts + index * copies + (threadIdx.x & (copies - 1)), value);
  }

  template <class Sum> PERIGEE_INLINE void flush(Sum *sums) const {
    __syncthreads();
    for (u32 index = threadIdx.x; index < count; index += BLOCK_THREADS) {
      Part sum = Part(0);
      for (u32 c = 0; c < copies; c++) sum = sum + parts[index * copies + ((c + index) & (copies - 1))];
      if (sum != Part(0)) atomic_add(sums + index, Sum(sum));
    }
  }
};

} // namespace detail
} // namespace perigee
