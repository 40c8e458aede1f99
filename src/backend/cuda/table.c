/* The CUDA back end's table. A build without the toolkit has this file alone, to say why it has no GPU. */
#include "backend/backend.h"

#ifdef PERI_HAVE_CUDA

#include "backend/collective.h"
#include "backend/cuda/entries.h"
#include "backend/cuda/linalg.h"
#include "backend/dnn.h"
#include "backend/fft.h"
#include "backend/texture.h"

static const backend table = {
    .name = "cuda",
    .fft = &cuda_fft,
    .probe = cuda_probe,
    .versions = cuda_versions,
    .device_describe = cuda_device_describe,
    .vendor_ordinal = cuda_vendor_ordinal,
    .device_open = cuda_device_open,
    .device_close = cuda_device_close,
    .enable_peer = cuda_enable_peer,
    .memory_free_bytes = cuda_memory_free_bytes,
    .memory_alloc = cuda_memory_alloc,
    .memory_free = cuda_memory_free,
    .host_register = cuda_host_register,
    .host_mapping = cuda_host_mapping,
    .host_unregister = cuda_host_unregister,
    .pointer_query = cuda_pointer_query,
    .stream_create = cuda_stream_create,
    .stream_adopt = cuda_stream_adopt,
    .stream_native = cuda_stream_native,
    .stream_destroy = cuda_stream_destroy,
    .stream_wait = cuda_stream_wait,
    .stream_follow = cuda_stream_follow,
    .event_create = cuda_event_create,
    .event_destroy = cuda_event_destroy,
    .event_record = cuda_event_record,
    .event_wait = cuda_event_wait,
    .event_seconds = cuda_event_seconds,
    .copy = cuda_copy,
    .fetch = cuda_fetch,
    .watch = cuda_watch,
    .fill = cuda_fill,
    .linalg = &cuda_linalg,
    .textures = &cuda_textures,
    .dnn = &cuda_dnn,
    .compiler_identity = cuda_compiler_identity,
    .compile = cuda_compile,
    .is_kernel_symbol = cuda_is_kernel_symbol,
    .module_load = cuda_module_load,
    .module_link = cuda_module_link,
    .module_unload = cuda_module_unload,
    .module_function = cuda_module_function,
    .module_variable = cuda_module_variable,
    .function_parameter = cuda_function_parameter,
    .function_occupancy = cuda_function_occupancy,
    .function_cooperative = cuda_function_cooperative,
    .function_overlap = cuda_function_overlap,
    .launch = cuda_launch,
    .graph_begin = cuda_graph_begin,
    .graph_last_node = cuda_graph_last_node,
    .graph_update = cuda_graph_update,
    .graph_end = cuda_graph_end,
    .graph_launch = cuda_graph_launch,
    .graph_destroy = cuda_graph_destroy,
    .range_push = cuda_range_push,
    .range_pop = cuda_range_pop,
    .collectives = &cuda_collectives,
};

#else

#include "base/error.h"

static peri_status absent(void) {
  return FAIL(PERI_UNAVAILABLE, "this build is CPU-only, as the CUDA toolkit's headers were not found; install the "
                                "toolkit, or set CUDA_HOME to it, and run make again");
}

static peri_status probe(int *device_count) {
  *device_count = 0;
  return absent();
}

static void versions(strbuf *out) { (void)out; }

static peri_status compiler_identity(strbuf *out) {
  (void)out;
  return absent();
}

static peri_status compile(const compile_request *request, compile_result *out) {
  (void)request;
  (void)out;
  return absent();
}

static const backend table = {
    .name = "cuda",
    .probe = probe,
    .versions = versions,
    .compiler_identity = compiler_identity,
    .compile = compile,
};

#endif

const backend *cuda_backend(void) { return &table; }
