/* The interface to a back end's linear algebra libraries: GEMM from BLAS, and the solver routines of LAPACK or
 * cuSOLVER. As in BLAS, matrices are column-major and strides count elements. Extents and leading dimensions are from 1
 * to INT_MAX, and each address is a multiple of the element's size. */
#ifndef PERI_BACKEND_LINALG_H
#define PERI_BACKEND_LINALG_H

#include "backend/backend.h"

#include <float.h>

typedef struct gemm_matrix {
  char *data;
  int64_t ld;           /* The leading dimension: the stride from one stored column to the next. */
  int64_t batch_stride; /* The stride from one matrix of the batch to the next. It may be 0. */
  bool transposed;      /* The result is never transposed. */
} gemm_matrix;

/* A real number as BLAS takes its scalars: as a float or a complex type, and for a 16-bit float as float32. */
typedef union linalg_scalar {
  _Alignas(16) float narrow[2];
  double wide[2];
} linalg_scalar;

static inline linalg_scalar linalg_scalar_of(peri_dtype dtype, double value) {
  const bool wide = dtype == PERI_FLOAT64 || dtype == PERI_COMPLEX128;
  return wide ? (linalg_scalar){.wide = {value}} : (linalg_scalar){.narrow = {(float)value}};
}

/* A strided batched GEMM: c (m by n) = `scale` times a (m by k) times b (k by n).
 *
 * A single real GEMM may have an epilogue, which adds `bias` to each column and then applies ReLU. The plan clears both
 * if it cannot. That ReLU may turn NaN into 0, as cuBLASLt's does. */
typedef struct gemm_request {
  peri_dtype dtype;
  bool tf32;
  bool accumulates; /* Whether the product is added to `c`, as with a beta of 1. */
  int64_t batch, m, n, k;
  gemm_matrix a, b, c;
  linalg_scalar scale;
  const char *bias; /* NULL, or m adjacent elements. */
  bool relu;
  uint64_t algorithm[8]; /* The plan's choice for an epilogue. */
  backend_workspace work;
} gemm_request;

typedef enum solver_kind {
  SOLVER_LU_SOLVE,   /* LU with partial pivoting. `x` has `columns` right-hand sides, which become the solutions. */
  SOLVER_LU,         /* getrf: `a` becomes U above L, even if it is singular, and `values` the int32 pivots, from 1. */
  SOLVER_TRIANGULAR, /* trsm: `x` is as for SOLVER_LU_SOLVE. It leaves `a` and `info` alone. */
  SOLVER_CHOLESKY,   /* The lower triangle of `a` becomes the Cholesky factor. */
  SOLVER_QR,         /* geqrf: `a` becomes R above the Householder reflectors, and `values` their tau. */
  SOLVER_FORM_Q,     /* orgqr: the first `columns` columns of that `a` become Q. */
  SOLVER_EIGH,       /* Reads the lower triangle. `values` gets ascending eigenvalues, and `a` the eigenvectors. */
  SOLVER_EIG, /* geev: `y` gets the right eigenvectors. For a real `a`, `values` has n real parts and then n imaginary
               * parts, and a conjugate pair's two columns of `y` are the real and imaginary parts of its first vector.
               */
  SOLVER_SVD  /* a = x diag(values) y^H, with m >= n. `x` has `columns` columns, and `y` is n by n. */
} solver_kind;

/* The matrices of a batch are contiguous, with no padding between columns or matrices. `a` is m by n, must be finite,
 * and is overwritten. For the two steps of QR it has max(n, columns) columns. */
typedef struct solver_request {
  solver_kind kind;
  peri_dtype dtype; /* float32, float64 or their complex types. The plan of an SVD may widen it. */
  int64_t batch, m, n;
  int64_t columns;     /* The plan of an SVD may raise it to m. */
  bool robust;         /* Set for an SVD's second try, which uses QR iteration (gesvd), the most reliable method. */
  bool stores_adjoint; /* Set by the plan of an SVD that stores y^H and not y. */
  bool values_only;    /* No eigenvectors or singular vectors are wanted. An SVD still needs `x` and `y`, as scratch. */
  bool upper;          /* Which triangle SOLVER_TRIANGULAR reads. */
  char *a, *x, *y, *values;
  int32_t *info; /* LAPACK's status for each matrix, which is 0 for success. */
  backend_workspace work;
} solver_request;

/* Each plan_ function loads the library and completes a request, which the matching submit_ function then queues. A
 * solver request has no addresses yet when it is planned. */
typedef struct backend_linalg {
  bool (*has_half_gemm)(backend_device *device,
                        peri_dtype dtype); /* If not, the caller converts that 16-bit float to float32. */
  peri_status (*plan_gemm)(backend_device *device, gemm_request *request);
  backend_work *submit_gemm;
  peri_status (*plan_solver)(backend_device *device, solver_request *request);
  backend_work *submit_solver; /* It may wait for the stream, so a graph cannot capture it. */
} backend_linalg;

/* The index of a dtype in a table of routines with BLAS's prefixes s, d, c and z. */
enum { LINALG_TYPES = 4 };
static inline int linalg_type(peri_dtype dtype) { return dtype - PERI_FLOAT32; }

/* The symbol_slots that load such a table. */
#define LINALG_SYMBOLS(table, s, d, c, z)                                                                              \
  {s, &(table)[0]}, {d, &(table)[1]}, {c, &(table)[2]}, { z, &(table)[3] }

/* The number 1 as a float or a complex type, as BLAS takes its scalars. A 16-bit float gets float32's. */
static inline const void *linalg_one(peri_dtype dtype) {
  static const _Alignas(16) float narrow[2] = {1, 0};
  static const _Alignas(16) double wide[2] = {1, 0};
  return dtype == PERI_FLOAT64 || dtype == PERI_COMPLEX128 ? (const void *)wide : narrow;
}

/* GEMM's beta, by which the old `c` is multiplied. */
static inline const void *linalg_beta(const gemm_request *p) {
  static const _Alignas(16) double zero[2] = {0, 0};
  return p->accumulates ? linalg_one(p->dtype) : zero;
}

static inline double linalg_epsilon(peri_dtype dtype) {
  return dtype == PERI_FLOAT64 || dtype == PERI_COMPLEX128 ? DBL_EPSILON : FLT_EPSILON;
}

static inline int64_t linalg_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t linalg_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* The request for one matrix of the batch. */
solver_request solver_request_at(const solver_request *request, int64_t index);

#endif
