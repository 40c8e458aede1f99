/* Builds the fused program of a selection, schedules it, and generates and launches its kernel. */
#include "ops/index/plan.h"

#include "codegen/checks.h"
#include "schedule/fuse.h"

#include <string.h>

/* A long program hides the latency of its loads by itself, and would run out of registers. */
enum { LONG_PROGRAM_STEPS = 12 };

/* The IR's `variant` is the index_kernel, plus the bin_rule times RULE_UNIT, plus HAS_VALUES. Only this file reads
 * it. */
enum { RULE_UNIT = 0x20, HAS_VALUES = 0x80 };

/* A thread usually loads USUAL_UNROLL vectors at once. If they are single elements, it loads more until it has
 * ENOUGH_BYTES in flight to keep memory busy. */
enum { USUAL_UNROLL = 8, ENOUGH_BYTES = 64, MAX_UNROLL = 16 };

enum {
  BLOCKS_PER_MULTIPROCESSOR = 4,
  MAX_TILES_PER_BLOCK = 1 << 19 /* This keeps a block's counts within 32 bits. */
};

static const struct {
  const char *name;
  const char *header;
  const char *parameters;
  const char *function;
} kernels[] = {
    [KERNEL_BUILD_BITMAP] = {"count_mask", "index/mask.cuh", "BitmapParameters", "build_bitmap"},
    [KERNEL_FIND_FIRST] = {"findfirst", "index/mask.cuh", "FindFirstParameters", "find_first"},
    [KERNEL_COMPACT_SMALL] = {"mask_compact_small", "index/compact_small.cuh", "CompactSmallParameters",
                              "compact_small"},
    [KERNEL_MASKED_FILL] = {"mask_fill", "index/mask.cuh", "LoaderParameters", "masked_fill"},
    [KERNEL_COMPACT] = {"mask_read", "index/compact.cuh", "CompactParameters", "compact<false>"},
    [KERNEL_EXPAND] = {"mask_write", "index/compact.cuh", "CompactParameters", "compact<true>"},
    [KERNEL_LAST_WRITERS] = {"index_last_writers", "index/gather_scatter.cuh", "IndexedParameters",
                             "find_last_writers"},
    [KERNEL_SCATTER] = {"index_write", "index/gather_scatter.cuh", "IndexedParameters", "scatter"},
    [KERNEL_ATOMIC_ADD] = {"index_add", "index/gather_scatter.cuh", "IndexedParameters", "atomic_add_at"},
    [KERNEL_ATOMIC_ADD_SHARED] = {"index_add_locally", "index/gather_scatter.cuh", "IndexedParameters",
                                  "atomic_add_shared"},
    [KERNEL_ATOMIC_MIN] = {"index_min", "index/gather_scatter.cuh", "IndexedParameters", "atomic_extreme_at<false>"},
    [KERNEL_ATOMIC_MAX] = {"index_max", "index/gather_scatter.cuh", "IndexedParameters", "atomic_extreme_at<true>"},
    [KERNEL_BINCOUNT] = {"bincount", "index/histogram.cuh", "HistogramParameters", "count_bins"},
    [KERNEL_HISTOGRAM] = {"histogram", "index/histogram.cuh", "HistogramParameters", "count_bins"},
    [KERNEL_SUM_PRIVATISED] = {"scatter_add_private", "index/scatter_add_privatised.cuh", "PrivatisedParameters",
                               "sum_privatised"},
    [KERNEL_FIND_POSITIONS] = {"scatter_add_place", "index/scatter_add_sorted.cuh", "FindPositionsParameters",
                               "find_positions"},
    [KERNEL_SEGMENTED_SUM] = {"scatter_add_sorted", "index/scatter_add_sorted.cuh", "SegmentedSumParameters",
                              "segmented_sum"},
};

static const char *const rules[] = {
    "void", [BIN_BY_INDEX] = "BinByIndex", [BIN_BY_VALUE] = "BinByValue", [BIN_BY_EDGES] = "BinByEdges<Lookup>"};

