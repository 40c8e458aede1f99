/* The interface of a back end: one table of functions. Nothing above this layer names a vendor call.
 *
 * Any thread may call any entry, with or without the runtime lock, so a back end guards its own state. An entry that
 * fails sets the message. Once a kernel has trapped or faulted, the entries that queue, query or wait on that device
 * return PERI_FAULT. Entries that return no status ignore failures. */
#ifndef PERI_BACKEND_BACKEND_H
#define PERI_BACKEND_BACKEND_H

#include "base/strbuf.h"

typedef struct backend_device backend_device;
typedef struct backend_stream backend_stream;
typedef struct backend_event backend_event;
typedef struct backend_module backend_module;
typedef struct backend_function backend_function;
typedef struct backend_graph backend_graph;

enum { BACKEND_MAX_DEVICES = 16, BACKEND_FETCH_BYTES = 16 };

typedef struct device_info {
  char model[96];
  char target[64]; /* What `compile` builds for: "sm_90". Devices with one target can share a binary. */
  int64_t memory_bytes;
  int32_t multiprocessors; /* How many blocks make progress at once, at the least. */
  int32_t max_block_threads;
  int32_t max_block[3];
  int32_t max_grid[3];
  int32_t max_shared_bytes; /* Static and dynamic together, for one block. */
  bool remaps_host;         /* Kernels reach registered memory at another address than the host does, as under WSL2. */
} device_info;

typedef struct pointer_facts {
  bool known; /* False for ordinary host memory, and the other members are then unset. */
  peri_memory kind;
  int ordinal;
  char *base; /* The allocation or registered range that holds the pointer. */
  size_t bytes;
} pointer_facts;

/* The functions of jit/disk_cache.h, for a compiler to keep what its builds have in common. */
typedef struct compile_cache {
  bool (*load)(const strbuf *key, strbuf *parts, int count);
  bool (*store)(const strbuf *key, const strbuf *parts, int count);
} compile_cache;

/* The embedded files whose paths start with "perigee/" can be included by those paths. */
typedef struct compile_request {
  const char *target;
  const char *source;
  const char *file_name;      /* What diagnostics, __FILE__ and assert call the source. */
  const char *const *options; /* In NVRTC's spelling, one word each: "-DN=4", "-I/dir", "--fmad=false". */
  int option_count;
  /* C++ names of kernels and of __device__ or __constant__ variables: "step", "ns::scale<double>". Naming a template
   * instantiates it. Only a kernel named here can be loaded from the image. */
  const char *const *names;
  int name_count;
  bool debug;    /* Make an ELF with DWARF for the source's kernels, variables and types. It is read, never loaded. */
  bool linkable; /* The image may be given to `module_link`. */
  /* Used without the runtime lock. It may be NULL. */
  const compile_cache *cache;
} compile_request;

/* A variable in a module that is loaded, for another to use in place of its own. */
typedef struct module_import {
  const char *symbol; /* In the image that is to be loaded, which need not have it. */
  void *address;
} module_import;

typedef struct compile_result {
  strbuf image;
  strbuf symbols; /* The ELF symbol of each requested name, in order, each followed by a NUL. */
} compile_result;

typedef struct function_info {
  int32_t max_block_threads;
  int32_t static_shared_bytes;
  int32_t registers;   /* For each thread. This and the next are 0 where `is_host`. */
  int32_t local_bytes; /* For each thread. */
} function_info;

typedef struct launch_shape {
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_bytes;
} launch_shape;

/* Queues work that a library does, such as a matrix product. The request is plain bytes, and is not kept. */
typedef peri_status backend_work(backend_stream *stream, const void *request);

/* Scratch memory for one such request. Planning sets `bytes`, and the caller then allocates `data`. */
typedef struct backend_workspace {
  char *data;
  int64_t bytes;
} backend_workspace;

