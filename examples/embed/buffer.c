/* Makes the host's memory and stream with the CUDA runtime, or does without it. */
#include "buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void fail(const char *message) {
  fprintf(stderr, "host: %s\n", message);
  exit(EXIT_FAILURE);
}

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>

static void check_cuda(cudaError_t result) {
  if (result != cudaSuccess) fail(cudaGetErrorString(result));
}

static peri_status open_on_gpu(buffer *self) {
  cudaStream_t stream = NULL;
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal));
  check_cuda(cudaMalloc(&self->data, self->bytes));
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  self->on_gpu = true;
  self->cuda_stream = stream;
  const peri_status status = peri_device_from_cuda(ordinal, &self->device);
  return status == PERI_OK ? peri_stream_adopt(&self->stream, self->device, stream) : status;
}
#endif

peri_status buffer_open(buffer *self, size_t bytes) {
  *self = (buffer){.bytes = bytes};
#ifdef WITH_CUDA
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0) return open_on_gpu(self);
#endif
  self->data = malloc(bytes);
  if (!self->data) fail("there is no memory for the buffer");
  const peri_status status = peri_device_find("cpu", &self->device);
  return status == PERI_OK ? peri_stream_create(&self->stream, self->device) : status;
}

void buffer_copy(const buffer *self, void *target, const void *source) {
#ifdef WITH_CUDA
  if (self->on_gpu) {
    check_cuda(cudaMemcpyAsync(target, source, self->bytes, cudaMemcpyDefault, self->cuda_stream));
    return;
  }
#endif
  /* Only Perigee can queue work on a CPU stream, so the host takes its turn by waiting. */
  if (peri_stream_sync(self->stream) != PERI_OK) fail(peri_last_error());
  memcpy(target, source, self->bytes);
}

void buffer_free(buffer *self) {
  peri_stream_release(self->stream);
#ifdef WITH_CUDA
  if (self->on_gpu) {
    check_cuda(cudaFree(self->data));
    check_cuda(cudaStreamDestroy(self->cuda_stream));
    return;
  }
#endif
  free(self->data);
}
