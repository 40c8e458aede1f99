// Attention for one query, as in decoding, with a block for each head. A few neighbouring threads share each key, and
// keep an online softmax of the keys that they have met. The block then merges those in a fixed order.
#pragma once
#include "perigee/detail/common/iterator.cuh"
#include "perigee/detail/dnn/args.h"

namespace perigee {
namespace detail {

template <class T, int Vec, bool Aligned> PERIGEE_INLINE void load_part(T *values, const char *from) {
  if constexpr (Aligned) {
    load_vec<Vec>(values, from);
  } else {
#pragma unroll
    for (int i = 0; i < Vec; i++) values[i] = reinterpret_cast<const T *>(from)[i];
  }
}

// The factor that takes sums from one largest score to another. Nothing has been added while that is minus infinity.
PERIGEE_INLINE f32 rescaling(f32 from, f32 to) { return from == to ? 1 : expf(from - to); }

// `Size` is the head's, and `Lanes` a power of two of threads that has a vector for each part of it.
template <class T, int Size, int Lanes, bool Aligned> PERIGEE_INLINE void attend_one(const QueryArgs &p) {
  constexpr int vec = VEC_BYTES / sizeof(T), teams = QUERY_THREADS / Lanes, unroll = 4;
  constexpr int warps = QUERY_THREADS / WARP_SIZE;
  const f32 lowest = from_bits<f32>(0xff800000U);
  const int lane = threadIdx.x % Lanes, team = threadIdx.x / Lanes;
  const bool has_part = lane * vec < Size;
  const i64 batch = blockIdx.x / u32(p.heads), head = blockIdx.x % u32(p.heads);
  const auto start = [&](const HeadRows &rows, i64 own) {
    return rows.data + batch * rows.batch_stride + own * rows.head_stride + (has_part ? lane * VEC_BYTES : 0);
  };
  const char *keys = start(p.k, u32(head) / u32(p.group)), *values = start(p.v, u32(head) / u32(p.group));
  T query[vec];
  load_part<T, vec, Aligned>(query, start(p.q, head));
  const f64 last = p.offset ? *p.offset : p.last;
  const int count = !(last >= 0) ? 0 : last < f64(p.keys) ? int(last) + 1 : int(p.keys);

  f32 largest = lowest, total = 0, sums[vec] = {};
  for (int first = 0; first < count; first += teams * unroll) {
    T k[unroll][vec], v[unroll][vec];
#pragma unroll
    for (int u = 0; u < unroll; u++) {
      const i64 row = min(first + u * teams + team, count - 1);
      load_part<T, vec, Aligned>(k[u], keys + row * p.k.row_stride);
      load_part<T, vec, Aligned>(v[u], values + row * p.v.row_stride);
    }
    f32 scores[unroll], raised = largest;
#pragma unroll
    for (int u = 0; u < unroll; u++) {
      f32 dot = 0;
#pragma unroll
      for (int i = 0; i < vec; i++) dot = fmaf(widen(query[i]), widen(k[u][i]), dot);
      if (!has_part) dot = 0;
#pragma unroll
      for (int by = Lanes / 2; by > 0; by /= 2) dot += __shfl_xor_sync(~0U, dot, by);
      scores[u] = first + u * teams + team < count ? dot * f32(p.scale) : lowest;
      raised = fmaxf(raised, scores[u]);
    }
    const f32 factor = rescaling(largest, raised);
    largest = raised, total *= factor;
#pragma unroll
    for (int i = 0; i < vec; i++) sums[i] *= factor;
#pragma unroll
    for (int u = 0; u < unroll; u++) {
      if (scores[u] == lowest) continue;
      const f32 weight = expf(scores[u] - largest);
      total += weight;
#pragma unroll
      for (int i = 0; i < vec; i++) sums[i] = fmaf(weight, widen(v[u][i]), sums[i]);
    }
  }

  static_assert(warps == WARP_SIZE, "each lane takes one warp's largest score");
  __shared__ f32 largests[warps], parts[warps][Lanes * vec + 1];
  const int warp = int(threadIdx.x) / WARP_SIZE, warp_lane = int(threadIdx.x) % WARP_SIZE;
  const auto across_warp = [](f32 x) {
#pragma unroll
    for (int by = 1; by < WARP_SIZE; by *= 2) x = fmaxf(x, __shfl_xor_sync(~0U, x, by));
    return x;
  };
  const f32 of_warp = across_warp(largest);
  if (warp_lane == 0) largests[warp] = of_warp;
  __syncthreads();
  const f32 factor = rescaling(largest, across_warp(largests[warp_lane]));
#pragma unroll
  for (int i = 0; i <= vec; i++) {
    f32 sum = (i < vec ? sums[i] : total) * factor;
#pragma unroll
    for (int by = Lanes; by < WARP_SIZE; by *= 2) sum += __shfl_xor_sync(~0U, sum, by);
    if (warp_lane < (i < vec ? Lanes : 1)) parts[warp][i < vec ? lane * vec + i : Lanes * vec] = sum;
  }
  __syncthreads();

  if (threadIdx.x >= Size) return;
  f32 divisor = 0, result = 0;
#pragma unroll
  for (int w = 0; w < warps; w++) divisor += parts[w][Lanes * vec], result += parts[w][threadIdx.x];
  reinterpret_cast<T *>(p.out)[i64(blockIdx.x) * Size + threadIdx.x] = cast<T>(result / divisor);
}

} // namespace detail
} // namespace perigee
