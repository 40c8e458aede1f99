/* What the Lua module needs for convolution and attention by a back end's library. Where there is no library, or it has
 * no deterministic engine for the problem, a call succeeds and leaves its results as they were. */
#ifndef PERI_OPS_DNN_BINDING_H
#define PERI_OPS_DNN_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

typedef struct perix_convolution {
  int64_t stride[2], padding[2], dilation[2];
  int64_t groups;
  bool tf32;
  int64_t shape[4]; /* Of the gradient that is asked for. */
} perix_convolution;

/* Each result is channels-last if the operand after it is, or for `dw` if x is, and otherwise row-major. */
peri_status perix_convolve(peri_array *y, const peri_array *x, const peri_array *w, const perix_convolution *how);
peri_status perix_convolve_input(peri_array *dx, const peri_array *dy, const peri_array *w,
                                 const perix_convolution *how);
peri_status perix_convolve_weight(peri_array *dw, const peri_array *dy, const peri_array *x,
                                  const perix_convolution *how);

/* Shapes are {batch, heads, length, size}. Each result but `stats` lies in memory as {batch, length, heads, size}. */
peri_status perix_attend(peri_array *out, peri_array *stats, const peri_array *q, const peri_array *k,
                         const peri_array *v, double scale, bool causal);
peri_status perix_attend_backward(peri_array *dq, peri_array *dk, peri_array *dv, const peri_array *dout,
                                  const peri_array *q, const peri_array *k, const peri_array *v, const peri_array *out,
                                  const peri_array *stats, double scale, bool causal);

/* By a kernel of Perigee's own, for a q of one row. It sees the keys up to number `last` from 0, or up to the one
 * float64 of `offset` if that is not NULL. */
peri_status perix_attend_query(peri_array *out, const peri_array *q, const peri_array *k, const peri_array *v,
                               double scale, const peri_array *offset, double last);

#pragma GCC visibility pop

#endif
