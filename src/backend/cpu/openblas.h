/* The routines of OpenBLAS, and of the LAPACK inside it, that are used. */
#ifndef PERI_BACKEND_CPU_OPENBLAS_H
#define PERI_BACKEND_CPU_OPENBLAS_H

#include "backend/linalg.h"

/* Fortran takes every argument by address, and then the length of each string. */
typedef const void *in;
typedef void *out;

typedef struct openblas_calls {
  void (*saxpy)(in, in, in, in, out, in);
  void (*gemm[LINALG_TYPES])(in, in, in, in, in, in, in, in, in, in, in, out, in, size_t, size_t);
  void (*gesv[LINALG_TYPES])(in, in, out, in, out, out, in, out);
  /* LAPACK's recursive LU. OpenBLAS's own getrf multiplies by a pivot's reciprocal, even if that overflows. */
  void (*getrf2[LINALG_TYPES])(in, in, out, in, out, out);
  void (*trsm[LINALG_TYPES])(in, in, in, in, in, in, in, in, in, out, in, size_t, size_t, size_t, size_t);
  void (*potrf[LINALG_TYPES])(in, in, out, in, out, size_t);
  void (*geqrf[LINALG_TYPES])(in, in, out, in, out, out, in, out);
  void (*orgqr[LINALG_TYPES])(in, in, in, out, in, in, out, in, out);
  /* The complex forms of these have more arguments. */
  void (*syevd[2])(in, in, in, out, in, out, out, in, out, in, out, size_t, size_t);
  void (*heevd[2])(in, in, in, out, in, out, out, in, out, in, out, in, out, size_t, size_t);
  void (*geev[2])(in, in, in, out, in, out, out, out, in, out, in, out, in, out, size_t, size_t);
  void (*complex_geev[2])(in, in, in, out, in, out, out, in, out, in, out, in, out, out, size_t, size_t);
  void (*gesdd[2])(in, in, in, out, in, out, out, in, out, in, out, in, out, out, size_t);
  void (*complex_gesdd[2])(in, in, in, out, in, out, out, in, out, in, out, in, out, out, out, size_t);
  void (*gesvd[2])(in, in, in, in, out, in, out, out, in, out, in, out, in, out, size_t, size_t);
  void (*complex_gesvd[2])(in, in, in, in, out, in, out, out, in, out, in, out, in, out, out, size_t, size_t);
} openblas_calls;

#define INT(value) (&(int){(int)(value)})

/* Valid once openblas_load has succeeded. */
extern openblas_calls blas;

peri_status openblas_load(void);
/* These bracket each use. If there is no address space for another concurrent call, openblas_enter waits. */
void openblas_enter(void);
void openblas_leave(void);

#endif
