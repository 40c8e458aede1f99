// Cooperative groups: the grid, the block, its tiles of up to a warp, and coalesced threads.
//
// The user's macros are in force here, so template parameters have reserved names.
#pragma once

namespace __perigee {

// Some lanes of one warp, ranked in lane order.
class lane_group {
  __PERIGEE_INLINE unsigned lane_of(unsigned rank) const {
    if (unsigned(__popc(__lanes)) == 32U - __clz(__lanes) - (__ffs(__lanes) - 1)) return __ffs(__lanes) - 1 + rank;
    unsigned rest = __lanes;
    while (rank--) rest &= rest - 1;
    return __ffs(rest) - 1;
  }

  // From a bit for each lane to a bit for each rank.
  unsigned by_rank(unsigned lanes) const {
    unsigned ranks = 0;
    for (unsigned rest = __lanes, rank = 0; rest; rest &= rest - 1, rank++)
      ranks |= unsigned((lanes & rest & -rest) != 0) << rank;
    return ranks;
  }

public:
  unsigned __lanes;
  unsigned __meta_rank;
  unsigned __meta_size;

  __PERIGEE_INLINE unsigned num_threads() const { return __popc(__lanes); }
  __PERIGEE_INLINE unsigned size() const { return num_threads(); }
  __PERIGEE_INLINE unsigned thread_rank() const { return __popc(__lanes & ((1U << lane()) - 1)); }
  __PERIGEE_INLINE unsigned meta_group_rank() const { return __meta_rank; }
  __PERIGEE_INLINE unsigned meta_group_size() const { return __meta_size; }
  __PERIGEE_INLINE void sync() const { __syncwarp(__lanes); }

  template <class _Type> __PERIGEE_INLINE _Type shfl(_Type value, unsigned rank) const {
    unsigned long long words[(sizeof value + 7) / 8] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (unsigned long long &word : words) word = shuffle(__lanes, word, lane_of(rank % size()));
    __builtin_memcpy(&value, words, sizeof value);
    return value;
  }
  template <class _Type> __PERIGEE_INLINE _Type shfl_up(_Type value, unsigned delta) const {
    return shfl(value, thread_rank() - (delta <= thread_rank() ? delta : 0));
  }
  template <class _Type> __PERIGEE_INLINE _Type shfl_down(_Type value, unsigned delta) const {
    return shfl(value, thread_rank() + (delta < size() - thread_rank() ? delta : 0));
  }
  template <class _Type> __PERIGEE_INLINE _Type shfl_xor(_Type value, unsigned bits) const {
    return shfl(value, thread_rank() ^ (bits < size() ? bits : 0));
  }

  __PERIGEE_INLINE int any(int predicate) const { return __any_sync(__lanes, predicate); }
  __PERIGEE_INLINE int all(int predicate) const { return __all_sync(__lanes, predicate); }
  __PERIGEE_INLINE unsigned ballot(int predicate) const { return by_rank(__ballot_sync(__lanes, predicate)); }
  template <class _Type> __PERIGEE_INLINE unsigned match_any(_Type value) const {
    return by_rank(__match_any_sync(__lanes, value));
  }
  template <class _Type> __PERIGEE_INLINE unsigned match_all(_Type value, int &predicate) const {
    return by_rank(__match_all_sync(__lanes, value, &predicate));
  }
};

// The tile of `size` neighbouring threads that holds this one.
template <class _Parent> __PERIGEE_INLINE lane_group tile_of(const _Parent &parent, unsigned size) {
  return {~0U >> (32 - size) << (lane() & -size), unsigned(parent.thread_rank() / size),
          unsigned((parent.size() + size - 1) / size)};
}

} // namespace __perigee

