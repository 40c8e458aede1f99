/* Creating arrays, and the checks and queries that the layers above make of one. */
#ifndef PERI_ARRAY_ARRAY_H
#define PERI_ARRAY_ARRAY_H

#include "array/binding.h"
#include "base/dtype.h"
#include "base/error.h"
#include "memory/hazard.h"

/* Fails for a released array, and for one whose device is lost. */
static inline peri_status array_check(const peri_array *self) {
  if (!self || !self->_storage) return FAIL(PERI_INVALID, "the array has been freed");
  return device_check(self->_storage->device);
}

static inline int64_t array_count(const peri_array *self) {
  int64_t count = 1;
  for (int d = 0; d < self->_rank; d++) count *= self->_shape[d];
  return count;
}

static inline int64_t array_bytes(const peri_array *self) { return array_count(self) * dtype_size(self->_dtype); }

/* The first element, as kernels address it. Its storage must not be pending. */
static inline char *array_data(const peri_array *self) {
  return self->_storage->data ? storage_device_data(self->_storage) + self->_offset : NULL;
}

/* The same, as the host addresses it. */
static inline char *array_host_data(const peri_array *self) {
  return self->_storage->data ? self->_storage->data + self->_offset : NULL;
}

/* Sets the dtype, shape and row-major strides of an array with no storage, after checking that its size fits. */
peri_status array_lay_out(peri_array *out, peri_dtype dtype, int rank, const int64_t *shape);
/* Checks all of a spec but its shape, and opens its device. */
peri_status array_check_spec(const peri_array_spec *spec, device **on);
peri_status array_create(peri_array *out, device *on, peri_memory kind, peri_dtype dtype, int rank,
                         const int64_t *shape);
/* As peri_array_wrap, but the owner is released under the lock. release_queue_set_owner takes one that may not be. */
peri_status array_wrap(peri_array *out, const peri_array_spec *spec, char *data, const int64_t *strides, uint32_t flags,
                       peri_owner owner);
/* Undoes a wrap that has no owner yet, so that the caller may free the memory, and passes `failure` on. */
peri_status array_abandon(peri_array *wrapped, peri_status failure);
/* Hands `view`, which borrows its storage, to the caller with a reference of its own. */
peri_status array_publish(peri_array *out, const peri_array *view);
void array_release(peri_array *self);
/* Takes the status of filling a new array. On success it moves `result` to `out`, and otherwise it releases it. */
peri_status array_finish(peri_array *out, peri_array *result, peri_status status);
/* Fails unless the array is on `here`, the device of the arrays that it is used with. */
peri_status array_check_device(const peri_array *self, const device *here);
/* Fails unless both arrays pass array_check and are on one device. */
peri_status array_check_pair(const peri_array *array, const peri_array *other);

bool array_is_contiguous(const peri_array *self);
bool array_same_shape(const peri_array *a, const peri_array *b);
/* Whether the two name the same elements, in the same order. */
bool array_same_view(const peri_array *a, const peri_array *b);
/* Whether the two may share an address. Neither is pending. */
bool array_may_overlap(const peri_array *a, const peri_array *b);
/* Whether they keep to separate parts of each repeat of some stride, as two members of an array of structs do. */
bool array_interleaves(const peri_array *a, const peri_array *b);
/* Fails if two elements may share an address, as in a broadcast view. */
peri_status array_check_writable(const peri_array *self);

/* Prepares the array for another library's work on the stream, or on the host if that is NULL, and gives the address of
 * its first element. */
peri_status array_hand_out(const peri_array *self, peri_stream *stream, void **out);

/* The widest unsigned word, up to 8 bytes, in which the elements of both can be moved. They have one dtype and are not
 * pending; `b` may be NULL. */
int64_t array_word_bytes(const peri_array *a, const peri_array *b);
/* Makes it a view of unsigned words, with one more dimension if an element has several. False if there is no room for
 * that dimension, and it then views each element's first word. */
bool array_split_into_words(peri_array *self, int64_t word);

/* A view of `self` with the given shape, which borrows its storage. */
peri_status array_broadcast(peri_array *out, const peri_array *self, int rank, const int64_t *shape);

#endif
