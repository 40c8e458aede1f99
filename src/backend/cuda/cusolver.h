/* The cuSOLVER routines that are used. Each takes the handle first, and a _buffer_size one is its workspace query. */
#ifndef PERI_BACKEND_CUDA_CUSOLVER_H
#define PERI_BACKEND_CUDA_CUSOLVER_H

#include "backend/cuda/linalg.h"

typedef struct cusolver_calls {
  int (*create)(void **handle);
  int (*destroy)(void *handle);
  int (*set_stream)(void *handle, CUstream stream);
  int (*create_params)(void **params);
  int (*destroy_params)(void *params);
  int (*create_jacobi)(void **jacobi_params);
  int (*destroy_jacobi)(void *jacobi_params);

  int (*getrf_buffer_size)(void *, void *, int64_t m, int64_t n, int, void *a, int64_t, int, size_t *, size_t *);
  int (*getrf)(void *, void *, int64_t m, int64_t n, int, void *a, int64_t, int64_t *pivots, int, void *, size_t,
               void *, size_t, int *info);
  int (*getrs)(void *, void *, int op, int64_t n, int64_t columns, int, void *a, int64_t, int64_t *pivots, int, void *b,
               int64_t, int *info);
  /* The older getrf, whose pivots have 32 bits as LAPACK's and cuBLAS's do. */
  int (*lu_buffer_size[LINALG_TYPES])(void *, int m, int n, void *a, int, int *length);
  int (*lu[LINALG_TYPES])(void *, int m, int n, void *a, int, void *, int *pivots, int *info);

  int (*potrf_buffer_size)(void *, void *, int fill, int64_t n, int, void *a, int64_t, int, size_t *, size_t *);
  int (*potrf)(void *, void *, int fill, int64_t n, int, void *a, int64_t, int, void *, size_t, void *, size_t,
               int *info);
  int (*potrf_batch[LINALG_TYPES])(void *, int fill, int n, void **a, int, int *info, int batch);

  int (*geqrf_buffer_size)(void *, void *, int64_t m, int64_t n, int, void *a, int64_t, int, void *tau, int, size_t *,
                           size_t *);
  int (*geqrf)(void *, void *, int64_t m, int64_t n, int, void *a, int64_t, int, void *tau, int, void *, size_t, void *,
               size_t, int *info);
  int (*orgqr_buffer_size[LINALG_TYPES])(void *, int m, int n, int k, void *a, int, void *tau, int *length);
  int (*orgqr[LINALG_TYPES])(void *, int m, int n, int k, void *a, int, void *tau, void *, int length, int *info);

  int (*syevd_buffer_size)(void *, void *, int job, int fill, int64_t n, int, void *a, int64_t, int, void *w, int,
                           size_t *, size_t *);
  int (*syevd)(void *, void *, int job, int fill, int64_t n, int, void *a, int64_t, int, void *w, int, void *, size_t,
               void *, size_t, int *info);
  /* These four are NULL before CUDA 12.6.2. */
  int (*syev_batch_buffer_size)(void *, void *, int job, int fill, int64_t n, int, void *a, int64_t, int, void *w, int,
                                size_t *, size_t *, int64_t batch);
  int (*syev_batch)(void *, void *, int job, int fill, int64_t n, int, void *a, int64_t, int, void *w, int, void *,
                    size_t, void *, size_t, int *info, int64_t batch);
  int (*geev_buffer_size)(void *, void *, int left_job, int right_job, int64_t n, int, void *a, int64_t, int, void *w,
                          int, void *left, int64_t, int, void *right, int64_t, int, size_t *, size_t *);
  int (*geev)(void *, void *, int left_job, int right_job, int64_t n, int, void *a, int64_t, int, void *w, int,
              void *left, int64_t, int, void *right, int64_t, int, void *, size_t, void *, size_t, int *info);

  int (*gesvd_buffer_size)(void *, void *, signed char, signed char, int64_t m, int64_t n, int, void *a, int64_t, int,
                           void *s, int, void *u, int64_t, int, void *vh, int64_t, int, size_t *, size_t *);
  int (*gesvd)(void *, void *, signed char, signed char, int64_t m, int64_t n, int, void *a, int64_t, int, void *s, int,
               void *u, int64_t, int, void *vh, int64_t, int, void *, size_t, void *, size_t, int *info);
  int (*gesvdp_buffer_size)(void *, void *, int job, int reduced, int64_t m, int64_t n, int, void *a, int64_t, int,
                            void *s, int, void *u, int64_t, int, void *v, int64_t, int, size_t *, size_t *);
  int (*gesvdp)(void *, void *, int job, int reduced, int64_t m, int64_t n, int, void *a, int64_t, int, void *s, int,
                void *u, int64_t, int, void *v, int64_t, int, void *, size_t, void *, size_t, int *info,
                double *perturbation);
  int (*gesvdj_buffer_size[LINALG_TYPES])(void *, int job, int reduced, int m, int n, void *a, int, void *s, void *u,
                                          int, void *v, int, int *length, void *jacobi_params);
  int (*gesvdj[LINALG_TYPES])(void *, int job, int reduced, int m, int n, void *a, int, void *s, void *u, int, void *v,
                              int, void *, int length, int *info, void *jacobi_params);
  int (*gesvdj_batch_buffer_size[LINALG_TYPES])(void *, int job, int m, int n, void *a, int, void *s, void *u, int,
                                                void *v, int, int *length, void *jacobi_params, int batch);
  int (*gesvdj_batch[LINALG_TYPES])(void *, int job, int m, int n, void *a, int, void *s, void *u, int, void *v, int,
                                    void *, int length, int *info, void *jacobi_params, int batch);
} cusolver_calls;

/* Valid once cuda_solver_open has succeeded. */
extern cusolver_calls cusolver;

peri_status cuda_solver_open(cuda_libraries *self);
peri_status cuda_solver_check(int code);
/* Waits for the work that uses the host workspace, and frees it. */
void cuda_solver_free_host(cuda_libraries *self);

#endif
