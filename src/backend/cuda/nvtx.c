/* Ranges for Nsight. NVTX 3 is only headers: it loads a tool's library if one is attached, and else does nothing. */
#include "backend/cuda/entries.h"

#if __has_include(<nvtx3/nvToolsExt.h>)

#include <nvtx3/nvToolsExt.h>

void cuda_range_push(const char *name) { (void)nvtxRangePushA(name); }
void cuda_range_pop(void) { (void)nvtxRangePop(); }

#else

void cuda_range_push(const char *name) { (void)name; }
void cuda_range_pop(void) {}

#endif
