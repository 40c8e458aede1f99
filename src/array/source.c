/* Writes a recipe out as CUDA C++. */
#include "array/program.h"

static const char *type_of(int dtype) { return dtype_table[dtype].kernel_type; }

static void write_functions(text *source, const recipe *self) {
  static const char *const parameters[] = {"T a", "T a, T b", "T a, T b, T c"};
  bool written[OP_COUNT] = {false};
  for (const recipe_step *each = self->steps; each < self->steps + self->step_count; each++) {
    if (each->op >= OP_convert || written[each->op]) continue;
    const op_row *row = &op_table[each->op];
    written[each->op] = true;
    text_printf(source, "template <class T> PERIGEE_INLINE auto op_%s(%s) { return %s; }\n", row->info.name,
                row->rule == RULE_SELECT ? "bool a, T b, T c" : parameters[row->info.arity - 1], row->code);
  }
}

/* No dtype holds both a signed integer and a uint64. */
static bool compares_across_signs(const recipe *self, const recipe_step *each) {
  return op_table[each->op].rule == RULE_COMPARE && dtype_class(each->work) == PERIX_FLOAT &&
         dtype_class(self->steps[each->from[0]].dtype) != PERIX_FLOAT &&
         dtype_class(self->steps[each->from[1]].dtype) != PERIX_FLOAT;
}

static void write_call(text *source, const recipe *self, const recipe_step *each) {
  const op_row *row = &op_table[each->op];
  text_printf(source, "cast<%s>(op_%s(", type_of(each->dtype), row->info.name);
  if (compares_across_signs(self, each)) {
    text_printf(source, "order(v%d, v%d), 0))", each->from[0], each->from[1]);
    return;
  }
  for (int i = 0; i < row->info.arity; i++) {
    const int work = row->rule == RULE_SELECT && i == 0 ? PERI_BOOL : each->work;
    text_printf(source, "%swiden(cast<%s>(v%d))", i ? ", " : "", type_of(work), each->from[i]);
  }
  text_printf(source, "))");
}

static void write_step(text *source, const recipe *self, int index) {
  const recipe_step *each = &self->steps[index];
  const char *type = type_of(each->dtype);
  text_printf(source, "      const %s v%d = ", type, index);
  if (each->op == STEP_INPUT)
    text_printf(source, "in%d[i]", each->from[0]);
  else if (each->op == STEP_SCALAR)
    text_printf(source, "from_words<%s>(scalar + %d)", type, each->from[0]);
  else if (each->op == OP_convert)
    text_printf(source, "cast<%s>(v%d)", type, each->from[0]);
  else
    write_call(source, self, each);
  text_printf(source, ";\n");
}

static void write_run(text *source, const recipe *self) {
  text_printf(source, "  template <class Cursor> static PERIGEE_INLINE void run(Cursor &at, const u64 *scalar) {\n");
  for (const recipe_step *each = self->steps; each < self->steps + self->step_count; each++)
    if (each->op == STEP_INPUT)
      text_printf(source, "    %s in%d[lanes];\n    at.load(%d, in%d);\n", type_of(each->dtype), each->from[0],
                  each->from[0], each->from[0]);
  for (int i = 0; i < self->output_count; i++)
    text_printf(source, "    %s out%d[lanes];\n", type_of(self->steps[self->outputs[i]].dtype), i);
  text_printf(source, "#pragma unroll\n    for (int i = 0; i < lanes; i++) {\n");
  for (int index = 0; index < self->step_count; index++) write_step(source, self, index);
  for (int i = 0; i < self->output_count; i++) text_printf(source, "      out%d[i] = v%d;\n", i, self->outputs[i]);
  text_printf(source, "    }\n");
  for (int i = 0; i < self->output_count; i++)
    text_printf(source, "    at.template give<%s>(%d, out%d);\n", type_of(self->output_dtypes[i]),
                self->input_count + i, i);
  text_printf(source, "  }\n");
}

void program_write(text *source, const recipe *self, const char *header) {
  text_printf(source,
              "#include \"perigee/detail/%s\"\n#include \"perigee/detail/math.cuh\"\n"
              "using namespace perigee::detail;\n\n",
              header);
  write_functions(source, self);
  text_printf(source,
              "\nstruct Program {\n"
              "  static constexpr int arrays = %d, scalars = %d, width = %d, depth = %d, lanes = width * depth;\n"
              "  static constexpr u32 splat = %#x;\n"
              "  using Index = %s;\n  using Offset = %s;\n\n",
              self->input_count + self->output_count, self->scalar_count, self->width, self->depth, self->splat,
              self->wide ? "u64" : "u32", self->wide ? "i64" : "i32");
  write_run(source, self);
  text_printf(source, "};\n\n");
}
