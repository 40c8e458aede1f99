/* Creates, wraps, compares and releases arrays. */
#include "array/array.h"

#include "base/runtime.h"
#include "memory/external.h"
#include "memory/release_queue.h"

#include <stdlib.h>
#include <string.h>

/* No size or offset reaches this, so sums of a few of them cannot overflow. */
static const int64_t SIZE_LIMIT = (int64_t)1 << 59;

peri_status array_lay_out(peri_array *out, peri_dtype dtype, int rank, const int64_t *shape) {
  if (rank < 0 || rank > PERI_MAX_RANK)
    return FAIL(PERI_INVALID, "an array has at most %d dimensions, got %d", PERI_MAX_RANK, rank);
  int64_t stride = dtype_size(dtype);
  for (int d = rank - 1; d >= 0; d--) {
    out->_shape[d] = shape[d];
    out->_strides[d] = stride;
    if (shape[d] < 0) return FAIL(PERI_INVALID, "the shape %s has a negative extent", format_shape(rank, shape).chars);
    if (__builtin_mul_overflow(stride, shape[d] ? shape[d] : 1, &stride) || stride >= SIZE_LIMIT)
      return FAIL(PERI_INVALID, "the shape %s is too large for any memory", format_shape(rank, shape).chars);
  }
  out->_storage = NULL;
  out->_offset = 0;
  out->_dtype = dtype;
  out->_rank = rank;
  return PERI_OK;
}

peri_status array_create(peri_array *out, device *on, peri_memory kind, peri_dtype dtype, int rank,
                         const int64_t *shape) {
  peri_array made = {0};
  TRY(array_lay_out(&made, dtype, rank, shape));
  TRY(storage_create(on, kind, array_bytes(&made), &made._storage));
  *out = made;
  return PERI_OK;
}

peri_status array_publish(peri_array *out, const peri_array *view) {
  storage_retain(view->_storage);
  *out = *view;
  return PERI_OK;
}

void array_release(peri_array *self) {
  storage_release(self->_storage);
  memset(self, 0, sizeof *self);
}

bool array_is_contiguous(const peri_array *self) {
  int64_t stride = dtype_size(self->_dtype);
  for (int d = self->_rank - 1; d >= 0; d--) {
    if (self->_shape[d] != 1 && self->_strides[d] != stride) return array_count(self) == 0;
    stride *= self->_shape[d];
  }
  return true;
}

bool array_same_shape(const peri_array *a, const peri_array *b) {
  if (a->_rank != b->_rank) return false;
  for (int d = 0; d < a->_rank; d++)
    if (a->_shape[d] != b->_shape[d]) return false;
  return true;
}

bool array_same_view(const peri_array *a, const peri_array *b) {
  if (a->_storage != b->_storage || a->_offset != b->_offset || a->_dtype != b->_dtype || !array_same_shape(a, b))
    return false;
  for (int d = 0; d < a->_rank; d++)
    if (a->_shape[d] > 1 && a->_strides[d] != b->_strides[d]) return false;
  return true;
}

/* The bytes of an array that are left when each stride that is a multiple of the period counts as 0. */
static access_span fold_by_period(const peri_array *self, int64_t period) {
  peri_array folded = *self;
  for (int d = 0; d < folded._rank; d++)
    if (folded._strides[d] % period == 0) folded._shape[d] = 1;
  return access_of(&folded, false);
}

bool array_interleaves(const peri_array *a, const peri_array *b) {
  if (a->_storage != b->_storage) return false;
  for (int d = 0; d < a->_rank; d++) {
    const int64_t period = llabs(a->_strides[d]);
    if (period <= dtype_size(a->_dtype)) continue;
    const access_span first = fold_by_period(a, period), second = fold_by_period(b, period);
    const int64_t start = ((second.begin - first.begin) % period + period) % period;
    if (first.end - first.begin <= start && start + (second.end - second.begin) <= period) return true;
  }
  return false;
}

bool array_may_overlap(const peri_array *a, const peri_array *b) {
  const access_span first = access_of(a, false);
  const access_span second = access_of(b, false);
  if (first.begin == first.end || second.begin == second.end) return false;
  const intptr_t apart = (intptr_t)b->_storage->data - (intptr_t)a->_storage->data;
  return first.begin < apart + second.end && apart + second.begin < first.end && !array_interleaves(a, b);
}

