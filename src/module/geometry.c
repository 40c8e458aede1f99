/* Lays the threads of a Lua kernel, which has up to eight dimensions, onto CUDA's grid and block. */
#include "module/geometry.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/error.h"
#include "module/launch_config.h"
#include "perigee/detail/common/args.h"

#include <string.h>

/* These hold for every device. */
enum { AXES = 3, MAX_BLOCK = 1024, MAX_BLOCK_DEPTH = 64, MAX_GRID_HEIGHT = 65535 };

static int64_t at_most(int64_t wanted, int64_t limit) { return wanted > limit ? limit : wanted < 1 ? 1 : wanted; }

/* The last dimension gets one warp first, so that loads coalesce, and in the end the threads that are left over. */
static void pick_block(perix_geometry *self) {
  const int last = self->rank - 1;
  const int64_t row = at_most(self->extent[last], WARP_SIZE);
  int64_t rows = 1;
  for (int d = last - 1; d >= 0; d--) {
    self->block[d] = at_most(self->extent[d], DEFAULT_BLOCK_THREADS / (row * rows));
    rows *= self->block[d];
  }
  self->block[last] = at_most(self->extent[last], DEFAULT_BLOCK_THREADS / rows);
}

static peri_status read_block(perix_geometry *self) {
  double threads = 1;
  for (int d = 0; d < self->rank; d++) {
    TRY(launch_config_read_size("block", self->given_block[d], 1, &self->block[d]));
    threads *= self->given_block[d];
  }
  if (threads <= MAX_BLOCK) return PERI_OK;
  return FAIL(PERI_INVALID, "the block has %.0f threads but can have at most %d", threads, MAX_BLOCK);
}

static bool needs_flat_grid(const perix_geometry *self) {
  bool flat = self->rank > AXES || (self->rank == AXES && self->block[0] > MAX_BLOCK_DEPTH);
  for (int d = 0; d < self->rank - 1; d++) flat |= self->grid[d] > MAX_GRID_HEIGHT;
  return flat;
}

peri_status perix_geometry_plan(perix_geometry *self) {
  for (int d = 0; d < self->rank; d++)
    TRY(launch_config_read_size(self->counts_threads ? "over" : "grid", self->given_extent[d], 0, &self->extent[d]));
  if (self->has_block)
    TRY(read_block(self));
  else
    pick_block(self);
  bool wide = false;
  double blocks = 1;
  for (int d = 0; d < self->rank; d++) {
    self->grid[d] = self->counts_threads ? ceil_div(self->extent[d], self->block[d]) : self->extent[d];
    blocks *= (double)self->grid[d];
    if (!self->counts_threads && self->grid[d] <= INT32_MAX) self->extent[d] *= self->block[d];
    wide |= self->extent[d] >= PERIX_SMALL_LIMIT;
  }
  if (blocks > INT32_MAX && (self->rank == 1 || needs_flat_grid(self) || self->grid[self->rank - 1] > INT32_MAX))
    return FAIL(PERI_INVALID, "the grid has %.0f blocks but can have at most %d", blocks, INT32_MAX);
  self->variant = self->rank | (wide ? PERIX_WIDE : 0) | (needs_flat_grid(self) ? PERIX_FLAT : 0);
  return PERI_OK;
}

void geometry_apply(const perix_geometry *self, const kernel_error_sink *sink, perix_frame *frame) {
  frame->counts_threads = false;
  frame->has_block = true;
  for (int axis = 0; axis < AXES; axis++) frame->extent[axis] = frame->block[axis] = 1;
  memcpy(frame->bytes, sink, sizeof *sink);
  int64_t *lists = (void *)(frame->bytes + sizeof *sink);
  for (int d = 0; d < self->rank; d++) {
    const int axis = self->variant & PERIX_FLAT ? 0 : self->rank - 1 - d;
    frame->extent[axis] *= (double)self->grid[d];
    frame->block[axis] *= (double)self->block[d];
    lists[d] = self->extent[d];
    lists[self->rank + d] = self->block[d];
    lists[2 * self->rank + d] = self->grid[d];
  }
}

int32_t perix_array_variant(const peri_array *array) {
  if (!array->_storage) return -1;
  bool wide = false;
  for (int d = 0; d < array->_rank; d++)
    wide |= array->_shape[d] == 0 || array->_shape[d] >= PERIX_SMALL_LIMIT ||
            array->_strides[d] != (int32_t)array->_strides[d];
  const int last = array->_rank - 1;
  const bool adjacent = last >= 0 && (array->_shape[last] == 1 || array->_strides[last] == dtype_size(array->_dtype));
  return array->_rank | (wide ? PERIX_WIDE : 0) | (adjacent ? PERIX_ADJACENT : 0) | array->_dtype * PERIX_DTYPE_UNIT;
}
