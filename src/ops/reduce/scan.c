/* Chooses among the kinds of scan, sizes their tiles, and launches them. See detail/reduce/scan.cuh. */
#include "base/runtime.h"
#include "codegen/grid_sync.h"
#include "exec/arrival_counters.h"
#include "exec/memcpy.h"
#include "ops/reduce/binding.h"
#include "ops/reduce/plan.h"

enum {
  MAX_ACCUMULATORS = 4,
  HOST_TILE_ITERATIONS = 128, /* A chunk this long stays in a core's cache between the two passes. */
  MAX_TILE_ITERATIONS = 8,    /* The same for a GPU's cache. */
  TILES_WORTH_SPLITTING = 4,  /* Fewer tiles take less time than the look-back does. */
  LONG_ROW_TILES = 16,        /* A row of so many tiles is worth splitting even if each multiprocessor has a row. */
  BUSY_BLOCKS = 3,            /* A multiprocessor needs this many blocks to keep memory busy. */
  HALF_UNROLL = 4,
  /* With more rows, few of one row's tiles are in flight at once, so the plain look-back is quick. */
  MAX_PERSISTENT_ROWS = 16,
  /* Each persistent block needs this many tiles to make up for filling and draining its pipeline. */
  MIN_PERSISTENT_TILES = 4,
  PERSISTENT_UNROLL = 6,             /* The most that the persistent kernel's registers hold for every dtype. */
  PERSISTENT_STATIC_BYTES = 8 << 10, /* An upper bound on that kernel's static shared memory. */
  MIN_THREADS = 128,
  GOOD_BALANCE_PERCENT = 90,
  MIN_GROUPS_WITH_HALO = 8 /* In a narrower strip, too much would be computed twice. */
};

/* Cuts each item into tiles of `iterations` iterations. With `split`, each tile gets a block of its own if that pays.
 * This and the plan_ functions return how many tiles each block scans. */
static int64_t cut_into_tiles(reduce_plan *plan, int64_t iterations, bool split) {
  const int64_t tiles = ceil_div(plan->groups.iterations, iterations);
  plan->groups.iterations = iterations;
  if (!split || plan->groups.subwarp_size == plan->groups.group_size || tiles < TILES_WORTH_SPLITTING) return tiles;
  plan->groups.splits = tiles;
  return 1;
}

static int64_t plan_on_host(reduce_plan *plan) {
  if (plan->groups.subwarp_size == plan->groups.group_size) return 1;
  return cut_into_tiles(plan, plan->groups.subwarp_size == 1 ? HOST_TILE_ITERATIONS : 1,
                        plan->groups.blocks < reduce_multiprocessors(plan));
}

/* Chooses detail/reduce/scan_persistent.cuh if two tiles fit in shared memory, of which older cards have less. */
static void try_persistent(reduce_plan *plan) {
  kernel_ir *ir = &plan->program.ir;
  const int64_t word = sizeof(uint32_t), vec_bytes = dtype_size(plan->value.result._dtype) * ir->width;
  for (int unroll = PERSISTENT_UNROLL; unroll >= HALF_UNROLL; unroll--) {
    const int64_t bytes = 2 * plan->groups.threads * ceil_div(vec_bytes * unroll, word) * word;
    if (bytes + PERSISTENT_STATIC_BYTES > plan->program.device->info.max_shared_bytes) continue;
    ir->unroll = (uint8_t)unroll;
    plan->persistent_blocks = GROUP_MAX_THREADS / plan->groups.threads * reduce_multiprocessors(plan);
    plan->shared_bytes = bytes;
    return;
  }
}

static int64_t plan_rows(reduce_plan *plan, bool commutes) {
  kernel_ir *ir = &plan->program.ir;
  const int64_t enough = groups_enough_blocks(&plan->groups), busy = reduce_multiprocessors(plan) * BUSY_BLOCKS;
  /* Scalar loads are too little work between barriers, so where there are rows enough, each gets only one subwarp. */
  if (ir->width == 1 && plan->groups.items * plan->groups.subwarp_size >= enough * plan->groups.threads / 2)
    reduce_plan_regroup(plan, plan->groups.threads, plan->groups.subwarp_size);
  const bool split =
      plan->groups.blocks < (plan->groups.iterations < LONG_ROW_TILES ? reduce_multiprocessors(plan) : busy);
  if (!split || plan->groups.group_size < plan->groups.threads ||
      plan->groups.blocks * plan->groups.iterations < busy * MIN_PERSISTENT_TILES)
    return cut_into_tiles(plan, 1, split);
  if (commutes && plan->groups.items <= MAX_PERSISTENT_ROWS && plan->groups.iterations >= LONG_ROW_TILES)
    try_persistent(plan);
  /* The look-back takes as long for a small tile as for a large one. */
  if (!plan->persistent_blocks && ir->unroll == HALF_UNROLL) ir->unroll *= 2;
  reduce_plan_regroup(plan, plan->groups.threads, plan->groups.group_size);
  return cut_into_tiles(plan, 1, true);
}

