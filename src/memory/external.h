/* External buffers: storage over memory that someone else owns, such as a wrapped FFI array or a DLPack tensor.
 *
 * When the last reference to the storage goes, the buffer is put on a list for deferred release. It is unregistered,
 * and its owner is released, once its queued work is done. Unregistering blocks on the whole device, so that happens
 * only in external_release_deferred and external_revoke, and never in a finalizer. */
#ifndef PERI_MEMORY_EXTERNAL_H
#define PERI_MEMORY_EXTERNAL_H

#include "base/interval_tree.h"
#include "memory/hazard.h"

typedef struct external_buffer {
  range extent;   /* Its node in `externals`, if it has any bytes. The value is this buffer. */
  range activity; /* Its node among the active buffers of alias.c. */
  peri_storage *storage;
  peri_owner owner;
  peri_storage *parent; /* The allocator's storage that the memory lies in, if it does. */
  double pressure;      /* What it adds to the counter of that name. */
  int64_t hidden_bytes; /* See external_hold_hidden. */
  bool registers;       /* It is pageable host memory, which has to be registered with the back end. */
  bool foreign;         /* Another library allocated or registered it through a back end's driver. */
  bool active;
  struct external_buffer *next; /* In the list for deferred release. */
} external_buffer;

/* All the external buffers that have any bytes, including those whose release is deferred. */
extern interval_tree externals;

/* Makes storage over host, unified or device memory, whichever the pointer turns out to be. Pageable host memory is
 * registered with `on`. `flags` are storage flags. */
peri_status external_wrap(device *on, char *data, int64_t bytes, uint32_t flags, peri_owner owner, peri_storage **out);
/* Adds its bytes, which the garbage collector cannot see, to the memory pressure that triggers a collection. */
void external_add_pressure(external_buffer *self);
/* Says that the owner of a buffer with no bytes holds as much memory as `like` has, which then counts as its own. */
void external_hold_hidden(external_buffer *self, const peri_storage *like);
void external_defer_release(external_buffer *self);

typedef enum release_effort {
  RELEASE_UNOWNED, /* Only buffers with no owner, whose memory may vanish. These are always waited for. */
  RELEASE_QUICK,   /* Also those that need no wait, unless too many have piled up. */
  RELEASE_ALL
} release_effort;

peri_status external_release_deferred(release_effort effort);
/* Releases each buffer whose owner `matches`, even if it is still referenced. Any use of its storage is then an
 * error. */
void external_revoke(bool (*matches)(peri_owner owner, const void *key), const void *key);

/* The live external storage that covers the address, or NULL. */
peri_storage *external_find(const void *pointer);

typedef struct foreign_memory {
  peri_device device;
  peri_memory kind;
  const backend *backend;
  char *end;
} foreign_memory;

/* Whether a back end knows the address as something that another library allocated or registered. */
bool foreign_find(const void *pointer, foreign_memory *out);

#endif
