/* A texture is row-major memory with a description, whose address is the object that kernels/cpu/texture.h samples. */
#include "backend/texture.h"

#include "backend/cpu/memory.h"
#include "base/error.h"
#include "base/heap.h"
#include "cpu/abi.h"

struct backend_texture {
  perigee_texture described;
  size_t bytes;
};

static perigee_texel_kind kind_of(peri_dtype dtype) {
  if (dtype == PERI_FLOAT32 || dtype == PERI_FLOAT16) return PERIGEE_TEXEL_FLOAT;
  return dtype == PERI_INT8 || dtype == PERI_INT16 || dtype == PERI_INT32 ? PERIGEE_TEXEL_SIGNED
                                                                          : PERIGEE_TEXEL_UNSIGNED;
}

static peri_status create(backend_device *device, const perix_texture_spec *spec, backend_texture **out,
                          uint64_t *object) {
  static const perigee_address_mode modes[] = {[PERIX_ADDRESS_WRAP] = PERIGEE_WRAP,
                                               [PERIX_ADDRESS_CLAMP] = PERIGEE_CLAMP,
                                               [PERIX_ADDRESS_MIRROR] = PERIGEE_MIRROR,
                                               [PERIX_ADDRESS_BORDER] = PERIGEE_BORDER};
  backend_texture made = {.described = {.kind = kind_of(spec->dtype),
                                        .channel_bytes = (int)dtype_size(spec->dtype),
                                        .channels = spec->channels,
                                        .rank = spec->is_fetched ? 0 : spec->rank,
                                        .is_linear = spec->is_linear,
                                        .is_normalized = spec->is_normalized,
                                        .to_float = spec->to_float},
                          .bytes = texture_bytes(spec)};
  for (int d = 0; d < 3; d++) {
    made.described.extent[d] = spec->extent[d];
    made.described.address[d] = modes[spec->address[d]];
  }
  TRY(cpu_memory_alloc(device, PERI_MEMORY_DEVICE, made.bytes, &made.described.texels));
  *out = heap_copy(&made, sizeof made);
  if (!*out) {
    cpu_memory_free(device, PERI_MEMORY_DEVICE, made.described.texels, made.bytes);
    return PERI_OUT_OF_MEMORY;
  }
  *object = (uintptr_t) & (*out)->described;
  return PERI_OK;
}

static void destroy(backend_texture *self) {
  cpu_memory_free(NULL, PERI_MEMORY_DEVICE, self->described.texels, self->bytes);
  heap_free(self);
}

static peri_status write_texels(backend_stream *stream, const void *bytes) {
  const texture_write *request = bytes;
  return cpu_copy(stream, request->texture->described.texels, request->source, request->texture->bytes);
}

const backend_textures cpu_textures = {.create = create, .destroy = destroy, .write = write_texels};
