/* Views: other shapes, orders and dtypes over the same storage. None of them copies; where no view exists, the call
 * fails. */
#include "array/array.h"
#include "base/runtime.h"

#include <inttypes.h>
#include <string.h>

static peri_status slice(peri_array *out, const peri_array *array, const perix_slice_range *cuts, int count) {
  TRY(array_check(array));
  if (count > array->_rank) return FAIL(PERI_INVALID, "%d indices for %d dimensions", count, array->_rank);
  peri_array view = *array;
  view._rank = 0;
  for (int d = 0; d < array->_rank; d++) {
    const perix_slice_range cut = d < count ? cuts[d] : (perix_slice_range){0, array->_shape[d], 1};
    const int64_t last = cut.count > 1 ? cut.start + (cut.count - 1) * cut.step : cut.start;
    if (cut.count != 0 && (cut.start < 0 || last < 0 || cut.start >= array->_shape[d] || last >= array->_shape[d]))
      return FAIL(PERI_INVALID, "the slice leaves the shape %s", format_shape(array->_rank, array->_shape).chars);
    if (cut.count != 0) view._offset += cut.start * array->_strides[d];
    if (cut.count < 0) continue;
    view._shape[view._rank] = cut.count;
    view._strides[view._rank++] = array->_strides[d] * (cut.count > 1 ? cut.step : 1);
  }
  return array_publish(out, &view);
}

peri_status perix_slice(peri_array *out, const peri_array *array, const perix_slice_range *cuts, int32_t count) {
  return LOCKED(slice(out, array, cuts, count));
}

/* Finds strides for the view's shape. Each run of old dimensions that are contiguous with each other can be split in
 * any way. */
static bool restride(peri_array *view, const peri_array *old) {
  int from = old->_rank - 1;
  int64_t left = 1; /* The extent of the current run that no new dimension has taken. */
  int64_t stride = dtype_size(old->_dtype);
  for (int d = view->_rank - 1; d >= 0; d--) {
    for (; left % view->_shape[d]; from--) {
      if (old->_shape[from] == 1) continue;
      if (left == 1) stride = old->_strides[from];
      if (old->_strides[from] != stride * left) return false;
      left *= old->_shape[from];
    }
    view->_strides[d] = stride;
    stride *= view->_shape[d];
    left /= view->_shape[d];
  }
  return true;
}

static peri_status reshape(peri_array *out, const peri_array *array, const int64_t *shape, int rank) {
  TRY(array_check(array));
  int64_t extents[PERI_MAX_RANK];
  int open = -1;
  for (int d = 0; d < rank && d < PERI_MAX_RANK; d++) {
    if (shape[d] == -1 && open >= 0) return FAIL(PERI_INVALID, "only one extent can be -1");
    if (shape[d] == -1) open = d;
    extents[d] = shape[d] == -1 ? 1 : shape[d];
  }
  peri_array view = {0};
  TRY(array_lay_out(&view, array->_dtype, rank, extents));
  const int64_t count = array_count(array);
  const int64_t known = array_count(&view);
  if (open < 0 ? known != count : known == 0 || count % known)
    return FAIL(PERI_INVALID, "the %" PRId64 " elements of shape %s do not make shape %s", count,
                format_shape(array->_rank, array->_shape).chars, format_shape(rank, shape).chars);
  if (open >= 0) extents[open] = count / known;
  TRY(array_lay_out(&view, array->_dtype, rank, extents));
  if (count > 0 && !restride(&view, array))
    return FAIL(PERI_INVALID, "no view of this strided array has shape %s; call contiguous() first",
                format_shape(rank, extents).chars);
  view._storage = array->_storage;
  view._offset = array->_offset;
  return array_publish(out, &view);
}

peri_status perix_reshape(peri_array *out, const peri_array *array, const int64_t *shape, int32_t rank) {
  return LOCKED(reshape(out, array, shape, rank));
}

static peri_status expand(peri_array *out, const peri_array *array, const int64_t *shape, int rank) {
  TRY(array_check(array));
  peri_array view = {0};
  TRY(array_lay_out(&view, array->_dtype, rank, shape));
  if (rank < array->_rank) return FAIL(PERI_INVALID, "cannot expand %d dimensions to %d", array->_rank, rank);
  TRY(array_broadcast(&view, array, rank, shape));
  return array_publish(out, &view);
}

peri_status perix_expand(peri_array *out, const peri_array *array, const int64_t *shape, int32_t rank) {
  return LOCKED(expand(out, array, shape, rank));
}