peri_status array_check_writable(const peri_array *self) {
  for (int d = 0; d < self->_rank; d++) {
    if (self->_shape[d] < 2) continue;
    /* A step along d must go past everything that the dimensions with smaller strides reach. */
    int64_t reach = dtype_size(self->_dtype);
    for (int other = 0; other < self->_rank; other++)
      if (other != d && llabs(self->_strides[other]) <= llabs(self->_strides[d]))
        reach += (self->_shape[other] - 1) * llabs(self->_strides[other]);
    if (llabs(self->_strides[d]) < reach && array_count(self) > 0)
      return FAIL(PERI_INVALID, "cannot write through a view whose elements overlap, as those of expand do; "
                                "clone() gives a copy that can be written");
  }
  return PERI_OK;
}

static uint64_t address_bits(const peri_array *self) {
  uint64_t bits = (uintptr_t)array_data(self);
  for (int d = 0; d < self->_rank; d++) bits |= (uint64_t)self->_strides[d];
  return bits;
}

int64_t array_word_bytes(const peri_array *a, const peri_array *b) {
  const uint64_t bits =
      address_bits(a) | (b ? address_bits(b) : 0) | (uint64_t)dtype_size(a->_dtype) | sizeof(uint64_t);
  return (int64_t)(bits & -bits);
}

bool array_split_into_words(peri_array *self, int64_t word) {
  const int64_t count = dtype_size(self->_dtype) / word;
  self->_dtype = dtype_unsigned(word);
  if (count == 1) return true;
  if (self->_rank == PERI_MAX_RANK) return false;
  self->_shape[self->_rank] = count;
  self->_strides[self->_rank++] = word;
  return true;
}

peri_status array_broadcast(peri_array *out, const peri_array *self, int rank, const int64_t *shape) {
  peri_array view = *self;
  view._rank = rank;
  bool fits = true;
  for (int d = 0; d < self->_rank - rank; d++) fits &= self->_shape[d] == 1;
  for (int d = 0; d < rank; d++) {
    const int from = d + self->_rank - rank;
    const int64_t extent = from < 0 ? 1 : self->_shape[from];
    fits &= extent == 1 || extent == shape[d];
    view._shape[d] = shape[d];
    view._strides[d] = extent == 1 ? 0 : self->_strides[from];
  }
  if (!fits)
    return FAIL(PERI_INVALID, "cannot broadcast shape %s to %s", format_shape(self->_rank, self->_shape).chars,
                format_shape(rank, shape).chars);
  *out = view;
  return PERI_OK;
}

peri_status array_check_spec(const peri_array_spec *spec, device **on) {
  TRY(dtype_check(spec->dtype));
  if (spec->memory < 0 || spec->memory > PERI_MEMORY_UNIFIED)
    return FAIL(PERI_INVALID, "there is no memory kind %d", spec->memory);
  if (spec->reserved[0] || spec->reserved[1])
    return FAIL(PERI_INVALID, "the reserved members of a peri_array_spec must be zero");
  return device_get(spec->device, on);
}

static peri_status empty(peri_array *out, const peri_array_spec *spec) {
  device *on = NULL;
  TRY(array_check_spec(spec, &on));
  return array_create(out, on, spec->memory, spec->dtype, spec->rank, spec->shape);
}

peri_status perix_array_empty(peri_array *out, const peri_array_spec *spec) { return LOCKED(empty(out, spec)); }

/* A C caller does not collect garbage and try again. */
peri_status peri_array_empty(peri_array *out, const peri_array_spec *spec) {
  const bool was_final = allocation_is_final;
  allocation_is_final = true;
  const peri_status status = perix_array_empty(out, spec);
  allocation_is_final = was_final;
  return status;
}

static peri_status set_strides(peri_array *self, const int64_t *strides) {
  const int64_t alignment = dtype_table[self->_dtype].alignment;
  for (int d = 0; d < self->_rank; d++) {
    const int64_t most = SIZE_LIMIT / PERI_MAX_RANK / (self->_shape[d] ? self->_shape[d] : 1);
    if (strides[d] > most || strides[d] < -most || strides[d] % alignment)
      return FAIL(PERI_INVALID, "the byte strides %s are too large, or not multiples of %s's alignment",
                  format_shape(self->_rank, strides).chars, dtype_name(self->_dtype));
    self->_strides[d] = strides[d];
  }
  return PERI_OK;
}

