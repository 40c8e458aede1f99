/* Shares out the work of a reduction, a scan or a softmax among threads, and launches it. */
#include "ops/fold.h"

#include "base/map.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  WARP_THREADS = 32,
  HOST_BLOCK_THREADS = 4, /* On a CPU a block's threads take turns, so more of them only spoil the cache. */
  HOST_SLOTS = 2,
  HOST_MOST_TEAM_TURNS = 8, /* A shuffle is a switch of fibers there, which only short work can afford. */
  BLOCKS_PER_MULTIPROCESSOR = 8,
  LEAST_TURNS_PER_SPLIT = 2, /* Less work than this does not pay for the combining of blocks. */
  HOST_LEAST_TURNS_PER_SPLIT = 64,
  TURNS_WORTH_A_BARRIER = 4,
  LINE_BYTES = 128, /* Neighbouring groups read at least this much of a row together. */
  LEAST_DEPTH = 2,
  MOST_DEPTH = 8,
  SHORT_ROW_DEPTH = 4
};

static bool is_inexact(peri_dtype dtype) {
  return dtype_class(dtype) == PERIX_FLOAT || dtype_class(dtype) == PERIX_COMPLEX;
}

peri_dtype fold_sum_dtype(peri_dtype dtype) {
  return is_inexact(dtype) ? dtype : dtype_class(dtype) == PERIX_UNSIGNED ? PERI_UINT64 : PERI_INT64;
}

peri_dtype fold_mean_dtype(peri_dtype dtype) { return is_inexact(dtype) ? dtype : PERI_FLOAT32; }

peri_status fold_begin(fold *self, const peri_array *array, peri_dtype dtype) {
  self->scratch = self->tickets = NULL;
  memset(self->extra, 0, sizeof self->extra);
  return expression_convert(&self->value, array, dtype);
}

/* The least power of two that reaches `wanted`, but no more than `most`. */
static int64_t power_toward(int64_t wanted, int64_t most) {
  int64_t power = 1;
  while (power < wanted && power < most) power *= 2;
  return power;
}

/* The input whose reads matter most. */
static int largest_input(const fold *self) {
  const access_span *spans = self->spans;
  int largest = 0;
  for (int a = 1; a < self->program.recipe.input_count; a++)
    if (spans[a].end - spans[a].begin > spans[largest].end - spans[largest].begin) largest = a;
  return largest;
}

static int64_t inner_step(const layout *self, int lead) {
  return self->extent[0] > 1 && self->stride[0][lead] ? llabs(self->stride[0][lead]) : INT64_MAX;
}

static void lay_out(fold *self, uint32_t dims, const fold_rules *rules, int lead) {
  const peri_array *shape = &self->value.result;
  const int output = self->program.recipe.input_count;
  self->kept.arrays = self->folded.arrays = output + 1;
  self->kept.rank = self->folded.rank = 0;
  for (int d = shape->_rank - 1; d >= 0; d--)
    layout_add(has_dimension(dims, d) ? &self->folded : &self->kept, shape, d, self->program.arrays);
  int64_t position = 1;
  for (int d = 0; rules->positions && d < self->folded.rank; d++) {
    self->folded.stride[d][output] = position;
    position *= self->folded.extent[d];
  }
  layout_collapse(&self->kept, lead);
  /* Over the folded dimensions the output's strides are zero or row-major, so sorting by them changes nothing. */
  layout_collapse(&self->folded, rules->in_order ? output : lead);
  self->along = inner_step(&self->folded, lead) <= inner_step(&self->kept, lead);
}

static void choose_packs(fold *self, const fold_rules *rules) {
  recipe *steps = &self->program.recipe;
  layout_choose_width(steps, self->along ? &self->folded : &self->kept, self->along ? &self->kept : &self->folded,
                      self->program.arrays, steps->input_count + rules->writes_packs);
  if (!self->along && steps->width > rules->most_totals) steps->width = (uint8_t)rules->most_totals;
  self->items = layout_packs(&self->kept, (int)fold_totals(self));
  self->packs = layout_packs(&self->folded, self->along ? steps->width : 1);
  const int depth = rules->values_per_turn / steps->width;
  const int most = fold_on_host(self) ? LEAST_DEPTH : self->packs <= SHORT_ROW_DEPTH ? SHORT_ROW_DEPTH : MOST_DEPTH;
  steps->depth = (uint8_t)(depth < LEAST_DEPTH ? LEAST_DEPTH : depth < most ? depth : most);
}