/* The load balance in percent: the blocks, as a share of those that their waves could hold at one per
 * multiprocessor. */
static int64_t balance(const reduce_plan *plan) {
  return 100 * plan->groups.blocks /
         (ceil_div(plan->groups.blocks, reduce_multiprocessors(plan)) * reduce_multiprocessors(plan));
}

static void form_strips(reduce_plan *plan, int64_t threads, int64_t group_size, bool has_halo) {
  reduce_plan_regroup(plan, threads, group_size);
  if (has_halo) plan->groups.blocks = ceil_div(plan->groups.items, threads / group_size - SCAN_HALO_ITEMS);
}

/* The largest block that leaves the device evenly loaded, or else the one that comes nearest. */
static int64_t best_block(reduce_plan *plan, int64_t group_size, int64_t min_groups, bool has_halo) {
  int64_t best = 0, best_threads = BLOCK_THREADS;
  for (int64_t threads = GROUP_MAX_THREADS; threads >= MIN_THREADS && threads >= group_size * min_groups;
       threads /= 2) {
    form_strips(plan, threads, group_size, has_halo);
    if (best >= GOOD_BALANCE_PERCENT || balance(plan) <= best) continue;
    best = balance(plan);
    best_threads = threads;
  }
  return best_threads;
}

/* Each block works down a strip of columns. If possible, all the blocks run in a single wave. */
static int64_t plan_columns(reduce_plan *plan, int64_t output_size) {
  kernel_ir *ir = &plan->program.ir;
  const int64_t min_groups = next_power_of_two(plan->groups.items, ceil_div(L2_SECTOR_BYTES, plan->groups.vec_bytes));
  const int64_t capacity = reduce_multiprocessors(plan) * GROUP_MAX_THREADS;
  int64_t group_size = next_power_of_two(ceil_div(plan->groups.vecs, ir->unroll), BLOCK_THREADS / min_groups);
  while (group_size > 1 && group_size * plan->groups.items > capacity) group_size /= 2;
  const bool narrow_vecs = plan->groups.vec_bytes < VEC_BYTES && ir->width * output_size < VEC_BYTES;
  const bool split = plan->groups.items * group_size * 2 < reduce_multiprocessors(plan) * BLOCK_THREADS;
  if (split || plan->groups.vecs <= group_size * ir->unroll * TILES_WORTH_SPLITTING) {
    reduce_plan_regroup(plan, BLOCK_THREADS, group_size);
    /* The look-back takes as long for narrow vectors as for full ones, so their tiles grow while there are blocks to
     * spare. */
    const int64_t spare = plan->groups.blocks * plan->groups.iterations / groups_enough_blocks(&plan->groups) / 2;
    const int64_t iterations = split && narrow_vecs && plan->groups.subwarp_size < group_size
                                   ? next_power_of_two(spare, MAX_TILE_ITERATIONS)
                                   : 1;
    if (iterations > 1) ir->variant |= SCAN_REREADS;
    return cut_into_tiles(plan, iterations, split);
  }
  const bool has_halo = ir->variant & REDUCE_UNALIGNED_OUTPUT && ir->width * output_size == VEC_BYTES &&
                        group_size * MIN_GROUPS_WITH_HALO <= GROUP_MAX_THREADS;
  while (has_halo && group_size > 1 &&
         group_size * plan->groups.items * MIN_GROUPS_WITH_HALO > capacity * (MIN_GROUPS_WITH_HALO - SCAN_HALO_ITEMS))
    group_size /= 2;
  if (has_halo) ir->variant |= SCAN_HAS_HALO;
  /* Narrow vectors leave enough registers to prefetch a tile, and without that too few loads would be in flight. */
  if (narrow_vecs) ir->variant |= SCAN_PREFETCHES;
  form_strips(plan, best_block(plan, group_size, has_halo ? MIN_GROUPS_WITH_HALO : min_groups, has_halo), group_size,
              has_halo);
  return cut_into_tiles(plan, 1, false);
}

