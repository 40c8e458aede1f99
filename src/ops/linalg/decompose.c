/* The matrix decompositions cholesky, qr, eigh, eig and svd, with NumPy's shapes and conventions. */
#include "base/runtime.h"
#include "ops/linalg/binding.h"
#include "ops/linalg/solver_call.h"
#include "schedule/assign.h"

/* Above these sizes, the libraries overflow an int when they compute the size of their workspace. */
enum { MAX_EIGH_ROWS = 32000, MAX_SINGULAR_VALUES = 16384 };

static const char NO_CONVERGENCE[] = "could not be decomposed: the method did not converge, or a value overflowed";

static peri_status cholesky(solver_call *solver, const peri_array *a) {
  TRY(matrix_check_square(a));
  TRY(solver_begin(solver, a->_storage->device, a->_dtype, a));
  solver_request request = {.kind = SOLVER_CHOLESKY, .m = matrix_rows(a), .n = matrix_rows(a)};
  peri_array lower;
  TRY(solver_load_symmetric(solver, &lower, a, true));
  TRY(solver_plan(solver, &request));
  TRY(solver_submit(solver, "cholesky", &request, SOLVER_ARRAYS(&lower)));
  /* A library may leave scratch values in the upper triangle, and may mistake a NaN pivot for a positive one. */
  TRY(solver_screen(solver, &lower, SCREEN_LOWER, MATRIX_BAD_RESULT));
  TRY(solver_add_result(solver, &lower));
  return solver_check_results(solver, "is not positive definite");
}

/* Computes R = Q^H A for a wide matrix A. The result is stored transposed, so the GEMM is R^T = A^T conj(Q). */
static peri_status compute_wide_r(solver_call *solver, const peri_array *r_transposed, const peri_array *q,
                                  const peri_array *whole) {
  const int64_t m = matrix_rows(whole);
  const int64_t n = matrix_columns(whole);
  const bool complex = dtype_is_complex(solver->dtype);
  const gemm_request gemm = {.dtype = solver->dtype,
                             .batch = matrix_count(whole),
                             .m = n,
                             .n = m,
                             .k = m,
                             .a = {array_data(whole), m, m * n, true},
                             .b = {array_data(q), m, m * m, false},
                             .c = {array_data(r_transposed), n, m * n, false},
                             .scale = linalg_scalar_of(solver->dtype, 1)};
  access_span spans[4] = {access_of(whole, false), access_of(q, false), access_of(r_transposed, true)};
  if (complex) TRY(solver_screen(solver, q, SCREEN_CONJUGATE, MATRIX_NO_ERROR));
  TRY(gemm_submit(solver->device, &gemm, spans));
  return complex ? solver_screen(solver, q, SCREEN_CONJUGATE, MATRIX_NO_ERROR) : PERI_OK;
}

/* Householder QR: geqrf leaves R and the reflectors in `factors`, and orgqr then forms Q from the reflectors.
 *
 * The libraries' workspaces grow with the number of columns, however few the rows: cuSOLVER's by 4 KiB a column, and
 * LAPACK's until its length overflows. So a wide matrix is cut to its leading square, which has the same Q, and R is
 * then found by a GEMM. */
static peri_status qr(solver_call *solver, const peri_array *a, bool complete, bool only_r) {
  TRY(matrix_check(a, 2));
  const int64_t m = matrix_rows(a);
  const int64_t inner = complete ? m : linalg_min(m, matrix_columns(a));
  TRY(matrix_check_elements(m, linalg_max(matrix_columns(a), inner)));
  TRY(solver_begin(solver, a->_storage->device, a->_dtype, a));
  const bool wide = array_count(a) > 0 && matrix_columns(a) >= 2 * m;
  const int64_t n = wide ? m : matrix_columns(a);
  peri_array whole = *a;
  peri_array factors;
  peri_array tau;
  peri_array r_transposed;
  TRY(solver_alloc_matrices(solver, &factors, solver->dtype, a, m, linalg_max(n, inner)));
  TRY(solver_alloc_matrices(solver, &tau, solver->dtype, a, linalg_min(m, n), 1));
  TRY(solver_alloc_matrices(solver, &r_transposed, solver->dtype, a, matrix_columns(a), inner));
  if (wide) TRY(solver_load(solver, &whole, a));
  if (inner > n) TRY(solver_screen(solver, &factors, SCREEN_IDENTITY, MATRIX_NO_ERROR));
  const peri_array input = matrix_top_left(&factors, m, n);
  const peri_array leading = matrix_top_left(&whole, m, n);
  TRY(array_copy(&input, &leading));
  if (n > 0 && !wide) TRY(solver_screen(solver, &factors, 0, MATRIX_BAD_INPUT));

  solver_request geqrf = {.kind = SOLVER_QR, .m = m, .n = n, .columns = inner};
  TRY(solver_plan(solver, &geqrf));
  TRY(solver_submit(solver, "qr", &geqrf, SOLVER_ARRAYS(&factors, NULL, NULL, &tau)));
  const peri_array top = matrix_top_left(&factors, inner, n);
  const peri_array r = matrix_transposed(&r_transposed);
  if (!wide) TRY(array_copy(&r, &top));

  solver_request orgqr = {.kind = SOLVER_FORM_Q, .m = m, .n = n, .columns = inner};
  if (wide || !only_r) {
    TRY(solver_plan(solver, &orgqr));
    TRY(solver_submit(solver, "qr", &orgqr, SOLVER_ARRAYS(&factors, NULL, NULL, &tau)));
  }
  if (wide) TRY(compute_wide_r(solver, &r_transposed, &factors, &whole));
  TRY(solver_screen(solver, &r_transposed, SCREEN_LOWER, MATRIX_OVERFLOW));
  const peri_array q = matrix_top_left(&factors, m, inner);
  if (!only_r) TRY(solver_add_result(solver, &q));
  TRY(solver_add_result(solver, &r));
  return solver_check_results(solver, "could not be decomposed");
}

