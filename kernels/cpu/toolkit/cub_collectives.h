// CUB's reductions and scans over a warp or a block. The choice of algorithm is taken, and makes no difference.
//
// The user's macros are in force here, so parameters have reserved names.
#pragma once

#include <libcudacxx.h>

namespace cub {

#define __PERIGEE_FUNCTOR(name, ...)                                                                                   \
  struct name {                                                                                                        \
    template <class _Type> _Type operator()(const _Type &__a, const _Type &__b) const { return __VA_ARGS__; }          \
  };
__PERIGEE_FUNCTOR(Sum, __a + __b)
__PERIGEE_FUNCTOR(Max, __b > __a ? __b : __a)
__PERIGEE_FUNCTOR(Min, __b < __a ? __b : __a)

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

// The threads of a block, or of a part of a warp.
template <class _Type, int _Count, bool _InWarp> class __collective {
public:
  struct TempStorage {
    alignas(_Type) char __bytes[_InWarp ? 1 : _Count * sizeof(_Type)];
  };
  explicit __collective(TempStorage &__storage) : __values(reinterpret_cast<_Type *>(__storage.__bytes)) {}
  __collective() : __values(__own_values()) {}

protected:
  _Type *const __values;
  // A logical warp whose size is no power of two is the only one in its warp.
  const int __rank = !_InWarp ? __perigee::block->thread : __perigee::lane() % (_Count & (_Count - 1) ? 32 : _Count);

  static _Type *__own_values() {
    alignas(_Type) __shared__ char __bytes[_Count * sizeof(_Type)];
    return reinterpret_cast<_Type *>(__bytes);
  }

  // `__work` changes an array of everyone's values, from which each thread then reads its result.
  template <class _Work, class _Read> void __with_all(const _Type &__mine, _Work __work, _Read __read) const {
    if constexpr (_InWarp) {
      // A GPU needs no storage for this, so programs get away with sharing one TempStorage among warps.
      const unsigned __first = __perigee::lane() - __rank, __mask = ~0U >> (32 - _Count) << __first;
      unsigned __words[(sizeof(_Type) + 3) / 4] = {};
      alignas(_Type) char __bytes[_Count * sizeof(_Type) + 3];
      memcpy(__words, &__mine, sizeof(_Type));
      for (unsigned __lane = 0; __lane < _Count; __lane++) {
        for (unsigned __i = 0; __i < sizeof __words / 4; __i++) {
          const unsigned __word = __shfl_sync(__mask, __words[__i], __first + __lane);
          memcpy(__bytes + __lane * sizeof(_Type) + 4 * __i, &__word, 4);
        }
      }
      __work(reinterpret_cast<_Type *>(__bytes));
      __read(reinterpret_cast<_Type *>(__bytes));
    } else {
      __values[__rank] = __mine;
      __syncthreads();
      if (__rank == 0) __work(__values);
      __syncthreads();
      __read(__values);
      __syncthreads();
    }
  }
};

template <class _Type, int _Count, bool _InWarp> struct __reduction : __collective<_Type, _Count, _InWarp> {
  using __collective<_Type, _Count, _InWarp>::__collective;

  // As in CUB, only the first thread gets the result. It is summed pairwise.
  template <class _Combine> _Type Reduce(_Type __mine, _Combine __combine, int __valid = _Count) const {
    const auto __work = [&](_Type *__all) {
      for (int __gap = 1; __gap < _Count; __gap *= 2)
        for (int __i = 0; __i + __gap < (__valid < _Count ? __valid : _Count); __i += 2 * __gap)
          __all[__i] = __combine(__all[__i], __all[__i + __gap]);
    };
    this->__with_all(__mine, __work, [&](const _Type *__all) { __mine = __all[this->__rank]; });
    return __mine;
  }
  template <int _Items, class _Combine> _Type Reduce(_Type (&__items)[_Items], _Combine __combine) const {
    _Type __mine = __items[0];
    for (int __i = 1; __i < _Items; __i++) __mine = __combine(__mine, __items[__i]);
    return Reduce(__mine, __combine);
  }
  _Type Sum(_Type __mine, int __valid = _Count) const { return Reduce(__mine, cub::Sum(), __valid); }
  template <int _Items> _Type Sum(_Type (&__items)[_Items]) const { return Reduce(__items, cub::Sum()); }
};

template <class _Type, int _Count, bool _InWarp> class __scan : public __collective<_Type, _Count, _InWarp> {
  // It is exclusive if it has a start, which the total leaves out.
  template <int _Items, class _Combine>
  void __run(const _Type *__in, _Type *__out, const _Type *__start, _Combine __combine, _Type &__total) const {
    _Type __sums[_Items] = {__in[0]};
    for (int __i = 1; __i < _Items; __i++) __sums[__i] = __combine(__sums[__i - 1], __in[__i]);
    const auto __work = [&](_Type *__all) {
      for (int __i = 1; __i < _Count; __i++) __all[__i] = __combine(__all[__i - 1], __all[__i]);
    };
    this->__with_all(__sums[_Items - 1], __work, [&](const _Type *__all) {
      const int __rank = this->__rank;
      for (int __i = 0; __rank && __i < _Items; __i++) __sums[__i] = __combine(__all[__rank - 1], __sums[__i]);
      const _Type __from = __start ? *__start : __sums[0];
      for (int __i = 0; __i < _Items; __i++)
        __out[__i] = !__start ? __sums[__i]
                     : __i    ? __combine(__from, __sums[__i - 1])
                     : __rank ? __combine(__from, __all[__rank - 1])
                              : __from;
      __total = __all[_Count - 1];
    });
  }

public:
  using __collective<_Type, _Count, _InWarp>::__collective;

// Each form takes one item or an array of them, and may give the total.
#define __PERIGEE_SCANS(head, _In, _Out, _Items, address, total, ...)                                                  \
  head() void InclusiveSum(_In, _Out, ##__VA_ARGS__) const {                                                           \
    total __run<_Items>(address __in, address __out, nullptr, Sum(), __total);                                         \
  }                                                                                                                    \
  head() void ExclusiveSum(_In, _Out, ##__VA_ARGS__) const {                                                           \
    const _Type __start = {};                                                                                          \
    total __run<_Items>(address __in, address __out, &__start, Sum(), __total);                                        \
  }                                                                                                                    \
  head(, class _Combine) void InclusiveScan(_In, _Out, _Combine __combine, ##__VA_ARGS__) const {                      \
    total __run<_Items>(address __in, address __out, nullptr, __combine, __total);                                     \
  }                                                                                                                    \
  head(, class _Combine) void ExclusiveScan(_In, _Out, _Type __start, _Combine __combine, ##__VA_ARGS__) const {       \
    total __run<_Items>(address __in, address __out, &__start, __combine, __total);                                    \
  }
#define __PERIGEE_SCAN_HEAD(...) template <int _Items = 1 __VA_ARGS__>
#define __PERIGEE_SCAN_FORMS(_In, _Out, address)                                                                       \
  __PERIGEE_SCANS(__PERIGEE_SCAN_HEAD, _In, _Out, _Items, address, _Type __total;)                                     \
  __PERIGEE_SCANS(__PERIGEE_SCAN_HEAD, _In, _Out, _Items, address, , _Type &__total)
  __PERIGEE_SCAN_FORMS(_Type __in, _Type &__out, &)
  __PERIGEE_SCAN_FORMS(_Type (&__in)[_Items], _Type (&__out)[_Items], )
};

template <class _Type, int _Count = 32> using WarpReduce = __reduction<_Type, _Count, true>;
template <class _Type, int _Count = 32> using WarpScan = __scan<_Type, _Count, true>;
template <class _Type, int _Width, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int _Height = 1, int _Depth = 1>
using BlockReduce = __reduction<_Type, _Width * _Height * _Depth, false>;
template <class _Type, int _Width, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int _Height = 1, int _Depth = 1>
using BlockScan = __scan<_Type, _Width * _Height * _Depth, false>;

} // namespace cub
