/* The code generator for flat programs: writes kernel IR out as CUDA C++.
 *
 * A thread computes `lanes` elements at once, the vector width times the unroll factor. Program::run loads the inputs
 * through the kernel's iterator, runs the steps for each lane, and hands each output to the iterator's `consume`, which
 * stores it, reduces it or scatters it. */
#include "codegen/checks.h"
#include "codegen/emit_op.h"
#include "codegen/iter_space.h"

#include <inttypes.h>

static op_input input_of(const kernel_ir *self, int step) {
  const ir_step *from = &self->steps[step];
  return (op_input){step, from->dtype, from->op == STEP_SCALAR,
                    from->op < OP_LIMIT && !op_has(from->op, TRAIT_VERBATIM)};
}

/* Its function is named after the first step with the same operation. */
static op_use use_of(const kernel_ir *self, int index) {
  const ir_step *each = &self->steps[index];
  op_use use = {.op = each->op, .dtype = each->dtype, .work = each->work, .scalars = "scalar"};
  use.sink_word = self->scalar_count - ERROR_SINK_WORDS;
  while (self->steps[use.function].op != each->op) use.function++;
  for (int i = 0; i < op_table[each->op].info.arity; i++) use.inputs[i] = input_of(self, each->from[i]);
  return use;
}

void program_write_functions(strbuf *source, const kernel_ir *self) {
  bool has_complex = false, has_translated = false;
  for (const ir_step *each = self->steps; each < self->steps + self->step_count; each++) {
    has_complex |= op_is_call(each->op) && dtype_is_complex(each->work);
    has_translated |= op_is_call(each->op) && op_has(each->op, TRAIT_TRANSLATED);
  }
  emit_open_functions(source, has_complex, has_translated);
  for (int s = 0; s < self->step_count; s++) {
    if (!op_is_call(self->steps[s].op)) continue;
    const op_use use = use_of(self, s);
    if (use.function == s) emit_function(source, &use);
  }
  emit_close_functions(source);
}

static bool is_tested(const kernel_ir *self, int index) {
  return step_is_checked(self, &self->steps[index]) && !op_has(self->steps[index].op, TRAIT_REPORTS);
}

/* A checked step saves the value to be tested for each lane, and the test comes after the loop over the lanes. */
static void declare_tested(strbuf *source, const kernel_ir *self, int index) {
  const op_use use = use_of(self, index);
  if (use.op < OP_FIRST_CUSTOM) {
    strbuf_printf(source, "    %s tested%d[lanes];\n",
                  type_of(op_is_conversion(use.op) ? use.inputs[0].dtype : use.work), index);
    return;
  }
  strbuf_printf(source, "    decltype(math::");
  emit_function_name(source, &use);
  for (int i = 0; i < op_table[use.op].info.arity; i++)
    strbuf_printf(source, "%swiden(%s())", i ? ", " : "(", type_of(use.work));
  strbuf_printf(source, ")) tested%d[lanes] = {};\n", index);
}

static void write_test(strbuf *source, const kernel_ir *self, int index) {
  const op_use use = use_of(self, index);
  strbuf_printf(source, "    math::check<");
  emit_test(source, &use);
  strbuf_printf(source, ">(at, tested%d, scalar + %d, %#" PRIx64 ");\n", index, use.sink_word,
                op_report_code(use.op, use.dtype));
}

static void write_operation(strbuf *source, const kernel_ir *self, int index) {
  const op_use use = use_of(self, index);
  const char *type = type_of(use.dtype);
  const bool checked = is_tested(self, index), custom = use.op >= OP_FIRST_CUSTOM;
  /* A user's expression might divide by the zeros that stand for lanes past the end. */
  if (checked) {
    strbuf_printf(source, "      %stested%d[i] = ", custom ? "if (at.holds_element(i)) " : "", index);
    emit_tested(source, &use);
    strbuf_printf(source, ";\n");
  }
  strbuf_printf(source, "      const %s v%d = ", type, index);
  if (custom && checked) {
    strbuf_printf(source, "cast<%s>(tested%d[i]);\n", type, index);
    return;
  }
  if (custom) strbuf_printf(source, "!at.holds_element(i) ? %s() : ", type);
  emit_value(source, &use);
  strbuf_printf(source, ";\n");
}

static void write_step(strbuf *source, const kernel_ir *self, int index) {
  const ir_step *each = &self->steps[index];
  const char *type = type_of(each->dtype);
  if (each->op == STEP_INPUT)
    strbuf_printf(source, "      const %s v%d = in%d[i];\n", type, index, each->from[0]);
  else if (each->op == STEP_SCALAR)
    strbuf_printf(source, "      const %s v%d = from_words<%s>(scalar + %d);\n", type, index, type, each->from[0]);
  else
    write_operation(source, self, index);
}

static void write_run(strbuf *source, const kernel_ir *self) {
  strbuf_printf(source,
                "  template <class Iterator> static PERIGEE_INLINE void run(Iterator &at, const u64 *scalar) {\n");
  for (const ir_step *each = self->steps; each < self->steps + self->step_count; each++)
    if (each->op == STEP_INPUT)
      strbuf_printf(source, "    %s in%d[lanes];\n    at.load(%d, in%d);\n", type_of(each->dtype), each->from[0],
                    each->from[0], each->from[0]);
  for (int i = 0; i < self->output_count; i++)
    strbuf_printf(source, "    %s out%d[lanes];\n", type_of(self->steps[self->outputs[i]].dtype), i);
  for (int index = 0; index < self->step_count; index++)
    if (is_tested(self, index)) declare_tested(source, self, index);
  /* The loop over a CPU's wide vector is left for its compiler to vectorise. */
  if (self->width <= VEC_BYTES) strbuf_printf(source, "#pragma unroll\n");
  strbuf_printf(source, "    for (int i = 0; i < lanes; i++) {\n");
  for (int index = 0; index < self->step_count; index++) write_step(source, self, index);
  for (int i = 0; i < self->output_count; i++) {
    strbuf_printf(source, "      out%d[i] = ", i);
    emit_verbatim(source, input_of(self, self->outputs[i]), self->steps[self->outputs[i]].dtype);
    strbuf_printf(source, ";\n");
  }
  strbuf_printf(source, "    }\n");
  for (int index = 0; index < self->step_count; index++)
    if (is_tested(self, index)) write_test(source, self, index);
  for (int i = 0; i < self->output_count; i++)
    strbuf_printf(source, "    at.template consume<%s>(%d, out%d);\n", type_of(self->output_dtypes[i]),
                  self->input_count + i, i);
  strbuf_printf(source, "  }\n");
}

void program_write(strbuf *source, const kernel_ir *self, const char *header) {
  strbuf_printf(source, "#include \"perigee/detail/%s\"\n", header);
  if (self->checked) strbuf_printf(source, "#include \"perigee/detail/elementwise/checks.cuh\"\n");
  program_write_functions(source, self);
  strbuf_printf(source,
                "\nstruct Program {\n"
                "  static constexpr int arrays = %d, scalars = %d, width = %d, unroll = %d, lanes = width * unroll;\n"
                "  static constexpr u32 broadcast_mask = %#x, transposed_mask = %#x;\n"
                "  using Index = %s;\n  using Offset = %s;\n\n",
                self->input_count + self->output_count, self->scalar_count, self->width, self->unroll,
                self->broadcast_mask, self->transposed_mask, self->wide ? "u64" : "u32", self->wide ? "i64" : "i32");
  write_run(source, self);
  strbuf_printf(source, "};\n\n");
}
