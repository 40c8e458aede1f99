/* GEMM and the solver routines on the CPU, from OpenBLAS and the LAPACK inside it. They run on the stream's thread. */
#include "backend/cpu/linalg.h"

#include "backend/cpu/openblas.h"
#include "backend/cpu/stream.h"
#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/error.h"

#include <limits.h>

static bool has_half_gemm(backend_device *device, peri_dtype dtype) {
  (void)device, (void)dtype;
  return false;
}

static peri_status plan_gemm(backend_device *device, gemm_request *p) {
  (void)device, (void)p;
  return openblas_load();
}

static void finish_floats(float *column, const float *bias, bool relu, int64_t count) {
  for (int64_t i = 0; bias && i < count; i++) column[i] += bias[i];
  for (int64_t i = 0; relu && i < count; i++) column[i] = column[i] > 0 ? column[i] : 0;
}

static void finish_doubles(double *column, const double *bias, bool relu, int64_t count) {
  for (int64_t i = 0; bias && i < count; i++) column[i] += bias[i];
  for (int64_t i = 0; relu && i < count; i++) column[i] = column[i] > 0 ? column[i] : 0;
}

static void run_epilogue(const gemm_request *p) {
  for (int64_t at = 0; at < p->n * p->c.ld; at += p->c.ld) {
    if (p->dtype == PERI_FLOAT64)
      finish_doubles((double *)p->c.data + at, (const double *)p->bias, p->relu, p->m);
    else
      finish_floats((float *)p->c.data + at, (const float *)p->bias, p->relu, p->m);
  }
}

static void run_gemm(const void *request) {
  const gemm_request *p = request;
  openblas_enter();
  for (int64_t i = 0, size = dtype_size(p->dtype); i < p->batch; i++)
    blas.gemm[linalg_type(p->dtype)](p->a.transposed ? "T" : "N", p->b.transposed ? "T" : "N", INT(p->m), INT(p->n),
                                     INT(p->k), &p->scale, p->a.data + i * p->a.batch_stride * size, INT(p->a.ld),
                                     p->b.data + i * p->b.batch_stride * size, INT(p->b.ld), linalg_beta(p),
                                     p->c.data + i * p->c.batch_stride * size, INT(p->c.ld), 1, 1);
  openblas_leave();
  if (p->bias || p->relu) run_epilogue(p);
}

static peri_status submit_gemm(backend_stream *stream, const void *request) {
  return cpu_stream_call(stream, run_gemm, request, sizeof(gemm_request));
}

/* The workspace holds LAPACK's rwork (reals), then iwork or the pivots (integers), and then work (elements). The first
 * two have the sizes that LAPACK documents. */
typedef struct scratch_sizes {
  int64_t reals;
  int64_t integers;
  int64_t bytes; /* The size of both together. */
} scratch_sizes;

static scratch_sizes scratch_for(const solver_request *f) {
  const int64_t n = f->n;
  scratch_sizes sizes = {0};
  if (f->kind == SOLVER_LU_SOLVE) sizes.integers = n;
  if (f->kind == SOLVER_EIGH) sizes = (scratch_sizes){.reals = 1 + 5 * n + 2 * n * n, .integers = 3 + 5 * n};
  if (f->kind == SOLVER_EIG) sizes.reals = 2 * n;
  /* LAPACK first reduces a matrix that is twice as tall as it is wide to a square one, by a QR decomposition. */
  if (f->kind == SOLVER_SVD)
    sizes =
        (scratch_sizes){.reals = n * linalg_max(5 * n + 7, f->m < 2 * n ? 2 * (f->m + n) + 1 : 0), .integers = 8 * n};
  if (f->values_only) sizes.reals = 7 * n; /* No routine needs more without vectors. */
  if (!dtype_is_complex(f->dtype)) sizes.reals = 0;
  enum { ALIGNMENT = 64 };
  const int64_t bytes = sizes.reals * dtype_size(dtype_real(f->dtype)) + sizes.integers * (int64_t)sizeof(int);
  sizes.bytes = ceil_div(bytes, ALIGNMENT) * ALIGNMENT;
  return sizes;
}

