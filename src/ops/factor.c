/* solve, inv, cholesky, qr, eigh and svd, with NumPy's shapes and conventions. */
#include "array/assign.h"
#include "base/runtime.h"
#include "ops/factoring.h"
#include "ops/linalg_binding.h"
#include "ops/select.h"

#include <limits.h>

/* Past these, the libraries' own sums of workspace sizes overflow an int. */
enum { MOST_EIGH_ROWS = 32000, MOST_SINGULAR_VALUES = 16384 };

static const char NO_CONVERGENCE[] = "could not be decomposed: the method did not converge, or a value overflowed";

/* A constant for factoring_call. */
#define ARRAYS(...) ((const peri_array *const[4]){__VA_ARGS__})

static peri_status check_square(const peri_array *a) {
  TRY(matrix_check(a, 2));
  if (matrix_rows(a) == matrix_columns(a)) return PERI_OK;
  return FAIL(PERI_INVALID, "expected a square matrix, got shape %s", phrase_shape(a->_rank, a->_shape).chars);
}

static peri_status check_elements(int64_t rows, int64_t columns) {
  if (columns == 0 || rows <= INT_MAX / columns) return PERI_OK;
  return FAIL(PERI_INVALID, "this needs a matrix of shape %s, and the limit is 2^31 - 1 elements",
              phrase_shape(2, (const int64_t[]){rows, columns}).chars);
}

static peri_array corner(const peri_array *self, int64_t rows, int64_t columns) {
  peri_array view = *self;
  view._shape[view._rank - 2] = rows;
  view._shape[view._rank - 1] = columns;
  return view;
}

static peri_status give_vector(factoring *job, const peri_array *column) {
  peri_array vector = *column;
  matrix_drop(&vector, vector._rank - 1);
  return factoring_give(job, &vector);
}

static peri_status solve(factoring *job, const peri_array *a, const peri_array *b) {
  TRY(check_square(a));
  const int64_t n = matrix_rows(a);
  peri_array sides = *a;
  if (b) {
    TRY(matrix_check(b, 1));
    TRY(select_check_pair(a, b));
    sides = b->_rank == 1 ? matrix_from_vector(b) : *b;
    if (matrix_rows(&sides) != n)
      return FAIL(PERI_INVALID, "a matrix of shape %s does not fit a right-hand side of shape %s",
                  phrase_shape(a->_rank, a->_shape).chars, phrase_shape(b->_rank, b->_shape).chars);
  }
  peri_array whole = {0};
  TRY(matrix_broadcast(&whole, a, &sides, n, n));
  /* One matrix is factored once, and takes the whole batch's right-hand sides as its own. */
  const bool once = matrix_count(a) == 1;
  TRY(factoring_begin(job, a->_storage->device, dtype_promote(a->_dtype, sides._dtype), once ? a : &whole));
  peri_array factors;
  peri_array x;
  TRY(factoring_make(job, &x, job->dtype, &whole, n, matrix_columns(&sides)));
  if (array_count(&x) > 0) {
    factor_request request = {.kind = FACTOR_SOLVE, .m = n, .n = n};
    request.columns = once ? array_count(&x) / n : matrix_columns(&x);
    if (request.columns > INT_MAX) return FAIL(PERI_INVALID, "there must be fewer than 2^31 right-hand sides");
    TRY(factoring_plan(job, &request));
    TRY(factoring_load(job, &factors, a, 0));
    TRY(b ? array_copy(&x, &sides) : factoring_screen(job, &x, SCREEN_IDENTITY, MARK_NOTHING));
    TRY(factoring_call(job, b ? "solve" : "inv", &request, ARRAYS(&factors, &x)));
    /* Dividing by an infinite pivot gives a finite, wrong solution. */
    TRY(factoring_screen(job, &factors, 0, MARK_OVERFLOW));
  }
  TRY(b && b->_rank == 1 ? give_vector(job, &x) : factoring_give(job, &x));
  return array_count(&x) > 0 ? factoring_judge(job, "is singular") : PERI_OK;
}

