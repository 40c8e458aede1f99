/* Infers the reductions. The built-in ones are expressions, and one by a user's operator launches at once. */
#include "base/runtime.h"
#include "codegen/launch.h"
#include "exec/arrival_counters.h"
#include "ops/reduce/binding.h"
#include "ops/reduce/plan.h"
#include "schedule/eval.h"
#include "schedule/hold.h"

#include <string.h>

_Static_assert(OP_sum + PERIX_REDUCE_ARGMAX == OP_argmax, "perix_reduce_op follows the table of operations");

enum { MAX_SMALL_ACCUMULATORS = 8, MAX_LARGE_ACCUMULATORS = 4 };

typedef struct request {
  const peri_array *array;
  perix_reduce_op op;
  uint32_t dims;
  const perix_operator *custom;
  const void *detail;
  bool for_host; /* The kernel then writes straight to pinned memory, which saves a download. */
  bool wants_found;
  bool for_lua; /* The result becomes a Lua value, now or later. */
} request;

/* A Lua number is a float64, so a result that becomes one keeps all the digits that it was computed with. */
static peri_dtype result_dtype(const request *asked, peri_dtype dtype) {
  if (!asked->for_lua || !dtype_is_inexact(dtype)) return dtype;
  return dtype_is_complex(dtype) ? PERI_COMPLEX128 : PERI_FLOAT64;
}

static peri_memory result_memory(const request *asked) {
  return asked->for_host ? PERI_MEMORY_HOST : PERI_MEMORY_DEVICE;
}

static void result_shape(const request *asked, int64_t *shape) {
  for (int d = 0; d < asked->array->_rank; d++) shape[d] = has_dimension(asked->dims, d) ? 1 : asked->array->_shape[d];
}

static peri_status launch_custom(reduce_plan *plan, const request *asked, const peri_array *result) {
  const bool large = asked->array->_dtype == PERI_COMPLEX128;
  const reduce_rules rules = {.in_order = true,
                              .max_accumulators = large ? MAX_LARGE_ACCUMULATORS : MAX_SMALL_ACCUMULATORS};
  TRY(reduce_plan_build(plan, result, asked->dims, &rules));
  groups_split(&plan->groups, plan->groups.row_wise);
  memcpy(plan->args.start, asked->detail, (size_t)dtype_size(asked->array->_dtype));
  builtin *kernel = NULL;
  peri_storage *partials = NULL;
  void *arrival_counters = NULL;
  TRY(reduce_get_kernel(plan, "reduce", "Custom<T, Function>", asked->custom, &kernel));
  if (plan->groups.splits > 1) TRY(stream_arrival_counters(stream_current(plan->program.device), &arrival_counters));
  plan->args.groups.arrival_counters = arrival_counters;
  TRY(reduce_alloc_partials(plan, &partials));
  const peri_status status = reduce_launch(plan, kernel);
  storage_release(partials);
  return status;
}

static peri_status compute_custom(peri_array *result, const request *asked) {
  const peri_array *array = asked->array;
  reduce_plan plan;
  TRY(reduce_plan_begin(&plan, array, array->_dtype));
  int64_t shape[PERI_MAX_RANK];
  result_shape(asked, shape);
  TRY(array_create(result, plan.value.device, result_memory(asked), result_dtype(asked, array->_dtype), array->_rank,
                   shape));
  return array_count(result) ? launch_custom(&plan, asked, result) : PERI_OK;
}

