/* The steps that solve, inv and every decomposition share: copy the matrices in, screen them, call cuSOLVER or LAPACK,
 * and check the results. To screen is to run a kernel that replaces NaN and infinity with 0 and sets an error flag for
 * the matrix.
 *
 * A solver_call owns the arrays that it allocates, so a step that fails can simply return. Its matrices are stored
 * column-major, and are handled as views with the shape that the user would see. */
#ifndef PERI_OPS_LINALG_SOLVER_CALL_H
#define PERI_OPS_LINALG_SOLVER_CALL_H

#include "ops/linalg/batch.h"
#include "perigee/detail/linalg/args.h"

enum { SOLVER_MAX_ARRAYS = 10, SOLVER_MAX_RESULTS = 3 };

typedef struct solver_call {
  device *device;
  peri_dtype dtype;     /* The dtype that the library computes in. */
  peri_array batch;     /* Has no storage. It records the batch's shape and the results' dtype. */
  peri_array info;      /* The library's status for each matrix, which is 0 for success. */
  peri_array report;    /* In host memory: each matrix's error flags, and then a copy of `info`. */
  bool info_is_flagged; /* The error flags tell of every failure, so the report needs no copy of `info`. */
  peri_storage *owned[SOLVER_MAX_ARRAYS];
  int owned_count;
  peri_array results[SOLVER_MAX_RESULTS];
  int result_count;
  bool solver_failed; /* The call failed because the library could not decompose a finite matrix. */
} solver_call;

/* Begins a call on a batch with the shape of `like`. `self` starts as {0}, and needs solver_end even after a
 * failure. */
peri_status solver_begin(solver_call *self, device *on, peri_dtype dtype, const peri_array *like);
/* Gives the results to `out` if the status is PERI_OK, and releases everything else. */
peri_status solver_end(solver_call *self, peri_status status, peri_array *const *out);

/* Allocates a row-major array. */
peri_status solver_alloc(solver_call *self, peri_array *out, peri_dtype dtype, int rank, const int64_t *shape);
/* Allocates column-major matrices with the batch shape of `like`. */
peri_status solver_alloc_matrices(solver_call *self, peri_array *out, peri_dtype dtype, const peri_array *like,
                                  int64_t rows, int64_t columns);
/* Copies `source` into new matrices with the call's batch shape and dtype, and screens them. */
peri_status solver_load(solver_call *self, peri_array *out, const peri_array *source);
/* As solver_load, but also flags a matrix that is clearly not symmetric or Hermitian. A positive `definite` matrix has
 * its largest element on the diagonal, which saves a pass to find it. */
peri_status solver_load_symmetric(solver_call *self, peri_array *out, const peri_array *source, bool definite);
/* Screens the whole of an array that this call allocated, and applies the SCREEN_ `changes` to it in place. With
 * MATRIX_NO_ERROR, NaN and infinity are left alone. */
peri_status solver_screen(solver_call *self, const peri_array *matrices, unsigned changes, MatrixError nonfinite_error);

/* Has the back end complete the request, and adopts the dtype that it chose. If the matrices or the batch are empty,
 * this and solver_submit do nothing. */
peri_status solver_plan(solver_call *self, solver_request *request);
/* Queues the library's routine. The arrays are the request's `a`, `x`, `y` and `values`, and any may be NULL. */
peri_status solver_submit(solver_call *self, const char *name, solver_request *request,
                          const peri_array *const arrays[4]);
#define SOLVER_ARRAYS(...) ((const peri_array *const[4]){__VA_ARGS__})

/* The kernels of detail/linalg/unpack.cuh. */
typedef enum solver_unpacking { UNPACK_PERMUTATION, UNPACK_DETERMINANT, UNPACK_EIGENPAIRS } solver_unpacking;
/* unpack.c: runs one with `count` threads. The arrays are UnpackArgs' `matrices`, `values` and `results`. */
peri_status solver_unpack(solver_call *self, solver_unpacking which, const peri_array *const arrays[4], int64_t count);

/* Adds a row-major copy of the view, or the view itself if it is that already, to the results. */
peri_status solver_add_result(solver_call *self, const peri_array *view);
/* As solver_add_result, for matrices of one column, which become vectors. */
peri_status solver_add_vector_result(solver_call *self, const peri_array *column);
/* Waits for the device, and fails if any matrix did. `problem` ends the message for a matrix that the library failed
 * on, as in "is singular". */
peri_status solver_check_results(solver_call *self, const char *problem);

#endif
