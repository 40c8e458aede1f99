/* A sorted set of address ranges, which may overlap. */
#ifndef PERI_BASE_RANGES_H
#define PERI_BASE_RANGES_H

#include "perigee.h"

typedef struct range {
  char *begin;
  char *end;
  void *value;
} range;

/* Start from {0}. */
typedef struct ranges {
  range *items;
  size_t count;
  size_t capacity;
  size_t longest; /* No range is longer, which bounds how far back a search looks. */
} ranges;

/* Whether `length` bytes from `offset` lie within `bytes`, for numbers that a file gave and may overflow. */
static inline bool range_fits(uint64_t offset, uint64_t length, size_t bytes) {
  return offset <= bytes && length <= bytes - offset;
}

peri_status ranges_add(ranges *self, range item);
/* Removes the range that starts at `begin` and holds `value`. */
void ranges_remove(ranges *self, const char *begin, const void *value);
/* The ranges that meet [begin, end), lowest start first: pass NULL, then the last result. A change to the set ends the
 * walk. */
range *ranges_next(const ranges *self, const char *begin, const char *end, range *previous);

#endif