static peri_status windows(peri_array *out, const peri_array *array, const int64_t *sizes, const int64_t *steps) {
  TRY(array_check(array));
  peri_array view = *array, sized;
  for (int d = 0; d < array->_rank; d++) {
    if (sizes[d] == 0) continue;
    if (view._rank == PERI_MAX_RANK) return FAIL(PERI_INVALID, "an array has at most %d dimensions", PERI_MAX_RANK);
    view._shape[d] = (array->_shape[d] - sizes[d]) / steps[d] + 1;
    view._strides[d] *= view._shape[d] > 1 ? steps[d] : 1;
    view._shape[view._rank] = sizes[d];
    view._strides[view._rank++] = array->_strides[d];
  }
  TRY(array_lay_out(&sized, view._dtype, view._rank, view._shape));
  return array_publish(out, &view);
}

peri_status perix_windows(peri_array *out, const peri_array *array, const int64_t *sizes, const int64_t *steps) {
  return LOCKED(windows(out, array, sizes, steps));
}

static peri_status permute(peri_array *out, const peri_array *array, const int64_t *order) {
  TRY(array_check(array));
  peri_array view = *array;
  bool seen[PERI_MAX_RANK] = {false};
  for (int d = 0; d < array->_rank; d++) {
    if (order[d] < 0 || order[d] >= array->_rank || seen[order[d]])
      return FAIL(PERI_INVALID, "the order must name each of the %d dimensions once", array->_rank);
    seen[order[d]] = true;
    view._shape[d] = array->_shape[order[d]];
    view._strides[d] = array->_strides[order[d]];
  }
  return array_publish(out, &view);
}

peri_status perix_permute(peri_array *out, const peri_array *array, const int64_t *order) {
  return LOCKED(permute(out, array, order));
}

/* A device faults on a misaligned access, so no array is ever misaligned. Pending storage will be aligned. */
static peri_status publish_aligned(peri_array *out, const peri_array *view, const char *remedy) {
  const int alignment = dtype_table[view->_dtype].alignment;
  uint64_t bits = (uintptr_t)view->_storage->data + (uint64_t)view->_offset;
  for (int d = 0; d < view->_rank; d++)
    if (view->_shape[d] > 1) bits |= (uint64_t)view->_strides[d];
  if (bits % (unsigned)alignment && array_count(view) > 0)
    return FAIL(PERI_INVALID, "the elements would not be aligned to the %d bytes that %s needs%s", alignment,
                dtype_name(view->_dtype), remedy);
  return array_publish(out, view);
}

static peri_status reinterpret(peri_array *out, const peri_array *array, peri_dtype dtype) {
  TRY(array_check(array));
  TRY(dtype_check(dtype));
  peri_array view = *array;
  view._dtype = dtype;
  const int64_t size = dtype_size(array->_dtype);
  if (size == dtype_size(dtype)) return publish_aligned(out, &view, "");
  const int last = array->_rank - 1;
  if (last < 0 || (array->_shape[last] > 1 && array->_strides[last] != size && array_count(array) > 0))
    return FAIL(PERI_INVALID, "%s and %s differ in size, which needs a contiguous last dimension; see contiguous()",
                dtype_name(array->_dtype), dtype_name(dtype));
  const int64_t row = array->_shape[last] * size;
  if (row % dtype_size(dtype))
    return FAIL(PERI_INVALID, "the last dimension's %" PRId64 " bytes are not a whole number of %s", row,
                dtype_name(dtype));
  view._shape[last] = row / dtype_size(dtype);
  view._strides[last] = dtype_size(dtype);
  return publish_aligned(out, &view, "");
}

peri_status perix_reinterpret(peri_array *out, const peri_array *array, peri_dtype dtype) {
  return LOCKED(reinterpret(out, array, dtype));
}

static peri_status field(peri_array *out, const peri_array *array, int64_t offset, peri_dtype dtype,
                         const int64_t *shape, int rank) {
  TRY(array_check(array));
  TRY(dtype_check(dtype));
  peri_array member = {0};
  TRY(array_lay_out(&member, dtype, rank, shape));
  if (offset < 0 || offset + array_bytes(&member) > dtype_size(array->_dtype))
    return FAIL(PERI_INVALID, "the field lies outside %s", dtype_name(array->_dtype));
  if (array->_rank + rank > PERI_MAX_RANK)
    return FAIL(PERI_INVALID, "with the field's own, the view would have more than %d dimensions", PERI_MAX_RANK);
  peri_array view = *array;
  view._dtype = dtype;
  view._offset += offset;
  memcpy(view._shape + view._rank, member._shape, (size_t)rank * sizeof(int64_t));
  memcpy(view._strides + view._rank, member._strides, (size_t)rank * sizeof(int64_t));
  view._rank += rank;
  return publish_aligned(out, &view,
                         ", as the struct is packed; if it is from a file, give load an ordinary struct as its dtype");
}

peri_status perix_field(peri_array *out, const peri_array *array, int64_t offset, peri_dtype dtype,
                        const int64_t *shape, int32_t rank) {
  return LOCKED(field(out, array, offset, dtype, shape, rank));
}
