/* Writes the statement for one value of a loop nest. */
#include "codegen/checks.h"
#include "codegen/emit_op.h"
#include "codegen/kernel_args.h"
#include "codegen/nest/emit.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* A specialised kernel has numbers up to this in its source. The rest are arguments, so that it serves many sizes. */
enum { MAX_LITERAL = 32 };

#define PRINT(self, ...) strbuf_printf(&(self)->body, __VA_ARGS__)

__attribute__((format(printf, 1, 2))) static short_string text(const char *format, ...) {
  short_string out;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(out.chars, sizeof out.chars, format, arguments);
  va_end(arguments);
  return out;
}

void emit_line(emitter *self, const char *format, ...) {
  char line[4 * sizeof(short_string)];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  PRINT(self, "%*s%s", 2 * self->indent, "", line);
}

static short_string argument(emitter *self, int64_t number) {
  const size_t size = self->wide ? sizeof(uint64_t) : sizeof(uint32_t);
  strbuf_append(self->numbers, &number, size);
  return text("p.n[%zu]", self->numbers->length / size - 1);
}

static bool is_literal(const emitter *self, int64_t number) {
  return self->nest->specialised ? llabs(number) <= MAX_LITERAL : number == 0;
}

short_string emit_number(emitter *self, int64_t number) {
  return is_literal(self, number) ? text("%" PRId64, number) : argument(self, number);
}

static short_string index_text(emitter *self, term index) {
  if (index.number == 0) return text("v%d", index.value);
  return text("v%d + %s", index.value, emit_number(self, index.number).chars);
}

static void write_linear(emitter *self, int id) {
  const term *terms = operands_of(self->nest, id);
  emit_line(self, "const Index v%d = ", id);
  for (int i = 0; i < self->nest->values[id].count; i++) {
    PRINT(self, "%sIndex(v%d)", i ? " + " : "", terms[i].value);
    if (terms[i].number != 1) PRINT(self, " * %s", emit_number(self, terms[i].number).chars);
  }
  PRINT(self, ";\n");
}

static void write_quotient(emitter *self, int id) {
  const int64_t divisor = self->nest->values[id].constant;
  const short_string dividend = index_text(self, *operands_of(self->nest, id));
  if (is_literal(self, divisor)) {
    emit_line(self, "const Index v%d = (%s) / %" PRId64 ";\n", id, dividend.chars, divisor);
    return;
  }
  const Divisor prepared = divisor_prepare((uint64_t)divisor, self->wide);
  const short_string magic = argument(self, (int64_t)prepared.magic);
  emit_line(self, "const Index v%d = quotient<Index>(%s, %s, %s);\n", id, dividend.chars, magic.chars,
            argument(self, (int64_t)prepared.shift).chars);
}

static short_string address_text(emitter *self, int buffer, term index) {
  const int unit = self->lowering->spans[buffer].unit;
  if (is_literal(self, index.number))
    return text("p.data[%d] + (i64(Signed(v%d)) + %" PRId64 ") * %d", buffer, index.value, index.number, unit);
  return text("p.data[%d] + i64(Signed(%s)) * %d", buffer, index_text(self, index).chars, unit);
}

/* An index that may leave the buffer is clamped to it. The lanes are then wrong, but nothing uses them. */
static void write_vector(emitter *self, int id) {
  const ssa_value *own = &self->nest->values[id];
  const buffer_span *span = &self->lowering->spans[own->op];
  int first = 0, lanes = 0;
  vector_narrow(own, &first, &lanes);
  const term index = index_plus(*operands_of(self->nest, id), first);
  const int64_t last = (span->high - span->bias) / lanes * lanes;
  short_string address;
  if (self->nest->specialised && index_low(self->nest, index) >= 0 && index_high(self->nest, index) <= last) {
    address = address_text(self, own->op, index);
  } else {
    const short_string wanted = index_text(self, index);
    address = text("p.data[%d] + u64(least<Index>(%s, %s)) * %d", own->op, wanted.chars, argument(self, last).chars,
                   span->unit);
  }
  emit_line(self, "%s v%d[%d]%s;\n", type_of(own->dtype == PERI_BOOL ? PERI_UINT8 : own->dtype), id, lanes,
            own->link == ALWAYS ? "" : " = {}");
  emit_line(self, "%sload_vec<%d>(v%d, %s);\n", own->link == ALWAYS ? "" : text("if (v%d) ", own->link).chars, lanes,
            id, address.chars);
}

static op_input input_of(const nest *code, int id) {
  const ssa_value *own = &code->values[id];
  const bool computed = own->kind == VALUE_RESULT || (own->kind == VALUE_APPLY && !op_has(own->op, TRAIT_VERBATIM));
  return (op_input){id, own->dtype, own->kind == VALUE_SCALAR, computed};
}

