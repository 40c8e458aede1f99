/* Copies, fills and updates in place, for any strides, dtypes, kinds of memory and devices. */
#include "schedule/assign.h"

#include "base/runtime.h"
#include "exec/capture.h"
#include "exec/memcpy.h"
#include "exec/timing.h"
#include "schedule/binding.h"
#include "schedule/eval.h"
#include "schedule/rename.h"
#include "schedule/run.h"
#include "schedule/snapshot.h"

#include <string.h>

/* The CPU gathers this many scattered elements in about the time of a launch and a wait. */
enum { SCATTERED_BY_HOST = 2048 };

static peri_status copy_by(op_code conversion, const peri_array *target, const peri_array *source);

static peri_status duplicate(peri_array *out, const peri_array *source, peri_dtype dtype, peri_memory kind,
                             device *on) {
  peri_array copy = {0};
  TRY(array_create(&copy, on, kind, dtype, source->_rank, source->_shape));
  return array_finish(out, &copy, copy_by(OP_convert_in_range, &copy, source));
}

peri_status array_clone(peri_array *out, const peri_array *source, device *on) {
  return duplicate(out, source, source->_dtype, PERI_MEMORY_DEVICE, on);
}

static peri_status duplicate_on(peri_array *out, const peri_array *source, peri_dtype dtype, peri_memory kind,
                                peri_device id) {
  device *on = NULL;
  TRY(array_check(source));
  TRY(device_get(id, &on));
  return duplicate(out, source, dtype, kind, on);
}

peri_status perix_duplicate(peri_array *out, const peri_array *source, peri_dtype dtype, peri_memory kind,
                            peri_device id) {
  return LOCKED(duplicate_on(out, source, dtype, kind, id));
}

static peri_status check_writable(const peri_array *target) {
  TRY(array_check(target));
  TRY(array_check_writable(target));
  return storage_check_writable(target->_storage);
}

/* Checks the target of a write, and computes it if it is pending. */
static peri_status check_target(const peri_array *target) {
  TRY(check_writable(target));
  const access_span span = access_of(target, false);
  return access_prepare(&span, 1);
}

/* Once this returns, no pending expression can read what the write changes. */
static peri_status detach_readers(const peri_array *target) {
  const access_span span = access_of(target, true);
  return access_prepare(&span, 1);
}

/* Whether a thread could overwrite an element of the source that another has yet to read. */
static bool would_race(const peri_array *target, const peri_array *source) {
  return source->_storage && !source->_storage->pending && !array_same_view(target, source) &&
         array_may_overlap(target, source);
}

static peri_status convert_into(op_code conversion, const peri_array *target, const peri_array *source) {
  expression value;
  TRY(expression_convert_by(&value, conversion, source, target->_dtype));
  return job_write(target, &value);
}

/* Moves elements as unsigned words, so that dtypes of one size share a kernel and a struct needs none of its own. */
static peri_status copy_words(peri_array target, peri_array source) {
  const int64_t size = dtype_size(target._dtype);
  const int64_t word = array_word_bytes(&target, &source);
  (void)array_split_into_words(&source, word);
  if (array_split_into_words(&target, word)) return convert_into(OP_convert, &target, &source);
  for (int64_t at = 0; at < size; at += word, target._offset += word, source._offset += word)
    TRY(convert_into(OP_convert, &target, &source));
  return PERI_OK;
}

static void move_elements(const peri_array *target, const peri_array *source, int d, char *to, const char *from) {
  if (d == target->_rank) {
    memcpy(to, from, (size_t)dtype_size(target->_dtype));
    return;
  }
  for (int64_t i = 0; i < target->_shape[d]; i++)
    move_elements(target, source, d + 1, to + i * target->_strides[d], from + i * source->_strides[d]);
}

static peri_status copy_through(device *on, op_code conversion, const peri_array *target, const peri_array *source) {
  peri_array temporary = {0};
  TRY(array_clone(&temporary, source, on));
  const peri_status status = copy_by(conversion, target, &temporary);
  array_release(&temporary);
  return status;
}

/* Whether a kernel on the other array's device could use this one. */
static bool kernel_reaches(const peri_array *self, const peri_array *other) {
  return self->_storage->device == other->_storage->device && !(self->_storage->flags & STORAGE_RAW);
}

/* The driver's copies and fills of wrapped memory are split where its registrations meet. A graph would keep those
 * splits after the registrations had changed, so it takes a kernel. */
