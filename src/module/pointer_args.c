/* Checks the arrays, textures and raw addresses passed to a kernel. Lua, which knows the types, has checked their
 * dtypes. */
#include "module/pointer_args.h"

#include "base/dtype.h"
#include "base/error.h"

#include <string.h>

static bool is_raw(const perix_pointer_arg *arg) { return arg->form >= PERIX_RAW; }

static const char *raw_address(const perix_frame *frame, const perix_pointer_arg *arg) {
  const char *address = NULL;
  memcpy((void *)&address, frame->bytes + arg->offset, sizeof address);
  return address;
}

/* C++ lets a pointer stand just past the end of its array. */
static address_info look_up(const char *address) {
  const address_info found = address_lookup(address);
  if (found.reachable) return found;
  const address_info before = address_lookup(address - 1);
  return before.storage ? before : found;
}

peri_device pointer_args_device(const perix_frame *frame) {
  const perix_pointer_arg *end = frame->pointer_args + frame->pointer_arg_count;
  for (const perix_pointer_arg *arg = frame->pointer_args; arg < end; arg++)
    if (!is_raw(arg) && arg->array->_storage) return arg->array->_storage->device->id;
  for (const perix_pointer_arg *arg = frame->pointer_args; arg < end; arg++) {
    if (!is_raw(arg) || !raw_address(frame, arg)) continue;
    const address_info found = look_up(raw_address(frame, arg));
    if (found.storage || (found.reachable && found.kind == PERI_MEMORY_DEVICE)) return found.device;
  }
  return PERI_CURRENT_DEVICE;
}

static bool is_empty(const peri_array *array) {
  for (int d = 0; d < array->_rank; d++)
    if (array->_shape[d] == 0) return true;
  return false;
}

static peri_status check_storage(const peri_storage *storage, const device *on, bool write) {
  TRY(device_check(storage->device));
  if (storage->device != on)
    return FAIL(PERI_INVALID, "the array is on %s but the kernel runs on %s; move it with to", storage->device->name,
                on->name);
  if (write && (storage->flags & STORAGE_SELECTED) && storage_check_writable(storage) != PERI_OK)
    return FAIL(PERI_INVALID, "%s; if the kernel only reads it, declare it const", peri_last_error());
  if (write && (storage->flags & STORAGE_READ_ONLY))
    return FAIL(PERI_INVALID,
                "the array is read-only but the kernel may write it; declare it const, or pass a clone()");
  return PERI_OK;
}

static peri_status check_alignment(uintptr_t bits, int32_t alignment) {
  if ((bits & ((uintptr_t)alignment - 1)) == 0) return PERI_OK;
  return FAIL(PERI_INVALID,
              "the elements are misaligned: the type needs addresses that are multiples of %d; "
              "gpu.buffer(ctype, n) gives an aligned FFI buffer to wrap, and clone() an aligned copy",
              alignment);
}

/* A storage that has no address yet counts as aligned, because it will be allocated so. */
static uintptr_t address_bits(const peri_array *array) {
  return (uintptr_t)storage_device_data(array->_storage) + (uintptr_t)array->_offset;
}

static peri_status check_pointer(const perix_pointer_arg *arg, access_span *span) {
  const peri_array *array = arg->array;
  const int64_t size = dtype_size(array->_dtype);
  int64_t elements = 1;
  bool grouped = arg->count == 1;
  for (int d = array->_rank - 1; d >= 0; d--) {
    if (array->_shape[d] != 1 && array->_strides[d] != elements * size)
      return FAIL(PERI_INVALID, "expected a contiguous array, got a strided view; pass contiguous() of it, or make "
                                "the parameter a perigee::view");
    elements *= array->_shape[d];
    grouped |= elements == arg->count;
  }
  if (!grouped && (array->_rank != 1 || elements % arg->count))
    return FAIL(PERI_INVALID,
                "expected an array whose last dimensions hold %d elements, or a flat one with a multiple of that, got "
                "shape %s",
                arg->count, format_shape(array->_rank, array->_shape).chars);
  *span = (access_span){array->_storage, array->_offset, array->_offset + elements * size, arg->write};
  return check_alignment(address_bits(array), arg->alignment);
}

static peri_status check_view(const perix_pointer_arg *arg) {
  const peri_array *array = arg->array;
  uintptr_t bits = address_bits(array);
  for (int d = 0; d < arg->count; d++) {
    if (array->_shape[d] == 1) continue;
    if (arg->write && array->_strides[d] == 0)
      return FAIL(PERI_INVALID, "the array is broadcast, so the kernel must not write it; make the view's element "
                                "const, or pass a clone()");
    bits |= (uintptr_t)array->_strides[d];
  }
  return check_alignment(bits, arg->alignment);
}

