/* Hooks into the back ends for the specs and benchmarks. */
#ifndef PERI_BACKEND_BINDING_H
#define PERI_BACKEND_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* Makes every CPU stream pause before each item that it runs, for a time that the seed decides. 0 microseconds turns
 * this off. */
void perix_cpu_delay(uint64_t seed, int32_t max_microseconds);

/* How many times a CUDA context has been entered to call the driver. Threads that do so at once may count as one. */
double perix_cuda_calls(void);

#pragma GCC visibility pop

#endif