static bool needs_kernel(const peri_array *self) { return self->_storage->flags & STORAGE_STANDS_FOR_WRAP; }

/* Within a GPU, a kernel starts sooner than the driver's copy, and keeps its speed at any offset. */
static bool kernel_is_faster(const peri_array *target, const peri_array *source) {
  enum { MIN_BYTES = 1 << 18 }; /* A program that only sets up small arrays has nothing to compile. */
  return array_bytes(target) >= MIN_BYTES && !target->_storage->device->backend->is_host &&
         target->_storage->kind == PERI_MEMORY_DEVICE && source->_storage->kind == PERI_MEMORY_DEVICE;
}

/* Whether rename_around could make the write. It takes a kernel, which a small copy is not worth compiling. */
static bool can_embed(const peri_array *target, const peri_array *source) {
  return dtype_class(target->_dtype) != PERIX_STRUCT && kernel_reaches(source, target) &&
         (source->_storage->pending || kernel_is_faster(target, source));
}

static peri_status copy_now(op_code conversion, const peri_array *target, const peri_array *source,
                            peri_array broadcast) {
  const bool same_dtype = target->_dtype == source->_dtype;
  TRY(check_target(target));
  if (array_count(target) == 0 || array_same_view(target, source)) return PERI_OK;
  box place;
  if (rename_pays(target, would_race(target, source), same_dtype && can_embed(target, source) ? &place : NULL)) {
    if (array_bytes(target) < target->_storage->bytes) return rename_around(target, &place, &broadcast);
    peri_array renamed;
    TRY(rename_begin(target, &renamed));
    return rename_end(target, &renamed, copy_now(conversion, &renamed, source, broadcast));
  }
  TRY(detach_readers(target));
  if (would_race(target, source)) return copy_through(source->_storage->device, conversion, target, source);

  const bool together = kernel_reaches(target, source) && kernel_reaches(source, target);
  const bool fused = source->_storage->pending && dtype_class(source->_dtype) != PERIX_STRUCT;
  if (together && (fused || !same_dtype)) return convert_into(conversion, target, source);
  const access_span to = access_of(target, true);
  const access_span from = access_of(source, false);
  TRY(access_prepare(&from, 1));
  const bool by_kernel = together && (needs_kernel(target) || needs_kernel(source) || kernel_is_faster(target, source));
  if (same_dtype && array_is_contiguous(target) && array_is_contiguous(&broadcast) && !by_kernel)
    return copy_flat(to, from);
  if (same_dtype && array_count(target) <= SCATTERED_BY_HOST && host_is_faster(to, from, array_bytes(target))) {
    TRY(access_from_host(from));
    TRY(access_from_host(to));
    counters.copied_bytes += (double)array_bytes(target);
    return TIMED(timing_begin_copy(to.storage, from.storage, (size_t)array_bytes(target), " (strided)", NULL),
                 (move_elements(target, &broadcast, 0, array_host_data(target), array_host_data(&broadcast)), PERI_OK));
  }
  if (together) return copy_words(*target, broadcast);
  /* Only a flat copy can go between devices, or to and from the caller's memory. So a strided source is gathered before
   * it, and the target is scattered, broadcast or converted after it. */
  return copy_through(array_is_contiguous(source) ? target->_storage->device : source->_storage->device, conversion,
                      target, source);
}

static peri_status copy_by(op_code conversion, const peri_array *target, const peri_array *source) {
  peri_array broadcast = {0};
  TRY(array_check(source));
  TRY(array_check(target));
  TRY(array_broadcast(&broadcast, source, target->_rank, target->_shape));
  if (target->_dtype != source->_dtype &&
      (dtype_class(target->_dtype) == PERIX_STRUCT || dtype_class(source->_dtype) == PERIX_STRUCT))
    return FAIL(PERI_INVALID, "cannot copy %s into %s", dtype_name(source->_dtype), dtype_name(target->_dtype));
  TRY(dtype_check_conversion(source->_dtype, target->_dtype));
  if (recorder_current() && source->_storage->pending && kernel_reaches(source, target) &&
      dtype_class(source->_dtype) != PERIX_STRUCT) {
    expression value;
    TRY(check_writable(target));
    TRY(expression_convert_by(&value, conversion, &broadcast, target->_dtype));
    if (rename_can_defer(target, &value)) return rename_defer(target, &value);
  }
  return copy_now(conversion, target, source, broadcast);
}