int64_t fold_enough_blocks(const fold *self) {
  return (int64_t)self->program.device->info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
}

void fold_group(fold *self, int64_t threads, int64_t lanes) {
  const int64_t slots = threads / lanes;
  self->threads = threads;
  self->lanes = lanes;
  self->blocks = divide_up(self->items, slots);
  self->splits = 1;
  self->turns = divide_up(self->packs, lanes * self->program.recipe.depth);
  if (fold_on_host(self))
    self->team = lanes > 1 && self->turns <= HOST_MOST_TEAM_TURNS ? 2 : 1;
  else
    self->team = power_toward(lanes, self->along ? WARP_THREADS : WARP_THREADS / slots);
}

/* A group starts as wide as its work and its neighbours allow, and narrows while there are blocks to spare. */
static void choose_groups(fold *self, int lead) {
  const recipe *steps = &self->program.recipe;
  const bool host = fold_on_host(self);
  const int64_t threads = host ? HOST_BLOCK_THREADS : BLOCK_THREADS;
  const int64_t pack_bytes = steps->width * dtype_size(self->program.arrays[lead]->_dtype);
  const int64_t line = host ? HOST_SLOTS : power_toward(LINE_BYTES / pack_bytes, WARP_THREADS);
  const int64_t turns = divide_up(self->packs, steps->depth);
  const int64_t narrowest = self->along && !host ? WARP_THREADS : 1;
  int64_t lanes = power_toward(turns, self->along ? threads : threads / power_toward(self->items, line));
  while (lanes > narrowest && divide_up(self->items * lanes / 2, threads) >= fold_enough_blocks(self) &&
         (host || !self->along || turns < lanes * TURNS_WORTH_A_BARRIER))
    lanes /= 2;
  fold_group(self, threads, lanes);
}

/* A core reads fastest in one pass of wide packs, so a group becomes a single thread. */
static void widen_for_host(fold *self) {
  recipe *steps = &self->program.recipe;
  if (!layout_widen_for_host(steps, &self->folded, array_count(&self->value.result), self->program.arrays,
                             steps->input_count))
    return;
  self->packs = layout_packs(&self->folded, steps->width);
  fold_group(self, self->threads, 1);
}

peri_status fold_plan(fold *self, const peri_array *target, uint32_t dims, const fold_rules *rules) {
  recipe *steps = &self->program.recipe;
  TRY(program_build(&self->program, &self->value));
  self->span_count = program_bind(&self->program, target, self->spans);
  const int lead = largest_input(self);
  lay_out(self, dims, rules, lead);
  choose_packs(self, rules);
  choose_groups(self, lead);
  if (fold_on_host(self) && self->along && !rules->in_order && !rules->writes_packs) widen_for_host(self);
  steps->ranks[0] = (uint8_t)self->kept.rank;
  steps->ranks[1] = (uint8_t)self->folded.rank;
  steps->variant = self->along;
  steps->wide = layout_needs_wide(array_count(&self->value.result), self->spans, self->span_count);
  return PERI_OK;
}

void fold_split(fold *self) {
  const int64_t wanted = self->blocks > STREAM_TICKETS ? 1 : fold_enough_blocks(self) / self->blocks;
  const int64_t most = self->turns / (fold_on_host(self) ? HOST_LEAST_TURNS_PER_SPLIT : LEAST_TURNS_PER_SPLIT);
  if (wanted < 2 || most < 2) return;
  const int64_t turns = divide_up(self->turns, wanted < most ? wanted : most);
  self->splits = divide_up(self->turns, turns);
  self->turns = turns;
}

