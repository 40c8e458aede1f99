/* What the Lua module needs of reductions, scans and softmax. `dims` has a bit for each dimension to work over. */
#ifndef PERI_OPS_REDUCE_BINDING_H
#define PERI_OPS_REDUCE_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* As `dims`: all of them, and the result keeps the digits that perix_reduce_value would give. */
enum { PERIX_REDUCE_TO_VALUE = 0xffff };

/* All but the last are in the order of REDUCTIONS in ir/op_table.h. */
typedef enum perix_reduce_op {
  PERIX_REDUCE_SUM,
  PERIX_REDUCE_PROD,
  PERIX_REDUCE_MIN,
  PERIX_REDUCE_MAX,
  PERIX_REDUCE_MEAN,
  PERIX_REDUCE_VAR,
  PERIX_REDUCE_STD,
  PERIX_REDUCE_ANY,
  PERIX_REDUCE_ALL,
  PERIX_REDUCE_COUNT_NONZERO,
  PERIX_REDUCE_ARGMIN,
  PERIX_REDUCE_ARGMAX,
  PERIX_REDUCE_CUSTOM
} perix_reduce_op;

enum { PERIX_OPERATOR_NUMBERS = 8 };

/* The user's operator of a reduction or a scan. */
typedef struct perix_operator {
  /* A CUDA expression in `a` and `b`. If it was translated from Lua, it is the body of a function of `x1` and `x2`,
   * which may read `sink` and `numbers`. */
  const char *code;
  const char *lua_name; /* What messages call the Lua function, or NULL. */
  double numbers[PERIX_OPERATOR_NUMBERS];
} perix_operator;

/* Room for one element of any number type. */
typedef struct perix_reduce_result {
  int64_t bits[2];
  peri_dtype dtype;
} perix_reduce_result;

/* `detail` points to the correction, a double, for VAR and STD, and for CUSTOM to the element to start from. `custom`
 * is CUSTOM's operator. ARGMIN and ARGMAX also give the elements that they find, unless `found` is NULL. */
peri_status perix_reduce(peri_array *out, peri_array *found, const peri_array *array, int32_t op, uint32_t dims,
                         bool keep_dims, const perix_operator *custom, const void *detail);
/* Reduces all the elements, and waits for the result. Floats give a float64, and complex numbers a complex128. `out[1]`
 * is the element that ARGMIN or ARGMAX found. */
peri_status perix_reduce_value(perix_reduce_result *out, const peri_array *array, int32_t op,
                               const perix_operator *custom, const void *detail);

/* Scans with SUM, PROD or CUSTOM along dimension `dim`, or with -1 over all elements, into one dimension. */
peri_status perix_scan(peri_array *out, const peri_array *array, int32_t op, int32_t dim, const perix_operator *custom);
peri_status perix_softmax(peri_array *out, const peri_array *array, int32_t dim);

#pragma GCC visibility pop

#endif
