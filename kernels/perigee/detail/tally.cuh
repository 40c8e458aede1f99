// The kernel of bincount and histogram. A block gathers its own totals in shared memory if they fit there.
#pragma once
#include "perigee/detail/atomic.cuh"
#include "perigee/detail/feed.cuh"

namespace perigee {
namespace detail {

// The attached arrays are the edges, if there are any, and the totals.
template <class Feed> struct TallyParameters {
  FeedParameters<Feed> feed;
  u64 bins;
};

// A sample is its own bin.
struct Counted {
  PERIGEE_INLINE Counted(const char *, u64) {}
  template <class T> PERIGEE_INLINE u64 bin(T sample) const { return u64(sample); }
};

// The edges decide. Arithmetic only makes a guess, which for even edges is nearly always right.
template <class T> struct Edged {
  const T *edges;
  u32 bins;
  T low, high, scale;

  PERIGEE_INLINE Edged(const char *data, u64 count)
      : edges(reinterpret_cast<const T *>(data)), bins(u32(count)), low(edges[0]), high(edges[bins]),
        scale(T(bins) / (high - low)) {}

  PERIGEE_INLINE u64 bin(T sample) const {
    if (!(sample >= low && sample <= high)) return bins;
    const T scaled = (sample - low) * scale;
    const u32 guess = scaled < T(bins - 1) ? u32(scaled) : bins - 1;
    if (sample >= edges[guess] && sample < edges[guess + 1]) return guess;
    u32 first = 0;
    for (u32 last = bins - 1; first < last;) {
      const u32 middle = last - (last - first) / 2;
      if (edges[middle] <= sample)
        first = middle;
      else
        last = middle - 1;
    }
    return first;
  }
};

template <class Rule, class Feed> PERIGEE_INLINE void tally(const TallyParameters<Feed> &p) {
  using Total = typename Feed::Element;
  using Part = Choose<Feed::has_values, Total, u32>;
  Total *totals = reinterpret_cast<Total *>(p.feed.operands.data[Feed::inputs + 1]);
  const Rule rule(p.feed.operands.data[Feed::inputs], p.bins);
  const LocalTotals<Part> local(p.bins);
  each_tile(p.feed, [&](const Reader<Feed> &at) {
#pragma unroll
    for (int lane = 0; lane < Feed::lanes; lane++) {
      const u64 bin = rule.bin(at.keys[lane]);
      if (!at.holds_element(lane) || bin >= p.bins) continue;
      Part weight = Part(1);
      if constexpr (Feed::has_values) weight = at.values[lane];
      if (local.count)
        local.add(u32(bin), weight);
      else
        atomic_add(totals + bin, Total(weight));
    }
  });
  local.flush(totals);
}

} // namespace detail
} // namespace perigee
