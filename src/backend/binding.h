/* A hook that lets the specs shake out ordering bugs on the CPU back end. */
#ifndef PERI_BACKEND_BINDING_H
#define PERI_BACKEND_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* Makes every CPU stream pause before each item that it runs, for a time that the seed decides. 0 microseconds turns
 * this off. */
void perix_cpu_delay(uint64_t seed, int32_t max_microseconds);

#pragma GCC visibility pop

#endif
