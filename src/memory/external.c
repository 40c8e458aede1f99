/* Wraps memory that others own, and releases it, deferred, once nothing needs it. */
#include "memory/external.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "memory/alias.h"
#include "memory/allocator.h"
#include "memory/host_registry.h"
#include "memory/pinning.h"

/* Past either limit, the deferred releases are waited for, so that owners cannot pile up behind a busy device. A single
 * buffer is exempt from the limit on bytes, or an asynchronous copy of a large buffer would block. */
enum { MAX_DEFERRED = 256, MAX_DEFERRED_BYTES = 256 << 20 };

interval_tree externals;
static external_buffer *deferred;
static int64_t deferred_count;
static int64_t deferred_bytes;

static char *end_of(const peri_storage *storage) { return storage->data ? storage->data + storage->bytes : NULL; }

bool foreign_find(const void *pointer, foreign_memory *out) {
  /* Back ends with no open device are asked too. Otherwise a program that runs on the CPU would take a GPU's address
   * for host memory. */
  for (int index = 0; index < BACKEND_COUNT; index++) {
    const backend *asked = backend_at(index);
    if (!asked->pointer_query || host_registry_next(asked, pointer, (const char *)pointer + 1, NULL)) continue;
    pointer_facts facts = {0};
    asked->pointer_query(pointer, &facts);
    if (!facts.known) continue;
    *out = (foreign_memory){device_id(asked, facts.ordinal), facts.kind, asked, facts.base + facts.bytes};
    return true;
  }
  return false;
}

peri_storage *external_find(const void *pointer) {
  const char *at = pointer;
  peri_storage *best = NULL;
  for (range *each = NULL; (each = interval_tree_next(&externals, at, at + 1, each));) {
    peri_storage *storage = ((external_buffer *)each->value)->storage;
    if (storage->refs > 0 && !storage->device->failure && (!best || end_of(storage) > end_of(best))) best = storage;
  }
  return best;
}

static void add_to_tree(external_buffer *self) {
  peri_storage *storage = self->storage;
  if (storage->bytes == 0) return;
  self->extent = (range){.begin = storage->data, .end = end_of(storage), .value = self};
  interval_tree_add(&externals, &self->extent);
  storage->flags |= STORAGE_ALIASED;
}

static void remove_from_tree(external_buffer *self) {
  alias_deactivate(self);
  if (self->extent.value) interval_tree_remove(&externals, &self->extent);
  self->extent.value = NULL;
}

static peri_status create_external(device *on, peri_memory kind, char *data, int64_t bytes, peri_storage **out) {
  peri_storage *storage = NULL;
  TRY(storage_declare(on, kind, bytes, &storage));
  external_buffer *self = heap_alloc(sizeof *self);
  if (!self) {
    storage_release(storage);
    return PERI_OUT_OF_MEMORY;
  }
  storage->data = bytes ? data : NULL;
  storage->flags |= STORAGE_EXPOSED;
  storage->recording = 0; /* A module or a plan that a recording first needs is real all the same. */
  storage->external = self;
  self->storage = storage;
  add_to_tree(self);
  *out = storage;
  return PERI_OK;
}

peri_status storage_borrow(device *on, void *data, int64_t bytes, peri_owner owner, peri_storage **out) {
  TRY(create_external(on, PERI_MEMORY_DEVICE, data, bytes, out));
  (*out)->external->owner = owner;
  return PERI_OK;
}

/* Where wrapped memory turns out to live. */
typedef struct origin {
  device *device;
  peri_memory kind;
  peri_storage *parent;
  bool registers;
} origin;

static peri_status find_origin(char *data, int64_t bytes, origin *found) {
  foreign_memory foreign;
  char *end = NULL;
  if (bytes == 0) return PERI_OK;
  if (allocator_find(data, &found->parent)) {
    if (!found->parent)
      return FAIL(PERI_INVALID, "the memory at %p belonged to an array that has been freed", (void *)data);
    TRY(storage_expose(found->parent));
    found->device = found->parent->device;
    found->kind = found->parent->kind;
    end = end_of(found->parent);
  } else if (foreign_find(data, &foreign) &&
             (foreign.kind == PERI_MEMORY_DEVICE || foreign.backend == found->device->backend)) {
    if (foreign.kind == PERI_MEMORY_DEVICE) TRY(device_get(foreign.device, &found->device));
    found->kind = foreign.kind;
    end = foreign.end;
  }
  found->registers = !end;
  if (!end || bytes <= end - data) return PERI_OK;
  return FAIL(PERI_INVALID, "the array needs %s but the allocation ends %s after the pointer",
              format_bytes(bytes).chars, format_bytes(end - data).chars);
}

