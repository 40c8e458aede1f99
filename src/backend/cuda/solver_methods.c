/* Gives the cuSOLVER and cuBLAS routines of each decomposition one signature, and picks the one for a request. */
#include "backend/cuda/solver_methods.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/heap.h"

/* These were measured on an H100. A batched routine gives each matrix one block, so large matrices need a batch that
 * fills the GPU. */
enum { MAX_BATCHED_ROWS = 1024, SOLVE_ROWS_PER_MATRIX = 64, MIN_CHOLESKY_BATCH = 5 };
enum { SMALL_EIGH_ROWS = 256, MIN_LARGE_EIGH_BATCH = 8 };
/* The first is cuSOLVER's limit for batched Jacobi SVD. Above the second, SVD by polar decomposition is faster. */
enum { MAX_BATCHED_JACOBI = 32, MAX_JACOBI = 128 };
/* A large batch is split, because some routines use its size as gridDim.y, or size their workspace in an int. */
enum { MAX_MATRICES_PER_CALL = 16384, MAX_ELEMENTS_PER_CALL = 1 << 26 };

typedef cuda_solver_call call;

static peri_status too_large(void) {
  return FAIL(PERI_INVALID,
              "the matrix is too large for this version of cuSOLVER, which counts its workspace in 32 bits");
}

/* All our arguments are valid, so a query that reports an invalid value has found the sizes too large. */
static peri_status check(const call *c, int code) {
  enum { INVALID_VALUE = 3 }; /* From cusolver_common.h. */
  return c->is_query && code == INVALID_VALUE ? too_large() : cuda_solver_check(code);
}

#define CHECK(code) check(c, code)
/* A routine of the 64-bit interface, or its query. */
#define GENERIC(c, f, name, ...)                                                                                       \
  CHECK((c)->is_query ? cusolver.name##_buffer_size((c)->on->solver, (c)->on->params, __VA_ARGS__, &(c)->bytes,        \
                                                    &(c)->host_bytes)                                                  \
                      : cusolver.name((c)->on->solver, (c)->on->params, __VA_ARGS__, (c)->work, (c)->bytes, (c)->host, \
                                      (c)->host_bytes, (f)->info))

static int type_of(const solver_request *f) { return cuda_data_type(f->dtype); }
static int real_type_of(const solver_request *f) { return cuda_data_type(dtype_real(f->dtype)); }
static int job_of(const solver_request *f) { return f->values_only ? LIBRARY_NO_VECTORS : LIBRARY_VECTORS; }
static int length_of(const call *c, const solver_request *f) { return (int)((int64_t)c->bytes / dtype_size(f->dtype)); }

/* Records the result of a query in the older, 32-bit interface, which counts elements and not bytes. */
static peri_status record_queried_length(call *c, const solver_request *f, int code, const int *length) {
  TRY(CHECK(code));
  if (*length < 0) return too_large();
  c->bytes = (size_t)(*length * dtype_size(f->dtype));
  return PERI_OK;
}

static void **pointers_of(const call *c) { return (void **)(c->header + SOLVER_ALIGNMENT); }

static peri_status upload_pointers(const call *c, const solver_request *f) {
  const size_t bytes = 2 * (size_t)f->batch * sizeof(void *);
  void **pointers = heap_alloc(bytes);
  if (!pointers) return PERI_OUT_OF_MEMORY;
  for (int64_t i = 0; i < f->batch; i++) {
    const solver_request one = solver_request_at(f, i);
    pointers[i] = one.a;
    pointers[f->batch + i] = one.x;
  }
  /* The driver has read pageable memory by the time it returns. */
  const CUresult result = cuda.cuMemcpyAsync(cuda_address(pointers_of(c)), cuda_address(pointers), bytes, c->stream);
  heap_free(pointers);
  return cuda_check(result, "copy a table of matrices");
}

/* LU with partial pivoting, and then the two triangular solves. */
static peri_status solve(call *c, const solver_request *f) {
  void *handle = c->on->solver;
  void *params = c->on->params;
  const int type = type_of(f);
  const int64_t n = f->n;
  if (c->is_query)
    return CHECK(cusolver.getrf_buffer_size(handle, params, n, n, type, f->a, n, type, &c->bytes, &c->host_bytes));
  int64_t *pivots = (int64_t *)pointers_of(c);
  TRY(CHECK(cusolver.getrf(handle, params, n, n, type, f->a, n, pivots, type, c->work, c->bytes, c->host, c->host_bytes,
                           f->info)));
  return CHECK(cusolver.getrs(handle, params, LIBRARY_PLAIN, n, f->columns, type, f->a, n, pivots, type, f->x, n,
                              (int *)c->header));
}

static peri_status solve_batch(call *c, const solver_request *f) {
  if (c->is_query) return PERI_OK;
  TRY(upload_pointers(c, f));
  return cuda_blas_solve(c->on, c->stream, f, pointers_of(c), (int *)(pointers_of(c) + 2 * f->batch));
}

