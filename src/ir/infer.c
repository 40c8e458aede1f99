/* Type and shape inference. It checks an element-wise operation when it is called: devices, dtypes, shapes and
 * scalars. */
#include "ir/expression.h"

#include "device/capture_state.h"
#include "ir/scalar.h"
#include "ir/traced_word.h"

#include <float.h>
#include <math.h>
#include <string.h>

static peri_status join_shape(peri_array *result, const peri_array *array) {
  peri_array joined = array->_rank > result->_rank ? *array : *result;
  const peri_array *shorter = array->_rank > result->_rank ? result : array;
  int64_t *tail = joined._shape + joined._rank - shorter->_rank;
  for (int d = 0; d < shorter->_rank; d++) {
    if (tail[d] == 1) tail[d] = shorter->_shape[d];
    if (shorter->_shape[d] != 1 && shorter->_shape[d] != tail[d])
      return FAIL(PERI_INVALID,
                  "shapes %s and %s do not broadcast; from the last dimension back, sizes must be equal or 1",
                  format_shape(result->_rank, result->_shape).chars, format_shape(array->_rank, array->_shape).chars);
  }
  *result = joined;
  return PERI_OK;
}

static peri_status take_array(expression *self, operand *slot, const peri_array *array) {
  TRY(array_check(array));
  device *on = array->_storage->device;
  if (dtype_class(array->_dtype) == PERIX_STRUCT)
    return FAIL(PERI_INVALID, "cannot compute with an array of %s; field(name) gives a view of one member",
                dtype_name(array->_dtype));
  if (self->device && self->device != on) return array_check_device(array, self->device);
  if (!self->device)
    self->result = *array;
  else if (!array_same_shape(&self->result, array))
    TRY(join_shape(&self->result, array));
  self->device = on;
  slot->view = *array;
  slot->fused = false;
  return PERI_OK;
}

static void set_scalar(operand *slot, const perix_scalar *value, peri_dtype dtype) {
  slot->view._storage = NULL;
  slot->view._dtype = dtype;
  scalar_encode(slot->scalar, value, dtype);
}

static peri_dtype widest_like(peri_dtype dtype) { return dtype_is_complex(dtype) ? PERI_COMPLEX128 : PERI_FLOAT64; }

/* A number is rounded to the array's float dtype, so that a:eq(0.1) finds what was stored as 0.1. One that would lose
 * more than that is compared as it is, and so is one that an integer dtype cannot hold. */
static void take_comparand(expression *self, operand *slot, const perix_scalar *value) {
  const peri_dtype own = self->work;
  const bool inexact = dtype_is_inexact(own);
  if (scalar_fits(value, own) && (!inexact || scalar_rounds_for_comparison(value, own))) {
    set_scalar(slot, value, own);
    return;
  }
  self->work = widest_like(own);
  /* Rounding never brings a boxed integer from beyond an integer dtype's range to within it. */
  const bool boxed = inexact && !scalar_is_double(value);
  set_scalar(slot, value, !boxed ? self->work : value->kind == PERIX_SCALAR_SIGNED ? PERI_INT64 : PERI_UINT64);
}

/* Whether a scalar beyond the dtype's range is a bound that no finite element exceeds, as 300 is for the upper bound of
 * uint8. */
static bool is_ineffective_bound(op_code op, int index, const perix_scalar *value, peri_dtype dtype) {
  const double bound = scalar_number(value);
  if (dtype_is_complex(dtype) || bound != floor(bound)) return false;
  if (op == OP_clip) return index == (bound > 0 ? 2 : 1);
  return dtype_is_inexact(dtype) && op == (bound > 0 ? OP_minimum : OP_maximum);
}

