// The element-wise kernel for inputs that run across the output's grain. A block takes a tile of X by Y elements, where
// the output is contiguous along x and such an input along y, and turns that input round in shared memory.
#pragma once
#include "perigee/detail/cursor.cuh"

namespace perigee {
namespace detail {

template <class Program, int XRank, int YRank, int BatchRank> struct TileParameters {
  Operands<Program> operands;
  Walk<Program, XRank> x;
  Walk<Program, YRank> y;
  Walk<Program, BatchRank> batch;
};

// Program::splat has a bit for each array that is turned.
template <class Program, class Parameters, int Threads, int X> struct TileCursor {
  using Index = typename Program::Index;
  using Offset = typename Program::Offset;
  static constexpr int lanes = Program::lanes, Y = Threads * lanes / X;

  const Parameters &p;
  void *shared;
  Index left, top;
  Offset base[Program::arrays];

  template <class T> PERIGEE_INLINE T *find(int array, u32 x, u32 y) const {
    Offset offset[Program::arrays] = {};
    offset[array] = base[array];
    p.x.template locate<1>(left + x, offset);
    p.y.template locate<1>(top + y, offset);
    return reinterpret_cast<T *>(p.operands.data[array] + offset[array]);
  }

  PERIGEE_INLINE bool has(u32 x, u32 y) const { return left + x < Index(p.x.packs) && top + y < Index(p.y.packs); }

  // A thread's k-th element, where neighbouring threads go along the side of length Side: its place along that side,
  // and across it. Written so that one of the two is the same for all k wherever it can be.
  template <int Side> static PERIGEE_INLINE u32 along(int k) { return threadIdx.x % Side + k * Threads % Side; }
  template <int Side> static PERIGEE_INLINE u32 across(int k) { return threadIdx.x / Side + k * Threads / Side; }

  PERIGEE_INLINE bool holds_element(int lane) const { return has(along<X>(lane), across<X>(lane)); }

  template <class T> PERIGEE_INLINE void load(int array, T (&values)[lanes]) const {
    const bool turned = Program::splat >> array & 1;
#pragma unroll
    for (int k = 0; k < lanes; k++) {
      const u32 x = turned ? across<Y>(k) : along<X>(k);
      const u32 y = turned ? along<Y>(k) : across<X>(k);
      values[k] = has(x, y) ? *find<const T>(array, x, y) : T();
    }
    if (!turned) return;
    // The odd pitch spreads a column over the banks.
    T *tile = static_cast<T *>(shared);
    if (Program::splat & ((1U << array) - 1)) __syncthreads();
#pragma unroll
    for (int k = 0; k < lanes; k++) tile[across<Y>(k) * (Y + 1) + along<Y>(k)] = values[k];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < lanes; k++) values[k] = tile[along<X>(k) * (Y + 1) + across<X>(k)];
  }

  PERIGEE_INLINE void load(int array, bool (&values)[lanes]) const { load_truths(*this, array, values); }

  template <class To, class T> PERIGEE_INLINE void give(int array, const T (&values)[lanes]) const {
#pragma unroll
    for (int k = 0; k < lanes; k++)
      if (has(along<X>(k), across<X>(k))) *find<To>(array, along<X>(k), across<X>(k)) = cast<To>(values[k]);
  }
};

// Size is that of the largest element that is turned.
template <int Threads, int X, int Size, class Program, int XRank, int YRank, int BatchRank>
PERIGEE_INLINE void map_tiles(const TileParameters<Program, XRank, YRank, BatchRank> &p) {
  using Cursor = TileCursor<Program, TileParameters<Program, XRank, YRank, BatchRank>, Threads, X>;
  using Index = typename Program::Index;
  __shared__ Word<16> shared[(X * (Cursor::Y + 1) * Size + 15) / 16];
  const u32 columns = u32((p.x.packs + X - 1) / X);
  const u32 rows = u32((p.y.packs + Cursor::Y - 1) / Cursor::Y);
  const u32 row = blockIdx.x / columns;
  Cursor at{p, shared, Index(blockIdx.x % columns) * X, Index(row % rows) * Cursor::Y, {}};
  p.batch.template locate<1>(Index(row / rows), at.base);
  Program::run(at, p.operands.scalars);
}

} // namespace detail
} // namespace perigee
