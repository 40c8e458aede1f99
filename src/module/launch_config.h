/* Turns a launch's configuration into its grid and block. */
#ifndef PERI_MODULE_LAUNCH_CONFIG_H
#define PERI_MODULE_LAUNCH_CONFIG_H

#include "backend/backend.h"
#include "module/binding.h"

/* Enough warps to hide latency, and few enough that any kernel's registers fit. */
enum { DEFAULT_BLOCK_THREADS = 256 };

/* Checks a size that the user gave under this key. */
peri_status launch_config_read_size(const char *key, double given, double minimum, int64_t *out);

/* Memoises the last valid configuration and its shape, because most launches of a kernel repeat the one before. */
typedef struct launch_config_memo {
  bool valid;
  bool counts_threads;
  bool has_block;
  double extent[3];
  double block[3];
  double shared_bytes;
  launch_shape shape;
} launch_config_memo;

/* Fails if the configuration exceeds the limits of the device or the kernel. The grid may have an extent of 0. */
peri_status launch_config_plan(const perix_frame *config, const device_info *limits, const function_info *function,
                               launch_config_memo *memo);

static inline bool launch_config_is_planned(const launch_config_memo *memo, const perix_frame *config) {
  const double *extent = config->extent;
  const double *block = config->block;
  return memo->valid && memo->counts_threads == config->counts_threads && memo->has_block == config->has_block &&
         memo->shared_bytes == config->shared_bytes && memo->extent[0] == extent[0] && memo->extent[1] == extent[1] &&
         memo->extent[2] == extent[2] && memo->block[0] == block[0] && memo->block[1] == block[1] &&
         memo->block[2] == block[2];
}

#endif
