/* A back end's textures. Each has memory of its own, in whatever layout the device samples best. */
#ifndef PERI_BACKEND_TEXTURE_H
#define PERI_BACKEND_TEXTURE_H

#include "backend/backend.h"
#include "backend/binding.h"
#include "base/dtype.h"

typedef struct backend_texture backend_texture;

typedef struct backend_textures {
  /* `object` is the value of a kernel's cudaTextureObject_t. The texels are unset. */
  peri_status (*create)(backend_device *device, const perix_texture_spec *spec, backend_texture **out,
                        uint64_t *object);
  /* No queued work may use it. Its device may have been closed. */
  void (*destroy)(backend_texture *texture);
  /* Takes a texture_write. */
  backend_work *write;
} backend_textures;

/* A request to set all the texels, from device memory that has them in row-major order. */
typedef struct texture_write {
  backend_texture *texture;
  const void *source;
} texture_write;

static inline size_t texture_row_bytes(const perix_texture_spec *spec) {
  return (size_t)spec->extent[0] * (size_t)spec->channels * (size_t)dtype_size(spec->dtype);
}

static inline size_t texture_bytes(const perix_texture_spec *spec) {
  return texture_row_bytes(spec) * (size_t)spec->extent[1] * (size_t)spec->extent[2];
}

extern const backend_textures cuda_textures, cpu_textures;

#endif
