// Reductions over a tile or a coalesced group. They combine in CUDA's order, so floats round the same way.
#pragma once

#include <cooperative_groups.h>

namespace __perigee {

template <class _Type, class _Operator> _Type scan(const lane_group &group, _Type value, _Operator combine) {
  for (unsigned delta = 1; delta < group.size(); delta *= 2) {
    const _Type before = group.shfl_up(value, delta);
    if (delta <= group.thread_rank()) value = combine(value, before);
  }
  return value;
}

} // namespace __perigee

namespace cooperative_groups {

#define __PERIGEE_OPERATOR(name, ...)                                                                                  \
  template <class _Type> struct name {                                                                                 \
    __PERIGEE_INLINE _Type operator()(_Type a, _Type b) const { return __VA_ARGS__; }                                  \
  };
__PERIGEE_OPERATOR(plus, a + b)
__PERIGEE_OPERATOR(less, b < a ? b : a)
__PERIGEE_OPERATOR(greater, a < b ? b : a)
__PERIGEE_OPERATOR(bit_and, a &b)
__PERIGEE_OPERATOR(bit_or, a | b)
__PERIGEE_OPERATOR(bit_xor, a ^ b)

template <unsigned _Size, class _Parent, class _Type, class _Operator>
_Type reduce(const thread_block_tile<_Size, _Parent> &tile, _Type value, _Operator combine) {
  for (unsigned bit = _Size / 2; bit > 0; bit /= 2) value = combine(value, tile.shfl_xor(value, bit));
  return value;
}

template <class _Type, class _Operator> _Type reduce(const coalesced_group &group, _Type value, _Operator combine) {
  if (group.size() == warpSize) return reduce(thread_block_tile<warpSize>(group), value, combine);
  return group.shfl(__perigee::scan(group, value, combine), group.size() - 1);
}

} // namespace cooperative_groups
