/* The launch plan that scans, softmax and reductions by a user's operator share. It depends only on the operand's
 * shape, strides and alignment, and on the device, so a result repeats exactly. */
#ifndef PERI_OPS_REDUCE_PLAN_H
#define PERI_OPS_REDUCE_PLAN_H

#include "base/arithmetic.h"
#include "codegen/groups.h"
#include "codegen/iter_space.h"
#include "jit/builtin.h"
#include "ops/reduce/binding.h"

enum { MAX_ACCUMULATOR_BYTES = 32 };

typedef struct reduce_plan {
  expression value;
  program program;
  iter_space outer;
  iter_space reduced;
  group_layout groups;
  int64_t persistent_blocks; /* If not 0, the grid has only this many blocks, which loop over the tiles. */
  int64_t shared_bytes;
  ReduceArgs args; /* The caller sets the scratch memory, the counters and its own part. The launch adds the rest. */
} reduce_plan;

typedef struct reduce_rules {
  bool in_order;        /* The reduced dimensions are visited row-major, whatever their strides. */
  bool writes_vecs;     /* The output has the input's shape. */
  int max_accumulators; /* The most that a thread has registers for. */
} reduce_rules;

static inline bool reduce_on_host(const reduce_plan *self) { return self->program.device->backend->is_host; }
static inline int64_t reduce_multiprocessors(const reduce_plan *self) {
  return self->program.device->info.multiprocessors;
}
static inline int64_t reduce_accumulators(const reduce_plan *self) {
  return self->groups.row_wise ? 1 : self->program.ir.width;
}

/* Starts a plan that reads `array` as `dtype`, and checks that it can be. */
peri_status reduce_plan_begin(reduce_plan *self, const peri_array *array, peri_dtype dtype);
/* Fuses the input, builds the iteration spaces and forms the groups, with no splits. `target` is not empty, and has the
 * input's rank. */
peri_status reduce_plan_build(reduce_plan *self, const peri_array *target, uint32_t dims, const reduce_rules *rules);
/* Sets the sizes of a block and of a group, and all that follows from them, with no splits. */
void reduce_plan_regroup(reduce_plan *self, int64_t threads, int64_t group_size);
/* Allocates the kernel's scratch memory, which the caller releases. */
peri_status reduce_alloc_scratch(reduce_plan *self, int64_t bytes, peri_storage **out);
/* The same, with room for each split's partial results. It gives NULL if there is only one split. */
peri_status reduce_alloc_partials(reduce_plan *self, peri_storage **out);

/* Gets the kernel that calls run_`name` of detail/reduce/`name`.cuh with the reducer `op`, which is a C++ type in terms
 * of the element type T. Both are literals. `custom`, unless NULL, is the user's operator, which `op` knows as
 * Function. The kernel then reports an error if that is not associative. */
peri_status reduce_get_kernel(reduce_plan *self, const char *name, const char *op, const perix_operator *custom,
                              builtin **out);
peri_status reduce_launch(reduce_plan *self, const builtin *kernel);

#endif
