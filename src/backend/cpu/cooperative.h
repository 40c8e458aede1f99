/* Runs all of a grid's blocks at once, each on a thread of its own, so that they can wait for each other. */
#ifndef PERI_BACKEND_CPU_COOPERATIVE_H
#define PERI_BACKEND_CPU_COOPERATIVE_H

#include "backend/cpu/worker_pool.h"

/* How many blocks of this size such a grid may have. */
int32_t cooperative_limit(int32_t block_threads);
/* As parallel_for, with one item for each block. The stacks of all of them have been reserved. */
void cooperative_for(worker *on, backend_device *device, parallel_body *body, const void *work, unsigned count,
                     unsigned stacks);

#endif
