/* Gather, scatter and scatter-add through an index array. A gather is an expression. The kernels of the other two
 * iterate over the selection, which has the shape of a[indices], and check each index. */
#include "base/runtime.h"
#include "codegen/checks.h"
#include "exec/memcpy.h"
#include "ops/copy/movement.h"
#include "ops/index/operands.h"
#include "ops/index/scatter_add.h"
#include "schedule/assign.h"

#include <string.h>

enum {
  INDEXED_ITEMS = 8,
  SLOTS_PER_INDEX = 4,        /* With more positions than this per index, the last writers are hashed. */
  MIN_ADDITIONS_PER_SUM = 256 /* With fewer, merging the blocks' sums costs as much as it saves. */
};

typedef enum write_mode { ASSIGN, ADD_ATOMICALLY, ADD_IN_ORDER, KEEP_LEAST, KEEP_LARGEST } write_mode;

static const struct {
  const char *operation;
  index_kernel kernel;
} MODES[] = {[ASSIGN] = {"a[indices] = values", KERNEL_SCATTER},
             [ADD_ATOMICALLY] = {"index_add_", KERNEL_ATOMIC_ADD},
             [ADD_IN_ORDER] = {"index_add_", KERNEL_ATOMIC_ADD},
             [KEEP_LEAST] = {"index_min_", KERNEL_ATOMIC_MIN},
             [KEEP_LARGEST] = {"index_max_", KERNEL_ATOMIC_MAX}};

typedef struct selection {
  const char *operation;
  int dim;
  bool along;         /* The indices have the array's rank, and broadcast against its other dimensions. */
  peri_array indexed; /* The array with the selection's shape, at position 0 of `dim`. */
  int64_t extent;
  int64_t stride;
  int trailing; /* Dimensions of the selection after those of the indices. */
  access_span span;
  peri_storage *last_writers;
  int shift; /* As in LastWriterTable. */
} selection;

static peri_status check_indices(const peri_array *array, const peri_array *indices, int dim) {
  TRY(array_check_pair(array, indices));
  const perix_dtype_class kind = dtype_class(indices->_dtype);
  if (kind != PERIX_SIGNED && kind != PERIX_UNSIGNED)
    return FAIL(PERI_INVALID, "indices must be integers, got %s; %s", dtype_name(indices->_dtype),
                kind == PERIX_BOOLEAN ? "nonzero() gives those of a mask" : "convert them with astype");
  return dim < array->_rank ? PERI_OK : FAIL(PERI_INVALID, "the array has no dimensions");
}

static peri_status shape_along(selection *self, const peri_array *array, const peri_array *indices) {
  self->indexed = *array;
  self->trailing = array->_rank - indices->_rank;
  for (int d = 0; d < indices->_rank; d++) {
    const int64_t extent = indices->_shape[d];
    if (d == self->dim || array->_shape[d] == 1) {
      self->indexed._shape[d] = extent;
      self->indexed._strides[d] = 0;
    } else if (extent != 1 && extent != array->_shape[d]) {
      return FAIL(PERI_INVALID, "shapes %s and %s do not broadcast in dimension %d",
                  format_shape(indices->_rank, array->_shape).chars,
                  format_shape(indices->_rank, indices->_shape).chars, d + 1);
    }
  }
  return PERI_OK;
}

static peri_status shape_across(selection *self, const peri_array *array, const peri_array *indices) {
  peri_array *view = &self->indexed;
  *view = *array;
  view->_rank = self->dim;
  self->trailing = array->_rank - self->dim - 1;
  TRY(selection_extend_shape(view, indices->_shape, indices->_rank));
  TRY(selection_extend_shape(view, array->_shape + self->dim + 1, self->trailing));
  memset(view->_strides + self->dim, 0, (size_t)indices->_rank * sizeof(int64_t));
  memcpy(view->_strides + self->dim + indices->_rank, array->_strides + self->dim + 1,
         (size_t)self->trailing * sizeof(int64_t));
  return PERI_OK;
}

