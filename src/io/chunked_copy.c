/* Copies between a file and an array in chunks. Each chunk is a view, so the ordinary copies deal with strides, pending
 * results and devices. */
#include "io/chunked_copy.h"

#include "array/array.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "exec/memcpy.h"
#include "io/struct_map.h"

#include <byteswap.h>
#include <errno.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are written from memory as little-endian");

/* A chunk that the host copies by itself stays in a core's cache until it has been written. */
enum { CACHED_CHUNK_BYTES = 512 << 10 };

/* The longest view within `limit` bytes that starts `done` bytes into the row-major order. It borrows the storage. */
static peri_array chunk_at(const peri_array *whole, int64_t done, int64_t limit) {
  peri_array chunk = *whole;
  int64_t inner = dtype_size(whole->_dtype);
  int cut = whole->_rank - 1;
  while (cut >= 0 && inner * whole->_shape[cut] <= limit) inner *= whole->_shape[cut--];
  int64_t position = done / inner;
  for (int d = cut; d >= 0; d--) {
    const int64_t index = position % whole->_shape[d];
    const int64_t max_extent = d == cut ? limit / inner : 1;
    chunk._offset += index * whole->_strides[d];
    chunk._shape[d] = whole->_shape[d] - index < max_extent ? whole->_shape[d] - index : max_extent;
    position /= whole->_shape[d];
  }
  return chunk;
}

/* Using unified memory would move its pages to the host. */
static bool is_plain_host_memory(const peri_array *array) {
  return array_is_contiguous(array) && host_reaches(array->_storage) && array->_storage->kind != PERI_MEMORY_UNIFIED;
}

static char *new_buffer(int64_t bytes) { return heap_resize(NULL, bytes < CHUNK_BYTES ? (size_t)bytes : CHUNK_BYTES); }

/* It still goes by chunks, so that a source's second pass over the bytes finds them in the cache. */
static peri_status fill_in_place(const peri_array *target, byte_source *source, void *context) {
  TRY(LOCKED(access_from_host(access_of(target, true))));
  errno = 0; /* As in chunked_fill. */
  for (int64_t done = 0; done < array_bytes(target);) {
    const peri_array chunk = chunk_at(target, done, CHUNK_BYTES);
    TRY(source(context, array_host_data(&chunk), array_bytes(&chunk)));
    done += array_bytes(&chunk);
  }
  return PERI_OK;
}

peri_status chunked_fill(const peri_array *target, byte_source *source, void *context) {
  if (array_count(target) == 0) return PERI_OK;
  if (is_plain_host_memory(target)) return fill_in_place(target, source, context);
  char *buffer = new_buffer(array_bytes(target));
  peri_status status = buffer ? PERI_OK : PERI_OUT_OF_MEMORY;
  for (int64_t done = 0; !status && done < array_bytes(target);) {
    const peri_array chunk = chunk_at(target, done, CHUNK_BYTES);
    status = source(context, buffer, array_bytes(&chunk));
    if (!status) status = peri_array_write(&chunk, buffer, array_bytes(&chunk));
    errno = 0; /* What a device's driver leaves there must not pass for a library's failed allocation. */
    done += array_bytes(&chunk);
  }
  heap_free(buffer);
  return status;
}

typedef struct element_decoder {
  const file_entry *entry;
  byte_source *source;
  void *context;
  const perix_struct_map *map;
  char *stored; /* Room for a chunk of the file's structs, if their bytes have to move. */
} element_decoder;

static peri_status decode_structs(void *context, void *buffer, int64_t bytes) {
  const element_decoder *self = context;
  const int64_t size = dtype_size(self->map->dtype);
  const int64_t stored_size = self->entry->struct_bytes;
  const int64_t count = bytes / size;
  if (!self->stored) TRY(self->source(self->context, buffer, bytes));
  for (int64_t done = 0, step = CHUNK_BYTES / stored_size; self->stored && done < count; done += step) {
    if (step > count - done) step = count - done;
    TRY(self->source(self->context, self->stored, step * stored_size));
    structs_gather(self->map->sources, (char *)buffer + done * size, size, self->stored, stored_size, step);
  }
  if (self->map->limits) structs_clamp(self->map->limits, buffer, size, count);
  return PERI_OK;
}

