/* Plans the kernels of the selections. Each has a fused program that computes a key (a mask, an index or a sample) and
 * perhaps a value for every element: see detail/index/loader.cuh.
 *
 * A caller goes through index_plan_build, index_plan_attach for each further array, index_plan_iterate,
 * index_plan_vectorize and index_plan_begin_args. It then appends the kernel's own arguments, and calls
 * index_plan_launch. It must list all that the kernel uses, other than the program's inputs, with program_add_span. */
#ifndef PERI_OPS_INDEX_PLAN_H
#define PERI_OPS_INDEX_PLAN_H

#include "codegen/iter_space.h"
#include "codegen/launch.h"
#include "perigee/detail/index/args.h"

typedef enum index_kernel {
  KERNEL_BUILD_BITMAP,
  KERNEL_FIND_FIRST,
  KERNEL_COMPACT_SMALL,
  KERNEL_MASKED_FILL,
  KERNEL_COMPACT,
  KERNEL_EXPAND,
  KERNEL_LAST_WRITERS,
  KERNEL_SCATTER,
  KERNEL_ATOMIC_ADD,
  KERNEL_ATOMIC_ADD_SHARED,
  KERNEL_ATOMIC_MIN,
  KERNEL_ATOMIC_MAX,
  KERNEL_BINCOUNT,
  KERNEL_HISTOGRAM,
  KERNEL_SUM_PRIVATISED,
  KERNEL_FIND_POSITIONS,
  KERNEL_SEGMENTED_SUM
} index_kernel;

/* How a key is mapped to a position in the target: see detail/index/bins.cuh. */
typedef enum bin_rule { BIN_BY_INDEX = 1, BIN_BY_VALUE, BIN_BY_EDGES } bin_rule;

/* Which values the conversion of a source reports: none, or those that OP_convert_in_range or OP_convert_exact does. */
typedef enum conversion_check { UNCHECKED, CHECK_RANGE, CHECK_EXACT } conversion_check;

/* One result of the program: `array` converted to `dtype`, or if that is NULL the one `dtype` at `scalar`. */
typedef struct index_source {
  const peri_array *array;
  const void *scalar;
  peri_dtype dtype;
  int trailing; /* Dimensions of the domain that come after the array's last. */
  conversion_check check;
} index_source;

/* How many blocks of KERNEL_COMPACT_SMALL are sure to fit on a multiprocessor, because its launch bounds ask for it. */
enum { COMPACT_SMALL_MIN_BLOCKS = 2 };

enum { MAX_SOURCES = 2 }; /* The key and the values. */

typedef struct index_plan {
  program program;
  const peri_array *domain; /* The shape that the kernel iterates over. Nothing else of it is used. */
  expression roots[MAX_SOURCES];
  int array_count;
  peri_array views[MAX_ARRAYS];
  iter_space space;
  kernel_args args;
} index_plan;

/* `values` may be NULL, and has no trailing dimensions. Both broadcast to the domain, which is not empty. */
peri_status index_plan_build(index_plan *self, const peri_array *domain, const index_source *key,
                             const index_source *values);
/* Adds an array that the kernel computes offsets into, but the program does not read. The first one's dtype is the
 * kernel's `Lookup` type, and the last one's is its `Element`. Attach at least as many as there are sources. */
void index_plan_attach(index_plan *self, const peri_array *view);
/* Attaches a placeholder that gives the kernel only an array's address and dtype. */
void index_plan_attach_address(index_plan *self, const peri_array *array);
void index_plan_set_rule(index_plan *self, bin_rule rule);
/* Attaches a placeholder whose offsets are the row-major positions of `shape`. The domain has `trailing` more
 * dimensions after those of `shape`. */
void index_plan_attach_row_major(index_plan *self, const peri_array *shape, int trailing);
/* Makes the iteration space, with its dimensions ordered by the strides of attached array number `lead`. */
void index_plan_iterate(index_plan *self, int lead);
/* Makes the iteration space with the dimensions in the given order, innermost first, whatever the strides are. */
void index_plan_iterate_in_order(index_plan *self, const int *dimensions, int count);
/* Allows aligned vector loads from a view that starts in the middle of a vector. If the iteration space is one row, and
 * all inputs start the same number of elements into a vector, this moves the start back by that many and returns the
 * number. The kernel must ignore those elements, and may not write to any attached array. */
int64_t index_plan_align(index_plan *self);
/* Chooses the vector width, which is 1 unless `widen`, and an unroll factor that gives a thread up to about `items`
 * elements. */
void index_plan_vectorize(index_plan *self, bool widen, int items);
/* Starts `args` with the `LoaderParameters` of detail/index/loader.cuh. */
void index_plan_begin_args(index_plan *self);
/* Appends the `Unravel` of detail/index/compact.cuh for a shape. */
void append_unravel_args(kernel_args *args, const peri_array *shape, bool wide);
/* The number of tiles, which is the grid size for a kernel whose blocks take one each. */
int64_t index_plan_tiles(const index_plan *self);
/* The grid size for a kernel that has a grid-stride loop over the tiles. */
int64_t index_plan_resident_blocks(const index_plan *self);
peri_status index_plan_launch(index_plan *self, index_kernel kernel, int64_t blocks);
/* For a kernel that has smaller blocks, or dynamic shared memory. */
peri_status index_plan_launch_shaped(index_plan *self, index_kernel kernel, const launch_shape *shape);

#endif
