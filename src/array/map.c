/* Plans and launches the element-wise kernel. */
#include "array/map.h"

#include "array/layout.h"
#include "kernel/builtin.h"

/* A thread keeps several loads in flight, unless its program is long enough to hide their latency anyway. */
enum { LANES_WANTED = 8, MOST_DEPTH = 4, LONG_PROGRAM_STEPS = 24 };

static void write_source(text *source, const void *key) {
  const recipe *self = key;
  program_write(source, self, "map.cuh");
  text_printf(source,
              "extern \"C\" __global__ void __launch_bounds__(%d) elementwise(const MapParameters<Program, %d> p) {\n"
              "  map<%d>(p);\n}\n",
              BLOCK_THREADS, self->ranks[0], BLOCK_THREADS);
}

static uint8_t choose_depth(const recipe *self) {
  if (self->step_count > LONG_PROGRAM_STEPS) return self->width > 1 ? 1 : 2;
  return self->width == 1 ? MOST_DEPTH : self->width <= LANES_WANTED ? 2 : 1;
}

peri_status map_launch(program *plan, const peri_array *targets) {
  recipe *steps = &plan->recipe;
  access_span spans[MOST_ARRAYS];
  layout walk;
  walk.arrays = program_bind(plan, targets, spans);
  walk.rank = 0;
  for (int d = targets->_rank - 1; d >= 0; d--) layout_add(&walk, targets, d, plan->arrays);
  layout_collapse(&walk, steps->input_count);
  layout_choose_width(steps, &walk, NULL, plan->arrays, walk.arrays);
  steps->depth = choose_depth(steps);
  steps->ranks[0] = (uint8_t)walk.rank;
  steps->wide = layout_needs_wide(array_count(targets), spans, walk.arrays);

  builtin *kernel = NULL;
  TRY(builtin_get(plan->device, "elementwise", steps, recipe_bytes(steps), write_source, &kernel));
  words parameters;
  words_begin(&parameters, plan);
  words_add_walk(&parameters, &walk, steps->width, steps->wide);
  const int64_t tile = (int64_t)BLOCK_THREADS * steps->depth;
  const launch_shape shape = {
      {(uint32_t)((layout_packs(&walk, steps->width) + tile - 1) / tile), 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  TRY(builtin_launch(kernel, &shape, parameters.word, spans, walk.arrays));
  program_commit(plan);
  return PERI_OK;
}