static peri_status eigh(solver_call *solver, const peri_array *a, bool values_only) {
  TRY(matrix_check_square(a));
  const int64_t n = matrix_rows(a);
  if (n > MAX_EIGH_ROWS) return FAIL(PERI_INVALID, "the matrix may have at most %d rows", MAX_EIGH_ROWS);
  TRY(solver_begin(solver, a->_storage->device, a->_dtype, a));
  solver_request request = {.kind = SOLVER_EIGH, .m = n, .n = n, .values_only = values_only};
  peri_array vectors;
  peri_array values;
  TRY(solver_plan(solver, &request));
  TRY(solver_alloc_matrices(solver, &values, dtype_real(solver->dtype), a, n, 1));
  TRY(solver_load_symmetric(solver, &vectors, a, false));
  TRY(solver_submit(solver, "eigh", &request, SOLVER_ARRAYS(&vectors, NULL, NULL, &values)));
  TRY(solver_screen(solver, &values, 0, MATRIX_BAD_RESULT));
  TRY(solver_add_vector_result(solver, &values));
  if (!values_only) TRY(solver_add_result(solver, &vectors));
  return solver_check_results(solver, NO_CONVERGENCE);
}

/* Replaces geev's results for a real matrix with complex arrays. */
static peri_status unpack_pairs(solver_call *solver, peri_array *values, peri_array *vectors) {
  const peri_array parts = *values;
  const peri_array packed = *vectors;
  const int64_t n = matrix_rows(&parts);
  const bool has_vectors = matrix_columns(&packed) > 0;
  solver->batch._dtype = solver->dtype == PERI_FLOAT32 ? PERI_COMPLEX64 : PERI_COMPLEX128;
  TRY(solver_alloc_matrices(solver, values, solver->batch._dtype, &parts, n, 1));
  TRY(solver_alloc(solver, vectors, solver->batch._dtype, packed._rank, packed._shape));
  return solver_unpack(solver, UNPACK_EIGENPAIRS, SOLVER_ARRAYS(&packed, &parts, values, has_vectors ? vectors : NULL),
                       array_count(values) * (has_vectors ? n : 1));
}

/* A real matrix stays real for the library, so that its eigenvalues are exactly real or exactly conjugate. */
static peri_status eig(solver_call *solver, const peri_array *a, bool values_only) {
  TRY(matrix_check_square(a));
  const int64_t n = matrix_rows(a);
  TRY(matrix_check_elements(n, n));
  TRY(solver_begin(solver, a->_storage->device, a->_dtype, a));
  const bool is_real = !dtype_is_complex(solver->dtype);
  solver_request request = {.kind = SOLVER_EIG, .m = n, .n = n, .values_only = values_only};
  peri_array input;
  peri_array vectors;
  peri_array values;
  TRY(solver_plan(solver, &request));
  TRY(solver_alloc_matrices(solver, &values, solver->dtype, a, n, is_real ? 2 : 1));
  TRY(solver_alloc_matrices(solver, &vectors, solver->dtype, a, n, values_only ? 0 : n));
  TRY(solver_load(solver, &input, a));
  TRY(solver_submit(solver, "eig", &request, SOLVER_ARRAYS(&input, NULL, values_only ? NULL : &vectors, &values)));
  TRY(solver_screen(solver, &values, 0, MATRIX_BAD_RESULT));
  TRY(solver_screen(solver, &vectors, 0, MATRIX_BAD_RESULT));
  if (is_real) TRY(unpack_pairs(solver, &values, &vectors));
  TRY(solver_add_vector_result(solver, &values));
  if (!values_only) TRY(solver_add_result(solver, &vectors));
  return solver_check_results(solver, NO_CONVERGENCE);
}

/* If the library worked in a higher precision than the results have, converts the singular values to the results'
 * precision. That can overflow, so it comes before they are screened. */
