// The softmax kernel. The first pass finds the peak and the sum of exponentials together, and the second scales. A row
// that fits in its group's registers is read once. Where blocks share a row, each pass is a launch of its own.
//
// extra[0] and extra[1] are the first and the last pass to make.
#pragma once
#include "perigee/detail/fold.cuh"
#include "perigee/detail/operators.cuh"

namespace perigee {
namespace detail {

template <class Real> struct Exponentials {
  struct Total {
    f64 sum; // Of exp(x - peak).
    Real peak;
  };

  static PERIGEE_INLINE Total identity() { return {0, worst<Real, true>()}; }

  static PERIGEE_INLINE Total combine(Total a, Total b) {
    const Total high = a.peak < b.peak ? b : a, low = a.peak < b.peak ? a : b;
    return {high.sum + low.sum * f64(low.peak == high.peak ? Real(1) : exp(low.peak - high.peak)), high.peak};
  }
};

template <class Real, class Base> struct Exponentiator : Base {
  using Base::Base;
  static constexpr int count = Base::width * Base::depth, totals = Base::totals;

  Real held[count]; // Relative to the peak of this turn.
  typename Exponentials<Real>::Total turn[totals];

  template <class, class T> PERIGEE_INLINE void give(int, const T (&values)[count]) {
    const Real lowest = worst<Real, true>();
#pragma unroll
    for (int t = 0; t < totals; t++) {
      Real peak = lowest, sum = 0;
#pragma unroll
      for (int i = t; i < count; i += totals) {
        held[i] = this->holds(i) ? cast<Real>(values[i]) : lowest;
        peak = held[i] > peak ? held[i] : peak;
      }
      const Real shift = peak == lowest ? 0 : peak;
#pragma unroll
      for (int i = t; i < count; i += totals) sum += held[i] = exp(held[i] - shift);
      turn[t] = {sum, peak};
    }
  }

  template <class Out, class Total> PERIGEE_INLINE void store_turn(const Total (&row)[totals]) const {
    Real scale[totals];
#pragma unroll
    for (int t = 0; t < totals; t++) scale[t] = exp(turn[t].peak - row[t].peak) / Real(row[t].sum);
#pragma unroll
    for (int k = 0; k < Base::depth; k++) {
      Out pack[Base::width];
#pragma unroll
      for (int i = 0; i < Base::width; i++) pack[i] = cast<Out>(held[k * Base::width + i] * scale[i % totals]);
      this->store(k, pack);
    }
  }
};

template <class Op, class, class Out, bool Along, int Threads, class Program, int KeptRank, int FoldedRank>
PERIGEE_INLINE void run_softmax(const FoldParameters<Program, KeptRank, FoldedRank> &p) {
  using Index = typename Program::Index;
  using At = Exponentiator<Widened<Out>, Lane<Program, Along, Threads, FoldParameters<Program, KeptRank, FoldedRank>>>;
  At at(p, blockIdx.x);
  const Index turns = Index(p.turns);
  const int first_pass = int(p.extra[0]), last_pass = int(p.extra[1]);
  typename Op::Total row[At::totals];
  at.template clear<Op>(row);
  if (first_pass == 1) at.template load_splits<Op>(row);

  for (int pass = first_pass;; pass++) {
    if (pass == 1) at.template fold_group<Op>(row);
    if (pass > last_pass) break;
    for (Index turn = 0; turn < turns; turn++) {
      // The second pass goes backward, to meet what is still in the cache.
      const Index which = at.split * turns + (pass == 0 ? turn : turns - 1 - turn);
      at.aim(which * at.lanes * Program::depth + at.lane, at.lanes);
      if (pass == first_pass || turn > 0) Program::run(at, p.operands.scalars);
      if (pass == 1) at.template store_turn<Out>(row);
#pragma unroll
      for (int t = 0; t < At::totals; t++)
        if (pass == 0) row[t] = Op::combine(row[t], at.turn[t]);
    }
  }
  if (last_pass == 0) at.save_split(row);
}

} // namespace detail
} // namespace perigee