static void write_store(emitter *self, int id) {
  const ssa_value *own = &self->nest->values[id];
  const term *operands = operands_of(self->nest, id);
  bool together = true;
  for (int i = 1; i < own->constant; i++) together &= operands[1 + 2 * i].value == operands[1].value;
  emit_line(self, "%s<%s>(%s, {", together ? text("if (v%d) store_all", operands[1].value).chars : "store_wanted",
            type_of(own->dtype), address_text(self, own->op, operands[0]).chars);
  for (int i = 0; i < own->constant; i++) {
    PRINT(self, "%s", i ? ", " : "");
    emit_verbatim(&self->body, input_of(self->nest, operands[2 + 2 * i].value), own->dtype);
  }
  for (int i = 0; i < own->constant && !together; i++)
    PRINT(self, "%sv%d", i ? ", " : "}, {", operands[1 + 2 * i].value);
  PRINT(self, "});\n");
}

/* Its function is named after the first value with the same operation. */
static op_use use_of(const nest *code, int id) {
  const ssa_value *own = &code->values[id];
  op_use use = {.op = own->op, .dtype = own->dtype, .work = own->work};
  while (own->op >= OP_FIRST_CUSTOM &&
         (code->values[use.function].kind != VALUE_APPLY || code->values[use.function].op != own->op))
    use.function++;
  for (int i = 0; i < op_table[own->op].info.arity; i++) use.inputs[i] = input_of(code, operands_of(code, id)[i].value);
  return use;
}

void emit_functions(const nest *code, strbuf *source) {
  bool has_complex = false, has_translated = false, defined[OP_LIMIT] = {false};
  for (const ssa_value *own = code->values; own < code->values + code->count; own++) {
    has_complex |= own->kind == VALUE_APPLY && op_is_call(own->op) && dtype_is_complex(own->work);
    has_translated |= own->kind == VALUE_APPLY && op_has(own->op, TRAIT_TRANSLATED);
  }
  emit_open_functions(source, has_complex, has_translated);
  for (int id = 0; id < code->count; id++) {
    const ssa_value *own = &code->values[id];
    if (own->kind != VALUE_APPLY || !op_is_call(own->op) || defined[own->op]) continue;
    defined[own->op] = true;
    const op_use use = use_of(code, id);
    emit_function(source, &use);
  }
  emit_close_functions(source);
}

static int sink_word(const emitter *self, int64_t sink) {
  return self->lowering->region->scalar_count + (int)sink * ERROR_SINK_WORDS;
}

/* A user's expression is only ever given real elements, since it might divide by anything else. */
static void write_apply(emitter *self, int id) {
  const ssa_value *own = &self->nest->values[id];
  op_use use = use_of(self->nest, id);
  use.scalars = "p.scalar";
  use.sink_word = sink_word(self, own->constant);
  const int arity = op_table[own->op].info.arity, counts = operands_of(self->nest, id)[own->count - 1].value;
  const bool custom = own->op >= OP_FIRST_CUSTOM;
  const bool checked =
      op_is_checked(use.op, use.dtype, use.work, use.inputs[arity - 1].scalar) && !op_has(use.op, TRAIT_REPORTS);
  if (custom) emit_line(self, "%s v%d = {};\n", type_of(use.dtype), id);
  if (checked) {
    emit_line(self, "if (v%d) {\n%*sconst auto tested = ", counts, 2 * self->indent + 2, "");
    emit_tested(&self->body, &use);
    PRINT(self, ";\n%*sif (!", 2 * self->indent + 2, "");
    emit_test(&self->body, &use);
    PRINT(self, "::passes(tested)) math::report(p.scalar + %d, %#" PRIx64 ", tested);\n", use.sink_word,
          op_report_code(use.op, use.dtype));
    if (custom) emit_line(self, "  v%d = cast<%s>(tested);\n", id, type_of(use.dtype));
    emit_line(self, "}\n");
    if (custom) return;
  }
  if (custom)
    emit_line(self, "if (v%d) v%d = ", counts, id);
  else
    emit_line(self, "const %s v%d = ", type_of(use.dtype), id);
  emit_value(&self->body, &use);
  PRINT(self, ";\n");
}

short_string emit_reducer(const ssa_value *fold) {
  if (fold->constant & FOLD_DEVIATIONS) return text("Deviations");
  if (fold->constant & FOLD_SHORT_SUM) return text("ShortSum<%s>", fold->constant & FOLD_ONE_SIGNED ? "true" : "false");
  const char *name = op_table[fold->op].code, *element = type_of(fold->work);
  if (op_table[fold->op].rule == RULE_POSITION) return text("%s<%s, Index>", name, element);
  return fold->op == OP_sum ? text("%s<%s, %s>", name, element, type_of(fold->dtype)) : text("%s<%s>", name, element);
}

