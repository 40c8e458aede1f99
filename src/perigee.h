/* Perigee's public C API. The Lua module's ffi.cdef is made from this file.
 *
 * A function that can fail returns a status and leaves a message for peri_last_error. On failure its outputs are
 * untouched. Any thread may call in, but one array and its views belong to one thread at a time. Indices and
 * dimensions count from 0 here. */
#ifndef PERIGEE_H
#define PERIGEE_H

#ifndef PERI_FFI
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define PERI_VERSION "0.1.0"

enum {
  PERI_OK,
  PERI_INVALID,       /* A bad argument. */
  PERI_OUT_OF_MEMORY, /* Nothing was changed: release something and call again. */
  PERI_UNAVAILABLE,   /* A library, device or feature is missing. */
  PERI_COMPILE_ERROR,
  PERI_DEVICE_ERROR, /* The driver refused one call; the device still works. */
  PERI_FAULT,        /* A kernel trapped or faulted; the device is lost until it is reset. */
  PERI_INTERRUPTED   /* SIGINT ended a wait; the work is still queued. */
};
typedef int32_t peri_status;

const char *peri_version(void);
/* The message of this thread's last failure, valid until its next call. */
const char *peri_last_error(void);

/* ---- Element types ---- */

/* Columns: enumerator, name, class, type in host C, type in built-in kernels. New rows go last. */
#define PERI_DTYPES(X)                                                                                                 \
  X(PERI_BOOL, "bool", BOOLEAN, bool, "bool")                                                                          \
  X(PERI_INT8, "int8", SIGNED, int8_t, "i8")                                                                           \
  X(PERI_INT16, "int16", SIGNED, int16_t, "i16")                                                                       \
  X(PERI_INT32, "int32", SIGNED, int32_t, "i32")                                                                       \
  X(PERI_INT64, "int64", SIGNED, int64_t, "i64")                                                                       \
  X(PERI_UINT8, "uint8", UNSIGNED, uint8_t, "u8")                                                                      \
  X(PERI_UINT16, "uint16", UNSIGNED, uint16_t, "u16")                                                                  \
  X(PERI_UINT32, "uint32", UNSIGNED, uint32_t, "u32")                                                                  \
  X(PERI_UINT64, "uint64", UNSIGNED, uint64_t, "u64")                                                                  \
  X(PERI_FLOAT16, "float16", FLOAT, uint16_t, "f16")                                                                   \
  X(PERI_BFLOAT16, "bfloat16", FLOAT, uint16_t, "bf16")                                                                \
  X(PERI_FLOAT32, "float32", FLOAT, float, "f32")                                                                      \
  X(PERI_FLOAT64, "float64", FLOAT, double, "f64")                                                                     \
  X(PERI_COMPLEX64, "complex64", COMPLEX, float _Complex, "c64")                                                       \
  X(PERI_COMPLEX128, "complex128", COMPLEX, double _Complex, "c128")

#define PERI_DTYPE_ENUMERATOR(id, name, class, host, kernel) id,
enum { PERI_DTYPES(PERI_DTYPE_ENUMERATOR) };
#undef PERI_DTYPE_ENUMERATOR

/* One of the enumerators above, or a value from peri_dtype_define. */
typedef int32_t peri_dtype;

/* Makes a new element type that Perigee stores and copies but does not compute with. */
peri_status peri_dtype_define(const char *name, int64_t size, int64_t alignment, peri_dtype *out);

/* ---- Devices and streams ---- */

/* A small number that names a device for the life of the process. */
typedef int32_t peri_device;
enum { PERI_CURRENT_DEVICE = -1 };

/* Takes "cuda:0", "cpu:1", or "cuda" and "cpu" for the first of each. */
peri_status peri_device_find(const char *name, peri_device *out);
/* The current device is per thread. */
peri_status peri_device_get(peri_device *out);
peri_status peri_device_set(peri_device id);
/* Waits for all launched work on every device. */
peri_status peri_sync(void);

typedef struct peri_stream peri_stream;

/* ---- Arrays ---- */

enum { PERI_MEMORY_DEVICE, PERI_MEMORY_HOST, PERI_MEMORY_UNIFIED };
typedef int32_t peri_memory;

enum { PERI_MAX_RANK = 8 };

typedef struct peri_storage peri_storage;

/* A counted reference to storage, and a view of it. The caller provides the struct and may read its members, but
 * only Perigee writes them. A zeroed struct is a released array. */
typedef struct peri_array {
  peri_storage *_storage;
  int64_t _offset; /* Bytes from the start of the storage to the first element. */
  peri_dtype _dtype;
  int32_t _rank;
  int64_t _shape[PERI_MAX_RANK];
  int64_t _strides[PERI_MAX_RANK]; /* In bytes. */
} peri_array;

/* What a new array is made of. */
typedef struct peri_array_spec {
  peri_dtype dtype;
  peri_memory memory;
  peri_device device;
  int32_t rank;
  int64_t shape[PERI_MAX_RANK];
} peri_array_spec;

/* Keeps wrapped memory alive. `release` runs once, when no view and no queued work needs the memory any more. It may
 * run on any thread that calls Perigee, and must not call Perigee itself. */
typedef struct peri_owner {
  void (*release)(void *context);
  void *context;
} peri_owner;

enum {
  PERI_WRAP_READ_ONLY = 1,
  PERI_WRAP_ASYNC = 2 /* Calls may return while the device still uses the memory. */
};

/* An uninitialised row-major array. */
peri_status peri_array_empty(peri_array *out, const peri_array_spec *spec);
/* An array over the caller's memory, with no copy. `strides` is in bytes, or NULL for row-major. The memory kind comes
 * from the pointer, and so does the device of device memory. After a failure the owner is still the caller's. */
peri_status peri_array_wrap(peri_array *out, const peri_array_spec *spec, void *data, const int64_t *strides,
                            uint32_t flags, peri_owner owner);
/* A second reference to the same elements. */
peri_status peri_array_share(peri_array *out, const peri_array *array);
/* Drops this reference and zeroes it. It never waits. */
void peri_array_release(peri_array *array);

/* Broadcasts and converts `source` into `target`, as if the source were read first. */
peri_status peri_array_copy(const peri_array *target, const peri_array *source);
/* Copy all elements, in row-major order, to or from `bytes` bytes of host memory, and wait for the copy. */
peri_status peri_array_read(const peri_array *array, void *host, int64_t bytes);
peri_status peri_array_write(const peri_array *array, const void *host, int64_t bytes);
/* Waits for the work that uses the array and gives the address of its first element. */
peri_status peri_array_pointer(const peri_array *array, void **out);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
