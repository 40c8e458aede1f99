/* Storage over memory that someone else owns.
 *
 * A loan outlives its storage's last reference: it is retired then, and is settled, which releases the owner, once its
 * work is done and its memory is no longer registered. Unregistering waits for the whole device, so settling happens
 * only in the calls named here, never in a finalizer. */
#ifndef PERI_MEMORY_LOAN_H
#define PERI_MEMORY_LOAN_H

#include "base/ranges.h"
#include "memory/access.h"

/* Storage over host, unified or device memory, as the pointer turns out to be; host memory is registered with `on`.
 * `flags` are storage flags. */
peri_status loan_wrap(device *on, char *data, int64_t bytes, uint32_t flags, peri_owner owner, peri_storage **out);
/* Gives an owner to a loan that was made without one. */
void loan_set_owner(struct loan *self, peri_owner owner);
/* Registers the memory, where the loan needs that. */
peri_status loan_map(struct loan *self);
/* Whether another library had the memory from a back end. */
bool loan_is_foreign(const struct loan *self);
void loan_retire(struct loan *self);

typedef enum settle_effort {
  SETTLE_UNOWNED, /* Only the loans with no owner, whose memory may vanish at any time. These are always waited for. */
  SETTLE_QUICK,   /* Also those that need no wait, unless too many have piled up. */
  SETTLE_ALL
} settle_effort;

peri_status loans_settle(settle_effort effort);
/* Ends, referenced or not, each loan whose owner `matches`; any use of its storage is then an error. */
void loans_revoke(bool (*matches)(peri_owner owner, const void *key), const void *key);
/* Unregisters the memory that a lost device registered, and registers it anew for other devices that share it. */
void loans_leave_device(const device *lost);

/* Referenced storage over the address, or NULL. */
peri_storage *loan_find(const void *pointer);

/* Start from {0}. */
typedef struct alias_walk {
  peri_storage *storage;
  range *at;
  bool past_pool;
} alias_walk;

bool loan_step_alias(const access_span *span, alias_walk *walk);

/* Steps to the next other storage over any of the span's addresses. Holds only while the lock does. */
static inline bool loan_next_alias(const access_span *span, alias_walk *walk) {
  return (span->storage->flags & STORAGE_ALIASED) && loan_step_alias(span, walk);
}

typedef struct foreign_memory {
  peri_device device;
  peri_memory kind;
  const backend *backend;
  char *end;
} foreign_memory;

/* Whether a back end knows the address as something that another library allocated or registered. */
bool foreign_find(const void *pointer, foreign_memory *out);

#endif
