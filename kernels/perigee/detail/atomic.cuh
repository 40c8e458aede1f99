// Atomic addition for every element type.
#pragma once
#include "perigee/detail/types.cuh"

namespace perigee {
namespace detail {

// Replaces the word by `change` of it.
template <class Change> PERIGEE_INLINE void atomic_update(u16 *word, Change change) {
  for (u16 expected = 0;;) {
    const u16 seen = atomicCAS(word, expected, u16(change(expected)));
    if (seen == expected) return;
    expected = seen;
  }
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
    // A GPU swaps no less than two bytes, so a lone byte's neighbour is written back as it was.
    const u32 shift = u64(target) % 2 * 8, mask = (sizeof(T) == 1 ? 0xffU : 0xffffU) << shift;
    atomic_update(reinterpret_cast<u16 *>(u64(target) & ~1ULL),
                  [=](u32 old) { return (old & ~mask) | ((old + (u32(value) << shift)) & mask); });
#endif
  }
}

} // namespace detail
} // namespace perigee