namespace cooperative_groups {

class thread_block {
public:
  static __PERIGEE_INLINE void sync() { __syncthreads(); }
  static __PERIGEE_INLINE unsigned thread_rank() { return __perigee::block->thread; }
  static __PERIGEE_INLINE unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static __PERIGEE_INLINE unsigned size() { return num_threads(); }
  static __PERIGEE_INLINE dim3 group_index() { return blockIdx; }
  static __PERIGEE_INLINE dim3 thread_index() { return threadIdx; }
  static __PERIGEE_INLINE dim3 dim_threads() { return blockDim; }
  static __PERIGEE_INLINE dim3 group_dim() { return blockDim; }
};

template <unsigned _Size, class _Parent = void> class thread_block_tile : public __perigee::lane_group {
  static_assert(_Size <= 32, "a tile of more than 32 threads cannot run on the CPU back end");
  static_assert(_Size > 0 && (_Size & (_Size - 1)) == 0, "a tile's size must be a power of two");

public:
  explicit __PERIGEE_INLINE thread_block_tile(lane_group group) : lane_group(group) {}
  template <class _Other>
  __PERIGEE_INLINE thread_block_tile(const thread_block_tile<_Size, _Other> &other) : lane_group(other) {}

  static constexpr unsigned num_threads() { return _Size; }
  static constexpr unsigned size() { return _Size; }
};

class coalesced_group : public __perigee::lane_group {};

// Any of the groups above.
class thread_group {
  __perigee::lane_group group; // No lanes stands for the block.

public:
  __PERIGEE_INLINE thread_group(thread_block) : group{} {}
  __PERIGEE_INLINE thread_group(const __perigee::lane_group &lanes) : group(lanes) {}

  __PERIGEE_INLINE void sync() const { group.__lanes ? group.sync() : __syncthreads(); }
  __PERIGEE_INLINE unsigned long long thread_rank() const {
    return group.__lanes ? group.thread_rank() : thread_block::thread_rank();
  }
  __PERIGEE_INLINE unsigned long long num_threads() const {
    return group.__lanes ? group.size() : thread_block::size();
  }
  __PERIGEE_INLINE unsigned long long size() const { return num_threads(); }
};

class grid_group {
public:
  static __PERIGEE_INLINE bool is_valid() { return __perigee::block->grid_arrivals; }
  static __PERIGEE_INLINE void sync() {
    unsigned long long *const arrivals = __perigee::block->grid_arrivals;
    if (!arrivals)
      __perigee::fail("grid sync needs a launch with cooperative = true", "cooperative_groups.h", __LINE__);
    __syncthreads();
    if (thread_block::thread_rank() == 0) {
      const unsigned long long round = __atomic_fetch_add(arrivals, 1, __ATOMIC_ACQ_REL) / num_blocks();
      while (__atomic_load_n(arrivals, __ATOMIC_ACQUIRE) / num_blocks() == round) __nanosleep(1);
    }
    __syncthreads();
  }

  static __PERIGEE_INLINE unsigned long long num_blocks() { return 1ULL * gridDim.x * gridDim.y * gridDim.z; }
  static __PERIGEE_INLINE unsigned long long block_rank() {
    return (1ULL * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  }
  static __PERIGEE_INLINE unsigned long long num_threads() { return num_blocks() * thread_block::size(); }
  static __PERIGEE_INLINE unsigned long long size() { return num_threads(); }
  static __PERIGEE_INLINE unsigned long long thread_rank() {
    return block_rank() * thread_block::size() + thread_block::thread_rank();
  }
  static __PERIGEE_INLINE dim3 block_index() { return blockIdx; }
  static __PERIGEE_INLINE dim3 dim_blocks() { return gridDim; }
  static __PERIGEE_INLINE dim3 group_dim() { return gridDim; }
};

__PERIGEE_INLINE thread_block this_thread_block() { return {}; }
__PERIGEE_INLINE grid_group this_grid() { return {}; }
__PERIGEE_INLINE coalesced_group coalesced_threads(unsigned line = __builtin_LINE()) {
  return {{__activemask(line), 0, 1}};
}

template <unsigned _Size, class _Parent>
__PERIGEE_INLINE thread_block_tile<_Size, _Parent> tiled_partition(const _Parent &parent) {
  return thread_block_tile<_Size, _Parent>(__perigee::tile_of(parent, _Size));
}
__PERIGEE_INLINE thread_group tiled_partition(const thread_group &parent, unsigned size) {
  if (size == 0 || size > 32 || (size & (size - 1)))
    __perigee::fail("a tile's size is a power of two up to 32", "cooperative_groups.h", __LINE__);
  return __perigee::tile_of(parent, size);
}
void tiled_partition(const coalesced_group &, unsigned)
    __attribute__((unavailable("tiles of a coalesced group cannot run on the CPU back end")));
__PERIGEE_INLINE thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }

template <class _Group> __PERIGEE_INLINE void sync(const _Group &group) { group.sync(); }
template <class _Group> __PERIGEE_INLINE auto thread_rank(const _Group &group) { return group.thread_rank(); }
template <class _Group> __PERIGEE_INLINE auto group_size(const _Group &group) { return group.size(); }

} // namespace cooperative_groups

#define this_cluster __PERIGEE_REFUSE("thread block clusters cannot run on the CPU back end") this_cluster