/* Calls LAPACK on one matrix. A `length` of -1 is a workspace query, which only writes the best length to `work`. */
static void run_one(const solver_request *f, void *reals, void *integers, void *work, int length) {
  const int type = linalg_type(f->dtype);
  const int wide = dtype_real(f->dtype) == PERI_FLOAT64;
  const bool complex = dtype_is_complex(f->dtype);
  const scratch_sizes sizes = scratch_for(f);
  const int *m = INT(f->m);
  const int *n = INT(f->n);
  const char *job = f->values_only ? "N" : f->columns == f->m ? "A" : "S";
  const char *vectors = f->values_only ? "N" : "V";
  int32_t *info = f->info;
  if (f->kind == SOLVER_LU_SOLVE)
    blas.gesv[type](n, INT(f->columns), f->a, n, integers, f->x, n, info);
  else if (f->kind == SOLVER_LU)
    blas.getrf2[type](m, n, f->a, m, f->values, info);
  else if (f->kind == SOLVER_TRIANGULAR)
    blas.trsm[type]("L", f->upper ? "U" : "L", "N", "N", n, INT(f->columns), linalg_one(f->dtype), f->a, n, f->x, n, 1,
                    1, 1, 1);
  else if (f->kind == SOLVER_CHOLESKY)
    blas.potrf[type]("L", n, f->a, n, info, 1);
  else if (f->kind == SOLVER_QR)
    blas.geqrf[type](m, n, f->a, m, f->values, work, &length, info);
  else if (f->kind == SOLVER_FORM_Q)
    blas.orgqr[type](m, INT(f->columns), INT(linalg_min(*m, *n)), f->a, m, f->values, work, &length, info);
  else if (f->kind == SOLVER_EIGH && complex)
    blas.heevd[wide](vectors, "L", n, f->a, n, f->values, work, &length, reals, INT(sizes.reals), integers,
                     INT(sizes.integers), info, 1, 1);
  else if (f->kind == SOLVER_EIGH)
    blas.syevd[wide](vectors, "L", n, f->a, n, f->values, work, &length, integers, INT(sizes.integers), info, 1, 1);
  else if (f->kind == SOLVER_EIG && complex)
    blas.complex_geev[wide]("N", vectors, n, f->a, n, f->values, NULL, n, f->y, n, work, &length, reals, info, 1, 1);
  else if (f->kind == SOLVER_EIG)
    blas.geev[wide]("N", vectors, n, f->a, n, f->values,
                    length < 0 ? f->values : f->values + f->n * dtype_size(f->dtype), NULL, n, f->y, n, work, &length,
                    info, 1, 1);
  else if (f->robust && complex)
    blas.complex_gesvd[wide](job, job, m, n, f->a, m, f->values, f->x, m, f->y, n, work, &length, reals, info, 1, 1);
  else if (f->robust)
    blas.gesvd[wide](job, job, m, n, f->a, m, f->values, f->x, m, f->y, n, work, &length, info, 1, 1);
  else if (complex)
    blas.complex_gesdd[wide](job, m, n, f->a, m, f->values, f->x, m, f->y, n, work, &length, reals, integers, info, 1);
  else
    blas.gesdd[wide](job, m, n, f->a, m, f->values, f->x, m, f->y, n, work, &length, integers, info, 1);
}

static double query_work_length(solver_request query) {
  const solver_kind kind = query.kind;
  if (kind == SOLVER_LU_SOLVE || kind == SOLVER_LU || kind == SOLVER_TRIANGULAR || kind == SOLVER_CHOLESKY) return 0;
  union {
    float narrow[2];
    double wide[2];
  } best = {0}, unused = {0};
  int32_t info = 0;
  query.a = query.x = query.y = query.values = (char *)&unused;
  query.info = &info;
  run_one(&query, &unused, &unused, &best, -1);
  /* LAPACK returns the length as a floating-point number, and float32 may have rounded it down. */
  return dtype_real(query.dtype) == PERI_FLOAT64 ? best.wide[0] : best.narrow[0] * (1.0 + FLT_EPSILON);
}

static peri_status plan_solver(backend_device *device, solver_request *f) {
  (void)device;
  TRY(openblas_load());
  const scratch_sizes sizes = scratch_for(f);
  const double length = query_work_length(*f);
  /* To choose its method, gesvd adds m * n to a workspace length, and the sum must fit in an int. */
  const double max_length = INT_MAX - (f->robust ? (double)(f->m * f->n) : 0);
  if (sizes.reals > INT_MAX || length < 0 || length > max_length)
    return FAIL(PERI_INVALID, "the matrix is too large for LAPACK's 32-bit sizes");
  f->stores_adjoint = true;
  f->work.bytes = sizes.bytes + (int64_t)length * dtype_size(f->dtype);
  return PERI_OK;
}

static void run_solver(const void *request) {
  const solver_request *f = request;
  const scratch_sizes sizes = scratch_for(f);
  char *reals = f->work.data;
  char *integers = reals ? reals + sizes.reals * dtype_size(dtype_real(f->dtype)) : NULL;
  const int length = (int)((f->work.bytes - sizes.bytes) / dtype_size(f->dtype));
  openblas_enter();
  for (int64_t i = 0; i < f->batch; i++) {
    const solver_request one = solver_request_at(f, i);
    run_one(&one, reals, integers, reals ? reals + sizes.bytes : NULL, length);
  }
  openblas_leave();
}

static peri_status submit_solver(backend_stream *stream, const void *request) {
  return cpu_stream_call(stream, run_solver, request, sizeof(solver_request));
}

const backend_linalg cpu_linalg = {has_half_gemm, plan_gemm, submit_gemm, plan_solver, submit_solver};
