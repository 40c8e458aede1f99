/* Builds the list of a file's arrays. */
#include "io/manifest.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/heap.h"

#include <string.h>

peri_status manifest_add(file_manifest *self, const char *name, size_t name_bytes, file_entry **out) {
  if (self->count == self->capacity) {
    const int64_t capacity = 2 * self->capacity + 1;
    file_entry *entries = heap_resize(self->entries, (size_t)capacity * sizeof *entries);
    if (!entries) return PERI_OUT_OF_MEMORY;
    self->entries = entries;
    self->capacity = capacity;
  }
  char *copy = NULL;
  if (name) {
    copy = heap_alloc(name_bytes + 1);
    if (!copy) return PERI_OUT_OF_MEMORY;
    memcpy(copy, name, name_bytes);
  }
  *out = &self->entries[self->count++];
  **out = (file_entry){.item = {.name = copy, .name_bytes = name_bytes}};
  return PERI_OK;
}

void manifest_free(file_manifest *self) {
  for (int64_t i = 0; i < self->count; i++) {
    heap_free((char *)self->entries[i].item.name);
    heap_free((char *)self->entries[i].item.refusal);
    strbuf_free(&self->entries[i].members);
    strbuf_free(&self->entries[i].member_names);
  }
  heap_free(self->entries);
  strbuf_free(&self->metadata);
}

peri_status entry_compute_bytes(file_entry *self) {
  int64_t bytes = self->struct_bytes ? self->struct_bytes : dtype_size(self->dtype);
  bool empty = false;
  for (int d = 0; d < self->rank; d++) {
    empty |= self->shape[d] == 0;
    if (self->shape[d] && __builtin_mul_overflow(bytes, self->shape[d], &bytes))
      return FAIL(PERI_INVALID, "the size of the shape %s overflows", format_shape(self->rank, self->shape).chars);
  }
  self->bytes = empty ? 0 : bytes;
  return PERI_OK;
}

peri_status entry_set_unsupported(file_entry *self) {
  self->item.refusal = heap_string(peri_last_error());
  return self->item.refusal ? PERI_OK : PERI_OUT_OF_MEMORY;
}
