/* The CPU back end's allocations and registered ranges, and the copies and fills between them. */
#ifndef PERI_BACKEND_CPU_MEMORY_H
#define PERI_BACKEND_CPU_MEMORY_H

#include "backend/backend.h"

peri_status cpu_memory_free_bytes(backend_device *device, int64_t *out);
peri_status cpu_memory_alloc(backend_device *device, peri_memory kind, size_t bytes, void **out);
void cpu_memory_free(backend_device *device, peri_memory kind, void *data, size_t bytes);
peri_status cpu_host_register(backend_device *device, void *data, size_t bytes, bool read_only);
void cpu_host_unregister(backend_device *device, void *data);
void cpu_pointer_query(const void *pointer, pointer_facts *out);

/* Refuses what the CUDA driver would: a range partly inside an allocation or a registration, and a write to a
 * read-only registration. */
peri_status cpu_memory_check(const void *data, size_t bytes, bool write);

peri_status cpu_copy(backend_stream *stream, void *target, const void *source, size_t bytes);
peri_status cpu_fill(backend_stream *stream, void *target, uint32_t pattern, int width, size_t count);

#endif
