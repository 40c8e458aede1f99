/* Treats arrays as batches of matrices, and submits GEMMs on them. The views made here borrow their storage:
 * they hold no reference to it. */
#ifndef PERI_OPS_LINALG_BATCH_H
#define PERI_OPS_LINALG_BATCH_H

#include "array/array.h"
#include "backend/linalg.h"
#include "exec/command.h"
#include "ops/linalg/binding.h"

static inline int64_t matrix_rows(const peri_array *self) { return self->_shape[self->_rank - 2]; }
static inline int64_t matrix_columns(const peri_array *self) { return self->_shape[self->_rank - 1]; }
/* The number of matrices in the batch. */
int64_t matrix_count(const peri_array *self);

/* Fails unless the array is live, holds numbers and has at least `rank` dimensions. */
peri_status matrix_check(const peri_array *self, int rank);
peri_status matrix_check_square(const peri_array *self);
/* Fails unless an int can count the elements of such a matrix. */
peri_status matrix_check_elements(int64_t rows, int64_t columns);
/* Checks the system a x = b. `rhs` gets `b` as matrices, and `whole` the shape of `a` with their batches broadcast. */
peri_status matrix_check_system(peri_array *rhs, peri_array *whole, const peri_array *a, const peri_array *b);
peri_array matrix_top_left(const peri_array *self, int64_t rows, int64_t columns);
peri_array matrix_transposed(const peri_array *self);
/* A view of a vector as a matrix of one column. */
peri_array matrix_from_vector(const peri_array *self);
/* Removes a dimension whose extent is 1. */
void matrix_squeeze(peri_array *self, int dim);
/* Sets the shape of `out` to the broadcast of the two batch shapes, followed by `rows` and `columns`. */
peri_status matrix_broadcast(peri_array *out, const peri_array *a, const peri_array *b, int64_t rows, int64_t columns);

/* gemm_split.c: the first submits a GEMM of any size, and the second one that fits the library as it is, whose plan
 * may clear its epilogue. The spans are those of the three matrices and perhaps a bias, with room for one more. */
enum { GEMM_MAX_EXTENT = 1 << 30 }; /* Well below INT_MAX, as a library may round an extent up to a whole tile. */
peri_status gemm_submit(device *on, const gemm_request *request, access_span *spans);
peri_status gemm_submit_whole(device *on, gemm_request *request, access_span *spans);

/* gemm_epilogue.c: submits a GEMM with as much of the epilogue as it can take, and clears that part. */
peri_status gemm_submit_with(device *on, gemm_request *request, access_span *spans, perix_epilogue *epilogue);

#endif
