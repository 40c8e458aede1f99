/* What the host has: cores, memory, an instruction set and a clock. */
#ifndef PERI_BACKEND_CPU_MACHINE_H
#define PERI_BACKEND_CPU_MACHINE_H

#include "perigee.h"

/* The cores in the affinity mask at the first call. */
int machine_cores(void);
/* These two respect a container's limit. */
int64_t machine_memory_bytes(void);
int64_t machine_free_bytes(void);
void machine_model(char *out, size_t bytes);

#define MACHINE_AVX2_TARGET "x86-64-v3"
/* The instruction set that kernels are built for. */
const char *machine_target(void);

void machine_sleep(int64_t nanoseconds);

/* Spins for about as long as sleeping and waking would take: `spin wait = {0}; while (!ready && spin_on(&wait));` */
typedef struct spin {
  double deadline;
} spin;

bool spin_on(spin *self);

#endif
