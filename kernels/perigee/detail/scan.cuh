// The scan kernel. In a round, each team scans one stretch, the teams learn what came before theirs, and the results
// are stored. A group either makes all the rounds of its item or, where items are few, one round, and looks back.
//
// extra[0] is the number of rounds, and extra[1] how many words of scratch memory the kernel must leave zero.
#pragma once
#include "perigee/detail/fold.cuh"
#include "perigee/detail/operators.cuh"
#include "perigee/detail/relay.cuh"

namespace perigee {
namespace detail {

// A total that one block leaves for others. Each word says whether it has been written, so it takes no fence.
template <class Total> struct alignas(16) Notice {
  static constexpr int count = (Words<Total>::count + 1) / 2 * 2;
  static constexpr u64 written = 1ULL << 32;
  u64 word[count];

#ifdef __PERIGEE_CPU__
  PERIGEE_INLINE void get(int w, u64 &a, u64 &b) const {
    a = __atomic_load_n(word + w, __ATOMIC_RELAXED);
    b = __atomic_load_n(word + w + 1, __ATOMIC_RELAXED);
  }
  PERIGEE_INLINE void set(int w, u64 value) { __atomic_store_n(word + w, value, __ATOMIC_RELAXED); }
#else
  PERIGEE_INLINE void get(int w, u64 &a, u64 &b) const {
    asm volatile("ld.volatile.v2.u64 {%0, %1}, [%2];" : "=l"(a), "=l"(b) : "l"(word + w));
  }
  PERIGEE_INLINE void set(int w, u64 value) { static_cast<volatile u64 *>(word)[w] = value; }
#endif

  PERIGEE_INLINE void post(Total total) {
    u32 words[count] = {};
    memcpy(words, &total, sizeof total);
#pragma unroll
    for (int w = 0; w < count; w++) set(w, written | words[w]);
  }

  PERIGEE_INLINE bool read(Total &total) const {
    u32 words[count];
    u64 all = written;
#pragma unroll
    for (int w = 0; w < count; w += 2) {
      u64 a = 0, b = 0;
      get(w, a, b);
      all &= a & b;
      words[w] = u32(a);
      words[w + 1] = u32(b);
    }
    memcpy(&total, words, sizeof total);
    return all != 0;
  }
};

template <class Op, class T, class Base> struct Scanner : Base {
  using Base::Base;
  using Total = typename Op::Total;
  static constexpr int width = Base::width, depth = Base::depth, totals = Base::totals;
  static constexpr u32 pause_nanoseconds = 40;

  T held[width * depth];
  Total before[depth][totals]; // The fold of what precedes each pack in this turn of the team.
  Total whole[totals];         // The fold of the turn.

  template <class> PERIGEE_INLINE void give(int, const T (&values)[width * depth]) {
#pragma unroll
    for (int i = 0; i < width * depth; i++) held[i] = values[i];
  }

  PERIGEE_INLINE Total lifted(int i) const { return Op::lift(widen(held[i])); }

  // For an operator that commutes, a thread's own total is all that the first pass needs of a turn.
  PERIGEE_INLINE void total_turn() {
    this->template clear<Op>(whole);
#pragma unroll
    for (int i = 0; i < width * depth; i++)
      if (this->holds(i)) whole[i % totals] = Op::combine(whole[i % totals], lifted(i));
  }

  PERIGEE_INLINE void scan_turn() {
    Total upto[depth][totals];
#pragma unroll
    for (int i = 0; i < width * depth; i++) {
      Total &total = upto[i / width][i % totals];
      if (i % Base::run == 0)
        total = this->holds(i) ? lifted(i) : Op::identity();
      else if (this->holds(i))
        total = Op::combine(total, lifted(i));
    }
    for (u32 gap = 1; gap < this->team; gap *= 2) {
      PERIGEE_UNROLL_ON_GPU
      for (int n = 0; n < depth * totals; n++) {
        Total &total = upto[n / totals][n % totals];
        const Total earlier = this->from_member(total, this->member - gap);
        if (this->member >= gap) total = Op::combine(earlier, total);
      }
    }
    this->template clear<Op>(whole);
#pragma unroll
    for (int n = 0; n < depth * totals; n++) {
      const int k = n / totals, t = n % totals;
      Total last = upto[k][t];
      before[k][t] = whole[t];
      if (this->team > 1) {
        const Total earlier = this->from_member(last, this->member - 1);
        if (this->member > 0) before[k][t] = Op::combine(whole[t], earlier);
        last = this->from_member(last, this->team - 1);
      }
      whole[t] = Op::combine(whole[t], last);
    }
  }

  template <class Out> PERIGEE_INLINE void store_turn(const Total (&carry)[totals]) const {
#pragma unroll
    for (int k = 0; k < depth; k++) {
      Out pack[width];
      Total total = Op::identity();
#pragma unroll
      for (int i = 0; i < width; i++) {
        if (i % Base::run == 0) total = Op::combine(carry[i % totals], before[k][i % totals]);
        if (Op::commutes || this->holds(k * width + i)) total = Op::combine(total, lifted(k * width + i));
        pack[i] = cast<Out>(Op::lower(total));
      }
      this->store(k, pack);
    }
  }

  // Sets `prefix` to the fold of all earlier splits, given this one's. The splits are the leaves of a tree with `lanes`
  // branches at each node, and the last of a node's leaves posts its total. What is combined with what thus depends on
  // the split's number alone, never on timing, and no wait is longer than the tree is high.
  PERIGEE_INLINE void look_back(Total (&own)[totals], Total (&prefix)[totals]) const {
    auto *level = static_cast<Notice<Total> *>(this->p.scratch);
    bool posts = true;
    for (u32 node = this->split, nodes = u32(this->p.splits); node > 0 || posts; node >>= this->p.lane_bits) {
      Notice<Total> *row = level + u64(this->item) * nodes * totals;
      const u32 elder = node & (this->lanes - 1);
      PERIGEE_UNROLL_ON_GPU
      for (int t = 0; t < totals; t++)
        if (posts && this->kept && this->lane == 0) row[u64(node) * totals + t].post(own[t]);
      posts &= elder == this->lanes - 1;
      Total elders[totals];
      this->template clear<Op>(elders);
      for (bool ready = !this->kept || this->lane >= elder; !ready;) {
        ready = true;
        PERIGEE_UNROLL_ON_GPU
        for (int t = 0; t < totals; t++) ready &= row[u64(node - elder + this->lane) * totals + t].read(elders[t]);
        if (!ready) __nanosleep(pause_nanoseconds);
      }
      this->template fold_group<Op>(elders);
      PERIGEE_UNROLL_ON_GPU
      for (int t = 0; t < totals; t++) {
        prefix[t] = Op::combine(elders[t], prefix[t]);
        own[t] = Op::combine(elders[t], own[t]);
      }
      level += this->p.kept.packs * nodes * totals;
      nodes >>= this->p.lane_bits;
    }
  }

  // Turns the total of the team's stretch into the fold of all that precedes it. `past` is that of the earlier rounds.
  PERIGEE_INLINE void exchange(Total (&carry)[totals], Total (&past)[totals]) const {
    Total teams[totals];
    this->template clear<Op>(teams);
    this->template fold_teams<Op>(carry, [&](int t, Total earlier) { teams[t] = earlier; });
    if (this->p.splits > 1) look_back(carry, past);
    PERIGEE_UNROLL_ON_GPU
    for (int t = 0; t < totals; t++) {
      const Total round = carry[t];
      carry[t] = Op::combine(past[t], teams[t]);
      if (this->p.splits == 1) past[t] = Op::combine(past[t], round);
    }
  }
};

template <class Op, class T, class Out, bool Along, int Threads, class Program, int KeptRank, int FoldedRank>
PERIGEE_INLINE void run_scan(const FoldParameters<Program, KeptRank, FoldedRank> &p) {
  using Index = typename Program::Index;
  using At = Scanner<Op, T, Lane<Program, Along, Threads, FoldParameters<Program, KeptRank, FoldedRank>>>;
  At at(p, p.splits > 1 ? place_in_line(p.tickets + 1) : blockIdx.x);
  const Index turns = Index(p.turns);
  const bool alone = at.team == at.lanes && p.splits == 1;
  typename Op::Total past[At::totals], carry[At::totals];
  at.template clear<Op>(past);

  for (Index round = at.split; round < at.split + Index(p.extra[0]); round++) {
    const Index begin = (round * at.lanes + at.lane - at.member) * turns * Program::depth + at.member;
    at.template clear<Op>(carry);
    // The first pass finds the total of the stretch. A stretch of one turn is still in registers for the second.
    for (int pass = alone; pass < 2; pass++) {
      const bool totals_only = Op::commutes && pass == 0 && turns > 1;
      for (Index turn = 0; turn < turns; turn++) {
        at.aim(begin + turn * at.team * Program::depth, at.team);
        if (pass == 0 || alone || turns > 1) {
          Program::run(at, p.operands.scalars);
          if (totals_only)
            at.total_turn();
          else
            at.scan_turn();
        }
        if (pass == 1) at.template store_turn<Out>(carry);
#pragma unroll
        for (int t = 0; t < At::totals; t++) carry[t] = Op::combine(carry[t], at.whole[t]);
      }
      if (totals_only) at.template fold_team<Op>(carry);
      if (pass == 0) at.exchange(carry, past);
    }
  }

  if (p.extra[1] == 0 || !arrives_last(p.tickets, gridDim.x)) return;
  for (u32 w = threadIdx.x; w < p.extra[1]; w += blockDim.x) static_cast<u64 *>(p.scratch)[w] = 0;
}

} // namespace detail
} // namespace perigee
