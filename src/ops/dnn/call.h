/* One call of a back end's library for neural networks. */
#ifndef PERI_OPS_DNN_CALL_H
#define PERI_OPS_DNN_CALL_H

#include "array/array.h"
#include "backend/dnn.h"
#include "exec/library_plans.h"

/* A dense layout, as the dimensions from the outermost in memory to the innermost. */
typedef struct dnn_order {
  int dims[DNN_RANK];
} dnn_order;

#define DNN_ROW_MAJOR ((dnn_order){{0, 1, 2, 3}})

/* Fails unless the array is live, has four dimensions and this dtype, and is on the device of `first`. */
peri_status dnn_check(const peri_array *self, const peri_array *first, peri_dtype dtype);
/* Fails unless the array has this shape. */
peri_status dnn_check_shape(const peri_array *self, const int64_t *shape);

dnn_tensor dnn_dense(const int64_t *shape, dnn_order order);
peri_status dnn_create(peri_array *out, device *on, peri_dtype dtype, const dnn_tensor *dense);
/* Evaluates the array, and says whether it is aligned and in memory that the library reads quickly. */
peri_status dnn_is_reachable(const peri_array *self, bool *out);
/* Gives an operand with a reference of its own: the array itself if it is reachable and lies as `wanted` says, and
 * otherwise a copy, for which `wanted` has to be dense. */
peri_status dnn_prepare(peri_array *out, const peri_array *source, const dnn_tensor *wanted);

/* The plan has no handle if the library declines. The caller releases its owner in either case. */
peri_status dnn_find_plan(device *on, const dnn_problem *problem, library_plan *out);
/* Submits the plan for `count` tensors. It writes those whose bits are set in `written`. */
peri_status dnn_submit(const library_plan *plan, const char *name, const peri_array *tensors, int count,
                       unsigned written, double scale);

#endif
