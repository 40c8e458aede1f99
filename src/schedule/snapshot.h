/* What a write does about the pending expressions that read its target. */
#ifndef PERI_SCHEDULE_SNAPSHOT_H
#define PERI_SCHEDULE_SNAPSHOT_H

#include "array/array.h"

/* Before a write to [begin, end) of the storage, moves the operands that read those bytes to a copy. */
peri_status snapshot_readers(peri_storage *storage, int64_t begin, int64_t end);
/* About how many bytes that would copy, for a write to the array. */
int64_t snapshot_bytes(const peri_array *target);

/* The array that this thread is assigning to, or NULL. A write of its span leaves alone the readers of what lies
 * between its elements. */
extern _Thread_local const peri_array *snapshot_target;

#endif
