/* The table of operations, and the rules that give their dtypes. */
#ifndef PERI_IR_OP_TABLE_H
#define PERI_IR_OP_TABLE_H

#include "ir/binding.h"

/* How an element of the result depends on the operands. */
typedef enum op_class {
  CLASS_ELEMENTWISE, /* On the element of each at the same index. */
  CLASS_MOVEMENT,    /* It is an element from another index, or a function of its own index. */
  CLASS_REDUCTION    /* On all the elements along some dimensions. */
} op_class;

/* How an operation gets from its operands' common dtype to the one that it computes in. */
typedef enum op_rule {
  RULE_ANY,      /* The common dtype. */
  RULE_NOT_BOOL, /* The same, but bool is refused. */
  RULE_NUMERIC,  /* The same, but bool becomes int8. */
  RULE_FLOAT,    /* Integers become the float that dtype_float gives. */
  RULE_COMPARE,  /* The common dtype, but integers compare exactly with anything. */
  RULE_LOGICAL,  /* bool. */
  RULE_SELECT,   /* The first operand is a condition, and the others give the dtype. */
  /* A reduction reads its operand as it is, and these give the result's dtype. */
  RULE_SUM,      /* Integers and bool become 64 bits wide. */
  RULE_VARIANCE, /* A real float. */
  RULE_POSITION  /* int64. */
} op_rule;

enum {
  TRAIT_REAL = 1,          /* Refuses complex numbers. */
  TRAIT_INTEGER = 2,       /* Refuses floats too. */
  TRAIT_TO_BOOL = 4,       /* The result is bool, rather than the dtype of the work. */
  TRAIT_TO_REAL = 8,       /* The result has the dtype of the parts. */
  TRAIT_COSTLY = 16,       /* Worth storing rather than computing again. */
  TRAIT_OPAQUE = 32,       /* Not correctly rounded, so the compiler must know nothing of its operands. */
  TRAIT_VERBATIM = 64,     /* Takes its operands' bits as they are, and so can tell one NaN from another. */
  TRAIT_DIVIDES = 128,     /* For integers, a zero operand may leave it with no answer. */
  TRAIT_OF_BOOLS = 256,    /* A reduction that only asks which elements are zero. */
  TRAIT_CHOOSES = 512,     /* A reduction that has no answer for no elements. */
  TRAIT_TRANSLATED = 1024, /* From Lua. Its `code` is a function's body, which takes each operand in its own dtype. */
  TRAIT_REPORTS = 2048,    /* Such a function can report an error. */
  TRAIT_LIBRARY = TRAIT_COSTLY | TRAIT_OPAQUE
};

/* Columns: name, number of operands, rule, traits, and its value in CUDA C++. The functions that it may call are in
 * detail/elementwise: math.cuh, functions.cuh and complex.cuh. */
