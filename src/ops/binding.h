/* What the Lua module needs of the operations. */
#ifndef PERI_OPS_BINDING_H
#define PERI_OPS_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* Sums over the dimensions whose bits are set in `dims`. */
peri_status perix_sum(peri_array *out, const peri_array *array, uint32_t dims, bool keep_dims);
/* Sums everything and waits. `value` has room for 8 bytes. The 16-bit floats give a float32. */
peri_status perix_sum_value(const peri_array *array, void *value, peri_dtype *dtype);

/* These fill an array that has just been made. */

/* Element i is first + i * step, worked out in 64-bit integers. */
peri_status perix_count_integers(const peri_array *array, int64_t first, int64_t step);
/* The same in float64, but the last element is `last`. */
peri_status perix_count_numbers(const peri_array *array, double first, double step, double last);

#pragma GCC visibility pop

#endif
