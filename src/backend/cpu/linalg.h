/* Linear algebra on the CPU. */
#ifndef PERI_BACKEND_CPU_LINALG_H
#define PERI_BACKEND_CPU_LINALG_H

#include "backend/linalg.h"

extern const backend_linalg cpu_linalg;

#endif