static void set_end_of_range(operand *slot, bool upper, peri_dtype dtype) {
  if (dtype_is_inexact(dtype)) {
    set_scalar(slot, &(perix_scalar){.number = upper ? INFINITY : -INFINITY}, dtype);
    slot->scalar[0]--; /* The bits of the largest finite value come just before those of infinity. */
    return;
  }
  const bool is_signed = dtype_class(dtype) == PERIX_SIGNED;
  const uint64_t highest = UINT64_MAX >> (unsigned)(64 - 8 * dtype_size(dtype) + is_signed);
  const uint64_t end = upper ? highest : is_signed ? ~highest : 0;
  set_scalar(slot, &(perix_scalar){.kind = PERIX_SCALAR_UNSIGNED, .integer = (int64_t)end}, dtype);
}

static peri_status refuse_scalar(const perix_scalar *value, peri_dtype dtype) {
  return FAIL(PERI_INVALID, "the number %s cannot take the array's dtype, %s; convert the array with astype",
              scalar_format(value).chars, dtype_name(dtype));
}

static peri_status take_integer(expression *self, int index, const perix_scalar *value, peri_dtype common) {
  const double number = scalar_number(value);
  if (!scalar_fits(value, common)) return refuse_scalar(value, common);
  if (index == 1 && self->op == OP_pow && number < 0)
    return FAIL(PERI_INVALID, "an integer array has no negative powers; convert it with astype");
  if (index == 1 && self->op != OP_pow && op_has(self->op, TRAIT_DIVIDES) && number == 0)
    return FAIL(PERI_INVALID, "an integer divided by zero has no value; convert the array to a float with astype");
  set_scalar(&self->operands[index], value, self->work);
  return PERI_OK;
}

/* Whether the operand's own value may be the result's. */
static bool may_be_result(op_code op, int index) {
  if (op == OP_copysign || op == OP_nextafter) return index == 0;
  return op == OP_where || op == OP_maximum || op == OP_minimum || op == OP_clip;
}

/* Arithmetic takes the scalar in the precision that it is done in, which is float32 for the 16-bit floats, and rounds
 * once at the end. */
static peri_status take_float(expression *self, int index, const perix_scalar *value) {
  const bool is_chosen = may_be_result(self->op, index);
  const bool is_arithmetic = !is_chosen && !op_has(self->op, TRAIT_VERBATIM);
  peri_dtype dtype = is_arithmetic ? dtype_promote(self->work, PERI_FLOAT32) : self->work;
  if ((is_chosen || is_arithmetic) && !scalar_fits(value, dtype)) return refuse_scalar(value, self->work);
  /* A number that float32 would flush toward zero makes the work float64, but not in a user's expression, which can see
   * the type. */
  const double number = scalar_number(value);
  if (is_arithmetic && self->op < OP_FIRST_CUSTOM && fabs(number) < FLT_MIN && (float)number != number)
    dtype = self->work = widest_like(dtype);
  set_scalar(&self->operands[index], value, dtype);
  return PERI_OK;
}

/* `common` is the dtype of the arrays, which the scalar takes unless the operation makes floats of them. */
static peri_status take_scalar(expression *self, int index, const perix_scalar *value, peri_dtype common) {
  operand *slot = &self->operands[index];
  const op_rule rule = op_table[self->op].rule;
  const double number = scalar_number(value);
  if (rule == RULE_LOGICAL || (rule == RULE_SELECT && index == 0)) {
    set_scalar(slot, value, PERI_BOOL);
  } else if (rule == RULE_COMPARE) {
    take_comparand(self, slot, value);
  } else if (self->op == OP_pow && index == 1 && number == 2 && value->kind != PERIX_SCALAR_COMPLEX &&
             common != PERI_BOOL) {
    self->op = OP_square;
    self->arity = 1;
  } else if (may_be_result(self->op, index) && !scalar_fits(value, common) &&
             is_ineffective_bound(self->op, index, value, common)) {
    set_end_of_range(slot, number > 0, common);
  } else if (dtype_is_inexact(common) && !scalar_is_double(value)) {
    return FAIL(PERI_INVALID, "%s cannot hold the integer %s; tonumber rounds it", dtype_name(common),
                scalar_format(value).chars);
  } else {
    return dtype_is_inexact(self->work) ? take_float(self, index, value) : take_integer(self, index, value, common);
  }
  return PERI_OK;
}

