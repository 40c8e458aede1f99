// The kernels that follow an index array to write: scatter, and atomic scatter-add, -min and -max.
#pragma once
#include "perigee/detail/index/atomic.cuh"
#include "perigee/detail/index/bounds.cuh"
#include "perigee/detail/index/loader.cuh"

namespace perigee {
namespace detail {

// A position's slot in the table. The hash is Fibonacci hashing, and collisions are resolved by linear probing.
template <bool Insert> PERIGEE_INLINE u64 *last_writer_slot(const LastWriterTable &table, u64 position) {
  if (table.shift == 0) return table.slots + position;
  constexpr u64 golden_ratio = 0x9e3779b97f4a7c15ULL;
  for (u64 at = position * golden_ratio >> table.shift;; at = (at + 1) & (~0ULL >> table.shift)) {
    const u64 key = Insert ? atomicCAS(table.slots + 2 * at, 0ULL, position + 1) : table.slots[2 * at];
    if (key == 0 || key == position + 1) return table.slots + 2 * at + 1;
  }
}

template <class Plan> struct IndexedParameters : LoaderParameters<Plan>, IndexedArgs {};

// Calls `visit(item, position)` for every `Step`th item whose index is valid, and reports the first that is not.
template <int Step, class Plan, class Visit>
PERIGEE_INLINE void for_each_position(const IndexedParameters<Plan> &p, const Loader<Plan> &at, Visit visit) {
  typename Plan::Key bad_index = 0;
  bool bad = false;
#pragma unroll
  for (int item = 0; item < Plan::lanes; item += Step) {
    const u64 position = position_of(at.keys[item], p.bounds.extent);
    if (at.holds_element(item) && position < p.bounds.extent) {
      visit(item, position);
    } else if (at.holds_element(item) && !bad) {
      bad = true;
      bad_index = at.keys[item];
    }
  }
  if (bad) report_bad_index(p.bounds, bad_index);
}

// How many consecutive items share an index and are adjacent in the indexed array, so that one access moves them.
template <class Plan>
constexpr int run_length = (Plan::broadcast_mask >> (Plan::inputs + ROW_MAJOR_ARRAY) & 1U) &&
                                   !(Plan::broadcast_mask >> (Plan::inputs + INDEXED_ARRAY) & 1U)
                               ? Plan::width
                               : 1;

// The row-major number of an item's index, from 1.
template <class Plan> PERIGEE_INLINE u64 ordinal(const Loader<Plan> &at, int item) {
  return u64(at.template byte_offset<u8>(ROW_MAJOR_ARRAY, item)) + 1;
}

template <class Plan> PERIGEE_INLINE void find_last_writers(const IndexedParameters<Plan> &p) {
  const Loader<Plan> at(p, first_vec<Plan>(), BLOCK_THREADS);
#pragma unroll
  for (int item = 0; item < Plan::lanes; item++) {
    const u64 position = position_of(at.keys[item], p.bounds.extent);
    if (at.holds_element(item) && position < p.bounds.extent)
      atomicMax(last_writer_slot<true>(p.last_writers, position), ordinal(at, item));
  }
}

template <class Plan> PERIGEE_INLINE void scatter(const IndexedParameters<Plan> &p) {
  using T = typename Plan::Value;
  constexpr int run = run_length<Plan>;
  const Loader<Plan> at(p, first_vec<Plan>(), BLOCK_THREADS);
  for_each_position<run>(p, at, [&](int item, u64 position) {
    if (p.last_writers.slots && *last_writer_slot<false>(p.last_writers, position) != ordinal(at, item)) return;
    store_vec<run>(at.template address<T>(INDEXED_ARRAY, item, i64(position) * p.stride), at.values + item,
                   run == 1 ? 1 : at.filled[item / run]);
  });
}

template <class Plan> PERIGEE_INLINE void atomic_add_at(const IndexedParameters<Plan> &p) {
  using T = typename Plan::Value;
  const Loader<Plan> at(p, first_vec<Plan>(), BLOCK_THREADS);
  for_each_position<1>(p, at, [&](int item, u64 position) {
    atomic_add(at.template address<T>(INDEXED_ARRAY, item, i64(position) * p.stride), at.values[item]);
  });
}

template <bool Largest, class Plan> PERIGEE_INLINE void atomic_extreme_at(const IndexedParameters<Plan> &p) {
  using T = typename Plan::Value;
  const Loader<Plan> at(p, first_vec<Plan>(), BLOCK_THREADS);
  for_each_position<1>(p, at, [&](int item, u64 position) {
    atomic_extreme<Largest>(at.template address<T>(INDEXED_ARRAY, item, i64(position) * p.stride), at.values[item]);
  });
}

// Privatised atomics, for many additions to a small contiguous array, which would otherwise contend for its few
// addresses.
template <class Plan> PERIGEE_INLINE void atomic_add_shared(const IndexedParameters<Plan> &p) {
  using T = typename Plan::Value;
  const SharedSums<T> shared_sums(p.indexed_bytes / sizeof(T));
  for_each_tile(p, [&](const Loader<Plan> &at) {
    for_each_position<1>(p, at, [&](int item, u64 position) {
      const u32 offset = u32(at.template byte_offset<T>(INDEXED_ARRAY, item)) + u32(position) * u32(p.stride);
      shared_sums.add(offset / sizeof(T), at.values[item]);
    });
  });
  shared_sums.flush(reinterpret_cast<T *>(p.operands.data[Plan::inputs + INDEXED_ARRAY]));
}

} // namespace detail
} // namespace perigee
