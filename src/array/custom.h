/* The element-wise operations that users define. */
#ifndef PERI_ARRAY_CUSTOM_H
#define PERI_ARRAY_CUSTOM_H

#include "array/expression.h"

/* Compiles the expression's operation by itself, once for each dtype and device. What passes cannot break the kernels
 * that it is fused into. */
peri_status custom_check(const expression *self);

#endif
