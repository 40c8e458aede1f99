/* What the Lua module needs of the selections: masks, index arrays and histograms. Dimensions count from 0, and the
 * indices inside arrays count from 1.
 *
 * A write takes `values`, which are broadcast. If that is NULL it takes the one element at `scalar`, which has the
 * target's dtype and is not a struct. */
#ifndef PERI_OPS_INDEX_BINDING_H
#define PERI_OPS_INDEX_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* ---- Masks. These wait for the device, except a write whose values are the same for every true. ---- */

peri_status perix_nonzero(peri_array *out, const peri_array *array);
/* The row-major position of the first element that is not zero, from 1, or 0 if there is none. */
peri_status perix_find_first(const peri_array *array, int64_t *position);
/* The mask covers the leading dimensions. The result is read-only, as is that of perix_index_get. */
peri_status perix_mask_get(peri_array *out, const peri_array *array, const peri_array *mask);
peri_status perix_mask_set(const peri_array *target, const peri_array *mask, const peri_array *values,
                           const void *scalar);

/* ---- Index arrays. None waits. ---- */

peri_status perix_index_get(peri_array *out, const peri_array *array, const peri_array *indices, int32_t dim);
/* The same with a result that can be written. A `dim` of -1 takes the array as flat. */
peri_status perix_take(peri_array *out, const peri_array *array, const peri_array *indices, int32_t dim);
peri_status perix_take_along(peri_array *out, const peri_array *array, const peri_array *indices, int32_t dim);
peri_status perix_index_set(const peri_array *target, const peri_array *indices, const peri_array *values,
                            const void *scalar, int32_t dim);
/* Without `atomic`, the scalar is a float64 for a float target, and a complex128 for a complex one. */
peri_status perix_index_add(const peri_array *target, const peri_array *indices, const peri_array *values,
                            const void *scalar, int32_t dim, bool atomic);
/* The target holds real numbers or bools, and the values have its dtype. */
peri_status perix_index_extreme(const peri_array *target, const peri_array *indices, const peri_array *values,
                                const void *scalar, int32_t dim, bool largest);

/* ---- Counting ---- */

/* Counts the samples, or sums their weights, in `bins` bins. With no edges, a sample is the number of its bin, from 0.
 * The edges are bins + 1 contiguous numbers that never decrease, in float32 or any real dtype of 64 bits. A sample
 * outside the bins is left out. Float and complex weights give sums of their own dtype, or with `atomic` sums in double
 * precision. */
peri_status perix_histogram(peri_array *out, const peri_array *samples, const peri_array *weights,
                            const peri_array *edges, int64_t bins, bool atomic);

#pragma GCC visibility pop

#endif
