// Finds where values belong in a sorted row, by binary search. Further blocks of the same launch check that the row is
// sorted.
#pragma once
#include "perigee/detail/common/kernel_error.cuh"
#include "perigee/detail/sort/sort_key.cuh"

namespace perigee {
namespace detail {

// For each entry of the host's cache, the newest check that found its row unsorted. A row is trusted only if its own
// check is newer still.
__device__ u64 failed_checks[CHECK_CACHE_ENTRIES];

// A key that compares exactly. If converting a 64-bit integer to the common type rounds it, `residual` holds the
// difference, and breaks ties.
template <class Key> struct ExactKey {
  Key key;
  i32 residual;

  PERIGEE_INLINE bool operator<(ExactKey other) const {
    return key < other.key || (residual < other.residual && !(other.key < key));
  }
};

template <class Common, class T, class Order>
PERIGEE_INLINE ExactKey<typename Order::Bits> key_at(const SortOrder &order, const void *address) {
  // A view of other bytes as bool may hold more than 0 and 1.
  const T value = same<T, bool> ? cast<T>(*static_cast<const u8 *>(address)) : *static_cast<const T *>(address);
  i32 residual = 0;
  if constexpr ((same<T, i64> || same<T, u64>)&&!same<T, Common>) {
    const T low = value & 0x7ff; // The other 53 bits convert exactly.
    residual = i32(f64(value - low) - f64(value)) + i32(low);
  }
  return {Order::key(order, from_bits<typename Order::Bits>(cast<Common>(value))), residual};
}

template <class Sorted, class Common, class Order> PERIGEE_INLINE void check_sorted(const SearchArgs &p) {
  if (p.repeats && failed_checks[p.entry] < p.check) return;
  const auto descends = [&](i64 at) {
    const char *address = p.sorted + min(at, p.length - 2) * p.stride;
    return key_at<Common, Sorted, Order>(p.order, address + p.stride) < key_at<Common, Sorted, Order>(p.order, address);
  };
  const i64 tile = i64(blockDim.x) * CHECK_UNROLL, step = i64(gridDim.x - p.search_blocks) * tile;
  for (i64 first = i64(blockIdx.x - p.search_blocks) * tile + threadIdx.x; first < p.length - 1; first += step) {
    u32 found = 0;
#pragma unroll
    for (int i = 0; i < CHECK_UNROLL; i++) found |= u32(descends(first + i * blockDim.x)) << i;
    if (!found) continue;
    atomicMax(failed_checks + p.entry, p.check);
    return p.error_sink.raise(min(first + (__ffs(int(found)) - 1) * blockDim.x, p.length - 2) + 1);
  }
}

// With `Nodes` above 1, a block first copies the top of the search tree to shared memory, in Eytzinger's order: node
// `n` has the children `2n` and `2n + 1`. The lanes of a warp then seldom wait for each other, as they do for cache
// lines.
template <class Sorted, class Value, class Common, class Order, u32 Nodes>
PERIGEE_INLINE void search(const SearchArgs &p) {
  if (blockIdx.x >= p.search_blocks) return check_sorted<Sorted, Common, Order>(p);
  struct alignas(Sorted) Raw {
    char bytes[sizeof(Sorted)];
  };
  __shared__ Raw tree[Nodes];
  if constexpr (Nodes > 1) {
    for (u32 node = threadIdx.x + 1; node < Nodes; node += blockDim.x) {
      i64 low = 0, high = p.length;
      for (int bit = 30 - __clz(int(node)); bit >= 0; bit--) {
        const i64 middle = (low + high) >> 1;
        (node >> bit & 1 ? low : high) = middle + (node >> bit & 1);
      }
      tree[node] = *reinterpret_cast<const Raw *>(p.sorted + min((low + high) >> 1, p.length - 1) * p.stride);
    }
    __syncthreads();
  }
  for (u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x; index < p.count; index += p.search_blocks * blockDim.x) {
    const auto wanted = key_at<Common, Value, Order>(p.order, static_cast<const Value *>(p.values) + index);
    const auto step = [&](const void *address, i64 &low, i64 &high) {
      const auto found = key_at<Common, Sorted, Order>(p.order, address);
      const bool goes_up = p.after_equal ? !(wanted < found) : found < wanted;
      const i64 middle = (low + high) >> 1;
      low = goes_up ? middle + 1 : low;
      high = goes_up ? high : middle;
      return goes_up;
    };
    i64 low = 0, high = p.length;
    for (u32 node = 1; node < Nodes && low < high;) node = 2 * node + step(tree + node, low, high);
    while (low < high) step(p.sorted + ((low + high) >> 1) * p.stride, low, high);
    p.places[index] = low + 1;
  }
}

} // namespace detail
} // namespace perigee