peri_status array_wrap(peri_array *out, const peri_array_spec *spec, char *data, const int64_t *strides, uint32_t flags,
                       peri_owner owner) {
  device *on = NULL;
  peri_array made = {0};
  TRY(array_check_spec(spec, &on));
  TRY(array_lay_out(&made, spec->dtype, spec->rank, spec->shape));
  if (strides) TRY(set_strides(&made, strides));
  if (flags & ~(uint32_t)(PERI_WRAP_READ_ONLY | PERI_WRAP_ASYNC)) return FAIL(PERI_INVALID, "unknown flags %#x", flags);
  const access_span span = access_of(&made, false);
  const int alignment = dtype_table[spec->dtype].alignment;
  if (span.end > 0 && !data) return FAIL(PERI_INVALID, "the pointer is NULL");
  if (span.end > 0 && (uintptr_t)data % (unsigned)alignment)
    return FAIL(PERI_INVALID, "%s must be aligned to %d bytes, and %p is not", dtype_name(spec->dtype), alignment,
                (void *)data);
  const uint32_t storage_flags =
      (flags & PERI_WRAP_READ_ONLY ? STORAGE_READ_ONLY : 0) | (flags & PERI_WRAP_ASYNC ? 0 : STORAGE_BLOCKING);
  TRY(external_wrap(on, data ? data + span.begin : NULL, span.end - span.begin, storage_flags, owner, &made._storage));
  made._offset = -span.begin;
  *out = made;
  /* This comes after the new external buffer is made, since that may take over an old one's registration. The wrap
   * stands even if this is interrupted. */
  (void)external_release_deferred(RELEASE_QUICK);
  return PERI_OK;
}

peri_status perix_array_wrap(peri_array *out, const peri_array_spec *spec, void *data, const int64_t *strides,
                             uint32_t flags, peri_owner owner) {
  return release_queue_deliver(LOCKED(array_wrap(out, spec, data, strides, flags, owner)));
}

peri_status array_abandon(peri_array *wrapped, peri_status failure) {
  array_release(wrapped);
  (void)external_release_deferred(RELEASE_UNOWNED);
  return failure;
}

static peri_status wrap_foreign(peri_array *out, const peri_array_spec *spec, char *data, const int64_t *strides,
                                uint32_t flags, peri_owner owner) {
  peri_array made = {0};
  TRY(array_wrap(&made, spec, data, strides, flags, (peri_owner){0}));
  const peri_status status = owner.release ? release_queue_set_owner(NULL, made._storage, owner) : PERI_OK;
  if (status) return array_abandon(&made, status);
  *out = made;
  return PERI_OK;
}

peri_status peri_array_wrap(peri_array *out, const peri_array_spec *spec, void *data, const int64_t *strides,
                            uint32_t flags, peri_owner owner) {
  return release_queue_deliver(LOCKED(wrap_foreign(out, spec, data, strides, flags, owner)));
}

static peri_status share(peri_array *out, const peri_array *array) {
  TRY(array_check(array));
  return array_publish(out, array);
}

peri_status peri_array_share(peri_array *out, const peri_array *array) { return LOCKED(share(out, array)); }

void peri_array_release(peri_array *array) {
  if (!array || !array->_storage || !runtime_enter()) return;
  array_release(array);
  runtime_unlock();
}

void perix_release_all(peri_array *const *arrays, int32_t count) {
  if (!runtime_enter()) return;
  for (int i = count - 1; i >= 0; i--) array_release(arrays[i]);
  runtime_unlock();
}

static peri_status describe(const peri_array *self, peri_array_spec *out) {
  TRY(array_check(self));
  *out = (peri_array_spec){
      .dtype = self->_dtype, .memory = self->_storage->kind, .device = self->_storage->device->id, .rank = self->_rank};
  memcpy(out->shape, self->_shape, (size_t)self->_rank * sizeof *out->shape);
  return PERI_OK;
}

peri_status peri_array_describe(const peri_array *array, peri_array_spec *out) { return LOCKED(describe(array, out)); }

peri_memory perix_array_memory(const peri_array *array) { return array->_storage->kind; }
peri_device perix_array_device(const peri_array *array) { return array->_storage->device->id; }
bool perix_array_is_contiguous(const peri_array *array) { return array_is_contiguous(array); }
bool perix_array_is_read_only(const peri_array *array) { return array->_storage->flags & STORAGE_READ_ONLY; }
bool perix_array_is_wrap(const peri_array *array) { return array->_storage && array->_storage->external; }

bool perix_array_may_overlap(const peri_array *array, const peri_array *other) {
  return array_may_overlap(array, other);
}

peri_status array_finish(peri_array *out, peri_array *result, peri_status status) {
  if (status)
    array_release(result);
  else
    *out = *result;
  return status;
}

peri_status array_check_device(const peri_array *self, const device *here) {
  const device *there = self->_storage->device;
  if (here == there) return PERI_OK;
  return FAIL(PERI_INVALID, "the arrays are on %s and %s; move one with a:to(\"%s\")", here->name, there->name,
              here->name);
}

peri_status array_check_pair(const peri_array *array, const peri_array *other) {
  TRY(array_check(array));
  TRY(array_check(other));
  return array_check_device(other, array->_storage->device);
}

peri_status perix_array_check_pair(const peri_array *array, const peri_array *other) {
  return LOCKED(array_check_pair(array, other));
}
