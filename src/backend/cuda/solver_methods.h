/* The library routine that serves a solver request on a GPU. */
#ifndef PERI_BACKEND_CUDA_SOLVER_METHODS_H
#define PERI_BACKEND_CUDA_SOLVER_METHODS_H

#include "backend/cuda/cusolver.h"

enum { SOLVER_ALIGNMENT = 256 };

/* One call of a routine or, with `is_query`, of its workspace query. */
typedef struct cuda_solver_call {
  cuda_libraries *on;
  CUstream stream;
  bool is_query;
  char *header; /* The start of the workspace: a spare info value, arrays of pointers to the matrices, and pivots. */
  void *work;
  size_t bytes;
  void *host;
  size_t host_bytes;
} cuda_solver_call;

typedef struct cuda_solver_method {
  peri_status (*run)(cuda_solver_call *c, const solver_request *f);
  int64_t matrices_per_call;
} cuda_solver_method;

cuda_solver_method cuda_solver_method_for(const solver_request *f);

/* These change a request to suit its method: the dtype that it works in, and how it stores its results. */
void cuda_solver_choose_dtype(const backend_device *device, solver_request *request);
void cuda_solver_choose_layout(solver_request *f);

#endif
