/* Spells out element-wise operations, with the conversions of their operands and their checks. */
#include "codegen/emit_op.h"

void emit_open_functions(strbuf *source, bool has_complex, bool has_translated) {
  if (has_translated) strbuf_printf(source, "#include \"perigee/detail/lua/runtime.cuh\"\n");
  strbuf_printf(source,
                "#include \"perigee/detail/elementwise/%s.cuh\"\nusing namespace perigee::detail;\n"
                "namespace math = perigee::math;\n\nnamespace perigee::math {\n",
                has_complex ? "complex" : "functions");
}

void emit_close_functions(strbuf *source) { strbuf_printf(source, "}\n"); }

void emit_function_name(strbuf *source, const op_use *self) {
  if (self->op >= OP_FIRST_CUSTOM)
    strbuf_printf(source, "custom_%d", self->function);
  else
    strbuf_printf(source, "op_%s", op_table[self->op].info.name);
}

void emit_function(strbuf *source, const op_use *self) {
  static const char *const parameters[] = {"T a", "T a, T b", "T a, T b, T c"};
  const op_row *row = &op_table[self->op];
  const bool is_translated = op_has(self->op, TRAIT_TRANSLATED);
  strbuf_printf(source, "%sPERIGEE_INLINE auto ", is_translated ? "" : "template <class T> ");
  emit_function_name(source, self);
  if (is_translated)
    strbuf_printf(source, "(const void *sink, %s) {\n%s}\n", row->parameters, row->code);
  else if (row->parameters)
    strbuf_printf(source, "(%s) { return (\n%s\n); }\n", row->parameters, row->code);
  else
    strbuf_printf(source, "(%s) { return %s; }\n",
                  row->rule == RULE_SELECT ? "bool a, T b, T c" : parameters[row->info.arity - 1], row->code);
}

static bool is_long_integer(int dtype) { return dtype == PERI_INT64 || dtype == PERI_UINT64; }

/* No float holds every 64-bit integer, so one that meets a float, or the other sign, is compared unconverted. */
static bool compares_unconverted(const op_use *self) {
  return op_table[self->op].rule == RULE_COMPARE && dtype_is_inexact(self->work) &&
         (is_long_integer(self->inputs[0].dtype) || is_long_integer(self->inputs[1].dtype));
}

void emit_verbatim(strbuf *source, op_input input, peri_dtype dtype) {
  if (input.dtype != dtype)
    strbuf_printf(source, "math::canonical_nan(cast<%s>(v%d))", type_of(dtype), input.name);
  else
    strbuf_printf(source, input.computed && dtype_is_inexact(dtype) ? "math::canonical_nan(v%d)" : "v%d", input.name);
}

static void write_operand(strbuf *source, const op_use *self, int index) {
  const op_input input = self->inputs[index];
  /* A scalar has the dtype that it is wanted in, which for arithmetic on 16-bit floats is float32. */
  const int work = input.scalar || op_has(self->op, TRAIT_TRANSLATED)     ? input.dtype
                   : op_table[self->op].rule == RULE_SELECT && index == 0 ? PERI_BOOL
                                                                          : self->work;
  if (op_has(self->op, TRAIT_VERBATIM)) {
    emit_verbatim(source, input, work);
    return;
  }
  const bool opaque = op_has(self->op, TRAIT_OPAQUE);
  /* Calls that would do nothing are left out, since each one costs the compiler time. */
  const bool half = dtype_is_inexact(work) && dtype_size(work) == 2;
  strbuf_printf(source, "%s%s", opaque ? "math::opaque(" : "", half ? "widen(" : "");
  /* A user's expression may look at the bits too. */
  if (self->op >= OP_FIRST_CUSTOM)
    emit_verbatim(source, input, work);
  else if (input.dtype == work)
    strbuf_printf(source, "v%d", input.name);
  else
    strbuf_printf(source, "cast<%s>(v%d)", type_of(work), input.name);
  strbuf_printf(source, "%s%s", half ? ")" : "", opaque ? ")" : "");
}

static void write_call(strbuf *source, const op_use *self) {
  strbuf_printf(source, "(math::");
  emit_function_name(source, self);
  if (compares_unconverted(self)) {
    strbuf_printf(source, "(order(widen(v%d), widen(v%d)), {}))", self->inputs[0].name, self->inputs[1].name);
    return;
  }
  if (op_has(self->op, TRAIT_REPORTS))
    strbuf_printf(source, "(%s + %d, ", self->scalars, self->sink_word);
  else
    strbuf_printf(source, op_has(self->op, TRAIT_TRANSLATED) ? "(nullptr, " : "(");
  for (int i = 0; i < op_table[self->op].info.arity; i++) {
    if (i) strbuf_printf(source, ", ");
    write_operand(source, self, i);
  }
  strbuf_printf(source, "))");
}

void emit_value(strbuf *source, const op_use *self) {
  if (op_is_conversion(self->op)) {
    emit_verbatim(source, self->inputs[0], self->dtype);
    return;
  }
  const bool is_float = self->dtype == PERI_FLOAT32 || self->dtype == PERI_FLOAT64;
  if (!is_float || self->work != self->dtype || self->op >= OP_FIRST_CUSTOM)
    strbuf_printf(source, "cast<%s>", type_of(self->dtype));
  write_call(source, self);
}

void emit_tested(strbuf *source, const op_use *self) {
  if (self->op >= OP_FIRST_CUSTOM)
    write_call(source, self);
  else if (self->op == OP_pow)
    strbuf_printf(source, "v%d != 0 || i64(v%d) >= 0", self->inputs[0].name, self->inputs[1].name);
  else
    strbuf_printf(source, "v%d", self->inputs[op_table[self->op].info.arity - 1].name);
}

void emit_test(strbuf *source, const op_use *self) {
  if (op_has(self->op, TRAIT_DIVIDES))
    strbuf_printf(source, "math::NotZero");
  else if (self->op >= OP_FIRST_CUSTOM && self->work == self->dtype)
    strbuf_printf(source, "math::FitsOrWraps<%s>", type_of(self->dtype));
  else
    strbuf_printf(source, "math::Fits<%s, %s>", type_of(self->dtype), self->op == OP_convert_exact ? "true" : "false");
}
