// The reduction kernel, in three layers: a thread folds its packs, a group folds its threads, and the last block to
// finish folds the blocks. Every fold has a fixed order, so the result is the same on each run.
#pragma once
#include "perigee/detail/fold.cuh"
#include "perigee/detail/operators.cuh"

namespace perigee {
namespace detail {

// Narrow elements come so many to a pack that asking of each whether it is there would cost more than reading it.
constexpr int least_width_worth_two_paths = 8;
constexpr int widest_gpu_pack = 16;

template <class Op, class Base> struct Reducer : Base {
  using Base::Base;
  typename Op::Total own[Base::totals];

  template <bool Full, class T, int N> PERIGEE_INLINE void absorb(const T (&values)[N]) {
#pragma unroll
    for (int t = 0; t < Base::totals; t++) {
      Sample<decltype(widen(T())), typename Base::Index> samples[N / Base::totals];
#pragma unroll
      for (int i = t; i < N; i += Base::totals) {
        // Where an operator wants positions, the folded walk counts them in place of the output's offset.
        const auto first = typename Base::Index(this->offset[i / Base::width][Base::output]);
        const auto position = first + i % Base::run * decltype(first)(this->p.extra[1]);
        samples[i / Base::totals] = {widen(values[i]), position, Full || this->holds(i)};
      }
      Op::absorb(own[t], samples);
    }
  }

  // A CPU's one wide pack goes in pieces that are small enough to unroll.
  template <bool Full, class T> PERIGEE_INLINE void absorb_in_pieces(const T *values) {
    using Index = typename Base::Index;
    for (int first = 0; first < this->filled[0]; first += widest_gpu_pack) {
      Sample<decltype(widen(T())), Index> samples[widest_gpu_pack];
      for (int i = 0; i < widest_gpu_pack; i++) {
        const Index position = Index(this->offset[0][Base::output]) + (first + i) * Index(this->p.extra[1]);
        samples[i] = {widen(values[first + i]), position, Full || first + i < this->filled[0]};
      }
      Op::absorb(own[0], samples);
    }
  }

  template <class, class T, int N> PERIGEE_INLINE void give(int, const T (&values)[N]) {
    if constexpr (Base::width > widest_gpu_pack)
      return this->filled[0] == N ? absorb_in_pieces<true>(values) : absorb_in_pieces<false>(values);
    if constexpr (Base::width >= least_width_worth_two_paths) {
      bool full = true;
#pragma unroll
      for (int k = 0; k < Base::depth; k++) full &= this->filled[k] == Base::width;
      if (full) return absorb<true>(values);
    }
    absorb<false>(values);
  }
};

// Leaves each team's totals with its members. The lanes take packs in rotation, which is the quickest way to read them.
template <class Op, class Program, class At> PERIGEE_INLINE void read_in_any_order(At &at) {
  using Index = typename Program::Index;
  const Index stride = at.lanes * Program::depth;
  const Index begin = at.split * Index(at.p.turns) * stride;
  const Index limit = begin + Index(at.p.turns) * stride;
  const Index end = at.kept == 0 ? 0 : limit < at.p.folded.packs ? limit : Index(at.p.folded.packs);
  for (Index first = begin + at.lane; first < end; first += stride) {
    at.template aim<false>(first, at.lanes);
    Program::run(at, at.p.operands.scalars);
  }
  at.template fold_team<Op>(at.own);
}

// The same for an operator that may not commute: each team has one stretch, and folds it turn by turn.
template <class Op, class Program, class At> PERIGEE_INLINE void read_in_order(At &at) {
  using Index = typename Program::Index;
  const Index turns = Index(at.p.turns);
  Index first = ((Index(at.split) * at.lanes + at.lane - at.member) * turns + at.member) * Program::depth;
  typename Op::Total so_far[At::totals];
  at.template clear<Op>(so_far);
  for (Index turn = 0; turn < turns; turn++, first += at.team * Program::depth) {
    at.template clear<Op>(at.own);
    at.template aim<false>(first, 1);
    Program::run(at, at.p.operands.scalars);
    at.template fold_team<Op>(at.own);
#pragma unroll
    for (int t = 0; t < At::totals; t++) at.own[t] = so_far[t] = Op::combine(so_far[t], at.own[t]);
  }
}

template <class Op, class, class Out, bool Along, int Threads, class Program, int KeptRank, int FoldedRank>
PERIGEE_INLINE void run_reduce(const FoldParameters<Program, KeptRank, FoldedRank> &p) {
  Reducer<Op, Lane<Program, Along, Threads, FoldParameters<Program, KeptRank, FoldedRank>>> at(p, blockIdx.x);
  at.template clear<Op>(at.own);
  if constexpr (Op::commutes)
    read_in_any_order<Op, Program>(at);
  else
    read_in_order<Op, Program>(at);
  at.template fold_teams<Op>(at.own);

  if (p.splits > 1) {
    at.save_split(at.own);
    if (!arrives_last(p.tickets + blockIdx.x % u32(p.blocks), u32(p.splits))) return;
    at.template load_splits<Op>(at.own);
    at.template fold_group<Op>(at.own);
  }

  if (at.lane != 0) return;
#pragma unroll
  for (int t = 0; t < at.totals; t++) {
    const i64 offset = at.base[at.output] + t * p.output_step;
    if (t < at.kept)
      *reinterpret_cast<Out *>(p.operands.data[at.output] + offset) =
          cast<Out>(Op::finish(at.own[t], p.extra, offset / i64(sizeof(Out))));
  }
}

} // namespace detail
} // namespace perigee