static peri_status decode_elements(void *context, void *buffer, int64_t bytes) {
  const element_decoder *self = context;
  TRY(self->source(self->context, buffer, bytes));
  /* NumPy takes any byte but 0 as true, and kernels take only 1. */
  if (self->entry->dtype == PERI_BOOL)
    for (uint8_t *each = buffer; each < (uint8_t *)buffer + bytes; each++) *each = *each != 0;
  const int64_t width = self->entry->big_endian ? dtype_size(dtype_real(self->entry->dtype)) : 1;
  if (width == 2)
    for (uint16_t *each = buffer; each < (uint16_t *)buffer + bytes / 2; each++) *each = bswap_16(*each);
  if (width == 4)
    for (uint32_t *each = buffer; each < (uint32_t *)buffer + bytes / 4; each++) *each = bswap_32(*each);
  if (width == 8)
    for (uint64_t *each = buffer; each < (uint64_t *)buffer + bytes / 8; each++) *each = bswap_64(*each);
  return PERI_OK;
}

peri_status chunked_fill_entry(const peri_array *target, const file_entry *entry, const perix_struct_map *map,
                               byte_source *source, void *context) {
  peri_array view = *target;
  for (int d = 0; entry->column_major && d < view._rank; d++) {
    view._shape[d] = target->_shape[view._rank - 1 - d];
    view._strides[d] = target->_strides[view._rank - 1 - d];
  }
  element_decoder decoder = {entry, source, context, map, NULL};
  if (map && map->sources && entry->bytes > 0) {
    decoder.stored = new_buffer(entry->bytes);
    if (!decoder.stored) return PERI_OUT_OF_MEMORY;
  }
  const peri_status status = chunked_fill(&view, map ? decode_structs : decode_elements, &decoder);
  heap_free(decoder.stored);
  return status;
}

static peri_status fetch(chunked_reader *self) {
  if (!self->buffer) self->buffer = new_buffer(array_bytes(self->array));
  if (!self->buffer) return PERI_OUT_OF_MEMORY;
  const bool is_cached = is_plain_host_memory(self->array) && dtype_size(self->array->_dtype) <= CACHED_CHUNK_BYTES;
  const peri_array chunk = chunk_at(self->array, self->fetched, is_cached ? CACHED_CHUNK_BYTES : CHUNK_BYTES);
  TRY(peri_array_read(&chunk, self->buffer, array_bytes(&chunk)));
  errno = 0; /* As in chunked_fill. */
  if (self->limits) structs_clamp(self->limits, self->buffer, dtype_size(chunk._dtype), array_count(&chunk));
  self->held = array_bytes(&chunk);
  self->fetched += self->held;
  self->used = 0;
  return PERI_OK;
}

peri_status chunked_reader_read(chunked_reader *self, void *out, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    if (self->used == self->held) TRY(fetch(self));
    const int64_t step = bytes - done < self->held - self->used ? bytes - done : self->held - self->used;
    memcpy((char *)out + done, self->buffer + self->used, (size_t)step);
    self->used += step;
    done += step;
  }
  return PERI_OK;
}

void chunked_reader_reset(chunked_reader *self) {
  heap_free(self->buffer);
  *self = (chunked_reader){.array = self->array, .limits = self->limits};
}

peri_status chunked_write(atomic_file *to, const perix_save_item *item) {
  if (!item->array) return atomic_file_write(to, item->data, item->bytes);
  chunked_reader reader = {.array = item->array, .limits = item->limits};
  peri_status status = PERI_OK;
  while (!status && reader.fetched < item->bytes) {
    status = fetch(&reader);
    if (!status) status = atomic_file_write(to, reader.buffer, reader.held);
  }
  chunked_reader_reset(&reader);
  return status;
}
