// Turns users' indices into positions, and reports those that are out of range. See src/memory/alarm.h.
#pragma once
#include "perigee/detail/types.cuh"

namespace perigee {
namespace detail {

struct Alarm {
  u64 operation;
  i64 index, extent, is_unsigned;
};

struct Bounds {
  u64 extent;
  u64 operation;
  Alarm *alarm;

  // From 0. It is below `extent` only if the index is good.
  template <class Key> PERIGEE_INLINE u64 position(Key index) const {
    if constexpr (is_signed<Key>)
      if (index < 0) return u64(i64(index)) + extent;
    return u64(index) - 1;
  }

  // The first report stands, as later ones often only follow from it.
  template <class Key> PERIGEE_INLINE void report(Key index) const {
#ifdef __PERIGEE_CPU__
    if (__atomic_load_n(&alarm->operation, __ATOMIC_RELAXED)) return;
#else
    // The record is across the bus, so one lane speaks for its warp.
    if (threadIdx.x % 32 != __ffs(__activemask()) - 1 || *static_cast<volatile u64 *>(&alarm->operation)) return;
#endif
    if (atomicCAS(&alarm->operation, 0ULL, operation)) return;
    alarm->index = i64(index);
    alarm->extent = i64(extent);
    alarm->is_unsigned = !is_signed<Key>;
  }
};

} // namespace detail
} // namespace perigee
