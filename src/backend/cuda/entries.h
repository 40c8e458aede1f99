/* The functions that fill the CUDA back end's table. backend.h says what each does. */
#ifndef PERI_BACKEND_CUDA_ENTRIES_H
#define PERI_BACKEND_CUDA_ENTRIES_H

#include "backend/backend.h"

/* device.c */
peri_status cuda_probe(int *device_count);
void cuda_versions(strbuf *out);
peri_status cuda_device_describe(int ordinal, device_info *out);
int cuda_vendor_ordinal(int ordinal);
peri_status cuda_device_open(int ordinal, backend_device **out);
void cuda_device_close(backend_device *device);
void cuda_enable_peer(backend_device *device, backend_device *peer);
/* Perigee's number for the device that the driver numbers so, or -1. */
int cuda_ordinal_of(int driver_ordinal);

/* memory.c */
peri_status cuda_memory_free_bytes(backend_device *device, int64_t *out);
peri_status cuda_memory_alloc(backend_device *device, peri_memory kind, size_t bytes, void **out);
void cuda_memory_free(backend_device *device, peri_memory kind, void *data, size_t bytes);
peri_status cuda_host_register(backend_device *device, void *data, size_t bytes, bool read_only);
peri_status cuda_host_mapping(backend_device *device, void *data, void **out);
void cuda_host_unregister(backend_device *device, void *data);
void cuda_pointer_query(const void *pointer, pointer_facts *out);
peri_status cuda_copy(backend_stream *stream, void *target, const void *source, size_t bytes);
peri_status cuda_fill(backend_stream *stream, void *target, uint32_t pattern, int width, size_t count);

/* stream.c */
peri_status cuda_stream_create(backend_device *device, backend_stream **out);
peri_status cuda_stream_adopt(backend_device *device, void *native, backend_stream **out);
void *cuda_stream_native(backend_stream *stream);
void cuda_stream_destroy(backend_stream *stream);
peri_status cuda_stream_wait(backend_stream *stream, double seconds, bool *done);
peri_status cuda_stream_follow(backend_stream *stream, backend_event *event);
peri_status cuda_event_create(backend_device *device, bool timed, backend_event **out);
void cuda_event_destroy(backend_event *event);
peri_status cuda_event_record(backend_event *event, backend_stream *stream);
peri_status cuda_event_wait(backend_event *event, double seconds, bool *done);
peri_status cuda_event_seconds(backend_event *start, backend_event *end, double *out);

/* spin_wait.c */
peri_status cuda_fetch(backend_stream *stream, void *target, const void *source, size_t bytes);
bool cuda_watch(backend_device *device, const uint64_t *word, uint64_t old, double seconds);

/* graph.c */
peri_status cuda_graph_begin(backend_device *device, backend_stream **out);
peri_status cuda_graph_last_node(backend_stream *stream, void **out);
peri_status cuda_graph_update(backend_graph *graph, void *node, backend_function *function, const launch_shape *shape,
                              void **arguments);
peri_status cuda_graph_end(backend_stream *stream, backend_graph **out);
peri_status cuda_graph_launch(backend_graph *graph, backend_stream *stream);
void cuda_graph_destroy(backend_graph *graph);

/* fft.c and cudnn.c. These end the plans of a device that is about to close. */
void cuda_fft_close(const backend_device *device);
void cuda_dnn_close(backend_device *device);

/* texture.c. The same for its textures. */
void cuda_textures_close(const backend_device *device);

/* nvtx.c */
void cuda_range_push(const char *name);
void cuda_range_pop(void);

/* compile.c */
peri_status cuda_compiler_identity(strbuf *out);
peri_status cuda_compile(const compile_request *request, compile_result *out);
bool cuda_is_kernel_symbol(unsigned info, unsigned other);

/* module.c */
peri_status cuda_module_load(backend_device *device, const void *image, size_t bytes, backend_module **out);
peri_status cuda_module_link(backend_device *device, const void *image, size_t bytes, const module_import *imports,
                             int count, backend_module **out);
void cuda_module_unload(backend_module *module);
peri_status cuda_module_function(backend_module *module, const char *symbol, backend_function **out,
                                 function_info *info);
peri_status cuda_module_variable(backend_module *module, const char *symbol, void **data, size_t *bytes);
peri_status cuda_function_parameter(backend_function *function, int index, size_t *bytes);
peri_status cuda_function_occupancy(backend_function *function, int32_t block_threads, uint32_t shared_bytes,
                                    int32_t *blocks, double *share);
peri_status cuda_function_cooperative(backend_function *function, backend_function **out);
void cuda_function_overlap(backend_function *function);
peri_status cuda_launch(backend_stream *stream, backend_function *function, const launch_shape *shape,
                        void **arguments);

#endif
