/* Checks a launch's sizes, and picks a block when the user gives none. */
#include "module/launch_config.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "perigee/detail/common/args.h"

#include <inttypes.h>
#include <string.h>

static const double LARGEST_EXTENT = 0x1p53;
static const char AXES[] = "xyz";

peri_status launch_config_read_size(const char *key, double given, double minimum, int64_t *out) {
  if (given >= minimum && given <= LARGEST_EXTENT) {
    *out = (int64_t)given;
    if ((double)*out == given) return PERI_OK;
  }
  return FAIL(PERI_INVALID, "'%s' takes whole numbers of at least %g, got %.14g", key, minimum, given);
}

static int64_t clamp_size(int64_t wanted, int64_t limit) {
  if (wanted > limit) return limit;
  return wanted < 1 ? 1 : wanted;
}

/* Gives x one warp first, so that loads coalesce, and then fills y and z. Any threads left over go back to x. */
static void pick_block(const int64_t threads[3], int32_t limit, const device_info *limits, int64_t block[3]) {
  block[0] = clamp_size(threads[0], limit);
  block[1] = block[2] = 1;
  if (threads[1] == 1 && threads[2] == 1) return;
  block[0] = clamp_size(block[0], WARP_SIZE);
  block[1] = clamp_size(threads[1], limit / block[0]);
  block[2] = clamp_size(clamp_size(threads[2], limits->max_block[2]), limit / (block[0] * block[1]));
  block[0] = clamp_size(threads[0], limit / (block[1] * block[2]));
}

static peri_status read_block(const double given[3], const device_info *limits, const function_info *function,
                              int64_t block[3]) {
  for (int d = 0; d < 3; d++) {
    TRY(launch_config_read_size("block", given[d], 1, &block[d]));
    if (block[d] > limits->max_block[d])
      return FAIL(PERI_INVALID, "the block has %" PRId64 " threads along %c but the device allows %d", block[d],
                  AXES[d], limits->max_block[d]);
  }
  const int64_t threads = block[0] * block[1] * block[2];
  if (threads <= function->max_block_threads) return PERI_OK;
  return FAIL(PERI_INVALID, "the block has %" PRId64 " threads but this kernel can have at most %d", threads,
              function->max_block_threads);
}

static peri_status read_shared(double given, const device_info *limits, const function_info *function, uint32_t *out) {
  int64_t bytes = 0;
  TRY(launch_config_read_size("shared", given, 0, &bytes));
  if (bytes + function->static_shared_bytes > limits->max_shared_bytes)
    return FAIL(PERI_INVALID, "'shared' asks for %" PRId64 " bytes but a block of this kernel can have at most %d",
                bytes, limits->max_shared_bytes - function->static_shared_bytes);
  *out = (uint32_t)bytes;
  return PERI_OK;
}

static peri_status plan(const perix_frame *config, const device_info *limits, const function_info *function,
                        launch_shape *out) {
  int64_t extent[3];
  int64_t block[3];
  for (int d = 0; d < 3; d++)
    TRY(launch_config_read_size(config->counts_threads ? "threads" : "grid", config->extent[d], 0, &extent[d]));
  if (config->has_block)
    TRY(read_block(config->block, limits, function, block));
  else
    pick_block(extent, (int32_t)clamp_size(function->max_block_threads, DEFAULT_BLOCK_THREADS), limits, block);
  for (int d = 0; d < 3; d++) {
    const int64_t blocks = config->counts_threads && block[d] > 1 ? ceil_div(extent[d], block[d]) : extent[d];
    if (blocks > limits->max_grid[d])
      return FAIL(PERI_INVALID, "the grid has %" PRId64 " blocks along %c but the device allows %d", blocks, AXES[d],
                  limits->max_grid[d]);
    out->grid[d] = (uint32_t)blocks;
    out->block[d] = (uint32_t)block[d];
  }
  return read_shared(config->shared_bytes, limits, function, &out->shared_bytes);
}

peri_status launch_config_plan(const perix_frame *config, const device_info *limits, const function_info *function,
                               launch_config_memo *memo) {
  launch_shape shape;
  TRY(plan(config, limits, function, &shape));
  *memo = (launch_config_memo){.valid = true,
                               .counts_threads = config->counts_threads,
                               .has_block = config->has_block,
                               .shared_bytes = config->shared_bytes,
                               .shape = shape};
  memcpy(memo->extent, config->extent, sizeof memo->extent);
  memcpy(memo->block, config->block, sizeof memo->block);
  return PERI_OK;
}