static peri_status check_rank(const perix_pointer_arg *arg) {
  const peri_array *array = arg->array;
  const int last = array->_rank - 1;
  if (arg->group == 1 && array->_rank != arg->count)
    return FAIL(PERI_INVALID, "expected an array of rank %d, got shape %s", arg->count,
                format_shape(array->_rank, array->_shape).chars);
  if (arg->group > 1 && (last != arg->count || array->_shape[last] != arg->group ||
                         (array->_strides[last] != dtype_size(array->_dtype) && !is_empty(array))))
    return FAIL(PERI_INVALID, "expected an array of rank %d whose last dimension is %d adjacent elements, got shape %s",
                arg->count + 1, arg->group, format_shape(array->_rank, array->_shape).chars);
  return PERI_OK;
}

static peri_status check_texture(peri_storage *storage, const device *on, access_span *span) {
  if (!storage) return FAIL(PERI_INVALID, "the texture has been freed");
  TRY(device_check(storage->device));
  if (storage->device != on)
    return FAIL(PERI_INVALID, "the texture is on %s but the kernel runs on %s; make one from an array that is there",
                storage->device->name, on->name);
  *span = (access_span){storage, 0, 0, false};
  return PERI_OK;
}

static peri_status check_array(const perix_pointer_arg *arg, const device *on, access_span *span) {
  const peri_array *array = arg->array;
  if (arg->form == PERIX_TEXTURE) return check_texture(array->_storage, on, span);
  if (!array->_storage) return FAIL(PERI_INVALID, "the array has been freed");
  TRY(check_storage(array->_storage, on, arg->write));
  if (arg->form == PERIX_VIEW) TRY(check_rank(arg));
  if (is_empty(array)) return PERI_OK;
  if (arg->form == PERIX_POINTER) return check_pointer(arg, span);
  *span = access_of(array, arg->form == PERIX_USE ? !(array->_storage->flags & STORAGE_READ_ONLY) : arg->write);
  return arg->form == PERIX_VIEW ? check_view(arg) : PERI_OK;
}

static bool reaches_foreign(const device *on, address_info found) {
  const device *owner = device_if_open(found.device);
  if (found.kind == PERI_MEMORY_DEVICE) return owner == on;
  return on->backend->is_host || !owner || owner->backend == on->backend;
}

static peri_status check_raw(const char *address, perix_pointer_arg *arg, const device *on, access_span *span) {
  arg->storage = NULL;
  if (!address) return PERI_OK;
  const address_info found = look_up(address);
  peri_storage *storage = found.storage;
  if (arg->form == PERIX_RAW_IN_UNION) {
    if (storage && storage->shift)
      return FAIL(PERI_INVALID,
                  "%s reaches wrapped memory at another address, which cannot be put into an FFI union; pass a table "
                  "with the array in it",
                  on->name);
    if (storage && storage->device == on)
      *span = (access_span){storage, 0, storage->bytes, arg->write && !(storage->flags & STORAGE_READ_ONLY)};
    return PERI_OK;
  }
  if (!storage && !(found.reachable && reaches_foreign(on, found)))
    return FAIL(PERI_INVALID, "%s cannot reach the address %p; wrap the memory with gpu.wrap and keep that array alive",
                on->name, (const void *)address);
  if (storage) {
    TRY(check_storage(storage, on, arg->write));
    *span = (access_span){storage, 0, storage->bytes, arg->write};
    arg->storage = storage;
  }
  return check_alignment((uintptr_t)address, arg->alignment);
}

peri_status pointer_args_check(perix_frame *frame, const device *on, access_span *spans, int *count) {
  *count = 0;
  for (int i = 0; i < frame->pointer_arg_count; i++) {
    perix_pointer_arg *arg = &frame->pointer_args[i];
    access_span *span = &spans[*count];
    span->storage = NULL;
    const peri_status status =
        is_raw(arg) ? check_raw(raw_address(frame, arg), arg, on, span) : check_array(arg, on, span);
    if (status != PERI_OK) {
      frame->failed_arg = i;
      return status;
    }
    if (!span->storage) continue;
    storage_retain(span->storage);
    ++*count;
  }
  return PERI_OK;
}

void pointer_args_release(const access_span *spans, int count) {
  for (int i = 0; i < count; i++) storage_release(spans[i].storage);
}

void pointer_args_patch(const perix_frame *frame) {
  for (const perix_pointer_arg *arg = frame->pointer_args; arg < frame->pointer_args + frame->pointer_arg_count;
       arg++) {
    if (arg->form == PERIX_RAW && arg->storage) {
      const char *shifted = raw_address(frame, arg) + arg->storage->shift;
      memcpy(frame->bytes + arg->offset, (const void *)&shifted, sizeof shifted);
    }
    if (arg->form > PERIX_VIEW) continue;
    const peri_array *array = arg->array;
    const uintptr_t address = is_empty(array) ? 0 : address_bits(array);
    uint8_t *at = frame->bytes + arg->offset;
    memcpy(at, &address, sizeof address);
    if (arg->form != PERIX_VIEW) continue;
    const size_t bytes = (size_t)arg->count * sizeof(int64_t);
    memcpy(at + sizeof address, array->_shape, bytes);
    memcpy(at + sizeof address + bytes, array->_strides, bytes);
  }
}