#define OPS(X)                                                                                                         \
  X(add, 2, ANY, 0, "wrapping(a) + wrapping(b)")                                                                       \
  X(subtract, 2, NOT_BOOL, 0, "wrapping(a) - wrapping(b)")                                                             \
  X(multiply, 2, ANY, 0, "wrapping(a) * wrapping(b)")                                                                  \
  X(divide, 2, FLOAT, 0, "a / b")                                                                                      \
  X(floor_divide, 2, NUMERIC, TRAIT_REAL | TRAIT_COSTLY | TRAIT_DIVIDES, "floor_quotient(a, b)")                       \
  X(remainder, 2, NUMERIC, TRAIT_REAL | TRAIT_COSTLY | TRAIT_DIVIDES, "floor_remainder(a, b)")                         \
  X(pow, 2, NUMERIC, TRAIT_LIBRARY | TRAIT_DIVIDES, "power(a, b)")                                                     \
  X(square, 1, NUMERIC, 0, "wrapping(a) * wrapping(a)")                                                                \
  X(reciprocal, 1, NUMERIC, TRAIT_DIVIDES, "inverse(a)")                                                               \
  X(maximum, 2, ANY, 0, "greater_of(a, b)")                                                                            \
  X(minimum, 2, ANY, 0, "lesser_of(a, b)")                                                                             \
  X(clip, 3, ANY, 0, "lesser_of(greater_of(a, b), c)")                                                                 \
  X(positive, 1, NOT_BOOL, TRAIT_VERBATIM, "a")                                                                        \
  X(negative, 1, NOT_BOOL, TRAIT_VERBATIM, "negated(a)")                                                               \
  X(abs, 1, ANY, TRAIT_VERBATIM | TRAIT_TO_REAL, "absolute(a)")                                                        \
  X(sign, 1, NOT_BOOL, 0, "signum(a)")                                                                                 \
  X(signbit, 1, FLOAT, TRAIT_VERBATIM | TRAIT_REAL | TRAIT_TO_BOOL, "has_sign_bit(a)")                                 \
  X(copysign, 2, FLOAT, TRAIT_VERBATIM | TRAIT_REAL, "with_sign_of(a, b)")                                             \
  X(nextafter, 2, FLOAT, TRAIT_VERBATIM | TRAIT_REAL, "next_after(a, b)")                                              \
  X(real, 1, ANY, TRAIT_VERBATIM | TRAIT_TO_REAL, "real(a)")                                                           \
  X(imag, 1, ANY, TRAIT_VERBATIM | TRAIT_TO_REAL, "imag(a)")                                                           \
  X(conj, 1, NUMERIC, TRAIT_VERBATIM, "conj(a)")                                                                       \
  X(floor, 1, ANY, TRAIT_REAL, "rounded_down(a)")                                                                      \
  X(ceil, 1, ANY, TRAIT_REAL, "rounded_up(a)")                                                                         \
  X(trunc, 1, ANY, TRAIT_REAL, "rounded_inward(a)")                                                                    \
  X(round, 1, ANY, 0, "rounded_to_even(a)")                                                                            \
  X(sqrt, 1, FLOAT, TRAIT_COSTLY, "sqrt(a)")                                                                           \
  X(rsqrt, 1, FLOAT, TRAIT_LIBRARY, "rsqrt(a)")                                                                        \
  X(exp, 1, FLOAT, TRAIT_COSTLY, "exponential(a)")                                                                     \
  X(expm1, 1, FLOAT, TRAIT_LIBRARY, "expm1(a)")                                                                        \
  X(log, 1, FLOAT, TRAIT_LIBRARY, "log(a)")                                                                            \
  X(log1p, 1, FLOAT, TRAIT_LIBRARY, "log1p(a)")                                                                        \
  X(log2, 1, FLOAT, TRAIT_LIBRARY, "log2(a)")                                                                          \
  X(log10, 1, FLOAT, TRAIT_LIBRARY, "log10(a)")                                                                        \
  X(sin, 1, FLOAT, TRAIT_LIBRARY, "sin(a)")                                                                            \
  X(cos, 1, FLOAT, TRAIT_LIBRARY, "cos(a)")                                                                            \
  X(tan, 1, FLOAT, TRAIT_LIBRARY, "tan(a)")                                                                            \
  X(asin, 1, FLOAT, TRAIT_LIBRARY, "asin(a)")                                                                          \
  X(acos, 1, FLOAT, TRAIT_LIBRARY, "acos(a)")                                                                          \
  X(atan, 1, FLOAT, TRAIT_LIBRARY, "atan(a)")                                                                          \
  X(sinh, 1, FLOAT, TRAIT_LIBRARY, "sinh(a)")                                                                          \
  X(cosh, 1, FLOAT, TRAIT_LIBRARY, "cosh(a)")                                                                          \
  X(tanh, 1, FLOAT, TRAIT_LIBRARY, "tanh(a)")                                                                          \
  X(asinh, 1, FLOAT, TRAIT_LIBRARY, "asinh(a)")                                                                        \
  X(acosh, 1, FLOAT, TRAIT_LIBRARY, "acosh(a)")                                                                        \
  X(atanh, 1, FLOAT, TRAIT_LIBRARY, "atanh(a)")                                                                        \
  X(erf, 1, FLOAT, TRAIT_LIBRARY | TRAIT_REAL, "erf(a)")                                                               \
  X(sigmoid, 1, FLOAT, TRAIT_COSTLY | TRAIT_REAL, "sigmoid(a)")                                                        \
  X(atan2, 2, FLOAT, TRAIT_LIBRARY | TRAIT_REAL, "atan2(a, b)")                                                        \
  X(hypot, 2, FLOAT, TRAIT_LIBRARY | TRAIT_REAL, "hypotenuse(a, b)")                                                   \
  X(logaddexp, 2, FLOAT, TRAIT_LIBRARY | TRAIT_REAL, "log_add_exp(a, b)")                                              \
  X(isnan, 1, ANY, TRAIT_TO_BOOL, "a != a")                                                                            \
  X(isinf, 1, ANY, TRAIT_TO_BOOL, "is_infinite(a)")                                                                    \
  X(isfinite, 1, ANY, TRAIT_TO_BOOL, "a == a && !is_infinite(a)")                                                      \
  X(lt, 2, COMPARE, TRAIT_TO_BOOL, "a < b")                                                                            \
  X(le, 2, COMPARE, TRAIT_TO_BOOL, "a <= b")                                                                           \
  X(gt, 2, COMPARE, TRAIT_TO_BOOL, "a > b")                                                                            \
  X(ge, 2, COMPARE, TRAIT_TO_BOOL, "a >= b")                                                                           \
  X(eq, 2, COMPARE, TRAIT_TO_BOOL, "a == b")                                                                           \
  X(ne, 2, COMPARE, TRAIT_TO_BOOL, "a != b")                                                                           \
  X(logical_and, 2, LOGICAL, 0, "a & b")                                                                               \
  X(logical_or, 2, LOGICAL, 0, "a | b")                                                                                \
  X(logical_xor, 2, LOGICAL, 0, "a != b")                                                                              \
  X(logical_not, 1, LOGICAL, 0, "!a")                                                                                  \
  X(bitwise_and, 2, ANY, TRAIT_INTEGER, "a & b")                                                                       \
  X(bitwise_or, 2, ANY, TRAIT_INTEGER, "a | b")                                                                        \
  X(bitwise_xor, 2, ANY, TRAIT_INTEGER, "a ^ b")                                                                       \
  X(bitwise_invert, 1, ANY, TRAIT_INTEGER, "inverted(a)")                                                              \
  X(bitwise_left_shift, 2, NUMERIC, TRAIT_INTEGER, "shifted_left(a, b)")                                               \
  X(bitwise_right_shift, 2, NUMERIC, TRAIT_INTEGER, "shifted_right(a, b)")                                             \
  X(where, 3, SELECT, TRAIT_VERBATIM, "a ? b : c")

