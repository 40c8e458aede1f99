/* Generates the kernel for the plan of a reduction, a scan or a softmax, and launches it. */
#include "base/hashmap.h"
#include "codegen/launch.h"
#include "device/kernel_error.h"
#include "ops/reduce/plan.h"

#include <stdio.h>
#include <string.h>

/* All that the source of one of these kernels depends on. */
typedef struct reduce_key {
  const char *name;
  const char *op;
  const char *code; /* Interned. */
  int32_t max_threads, is_translated;
  kernel_ir ir;
} reduce_key;

static void write_source(strbuf *source, const void *key) {
  const reduce_key *self = key;
  const kernel_ir *ir = &self->ir;
  short_string header;
  (void)snprintf(header.chars, sizeof header.chars, "reduce/%s.cuh", self->name);
  program_write(source, ir, header.chars);
  strbuf_printf(source, "using T = %s;\nusing Out = %s;\n", dtype_table[ir->steps[ir->outputs[0]].dtype].kernel_type,
                dtype_table[ir->output_dtypes[0]].kernel_type);
  if (self->is_translated)
    strbuf_printf(
        source,
        "#include \"perigee/detail/lua/operator.cuh\"\nstruct Function {\n"
        "static PERIGEE_INLINE auto apply(const Widened<T> x1, const Widened<T> x2) {\n"
        "  const void *sink = &lua::context().sink;\n  const f64 *numbers = lua::context().numbers;\n%s}\n};\n",
        self->code);
  else if (self->code)
    strbuf_printf(source,
                  "struct Function {\n  static PERIGEE_INLINE auto apply(const Widened<T> a, const Widened<T> b) {\n"
                  "    return (\n#line 1 \"operator\"\n%s\n);\n  }\n};\n",
                  self->code);
  builtin_open_kernel(source, self->name, self->max_threads, GROUP_MAX_THREADS / self->max_threads,
                      "const ReduceParameters<Program, %d, %d> p", ir->ranks[0], ir->ranks[1]);
  if (self->is_translated) strbuf_printf(source, "  lua::set_context(p.args);\n");
  strbuf_printf(source, "  run_%s<%s, T, Out, ReduceConfig<%d, %d>>(p);\n}\n", self->name, self->op, ir->variant,
                self->max_threads);
}

#define NOT_ASSOCIATIVE                                                                                                \
  "reduce and accumulate need an associative operator, but for \"%s\", f(f(x, y), z) is not f(x, f(y, z))"
#define APPLY_FIRST                                                                                                    \
  "; apply what concerns one element beforehand, as in (v * v):reduce(\"a + b\", 0), or loop in a kernel"

static peri_status not_associative(const char *code, const int64_t details[KERNEL_ERROR_DETAILS]) {
  double operands[KERNEL_ERROR_DETAILS];
  memcpy(operands, details, sizeof operands);
  return FAIL(PERI_INVALID, NOT_ASSOCIATIVE " with %.9g, %.9g and %.9g" APPLY_FIRST, code, operands[0], operands[1],
              operands[2]);
}

/* A kernel's error record has no room for three complex numbers. */
static peri_status complex_not_associative(const char *code, const int64_t details[KERNEL_ERROR_DETAILS]) {
  (void)details;
  return FAIL(PERI_INVALID, NOT_ASSOCIATIVE APPLY_FIRST, code);
}

peri_status reduce_get_kernel(reduce_plan *self, const char *name, const char *op, const perix_operator *custom,
                              builtin **out) {
  reduce_key key;
  key.name = name;
  key.op = op;
  key.code = custom ? intern(custom->code) : NULL;
  key.is_translated = custom && custom->lua_name;
  if (custom) {
    const char *shown = key.is_translated ? intern(custom->lua_name) : key.code;
    if (!key.code || !shown) return PERI_OUT_OF_MEMORY;
    kernel_error_formatter *cause =
        dtype_is_complex(self->value.result._dtype) ? complex_not_associative : not_associative;
    kernel_error_sink sink;
    TRY(kernel_error_prepare(self->program.device, cause, shown, &sink));
    self->args.not_associative = error_sink_argument(&sink);
    _Static_assert(sizeof self->args.numbers == sizeof custom->numbers, "the kernel has room for all the numbers");
    memcpy(self->args.numbers, custom->numbers, sizeof custom->numbers);
  }
  key.max_threads = (int32_t)(self->groups.threads > BLOCK_THREADS ? self->groups.threads : BLOCK_THREADS);
  const size_t bytes = kernel_ir_bytes(&self->program.ir);
  memcpy(&key.ir, &self->program.ir, bytes);
  return builtin_get(self->program.device, name, &key, offsetof(reduce_key, ir) + bytes, write_source, out);
}

peri_status reduce_launch(reduce_plan *self, const builtin *kernel) {
  const kernel_ir *ir = &self->program.ir;
  groups_set_args(&self->groups, &self->args.groups);
  self->args.iterations = (uint64_t)self->groups.iterations;
  self->args.output_step = self->outer.stride[0][ir->input_count];
  kernel_args args;
  kernel_args_begin(&args, &self->program);
  kernel_args_append_iter_space(&args, &self->outer, (int)reduce_accumulators(self), ir->wide);
  kernel_args_append_iter_space(&args, &self->reduced, self->groups.row_wise ? ir->width : 1, ir->wide);
  KERNEL_ARGS_APPEND(&args, &self->args);
  const launch_shape shape = {
      {(uint32_t)(self->persistent_blocks ? self->persistent_blocks : self->groups.blocks * self->groups.splits), 1, 1},
      {(uint32_t)self->groups.threads, 1, 1},
      (uint32_t)self->shared_bytes};
  return program_launch(&self->program, kernel, &shape, &args);
}