static peri_status lu(call *c, const solver_request *f) {
  const int type = linalg_type(f->dtype);
  const int m = (int)f->m;
  const int n = (int)f->n;
  int length = 0;
  if (c->is_query)
    return record_queried_length(c, f, cusolver.lu_buffer_size[type](c->on->solver, m, n, f->a, m, &length), &length);
  return CHECK(cusolver.lu[type](c->on->solver, m, n, f->a, m, c->work, (int *)f->values, f->info));
}

static peri_status lu_batch(call *c, const solver_request *f) {
  if (c->is_query) return PERI_OK;
  TRY(upload_pointers(c, f));
  return cuda_blas_factor(c->on, c->stream, f, pointers_of(c), (int *)f->values);
}

static peri_status substitute(call *c, const solver_request *f) {
  return c->is_query ? PERI_OK : cuda_blas_substitute(c->on, c->stream, f, NULL);
}

static peri_status substitute_batch(call *c, const solver_request *f) {
  if (c->is_query) return PERI_OK;
  TRY(upload_pointers(c, f));
  return cuda_blas_substitute(c->on, c->stream, f, pointers_of(c));
}

static peri_status cholesky(call *c, const solver_request *f) {
  return GENERIC(c, f, potrf, LIBRARY_LOWER, f->n, type_of(f), f->a, f->n, type_of(f));
}

static peri_status cholesky_batch(call *c, const solver_request *f) {
  if (c->is_query) return PERI_OK;
  TRY(upload_pointers(c, f));
  return CHECK(cusolver.potrf_batch[linalg_type(f->dtype)](c->on->solver, LIBRARY_LOWER, (int)f->n, pointers_of(c),
                                                           (int)f->n, f->info, (int)f->batch));
}

static peri_status householder_qr(call *c, const solver_request *f) {
  return GENERIC(c, f, geqrf, f->m, f->n, type_of(f), f->a, f->m, type_of(f), f->values, type_of(f));
}

static peri_status form_q(call *c, const solver_request *f) {
  const int type = linalg_type(f->dtype);
  const int m = (int)f->m;
  const int n = (int)f->columns;
  const int k = (int)linalg_min(f->m, f->n);
  int length = length_of(c, f);
  if (c->is_query)
    return record_queried_length(
        c, f, cusolver.orgqr_buffer_size[type](c->on->solver, m, n, k, f->a, m, f->values, &length), &length);
  return CHECK(cusolver.orgqr[type](c->on->solver, m, n, k, f->a, m, f->values, c->work, length, f->info));
}

#define EIGH_ARGUMENTS(f)                                                                                              \
  job_of(f), LIBRARY_LOWER, (f)->n, type_of(f), (f)->a, (f)->n, real_type_of(f), (f)->values, type_of(f)

static peri_status eigh(call *c, const solver_request *f) { return GENERIC(c, f, syevd, EIGH_ARGUMENTS(f)); }

static peri_status eigh_batch(call *c, const solver_request *f) {
  const cuda_libraries *on = c->on;
  if (c->is_query)
    return CHECK(cusolver.syev_batch_buffer_size(on->solver, on->params, EIGH_ARGUMENTS(f), &c->bytes, &c->host_bytes,
                                                 f->batch));
  return CHECK(cusolver.syev_batch(on->solver, on->params, EIGH_ARGUMENTS(f), c->work, c->bytes, c->host, c->host_bytes,
                                   f->info, f->batch));
}

/* With the matrix's own type for the eigenvalues, a real matrix gets LAPACK's layout. */
static peri_status eig(call *c, const solver_request *f) {
  if (!cusolver.geev)
    return FAIL(PERI_UNAVAILABLE,
                "this needs the cuSOLVER of CUDA 12.6.2 or later; install a newer libcusolver, or use a:to(\"cpu\")");
  const int type = type_of(f);
  return GENERIC(c, f, geev, LIBRARY_NO_VECTORS, job_of(f), f->n, type, f->a, f->n, type, f->values, type, NULL, f->n,
                 type, f->y, f->n, type);
}

#define SVD_ARGUMENTS(f)                                                                                               \
  (f)->m, (f)->n, type_of(f), (f)->a, (f)->m, real_type_of(f), (f)->values, type_of(f), (f)->x, (f)->m, type_of(f),    \
      (f)->y, (f)->n, type_of(f)
#define JACOBI_ARGUMENTS(f)                                                                                            \
  (int)(f)->m, (int)(f)->n, (f)->a, (int)(f)->m, (f)->values, (f)->x, (int)(f)->m, (f)->y, (int)(f)->n

static peri_status svd_by_qr(call *c, const solver_request *f) {
  const signed char job = (signed char)(f->values_only ? 'N' : f->columns == f->m ? 'A' : 'S');
  return GENERIC(c, f, gesvd, job, job, SVD_ARGUMENTS(f));
}