/* An upper bound on the size of either scan kernel's look-back slots. A slot is twice the size of its accumulator. */
static int64_t slot_bytes(const reduce_plan *plan, perix_reduce_op op) {
  const peri_dtype dtype = plan->value.result._dtype;
  const int64_t word = sizeof(uint32_t), size = dtype_size(dtype);
  const int64_t number = (dtype_class(dtype) == PERIX_COMPLEX ? 2 : 1) * (int64_t)sizeof(double);
  const int64_t accumulator = op == PERIX_REDUCE_CUSTOM ? 2 * (size > word ? size : word) : number;
  const int64_t nodes =
      plan->groups.splits + (plan->persistent_blocks ? 1 : plan->groups.splits / (plan->groups.group_size - 1));
  return nodes * plan->groups.items * reduce_accumulators(plan) * 2 * accumulator;
}

/* If the look-back slots fit, they go in the stream's counter buffer, which the kernel clears again. That saves a
 * fill. */
static peri_status place_scratch(reduce_plan *plan, int64_t bytes, peri_storage **scratch) {
  void *memory = NULL;
  TRY(stream_arrival_counters(stream_current(plan->program.device), &memory));
  plan->args.groups.arrival_counters = memory;
  if (!plan->persistent_blocks &&
      bytes <= (STREAM_ARRIVAL_COUNTERS - SCAN_RESERVED_COUNTERS) * (int64_t)sizeof(uint32_t)) {
    plan->args.groups.scratch = plan->args.groups.arrival_counters + SCAN_RESERVED_COUNTERS;
    plan->args.scan.words_to_clear = (uint64_t)bytes / sizeof(uint64_t);
    return PERI_OK;
  }
  TRY(reduce_alloc_scratch(plan, bytes, scratch));
  return fill_flat((access_span){*scratch, 0, bytes, true}, 0, sizeof(uint32_t));
}

static peri_status launch(reduce_plan *plan, const peri_array *target, perix_reduce_op op, uint32_t dims,
                          const perix_operator *custom) {
  static const reduce_rules rules = {.in_order = true, .writes_vecs = true, .max_accumulators = MAX_ACCUMULATORS};
  const char *type = op == PERIX_REDUCE_SUM    ? "RunningSum<T>"
                     : op == PERIX_REDUCE_PROD ? "Product<T>"
                                               : "Custom<T, Function>";
  TRY(reduce_plan_build(plan, target, dims, &rules));
  plan->args.scan.tiles_per_block =
      (uint64_t)(reduce_on_host(plan)    ? plan_on_host(plan)
                 : plan->groups.row_wise ? plan_rows(plan, op != PERIX_REDUCE_CUSTOM)
                                         : plan_columns(plan, dtype_size(target->_dtype)));
  const bool looks_back = plan->groups.splits > 1 && !plan->persistent_blocks && !reduce_on_host(plan);
  if (looks_back && grid_needs_tile_counter(plan->program.device, plan->groups.blocks * plan->groups.splits, 1))
    plan->program.ir.variant |= SCAN_CLAIMS_TILES;
  builtin *kernel = NULL;
  TRY(reduce_get_kernel(plan, plan->persistent_blocks ? "scan_persistent" : "scan", type, custom, &kernel));
  peri_storage *scratch = NULL;
  peri_status status = plan->groups.splits > 1 ? place_scratch(plan, slot_bytes(plan, op), &scratch) : PERI_OK;
  if (!status) status = reduce_launch(plan, kernel);
  storage_release(scratch);
  return status;
}

static peri_status scan(peri_array *out, const peri_array *array, perix_reduce_op op, int dim,
                        const perix_operator *custom) {
  reduce_plan plan;
  peri_array result = {0};
  TRY(array_check(array));
  TRY(reduce_plan_begin(&plan, array, array->_dtype));
  const peri_dtype dtype = op == PERIX_REDUCE_CUSTOM ? array->_dtype : op_result_dtype(OP_sum, array->_dtype);
  TRY(array_create(&result, plan.value.device, PERI_MEMORY_DEVICE, dtype, array->_rank, array->_shape));
  const int64_t count = array_count(&result);
  const peri_status status =
      count ? launch(&plan, &result, op, dim < 0 ? UINT32_MAX : 1U << (unsigned)dim, custom) : PERI_OK;
  if (status) {
    array_release(&result);
    return status;
  }
  *out = result;
  if (dim >= 0) return PERI_OK;
  out->_rank = 1;
  out->_shape[0] = count;
  out->_strides[0] = dtype_size(dtype);
  return PERI_OK;
}

peri_status perix_scan(peri_array *out, const peri_array *array, int32_t op, int32_t dim,
                       const perix_operator *custom) {
  return LOCKED(scan(out, array, (perix_reduce_op)op, dim, custom));
}