static peri_status narrow_values(solver_call *solver, peri_array *values) {
  const peri_array wide = *values;
  const peri_dtype dtype = dtype_real(solver->batch._dtype);
  if (wide._dtype == dtype) return PERI_OK;
  TRY(solver_alloc_matrices(solver, values, dtype, &wide, matrix_rows(&wide), 1));
  return array_copy(values, &wide);
}

/* The libraries need a tall matrix. For any other, this decomposes the transpose, and then swaps and transposes U and
 * V^H. */
static peri_status svd(solver_call *solver, const peri_array *a, bool full, bool values_only, bool robust) {
  TRY(matrix_check(a, 2));
  const bool transposed = matrix_rows(a) <= matrix_columns(a);
  const peri_array tall = transposed ? matrix_transposed(a) : *a;
  const int64_t m = matrix_rows(&tall);
  const int64_t n = matrix_columns(&tall);
  const int64_t x_columns = full ? m : n;
  TRY(matrix_check_elements(m, x_columns));
  if (n > MAX_SINGULAR_VALUES)
    return FAIL(PERI_INVALID, "the matrix may have at most %d singular values", MAX_SINGULAR_VALUES);
  TRY(solver_begin(solver, a->_storage->device, a->_dtype, a));
  solver_request request = {
      .kind = SOLVER_SVD, .m = m, .n = n, .columns = x_columns, .robust = robust, .values_only = values_only};
  peri_array input;
  peri_array x;
  peri_array y;
  peri_array values;
  TRY(solver_plan(solver, &request));
  TRY(solver_alloc_matrices(solver, &x, solver->dtype, a, m, request.columns));
  TRY(solver_alloc_matrices(solver, &y, solver->dtype, a, n, n));
  TRY(solver_alloc_matrices(solver, &values, dtype_real(solver->dtype), a, n, 1));
  TRY(solver_load(solver, &input, &tall));
  TRY(solver_submit(solver, "svd", &request, SOLVER_ARRAYS(&input, &x, &y, &values)));
  TRY(narrow_values(solver, &values));
  TRY(solver_screen(solver, &values, 0, MATRIX_BAD_RESULT));
  if (values_only) {
    TRY(solver_add_vector_result(solver, &values));
    return solver_check_results(solver, NO_CONVERGENCE);
  }
  TRY(n == 0 ? solver_screen(solver, &x, SCREEN_IDENTITY, MATRIX_NO_ERROR)
             : solver_screen(solver, &x, 0, MATRIX_BAD_RESULT));
  if (!request.stores_adjoint && dtype_is_complex(solver->dtype))
    TRY(solver_screen(solver, &y, SCREEN_CONJUGATE, MATRIX_NO_ERROR));
  const peri_array left = matrix_top_left(&x, m, x_columns);
  const peri_array right = request.stores_adjoint ? y : matrix_transposed(&y);
  const peri_array u = transposed ? matrix_transposed(&right) : left;
  const peri_array vh = transposed ? matrix_transposed(&left) : right;
  TRY(solver_add_result(solver, &u));
  TRY(solver_add_vector_result(solver, &values));
  TRY(solver_add_result(solver, &vh));
  return solver_check_results(solver, NO_CONVERGENCE);
}

/* Tries the back end's fast method, and then its most reliable one if that fails. */
static peri_status svd_with_retry(peri_array *const *out, const peri_array *a, bool full, bool values_only) {
  solver_call fast = {0};
  const peri_status status = solver_end(&fast, svd(&fast, a, full, values_only, false), out);
  if (!fast.solver_failed) return status;
  solver_call robust = {0};
  return solver_end(&robust, svd(&robust, a, full, values_only, true), out);
}

peri_status perix_cholesky(peri_array *out, const peri_array *a) {
  solver_call solver = {0};
  return LOCKED(solver_end(&solver, cholesky(&solver, a), &out));
}

peri_status perix_qr(peri_array *q, peri_array *r, const peri_array *a, bool complete) {
  solver_call solver = {0};
  peri_array *const out[] = {q ? q : r, r};
  return LOCKED(solver_end(&solver, qr(&solver, a, complete, !q), out));
}

peri_status perix_eigh(peri_array *values, peri_array *vectors, const peri_array *a) {
  solver_call solver = {0};
  peri_array *const out[] = {values, vectors};
  return LOCKED(solver_end(&solver, eigh(&solver, a, !vectors), out));
}

peri_status perix_eig(peri_array *values, peri_array *vectors, const peri_array *a) {
  solver_call solver = {0};
  peri_array *const out[] = {values, vectors};
  return LOCKED(solver_end(&solver, eig(&solver, a, !vectors), out));
}

peri_status perix_svd(peri_array *u, peri_array *s, peri_array *vh, const peri_array *a, bool full) {
  peri_array *const out[] = {u ? u : s, s, vh};
  return LOCKED(svd_with_retry(out, a, full, !u));
}