static peri_status lay_out(selection *self, const peri_array *array, const peri_array *indices, bool write) {
  self->extent = array->_shape[self->dim];
  self->stride = array->_strides[self->dim];
  self->span = access_of(array, write);
  TRY(self->along ? shape_along(self, array, indices) : shape_across(self, array, indices));
  peri_array sized;
  TRY(array_lay_out(&sized, array->_dtype, self->indexed._rank, self->indexed._shape));
  if (self->extent > 0 || array_count(&sized) == 0) return PERI_OK;
  return FAIL(PERI_INVALID, "every index is out of range for dimension %d, which has 0 elements", self->dim + 1);
}

static peri_status begin(index_plan *plan, const selection *self, const peri_array *domain, const peri_array *indices,
                         int trailing, const index_source *values) {
  TRY(index_plan_build(plan, domain, &(index_source){.array = indices, .dtype = indices->_dtype, .trailing = trailing},
                       values));
  index_plan_attach_row_major(plan, indices, trailing);
  if (self->last_writers)
    program_add_span(&plan->program,
                     (access_span){self->last_writers, 0, self->last_writers->bytes, domain == indices});
  return PERI_OK;
}

static peri_status launch(index_plan *plan, const selection *self, index_kernel kernel, int lead) {
  kernel_error_sink error_sink;
  TRY(kernel_error_prepare(plan->program.device, index_out_of_range, self->operation, &error_sink));
  index_plan_iterate(plan, lead);
  /* Atomics are cheapest when adjacent threads touch adjacent addresses, so the kernels that use them take no
   * vectors. */
  index_plan_vectorize(plan, kernel == KERNEL_SCATTER, INDEXED_ITEMS);
  const bool rows = plan->space.stride[0][plan->program.ir.input_count + ROW_MAJOR_ARRAY] == 0;
  if (rows && self->stride % (plan->program.ir.width * dtype_size(self->indexed._dtype)))
    index_plan_vectorize(plan, false, INDEXED_ITEMS);
  index_plan_begin_args(plan);
  const IndexedArgs args = {
      .stride = self->stride,
      .bounds = {.extent = (u64)self->extent, .error_sink = error_sink_argument(&error_sink)},
      .last_writers = {.slots = self->last_writers ? (u64 *)self->last_writers->data : NULL, .shift = (u64)self->shift},
      .indexed_bytes = (u64)(self->span.end - self->span.begin)};
  KERNEL_ARGS_APPEND(&plan->args, &args);
  return index_plan_launch(
      plan, kernel, kernel == KERNEL_ATOMIC_ADD_SHARED ? index_plan_resident_blocks(plan) : index_plan_tiles(plan));
}

static peri_status gather(peri_array *out, selection self, const peri_array *array, const peri_array *indices) {
  TRY(check_indices(array, indices, self.dim));
  if (self.along && indices->_rank != array->_rank)
    return FAIL(PERI_INVALID, "the indices have %d dimensions and the array %d; they must have as many", indices->_rank,
                array->_rank);
  peri_array words = *array, keys = *indices;
  TRY(movement_view_as_words(&words));
  if (self.along && words._rank > keys._rank) keys._shape[keys._rank++] = 1;
  TRY(lay_out(&self, &words, &keys, false));
  expression value;
  TRY(expression_begin(&value, self.along ? OP_gather_along : OP_gather, array->_storage->device, words._dtype,
                       self.indexed._rank, self.indexed._shape));
  value.attributes = (op_attributes){.dim = self.dim, .caller = self.operation};
  TRY(expression_add_array(&value, &words));
  TRY(expression_add_array(&value, &keys));
  return movement_defer(out, &value, array->_dtype);
}

