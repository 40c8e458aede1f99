/* Plans and launches reductions. The plan depends only on shapes, strides and the device, so a result repeats exactly.
 */
#include "array/assign.h"
#include "array/layout.h"
#include "base/runtime.h"
#include "kernel/builtin.h"
#include "ops/binding.h"

#include <stdlib.h>
#include <string.h>

enum {
  HOST_BLOCK_THREADS = 4, /* On a CPU a block's threads take turns, so more of them only spoil the cache. */
  BLOCKS_PER_MULTIPROCESSOR = 8,
  LEAST_TURNS_PER_BLOCK = 4, /* Less work than this does not pay for the combining of blocks. */
  COLUMN_SLOTS = 32,         /* Neighbouring threads that read one row of neighbouring outputs. */
  ACCUMULATOR_BYTES = 8,
  REDUCE_LANES = 16,
  MOST_REDUCE_DEPTH = 4
};

/* The threads of a block form `slots` groups of `lanes`. A group works on one pack of outputs, and `splits` blocks
 * share the inputs of each. */
typedef struct reduction {
  layout kept;
  layout reduced;
  bool along; /* Memory runs along the reduced dimensions. */
  int64_t threads;
  int64_t lanes;
  int64_t blocks;
  int64_t splits;
  int64_t share; /* Packs of input for each split. */
} reduction;

static void write_source(text *source, const void *key) {
  const recipe *self = key;
  program_write(source, self, "reduce.cuh");
  text_printf(source,
              "extern \"C\" __global__ void __launch_bounds__(%d) sum(const ReduceParameters<Program, %d, %d> p) {\n"
              "  reduce<Sum<%s>, %s, %s, %d>(p);\n}\n",
              BLOCK_THREADS, self->ranks[0], self->ranks[1],
              dtype_table[self->steps[self->outputs[0]].dtype].kernel_type,
              dtype_table[self->output_dtypes[0]].kernel_type, self->variant ? "true" : "false", BLOCK_THREADS);
}

static bool has_dimension(uint32_t dims, int d) { return d < PERI_MAX_RANK && (dims >> (unsigned)d & 1U); }

static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* The least power of two that reaches `wanted`, but no more than `most`. */
static int64_t power_toward(int64_t wanted, int64_t most) {
  int64_t power = 1;
  while (power < wanted && power < most) power *= 2;
  return power;
}

/* The input whose reads matter most. */
static int largest_input(const program *plan, const access_span *spans) {
  int largest = 0;
  for (int a = 1; a < plan->recipe.input_count; a++)
    if (spans[a].end - spans[a].begin > spans[largest].end - spans[largest].begin) largest = a;
  return largest;
}

static int64_t inner_step(const layout *self, int lead) {
  return self->extent[0] > 1 && self->stride[0][lead] ? llabs(self->stride[0][lead]) : INT64_MAX;
}

static void share_out(reduction *self, const device *on, int64_t kept, int64_t reduced, int depth) {
  self->threads = on->backend->is_host ? HOST_BLOCK_THREADS : BLOCK_THREADS;
  const int64_t enough = (int64_t)on->info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
  const int64_t turns = divide_up(reduced, depth);
  /* Along memory, a group is as wide as its work. Across it, enough groups go side by side for reads to coalesce. */
  const int64_t least_slots = self->along ? 1 : power_toward(kept, self->threads < COLUMN_SLOTS ? 2 : COLUMN_SLOTS);
  self->lanes = power_toward(turns, self->threads / least_slots);
  self->blocks = divide_up(kept, self->threads / self->lanes);
  const int64_t most_splits = turns / (self->lanes * LEAST_TURNS_PER_BLOCK);
  const int64_t wanted = self->blocks > STREAM_TICKETS ? 1 : enough / self->blocks;
  self->splits = wanted < most_splits ? wanted : most_splits;
  if (self->splits < 1) self->splits = 1;
  self->share = divide_up(divide_up(reduced, self->splits), self->lanes * depth) * self->lanes * depth;
}

static void plan_reduction(reduction *self, program *plan, const peri_array *shape, uint32_t dims, int lead) {
  recipe *steps = &plan->recipe;
  self->kept.arrays = self->reduced.arrays = steps->input_count + 1;
  self->kept.rank = self->reduced.rank = 0;
  for (int d = shape->_rank - 1; d >= 0; d--)
    layout_add(has_dimension(dims, d) ? &self->reduced : &self->kept, shape, d, plan->arrays);
  layout_collapse(&self->kept, lead);
  layout_collapse(&self->reduced, lead);
  self->along = inner_step(&self->reduced, lead) <= inner_step(&self->kept, lead);
  layout_choose_width(steps, self->along ? &self->reduced : &self->kept, self->along ? &self->kept : &self->reduced,
                      plan->arrays, steps->input_count);
  steps->depth = steps->width * MOST_REDUCE_DEPTH <= REDUCE_LANES ? MOST_REDUCE_DEPTH : 2;
  steps->ranks[0] = (uint8_t)self->kept.rank;
  steps->ranks[1] = (uint8_t)self->reduced.rank;
  steps->variant = self->along;
  share_out(self, plan->device, layout_packs(&self->kept, self->along ? 1 : steps->width),
            layout_packs(&self->reduced, self->along ? steps->width : 1), steps->depth);
}

