// A mask as bits, with enough counts to tell at once how many trues come before any chunk of it.
#pragma once
#include "perigee/detail/feed.cuh"

namespace perigee {
namespace detail {

constexpr int chunk_elements = warp_lanes * 32, block_warps = feed_threads / warp_lanes;

// A segment is 2^shift chunks, and no more than a block has threads.
struct Chunks {
  u32 *bits;     // A word for each lane of each chunk.
  u32 *starts;   // For each chunk, the trues before it in its segment.
  u64 *segments; // For each segment, the trues before it.
  u64 count;
  u64 shift;
};

// The sum of `value` over this lane and the earlier ones.
template <class T> PERIGEE_INLINE T sum_through_in_warp(T value) {
#pragma unroll
  for (u32 apart = 1; apart < warp_lanes; apart *= 2) {
    const T earlier = __shfl_up_sync(whole_warp, value, apart);
    if (threadIdx.x % warp_lanes >= apart) value += earlier;
  }
  return value;
}

// The trues of this warp's chunk, listed in shared memory so that every lane has one to work on.
template <class Index> struct Trues {
  const u16 *places = nullptr;
  Index origin = 0; // The chunk's first position.
  Index before = 0;
  int count = 0;

  PERIGEE_INLINE explicit Trues(const Chunks &chunks) {
    __shared__ u16 lists[block_warps][chunk_elements];
    const u32 lane = threadIdx.x % warp_lanes, warp = threadIdx.x / warp_lanes;
    const u64 chunk = u64(blockIdx.x) * block_warps + warp;
    if (chunk >= chunks.count) return;
    u32 word = chunks.bits[chunk * warp_lanes + lane];
    before = Index(chunks.segments[chunk >> chunks.shift] + chunks.starts[chunk]);
    origin = Index(chunk * chunk_elements);
    const int through = sum_through_in_warp(__popc(word));
    count = __shfl_sync(whole_warp, through, warp_lanes - 1);
    for (u16 *next = lists[warp] + through; word;) {
      const int highest = 31 - __clz(int(word));
      *--next = u16(lane * 32 + highest);
      word ^= 1U << highest;
    }
    __syncwarp();
    places = lists[warp];
  }

  // This lane's first entry. It may be negative, so that the warp's accesses to the dense side are aligned.
  PERIGEE_INLINE int first() const { return int(threadIdx.x % warp_lanes) - int(before % warp_lanes); }
  PERIGEE_INLINE bool has(int entry) const { return u32(entry) < u32(count); }
  PERIGEE_INLINE Index position(int entry) const { return origin + places[entry]; }
};

} // namespace detail
} // namespace perigee
