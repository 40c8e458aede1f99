/* The table of element-wise operations, and the rules that give their dtypes. */
#ifndef PERI_ARRAY_OP_H
#define PERI_ARRAY_OP_H

#include "array/binding.h"

/* From the operands' common dtype to the one that the work is done in. */
typedef enum op_rule {
  RULE_ANY,      /* The common dtype. */
  RULE_NUMBER,   /* The same, but bool is refused. */
  RULE_COUNT,    /* The same, but bool becomes int8. */
  RULE_FLOAT,    /* Integers become a float: float16 from 8 bits, as in NumPy, and otherwise float32. */
  RULE_QUOTIENT, /* Integers become float32. */
  RULE_COMPARE,  /* The common dtype, with a bool result. */
  RULE_SELECT    /* The first operand is a condition, and the others give the dtype. */
} op_rule;

/* Columns: name, operands, rule, whether it is costly, and its value in CUDA C++ (see detail/math.cuh). */
#define OPS(X)                                                                                                         \
  X(add, 2, ANY, false, "wrapping(a) + wrapping(b)")                                                                   \
  X(subtract, 2, NUMBER, false, "wrapping(a) - wrapping(b)")                                                           \
  X(multiply, 2, ANY, false, "wrapping(a) * wrapping(b)")                                                              \
  X(divide, 2, QUOTIENT, false, "a / b")                                                                               \
  X(floor_divide, 2, COUNT, true, "floor_quotient(a, b)")                                                              \
  X(remainder, 2, COUNT, true, "floor_remainder(a, b)")                                                                \
  X(pow, 2, COUNT, true, "power(a, b)")                                                                                \
  X(maximum, 2, ANY, false, "a > b || a != a ? a : b")                                                                 \
  X(minimum, 2, ANY, false, "a < b || a != a ? a : b")                                                                 \
  X(negative, 1, NUMBER, false, "-wrapping(a)")                                                                        \
  X(square, 1, COUNT, false, "wrapping(a) * wrapping(a)")                                                              \
  X(abs, 1, ANY, false, "magnitude(a)")                                                                                \
  X(sqrt, 1, FLOAT, true, "sqrt(a)")                                                                                   \
  X(exp, 1, FLOAT, true, "exp(a)")                                                                                     \
  X(log, 1, FLOAT, true, "log(a)")                                                                                     \
  X(sin, 1, FLOAT, true, "sin(a)")                                                                                     \
  X(cos, 1, FLOAT, true, "cos(a)")                                                                                     \
  X(tanh, 1, FLOAT, true, "tanh(a)")                                                                                   \
  X(lt, 2, COMPARE, false, "a < b")                                                                                    \
  X(le, 2, COMPARE, false, "a <= b")                                                                                   \
  X(gt, 2, COMPARE, false, "a > b")                                                                                    \
  X(ge, 2, COMPARE, false, "a >= b")                                                                                   \
  X(eq, 2, COMPARE, false, "a == b")                                                                                   \
  X(ne, 2, COMPARE, false, "a != b")                                                                                   \
  X(where, 3, SELECT, false, "a ? b : c")

#define OP_ENUMERATOR(name, arity, rule, costly, code) OP_##name,
/* OP_convert is the identity, so that only its change of dtype is left. Users reach it through astype and copies. */
typedef enum op_code { OPS(OP_ENUMERATOR) OP_convert, OP_COUNT } op_code;
#undef OP_ENUMERATOR

enum { MOST_OPERANDS = 3 };

typedef struct op_row {
  perix_op_info info;
  op_rule rule;
  bool costly;
  const char *code;
} op_row;

extern const op_row op_table[OP_COUNT];

peri_dtype dtype_promote(peri_dtype a, peri_dtype b);
/* Fails for a conversion that would drop imaginary parts. */
peri_status dtype_check_conversion(peri_dtype from, peri_dtype to);
/* The dtype that an operation works in, given its operands' common one. */
peri_status op_work_dtype(op_code op, peri_dtype common, peri_dtype *out);

/* Whether a dtype holds the scalar. Every float does, after rounding. */
bool scalar_fits(const perix_scalar *value, peri_dtype dtype);
double scalar_number(const perix_scalar *value);
/* The bits of a scalar that fits the dtype. Only complex128 needs the second word. */
void scalar_encode(uint64_t out[2], const perix_scalar *value, peri_dtype dtype);

#endif
