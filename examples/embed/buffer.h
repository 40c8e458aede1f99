/* What the host program owns: memory and a stream, from the CUDA runtime where there is a GPU. */
#ifndef BUFFER_H
#define BUFFER_H

#include <perigee.h>

typedef struct buffer {
  void *data;
  size_t bytes;
  bool on_gpu;
  void *cuda_stream;
  peri_device device;
  peri_stream *stream; /* Perigee's name for `cuda_stream`, or without a GPU a stream of its own. */
} buffer;

peri_status buffer_open(buffer *self, size_t bytes);
/* The host's own work: copies `bytes` bytes into the buffer or out of it, in the stream's order. */
void buffer_copy(const buffer *self, void *target, const void *source);
void buffer_free(buffer *self);

#endif