/* With only scalars to choose between, nobody has given `where` a dtype. */
static peri_status check_default_dtype(const perix_scalar *value, peri_dtype dtype) {
  if (!dtype_is_inexact(dtype) || (scalar_fits(value, dtype) && scalar_keeps_digits(value, dtype))) return PERI_OK;
  return FAIL(PERI_INVALID, "%s, the default, cannot hold %s; give it as gpu.array(value, { dtype = ... })",
              dtype_name(dtype), scalar_format(value).chars);
}

static peri_status take_number(expression *self, int index, const perix_scalar *value, peri_dtype common,
                               bool by_default) {
  if (by_default) TRY(check_default_dtype(value, common));
  return take_scalar(self, index, value, common);
}

/* Infers the operation from its context alone, so that a replay can do so again. */
static peri_status infer_word(const traced_word *word, double number, scalar_context *after, uint64_t *bits) {
  expression trial;
  trial.op = (op_code)word->before.op;
  trial.work = word->before.work;
  operand *slot = &trial.operands[word->operand];
  slot->view._dtype = PERI_BOOL;
  slot->scalar[0] = 0;
  TRY(take_number(&trial, word->operand, &(perix_scalar){.number = number}, word->before.dtype, word->by_default));
  *after = (scalar_context){(int32_t)trial.op, trial.work, slot->view._dtype};
  *bits = slot->scalar[0];
  return PERI_OK;
}

peri_status traced_word_add(const traced_word *self, uint64_t *out) {
  enum { COMPARED = 64 }; /* Equal words share a placeholder, so that equal expressions are seen to be. */
  strbuf *words = &thread_recorder->words;
  const size_t count = words->length / sizeof *self;
  size_t at = count > COMPARED ? count - COMPARED : 0;
  while (at < count && memcmp(words->data + at * sizeof *self, self, sizeof *self) != 0) at++;
  if (at == count) strbuf_append(words, self, sizeof *self);
  *out = VIRTUAL_WORDS + at * WORD_SPACING;
  return *out < VIRTUAL_MEMORY ? strbuf_status(words) : FAIL(PERI_INVALID, "the graph takes too many numbers");
}

bool traced_word_encode(const traced_word *self, perix_graph_value value, uint64_t *out) {
  scalar_context after = self->after;
  *out = value.bits;
  return (self->operand == AS_GIVEN || infer_word(self, value.number, &after, out) == PERI_OK) &&
         memcmp(&after, &self->after, sizeof after) == 0;
}

static peri_status take_traced(expression *self, int index, const perix_scalar *value, peri_dtype common,
                               bool by_default) {
  traced_word word = {(int32_t)value->integer, index, by_default, {(int32_t)self->op, self->work, common}, {0}};
  uint64_t bits = 0;
  TRY(infer_word(&word, value->number, &word.after, &bits));
  TRY(take_number(self, index, &(perix_scalar){.number = value->number}, common, by_default));
  return traced_word_add(&word, &self->operands[index].scalar[0]);
}

static peri_status finish(expression *self, peri_dtype dtype) {
  return array_lay_out(&self->result, dtype, self->result._rank, self->result._shape);
}

static void begin(expression *self, op_code op) {
  self->op = op;
  self->arity = op_table[op].info.arity;
  self->device = NULL;
  self->consumers = 0;
  self->visit = 0;
  self->storage = NULL;
}

/* A result dtype that the user chose joins the promotion, unless that would make floats of integers alone. */
static peri_dtype join_result(peri_dtype common, peri_dtype result) {
  const peri_dtype joined = dtype_promote(common, result);
  return dtype_is_inexact(joined) && !dtype_is_inexact(result) ? common : joined;
}