static peri_status cholesky(factoring *job, const peri_array *a) {
  TRY(check_square(a));
  TRY(factoring_begin(job, a->_storage->device, a->_dtype, a));
  factor_request request = {.kind = FACTOR_CHOLESKY, .m = matrix_rows(a), .n = matrix_rows(a)};
  peri_array lower;
  TRY(factoring_load(job, &lower, a, SCREEN_LOWER | SCREEN_REAL_DIAGONAL));
  TRY(factoring_plan(job, &request));
  TRY(factoring_call(job, "cholesky", &request, ARRAYS(&lower)));
  /* A library may use the other triangle as a workspace, and may take a pivot that is NaN for a positive one. */
  TRY(factoring_screen(job, &lower, SCREEN_LOWER, MARK_BAD_RESULT));
  TRY(factoring_give(job, &lower));
  return factoring_judge(job, "is not positive definite");
}

static peri_status qr(factoring *job, const peri_array *a, bool complete) {
  TRY(matrix_check(a, 2));
  const int64_t m = matrix_rows(a);
  const int64_t n = matrix_columns(a);
  const int64_t inner = complete ? m : linalg_least(m, n);
  TRY(check_elements(m, linalg_most(n, inner)));
  TRY(factoring_begin(job, a->_storage->device, a->_dtype, a));
  peri_array room;
  peri_array scales;
  peri_array r_transposed;
  TRY(factoring_make(job, &room, job->dtype, a, m, linalg_most(n, inner)));
  TRY(factoring_make(job, &scales, job->dtype, a, linalg_least(m, n), 1));
  TRY(factoring_make(job, &r_transposed, job->dtype, a, n, inner));
  if (inner > n) TRY(factoring_screen(job, &room, SCREEN_IDENTITY, MARK_NOTHING));
  const peri_array given = corner(&room, m, n);
  TRY(array_copy(&given, a));
  if (n > 0) TRY(factoring_screen(job, &room, 0, MARK_BAD_INPUT));

  factor_request reflect = {.kind = FACTOR_QR, .m = m, .n = n, .columns = inner};
  TRY(factoring_plan(job, &reflect));
  TRY(factoring_call(job, "qr", &reflect, ARRAYS(&room, NULL, NULL, &scales)));
  const peri_array top = corner(&room, inner, n);
  const peri_array r = matrix_transposed(&r_transposed);
  TRY(array_copy(&r, &top));
  TRY(factoring_screen(job, &r_transposed, SCREEN_LOWER, MARK_OVERFLOW));

  factor_request expand = {.kind = FACTOR_Q, .m = m, .n = n, .columns = inner};
  TRY(factoring_plan(job, &expand));
  TRY(factoring_call(job, "qr", &expand, ARRAYS(&room, NULL, NULL, &scales)));
  const peri_array q = corner(&room, m, inner);
  TRY(factoring_give(job, &q));
  TRY(factoring_give(job, &r));
  return factoring_judge(job, "could not be decomposed");
}

static peri_status eigh(factoring *job, const peri_array *a) {
  TRY(check_square(a));
  const int64_t n = matrix_rows(a);
  if (n > MOST_EIGH_ROWS) return FAIL(PERI_INVALID, "the matrix may have at most %d rows", MOST_EIGH_ROWS);
  TRY(factoring_begin(job, a->_storage->device, a->_dtype, a));
  factor_request request = {.kind = FACTOR_EIGH, .m = n, .n = n};
  peri_array vectors;
  peri_array values;
  TRY(factoring_plan(job, &request));
  TRY(factoring_make(job, &values, dtype_real(job->dtype), a, n, 1));
  TRY(factoring_load(job, &vectors, a, SCREEN_LOWER | SCREEN_REAL_DIAGONAL));
  TRY(factoring_call(job, "eigh", &request, ARRAYS(&vectors, NULL, NULL, &values)));
  TRY(factoring_screen(job, &values, 0, MARK_BAD_RESULT));
  TRY(give_vector(job, &values));
  TRY(factoring_give(job, &vectors));
  return factoring_judge(job, NO_CONVERGENCE);
}

