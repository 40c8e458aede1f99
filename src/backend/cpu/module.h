/* Loads what cpu_compile built, and launches its kernels. */
#ifndef PERI_BACKEND_CPU_MODULE_H
#define PERI_BACKEND_CPU_MODULE_H

#include "../../../kernels/cpu/abi.h"
#include "backend/backend.h"

struct backend_function {
  const perigee_entry *entry;
  backend_device *device;
  function_info info;
  bool suspends; /* Whether any code in its image can come to a barrier, a warp operation or a yield. */
  bool is_cooperative;
};

peri_status cpu_module_load(backend_device *device, const void *image, size_t bytes, backend_module **out);
peri_status cpu_module_link(backend_device *device, const void *image, size_t bytes, const module_import *imports,
                            int count, backend_module **out);
void cpu_module_unload(backend_module *module);
peri_status cpu_module_function(backend_module *module, const char *symbol, backend_function **out,
                                function_info *info);
peri_status cpu_module_variable(backend_module *module, const char *symbol, void **data, size_t *bytes);
peri_status cpu_function_parameter(backend_function *function, int index, size_t *bytes);
peri_status cpu_function_occupancy(backend_function *function, int32_t block_threads, uint32_t shared_bytes,
                                   int32_t *blocks, double *share);
peri_status cpu_function_cooperative(backend_function *function, backend_function **out);
peri_status cpu_launch(backend_stream *stream, backend_function *function, const launch_shape *shape, void **arguments);

#endif
