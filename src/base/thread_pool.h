/* A small pool of plain threads for the library's own host code, such as large copies. It runs one job at a time.
 *
 * Kernels on the CPU device use another pool, backend/cpu/worker_pool.h, whose threads catch faults and run many jobs
 * at once. That one installs process-wide signal handlers, which a program that only uses a GPU should not get, and a
 * user's kernel may hold all its threads for ever. */
#ifndef PERI_BASE_THREAD_POOL_H
#define PERI_BASE_THREAD_POOL_H

#include <stddef.h>

enum { THREAD_POOL_MAX = 8 };

/* How many parts are worth making: at most THREAD_POOL_MAX, and at most one for each core. */
int thread_pool_size(void);
/* Calls `work` once for each part from 0 to `parts` - 1, on this thread and the pool's, and waits for them all. The
 * parts must not wait for one another. Needs no lock. */
void thread_pool_run(int parts, void (*work)(void *context, int part), void *context);
/* memcpy, split among the pool's threads when that is faster. */
void parallel_memcpy(void *target, const void *source, size_t bytes);

/* Starts a detached thread that takes no signals, and gives 0 or an errno. */
int thread_start(void *(*run)(void *unused));

#endif
