/* Plans permuted copies, and any expression that reads a permuted array. */
#include "array/tiling.h"

#include <stdlib.h>

enum {
  LINE_BYTES = 64,       /* Elements closer than this share the cost of a fetch. */
  LEAST_ELEMENTS = 4096, /* Fewer than one tile's worth gain nothing. */
  MOST_TILED_STEPS = 32, /* A longer program is not bound by memory, and would be slow to compile for a whole tile. */
  SIDE = 64,
  LEAST_SIDE = 4,
  GROUP_ELEMENTS = 256 /* A side takes in more dimensions until it is this long, so that few tiles are part empty. */
};

enum side { ALONG_X, ALONG_Y, BATCH };

/* Among the dimensions not yet taken, the one in which the array's steps are shortest; or -1. */
static int finest(const layout *walk, int array, const enum side *sides) {
  int best = -1;
  for (int d = 1; d < walk->rank; d++) {
    const int64_t step = llabs(walk->stride[d][array]);
    if (step && (!sides || sides[d] == BATCH) && (best < 0 || step < llabs(walk->stride[best][array]))) best = d;
  }
  return best;
}

/* The dimension along which the array had better be read, or -1 if the output's order suits it. */
static int grain_of(const layout *walk, int array) {
  const int d = finest(walk, array, NULL);
  const int64_t inner = llabs(walk->stride[0][array]);
  if (d < 0 || inner == 0 || llabs(walk->stride[d][array]) >= LINE_BYTES) return -1;
  const bool short_rows = d > 1 && inner * walk->extent[0] < LINE_BYTES;
  return inner > llabs(walk->stride[d][array]) || short_rows ? d : -1;
}

static void take(layout *side, const layout *walk, int d) {
  side->extent[side->rank] = walk->extent[d];
  for (int a = 0; a < walk->arrays; a++) side->stride[side->rank][a] = walk->stride[d][a];
  side->rank++;
}

static void split(layout parts[3], const layout *walk, int lead, int grain) {
  enum side sides[PERI_MAX_RANK] = {ALONG_X};
  for (int d = 1; d < PERI_MAX_RANK; d++) sides[d] = d == grain ? ALONG_Y : BATCH;
  for (int side = 0; side < 3; side++) parts[side] = (layout){.arrays = walk->arrays};
  take(&parts[ALONG_X], walk, 0);
  take(&parts[ALONG_Y], walk, grain);
  /* The sides take turns, each with the dimension that goes on where its last one ends. */
  for (int turn = 1, next_x = 1; turn < walk->rank; turn++) {
    if (layout_packs(&parts[ALONG_X], 1) < GROUP_ELEMENTS && next_x < walk->rank && sides[next_x] == BATCH) {
      sides[next_x] = ALONG_X;
      take(&parts[ALONG_X], walk, next_x++);
    }
    const int next_y = finest(walk, lead, sides);
    if (layout_packs(&parts[ALONG_Y], 1) < GROUP_ELEMENTS && next_y >= 0) {
      sides[next_y] = ALONG_Y;
      take(&parts[ALONG_Y], walk, next_y);
    }
  }
  for (int d = 1; d < walk->rank; d++)
    if (sides[d] == BATCH) take(&parts[BATCH], walk, d);
  layout_collapse(&parts[BATCH], lead);
}

static int64_t side_for(int64_t extent) {
  int64_t side = LEAST_SIDE;
  while (side < extent && side < SIDE) side *= 2;
  return side;
}

static int largest_turned(const recipe *self) {
  int64_t largest = 1;
  for (const recipe_step *each = self->steps; each < self->steps + self->step_count; each++)
    if (each->op == STEP_INPUT && (self->splat >> each->from[0] & 1U) && dtype_size(each->dtype) > largest)
      largest = dtype_size(each->dtype);
  return (int)largest;
}

int64_t tiling_plan(program *plan, const layout *walk, words *parameters) {
  recipe *steps = &plan->recipe;
  if (walk->rank < 2 || steps->step_count > MOST_TILED_STEPS || layout_packs(walk, 1) < LEAST_ELEMENTS) return 0;
  int lead = -1;
  int grain = -1;
  uint32_t turned = 0;
  for (int a = 0; a < steps->input_count; a++) {
    const int own = grain_of(walk, a);
    if (own < 0 || (lead >= 0 && own != grain)) continue;
    if (lead < 0) lead = a;
    grain = own;
    turned |= 1U << (unsigned)a;
  }
  if (lead < 0) return 0;
  layout parts[3];
  split(parts, walk, lead, grain);
  steps->splat = turned;
  steps->width = 1;
  steps->depth = SIDE * SIDE / BLOCK_THREADS / (largest_turned(steps) > 4 ? 2 : 1);
  const int64_t tile = (int64_t)BLOCK_THREADS * steps->depth;
  const int64_t x = layout_packs(&parts[ALONG_X], 1);
  const int64_t y = layout_packs(&parts[ALONG_Y], 1);
  const int64_t width = x <= y ? side_for(x) : tile / side_for(y);
  const int64_t height = tile / width;
  steps->variant = (uint8_t)__builtin_ctzll((uint64_t)width);
  for (int side = 0; side < 3; side++) {
    steps->ranks[side] = (uint8_t)parts[side].rank;
    words_add_walk(parameters, &parts[side], 1, steps->wide);
  }
  return (x + width - 1) / width * ((y + height - 1) / height) * layout_packs(&parts[BATCH], 1);
}

void tiling_write(text *source, const void *key) {
  const recipe *self = key;
  program_write(source, self, "tile.cuh");
  text_printf(
      source,
      "extern \"C\" __global__ void __launch_bounds__(%d) tiled(const TileParameters<Program, %d, %d, %d> p) {\n"
      "  map_tiles<%d, %d, %d>(p);\n}\n",
      BLOCK_THREADS, self->ranks[ALONG_X], self->ranks[ALONG_Y], self->ranks[BATCH], BLOCK_THREADS, 1 << self->variant,
      largest_turned(self));
}
