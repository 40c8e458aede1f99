// Scans over a tile or a coalesced group.
#pragma once

#include <cooperative_groups/reduce.h>

namespace cooperative_groups {

template <class _Type, class _Operator = plus<_Type>>
_Type inclusive_scan(const __perigee::lane_group &group, _Type value, _Operator combine = {}) {
  return __perigee::scan(group, value, combine);
}

template <class _Type, class _Operator = plus<_Type>>
_Type exclusive_scan(const __perigee::lane_group &group, _Type value, _Operator combine = {}) {
  const _Type before = group.shfl_up(__perigee::scan(group, value, combine), 1);
  return group.thread_rank() ? before : _Type{};
}

} // namespace cooperative_groups