typedef struct backend {
  const char *name;
  /* The host's own loads and stores reach this back end's device memory. */
  bool is_host;
  const struct backend_fft *fft;

  /* Loads what the back end needs, once. On failure the message says why it is unavailable and what to install. */
  peri_status (*probe)(int *device_count);
  /* Appends a line "name version" for each library or tool that it finds. Works whatever `probe` says. */
  void (*versions)(strbuf *out);
  /* Cheap: makes no context. */
  peri_status (*device_describe)(int ordinal, device_info *out);
  /* The number that the vendor's own runtime gives a device that exists. NULL where `is_host`. */
  int (*vendor_ordinal)(int ordinal);
  peri_status (*device_open)(int ordinal, backend_device **out);
  /* The caller has destroyed the streams, events, modules and memory that it made on the device. */
  void (*device_close)(backend_device *device);
  /* Lets kernels and copies on `device` reach `peer`'s memory, if the hardware can. */
  void (*enable_peer)(backend_device *device, backend_device *peer);

  peri_status (*memory_free_bytes)(backend_device *device, int64_t *out);
  /* Aligned to 256 bytes. */
  peri_status (*memory_alloc)(backend_device *device, peri_memory kind, size_t bytes, void **out);
  void (*memory_free)(backend_device *device, peri_memory kind, void *data, size_t bytes);
  /* Makes host memory reachable from all the back end's devices. Ranges must not overlap. */
  peri_status (*host_register)(backend_device *device, void *data, size_t bytes, bool read_only);
  /* Where `remaps_host`: the address at which kernels reach the start of a registered range. */
  peri_status (*host_mapping)(backend_device *device, void *data, void **out);
  /* May wait for all queued work. */
  void (*host_unregister)(backend_device *device, void *data);
  void (*pointer_query)(const void *pointer, pointer_facts *out);

  peri_status (*stream_create)(backend_device *device, backend_stream **out);
  /* Uses the host program's stream, which stream_destroy then leaves alive. */
  peri_status (*stream_adopt)(backend_device *device, void *native, backend_stream **out);
  void *(*stream_native)(backend_stream *stream);
  void (*stream_destroy)(backend_stream *stream);
  /* Waits up to about `seconds` for the work queued so far. With 0 it only polls. */
  peri_status (*stream_wait)(backend_stream *stream, double seconds, bool *done);
  /* Later work on the stream waits for the event's present recording, which may be on another device of this back end.
   * The event can be recorded again or destroyed at once. */
  peri_status (*stream_follow)(backend_stream *stream, backend_event *event);

  peri_status (*event_create)(backend_device *device, bool timed, backend_event **out);
  void (*event_destroy)(backend_event *event);
  peri_status (*event_record)(backend_event *event, backend_stream *stream);
  peri_status (*event_wait)(backend_event *event, double seconds, bool *done);
  /* Both events are timed and done. */
  peri_status (*event_seconds)(backend_event *start, backend_event *end, double *out);

  /* Queues a copy between any two addresses that do not overlap. Neither range crosses the edge of a registration. */
  peri_status (*copy)(backend_stream *stream, void *target, const void *source, size_t bytes);
  /* Reads up to BACKEND_FETCH_BYTES of device memory, on an idle stream, before it returns. NULL where `is_host`. */
  peri_status (*fetch)(backend_stream *stream, void *target, const void *source, size_t bytes);
  /* Spins for up to about `seconds` until a kernel changes a word of pinned memory from `old`, as its last write.
   * Returns true if that happened and the kernel may be treated as finished. NULL where `is_host`. */
  bool (*watch)(backend_device *device, const uint64_t *word, uint64_t old, double seconds);
  /* Queues `count` copies of the low `width` bytes (1, 2 or 4) of `pattern`. */
  peri_status (*fill)(backend_stream *stream, void *target, uint32_t pattern, int width, size_t count);

  /* Appends what decides the compiler's output besides the request: its identity and version. */
  peri_status (*compiler_identity)(strbuf *out);
  /* Needs no device. Returns PERI_COMPILE_ERROR with the compiler's diagnostics as the message. The caller starts `out`
   * from {0} and frees it, whatever the status. */
  peri_status (*compile)(const compile_request *request, compile_result *out);
  /* Whether a defined function in a debug image's symbol table is a kernel, from its st_info and st_other. */
  bool (*is_kernel_symbol)(unsigned info, unsigned other);

  /* Takes an image from `compile`, or the vendor's own formats, with a NUL after its `bytes` bytes. Each load has its
   * own variables. */
  peri_status (*module_load)(backend_device *device, const void *image, size_t bytes, backend_module **out);
  /* Loads a linkable image so that its code and its pointers refer to the imports, none of which is in constant memory.
   * `module_variable` still gives its own, unused copies of them. PERI_UNAVAILABLE if that cannot be done. */
  peri_status (*module_link)(backend_device *device, const void *image, size_t bytes, const module_import *imports,
                             int count, backend_module **out);
  /* Frees the module's functions too. No queued work may use it. */
  void (*module_unload)(backend_module *module);
  peri_status (*module_function)(backend_module *module, const char *symbol, backend_function **out,
                                 function_info *info);
  peri_status (*module_variable)(backend_module *module, const char *symbol, void **data, size_t *bytes);
  /* The size of a parameter in the loaded code, or 0 past the last one. PERI_UNAVAILABLE if the driver cannot tell. */
  peri_status (*function_parameter)(backend_function *function, int index, size_t *bytes);
  /* How many blocks of this size the device can run at once, and what share that is of all the threads it can hold. */
  peri_status (*function_occupancy)(backend_function *function, int32_t block_threads, uint32_t shared_bytes,
                                    int32_t *blocks, double *share);
  /* The same kernel, for launches whose blocks all run at once and may wait for each other. The module owns it. */
  peri_status (*function_cooperative)(backend_function *function, backend_function **out);
  /* Enables programmatic dependent launch for a function that begins with await_earlier_kernels(): a launch may then
   * start it before the previous kernel has ended. NULL in a back end that gains nothing by that. */
  void (*function_overlap)(backend_function *function);
  /* `arguments` has one pointer for each parameter; their bytes are copied before this returns. The shape is within
   * the device's limits and has no zero. Dynamic shared memory may be as large as the device allows. */
  peri_status (*launch)(backend_stream *stream, backend_function *function, const launch_shape *shape,
                        void **arguments);

  /* These six are NULL in a back end with no graphs of its own. What is queued on the stream from `graph_begin` does
   * not run: `graph_end` makes a graph of it, unless `out` is NULL, and destroys the stream. */
  peri_status (*graph_begin)(backend_device *device, backend_stream **out);
  /* The node of the launch that was queued last on that stream. */
  peri_status (*graph_last_node)(backend_stream *stream, void **out);
  peri_status (*graph_end)(backend_stream *stream, backend_graph **out);
  /* Gives a launch other arguments, from the graph's next launch on. */
  peri_status (*graph_update)(backend_graph *graph, void *node, backend_function *function, const launch_shape *shape,
                              void **arguments);
  peri_status (*graph_launch)(backend_graph *graph, backend_stream *stream);
  /* Launches that are queued still run. */
  void (*graph_destroy)(backend_graph *graph);

  /* Begin and end a named range of this thread's time, for the vendor's profilers. They need no device, and are NULL
   * where there are no such tools. */
  void (*range_push)(const char *name);
  void (*range_pop)(void);

  /* NULL where `is_host`, as MPI carries that memory. */
  const struct backend_collectives *collectives;
  const struct backend_linalg *linalg;
  const struct backend_textures *textures;
  /* NULL in a back end with no library for neural networks. */
  const struct backend_dnn *dnn;
} backend;

/* In a build without the toolkit, only `name`, `probe`, `versions`, `compiler_identity` and `compile` are set. */
const backend *cuda_backend(void);
const backend *cpu_backend(void);

#endif