peri_status fold_take_scratch(fold *self, int64_t bytes, peri_storage **out) {
  TRY(storage_create(self->program.device, PERI_MEMORY_DEVICE, bytes, out));
  self->spans[self->span_count++] = (access_span){*out, 0, bytes, true};
  self->scratch = (*out)->data;
  return PERI_OK;
}

peri_status fold_take_partials(fold *self, peri_storage **out) {
  *out = NULL;
  if (self->splits == 1) return PERI_OK;
  return fold_take_scratch(self, self->splits * self->items * fold_totals(self) * MOST_TOTAL_BYTES, out);
}

/* All that the source of one of these kernels depends on. */
typedef struct fold_key {
  const char *name;
  const char *op;
  const char *code; /* Interned. */
  int64_t bound;    /* The most threads in a block. */
  recipe recipe;
} fold_key;

static void write_source(text *source, const void *key) {
  const fold_key *self = key;
  const recipe *steps = &self->recipe;
  phrase header;
  (void)snprintf(header.chars, sizeof header.chars, "%s.cuh", self->name);
  program_write(source, steps, header.chars);
  text_printf(source, "using T = %s;\nusing Out = %s;\n",
              dtype_table[steps->steps[steps->outputs[0]].dtype].kernel_type,
              dtype_table[steps->output_dtypes[0]].kernel_type);
  if (self->code)
    text_printf(source,
                "struct Function {\n  static PERIGEE_INLINE auto apply(const Widened<T> a, const Widened<T> b) {\n"
                "    return (\n#line 1 \"operator\"\n%s\n);\n  }\n};\n",
                self->code);
  text_printf(source,
              "extern \"C\" __global__ void __launch_bounds__(%d, %d) %s(const FoldParameters<Program, %d, %d> p) {\n"
              "  run_%s<%s, T, Out, %s, %d>(p);\n}\n",
              (int)self->bound, (int)(FOLD_MOST_THREADS / self->bound), self->name, steps->ranks[0], steps->ranks[1],
              self->name, self->op, steps->variant ? "true" : "false", (int)self->bound);
}

peri_status fold_kernel(const fold *self, const char *name, const char *op, const char *code, builtin **out) {
  fold_key key;
  key.name = name;
  key.op = op;
  key.code = code ? intern(code) : NULL;
  if (code && !key.code) return PERI_OUT_OF_MEMORY;
  key.bound = self->threads > BLOCK_THREADS ? self->threads : BLOCK_THREADS;
  const size_t bytes = recipe_bytes(&self->program.recipe);
  memcpy(&key.recipe, &self->program.recipe, bytes);
  return builtin_get(self->program.device, name, &key, offsetof(fold_key, recipe) + bytes, write_source, out);
}

static uint64_t bits_of(int64_t power) { return (uint64_t)__builtin_ctzll((uint64_t)power); }

peri_status fold_launch(const fold *self, const builtin *kernel) {
  const recipe *steps = &self->program.recipe;
  words parameters;
  words_begin(&parameters, &self->program);
  words_add_walk(&parameters, &self->kept, (int)fold_totals(self), steps->wide);
  words_add_walk(&parameters, &self->folded, self->along ? steps->width : 1, steps->wide);
  words_add(&parameters, bits_of(self->lanes));
  words_add(&parameters, bits_of(self->team));
  words_add(&parameters, bits_of(self->threads / self->lanes));
  words_add(&parameters, (uint64_t)self->blocks);
  words_add(&parameters, (uint64_t)self->splits);
  words_add(&parameters, (uint64_t)self->turns);
  words_add(&parameters, (uint64_t)self->kept.stride[0][steps->input_count]);
  words_add(&parameters, (uintptr_t)self->scratch);
  words_add(&parameters, (uintptr_t)self->tickets);
  for (int i = 0; i < FOLD_EXTRA_WORDS; i++) words_add(&parameters, self->extra[i]);
  const launch_shape shape = {{(uint32_t)(self->blocks * self->splits), 1, 1}, {(uint32_t)self->threads, 1, 1}, 0};
  TRY(builtin_launch(kernel, &shape, parameters.word, self->spans, self->span_count));
  program_commit(&self->program);
  return PERI_OK;
}
