/* Reads and writes the safetensors format, which is a header followed by each array's elements. */
#include "base/dtype.h"
#include "base/heap.h"
#include "io/safetensors_header.h"
#include "io/window.h"

#include <stdlib.h>

static peri_status read_manifest(perix_file *file) {
  return safetensors_header_read(&file->manifest, window_read, &(file_window){.file = file}, file->bytes);
}

/* With the widest elements first, every array is aligned for a reader that maps the file. */
static int widest_first(const void *first, const void *second, void *context) {
  const perix_save_request *request = context;
  const int64_t a = *(const int64_t *)first;
  const int64_t b = *(const int64_t *)second;
  const int64_t narrower = dtype_size(request->items[b].dtype) - dtype_size(request->items[a].dtype);
  return narrower ? (int)narrower : (a > b) - (a < b);
}

static peri_status write_arrays(atomic_file *to, const perix_save_request *request) {
  int64_t *order = heap_alloc((size_t)(request->count + 1) * sizeof *order);
  if (!order) return PERI_OUT_OF_MEMORY;
  for (int64_t i = 0; i < request->count; i++) order[i] = i;
  qsort_r(order, (size_t)request->count, sizeof *order, widest_first, (void *)request);
  strbuf header = {0};
  peri_status status = safetensors_header_write(&header, request, order);
  if (!status) status = atomic_file_write(to, header.data, (int64_t)header.length);
  for (int64_t i = 0; !status && i < request->count; i++) status = chunked_write(to, &request->items[order[i]]);
  strbuf_free(&header);
  heap_free(order);
  return status;
}

const file_format safetensors_format = {
    .name = "safetensors", .read_manifest = read_manifest, .stream = stream_plain_entry, .write = write_arrays};
