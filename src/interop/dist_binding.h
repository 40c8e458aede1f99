/* What the Lua module needs to move arrays among the ranks of a job.
 *
 * Each source and target is row-major and in device memory, and those of one call are on one device. Running out of
 * memory comes before any other rank hears of the call, so it may be tried again. */
#ifndef PERI_INTEROP_DIST_BINDING_H
#define PERI_INTEROP_DIST_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* Joins the job, unless this process has. Without a launcher that is rank 0 of 1. */
peri_status perix_dist_join(int32_t *rank, int32_t *size);
peri_status perix_dist_barrier(void);
/* Fails if the array cannot be written. */
peri_status perix_dist_check_target(const peri_array *array);

/* The arrays are int32, int64, float32 or float64, or for a sum complex. `op` counts sum, prod, min and max from 0.
 * The ranks must agree on `original`, the dtype that the source stands for. The target may be the source, unless the
 * result is scattered. */
peri_status perix_dist_reduce(const peri_array *target, const peri_array *source, int32_t op, peri_dtype original,
                              bool scatter);
peri_status perix_dist_all_gather(const peri_array *target, const peri_array *source);
/* The target may be the source, and is on every rank but the root. */
peri_status perix_dist_broadcast(const peri_array *target, const peri_array *source, int32_t root);
/* Either array may be NULL, and its rank is then ignored. They may overlap. */
peri_status perix_dist_exchange(const peri_array *target, int32_t from, const peri_array *source, int32_t to);

#pragma GCC visibility pop

#endif
