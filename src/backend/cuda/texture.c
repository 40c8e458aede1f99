/* Texture objects, over CUDA arrays, or for tex1Dfetch over linear memory. */
#include "backend/texture.h"

#include "backend/cuda/driver.h"
#include "backend/cuda/entries.h"
#include "base/error.h"
#include "base/heap.h"

#include <pthread.h>
#include <string.h>

struct backend_texture {
  backend_device *device; /* NULL once that is closed, and the driver's objects with it. */
  perix_texture_spec spec;
  CUarray array;
  CUdeviceptr linear;
  CUtexObject object;
  backend_texture *next, **link;
};

/* A context that others share outlives a reset, so a device that closes has to find its textures. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static backend_texture *textures;

static CUarray_format format_of(peri_dtype dtype) {
  switch (dtype) {
  case PERI_INT8: return CU_AD_FORMAT_SIGNED_INT8;
  case PERI_INT16: return CU_AD_FORMAT_SIGNED_INT16;
  case PERI_INT32: return CU_AD_FORMAT_SIGNED_INT32;
  case PERI_UINT8: return CU_AD_FORMAT_UNSIGNED_INT8;
  case PERI_UINT16: return CU_AD_FORMAT_UNSIGNED_INT16;
  case PERI_UINT32: return CU_AD_FORMAT_UNSIGNED_INT32;
  case PERI_FLOAT16: return CU_AD_FORMAT_HALF;
  default: return CU_AD_FORMAT_FLOAT;
  }
}

/* Linear memory comes straight from the driver, which aligns it as a texture needs. */
static CUresult allocate(backend_texture *self, CUDA_RESOURCE_DESC *out) {
  const perix_texture_spec *spec = &self->spec;
  if (spec->is_fetched) {
    out->resType = CU_RESOURCE_TYPE_LINEAR;
    out->res.linear.format = format_of(spec->dtype);
    out->res.linear.numChannels = (unsigned)spec->channels;
    out->res.linear.sizeInBytes = texture_bytes(spec);
    const CUresult result = cuda.cuMemAlloc(&out->res.linear.devPtr, texture_bytes(spec));
    if (result == CUDA_SUCCESS) self->linear = out->res.linear.devPtr;
    return result;
  }
  const CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = (size_t)spec->extent[0],
                                         .Height = spec->rank > 1 ? (size_t)spec->extent[1] : 0,
                                         .Depth = spec->rank > 2 ? (size_t)spec->extent[2] : 0,
                                         .Format = format_of(spec->dtype),
                                         .NumChannels = (unsigned)spec->channels};
  out->resType = CU_RESOURCE_TYPE_ARRAY;
  const CUresult result = cuda.cuArray3DCreate(&out->res.array.hArray, &shape);
  if (result == CUDA_SUCCESS) self->array = out->res.array.hArray;
  return result;
}

static CUresult free_memory(const backend_texture *self) {
  return self->array ? cuda.cuArrayDestroy(self->array) : cuda.cuMemFree(self->linear);
}

static CUresult make_object(backend_texture *self) {
  static const CUaddress_mode modes[] = {[PERIX_ADDRESS_WRAP] = CU_TR_ADDRESS_MODE_WRAP,
                                         [PERIX_ADDRESS_CLAMP] = CU_TR_ADDRESS_MODE_CLAMP,
                                         [PERIX_ADDRESS_MIRROR] = CU_TR_ADDRESS_MODE_MIRROR,
                                         [PERIX_ADDRESS_BORDER] = CU_TR_ADDRESS_MODE_BORDER};
  const perix_texture_spec *spec = &self->spec;
  const bool gives_floats = spec->to_float || spec->dtype == PERI_FLOAT32 || spec->dtype == PERI_FLOAT16;
  const CUDA_TEXTURE_DESC sampling = {
      .addressMode = {modes[spec->address[0]], modes[spec->address[1]], modes[spec->address[2]]},
      .filterMode = spec->is_linear ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT,
      .flags =
          (gives_floats ? 0U : CU_TRSF_READ_AS_INTEGER) | (spec->is_normalized ? CU_TRSF_NORMALIZED_COORDINATES : 0U)};
  CUDA_RESOURCE_DESC resource;
  memset(&resource, 0, sizeof resource); /* An initialiser would clear only the union's first member. */
  CUresult result = allocate(self, &resource);
  if (result != CUDA_SUCCESS) return result;
  result = cuda.cuTexObjectCreate(&self->object, &resource, &sampling, NULL);
  if (result != CUDA_SUCCESS) free_memory(self);
  return result;
}

static peri_status create(backend_device *device, const perix_texture_spec *spec, backend_texture **out,
                          uint64_t *object) {
  backend_texture *self = heap_copy(&(backend_texture){.device = device, .spec = *spec}, sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  const CUresult result = CUDA_IN(device, make_object(self));
  if (result != CUDA_SUCCESS) {
    heap_free(self);
    return cuda_fail(result, "make the texture");
  }
  pthread_mutex_lock(&lock);
  self->next = textures;
  self->link = &textures;
  if (textures) textures->link = &self->next;
  textures = *out = self;
  pthread_mutex_unlock(&lock);
  *object = self->object;
  return PERI_OK;
}

static void close_object(backend_texture *self) {
  CUDA_IN(self->device, cuda.cuTexObjectDestroy(self->object));
  CUDA_IN(self->device, free_memory(self));
  self->device = NULL;
}

static void destroy(backend_texture *self) {
  pthread_mutex_lock(&lock);
  if (self->device) close_object(self);
  *self->link = self->next;
  if (self->next) self->next->link = self->link;
  pthread_mutex_unlock(&lock);
  heap_free(self);
}

void cuda_textures_close(const backend_device *device) {
  pthread_mutex_lock(&lock);
  for (backend_texture *each = textures; each; each = each->next)
    if (each->device == device) close_object(each);
  pthread_mutex_unlock(&lock);
}

static peri_status write_texels(backend_stream *stream, const void *bytes) {
  const texture_write *request = bytes;
  const backend_texture *self = request->texture;
  const perix_texture_spec *spec = &self->spec;
  if (!self->array) return cuda_copy(stream, cuda_pointer(self->linear), request->source, texture_bytes(spec));
  const CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                              .srcDevice = cuda_address(request->source),
                              .srcPitch = texture_row_bytes(spec),
                              .srcHeight = (size_t)spec->extent[1],
                              .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                              .dstArray = self->array,
                              .WidthInBytes = texture_row_bytes(spec),
                              .Height = (size_t)spec->extent[1],
                              .Depth = (size_t)spec->extent[2]};
  return cuda_check(CUDA_IN(stream->device, cuda.cuMemcpy3DAsync(&copy, stream->handle)), "copy to the texture");
}

const backend_textures cuda_textures = {.create = create, .destroy = destroy, .write = write_texels};