void external_add_pressure(external_buffer *self) {
  counters.pressure += allocator_pressure(self->storage) - self->pressure;
  self->pressure = allocator_pressure(self->storage);
}

void external_hold_hidden(external_buffer *self, const peri_storage *like) {
  self->hidden_bytes = like->bytes;
  self->pressure = allocator_pressure(like);
  counters.pressure += self->pressure;
}

peri_status external_wrap(device *on, char *data, int64_t bytes, uint32_t flags, peri_owner owner, peri_storage **out) {
  TRY(external_release_deferred(RELEASE_UNOWNED));
  origin found = {.device = on, .kind = PERI_MEMORY_HOST};
  TRY(find_origin(data, bytes, &found));
  /* Another wrap of a buffer keeps no more memory alive than the first does. */
  const bool is_new = bytes > 0 && !found.parent && !interval_tree_next(&externals, data, data + bytes, NULL);
  peri_storage *storage = NULL;
  TRY(create_external(found.device, found.kind, data, bytes, &storage));
  external_buffer *self = storage->external;
  storage->flags |= flags;
  storage->blocking_users = (flags & STORAGE_BLOCKING) != 0;
  self->registers = found.registers;
  self->foreign = bytes > 0 && !found.registers && !found.parent;
  self->parent = found.parent;
  if (self->parent) {
    storage_retain(self->parent);
    self->parent->flags |= STORAGE_ALIASED;
  }
  if (is_new) external_add_pressure(self);
  const peri_status status = external_pin(self);
  if (status) {
    /* It has no owner yet, so it is released at once, with whatever part of it was registered. */
    storage_release(storage);
    (void)external_release_deferred(RELEASE_UNOWNED);
    return status;
  }
  self->owner = owner;
  *out = storage;
  return PERI_OK;
}

void external_defer_release(external_buffer *self) {
  self->next = deferred;
  deferred = self;
  deferred_count++;
  deferred_bytes += self->storage->bytes + self->hidden_bytes;
}

static void release_buffer(external_buffer *self) {
  external_unpin(self);
  remove_from_tree(self);
  counters.pressure -= self->pressure;
  if (self->owner.release) self->owner.release(self->owner.context);
  peri_storage *parent = self->parent;
  *self = (external_buffer){.storage = self->storage, .next = self->next};
  storage_release(parent);
}

/* Whether it can be released without waiting. If not, `*busy` is a device that the release would wait for. */
static bool is_ready(const external_buffer *self, device **busy) {
  const usage *past = &self->storage->usage;
  *busy = self->storage->device;
  for (int r = 0; r <= USAGE_READERS; r++) {
    const timeline_point use = r < USAGE_READERS ? past->reads[r] : past->write;
    if (timeline_poll(use)) continue;
    *busy = use.stream->device;
    return false;
  }
  if (!external_has_spare_registration(self)) return true;
  for (peri_device id = 0; id < MAX_DEVICES; id++) {
    *busy = device_if_open(id);
    if (*busy && (*busy)->backend == self->storage->device->backend && !device_poll(*busy)) return false;
  }
  return true;
}

peri_status external_release_deferred(release_effort effort) {
  if (effort == RELEASE_QUICK &&
      (deferred_count > MAX_DEFERRED || (deferred_count > 1 && deferred_bytes > MAX_DEFERRED_BYTES)))
    effort = RELEASE_ALL;
  const device *waited = NULL;
  for (external_buffer **link = &deferred; *link;) {
    external_buffer *self = *link;
    const bool urgent = effort == RELEASE_ALL || !self->owner.release;
    device *busy = NULL;
    if ((urgent || effort == RELEASE_QUICK) && is_ready(self, &busy)) {
      *link = self->next;
      deferred_count--;
      deferred_bytes -= self->storage->bytes + self->hidden_bytes;
      release_buffer(self);
      heap_free(self->storage);
      heap_free(self);
    } else if (!urgent) {
      link = &self->next;
    } else if (busy == waited) {
      device_quiesce(busy); /* Another thread refills it whenever the lock is released. */
    } else {
      if (device_wait(busy) == PERI_INTERRUPTED) return PERI_INTERRUPTED;
      waited = busy;
      link = &deferred;
    }
  }
  return PERI_OK;
}

void external_revoke(bool (*matches)(peri_owner owner, const void *key), const void *key) {
  for (const range *extent = interval_tree_after(&externals, NULL), *next = NULL; extent; extent = next) {
    external_buffer *self = extent->value;
    next = interval_tree_after(&externals, extent);
    if (!matches(self->owner, key)) continue;
    for (device *busy = NULL; !is_ready(self, &busy);) device_quiesce(busy);
    release_buffer(self);
    self->storage->flags |= STORAGE_REVOKED;
    self->storage->host_access = PERIX_MUST_WAIT;
  }
}
