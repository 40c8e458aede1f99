/* Plans and launches scans. */
#include "base/runtime.h"
#include "memory/copy.h"
#include "ops/fold.h"
#include "ops/reduce_binding.h"

enum {
  VALUES_PER_TURN = 16,
  MOST_TOTALS = 4,
  SHALLOW_DEPTH = 4,
  MOST_TURNS_ALONG = 4, /* A larger tile leaves the cache before its second pass. */
  MOST_TURNS_ACROSS = 8,
  HOST_TURNS = 128,           /* A stretch that stays in a core's cache between the two passes. */
  ROUNDS_WORTH_SPLITTING = 4, /* Fewer take less time than looking back does. */
  BUSY_FRACTION = 8,          /* This part of the blocks that the device has room for can keep its memory busy. */
  OWN_TICKETS = 4             /* The stream's other tickets can hold the notices. */
};

/* Looking back takes as long for a small tile as for a large one, so tiles grow while there are blocks to spare. */
static void enlarge_tiles(fold *plan, int64_t *turns) {
  recipe *steps = &plan->program.recipe;
  const int64_t spare = plan->blocks * *turns / fold_enough_blocks(plan);
  int64_t most = plan->along ? MOST_TURNS_ALONG : MOST_TURNS_ACROSS;
  if (spare >= 2 && plan->along && steps->depth == SHALLOW_DEPTH && steps->input_count == 1) {
    steps->depth *= 2;
    *turns = divide_up(*turns, 2);
    most /= 2;
  }
  while (plan->turns < most && plan->turns * 2 <= spare / 2) plan->turns *= 2;
}

/* Returns the number of rounds that each block makes. */
static int64_t share_out(fold *plan) {
  const bool host = fold_on_host(plan);
  const int64_t enough = fold_enough_blocks(plan);
  /* Single elements are too little work between barriers, so where there are lines enough each gets one team. */
  if (!host && plan->along && plan->program.recipe.width == 1 && plan->items * plan->team >= enough * plan->threads / 2)
    fold_group(plan, plan->threads, plan->team);
  if (plan->team == plan->lanes) return 1;
  int64_t turns = plan->turns;
  plan->turns = host && plan->team == 1 ? HOST_TURNS : 1;
  const int64_t rounds = divide_up(turns, plan->turns);
  if (rounds < ROUNDS_WORTH_SPLITTING || plan->blocks * BUSY_FRACTION >= enough) return rounds;
  if (!host) enlarge_tiles(plan, &turns);
  plan->splits = divide_up(turns, plan->turns);
  return 1;
}

/* No fewer than the tree of detail/scan.cuh's notices takes. Each is twice the size of its total. */
static int64_t notice_bytes(const fold *plan, perix_fold_op op) {
  const peri_dtype dtype = plan->value.result._dtype;
  const int64_t word = sizeof(uint32_t), size = dtype_size(dtype);
  const int64_t number = (dtype_class(dtype) == PERIX_COMPLEX ? 2 : 1) * (int64_t)sizeof(double);
  const int64_t total = op == PERIX_FOLD_CUSTOM ? 2 * (size > word ? size : word) : number;
  const int64_t nodes = plan->splits + plan->splits / (plan->lanes - 1);
  return nodes * plan->items * fold_totals(plan) * 2 * total;
}

/* Few notices fit among the tickets, which the kernel clears again. That saves a fill. */
static peri_status find_room(fold *plan, int64_t bytes, peri_storage **scratch) {
  TRY(stream_tickets(stream_current(plan->program.device), &plan->tickets));
  if (bytes <= (STREAM_TICKETS - OWN_TICKETS) * (int64_t)sizeof(uint32_t)) {
    plan->scratch = (uint32_t *)plan->tickets + OWN_TICKETS;
    plan->extra[1] = (uint64_t)bytes / sizeof(uint64_t);
    return PERI_OK;
  }
  TRY(fold_take_scratch(plan, bytes, scratch));
  return fill_flat((access_span){*scratch, 0, bytes, true}, 0, sizeof(uint32_t));
}

static peri_status launch(fold *plan, const peri_array *target, perix_fold_op op, uint32_t dims, const char *code) {
  static const fold_rules rules = {
      .in_order = true, .writes_packs = true, .most_totals = MOST_TOTALS, .values_per_turn = VALUES_PER_TURN};
  const char *type = op == PERIX_FOLD_SUM    ? "RunningSum<T>"
                     : op == PERIX_FOLD_PROD ? "Product<T>"
                                             : "Custom<T, Function>";
  TRY(fold_plan(plan, target, dims, &rules));
  plan->extra[0] = (uint64_t)share_out(plan);
  builtin *kernel = NULL;
  TRY(fold_kernel(plan, "scan", type, code, &kernel));
  peri_storage *scratch = NULL;
  peri_status status = plan->splits > 1 ? find_room(plan, notice_bytes(plan, op), &scratch) : PERI_OK;
  if (!status) status = fold_launch(plan, kernel);
  storage_release(scratch);
  return status;
}

static peri_status scan(peri_array *out, const peri_array *array, perix_fold_op op, int dim, const char *code) {
  fold plan;
  peri_array result = {0};
  TRY(array_check(array));
  TRY(fold_begin(&plan, array, array->_dtype));
  const peri_dtype dtype = op == PERIX_FOLD_CUSTOM ? array->_dtype : fold_sum_dtype(array->_dtype);
  TRY(array_create(&result, plan.value.device, PERI_MEMORY_DEVICE, dtype, array->_rank, array->_shape));
  const int64_t count = array_count(&result);
  const peri_status status =
      count ? launch(&plan, &result, op, dim < 0 ? UINT32_MAX : 1U << (unsigned)dim, code) : PERI_OK;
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

peri_status perix_scan(peri_array *out, const peri_array *array, int32_t op, int32_t dim, const char *code) {
  return LOCKED(scan(out, array, (perix_fold_op)op, dim, code));
}