static const char *result_type(const kernel_ir *self, int output) {
  return dtype_table[self->steps[self->outputs[output]].dtype].kernel_type;
}

/* Whether the program does nothing but test full vectors of one array of bytes against zero. */
static bool is_bytes(const kernel_ir *self) {
  return self->width == VEC_BYTES && !self->broadcast_mask && self->step_count == 2 &&
         self->steps[0].op == STEP_INPUT && self->steps[1].op == OP_convert && self->steps[1].dtype == PERI_BOOL;
}

static void write_source(strbuf *source, const void *key) {
  const kernel_ir *self = key;
  const bool has_values = self->variant & HAS_VALUES;
  const int kernel = self->variant % RULE_UNIT;
  const bool shared = kernel == KERNEL_SUM_PRIVATISED;
  program_write(source, self, kernels[kernel].header);
  strbuf_printf(source,
                "struct Plan : Program {\n  using Key = %s;\n  using Value = %s;\n  using Element = %s;\n"
                "  using Lookup = %s;\n  using Rule = %s;\n"
                "  static constexpr int inputs = %d, rank = %d, dense_rank = %d;\n"
                "  static constexpr bool has_values = %s, is_bytes = %s;\n};\n\n",
                result_type(self, 0), result_type(self, has_values),
                dtype_table[self->output_dtypes[self->output_count - 1]].kernel_type,
                dtype_table[self->output_dtypes[0]].kernel_type, rules[self->variant % HAS_VALUES / RULE_UNIT],
                self->input_count, self->ranks[0], self->ranks[1], has_values ? "true" : "false",
                is_bytes(self) ? "true" : "false");
  if (shared) strbuf_printf(source, "extern __shared__ u64 block_memory[];\n");
  builtin_open_kernel(source, kernels[kernel].name, BLOCK_THREADS,
                      kernel == KERNEL_COMPACT_SMALL ? COMPACT_SMALL_MIN_BLOCKS : 0, "const %s<Plan> p",
                      kernels[kernel].parameters);
  strbuf_printf(source, "  %s(p%s);\n}\n", kernels[kernel].function, shared ? ", block_memory" : "");
}

static peri_status infer_source(expression *out, const index_source *source, const peri_array *domain, device *on) {
  static const op_code conversions[] = {
      [UNCHECKED] = OP_convert, [CHECK_RANGE] = OP_convert_in_range, [CHECK_EXACT] = OP_convert_exact};
  if (source->array) {
    TRY(expression_convert_by(out, conversions[source->check], source->array, source->dtype));
  } else {
    *out = (expression){.op = OP_convert, .arity = 1, .work = source->dtype, .device = on};
    out->operands[0].view._dtype = source->dtype;
    memcpy(out->operands[0].scalar, source->scalar, (size_t)dtype_size(source->dtype));
  }
  /* Giving the result the domain's shape lets fusion see a broadcast, so a costly expression is computed only once. */
  out->result = *domain;
  out->result._dtype = source->dtype;
  return PERI_OK;
}

static void add_trailing(peri_array *view, int count) {
  for (; count > 0; count--) {
    view->_shape[view->_rank] = 1;
    view->_strides[view->_rank++] = 0;
  }
}

static peri_status evaluate(const peri_array *array) {
  const access_span span = access_of(array, false);
  return access_prepare(&span, 1);
}

static peri_status build_pair(index_plan *self, const index_source *key, const index_source *values) {
  expression *const roots[] = {&self->roots[0], &self->roots[1]};
  for (int i = 0; i < MAX_SOURCES; i++) {
    if (program_try(&self->program, roots, MAX_SOURCES)) return PERI_OK;
    TRY(program_build(&self->program, roots[i]));
  }
  if (program_try(&self->program, roots, MAX_SOURCES)) return PERI_OK;
  TRY(evaluate(key->array));
  if (program_try(&self->program, roots, MAX_SOURCES)) return PERI_OK;
  if (values->array) TRY(evaluate(values->array));
  return program_try(&self->program, roots, MAX_SOURCES) ? PERI_OK : FAIL(PERI_INVALID, "the expression is too large");
}

