/* Writes into arrays that exist. */
#ifndef PERI_ARRAY_ASSIGN_H
#define PERI_ARRAY_ASSIGN_H

#include "array/array.h"

/* peri_array_copy, under the lock. */
peri_status array_copy(const peri_array *target, const peri_array *source);
/* perix_fill, under the lock. */
peri_status array_fill(const peri_array *target, const void *value);
/* A row-major copy in device memory. */
peri_status array_clone(peri_array *out, const peri_array *source, device *on);

#endif
