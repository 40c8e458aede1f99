/* The interface to a back end's library for neural networks, which on a GPU is cuDNN. */
#ifndef PERI_BACKEND_DNN_H
#define PERI_BACKEND_DNN_H

#include "backend/backend.h"

enum { DNN_RANK = 4, DNN_ALIGNMENT = 16 };

/* No plan needs more workspace than this and a small multiple of its tensors' size. */
enum { DNN_SPARE_WORK_BYTES = 256 << 20 };

typedef enum dnn_kind {
  DNN_CONVOLVE,        /* Writes y. */
  DNN_CONVOLVE_INPUT,  /* Writes the gradient of x, from w and that of y. */
  DNN_CONVOLVE_WEIGHT, /* Writes the gradient of w, from x and that of y. */
  DNN_ATTEND,          /* Writes `out` and `stats`, from q, k and v. */
  DNN_ATTEND_BACKWARD  /* Writes dq, dk and dv, from all the others. */
} dnn_kind;

/* The tensors of a convolution, and those of attention. `stats` is each row's log-sum-exp, and is always float32. */
enum { DNN_X, DNN_W, DNN_Y, DNN_CONVOLUTION_TENSORS };
enum { DNN_Q, DNN_K, DNN_V, DNN_OUT, DNN_STATS, DNN_DOUT, DNN_DQ, DNN_DK, DNN_DV, DNN_MAX_TENSORS };

typedef struct dnn_tensor {
  int64_t shape[DNN_RANK];
  int64_t strides[DNN_RANK]; /* In elements. */
} dnn_tensor;

/* The plan cache compares problems byte by byte, so there is no padding, and what a kind does not use is zero. */
typedef struct dnn_problem {
  dnn_kind kind;
  peri_dtype dtype;
  int32_t tf32, causal;
  int64_t stride[2], padding[2], dilation[2]; /* The shapes of x and w imply the number of groups. */
  dnn_tensor tensors[DNN_MAX_TENSORS];
} dnn_problem;

typedef struct dnn_plan dnn_plan;

typedef struct dnn_request {
  const dnn_plan *plan;
  char *tensors[DNN_MAX_TENSORS]; /* Each is a multiple of DNN_ALIGNMENT. */
  double scale;                   /* Of attention's scores. It is positive. */
  backend_workspace work;
} dnn_request;

typedef struct backend_dnn {
  /* Chooses a deterministic engine, without timing. `*out` stays NULL if there is none, or if the library is missing or
   * broken. A plan serves any stream of its device. */
  peri_status (*plan_create)(backend_device *device, const dnn_problem *problem, dnn_plan **out, size_t *work_bytes);
  /* No queued work uses it. Its device may have been closed. */
  void (*plan_destroy)(dnn_plan *plan);
  backend_work *run; /* Takes a dnn_request. */
} backend_dnn;

extern const backend_dnn cuda_dnn;

#endif