peri_status index_plan_build(index_plan *self, const peri_array *domain, const index_source *key,
                             const index_source *values) {
  device *on = (key->array ? key->array : domain)->_storage->device;
  kernel_ir *ir = &self->program.ir;
  int trailing = key->trailing;
  TRY(infer_source(&self->roots[0], key, domain, on));
  if (values) TRY(infer_source(&self->roots[1], values, domain, on));
  /* Trailing dimensions are added to all of a program's inputs or to none. So if the values have inputs too, the key is
   * evaluated first, and only its own view gets them. */
  if (trailing && values && values->array) {
    TRY(evaluate(key->array));
    add_trailing(&self->roots[0].operands[0].view, trailing);
    trailing = 0;
  }
  TRY(values ? build_pair(self, key, values) : program_build(&self->program, &self->roots[0]));
  self->domain = domain;
  self->array_count = ir->input_count;
  program_bind_arrays(&self->program, NULL);
  for (int a = 0; a < ir->input_count; a++) {
    self->views[a] = *self->program.arrays[a];
    self->program.arrays[a] = &self->views[a];
    add_trailing(&self->views[a], trailing);
  }
  ir->variant = values ? HAS_VALUES : 0;
  return PERI_OK;
}

/* A program has an array for each output, so a further array repeats the first output, which the kernel ignores. */
void index_plan_attach(index_plan *self, const peri_array *view) {
  kernel_ir *ir = &self->program.ir;
  const int output = self->array_count - ir->input_count;
  if (output == ir->output_count) ir->outputs[ir->output_count++] = ir->outputs[0];
  ir->output_dtypes[output] = (uint8_t)view->_dtype;
  self->views[self->array_count] = *view;
  self->program.arrays[self->array_count] = &self->views[self->array_count];
  self->array_count++;
}

void index_plan_attach_address(index_plan *self, const peri_array *array) {
  peri_array address_only = *array;
  address_only._rank = 0;
  index_plan_attach(self, &address_only);
}

void index_plan_set_rule(index_plan *self, bin_rule rule) { self->program.ir.variant |= (uint8_t)(rule * RULE_UNIT); }

void index_plan_attach_row_major(index_plan *self, const peri_array *shape, int trailing) {
  static peri_storage nowhere;
  peri_array order = *shape;
  (void)array_lay_out(&order, PERI_UINT8, shape->_rank, shape->_shape);
  order._storage = &nowhere;
  add_trailing(&order, trailing);
  index_plan_attach(self, &order);
}

void index_plan_iterate(index_plan *self, int lead) {
  iter_space_cover(&self->space, self->domain, self->program.arrays, self->array_count,
                   self->program.ir.input_count + lead);
  self->program.ir.ranks[0] = (uint8_t)self->space.rank;
}

void index_plan_iterate_in_order(index_plan *self, const int *dimensions, int count) {
  /* Ordering by an array that has no strides leaves the dimensions as they are. */
  static const peri_array absent = {0};
  self->program.arrays[self->array_count] = &absent;
  self->space.arrays = self->array_count + 1;
  self->space.rank = 0;
  for (int i = 0; i < count; i++) iter_space_add(&self->space, self->domain, dimensions[i], self->program.arrays);
  iter_space_collapse(&self->space, self->array_count);
  self->space.arrays = self->array_count;
  self->program.ir.ranks[0] = (uint8_t)self->space.rank;
}

int64_t index_plan_align(index_plan *self) {
  const kernel_ir *ir = &self->program.ir;
  if (self->space.rank > 1) return 0;
  /* A check might report what lies outside the view, and a user's expression might trap on it. */
  if (kernel_ir_has_checks(ir)) return 0;
  for (int s = 0; s < ir->step_count; s++)
    if (ir->steps[s].op >= OP_FIRST_CUSTOM && ir->steps[s].op < OP_LIMIT) return 0;
  const int64_t *strides = self->space.stride[0];
  int64_t widest = 1;
  for (int a = 0; a < ir->input_count; a++) widest = strides[a] > widest ? strides[a] : widest;
  int64_t padding = 0;
  for (int a = 0; a < ir->input_count; a++) {
    const peri_array *view = &self->views[a];
    if (strides[a] == 0) continue;
    if (strides[a] != dtype_size(view->_dtype) || widest > VEC_BYTES) return 0;
    const int64_t before = (int64_t)((uintptr_t)array_data(view) % VEC_BYTES) % (VEC_BYTES / widest * strides[a]);
    if (before == 0 || before % strides[a] || before > view->_offset || (padding && padding != before / strides[a]))
      return 0;
    padding = before / strides[a];
  }
  for (int a = 0; a < ir->input_count; a++) self->views[a]._offset -= padding * strides[a];
  self->space.extent[0] += padding;
  return padding;
}

