/* The LU decomposition with partial pivoting, and the determinant from it. A singular matrix has both. */
#include "base/runtime.h"
#include "ops/linalg/binding.h"
#include "ops/linalg/solver_call.h"
#include "schedule/assign.h"

static const char FAILED[] = "could not be decomposed";

/* Begins the call, and leaves getrf's results in `factors` and `pivots`. */
static peri_status factor(solver_call *solver, peri_array *factors, peri_array *pivots, const peri_array *a) {
  solver_request request = {.kind = SOLVER_LU, .m = matrix_rows(a), .n = matrix_columns(a)};
  TRY(matrix_check_elements(request.m, request.n));
  TRY(solver_begin(solver, a->_storage->device, a->_dtype, a));
  solver->info_is_flagged = true; /* It only tells of a zero pivot. */
  TRY(solver_plan(solver, &request));
  TRY(solver_alloc_matrices(solver, pivots, PERI_INT32, a, linalg_min(request.m, request.n), 1));
  TRY(solver_load(solver, factors, a));
  TRY(solver_submit(solver, "lu", &request, SOLVER_ARRAYS(factors, NULL, NULL, pivots)));
  return solver_screen(solver, factors, 0, MATRIX_OVERFLOW);
}

/* Adds one triangle of the factors to the results. It is stored transposed, and so row-major, which is why the screen's
 * `changes` name the other triangle. */
static peri_status add_triangle(solver_call *solver, const peri_array *factors, int64_t rows, int64_t columns,
                                unsigned changes) {
  const peri_array part = matrix_top_left(factors, rows, columns);
  peri_array triangle;
  TRY(solver_alloc(solver, &triangle, solver->dtype, part._rank, part._shape));
  TRY(array_copy(&triangle, &part));
  const peri_array stored = matrix_transposed(&triangle);
  TRY(solver_screen(solver, &stored, changes, MATRIX_NO_ERROR));
  return solver_add_result(solver, &triangle);
}

static peri_status lu(solver_call *solver, const peri_array *a) {
  TRY(matrix_check(a, 2));
  const int64_t inner = linalg_min(matrix_rows(a), matrix_columns(a));
  peri_array factors;
  peri_array pivots;
  peri_array rows;
  TRY(factor(solver, &factors, &pivots, a));
  TRY(solver_alloc(solver, &rows, PERI_INT64, a->_rank - 1, a->_shape));
  TRY(solver_unpack(solver, UNPACK_PERMUTATION, SOLVER_ARRAYS(&factors, &pivots, &rows), array_count(&rows)));
  TRY(solver_add_result(solver, &rows));
  TRY(add_triangle(solver, &factors, matrix_rows(a), inner, SCREEN_UPPER | SCREEN_UNIT));
  TRY(add_triangle(solver, &factors, inner, matrix_columns(a), SCREEN_LOWER));
  return solver_check_results(solver, FAILED);
}

static peri_status det(solver_call *solver, const peri_array *a, bool as_logarithm) {
  TRY(matrix_check_square(a));
  peri_array factors;
  peri_array pivots;
  peri_array value;
  peri_array logarithm;
  TRY(factor(solver, &factors, &pivots, a));
  TRY(solver_alloc(solver, &value, solver->dtype, a->_rank - 2, a->_shape));
  if (as_logarithm) TRY(solver_alloc(solver, &logarithm, dtype_real(solver->dtype), a->_rank - 2, a->_shape));
  TRY(solver_unpack(solver, UNPACK_DETERMINANT,
                    SOLVER_ARRAYS(&factors, &pivots, &value, as_logarithm ? &logarithm : NULL), array_count(&value)));
  TRY(solver_add_result(solver, &value));
  if (as_logarithm) TRY(solver_add_result(solver, &logarithm));
  return solver_check_results(solver, FAILED);
}

peri_status perix_lu(peri_array *rows, peri_array *l, peri_array *u, const peri_array *a) {
  solver_call solver = {0};
  peri_array *const out[] = {rows, l, u};
  return LOCKED(solver_end(&solver, lu(&solver, a), out));
}

peri_status perix_det(peri_array *out, peri_array *logarithm, const peri_array *a) {
  solver_call solver = {0};
  peri_array *const results[] = {out, logarithm};
  return LOCKED(solver_end(&solver, det(&solver, a, logarithm != NULL), results));
}
