/* What the host and the kernels of reductions, scans and softmax share. group.cuh defines the terms. It is valid as
 * both C and CUDA C++: see common/args.h. */
#ifndef PERIGEE_DETAIL_REDUCE_ARGS_H
#define PERIGEE_DETAIL_REDUCE_ARGS_H

#include "perigee/detail/common/args.h"

#ifdef __cplusplus
namespace perigee {
namespace detail {
#endif

/* The bits of the kernel IR's `variant`, which a kernel reads through ReduceConfig of layout.cuh. */
enum {
  REDUCE_ROW_WISE = 1,         /* Vectors lie along the reduced dimensions, and not along the outer ones. */
  REDUCE_UNALIGNED_INPUTS = 2, /* Vectors may start at any element: see common/unaligned.cuh. */
  REDUCE_UNALIGNED_OUTPUT = 4,
  SCAN_PREFETCHES = 8,   /* A block loads its next tile while it scans the current one. */
  SCAN_HAS_HALO = 16,    /* Adjacent blocks overlap by SCAN_HALO_ITEMS. */
  SCAN_REREADS = 32,     /* A tile may take several iterations, and is then read twice. This is always so on a CPU. */
  SCAN_CLAIMS_TILES = 64 /* Blocks take their tiles from an atomic counter. This is always so on a CPU. */
};

/* In a scan down unaligned columns, the boundary between two blocks' strips falls at another place within a sector in
 * each row, and a store to part of a sector is slow. So both blocks compute the two vectors at the boundary, and divide
 * the stores at the sector's edge: see store_unaligned of common/unaligned.cuh. */
enum { SCAN_HALO_ITEMS = 2 };

/* Which of the stream's counters a scan uses for what. Those from SCAN_RESERVED_COUNTERS on may hold look-back slots.
 */
enum { SCAN_ARRIVAL_COUNTER, SCAN_TILE_COUNTER, SCAN_RESERVED_COUNTERS = 4 };

typedef struct ScanArgs {
  u64 tiles_per_block;
  u64 words_to_clear; /* The kernel must leave this many 64-bit words of the scratch memory zero. */
} ScanArgs;

enum { SOFTMAX_REDUCE_PASS, SOFTMAX_NORMALISE_PASS };

/* The passes that one launch makes. */
typedef struct SoftmaxArgs {
  u64 first_pass, last_pass;
} SoftmaxArgs;

/* What group.cuh reads. */
typedef struct GroupArgs {
  u64 group_size_log2, subwarp_size_log2;
  u64 groups_log2; /* Of the number of groups in a block. */
  u64 blocks;      /* How many blocks it takes to cover all the items once. */
  u64 splits;      /* How many blocks share each item. */
  void *scratch;
  u32 *arrival_counters;
} GroupArgs;

typedef struct ReduceArgs {
  GroupArgs groups;
  u64 iterations;  /* How many times a thread loads `unroll` vectors, in a split or in one tile of a scan. */
  i64 output_step; /* Bytes between the results of adjacent elements of an item. */
  union {
    u64 start[2]; /* The element that a reduction by a user's operator starts from. */
    ScanArgs scan;
    SoftmaxArgs softmax;
  };
  ErrorSink not_associative; /* Set only for a user's operator. */
  double numbers[8];         /* What one that was translated from Lua reads from its upvalues. */
} ReduceArgs;

#ifdef __cplusplus
} // namespace detail
} // namespace perigee
#endif

#endif