/* An array that is broadcast along a vector does not limit the vector's width, so it is treated as an array of
 * bytes. */
static void choose_width(index_plan *self) {
  peri_dtype dtypes[MAX_ARRAYS];
  for (int a = 0; a < self->array_count; a++) {
    dtypes[a] = self->views[a]._dtype;
    if (self->space.stride[0][a] == 0 && self->space.extent[0] > 1) self->views[a]._dtype = PERI_UINT8;
  }
  iter_space_choose_width(&self->program.ir, &self->space, NULL, self->program.arrays, self->array_count);
  for (int a = 0; a < self->array_count; a++) self->views[a]._dtype = dtypes[a];
}

void index_plan_vectorize(index_plan *self, bool widen, int items) {
  kernel_ir *ir = &self->program.ir;
  if (widen) choose_width(self);
  if (!widen || ir->width == 1) {
    ir->width = 1;
    ir->broadcast_mask = 0;
  }
  int64_t bytes = 0;
  for (int a = 0; a < ir->input_count; a++) bytes += dtype_size(self->views[a]._dtype);
  int unroll = USUAL_UNROLL;
  while (ir->width == 1 && unroll < MAX_UNROLL && unroll * bytes < ENOUGH_BYTES) unroll *= 2;
  if (unroll > items / ir->width) unroll = items / ir->width;
  if (ir->step_count > LONG_PROGRAM_STEPS) unroll /= 4;
  ir->unroll = (uint8_t)(unroll ? unroll : 1);
}

void index_plan_begin_args(index_plan *self) {
  const kernel_ir *ir = &self->program.ir;
  program_choose_index_width(&self->program, array_count(self->domain));
  kernel_args_begin(&self->args, &self->program);
  kernel_args_append_iter_space(&self->args, &self->space, ir->width, ir->wide);
}

void append_unravel_args(kernel_args *args, const peri_array *shape, bool wide) {
  iter_space space = {.arrays = 1, .rank = shape->_rank};
  for (int d = 0; d < space.rank; d++) space.extent[d] = shape->_shape[space.rank - 1 - d];
  kernel_args_append_iter_space(args, &space, 1, wide);
}

int64_t index_plan_tiles(const index_plan *self) {
  const int64_t tile = (int64_t)BLOCK_THREADS * self->program.ir.unroll;
  return ceil_div(iter_space_vecs(&self->space, self->program.ir.width), tile);
}

int64_t index_plan_resident_blocks(const index_plan *self) {
  const int64_t tiles = index_plan_tiles(self);
  const int64_t limit =
      (int64_t)self->program.device->info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR + tiles / MAX_TILES_PER_BLOCK;
  return tiles < limit ? tiles : limit;
}

peri_status index_plan_launch(index_plan *self, index_kernel kernel, int64_t blocks) {
  return index_plan_launch_shaped(self, kernel, &(launch_shape){{(uint32_t)blocks, 1, 1}, {BLOCK_THREADS, 1, 1}, 0});
}

peri_status index_plan_launch_shaped(index_plan *self, index_kernel kernel, const launch_shape *shape) {
  kernel_ir *ir = &self->program.ir;
  builtin *found = NULL;
  ir->variant |= (uint8_t)kernel;
  TRY(builtin_get(self->program.device, kernels[kernel].name, ir, kernel_ir_bytes(ir), write_source, &found));
  return program_launch(&self->program, found, shape, &self->args);
}
