/* Notices SIGINT during a long wait, which would otherwise hold up the host program's own handling of it. */
#ifndef PERI_BASE_INTERRUPT_H
#define PERI_BASE_INTERRUPT_H

#include <stdbool.h>

/* Starts to watch, if this is the main thread and the program handles SIGINT. Its handler still runs. */
bool interrupt_watch(void);
bool interrupt_seen(void);
/* Call this if interrupt_watch gave true. */
void interrupt_unwatch(void);

#endif
