/* What the host and the linear algebra kernels share. It is valid as both C and CUDA C++: see common/args.h. */
#ifndef PERIGEE_DETAIL_LINALG_ARGS_H
#define PERIGEE_DETAIL_LINALG_ARGS_H

#include "perigee/detail/common/args.h"

#ifdef __cplusplus
namespace perigee {
namespace detail {
#endif

/* ---- integer_matmul.cuh ---- */

/* Strides count elements. */
typedef struct MatmulOperand {
  const void *data;
  u64 row_stride, column_stride, batch_stride;
} MatmulOperand;

/* c (m by n) = a (m by k) times b (k by n), for each matrix of a batch. */
typedef struct MatmulArgs {
  MatmulOperand a, b;
  void *c; /* Column-major and contiguous. */
  u64 m, n, k;
  u64 count; /* Elements in the whole of `c`. */
} MatmulArgs;

/* ---- restore_nans.cuh ---- */

/* The elements of an operand that one block looks through. */
enum { RESTORE_TILE = 4096 };

/* A dense operand, as `lines` vectors of k elements. Each goes into one row or column of the result. */
typedef struct RestoreFactor {
  const void *data;
  u64 lines, line_stride, element_stride;
  u64 result_stride; /* From the results of one line to those of the next. */
} RestoreFactor;

typedef struct RestoreArgs {
  RestoreFactor factors[2];
  const void *bias; /* Null, or an element for each line of the first factor. */
  void *c;
  u64 k;
  double scale;
  double safe; /* Elements up to this size cannot make a sum overflow. */
} RestoreArgs;

/* ---- screen.cuh ---- */

/* What can be wrong with a matrix of a solver call. */
typedef enum MatrixError {
  MATRIX_BAD_INPUT, /* It holds NaN or infinity. */
  MATRIX_ASYMMETRIC,
  MATRIX_BAD_RESULT, /* It is singular or not positive definite, or the method did not converge. */
  MATRIX_OVERFLOW,
  MATRIX_ERROR_KINDS,
  MATRIX_NO_ERROR = MATRIX_ERROR_KINDS
} MatrixError;

/* Flags in host memory, with one byte for each MatrixError of each matrix. */
typedef struct ErrorFlags {
  void *bytes;
#ifdef __cplusplus
  PERIGEE_INLINE void set(u64 matrix, u32 kind) const;
#endif
} ErrorFlags;

/* The changes that `screen` can make on its way through a matrix. */
enum {
  SCREEN_LOWER = 1,     /* Zero what is above the diagonal. */
  SCREEN_CONJUGATE = 2, /* Conjugate each element. */
  SCREEN_IDENTITY = 4,  /* Overwrite the matrix with the identity. */
  SCREEN_UPPER = 8,     /* Zero what is below the diagonal. */
  SCREEN_UNIT = 16,     /* Put ones on the diagonal. */
  SCREEN_PIVOTS = 32    /* Flag a zero on the diagonal as MATRIX_BAD_RESULT. */
};

typedef struct ScreenArgs {
  void *data; /* Contiguous column-major matrices. */
  ErrorFlags error_flags;
  u64 count; /* Elements in the whole batch. */
  u32 rows, columns;
  u32 changes;
  /* The MatrixError to flag for a NaN or an infinity, which then becomes 0. MATRIX_NO_ERROR leaves those alone. */
  u32 nonfinite_error;
} ScreenArgs;

typedef struct SymmetryArgs {
  void *data; /* Contiguous column-major matrices, n by n. */
  ErrorFlags error_flags;
  u64 *largest; /* Null, or for each matrix the size of its largest element, as the bits of a double. */
  u64 count;    /* Threads that have work. */
  double tolerance, noise;
  u32 n;
  u32 measuring; /* Whether this launch only finds `largest`, which must start as 0. */
} SymmetryArgs;

/* ---- unpack.cuh ---- */

/* Each of its kernels has a thread for each element of a result. */
typedef struct UnpackArgs {
  const void *matrices; /* Contiguous and column-major: LU factors, or eigenvectors. */
  const void *values;   /* Their pivots, or eigenvalues. */
  void *results[2];     /* The second may be null. */
  u64 count;            /* Threads that have work. */
  u64 lanes;            /* How many of them share a determinant: 1 or a warp. */
  u32 rows, columns;
} UnpackArgs;

/* ---- equilibrate.cuh ---- */

/* Each step needs the whole of the one before it. The library solves the systems just before STEP_FINISH. */
enum {
  STEP_CLEAR,         /* Initialise the scratch tables. */
  STEP_FIRST_SCALES,  /* For each of three candidate scalings, find the scales of the rows or of the columns. */
  STEP_SECOND_SCALES, /* Given those, find the scales in the other direction. */
  STEP_SCORE,         /* Add up each candidate's exponents, from which the best is chosen. */
  STEP_SCALE_MATRIX,  /* Scale the matrix, and find the range of each right-hand side. */
  STEP_SCALE_RHS,     /* Scale the right-hand sides, and write the probes. */
  STEP_FINISH         /* Unscale the solutions into the result, and estimate the condition number. */
};

typedef struct EquilibrateArgs {
  void *a;         /* Column-major, n by n. */
  void *x;         /* Column-major, with `rhs_count` right-hand sides and then `probes` more. */
  void *result;    /* Row-major, as matrices of n by `width`. */
  i32 *tables;     /* Scratch memory: `table_length` integers for each matrix. */
  const i32 *info; /* The library's status for each matrix. */
  ErrorFlags error_flags;
  u64 matrices, table_length;
  u32 n, rhs_count, probes, width;
  u32 threads_per_row, threads_per_column;
  u32 first_step, last_step; /* They may differ only in a grid of one block, which can synchronise between steps. */
  u32 inverse;               /* Whether the right-hand sides are the identity, which `x` does not yet hold. */
  float roundoff;            /* A matrix is singular if this times its condition number reaches 1. */
} EquilibrateArgs;

#ifdef __cplusplus
} // namespace detail
} // namespace perigee
#endif

#endif
