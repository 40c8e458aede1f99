/* Least-recently-used caches of the plans that libraries make, such as cuFFT's and cuDNN's.
 *
 * Each plan is attached to a storage of no bytes as its owner. Commands list that storage among their spans, so an
 * evicted plan lives on while queued work or a graph needs it. */
#ifndef PERI_EXEC_LIBRARY_PLANS_H
#define PERI_EXEC_LIBRARY_PLANS_H

#include "memory/hazard.h"

typedef struct library_plan {
  void *handle; /* NULL if the library has declined the problem. */
  size_t work_bytes;
  peri_storage *owner;
} library_plan;

/* One library's plans, on all devices. */
typedef struct library_plans {
  size_t problem_bytes; /* Problems are compared byte by byte. */
  /* Sets `handle` and `work_bytes`. Planning can take a second, so the runtime lock is released meanwhile. */
  peri_status (*create)(const device *on, const void *problem, library_plan *out);
  void (*destroy)(const backend *table, void *handle);
  /* A device keeps from `min_kept` to `max_kept` plans, as far as their weights add up to no more than `max_weight`. */
  int min_kept, max_kept;
  int64_t max_weight;
  int64_t (*weigh)(const void *problem);   /* NULL if plans weigh nothing. */
  struct cached_plan *recent[MAX_DEVICES]; /* Lists, with the most recently used first. */
} library_plans;

/* Finds or creates the plan. The caller gets a reference to its `owner`. */
peri_status library_plans_find(library_plans *self, device *on, const void *problem, library_plan *out);

#endif