/* Lua has chosen the function for these very dtypes, so nothing is promoted. */
static peri_status infer_translated(expression *self, const perix_scalar *scalars, const peri_array *const *arrays) {
  self->work = op_table[self->op].result;
  for (int i = 0; i < self->arity; i++) {
    if (arrays[i]) continue;
    const bool is_traced = scalars[i].kind == PERIX_SCALAR_TRACED;
    set_scalar(&self->operands[i], is_traced ? &(perix_scalar){0} : &scalars[i],
               scalars[i].kind == PERIX_SCALAR_BOOLEAN ? PERI_BOOL : PERI_FLOAT64);
    if (is_traced)
      TRY(traced_word_add(&(traced_word){.input = (int32_t)scalars[i].integer, .operand = AS_GIVEN},
                          &self->operands[i].scalar[0]));
  }
  return finish(self, self->work);
}

peri_status expression_infer(expression *out, op_code op, const peri_array *const *arrays,
                             const perix_scalar *scalars) {
  enum { NONE = -1 };
  begin(out, op);
  const op_rule rule = op_table[op].rule;
  const int arity = out->arity;
  peri_dtype common = NONE;
  bool numbers = false;
  bool imaginary = false;
  for (int i = 0; i < arity; i++) {
    if (arrays[i]) TRY(take_array(out, &out->operands[i], arrays[i]));
    if (rule == RULE_SELECT && i == 0) continue;
    if (arrays[i]) common = common == NONE ? arrays[i]->_dtype : dtype_promote(common, arrays[i]->_dtype);
    numbers |= !arrays[i] && scalars[i].kind != PERIX_SCALAR_BOOLEAN;
    imaginary |= !arrays[i] && scalars[i].kind == PERIX_SCALAR_COMPLEX;
  }
  if (!out->device) return FAIL(PERI_INVALID, "at least one operand must be an array");
  if (op_has(op, TRAIT_TRANSLATED)) return infer_translated(out, scalars, arrays);
  const bool by_default = common == NONE;
  if (by_default) common = numbers ? PERI_FLOAT32 : PERI_BOOL;
  if (imaginary) common = dtype_promote(common, PERI_COMPLEX64);
  if (op_table[op].result != PERIX_PROMOTED) common = join_result(common, op_table[op].result);
  TRY(op_work_dtype(op, common, &out->work));
  /* A scalar may widen the work, but never the result. */
  const peri_dtype result = op_result_dtype(op, out->work);
  for (int i = 0; i < arity; i++) {
    if (arrays[i]) continue;
    TRY((scalars[i].kind == PERIX_SCALAR_TRACED ? take_traced : take_number)(out, i, &scalars[i], common, by_default));
  }
  return finish(out, result);
}

peri_status expression_convert(expression *out, const peri_array *array, peri_dtype dtype) {
  return expression_convert_by(out, OP_convert, array, dtype);
}

peri_status expression_convert_by(expression *out, op_code op, const peri_array *array, peri_dtype dtype) {
  begin(out, OP_convert);
  TRY(take_array(out, &out->operands[0], array));
  TRY(dtype_check(dtype));
  if (dtype_class(dtype) == PERIX_STRUCT)
    return FAIL(PERI_INVALID, "cannot convert %s to %s; view(dtype) reads the same bytes as another type",
                dtype_name(array->_dtype), dtype_name(dtype));
  TRY(dtype_check_conversion(array->_dtype, dtype));
  out->op = op_conversion(op, array->_dtype, dtype);
  out->work = dtype;
  return finish(out, dtype);
}

peri_status expression_begin(expression *out, op_code op, device *on, peri_dtype dtype, int rank,
                             const int64_t *shape) {
  begin(out, op);
  out->arity = 0;
  out->device = on;
  out->work = dtype;
  out->attributes = (op_attributes){0};
  return array_lay_out(&out->result, dtype, rank, shape);
}

peri_status expression_add_array(expression *self, const peri_array *array) {
  TRY(array_check(array));
  TRY(array_check_device(array, self->device));
  self->operands[self->arity++] = (operand){.view = *array};
  return PERI_OK;
}

void expression_add_scalar(expression *self, peri_dtype dtype, const void *value) {
  operand *added = &self->operands[self->arity++];
  *added = (operand){.view = {._dtype = dtype}};
  memcpy(added->scalar, value, (size_t)dtype_size(dtype));
}