static peri_status svd_by_polar(call *c, const solver_request *f) {
  const cuda_libraries *on = c->on;
  const int reduced = f->columns < f->m;
  if (c->is_query)
    return CHECK(cusolver.gesvdp_buffer_size(on->solver, on->params, job_of(f), reduced, SVD_ARGUMENTS(f), &c->bytes,
                                             &c->host_bytes));
  double perturbation = 0;
  TRY(CHECK(cusolver.gesvdp(on->solver, on->params, job_of(f), reduced, SVD_ARGUMENTS(f), c->work, c->bytes, c->host,
                            c->host_bytes, f->info, &perturbation)));
  if (perturbation == 0) return PERI_OK;
  /* gesvdp has perturbed a nearly singular matrix, which changes its small singular values. That counts as a
   * failure. */
  return cuda_check(cuda.cuMemsetD32Async(cuda_address(f->info), 1, 1, c->stream), "fill memory");
}

static peri_status svd_by_jacobi(call *c, const solver_request *f) {
  const cuda_libraries *on = c->on;
  const int type = linalg_type(f->dtype);
  const int reduced = f->columns < f->m;
  int length = length_of(c, f);
  if (!c->is_query)
    return CHECK(cusolver.gesvdj[type](on->solver, job_of(f), reduced, JACOBI_ARGUMENTS(f), c->work, length, f->info,
                                       on->jacobi_params));
  const int code = cusolver.gesvdj_buffer_size[type](on->solver, job_of(f), reduced, JACOBI_ARGUMENTS(f), &length,
                                                     on->jacobi_params);
  return record_queried_length(c, f, code, &length);
}

static peri_status svd_batch(call *c, const solver_request *f) {
  const cuda_libraries *on = c->on;
  const int type = linalg_type(f->dtype);
  int length = length_of(c, f);
  if (!c->is_query)
    return CHECK(cusolver.gesvdj_batch[type](on->solver, job_of(f), JACOBI_ARGUMENTS(f), c->work, length, f->info,
                                             on->jacobi_params, (int)f->batch));
  const int code = cusolver.gesvdj_batch_buffer_size[type](on->solver, job_of(f), JACOBI_ARGUMENTS(f), &length,
                                                           on->jacobi_params, (int)f->batch);
  return record_queried_length(c, f, code, &length);
}

typedef cuda_solver_method method;

static bool suits_polar(const solver_request *f) { return f->kind == SOLVER_SVD && !f->robust && f->n > MAX_JACOBI; }

method cuda_solver_method_for(const solver_request *f) {
  const int64_t widest = linalg_max(f->n, f->columns);
  const int64_t fitting = linalg_max(1, MAX_ELEMENTS_PER_CALL / (f->m * widest));
  const int64_t per_call = linalg_min(f->batch, linalg_min(fitting, MAX_MATRICES_PER_CALL));
  const bool batched = per_call > 1 && widest <= MAX_BATCHED_ROWS;
  const bool fills_gpu = batched && widest <= per_call * SOLVE_ROWS_PER_MATRIX;
  switch (f->kind) {
  case SOLVER_LU_SOLVE: return fills_gpu ? (method){solve_batch, per_call} : (method){solve, 1};
  case SOLVER_LU: return fills_gpu && f->m == f->n ? (method){lu_batch, per_call} : (method){lu, 1};
  case SOLVER_TRIANGULAR: return fills_gpu ? (method){substitute_batch, per_call} : (method){substitute, 1};
  case SOLVER_EIG: return (method){eig, 1};
  case SOLVER_CHOLESKY:
    return batched && per_call >= MIN_CHOLESKY_BATCH ? (method){cholesky_batch, per_call} : (method){cholesky, 1};
  case SOLVER_QR: return (method){householder_qr, 1};
  case SOLVER_FORM_Q: return (method){form_q, 1};
  case SOLVER_EIGH:
    if (!batched || !cusolver.syev_batch) return (method){eigh, 1};
    return f->n <= SMALL_EIGH_ROWS || per_call >= MIN_LARGE_EIGH_BATCH ? (method){eigh_batch, per_call}
                                                                       : (method){eigh, 1};
  default:
    if (f->robust) return (method){svd_by_qr, 1};
    if (f->m <= MAX_BATCHED_JACOBI) return (method){svd_batch, per_call};
    return (method){suits_polar(f) && dtype_real(f->dtype) == PERI_FLOAT64 ? svd_by_polar : svd_by_jacobi, 1};
  }
}

void cuda_solver_choose_dtype(const backend_device *device, solver_request *request) {
  /* In float32, gesvdp takes even a random matrix for a nearly singular one, so it runs in float64 where that is
   * fast. */
  if (suits_polar(request) && device->quick_doubles)
    request->dtype = dtype_is_complex(request->dtype) ? PERI_COMPLEX128 : PERI_FLOAT64;
}

void cuda_solver_choose_layout(solver_request *f) {
  const method how = cuda_solver_method_for(f);
  if (how.run == svd_batch) f->columns = f->m;
  f->stores_adjoint = how.run == svd_by_qr;
}
