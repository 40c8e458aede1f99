/* Keeps registrations disjoint, by registering only the gaps between those that exist. */
#include "memory/registry.h"

#include "base/error.h"
#include "base/heap.h"
#include "memory/stream.h"

typedef struct registration {
  device *device;
  bool read_only;
} registration;

static ranges registered[BACKEND_COUNT];

static ranges *set_of(const backend *of) { return &registered[device_id(of, 0) / BACKEND_MAX_DEVICES]; }

range *registry_next(const backend *of, const char *begin, const char *end, range *previous) {
  return ranges_next(set_of(of), begin, end, previous);
}

device *registry_device(const range *item) { return ((const registration *)item->value)->device; }

size_t registry_run(const backend *of, const char *begin, size_t bytes) {
  const range *first = registry_next(of, begin, begin + bytes, NULL);
  if (!first) return bytes;
  const size_t run = (size_t)((first->begin > begin ? first->begin : first->end) - begin);
  return run < bytes ? run : bytes;
}

static peri_status add(device *on, char *begin, size_t bytes, bool read_only) {
  registration *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  self->device = on;
  peri_status status = ranges_add(set_of(on->backend), (range){begin, begin + bytes, self});
  if (!status) {
    /* Writable where the pages allow it, so that a later, writable wrap can share the registration. */
    status = on->backend->host_register(on->handle, begin, bytes, false);
    self->read_only = status && read_only;
    if (self->read_only) status = on->backend->host_register(on->handle, begin, bytes, true);
    if (status) ranges_remove(set_of(on->backend), begin, self);
  }
  if (status) heap_free(self);
  return device_report(on, status);
}

peri_status registry_cover(device *on, char *begin, char *end, bool read_only) {
  begin -= (uintptr_t)begin % REGISTRY_GRAIN;
  end += -(uintptr_t)end % REGISTRY_GRAIN;
  while (begin < end) {
    const size_t run = registry_run(on->backend, begin, (size_t)(end - begin));
    const range *found = registry_next(on->backend, begin, begin + 1, NULL);
    if (!found)
      TRY(add(on, begin, run, read_only));
    else if (!read_only && ((const registration *)found->value)->read_only)
      return FAIL(PERI_INVALID, "the memory at %p is mapped read-only; wrap it with readonly = true", (void *)begin);
    begin += run;
  }
  return PERI_OK;
}

void registry_remove(range item) {
  const device *on = registry_device(&item);
  on->backend->host_unregister(on->handle, item.begin);
  ranges_remove(set_of(on->backend), item.begin, item.value);
  heap_free(item.value);
}
