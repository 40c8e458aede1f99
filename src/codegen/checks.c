/* Says which steps of a program are checked, and turns what their kernels report into messages. */
#include "codegen/checks.h"

#include "ir/scalar.h"
#include "perigee/detail/elementwise/args.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A report's first detail holds the step's operation and dtype, and the kernel adds the kind of the value. */
enum { DTYPE_SHIFT = 8, OP_SHIFT = 16, FIELD_MASK = 0xff };

bool op_is_checked(op_code op, peri_dtype dtype, peri_dtype work, bool last_is_scalar) {
  if (op_is_conversion(op)) return op != OP_convert;
  if (op_has(op, TRAIT_TRANSLATED)) return op_has(op, TRAIT_REPORTS);
  if (op >= OP_FIRST_CUSTOM) return dtype != PERI_BOOL && (work != dtype || !dtype_is_inexact(dtype));
  if (!op_has(op, TRAIT_DIVIDES) || dtype_is_inexact(work)) return false;
  /* A scalar divisor or exponent was checked on the host, when the operation was called. */
  return !last_is_scalar && (op != OP_pow || dtype_class(work) == PERIX_SIGNED);
}

bool step_is_checked(const kernel_ir *self, const ir_step *step) {
  if (step->op >= OP_LIMIT) return false;
  const ir_step *last = &self->steps[step->from[op_table[step->op].info.arity - 1]];
  return op_is_checked(step->op, step->dtype, step->work, last->op == STEP_SCALAR);
}

bool kernel_ir_has_checks(const kernel_ir *self) {
  for (int s = 0; s < self->step_count; s++)
    if (step_is_checked(self, &self->steps[s])) return true;
  return false;
}

int64_t op_report_code(op_code op, peri_dtype dtype) {
  /* The number of a user's operation differs from one run to the next, and so must stay out of the source. */
  const uint32_t stable = op < OP_FIRST_CUSTOM ? op : OP_FIRST_CUSTOM;
  return stable << (unsigned)OP_SHIFT | (uint32_t)dtype << (unsigned)DTYPE_SHIFT;
}

static peri_status format_report(const char *operation, const int64_t details[KERNEL_ERROR_DETAILS]) {
  static const perix_scalar_kind kinds[] = {[REPORTED_NUMBER] = PERIX_SCALAR_NUMBER,
                                            [REPORTED_SIGNED] = PERIX_SCALAR_SIGNED,
                                            [REPORTED_UNSIGNED] = PERIX_SCALAR_UNSIGNED,
                                            [REPORTED_COMPLEX] = PERIX_SCALAR_COMPLEX};
  const uint64_t code = (uint64_t)details[0];
  const op_code op = (op_code)(code >> (unsigned)OP_SHIFT);
  const char *dtype = dtype_name((peri_dtype)(code >> (unsigned)DTYPE_SHIFT & FIELD_MASK));
  perix_scalar value = {.kind = kinds[code & FIELD_MASK], .integer = details[1]};
  memcpy(&value.number, &details[1], sizeof value.number);
  memcpy(&value.imaginary, &details[2], sizeof value.imaginary);
  if (op == OP_FIRST_CUSTOM)
    return FAIL(PERI_INVALID,
                "in a function from gpu.elementwise, the value %s does not fit in %s; give it a dtype that holds the "
                "value, and narrow with astype",
                scalar_format(&value).chars, dtype);
  if (op_is_conversion(op))
    return FAIL(PERI_INVALID, "in %s, %s does not fit in %s; astype converts it all the same", operation,
                scalar_format(&value).chars, dtype);
  return FAIL(PERI_INVALID, "in %s, %s, which has no %s value; leave out the zeros, or convert to a float with astype",
              op_table[op].info.name,
              op == OP_pow ? "0 is raised to a negative power" : "an integer is divided by zero", dtype);
}

static peri_status prepare_words(device *on, kernel_error_formatter *cause, const char *operation, uint64_t *words) {
  kernel_error_sink error_sink;
  TRY(kernel_error_prepare(on, cause, operation, &error_sink));
  memcpy(words, &error_sink, sizeof error_sink);
  return PERI_OK;
}

peri_status checks_prepare(device *on, uint64_t words[ERROR_SINK_WORDS]) {
  return prepare_words(on, format_report, "a write to an array", words);
}

/* The details are the index, the extent, and whether the index is a uint64. */
peri_status index_out_of_range(const char *operation, const int64_t details[KERNEL_ERROR_DETAILS]) {
  char index[24];
  (void)snprintf(index, sizeof index, details[2] ? "%" PRIu64 : "%" PRId64, details[0]);
  return FAIL(PERI_INVALID, "in %s, index %s is out of range for %" PRId64 " elements, counted from 1", operation,
              index, details[1]);
}

peri_status checks_prepare_gather(device *on, const char *caller, uint64_t words[ERROR_SINK_WORDS]) {
  return prepare_words(on, index_out_of_range, caller, words);
}