void emit_accumulation(emitter *self, int fold) {
  const ssa_value *own = &self->nest->values[fold];
  const term *operands = operands_of(self->nest, fold);
  const bool rising = op_table[own->op].rule == RULE_POSITION && own->constant & FOLD_RISING;
  const bool half = dtype_class(own->work) == PERIX_FLOAT && dtype_size(own->work) == 2;
  for (const term *element = operands + 1; element < operands + own->count;) {
    emit_line(self, "%s::accumulate%s<Element<%s, Index>>(v%d, {", emit_reducer(own).chars, rising ? "_rising" : "",
              type_of(half ? PERI_FLOAT32 : own->work), fold);
    for (int i = 0; i < operands->number; i++, element += FOLD_OPERANDS)
      PRINT(self, half ? "%s{widen(v%d), %s, v%d}" : "%s{v%d, %s, v%d}", i ? ", " : "", element[FOLD_ELEMENT].value,
            index_text(self, element[FOLD_POSITION]).chars, element[FOLD_PRESENT].value);
    PRINT(self, "});\n");
  }
}

static short_string result_text(emitter *self, const ssa_value *own, const term *operands) {
  const int fold = operands[0].value;
  const short_string reducer = emit_reducer(&self->nest->values[fold]);
  if (own->op == OP_found_min || own->op == OP_found_max) return text("v%d.value", fold);
  if (own->count == 1) return text("%s::finalize(v%d)", reducer.chars, fold);
  return text("%s(%s::divided(v%d, v%d, f64(%s)))", own->op == OP_std ? "sqrt" : "", reducer.chars, fold,
              operands[1].value, argument(self, operands[0].number).chars);
}

static short_string builtin_text(const emitter *self, nest_builtin which) {
  static const char *const in_group[] = {"group.block", "group.group", "group.group_thread", "group.split"};
  if (self->lowering->domain->lead != NO_NODE) return text("%s", in_group[which]);
  return text("%s", which == BUILTIN_BLOCK ? "blockIdx.x" : "threadIdx.x");
}

static short_string expression_text(emitter *self, const ssa_value *own, const term *operands) {
  const int a = own->count > 0 ? operands[0].value : ZERO, b = own->count > 1 ? operands[1].value : ZERO;
  int first = 0, lanes = 0;
  switch (own->kind) {
  case VALUE_BUILTIN: return builtin_text(self, own->op);
  case VALUE_MIN: {
    const short_string left = index_text(self, operands[0]);
    return text("least<Signed>(%s, %s)", left.chars, index_text(self, operands[1]).chars);
  }
  case VALUE_POSITION: return text("safe_position<Index>(v%d, %s)", a, argument(self, own->constant).chars);
  case VALUE_LESS: return text("Signed(v%d) < Signed(%s)", a, emit_number(self, own->constant).chars);
  case VALUE_NOT: return text("!v%d", a);
  case VALUE_AND: return text("v%d & v%d", a, b);
  case VALUE_OR: return text("v%d | v%d", a, b);
  case VALUE_IN_RANGE:
    return text("check_index(v%d, %s, v%d, p.scalar + %d)", a, argument(self, own->constant).chars, b,
                sink_word(self, own->op));
  case VALUE_SCALAR: return text("from_words<%s>(p.scalar + %" PRId64 ")", type_of(own->dtype), own->constant);
  case VALUE_INTEGER: return text("Signed(%s)", index_text(self, operands[0]).chars);
  case VALUE_LANE:
    vector_narrow(&self->nest->values[a], &first, &lanes);
    return text("v%d[%" PRId64 "]", a, own->constant - first);
  default: return text("cast<%s>(%s)", type_of(own->dtype), result_text(self, own, operands).chars);
  }
}

void emit_statement(emitter *self, int id) {
  const ssa_value *own = &self->nest->values[id];
  switch (own->kind) {
  case VALUE_LINEAR: write_linear(self, id); break;
  case VALUE_QUOTIENT: write_quotient(self, id); break;
  case VALUE_VECTOR: write_vector(self, id); break;
  case VALUE_APPLY: write_apply(self, id); break;
  case VALUE_STORE: write_store(self, id); break;
  case VALUE_FOLD:
    emit_line(self, "auto v%d = %s::identity();\n", id, emit_reducer(own).chars);
    emit_accumulation(self, id);
    break;
  default:
    emit_line(self, "const %s v%d = %s;\n", own->kind < VALUE_TRUTH ? "Index" : type_of(own->dtype), id,
              expression_text(self, own, operands_of(self->nest, id)).chars);
  }
}
