/* What the Lua module needs of users' modules and their kernels. */
#ifndef PERI_MODULE_BINDING_H
#define PERI_MODULE_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* A module belongs to one thread at a time. Releasing it sets `state` to NULL, because a finalizer may still use it. */
typedef struct perix_module {
  struct user_module *state;
} perix_module;

/* A kernel lives as long as its module. */
typedef struct perix_kernel perix_kernel;

typedef enum perix_signature_kind { PERIX_KERNEL = 'k', PERIX_VARIABLE = 'v', PERIX_TYPE = 't' } perix_signature_kind;

/* Creates a module, but compiles nothing yet. Each of the options ends with a NUL. If there is an `image` of PTX or a
 * cubin, that is the code that runs, and the source only declares what is in it. */
peri_status perix_module_open(perix_module *out, const char *source, const char *file_name, const char *options,
                              int32_t option_count, const char *image, size_t image_bytes);
/* Makes the module read signatures by compiling for this target, which needs no device, and not for the current
 * device. */
peri_status perix_module_set_target(const perix_module *module, const char *backend_name, const char *target);
/* Says, before the first build, that the source was translated from Lua: see module/build.h. perix_module_kernel then
 * gives its one kernel, under any name. */
void perix_module_set_translated(const perix_module *module);
void perix_module_release(perix_module *module);

/* Builds the kernel, variable or type with that C++ name, unless the module has it already. The first build, for which
 * `name` may be NULL, also includes every kernel that has a plain name: one with no template arguments or overloads. */
peri_status perix_module_require(const perix_module *module, perix_signature_kind kind, const char *name);
/* Enumerates the names built so far, some more than once. It gives NULL after the last. */
const char *perix_module_name(const perix_module *module, perix_signature_kind kind, int32_t index);
/* The signature of a name as the text of a Lua table constructor, or NULL if that name has not been built. The table is
 * a list of {name, type}: a kernel's parameters, or the variable, or for a type a pointer to an array of it. A type is
 * either {kind, size, ...} or an index into the table's list `types`, whose entries also list their fields or
 * enumerators. */
const char *perix_module_signature(const perix_module *module, perix_signature_kind kind, const char *name);
peri_status perix_module_kernel(const perix_module *module, const char *name, perix_kernel **out);
/* Makes an array that views a variable on the current device. Only the dtype, rank and shape of `spec` are read. */
peri_status perix_module_variable(const perix_module *module, const char *name, const peri_array_spec *spec,
                                  peri_array *out);

/* ---- Launching ---- */

typedef enum perix_pointer_form {
  PERIX_POINTER,     /* A contiguous array, whose last dimensions hold `count` elements. */
  PERIX_VIEW,        /* An array of rank `count`, or one more with `group`. Its shape and strides follow. */
  PERIX_USE,         /* An array from `uses`, which the kernel reaches through a pointer in memory. */
  PERIX_TEXTURE,     /* The empty array that stands for a texture, whose object is in the frame's bytes already. */
  PERIX_RAW,         /* An address that the user wrote, which is in the frame's bytes already. */
  PERIX_RAW_IN_UNION /* As PERIX_RAW, but in a union, so the bytes may not be an address at all. */
} perix_pointer_form;

/* One pointer among a kernel's arguments, which may be nested in a struct. */
typedef struct perix_pointer_arg {
  const peri_array *array;
  const peri_storage *storage; /* Set by the check: the storage that a raw address points into, or NULL. */
  int32_t offset;              /* In the frame's bytes. */
  perix_pointer_form form;
  int32_t count;
  int32_t group; /* How many of the array's elements make one of a view's, as three do a float3. */
  int32_t alignment;
  bool write;
} perix_pointer_arg;

/* A Lua kernel is built for each variant of its threads and of its arrays. That is a rank, with these added. */
enum {
  PERIX_WIDE = 16,     /* An extent is not small, or an array is empty or has a stride of more than 32 bits. */
  PERIX_FLAT = 32,     /* The dimensions do not fit CUDA's three, so blocks and threads are numbered along x alone. */
  PERIX_ADJACENT = 32, /* Of an array: the elements along its last dimension are next to each other. */
  PERIX_DTYPE_UNIT = 64,
  PERIX_SMALL_LIMIT = 1 << 30 /* The sum of two whole numbers below this fits in 32 bits. */
};

/* The threads of a Lua kernel. Each list has the slowest dimension first, as a shape does. */
typedef struct perix_geometry {
  int32_t rank;
  bool counts_threads; /* Otherwise `given_extent` counts blocks. */
  bool has_block;
  double given_extent[PERI_MAX_RANK], given_block[PERI_MAX_RANK];
  /* What perix_geometry_plan makes of those. */
  int32_t variant;
  int64_t extent[PERI_MAX_RANK], block[PERI_MAX_RANK], grid[PERI_MAX_RANK];
} perix_geometry;

peri_status perix_geometry_plan(perix_geometry *self);
/* It is -1 for an array that has been freed. */
int32_t perix_array_variant(const peri_array *array);

/* A call frame: the marshalled arguments of one launch, and its configuration. Lua writes all the bytes except the
 * addresses of arrays, which it lists in `pointer_args` for the C core to check and fill in. */
typedef struct perix_frame {
  uint8_t *bytes;
  void **arguments; /* Where each parameter starts in `bytes`. */
  perix_pointer_arg *pointer_args;
  int32_t pointer_arg_count;
  int32_t failed_arg; /* After a failure, the index of the pointer argument at fault, or -1. */
  /* The launch configuration, as unchecked Lua numbers. */
  double extent[3];
  double block[3];
  double shared_bytes;
  bool counts_threads; /* Otherwise `extent` counts blocks. */
  bool has_block;
  bool is_cooperative;
  peri_stream *stream; /* Or NULL. */
  /* For a Lua kernel: what gives the configuration, and whether the kernel can report an error. */
  const perix_geometry *geometry;
  bool reports;
} perix_frame;

peri_status perix_launch(const perix_module *module, perix_kernel *kernel, perix_frame *frame);
typedef struct perix_kernel_facts {
  int32_t registers, local_bytes, shared_bytes, max_threads;
  int32_t resident_blocks;
  double occupancy;
} perix_kernel_facts;

/* Describes the kernel on the current device, for the block and the shared memory of the frame's configuration. */
peri_status perix_kernel_describe(const perix_module *module, perix_kernel *kernel, const perix_frame *frame,
                                  perix_kernel_facts *out);
/* Writes the frame's bytes to a variable on the current device. Until the variable is next assigned in this way, the
 * module keeps the arrays that those bytes point to alive, and counts them as used by each of its kernels. */
peri_status perix_module_assign(const perix_module *module, const char *name, perix_frame *frame);

#pragma GCC visibility pop

#endif
