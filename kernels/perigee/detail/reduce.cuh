// The reduction kernel, in three layers: a thread folds its packs, a block folds its threads through shared memory, and
// the last block to finish folds the blocks. Every fold has a fixed order, so the result is the same on each run.
#pragma once
#include "perigee/detail/cursor.cuh"

namespace perigee {
namespace detail {

// `Part` holds the few values that a thread has in hand, and `Total` all the rest.
template <class T> struct Sum {
  static constexpr bool floating = is_float<T> || is_half<T>;
  using Part = Choose<floating, decltype(widen(T())), Choose<(sizeof(T) < 4), i32, u64>>;
  using Total = Choose<floating, f64, u64>;

  template <class A> static PERIGEE_INLINE A identity() { return A(0); }
  template <class A> static PERIGEE_INLINE A combine(A a, A b) { return a + b; }
};

template <class Program, int KeptRank, int ReducedRank> struct ReduceParameters {
  Operands<Program> operands; // The output is the last array.
  Walk<Program, KeptRank> kept;
  Walk<Program, ReducedRank> reduced;
  u64 lanes; // Threads that share one pack of outputs: a power of two.
  u64 share; // Packs of input for each value of blockIdx.y.
  i64 output_stride;
  void *partials;
  u32 *tickets;
};

// Packs run either along the reduced dimensions, into one total, or across them, into one total for each element.
template <class Program, class Op, int Totals> struct Folder : Cursor<Program> {
  using Part = typename Op::Part;
  using Total = typename Op::Total;

  Total totals[Totals];

  PERIGEE_INLINE void clear() {
#pragma unroll
    for (int t = 0; t < Totals; t++) totals[t] = Op::template identity<Total>();
  }

  template <class, class T> PERIGEE_INLINE void give(int, const T (&values)[Program::lanes]) {
#pragma unroll
    for (int t = 0; t < Totals; t++) {
      Part part = Op::template identity<Part>();
#pragma unroll
      for (int i = t; i < Program::lanes; i += Totals)
        if (i % Program::width < this->filled[i / Program::width]) part = Op::combine(part, Part(widen(values[i])));
      totals[t] = Op::combine(totals[t], Total(part));
    }
  }

  // Leaves the totals of `lanes` threads, `apart` from one another, with the first of them.
  template <int Threads> PERIGEE_INLINE void fold_lanes(u32 lane, u32 lanes, u32 apart) {
    __shared__ Total shared[Totals][Threads];
    for (u32 half = lanes / 2; half > 0; half /= 2) {
#pragma unroll
      for (int t = 0; t < Totals; t++)
        if (lane >= half && lane < 2 * half) shared[t][threadIdx.x] = totals[t];
      __syncthreads();
#pragma unroll
      for (int t = 0; t < Totals; t++)
        if (lane < half) totals[t] = Op::combine(totals[t], shared[t][threadIdx.x + half * apart]);
    }
  }
};

// True in the block that comes last of those that share `ticket`, which then sees all that they wrote.
PERIGEE_INLINE bool arrives_last(u32 *ticket, u32 blocks) {
  __shared__ bool last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) last = atomicInc(ticket, blocks - 1) == blocks - 1;
  __syncthreads();
  if (last) __threadfence();
  return last;
}

template <class Op, class Out, bool Along, int Threads, class Program, int KeptRank, int ReducedRank>
PERIGEE_INLINE void reduce(const ReduceParameters<Program, KeptRank, ReducedRank> &p) {
  using Index = typename Program::Index;
  using Total = typename Op::Total;
  constexpr int totals = Along ? 1 : Program::width;
  const u32 lanes = u32(p.lanes);
  const u32 slots = blockDim.x / lanes;
  const u32 lane = Along ? threadIdx.x % lanes : threadIdx.x / slots;
  const Index item = Index(blockIdx.x) * slots + (Along ? threadIdx.x / lanes : threadIdx.x % slots);
  const bool active = item < Index(p.kept.packs);

  typename Program::Offset base[Program::arrays] = {};
  const int outputs = p.kept.template locate<totals>(item, base);
  Folder<Program, Op, totals> at{{p.operands, {}, {}}, {}};
  at.clear();
  const Index begin = Index(blockIdx.y) * Index(p.share);
  const Index end = !active ? 0 : Index(begin + p.share < p.reduced.packs ? begin + p.share : p.reduced.packs);
  for (Index first = begin + lane; first < end; first += lanes * Program::depth) {
#pragma unroll
    for (int k = 0; k < Program::depth; k++) {
#pragma unroll
      for (int a = 0; a < Program::arrays; a++) at.offset[k][a] = base[a];
      const Index index = first + k * lanes;
      const int filled = p.reduced.template locate < Along ? Program::width : 1 > (index, at.offset[k]);
      at.filled[k] = index >= end ? 0 : Along ? filled : outputs;
    }
    Program::run(at, p.operands.scalars);
  }
  at.template fold_lanes<Threads>(lane, lanes, Along ? 1 : slots);

  if (gridDim.y > 1) {
    volatile Total *partials = static_cast<Total *>(p.partials) + u64(item) * totals;
    const u64 per_split = p.kept.packs * totals;
#pragma unroll
    for (int t = 0; t < totals; t++)
      if (active && lane == 0) partials[blockIdx.y * per_split + t] = at.totals[t];
    if (!arrives_last(p.tickets + blockIdx.x, gridDim.y)) return;
    at.clear();
    for (u32 split = lane; active && split < gridDim.y; split += lanes) {
#pragma unroll
      for (int t = 0; t < totals; t++) at.totals[t] = Op::combine(at.totals[t], Total(partials[split * per_split + t]));
    }
    at.template fold_lanes<Threads>(lane, lanes, Along ? 1 : slots);
  }

  if (!active || lane != 0) return;
  char *out = p.operands.data[Program::arrays - 1] + base[Program::arrays - 1];
#pragma unroll
  for (int t = 0; t < totals; t++)
    if (t < outputs) *reinterpret_cast<Out *>(out + t * p.output_stride) = cast<Out>(at.totals[t]);
}

} // namespace detail
} // namespace perigee
