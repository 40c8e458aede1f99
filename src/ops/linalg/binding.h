/* What the Lua module needs for linear algebra. A matrix is the last two dimensions, and the rest are a batch. */
#ifndef PERI_OPS_LINALG_BINDING_H
#define PERI_OPS_LINALG_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* What follows a product of real floats, in this order. */
typedef struct perix_epilogue {
  double scale;           /* It is positive, and within float32's range. */
  const peri_array *bias; /* NULL, or one row of the product's dtype. */
  bool relu;
} perix_epilogue;

/* `epilogue` may be NULL. The steps that the product has taken on are left as 1, NULL and false, and the others are for
 * the caller. */
peri_status perix_matmul(peri_array *out, const peri_array *a, const peri_array *b, bool tf32,
                         perix_epilogue *epilogue);

/* The rest wait for the device, because they must report a matrix that is singular or cannot be decomposed. */

/* If `b` is NULL, this gives the inverse of `a`. */
peri_status perix_solve(peri_array *out, const peri_array *a, const peri_array *b);
peri_status perix_solve_triangular(peri_array *out, const peri_array *a, const peri_array *b, bool lower,
                                   bool unit_diagonal);
/* Row i of `a` is row rows[i], from 1, of the product of `l` and `u`. */
peri_status perix_lu(peri_array *rows, peri_array *l, peri_array *u, const peri_array *a);
/* With a `logarithm` to fill, `out` gets only the determinant's sign. */
peri_status perix_det(peri_array *out, peri_array *logarithm, const peri_array *a);
peri_status perix_cholesky(peri_array *out, const peri_array *a);
/* It finds only `r` if it is given NULL for `q`. */
peri_status perix_qr(peri_array *q, peri_array *r, const peri_array *a, bool complete);
/* These three find only the values if they are given NULL for the vectors. */
peri_status perix_eig(peri_array *values, peri_array *vectors, const peri_array *a);
peri_status perix_eigh(peri_array *values, peri_array *vectors, const peri_array *a);
peri_status perix_svd(peri_array *u, peri_array *s, peri_array *vh, const peri_array *a, bool full);

#pragma GCC visibility pop

#endif
