/* The CPU back end's table. */
#include "backend/cpu/compile.h"
#include "backend/cpu/device.h"
#include "backend/cpu/linalg.h"
#include "backend/cpu/memory.h"
#include "backend/cpu/module.h"
#include "backend/cpu/stream.h"
#include "backend/fft.h"
#include "backend/texture.h"

/* All CPU devices share the host's memory. */
static void enable_peer(backend_device *device, backend_device *peer) { (void)device, (void)peer; }

const backend *cpu_backend(void) {
  static const backend table = {
      .name = "cpu",
      .is_host = true,
      .fft = &cpu_fft,
      .enable_peer = enable_peer,
      .probe = cpu_probe,
      .versions = cpu_versions,
      .device_describe = cpu_device_describe,
      .device_open = cpu_device_open,
      .device_close = cpu_device_close,
      .memory_free_bytes = cpu_memory_free_bytes,
      .memory_alloc = cpu_memory_alloc,
      .memory_free = cpu_memory_free,
      .host_register = cpu_host_register,
      .host_unregister = cpu_host_unregister,
      .pointer_query = cpu_pointer_query,
      .stream_create = cpu_stream_create,
      .stream_adopt = cpu_stream_adopt,
      .stream_native = cpu_stream_native,
      .stream_destroy = cpu_stream_destroy,
      .stream_wait = cpu_stream_wait,
      .stream_follow = cpu_stream_follow,
      .event_create = cpu_event_create,
      .event_destroy = cpu_event_destroy,
      .event_record = cpu_event_record,
      .event_wait = cpu_event_wait,
      .event_seconds = cpu_event_seconds,
      .copy = cpu_copy,
      .fill = cpu_fill,
      .linalg = &cpu_linalg,
      .textures = &cpu_textures,
      .compiler_identity = cpu_compiler_identity,
      .compile = cpu_compile,
      .is_kernel_symbol = cpu_is_kernel_symbol,
      .module_load = cpu_module_load,
      .module_link = cpu_module_link,
      .module_unload = cpu_module_unload,
      .module_function = cpu_module_function,
      .module_variable = cpu_module_variable,
      .function_parameter = cpu_function_parameter,
      .function_occupancy = cpu_function_occupancy,
      .function_cooperative = cpu_function_cooperative,
      .launch = cpu_launch,
  };
  return &table;
}