static peri_status take(peri_array *out, const peri_array *array, const peri_array *indices, int dim) {
  const selection self = {.operation = "take", .dim = dim < 0 ? 0 : dim};
  TRY(check_indices(array, indices, dim));
  if (dim >= 0 || array->_rank == 1) return gather(out, self, array, indices);
  peri_array copy = {0};
  if (!array_is_contiguous(array)) TRY(array_clone(&copy, array, array->_storage->device));
  peri_array flat = copy._storage ? copy : *array;
  flat._shape[0] = array_count(array);
  flat._strides[0] = dtype_size(array->_dtype);
  flat._rank = 1;
  const peri_status status = gather(out, self, &flat, indices);
  array_release(&copy);
  return status;
}

peri_status perix_take(peri_array *out, const peri_array *array, const peri_array *indices, int32_t dim) {
  return LOCKED(take(out, array, indices, dim));
}

peri_status perix_index_get(peri_array *out, const peri_array *array, const peri_array *indices, int32_t dim) {
  return LOCKED(
      selection_mark_read_only(out, gather(out, (selection){.operation = "a[indices]", .dim = dim}, array, indices)));
}

peri_status perix_take_along(peri_array *out, const peri_array *array, const peri_array *indices, int32_t dim) {
  return LOCKED(gather(out, (selection){.operation = "take_along", .dim = dim, .along = true}, array, indices));
}

/* Whether two indices that name one position could bring different values. */
static bool needs_last_writers(const selection *self, const write_operands *write) {
  const peri_array *values = write->values.array;
  for (int d = 0; values && d < write->key._rank; d++) {
    const int own = self->dim + d + values->_rank - self->indexed._rank;
    if (own >= 0 && values->_shape[own] > 1 && values->_strides[own]) return true;
  }
  return false;
}

/* Finds the last index that names each position, so that a scatter with repeated indices is deterministic. The table's
 * size follows the number of indices, however large the target is. */
static peri_status find_last_writers(selection *self, const peri_array *indices) {
  const int64_t count = array_count(indices);
  int64_t slots = self->extent;
  if (slots / SLOTS_PER_INDEX > count) {
    self->shift = __builtin_clzll((uint64_t)(2 * count - 1));
    slots = (int64_t)(2 * ((UINT64_MAX >> (unsigned)self->shift) + 1));
  }
  TRY(storage_create(indices->_storage->device, PERI_MEMORY_DEVICE, slots * (int64_t)sizeof(uint64_t),
                     &self->last_writers));
  TRY(fill_flat((access_span){self->last_writers, 0, self->last_writers->bytes, true}, 0, sizeof(uint32_t)));
  index_plan plan;
  TRY(begin(&plan, self, indices, indices, 0, NULL));
  return launch(&plan, self, KERNEL_LAST_WRITERS, ROW_MAJOR_ARRAY);
}

/* Whether so many atomics would meet in so small a target that privatising it in shared memory pays. */
static bool is_contended(const selection *self, const peri_array *target) {
  const int64_t sums = array_count(target);
  return dtype_size(target->_dtype) >= (int64_t)sizeof(uint32_t) && array_is_contiguous(target) &&
         sums <= MAX_SHARED_SUMS && array_count(&self->indexed) >= sums * MIN_ADDITIONS_PER_SUM;
}

static peri_status scatter_from(selection *self, const write_operands *write, index_kernel kernel) {
  if (kernel == KERNEL_SCATTER && needs_last_writers(self, write)) TRY(find_last_writers(self, &write->key));
  if (kernel == KERNEL_ATOMIC_ADD && is_contended(self, &write->target)) kernel = KERNEL_ATOMIC_ADD_SHARED;
  index_plan plan;
  TRY(begin(&plan, self, &self->indexed, &write->key, self->trailing, &write->values));
  index_plan_attach(&plan, &self->indexed);
  program_add_span(&plan.program, self->span);
  return launch(&plan, self, kernel, INDEXED_ARRAY);
}

