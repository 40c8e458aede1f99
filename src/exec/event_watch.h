/* Descriptors that become readable when an event is reached, for a host program's event loop. */
#ifndef PERI_EXEC_EVENT_WATCH_H
#define PERI_EXEC_EVENT_WATCH_H

#include "device/stream.h"

typedef struct event_watch event_watch;

/* Watches an event that was recorded at `at`, and that must outlive the watch. The descriptor also becomes readable if
 * the device faults or is reset. Running out of descriptors gives PERI_OUT_OF_MEMORY, since garbage may hold some. */
peri_status event_watch_open(timeline_point at, backend_event *event, event_watch **out);
int event_watch_descriptor(const event_watch *self);
/* Closes the descriptor, whether or not the event has been reached. */
void event_watch_close(event_watch *self);

#endif
