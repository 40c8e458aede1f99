/* Address ranges in one array, sorted by their start. */
#include "base/ranges.h"

#include "base/heap.h"

#include <string.h>

static size_t first_from(const ranges *self, uintptr_t address) {
  size_t low = 0;
  size_t high = self->count;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if ((uintptr_t)self->items[middle].begin < address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

peri_status ranges_add(ranges *self, range item) {
  if (self->count == self->capacity) {
    const size_t capacity = self->capacity ? 2 * self->capacity : 16;
    range *items = heap_resize(self->items, capacity * sizeof *items);
    if (!items) return PERI_OUT_OF_MEMORY;
    self->items = items;
    self->capacity = capacity;
  }
  const size_t at = first_from(self, (uintptr_t)item.begin);
  memmove(self->items + at + 1, self->items + at, (self->count - at) * sizeof item);
  self->items[at] = item;
  self->count++;
  if ((size_t)(item.end - item.begin) > self->longest) self->longest = (size_t)(item.end - item.begin);
  return PERI_OK;
}

void ranges_remove(ranges *self, const char *begin, const void *value) {
  size_t at = first_from(self, (uintptr_t)begin);
  while (at < self->count && self->items[at].value != value) at++;
  if (at == self->count) return;
  self->count--;
  memmove(self->items + at, self->items + at + 1, (self->count - at) * sizeof(range));
  if (self->count > 0) return;
  heap_free(self->items);
  *self = (ranges){0};
}

range *ranges_next(const ranges *self, const char *begin, const char *end, range *previous) {
  const uintptr_t from = (uintptr_t)begin;
  size_t at = previous ? (size_t)(previous - self->items) + 1
                       : first_from(self, from > self->longest ? from - self->longest : 0);
  for (; at < self->count && (uintptr_t)self->items[at].begin < (uintptr_t)end; at++)
    if ((uintptr_t)self->items[at].end > from) return &self->items[at];
  return NULL;
}