static peri_status infer(expression *out, op_code op, const request *asked) {
  const peri_array *array = asked->array;
  const peri_dtype element = op_has(op, TRAIT_OF_BOOLS) ? PERI_BOOL : array->_dtype;
  TRY(expression_convert(out, array, element));
  const int64_t count = reduced_count(array, asked->dims);
  if (op_has(op, TRAIT_CHOOSES) && count == 0)
    return FAIL(PERI_INVALID, "there are no elements to choose from, as the shape is %s",
                format_shape(array->_rank, array->_shape).chars);
  int64_t shape[PERI_MAX_RANK];
  result_shape(asked, shape);
  TRY(expression_begin(out, op, out->device, result_dtype(asked, op_result_dtype(op, element)), array->_rank, shape));
  out->work = element;
  out->attributes.dims = asked->dims & ((1U << (unsigned)array->_rank) - 1);
  TRY(expression_add_array(out, array));
  if (op_table[op].info.arity == 1) return PERI_OK;
  double divisor = (double)count - (op == OP_mean ? 0 : *(const double *)asked->detail);
  if (divisor < 0 || count == 0) divisor = 0;
  expression_add_scalar(out, PERI_FLOAT64, &divisor);
  return PERI_OK;
}

/* The results keep each reduced dimension. The caller releases them, also after a failure. */
static peri_status compute(peri_array *results, const request *asked) {
  TRY(array_check(asked->array));
  if (asked->op == PERIX_REDUCE_CUSTOM) return compute_custom(results, asked);
  const op_code op = OP_sum + asked->op;
  const bool finds = asked->wants_found && op_table[op].rule == RULE_POSITION;
  expression value;
  TRY(infer(&value, op, asked));
  if (!finds && !asked->for_host) return expression_defer(&results[0], &value, PERI_MEMORY_DEVICE);
  TRY(expression_declare(&results[0], &value, result_memory(asked)));
  if (finds) {
    TRY(infer(&value, op == OP_argmin ? OP_found_min : OP_found_max, asked));
    TRY(expression_declare(&results[1], &value, result_memory(asked)));
  }
  return evaluate_arrays((const peri_array *const[]){&results[0], &results[1]}, 1 + finds,
                         asked->for_host ? "Lua needs its value" : "one kernel finds an element and its position");
}

static void drop_dimensions(peri_array *out, const peri_array *result, uint32_t dropped) {
  *out = *result;
  out->_rank = 0;
  for (int d = 0; d < result->_rank; d++) {
    if (has_dimension(dropped, d)) continue;
    out->_shape[out->_rank] = result->_shape[d];
    out->_strides[out->_rank++] = result->_strides[d];
  }
}

static peri_status reduce(peri_array *out, peri_array *found, const request *asked, bool keep_dims) {
  peri_array results[2] = {0};
  const peri_status status = compute(results, asked);
  if (status) {
    array_release(&results[0]);
    array_release(&results[1]);
    return status;
  }
  drop_dimensions(out, &results[0], keep_dims ? 0 : asked->dims);
  if (found) drop_dimensions(found, &results[1], keep_dims ? 0 : asked->dims);
  return PERI_OK;
}

peri_status perix_reduce(peri_array *out, peri_array *found, const peri_array *array, int32_t op, uint32_t dims,
                         bool keep_dims, const perix_operator *custom, const void *detail) {
  const request asked = {array,         (perix_reduce_op)op,          dims, custom, detail, false,
                         found != NULL, dims == PERIX_REDUCE_TO_VALUE};
  return LOCKED(reduce(out, found, &asked, keep_dims));
}

static peri_status read_value(perix_reduce_result *out, const peri_array *result) {
  TRY(access_from_host(access_of(result, false)));
  out->dtype = result->_dtype;
  memcpy(out->bits, array_data(result), (size_t)dtype_size(result->_dtype));
  return PERI_OK;
}

static peri_status reduce_value(perix_reduce_result *out, const request *asked) {
  peri_array results[2] = {0};
  peri_status status = compute(results, asked);
  if (!status) status = hold_before_read(results[0]._storage);
  for (int i = 0; i < 2; i++) {
    if (!status && results[i]._storage) status = read_value(&out[i], &results[i]);
    array_release(&results[i]);
  }
  return status;
}

peri_status perix_reduce_value(perix_reduce_result *out, const peri_array *array, int32_t op,
                               const perix_operator *custom, const void *detail) {
  const request asked = {array, (perix_reduce_op)op, PERIX_REDUCE_TO_VALUE, custom, detail, true, true, true};
  return LOCKED(reduce_value(out, &asked));
}