static peri_status launch(const reduction *self, const program *plan, const builtin *kernel, access_span *spans,
                          int span_count) {
  const recipe *steps = &plan->recipe;
  const int kept_width = self->along ? 1 : steps->width;
  peri_storage *partials = NULL;
  void *tickets = NULL;
  if (self->splits > 1) {
    const int64_t bytes = self->splits * layout_packs(&self->kept, kept_width) * kept_width * ACCUMULATOR_BYTES;
    TRY(stream_tickets(stream_current(plan->device), &tickets));
    TRY(storage_create(plan->device, PERI_MEMORY_DEVICE, bytes, &partials));
    spans[span_count++] = (access_span){partials, 0, bytes, true};
  }
  words parameters;
  words_begin(&parameters, plan);
  words_add_walk(&parameters, &self->kept, kept_width, steps->wide);
  words_add_walk(&parameters, &self->reduced, self->along ? steps->width : 1, steps->wide);
  words_add(&parameters, (uint64_t)self->lanes);
  words_add(&parameters, (uint64_t)self->share);
  words_add(&parameters, (uint64_t)self->kept.stride[0][steps->input_count]);
  words_add(&parameters, partials ? (uintptr_t)partials->data : 0);
  words_add(&parameters, (uintptr_t)tickets);
  const launch_shape shape = {{(uint32_t)self->blocks, (uint32_t)self->splits, 1}, {(uint32_t)self->threads, 1, 1}, 0};
  const peri_status status = builtin_launch(kernel, &shape, parameters.word, spans, span_count);
  storage_release(partials);
  return status;
}

/* `target` has the array's rank, with extent 1 in the reduced dimensions. */
static peri_status sum_into(const peri_array *target, const peri_array *array, uint32_t dims) {
  expression value;
  program plan;
  TRY(expression_convert(&value, array, array->_dtype));
  if (array_count(target) == 0) return PERI_OK;
  TRY(program_build(&plan, &value));
  access_span spans[MOST_ARRAYS + 1];
  const int span_count = program_bind(&plan, target, spans);
  reduction self;
  plan_reduction(&self, &plan, array, dims, largest_input(&plan, spans));
  plan.recipe.wide = layout_needs_wide(array_count(array), spans, span_count);
  builtin *kernel = NULL;
  TRY(builtin_get(plan.device, "sum", &plan.recipe, recipe_bytes(&plan.recipe), write_source, &kernel));
  TRY(launch(&self, &plan, kernel, spans, span_count));
  program_commit(&plan);
  return PERI_OK;
}

static peri_dtype sum_dtype(peri_dtype dtype) {
  const perix_dtype_class kind = dtype_class(dtype);
  return kind == PERIX_FLOAT ? dtype : kind == PERIX_UNSIGNED ? PERI_UINT64 : PERI_INT64;
}

static peri_status sum_to_new(peri_array *out, const peri_array *array, uint32_t dims, peri_dtype dtype,
                              peri_memory kind) {
  int64_t shape[PERI_MAX_RANK];
  for (int d = 0; d < array->_rank; d++) shape[d] = has_dimension(dims, d) ? 1 : array->_shape[d];
  TRY(array_create(out, array->_storage->device, kind, dtype, array->_rank, shape));
  const peri_status status = sum_into(out, array, dims);
  if (status) array_release(out);
  return status;
}

static peri_status sum(peri_array *out, const peri_array *array, uint32_t dims, bool keep_dims) {
  peri_array result = {0};
  TRY(array_check(array));
  TRY(sum_to_new(&result, array, dims, sum_dtype(array->_dtype), PERI_MEMORY_DEVICE));
  *out = result;
  out->_rank = 0;
  for (int d = 0; d < array->_rank; d++) {
    if (!keep_dims && has_dimension(dims, d)) continue;
    out->_shape[out->_rank] = result._shape[d];
    out->_strides[out->_rank++] = result._strides[d];
  }
  return PERI_OK;
}

peri_status perix_sum(peri_array *out, const peri_array *array, uint32_t dims, bool keep_dims) {
  return LOCKED(sum(out, array, dims, keep_dims));
}

/* The kernel writes straight to pinned memory, which saves a download. */
static peri_status sum_value(const peri_array *array, void *value, peri_dtype *dtype) {
  peri_array result = {0};
  TRY(array_check(array));
  *dtype = sum_dtype(array->_dtype);
  if (dtype_size(*dtype) < dtype_size(PERI_FLOAT32)) *dtype = PERI_FLOAT32;
  TRY(sum_to_new(&result, array, UINT32_MAX, *dtype, PERI_MEMORY_HOST));
  const peri_status status = access_from_host(access_of(&result, false));
  if (!status) memcpy(value, array_data(&result), (size_t)dtype_size(*dtype));
  array_release(&result);
  return status;
}

peri_status perix_sum_value(const peri_array *array, void *value, peri_dtype *dtype) {
  return LOCKED(sum_value(array, value, dtype));
}