/* These are the identity, so that only their change of dtype is left. `convert` is astype, and takes any value. The
 * other two report a kernel error for a value that does not fit. Both round floats; `convert_in_range`, which is for a
 * call that names the dtype, rounds integers to a float too. */
#define CONVERSIONS(X)                                                                                                 \
  X(convert, 1, ANY, TRAIT_VERBATIM, "a")                                                                              \
  X(convert_in_range, 1, ANY, TRAIT_VERBATIM, "a")                                                                     \
  X(convert_exact, 1, ANY, TRAIT_VERBATIM, "a")

/* The index maps, which codegen/nest/lower.c defines. Their attributes are in expression.h.
 *
 * - The first four give the element at each index less `before`. Where that lies outside the operand, `pad` gives its
 *   second operand's, and the others clamp, mirror or wrap the index. So roll and tile are `wrap`.
 * - `concat` joins any number of operands along `dim`.
 * - `gather` replaces `dim` by the dimensions of its second operand, the indices. Those of `gather_along` have the
 *   result's dimensions.
 * - The last three read no array. A sequence's operands are its first term, its step and, of floats, its last term. */
#define MOVEMENTS(X)                                                                                                   \
  X(pad, 2, ANY, 0, NULL)                                                                                              \
  X(pad_edge, 1, ANY, 0, NULL)                                                                                         \
  X(pad_reflect, 1, ANY, 0, NULL)                                                                                      \
  X(wrap, 1, ANY, 0, NULL)                                                                                             \
  X(concat, 0, ANY, 0, NULL)                                                                                           \
  X(gather, 2, ANY, TRAIT_COSTLY, NULL)                                                                                \
  X(gather_along, 2, ANY, TRAIT_COSTLY, NULL)                                                                          \
  X(integer_sequence, 2, ANY, 0, NULL)                                                                                 \
  X(float_sequence, 3, ANY, 0, NULL)                                                                                   \
  X(eye, 0, ANY, 0, NULL)

