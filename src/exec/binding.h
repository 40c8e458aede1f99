/* What the Lua module needs of events and whole devices. */
#ifndef PERI_EXEC_BINDING_H
#define PERI_EXEC_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* ---- Streams and events ---- */

peri_status perix_stream_done(peri_stream *stream, bool *out);

typedef struct perix_event perix_event;

/* A new event at the present end of the stream. */
peri_status perix_event_record(perix_event **out, peri_stream *stream);
peri_status perix_event_sync(perix_event *event);
peri_status perix_event_done(perix_event *event, bool *out);
/* An eventfd that the event owns. It becomes readable once the event is reached, or its device faults or is reset. */
peri_status perix_event_descriptor(perix_event *event, int32_t *out);
peri_status perix_event_seconds(perix_event *start, perix_event *end, double *out);
/* Makes the stream's later work wait for the event. */
peri_status perix_event_precede(perix_event *event, peri_stream *stream);
void perix_event_release(perix_event *event);

/* ---- Whole devices ---- */

/* Fails with PERI_UNAVAILABLE, and changes nothing, if it would free memory that is still borrowed. If a kernel error
 * has not been raised yet, it completes the reset and then returns that error, once: do not retry after that. */
peri_status perix_device_reset(peri_device id);
/* Releases the owners of the wraps that are no longer used, as far as that needs no long wait. */
peri_status perix_release_deferred(void);
/* peri_sync for a caller that ignores the status. A kernel error or a fault is left for the next wait, or for exit. */
peri_status perix_drain(void);
/* Whether any device still has work queued. Does not wait. */
bool perix_busy(void);
/* Waits for all work, releases every owner that it can, and returns the caching allocator's free memory to the
 * driver. */
peri_status perix_reclaim(void);

#pragma GCC visibility pop

#endif
