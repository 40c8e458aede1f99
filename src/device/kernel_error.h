/* Kernel errors: how a kernel reports a value that has no answer, such as a bad index, without trapping, so that the
 * device stays usable.
 *
 * Each thread has an error record on each device, in pinned memory at a fixed address. The kernels that the thread
 * queues fill it in. The waits that users can see check it. Internal waits, such as those that only free memory, do
 * not, so they cannot swallow an error. */
#ifndef PERI_DEVICE_KERNEL_ERROR_H
#define PERI_DEVICE_KERNEL_ERROR_H

#include "device/device.h"

enum { KERNEL_ERROR_DETAILS = 3 };

/* Builds the error, with FAIL, from the details that the kernel wrote. */
typedef peri_status kernel_error_formatter(const char *operation, const int64_t details[KERNEL_ERROR_DETAILS]);

/* Mirrors `ErrorRecord` of detail/common/args.h. Only the first kernel to set `cause` writes the other
 * members. */
typedef struct kernel_error_record {
  kernel_error_formatter *cause; /* NULL while all is well. */
  const char *operation;         /* NULL if the error is one for lua_site_error, whatever `cause` is. */
  int64_t details[KERNEL_ERROR_DETAILS];
} kernel_error_record;

/* Builds the error of a record that has been filled in. */
peri_status kernel_error_format(const kernel_error_record *self);
/* The details are what perix_site_define gave, and the bits of two doubles. */
kernel_error_formatter lua_site_error;

/* Mirrors `ErrorSink` of detail/common/kernel_error.cuh: the argument that tells a kernel where and how to report. */
typedef struct kernel_error_sink {
  kernel_error_record *record;
  kernel_error_formatter *cause;
  const char *operation;
} kernel_error_sink;

/* Fills in the sink for one launch. `operation` must be a string that is never freed. The record is valid until the
 * device is reset. */
peri_status kernel_error_prepare(device *on, kernel_error_formatter *cause, const char *operation,
                                 kernel_error_sink *out);
/* Returns the error, once, of any kernel on any device that was queued by this thread or by one that has ended. */
peri_status kernel_error_check(void);
/* The same for the kernels of every thread on one device. */
peri_status kernel_error_check_all_threads(device *on);
/* Call this after a full sync and a kernel_error_check that passed: no earlier work can report any more. */
void kernel_error_synced(void);
/* Whether work that this thread has queued could still report. */
bool kernel_error_possible(void);
/* Frees the records of an idle device that is being reset. Returns a copy of one that holds an error which no call has
 * raised, from any thread, or else an empty record. */
kernel_error_record kernel_error_close(device *on);

#endif
