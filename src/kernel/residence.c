/* Loads a module's binaries, moves its variables into the newest, and unloads them all in the end. */
#include "kernel/residence.h"

#include "base/error.h"
#include "base/heap.h"
#include "memory/recorder.h"

#include <inttypes.h>

/* An older one stays loaded: it holds the constants, and any function whose address was taken. */
typedef struct binary {
  const text *image;
  backend_module *handle;
  const char *ready_for; /* The signature whose variables are in it. */
  struct binary *next;
} binary;

static void drop(void *context) {
  residence *self = context;
  if (--self->refs > 0) return;
  for (binary *next = NULL; self->binaries; self->binaries = next) {
    next = self->binaries->next;
    if (self->device->handle) self->device->backend->module_unload(self->binaries->handle);
    heap_free(self->binaries);
  }
  heap_free(self);
}

static peri_status borrow(residence *self, void *data, int64_t bytes, peri_storage **out) {
  TRY(storage_borrow(self->device, data, bytes, (peri_owner){drop, self}, out));
  self->refs++;
  return PERI_OK;
}

void variable_reach(variable *self, access_span *spans, int count) {
  for (int i = 0; i < self->reached_count; i++) storage_release(self->reached[i].storage);
  heap_free(self->reached);
  self->reached = spans;
  self->reached_count = count;
}

void residence_leave(residence *self) {
  if (!self) return;
  for (variable *next = NULL; self->variables; self->variables = next) {
    next = self->variables->next;
    variable_reach(self->variables, NULL, 0);
    storage_release(self->variables->storage);
    heap_free(self->variables);
  }
  storage_release(self->code);
}

peri_status residence_enter(residence **slot, device *on) {
  if (*slot && (*slot)->device == on) return PERI_OK;
  residence *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  self->device = on;
  const peri_status status = borrow(self, NULL, 0, &self->code);
  if (status != PERI_OK) {
    heap_free(self);
    return status;
  }
  residence_leave(*slot);
  *slot = self;
  return PERI_OK;
}

variable *residence_variable(const residence *self, const char *identity) {
  variable *each = self->variables;
  while (each && strcmp(each->identity, identity) != 0) each = each->next;
  return each;
}

static peri_status add_variable(residence *self, const entity *declared, char *data, size_t bytes) {
  variable *made = heap_alloc(sizeof *made);
  if (!made) return PERI_OUT_OF_MEMORY;
  *made = (variable){.identity = declared->identity, .facts = declared->facts, .next = self->variables};
  made->origin = made->destination = data;
  const peri_status status = borrow(self, data, (int64_t)bytes, &made->storage);
  if (status != PERI_OK) {
    heap_free(made);
    return status;
  }
  if (declared->facts.flags & ENTITY_CONST) made->storage->flags |= STORAGE_READ_ONLY;
  self->variables = made;
  return PERI_OK;
}

/* Adds the variable, or notes where it is to move. */
static peri_status locate(residence *self, backend_module *handle, const entity *declared) {
  void *data = NULL;
  size_t bytes = 0;
  const peri_status status = self->device->backend->module_variable(handle, declared->symbol, &data, &bytes);
  if (status != PERI_OK && status != PERI_OUT_OF_MEMORY && (declared->facts.flags & ENTITY_HIDDEN)) {
    self->has_unreachable_state = true;
    return PERI_OK;
  }
  TRY(device_report(self->device, status));
  if (entity_size_count(declared) && entity_size(declared, 0) != (int64_t)bytes)
    return FAIL(PERI_INVALID, "the variable '%s' has %" PRId64 " bytes in the signature but %zu in the code",
                declared->name, entity_size(declared, 0), bytes);
  variable *known = residence_variable(self, declared->identity);
  if (!known) return add_variable(self, declared, data, bytes);
  if (known->facts.fingerprint != declared->facts.fingerprint || known->storage->bytes != (int64_t)bytes)
    return FAIL(PERI_INVALID, "the variable '%s' has changed its type since the module was made", declared->name);
  if (!(known->facts.flags & ENTITY_CONST)) known->destination = data;
  return PERI_OK;
}

/* Makes the words that point into a moving variable point into its new place. */
static void relocate(const residence *self, char *contents, size_t bytes) {
  for (uintptr_t word = 0; bytes >= sizeof word; bytes -= sizeof word, contents += sizeof word) {
    memcpy(&word, contents, sizeof word);
    const variable *target = self->variables;
    while (target && word - (uintptr_t)target->origin >= (uintptr_t)target->storage->bytes) target = target->next;
    if (!target) continue;
    word += (uintptr_t)target->destination - (uintptr_t)target->origin;
    memcpy(contents, &word, sizeof word);
  }
}

static peri_status transfer(device *on, void *target, const void *source, size_t bytes) {
  TRY(device_check(on));
  peri_stream *stream = stream_current(on);
  TRY(device_report(on, on->backend->copy(stream->handle, target, source, bytes)));
  return mark_wait_fully(stream_advance(stream, NULL));
}

static peri_status copy_contents(const residence *self, const variable *moving) {
  const size_t bytes = (size_t)moving->storage->bytes;
  if (!(moving->facts.flags & ENTITY_HOLDS_POINTER))
    return transfer(self->device, moving->destination, moving->storage->data, bytes);
  char *contents = heap_alloc(bytes);
  if (!contents) return PERI_OUT_OF_MEMORY;
  peri_status status = transfer(self->device, contents, moving->storage->data, bytes);
  if (status == PERI_OK) {
    relocate(self, contents, bytes);
    status = transfer(self->device, moving->destination, contents, bytes);
  }
  heap_free(contents);
  return status;
}

/* A variable is whole in one place or the other at every step, so after a failure this can be run again. */
static peri_status move_variables(residence *self) {
  for (variable *each = self->variables; each; each = each->next) {
    if (each->storage->data == each->destination || !each->storage->bytes) continue;
    if (recorder_current())
      return FAIL(PERI_INVALID, "a new template instance moves its module's variables, which gpu.graph cannot record; "
                                "launch it once before recording");
    TRY(access_from_host((access_span){each->storage, 0, each->storage->bytes, true}));
    TRY(copy_contents(self, each));
    TRY(storage_repoint(each->storage, each->destination));
  }
  for (variable *each = self->variables; each; each = each->next) each->origin = each->destination;
  return PERI_OK;
}

static peri_status find_or_load(residence *self, const text *image, binary **out) {
  for (*out = self->binaries; *out; *out = (*out)->next)
    if ((*out)->image == image) return PERI_OK;
  binary *made = heap_alloc(sizeof *made);
  if (!made) return PERI_OUT_OF_MEMORY;
  *made = (binary){.image = image, .next = self->binaries};
  device *on = self->device;
  const peri_status status = on->backend->module_load(on->handle, image->data, image->length, &made->handle);
  if (status != PERI_OK) {
    heap_free(made);
    return device_report(on, status);
  }
  *out = self->binaries = made;
  return PERI_OK;
}

peri_status residence_load(residence *self, const text *image, slice signature, backend_module **out) {
  binary *loaded = NULL;
  TRY(find_or_load(self, image, &loaded));
  if (loaded->ready_for != signature.data) {
    entity each;
    for (slice rest = signature; entity_take(&rest, &each);)
      if (each.facts.kind == PERIX_VARIABLE) TRY(locate(self, loaded->handle, &each));
    TRY(move_variables(self));
    loaded->ready_for = signature.data;
  }
  *out = loaded->handle;
  return PERI_OK;
}