/* The libraries want a tall matrix. Of any other this factors the transpose, and transposes what comes of it. */
static peri_status svd(factoring *job, const peri_array *a, bool full, bool careful) {
  TRY(matrix_check(a, 2));
  const bool turned = matrix_rows(a) <= matrix_columns(a);
  const peri_array tall = turned ? matrix_transposed(a) : *a;
  const int64_t m = matrix_rows(&tall);
  const int64_t n = matrix_columns(&tall);
  const int64_t wanted = full ? m : n;
  TRY(check_elements(m, wanted));
  if (n > MOST_SINGULAR_VALUES)
    return FAIL(PERI_INVALID, "the matrix may have at most %d singular values", MOST_SINGULAR_VALUES);
  TRY(factoring_begin(job, a->_storage->device, a->_dtype, a));
  factor_request request = {.kind = FACTOR_SVD, .m = m, .n = n, .columns = wanted, .careful = careful};
  peri_array spent;
  peri_array x;
  peri_array y;
  peri_array values;
  TRY(factoring_plan(job, &request));
  TRY(factoring_make(job, &x, job->dtype, a, m, request.columns));
  TRY(factoring_make(job, &y, job->dtype, a, n, n));
  TRY(factoring_make(job, &values, dtype_real(job->dtype), a, n, 1));
  TRY(factoring_load(job, &spent, &tall, 0));
  TRY(factoring_call(job, "svd", &request, ARRAYS(&spent, &x, &y, &values)));
  TRY(factoring_screen(job, &values, 0, MARK_BAD_RESULT));
  TRY(n == 0 ? factoring_screen(job, &x, SCREEN_IDENTITY, MARK_NOTHING)
             : factoring_screen(job, &x, 0, MARK_BAD_RESULT));
  if (!request.adjoint && dtype_is_complex(job->dtype)) TRY(factoring_screen(job, &y, SCREEN_CONJUGATE, MARK_NOTHING));
  const peri_array left = corner(&x, m, wanted);
  const peri_array right = request.adjoint ? y : matrix_transposed(&y);
  const peri_array u = turned ? matrix_transposed(&right) : left;
  const peri_array vh = turned ? matrix_transposed(&left) : right;
  TRY(factoring_give(job, &u));
  TRY(give_vector(job, &values));
  TRY(factoring_give(job, &vh));
  return factoring_judge(job, NO_CONVERGENCE);
}

static peri_status svd_twice(peri_array *const *out, const peri_array *a, bool full) {
  factoring quick = {0};
  const peri_status status = factoring_end(&quick, svd(&quick, a, full, false), out);
  if (!quick.unsolved) return status;
  factoring careful = {0};
  return factoring_end(&careful, svd(&careful, a, full, true), out);
}

peri_status perix_solve(peri_array *out, const peri_array *a, const peri_array *b) {
  factoring job = {0};
  return LOCKED(factoring_end(&job, solve(&job, a, b), &out));
}

peri_status perix_cholesky(peri_array *out, const peri_array *a) {
  factoring job = {0};
  return LOCKED(factoring_end(&job, cholesky(&job, a), &out));
}

peri_status perix_qr(peri_array *q, peri_array *r, const peri_array *a, bool complete) {
  factoring job = {0};
  peri_array *const out[] = {q, r};
  return LOCKED(factoring_end(&job, qr(&job, a, complete), out));
}

peri_status perix_eigh(peri_array *values, peri_array *vectors, const peri_array *a) {
  factoring job = {0};
  peri_array *const out[] = {values, vectors};
  return LOCKED(factoring_end(&job, eigh(&job, a), out));
}

peri_status perix_svd(peri_array *u, peri_array *s, peri_array *vh, const peri_array *a, bool full) {
  peri_array *const out[] = {u, s, vh};
  return LOCKED(svd_twice(out, a, full));
}