/* The detail is the sum's bits. */
static peri_status too_large(const char *dtype, const int64_t details[KERNEL_ERROR_DETAILS]) {
  double sum = 0;
  memcpy(&sum, details, sizeof sum);
  return FAIL(PERI_INVALID,
              "in index_add_, the sum %g does not fit in %s; use a wider array, or convert the values with astype", sum,
              dtype);
}

/* The values keep their own dtype until they are added, so a wider one loses nothing before the one rounding. */
static peri_status add_in_order(const selection *self, const write_operands *write) {
  const peri_array *values = write->values.array;
  const peri_dtype dtype = write->target._dtype;
  device *on = write->target._storage->device;
  scatter_job job = {
      .target = &self->indexed,
      .span = self->span,
      .extent = self->extent,
      .stride = self->stride,
      .key = {.array = &write->key, .dtype = write->key._dtype, .trailing = self->trailing},
      .values = {.array = values, .scalar = write->values.scalar, .dtype = values ? values->_dtype : sum_dtype(dtype)},
      .rule = BIN_BY_INDEX};
  TRY(kernel_error_prepare(on, index_out_of_range, self->operation, &job.bad_key));
  if (values && dtype_promote(dtype, values->_dtype) != dtype)
    TRY(kernel_error_prepare(on, too_large, dtype_name(dtype), &job.overflow));
  return scatter_add(&job);
}

static peri_status check_addend(const peri_array *target, const peri_array *values) {
  expression sum;
  TRY(expression_convert(&sum, target, target->_dtype));
  const peri_dtype common = values ? dtype_promote(target->_dtype, values->_dtype) : target->_dtype;
  if (dtype_class(common) == dtype_class(target->_dtype)) return PERI_OK;
  return FAIL(PERI_INVALID, "the sums are %s, which the %s array cannot hold; convert with astype", dtype_name(common),
              dtype_name(target->_dtype));
}

static peri_status scatter(write_mode mode, const peri_array *target, const peri_array *indices,
                           const peri_array *values, const void *scalar, int dim) {
  const index_kernel kernel = MODES[mode].kernel;
  selection self = {.operation = MODES[mode].operation, .dim = dim};
  peri_array broadcast;
  TRY(check_indices(target, indices, dim));
  TRY(write_operands_check(target, values));
  if (kernel == KERNEL_ATOMIC_ADD) TRY(check_addend(target, values));
  TRY(lay_out(&self, target, indices, true));
  if (values) TRY(array_broadcast(&broadcast, values, self.indexed._rank, self.indexed._shape));
  if (array_count(&self.indexed) == 0) return PERI_OK;
  write_operands write;
  peri_status status = write_operands_prepare(&write, target, indices, values, scalar, kernel == KERNEL_SCATTER);
  if (!status) status = lay_out(&self, &write.target, &write.key, true);
  if (!status) status = mode == ADD_IN_ORDER ? add_in_order(&self, &write) : scatter_from(&self, &write, kernel);
  storage_release(self.last_writers);
  write_operands_release(&write);
  return status;
}

peri_status perix_index_set(const peri_array *target, const peri_array *indices, const peri_array *values,
                            const void *scalar, int32_t dim) {
  return LOCKED(scatter(ASSIGN, target, indices, values, scalar, dim));
}

peri_status perix_index_add(const peri_array *target, const peri_array *indices, const peri_array *values,
                            const void *scalar, int32_t dim, bool atomic) {
  /* Integers have the same sum in any order. */
  const write_mode mode = atomic || !dtype_is_inexact(target->_dtype) ? ADD_ATOMICALLY : ADD_IN_ORDER;
  return LOCKED(scatter(mode, target, indices, values, scalar, dim));
}

peri_status perix_index_extreme(const peri_array *target, const peri_array *indices, const peri_array *values,
                                const void *scalar, int32_t dim, bool largest) {
  return LOCKED(scatter(largest ? KEEP_LARGEST : KEEP_LEAST, target, indices, values, scalar, dim));
}
