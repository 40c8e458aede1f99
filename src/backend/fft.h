/* The interface to a back end's FFT library: cuFFT on a GPU, and KISS FFT on the CPU. */
#ifndef PERI_BACKEND_FFT_H
#define PERI_BACKEND_FFT_H

#include "backend/backend.h"

enum { FFT_MAX_RANK = 3 };

typedef enum fft_kind { FFT_COMPLEX, FFT_FROM_REAL, FFT_TO_REAL } fft_kind;

/* Unnormalised transforms along the middle dimensions of a row-major array of shape {outer, lengths..., inner}. On the
 * complex side of a real transform, the last of those dimensions has length / 2 + 1 elements. The plan cache compares
 * problems byte by byte. */
typedef struct fft_problem {
  int64_t lengths[FFT_MAX_RANK]; /* Zero past `rank`. */
  int64_t outer;
  int64_t inner; /* 1, unless `outer` is 1 and the kind is FFT_COMPLEX. */
  int64_t rank;  /* 1 for FFT_TO_REAL. */
  fft_kind kind;
  peri_dtype dtype; /* The complex dtype, even for a real transform. */
} fft_problem;

typedef struct fft_plan fft_plan;

/* Each address is device memory, aligned to the size of a complex element. */
typedef struct fft_request {
  fft_plan *plan;
  /* FFT_TO_REAL may overwrite the source, and needs its DC and Nyquist terms to be real. */
  void *source;
  void *target; /* May be `source`, for FFT_COMPLEX. */
  backend_workspace work;
  bool inverse;
} fft_request;

typedef struct backend_fft {
  /* These two are NULL unless the library comes as source. `load` takes what `build` made, before the first plan. */
  peri_status (*build)(strbuf *image);
  peri_status (*load)(backend_device *device, const strbuf *image);
  /* A plan serves any stream of its device. Each run needs a work area of its own. */
  peri_status (*plan_create)(backend_device *device, const fft_problem *problem, fft_plan **out, size_t *work_bytes);
  /* No queued work uses it. Its device may have been closed. */
  void (*plan_destroy)(fft_plan *plan);
  backend_work *run; /* Takes an fft_request. */
} backend_fft;

extern const backend_fft cuda_fft;
extern const backend_fft cpu_fft;

#endif