/* The last column is the reducer, from detail/reduce/reducers.cuh or sums.cuh. A second operand is the divisor, as a
 * float64 scalar. `found_min` and `found_max` give the elements at the positions that argmin and argmax give. */
#define REDUCTIONS(X)                                                                                                  \
  X(sum, 1, SUM, 0, "Sum")                                                                                             \
  X(prod, 1, SUM, 0, "Product")                                                                                        \
  X(min, 1, ANY, TRAIT_CHOOSES, "Min")                                                                                 \
  X(max, 1, ANY, TRAIT_CHOOSES, "Max")                                                                                 \
  X(mean, 2, FLOAT, 0, "Sum")                                                                                          \
  X(var, 2, VARIANCE, 0, "Variance")                                                                                   \
  X(std, 2, VARIANCE, 0, "Variance")                                                                                   \
  X(any, 1, ANY, TRAIT_OF_BOOLS, "Max")                                                                                \
  X(all, 1, ANY, TRAIT_OF_BOOLS, "Min")                                                                                \
  X(count_nonzero, 1, SUM, TRAIT_OF_BOOLS, "Sum")                                                                      \
  X(argmin, 1, POSITION, TRAIT_CHOOSES, "ArgMin")                                                                      \
  X(argmax, 1, POSITION, TRAIT_CHOOSES, "ArgMax")                                                                      \
  X(found_min, 1, ANY, TRAIT_CHOOSES, "ArgMin")                                                                        \
  X(found_max, 1, ANY, TRAIT_CHOOSES, "ArgMax")

#define ALL_OPS(X) OPS(X) CONVERSIONS(X) MOVEMENTS(X) REDUCTIONS(X)

#define OP_ENUMERATOR(name, arity, rule, traits, code) OP_##name,
/* The operations that users define come last, and are element-wise. */
typedef enum op_code { ALL_OPS(OP_ENUMERATOR) OP_FIRST_CUSTOM, OP_LIMIT = 4096 } op_code;
#undef OP_ENUMERATOR

enum { MAX_OPERANDS = PERIX_MAX_OPERANDS };

typedef struct op_row {
  perix_op_info info;
  op_rule rule;
  unsigned traits;
  const char *code;
  const char *parameters; /* These two are for a user's operation. */
  peri_dtype result;      /* Or PERIX_PROMOTED. */
} op_row;

extern op_row op_table[OP_LIMIT];

static inline bool op_has(int op, unsigned trait) { return (op_table[op].traits & trait) != 0; }
static inline bool op_is_conversion(int op) { return op >= OP_convert && op <= OP_convert_exact; }
static inline bool op_is_gather(int op) { return op == OP_gather || op == OP_gather_along; }

static inline op_class op_class_of(int op) {
  if (op < OP_pad || op >= OP_FIRST_CUSTOM) return CLASS_ELEMENTWISE;
  return op < OP_sum ? CLASS_MOVEMENT : CLASS_REDUCTION;
}

peri_dtype dtype_promote(peri_dtype a, peri_dtype b);
/* Fails for a conversion that would drop imaginary parts. */
peri_status dtype_check_conversion(peri_dtype from, peri_dtype to);
/* The conversion `op`, or OP_convert if every value of `from` would pass its check. */
op_code op_conversion(op_code op, peri_dtype from, peri_dtype to);
/* The dtype that an operation works in, given its operands' common one. */
peri_status op_work_dtype(op_code op, peri_dtype common, peri_dtype *out);
peri_dtype op_result_dtype(op_code op, peri_dtype work);

#endif
