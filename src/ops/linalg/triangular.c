/* solve_triangular, by the library's forward or back substitution. */
#include "base/runtime.h"
#include "ops/linalg/binding.h"
#include "ops/linalg/solver_call.h"
#include "schedule/assign.h"

static peri_status substitute(solver_call *solver, const peri_array *x, const peri_array *a, bool lower,
                              bool unit_diagonal) {
  const int64_t n = matrix_rows(a);
  solver_request request = {.kind = SOLVER_TRIANGULAR,
                            .m = n,
                            .n = n,
                            .columns = array_count(x) / n / matrix_count(&solver->batch),
                            .upper = !lower};
  if (request.columns > GEMM_MAX_EXTENT)
    return FAIL(PERI_INVALID, "there may be at most %d right-hand sides", GEMM_MAX_EXTENT);
  peri_array triangle;
  TRY(solver_plan(solver, &request));
  TRY(solver_alloc_matrices(solver, &triangle, solver->dtype, &solver->batch, n, n));
  TRY(array_copy(&triangle, a));
  const unsigned changes = (lower ? SCREEN_LOWER : SCREEN_UPPER) | (unit_diagonal ? SCREEN_UNIT : SCREEN_PIVOTS);
  TRY(solver_screen(solver, &triangle, changes, MATRIX_BAD_INPUT));
  return solver_submit(solver, "solve_triangular", &request, SOLVER_ARRAYS(&triangle, x));
}

static peri_status solve(solver_call *solver, const peri_array *a, const peri_array *b, bool lower,
                         bool unit_diagonal) {
  peri_array rhs;
  peri_array whole = {0};
  peri_array x;
  TRY(matrix_check_system(&rhs, &whole, a, b));
  /* For a single matrix, the right-hand sides of the whole batch lie side by side, and are solved together. */
  TRY(solver_begin(solver, a->_storage->device, dtype_promote(a->_dtype, b->_dtype),
                   matrix_count(a) == 1 ? a : &whole));
  solver->info_is_flagged = true;
  TRY(solver_alloc_matrices(solver, &x, solver->dtype, &whole, matrix_rows(&rhs), matrix_columns(&rhs)));
  TRY(array_copy(&x, &rhs));
  if (array_count(&x) > 0) TRY(substitute(solver, &x, a, lower, unit_diagonal));
  TRY(b->_rank == 1 ? solver_add_vector_result(solver, &x) : solver_add_result(solver, &x));
  return solver_check_results(solver, "is singular: it has a zero on its diagonal");
}

peri_status perix_solve_triangular(peri_array *out, const peri_array *a, const peri_array *b, bool lower,
                                   bool unit_diagonal) {
  solver_call solver = {0};
  return LOCKED(solver_end(&solver, solve(&solver, a, b, lower, unit_diagonal), &out));
}