peri_status array_copy(const peri_array *target, const peri_array *source) {
  return copy_by(OP_convert, target, source);
}

peri_status peri_array_copy(const peri_array *target, const peri_array *source) {
  snapshot_target = target;
  const peri_status status = LOCKED(copy_by(OP_convert_exact, target, source));
  snapshot_target = NULL;
  return status;
}

peri_status array_update(const peri_array *target, op_code op, const peri_array *b, const perix_scalar *scalars) {
  const peri_array *const arrays[MAX_OPERANDS] = {target, b};
  expression value;
  TRY(expression_infer(&value, op, arrays, scalars));
  if (!array_same_shape(&value.result, target))
    return FAIL(PERI_INVALID, "the result has shape %s, and an array of shape %s is never resized",
                format_shape(value.result._rank, value.result._shape).chars,
                format_shape(target->_rank, target->_shape).chars);
  if (dtype_class(value.result._dtype) != dtype_class(target->_dtype))
    return FAIL(PERI_INVALID, "the result is %s, which the %s array cannot hold; convert with astype",
                dtype_name(value.result._dtype), dtype_name(target->_dtype));
  if (rename_can_defer(target, &value)) {
    TRY(check_writable(target));
    return rename_defer(target, &value);
  }
  TRY(check_target(target));
  if (array_count(target) == 0) return PERI_OK;
  peri_array copy = {0};
  box place;
  if (rename_pays(target, b && would_race(target, b), value.result._dtype == target->_dtype ? &place : NULL)) {
    if (array_bytes(target) == target->_storage->bytes) {
      TRY(rename_begin(target, &copy));
      return rename_end(target, &copy, job_write(&copy, &value));
    }
    TRY(expression_declare(&copy, &value, PERI_MEMORY_DEVICE));
    const peri_status status = rename_around(target, &place, &copy);
    array_release(&copy);
    return status;
  }
  TRY(detach_readers(target));
  if (b && would_race(target, b)) {
    TRY(array_clone(&copy, b, value.device));
    value.operands[1].view = copy;
  }
  const peri_status status = job_write(target, &value);
  array_release(&copy);
  return status;
}

peri_status perix_update(const peri_array *target, int32_t op, const peri_array *b, const perix_scalar *scalars) {
  snapshot_target = target;
  const peri_status status = LOCKED(array_update(target, (op_code)op, b, scalars));
  snapshot_target = NULL;
  return status;
}

/* The shortest period of the value's bytes among 1, 2 and 4, which a memset can write; or 0. */
static int period_of(const char *value, int64_t size, uint64_t address) {
  for (int width = 1; width <= 4 && size % width == 0 && address % (unsigned)width == 0; width *= 2)
    if (memcmp(value, value + width, (size_t)(size - width)) == 0) return width;
  return 0;
}

peri_status array_fill(const peri_array *target, const void *value) {
  TRY(check_target(target));
  if (array_count(target) == 0) return PERI_OK;
  if (rename_pays(target, false, NULL)) {
    peri_array renamed;
    TRY(rename_begin(target, &renamed));
    return rename_end(target, &renamed, array_fill(&renamed, value));
  }
  TRY(detach_readers(target));
  const int64_t size = dtype_size(target->_dtype);
  const int period = period_of(value, size, (uintptr_t)array_data(target));
  if (period && array_is_contiguous(target) && !needs_kernel(target)) {
    uint32_t pattern = 0;
    memcpy(&pattern, value, (size_t)period);
    return fill_flat(access_of(target, true), pattern, period);
  }
  if (dtype_class(target->_dtype) == PERIX_STRUCT) {
    peri_storage raw;
    TRY(raw_storage(&raw, target->_storage->device, value, size));
    return array_copy(target, &(peri_array){._storage = &raw, ._dtype = target->_dtype});
  }
  peri_array bits = *target;
  if (!dtype_is_complex(target->_dtype)) bits._dtype = dtype_unsigned(size);
  expression constant;
  TRY(expression_begin(&constant, OP_convert, target->_storage->device, bits._dtype, bits._rank, bits._shape));
  expression_add_scalar(&constant, bits._dtype, value);
  return job_write(&bits, &constant);
}

peri_status perix_fill(const peri_array *array, const void *value) { return LOCKED(array_fill(array, value)); }
