/* What the Lua module needs of the array layer beyond perigee.h. Dimensions count from 0. */
#ifndef PERI_ARRAY_BINDING_H
#define PERI_ARRAY_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* peri_array_empty for a caller that makes room and tries again: see perix_make_room. */
peri_status perix_array_empty(peri_array *out, const peri_array_spec *spec);
/* peri_array_wrap for an owner from perix_release_queue_owner, or none. */
peri_status perix_array_wrap(peri_array *out, const peri_array_spec *spec, void *data, const int64_t *strides,
                             uint32_t flags, peri_owner owner);

/* peri_array_release for each of a list. */
void perix_release_all(peri_array *const *arrays, int32_t count);

/* ---- Queries ---- */

peri_memory perix_array_memory(const peri_array *array);
peri_device perix_array_device(const peri_array *array);
bool perix_array_is_contiguous(const peri_array *array);
bool perix_array_is_read_only(const peri_array *array);
/* Whether someone else owns its memory. */
bool perix_array_is_wrap(const peri_array *array);
/* Whether the two may share an address. They have one storage, or both are wraps. */
bool perix_array_may_overlap(const peri_array *array, const peri_array *other);
/* Fails unless both arrays are usable and on one device. */
peri_status perix_array_check_pair(const peri_array *array, const peri_array *other);

/* Whether the program exports LuaJIT's C API, which the next two need. They are lua_CFunctions. */
bool perix_has_cfunctions(void);
/* Releases its argument, an array. */
int perix_finalize(void *state);
/* Gives the number of keys in its arguments, which are tables. */
int perix_count_keys(void *state);
/* The file that this library was loaded from. */
const char *perix_library_path(void);

/* ---- Views ---- */

/* What a slice takes of one dimension. A count of -1 takes the one element at `start` and drops the dimension. */
typedef struct perix_slice_range {
  int64_t start;
  int64_t count;
  int64_t step;
} perix_slice_range;

/* Dimensions past `count` are taken whole. */
peri_status perix_slice(peri_array *out, const peri_array *array, const perix_slice_range *cuts, int32_t count);
/* One extent may be -1. */
peri_status perix_reshape(peri_array *out, const peri_array *array, const int64_t *shape, int32_t rank);
peri_status perix_expand(peri_array *out, const peri_array *array, const int64_t *shape, int32_t rank);
/* Each dimension has a size from 1 to its extent and a step of at least 1, or else the size 0, which leaves it be. */
peri_status perix_windows(peri_array *out, const peri_array *array, const int64_t *sizes, const int64_t *steps);
/* `order` holds each dimension once. */
peri_status perix_permute(peri_array *out, const peri_array *array, const int64_t *order);
/* The same bytes as another dtype. A change of size rescales the last dimension. */
peri_status perix_reinterpret(peri_array *out, const peri_array *array, peri_dtype dtype);
/* The member at `offset` in each element: a `dtype`, or a C array of them with the given shape. */
peri_status perix_field(peri_array *out, const peri_array *array, int64_t offset, peri_dtype dtype,
                        const int64_t *shape, int32_t rank);

#pragma GCC visibility pop

#endif
