/* Finds, creates and evicts the plans of libraries. */
#include "exec/library_plans.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "memory/external.h"

#include <string.h>

/* It is freed with its plan's owner. */
typedef struct cached_plan {
  struct cached_plan *next;
  const library_plans *cache;
  const backend *table;
  library_plan plan;
  char problem[];
} cached_plan;

static void destroy(void *context) {
  cached_plan *self = context;
  if (self->plan.handle) self->cache->destroy(self->table, self->plan.handle);
  heap_free(self);
}

static void evict_from(cached_plan **link) {
  while (*link) {
    peri_storage *owner = (*link)->plan.owner;
    *link = (*link)->next;
    storage_release(owner);
  }
}

static void evict_surplus(const library_plans *self, cached_plan **link) {
  int64_t weight = 0;
  for (int kept = 0; *link && kept < self->max_kept; kept++, link = &(*link)->next) {
    weight += self->weigh ? self->weigh((*link)->problem) : 0;
    if (weight > self->max_weight && kept >= self->min_kept) break;
  }
  evict_from(link);
}

static peri_status create(const library_plans *self, device *on, const void *problem, cached_plan **out) {
  TRY(external_release_deferred(RELEASE_QUICK));
  TRY(device_check(on));
  cached_plan *made = heap_alloc(sizeof *made + self->problem_bytes);
  if (!made) return PERI_OUT_OF_MEMORY;
  *made = (cached_plan){.cache = self, .table = on->backend};
  memcpy(made->problem, problem, self->problem_bytes);
  on->waiters++;
  runtime_unlock();
  peri_status status = self->create(on, problem, &made->plan);
  runtime_relock();
  on->waiters--;
  status = status ? device_report(on, status) : device_check(on);
  if (!status) status = storage_borrow(on, NULL, 0, (peri_owner){destroy, made}, &made->plan.owner);
  if (status)
    destroy(made);
  else
    *out = made;
  return status;
}

peri_status library_plans_find(library_plans *self, device *on, const void *problem, library_plan *out) {
  TRY(device_check(on));
  cached_plan **first = &self->recent[on->id], **link = first;
  /* A device that has been reset is another struct. */
  if (*first && (*first)->plan.owner->device != on) evict_from(first);
  while (*link && memcmp((*link)->problem, problem, self->problem_bytes) != 0) link = &(*link)->next;
  cached_plan *found = *link;
  const bool is_new = !found;
  if (is_new) {
    const peri_status status = create(self, on, problem, &found);
    /* Empty the cache, so that the caller's retry has the other plans' memory. */
    if (status == PERI_OUT_OF_MEMORY) evict_from(first);
    TRY(status);
  } else {
    *link = found->next;
  }
  found->next = *first;
  *first = found;
  *out = found->plan;
  storage_retain(out->owner);
  if (is_new) evict_surplus(self, first);
  return PERI_OK;
}
