/* Writes one element-wise operation out as CUDA C++, for the generators of emit.c and nest/emit.c. */
#ifndef PERI_CODEGEN_EMIT_OP_H
#define PERI_CODEGEN_EMIT_OP_H

#include "base/dtype.h"
#include "base/strbuf.h"
#include "ir/op_table.h"

/* A value that the code has already, in a variable named `v` and a number. */
typedef struct op_input {
  int name;
  peri_dtype dtype;
  bool scalar;
  bool computed; /* By arithmetic, which may have given any NaN. */
} op_input;

typedef struct op_use {
  op_code op;
  peri_dtype dtype, work;
  /* A user's operation is named by this, and not by its own number, which differs from one run to the next. */
  int function;
  /* For one that reports its own errors: the kernel's scalars, and where the ErrorSink starts among them. */
  const char *scalars;
  int sink_word;
  op_input inputs[MAX_OPERANDS];
} op_use;

static inline const char *type_of(int dtype) { return dtype_table[dtype].kernel_type; }
static inline bool op_is_call(int op) { return op < OP_LIMIT && !op_is_conversion(op); }

/* The operations' definitions go between these two. */
void emit_open_functions(strbuf *source, bool has_complex, bool has_translated);
void emit_close_functions(strbuf *source);
void emit_function(strbuf *source, const op_use *self);
void emit_function_name(strbuf *source, const op_use *self);

/* An input as `dtype`, for a reader that can tell one NaN from another: see `canonical_nan` in
 * detail/elementwise/functions.cuh. */
void emit_verbatim(strbuf *source, op_input input, peri_dtype dtype);
/* The operation's value, in its dtype. */
void emit_value(strbuf *source, const op_use *self);
/* For a checked operation that does not report by itself: what is tested, and the test of
 * detail/elementwise/checks.cuh. For a user's operation the former is its value before the conversion to its dtype. */
void emit_tested(strbuf *source, const op_use *self);
void emit_test(strbuf *source, const op_use *self);

#endif
