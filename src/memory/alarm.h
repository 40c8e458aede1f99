/* Lets a kernel report a bad index without trapping, so that the device stays usable.
 *
 * Each thread has a pinned record on each device, at a fixed address, which the kernels that it queues fill in. The
 * waits that users can see look at it; those made only to find room do not, so they cannot swallow a report. */
#ifndef PERI_MEMORY_ALARM_H
#define PERI_MEMORY_ALARM_H

#include "memory/device.h"

/* `Alarm` of detail/bounds.cuh. The first kernel to set `operation` owns the rest. */
typedef struct alarm_record {
  const char *operation; /* A literal. NULL while all is well. */
  int64_t index;
  int64_t extent;
  int64_t is_unsigned; /* The index is a uint64. */
} alarm_record;

/* This thread's record, which lasts until the device is reset. */
peri_status alarm_get(device *on, alarm_record **out);
/* Fails, once, if a kernel that this thread queued on any device has reported. */
peri_status alarm_check(void);
/* Frees the records of a device that is being reset. */
void alarm_close(device *on);

#endif
