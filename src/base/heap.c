/* Host allocation that reports its failures. */
#include "base/heap.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

void *heap_resize(void *old, size_t bytes) {
  void *data = realloc(old, bytes ? bytes : 1);
  if (!data) error_set("out of memory: the host cannot allocate %zu bytes", bytes);
  return data;
}

void *heap_alloc(size_t bytes) {
  void *data = heap_resize(NULL, bytes);
  return data ? memset(data, 0, bytes) : NULL;
}

void *heap_copy(const void *data, size_t bytes) {
  void *copy = heap_resize(NULL, bytes);
  return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *heap_string(const char *string) { return heap_copy(string, strlen(string) + 1); }

void heap_free(void *data) { free(data); }
