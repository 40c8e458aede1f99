// Reports a value that has no answer to the host, without trapping. See src/device/kernel_error.h.
#pragma once
#include "perigee/detail/common/args.h"

namespace perigee {
namespace detail {

struct ErrorRecord {
  u64 cause, operation;
  i64 details[3];
};

// The first report stands, as later ones often only follow from it. A sink with no record reports nothing.
PERIGEE_INLINE void ErrorSink::raise(i64 first, i64 second, i64 third) const {
  if (!record) return;
#ifdef __PERIGEE_CPU__
  if (__atomic_load_n(&record->cause, __ATOMIC_RELAXED)) return;
#else
  // The record is in host memory, across the bus, so only one active thread of each warp touches it.
  u32 earlier_lanes = 0;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(earlier_lanes));
  if ((__activemask() & earlier_lanes) || *static_cast<volatile u64 *>(&record->cause)) return;
#endif
  if (atomicCAS(&record->cause, 0ULL, cause)) return;
  record->operation = operation;
  record->details[0] = first;
  record->details[1] = second;
  record->details[2] = third;
}

} // namespace detail
} // namespace perigee
