/* What cuBLAS and cuSOLVER share. Their prototypes are declared here, so that the build needs neither. */
#ifndef PERI_BACKEND_CUDA_LINALG_H
#define PERI_BACKEND_CUDA_LINALG_H

#include "backend/cuda/driver.h"
#include "backend/linalg.h"

#include <pthread.h>

extern const backend_linalg cuda_linalg;

/* cublasOperation_t, cublasFillMode_t and cusolverEigMode_t. */
enum { LIBRARY_PLAIN = 0, LIBRARY_TRANSPOSED = 1, LIBRARY_LOWER = 0, LIBRARY_UPPER = 1 };
enum { LIBRARY_NO_VECTORS = 0, LIBRARY_VECTORS = 1 };

/* The dynlib for a table of symbol_slots. It finds cuBLASLt's symbols too, in the copy that this cuBLAS depends on. */
#define CUBLAS_LIBRARY(table)                                                                                          \
  {                                                                                                                    \
    .name = "cuBLAS", .package = "the CUDA toolkit's package libcublas",                                               \
    .files = {"libcublas.so.13", "libcublas.so.12"}, .slots = (table), .slot_count = sizeof(table) / sizeof *(table)   \
  }

/* A device's handles. Each is made at its first use, and serves every stream. */
typedef struct cuda_libraries {
  pthread_mutex_t lock;
  bool set_aside; /* What cuda_enter returned to the holder of the lock. */
  void *blas;
  void *solver;
  void *params;        /* cusolverDnParams_t */
  void *jacobi_params; /* gesvdjInfo_t */
  CUevent solver_done; /* Recorded after each solver call. The next waits for it, as they share the handle's buffers. */
  void *host_work;     /* cuSOLVER's host workspace, which may be in use until that event. */
} cuda_libraries;

/* Locks the device's handles and makes its context current, until cuda_libraries_leave, which returns its `status`. */
peri_status cuda_libraries_enter(backend_device *device, cuda_libraries **out);
peri_status cuda_libraries_leave(cuda_libraries *self, peri_status status);
/* Destroys the handles. */
void cuda_libraries_close(backend_device *device);

/* A dtype's cudaDataType. */
int cuda_data_type(peri_dtype dtype);
/* A GEMM's cublasComputeType_t. */
int cuda_compute_type(const gemm_request *p);
/* Converts a library's return code to a status. `no_memory` is that library's code for a failed allocation. */
peri_status cuda_library_check(const char *library, int code, int no_memory);

/* These are called between cuda_libraries_enter and cuda_libraries_leave. */
peri_status cuda_blas_open(cuda_libraries *self);
/* Solves a batch by cuBLAS's batched LU. `pointers` holds the address of each `a`, and then of each `x`. */
peri_status cuda_blas_solve(cuda_libraries *self, CUstream stream, const solver_request *f, void **pointers,
                            int *pivots);
/* Only the LU of that, for square matrices. */
peri_status cuda_blas_factor(cuda_libraries *self, CUstream stream, const solver_request *f, void **pointers,
                             int *pivots);
/* Solves triangular systems: a batch if there are `pointers`, and otherwise one. */
peri_status cuda_blas_substitute(cuda_libraries *self, CUstream stream, const solver_request *f, void **pointers);
/* blas_epilogue.c: the plan and the call of a GEMM that has an epilogue, given cuBLAS's handle. */
void cuda_plan_epilogue(void *handle, gemm_request *p);
peri_status cuda_queue_epilogue(void *handle, CUstream stream, const gemm_request *p);
void cuda_solver_close(cuda_libraries *self);

peri_status cuda_plan_solver(backend_device *device, solver_request *request);
peri_status cuda_submit_solver(backend_stream *stream, const void *request);

#endif
