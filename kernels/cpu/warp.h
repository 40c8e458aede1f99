// Shuffles, votes, matches and reductions within a warp.
#pragma once

namespace __perigee {

__PERIGEE_INLINE unsigned lane() { return block->thread % warpSize; }

__PERIGEE_INLINE unsigned long long in_warp(perigee_warp_operation operation, unsigned mask, unsigned long long value,
                                            unsigned source = 0) {
  const suspension away;
  return block->services->warp(block, operation, mask, value, source);
}

template <class T> __PERIGEE_INLINE unsigned long long to_word(T value) {
  unsigned long long word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  return word;
}

template <class T> __PERIGEE_INLINE T shuffle(unsigned mask, T value, unsigned source) {
  const unsigned long long word = in_warp(PERIGEE_WARP_SHUFFLE, mask, to_word(value), source);
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

// The lane that each kind of shuffle reads, in segments of `width` lanes. The hardware sees five bits of the operand.
__PERIGEE_INLINE unsigned lane_at(unsigned index, unsigned width) { return (lane() & -width) | (index & (width - 1)); }
__PERIGEE_INLINE unsigned lane_below(unsigned delta, unsigned width) {
  return (lane() & (width - 1)) >= delta % warpSize ? lane() - delta % warpSize : lane();
}
__PERIGEE_INLINE unsigned unless_past(unsigned source, unsigned width) {
  return source <= (lane() | (width - 1)) ? source : lane();
}
__PERIGEE_INLINE unsigned lane_above(unsigned delta, unsigned width) {
  return unless_past(lane() + delta % warpSize, width);
}
__PERIGEE_INLINE unsigned lane_across(unsigned bits, unsigned width) {
  return unless_past(lane() ^ bits % warpSize, width);
}

} // namespace __perigee

__PERIGEE_INLINE unsigned __ballot_sync(unsigned mask, int predicate) {
  return __perigee::in_warp(PERIGEE_WARP_BALLOT, mask, predicate != 0);
}
__PERIGEE_INLINE int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
__PERIGEE_INLINE int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
__PERIGEE_INLINE int __uni_sync(unsigned mask, int predicate) {
  return __any_sync(mask, predicate) == __all_sync(mask, predicate);
}
__PERIGEE_INLINE void __syncwarp(unsigned mask = ~0U) { __ballot_sync(mask, 0); }
__PERIGEE_INLINE unsigned __activemask(unsigned line = __builtin_LINE()) {
  return __perigee::in_warp(PERIGEE_WARP_ACTIVE, 0, line);
}

#define __PERIGEE_SHUFFLE(name, T, Operand, source)                                                                    \
  __PERIGEE_INLINE T name(unsigned mask, T value, Operand operand, int width = warpSize) {                             \
    return __perigee::shuffle(mask, value, __perigee::source(operand, width));                                         \
  }
#define __PERIGEE_SHUFFLES(T)                                                                                          \
  __PERIGEE_SHUFFLE(__shfl_sync, T, int, lane_at)                                                                      \
  __PERIGEE_SHUFFLE(__shfl_up_sync, T, unsigned, lane_below)                                                           \
  __PERIGEE_SHUFFLE(__shfl_down_sync, T, unsigned, lane_above)                                                         \
  __PERIGEE_SHUFFLE(__shfl_xor_sync, T, int, lane_across)

__PERIGEE_SHUFFLES(int)
__PERIGEE_SHUFFLES(unsigned)
__PERIGEE_SHUFFLES(long)
__PERIGEE_SHUFFLES(unsigned long)
__PERIGEE_SHUFFLES(long long)
__PERIGEE_SHUFFLES(unsigned long long)
__PERIGEE_SHUFFLES(float)
__PERIGEE_SHUFFLES(double)

template <class T> __PERIGEE_INLINE unsigned __match_any_sync(unsigned mask, T value) {
  return __perigee::in_warp(PERIGEE_WARP_MATCH, mask, __perigee::to_word(+value));
}
template <class T> __PERIGEE_INLINE unsigned __match_all_sync(unsigned mask, T value, int *predicate) {
  const unsigned present = __ballot_sync(mask, 1);
  *predicate = __match_any_sync(mask, value) == present;
  return *predicate ? present : 0;
}

#define __PERIGEE_REDUCE(name, T, operation)                                                                           \
  __PERIGEE_INLINE T __reduce_##name##_sync(unsigned mask, T value) {                                                  \
    return T(__perigee::in_warp(PERIGEE_WARP_##operation, mask, (long long)value));                                    \
  }

__PERIGEE_REDUCE(add, int, ADD)
__PERIGEE_REDUCE(min, int, MIN)
__PERIGEE_REDUCE(max, int, MAX)
__PERIGEE_REDUCE(add, unsigned, ADD)
__PERIGEE_REDUCE(min, unsigned, MIN)
__PERIGEE_REDUCE(max, unsigned, MAX)
__PERIGEE_REDUCE(and, unsigned, AND)
__PERIGEE_REDUCE(or, unsigned, OR)
__PERIGEE_REDUCE(xor, unsigned, XOR)
