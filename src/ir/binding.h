/* What the Lua module needs of the table of operations, and of scalars. */
#ifndef PERI_IR_BINDING_H
#define PERI_IR_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

typedef enum perix_scalar_kind {
  PERIX_SCALAR_NUMBER,
  PERIX_SCALAR_SIGNED,
  PERIX_SCALAR_UNSIGNED,
  PERIX_SCALAR_BOOLEAN,
  PERIX_SCALAR_COMPLEX,
  PERIX_SCALAR_TRACED /* Only in a recording: a number, whose place among a replay's values is `integer`. */
} perix_scalar_kind;

/* A value with no dtype of its own. */
typedef struct perix_scalar {
  perix_scalar_kind kind;
  double number; /* For PERIX_SCALAR_NUMBER, and the real part of PERIX_SCALAR_COMPLEX. */
  double imaginary;
  int64_t integer; /* For the others. */
} perix_scalar;

/* One of the values that a graph takes at each replay. */
typedef union perix_graph_value {
  double number;
  uint64_t bits;
} perix_graph_value;

/* dtype_float of base/dtype.h. */
peri_dtype perix_float_dtype(peri_dtype dtype);

/* Whether a float dtype keeps the digits of a number: see scalar_keeps_digits of ir/scalar.h. */
bool perix_keeps_digits(double number, peri_dtype dtype);

typedef struct perix_op_info {
  const char *name;
  int32_t arity;
} perix_op_info;

/* The operations that users call are numbered from 0; NULL past the last. */
const perix_op_info *perix_op_describe(int32_t op);

enum { PERIX_MAX_OPERANDS = 12, PERIX_PROMOTED = -1 };

/* Adds an operation, or finds the same one again. `code` is a CUDA expression in `parameters`, such as "T x, T y".
 * `result` is a dtype or PERIX_PROMOTED. */
peri_status perix_op_define(const char *code, const char *parameters, int32_t arity, peri_dtype result, int32_t *out);

/* The same for a function that was translated from Lua: see TRAIT_TRANSLATED of ir/op_table.h. Its numbers are float64,
 * and 16-bit floats come and go as float32. */
peri_status perix_op_define_translated(const char *body, const char *parameters, int32_t arity, peri_dtype result,
                                       bool is_costly, bool reports, int32_t *out);

/* The dtype that holds both. Neither is a struct. */
peri_dtype perix_common_dtype(peri_dtype a, peri_dtype b);

#pragma GCC visibility pop

#endif
