// The kernels that read a mask: to pack it into bits and count them, to find its first true, and to write where it is.
#pragma once
#include "perigee/detail/chunks.cuh"
#include "perigee/detail/fold.cuh"

namespace perigee {
namespace detail {

template <class Feed> struct FlagParameters {
  FeedParameters<Feed> feed;
  Chunks chunks;
  u64 *total;
  u32 *ticket;
};

// The sum of `value` over the earlier threads of the block. `total` gets the sum over all.
PERIGEE_INLINE u64 sum_before_in_block(u64 value, u64 &total) {
  __shared__ u64 sums[block_warps];
  const u32 warp = threadIdx.x / warp_lanes;
  const u64 through = sum_through_in_warp(value);
  if (threadIdx.x % warp_lanes == warp_lanes - 1) sums[warp] = through;
  __syncthreads();
  u64 before = through - value;
  total = 0;
#pragma unroll
  for (u32 w = 0; w < block_warps; w++) {
    before += w < warp ? sums[w] : 0;
    total += sums[w];
  }
  return before;
}

// A warp writes the bits of one chunk. Each lane gives how many of them it stored.
template <class Feed> PERIGEE_INLINE u32 flag_chunk(const FlagParameters<Feed> &p, typename Feed::Index chunk) {
  constexpr int width = Feed::width, sharers = warp_lanes / width;
  const u32 lane = threadIdx.x % warp_lanes;
  u32 count = 0;
  for (int turn = 0; turn < sharers; turn += Feed::depth) {
    const Reader<Feed> at(p.feed, (chunk * sharers + turn) * warp_lanes + lane, warp_lanes);
#pragma unroll
    for (int k = 0; k < Feed::depth; k++) {
      u32 word = at.bits(k) << (lane % sharers * width);
      if constexpr (width == 1) {
        word = __ballot_sync(whole_warp, word != 0);
      } else {
#pragma unroll
        for (int apart = 1; apart < sharers; apart *= 2) word |= __shfl_xor_sync(whole_warp, word, apart);
      }
      if (lane % sharers) continue;
      p.chunks.bits[u64(chunk) * warp_lanes + (turn + k) * width + lane / sharers] = word;
      count += __popc(word);
    }
  }
  return count;
}

// Turns the segments' counts into their starts, and gives the total.
PERIGEE_INLINE u64 place_segments(volatile u64 *segments, u32 count) {
  const u32 share = (count + feed_threads - 1) / feed_threads;
  const u32 begin = threadIdx.x * share, end = begin + share < count ? begin + share : count;
  u64 mine = 0, total = 0;
  for (u32 s = begin; s < end; s++) mine += segments[s];
  u64 start = sum_before_in_block(mine, total);
  for (u32 s = begin; s < end; s++) {
    const u64 size = segments[s];
    segments[s] = start;
    start += size;
  }
  return total;
}

// Each block takes one segment.
template <class Feed> PERIGEE_INLINE void flag(const FlagParameters<Feed> &p) {
  __shared__ u32 counts[feed_threads];
  const u64 first = u64(blockIdx.x) << p.chunks.shift;
  const u64 left = p.chunks.count - first, most = 1ULL << p.chunks.shift;
  const u32 chunks = u32(left < most ? left : most);
  for (u32 c = threadIdx.x / warp_lanes; c < chunks; c += block_warps) {
    const u32 count = sum_through_in_warp(flag_chunk(p, typename Feed::Index(first + c)));
    if (threadIdx.x % warp_lanes == warp_lanes - 1) counts[c] = count;
  }
  __syncthreads();
  u64 total = 0;
  const u64 start = sum_before_in_block(threadIdx.x < chunks ? counts[threadIdx.x] : 0, total);
  if (threadIdx.x < chunks) p.chunks.starts[first + threadIdx.x] = u32(start);
  if (threadIdx.x == 0) p.chunks.segments[blockIdx.x] = total;
  if (!arrives_last(p.ticket, gridDim.x)) return;
  total = place_segments(p.chunks.segments, gridDim.x);
  if (threadIdx.x == 0) *p.total = total;
}

template <class Feed> struct FirstParameters {
  FeedParameters<Feed> feed;
  u64 *position; // From 1, or 0 for none.
  u32 *ticket;
  u64 *best; // The complement of the least position so far, so that 0 stands for none.
};

// The blocks take the tiles in order, and stop at one that begins after a find.
template <class Feed> PERIGEE_INLINE void find_first(const FirstParameters<Feed> &p) {
  using Index = typename Feed::Index;
  constexpr u32 tile = feed_threads * Feed::depth, none = ~0U;
  __shared__ u32 least;
  if (threadIdx.x == 0) least = none;
  for (u64 first = u64(blockIdx.x) * tile; first < p.feed.walk.packs; first += u64(gridDim.x) * tile) {
    const u64 best = threadIdx.x == 0 ? *static_cast<volatile u64 *>(p.best) : 0;
    const Reader<Feed> at(p.feed, Index(first) + threadIdx.x, feed_threads);
    u32 found = none;
#pragma unroll
    for (int k = Feed::depth - 1; k >= 0; k--)
      if (at.bits(k)) found = (k * feed_threads + threadIdx.x) * Feed::width + __ffs(at.bits(k)) - 1;
    if (!__syncthreads_or(found != none || ~best < first * Feed::width)) continue;
    if (found != none) atomicMin(&least, found);
    __syncthreads();
    if (threadIdx.x == 0 && least != none) atomicMax(p.best, ~(first * Feed::width + least));
    break;
  }
  if (arrives_last(p.ticket, gridDim.x) && threadIdx.x == 0) *p.position = ~atomicExch(p.best, 0ULL) + 1;
}

// The target is the first attached array.
template <class Feed> PERIGEE_INLINE void put_where(const FeedParameters<Feed> &p) {
  using Value = typename Feed::Value;
  constexpr int width = Feed::width;
  const Reader<Feed> at(p, first_pack<Feed>(), feed_threads);
#pragma unroll
  for (int k = 0; k < Feed::depth; k++) {
    const u32 bits = at.bits(k);
    Value *target = at.template address<Value>(0, k * width);
    if (bits == (1U << width) - 1) {
      store_pack<width>(target, at.values + k * width, width);
      continue;
    }
#pragma unroll
    for (int i = 0; i < width; i++)
      if (bits >> i & 1U) target[i] = at.values[k * width + i];
  }
}

} // namespace detail
} // namespace perigee
