// The kernels that follow a mask's bits: to list where they are, and to move elements between there and a dense array.
#pragma once
#include "perigee/detail/chunks.cuh"
#include "perigee/detail/map.cuh"

namespace perigee {
namespace detail {

template <int Rank> struct ListParameters {
  Chunks chunks;
  u64 packs, row; // With the dimensions, a Walk.
  Dimension<1> dimensions[Rank];
  i64 *out;
};

template <class Index, int Rank> PERIGEE_INLINE void list(const ListParameters<Rank> &p) {
  constexpr int width = Rank % 2 ? 1 : 2;
  const Trues<Index> trues(p.chunks);
  for (int entry = trues.first(); entry < trues.count; entry += warp_lanes) {
    if (entry < 0) continue;
    Index rest = trues.position(entry);
    i64 indices[Rank];
#pragma unroll
    for (int d = 0; d < Rank; d++) {
      const Index outer = d + 1 < Rank ? p.dimensions[d].divide(rest) : 0;
      indices[Rank - 1 - d] = i64(rest - outer * Index(p.dimensions[d].extent) + 1);
      rest = outer;
    }
#pragma unroll
    for (int d = 0; d < Rank; d += width)
      store_pack<width>(p.out + u64(trues.before + entry) * Rank + d, indices + d, width);
  }
}

template <class Feed> struct CompactParameters {
  FeedParameters<Feed> sparse;
  Walk<Feed, Feed::dense_rank> dense;
  Chunks chunks;
};

// The program reads the sparse side and its result goes to the dense one, or with `Spread` the other way round.
template <bool Spread, class Feed> PERIGEE_INLINE void compact(const CompactParameters<Feed> &p) {
  using Index = typename Feed::Index;
  const Trues<Index> trues(p.chunks);
  for (int first = trues.first(); first < trues.count && trues.count; first += warp_lanes * Feed::depth) {
    Storer<Feed> at{{p.sparse.operands, {}, {}}};
#pragma unroll
    for (int k = 0; k < Feed::depth; k++) {
      const int entry = first + k * warp_lanes;
      typename Feed::Offset sparse[Feed::arrays] = {}, dense[Feed::arrays] = {};
      at.filled[k] = trues.has(entry);
      p.sparse.walk.template locate<1>(trues.position(at.filled[k] ? entry : 0), sparse);
      p.dense.template locate<1>(trues.before + Index(entry), dense);
#pragma unroll
      for (int a = 0; a < Feed::arrays; a++) at.offset[k][a] = (a == Feed::inputs) == Spread ? sparse[a] : dense[a];
    }
    Feed::run(at, p.sparse.operands.scalars);
  }
}

} // namespace detail
} // namespace perigee
