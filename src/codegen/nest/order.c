/* Chooses the order of a long reduction. */
#include "codegen/nest/order.h"

#include "base/arithmetic.h"

#include <stdlib.h>

enum {
  SCALAR_BATCH = 4, /* Without vectors, this many elements are added in float32 before they join a float64 sum. */
  ROW_UNROLL = 4,
  FEW_ROWS_SHARE = 4,
  MAX_THREAD_ELEMENTS = 32, /* Of a row that is to stay in registers. */
  MAX_BLOCK_ROW = GROUP_MAX_THREADS * MAX_THREAD_ELEMENTS,
  COLUMN_BATCH = 8,
  SHORT_COLUMN_UNROLL = 4,
  MAX_COLUMNS = 8,
  MAX_INNER_OF_ROW = 4, /* With so few adjacent results, threads still lie along the reduced dimension. */
  /* A CPU core reads fastest in one pass of wide vectors, which only much work in long rows is worth compiling. */
  HOST_LANES = 4,
  HOST_WIDE_LANES = 16,
  HOST_MIN_WIDE_ROW = 256,
  HOST_MIN_WIDE_ELEMENTS = 1 << 17
};

static uint64_t stride_rank(int64_t stride) { return (uint64_t)llabs(stride) - 1; }

void sort_by_stride(int *dims, int count, const int64_t *strides) {
  for (int i = 1; i < count; i++) {
    const int moved = dims[i];
    int at = i;
    for (; at > 0 && stride_rank(strides[dims[at - 1]]) < stride_rank(strides[moved]); at--) dims[at] = dims[at - 1];
    dims[at] = moved;
  }
}

bool reduction_is_exact(const expression *self) { return !dtype_is_inexact(self->result._dtype); }

/* How many results lie between neighbours along the innermost reduced dimension. */
static int64_t inner_results(const peri_array *view, uint32_t dims, int64_t stride) {
  int64_t count = 1;
  for (int d = 0; d < view->_rank; d++)
    if (!has_dimension(dims, d) && stride_rank(view->_strides[d]) < stride_rank(stride)) count *= view->_shape[d];
  return count;
}

/* Whether the reduced elements come in contiguous runs that all start equally far from a vector's boundary. */
static bool rows_align(const reduce_order *self, const peri_array *view, int64_t lanes) {
  const int64_t size = dtype_size(view->_dtype);
  uint32_t in_run = 0;
  int64_t run = 1;
  for (int i = self->rank - 1; i >= 0 && llabs(view->_strides[self->dims[i]]) == run * size; i--) {
    run *= view->_shape[self->dims[i]];
    in_run |= 1U << (unsigned)self->dims[i];
  }
  for (int d = 0; d < view->_rank; d++)
    if (!has_dimension(in_run, d) && view->_shape[d] > 1 && view->_strides[d] % (lanes * size)) return false;
  return run == self->count || run % lanes == 0;
}

/* A row gets enough threads to keep it in their registers, where later work on the same row finds it. */
static void lay_out_rows(reduce_order *self) {
  group_layout *groups = &self->groups;
  const int64_t steps = ceil_div(groups->vecs, self->batch), step_elements = (int64_t)self->lanes * self->batch;
  self->unroll =
      step_elements * ROW_UNROLL > MAX_THREAD_ELEMENTS ? (int)(MAX_THREAD_ELEMENTS / step_elements) : ROW_UNROLL;
  int64_t group_size = next_power_of_two(ceil_div(steps, self->unroll), BLOCK_THREADS);
  /* A few rows leave most of the device idle, and then take as long as one thread's share does. */
  const int64_t idle = groups->device->info.multiprocessors * BLOCK_THREADS / FEW_ROWS_SHARE;
  while (group_size < BLOCK_THREADS && group_size < steps && groups->items * group_size <= idle) group_size *= 2;
  if (self->count > MAX_BLOCK_ROW / 2 && self->count <= MAX_BLOCK_ROW) group_size = GROUP_MAX_THREADS;
  groups_resize(groups, group_size > BLOCK_THREADS ? group_size : BLOCK_THREADS, group_size,
                self->unroll * self->batch);
  if (self->count > MAX_BLOCK_ROW) groups_split(groups, true);
}

void reduce_order_choose(reduce_order *out, const expression *reduction, int64_t size) {
  const peri_array *view = &reduction->operands[0].view;
  const uint32_t dims = reduction->attributes.dims;
  const bool host = reduction->device->backend->is_host;
  const int64_t results = array_count(&reduction->result), widest = size < VEC_BYTES ? VEC_BYTES / size : 1;
  *out =
      (reduce_order){.count = reduced_count(view, dims), .lanes = 1, .batch = SCALAR_BATCH, .columns = 1, .unroll = 1};
  for (int d = 0; d < view->_rank; d++)
    if (has_dimension(dims, d) && view->_shape[d] > 1) out->dims[out->rank++] = d;
  sort_by_stride(out->dims, out->rank, view->_strides);

  group_layout *groups = &out->groups;
  const int64_t inner = inner_results(view, dims, view->_strides[out->dims[out->rank - 1]]);
  const bool wide =
      host && inner == 1 && out->count >= HOST_MIN_WIDE_ROW && array_count(view) >= HOST_MIN_WIDE_ELEMENTS;
  *groups = (group_layout){.device = reduction->device, .row_wise = inner <= MAX_INNER_OF_ROW};
  if (inner == 1 && (host || (widest > 1 && rows_align(out, view, widest)))) {
    out->lanes = wide ? HOST_WIDE_LANES : host ? HOST_LANES : (int)widest;
    out->batch = 1;
  }
  groups->vecs = ceil_div(out->count, out->lanes);
  const bool few_short = !groups->row_wise && size >= 4 && groups_have_few_short_columns(groups, results * size);
  if (!groups->row_wise && !few_short) out->columns = widest < MAX_COLUMNS ? (int)widest : MAX_COLUMNS;
  groups->items = ceil_div(results, groups->row_wise ? inner : out->columns);
  groups->vec_bytes = size * out->lanes * out->columns;

  if (groups->row_wise && !host) {
    lay_out_rows(out);
  } else {
    if (!host) out->batch = COLUMN_BATCH;
    if (few_short && out->count > COLUMN_BATCH * WARP_SIZE) out->unroll = SHORT_COLUMN_UNROLL;
    groups_choose(groups, (int64_t)out->unroll * out->batch, few_short);
    /* A group with no item of its own repeats the last, which on a CPU takes as long again. */
    if (wide) groups_resize(groups, next_power_of_two(groups->items, groups->threads), 1, 1);
    if (!groups->row_wise || out->count > MAX_BLOCK_ROW) groups_split(groups, false);
  }
  /* However few results a thread takes, each block must have an arrival counter. */
  if (ceil_div(results * groups->group_size, groups->threads) > STREAM_ARRIVAL_COUNTERS) groups->splits = 1;
  groups->iterations = ceil_div(groups->vecs, groups->group_size * out->batch * groups->splits);
}

bool reduce_order_equal(const reduce_order *a, const reduce_order *b) {
  const group_layout *x = &a->groups, *y = &b->groups;
  return a->lanes == b->lanes && a->batch == b->batch && x->group_size == y->group_size &&
         x->subwarp_size == y->subwarp_size && x->splits == y->splits;
}
