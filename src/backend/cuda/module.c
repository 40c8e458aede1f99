/* Loads compiled code, finds its kernels and variables, and launches. */
#include "backend/cuda/driver.h"
#include "backend/cuda/entries.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/interval_tree.h"

#include <elf.h>
#include <pthread.h>
#include <string.h>

enum { JIT_LOG_BYTES = 4096 };

static const uint32_t FATBIN_MAGIC = 0xBA55ED50;

typedef struct fatbin_header {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t body_bytes;
} fatbin_header;

struct backend_module {
  backend_device *device;
  CUmodule handle;
  backend_function *functions;
};

struct backend_function {
  backend_device *device;
  CUfunction handle;
  atomic_uint shared_limit; /* The dynamic shared memory that the driver now allows a launch. */
  int static_shared_bytes;
  backend_function *next;
  bool overlaps;
  bool is_cooperative;
  backend_function *cooperative; /* Its twin, once that has been asked for. */
};

static pthread_mutex_t functions_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_fatbin(const void *image, size_t bytes) {
  return bytes >= sizeof FATBIN_MAGIC && memcmp(image, &FATBIN_MAGIC, sizeof FATBIN_MAGIC) == 0;
}

/* The driver is not told an image's size. It believes the header, and would read past the end of a file cut short. */
static bool is_truncated(const void *image, size_t bytes) {
  if (is_fatbin(image, bytes)) {
    fatbin_header header;
    if (bytes < sizeof header) return true;
    memcpy(&header, image, sizeof header);
    return !range_fits(header.header_bytes, header.body_bytes, bytes);
  }
  if (bytes < SELFMAG) return true;
  if (memcmp(image, ELFMAG, SELFMAG) != 0) return false;
  Elf64_Ehdr header;
  if (bytes < sizeof header) return true;
  memcpy(&header, image, sizeof header);
  return !range_fits(header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize, bytes) ||
         !range_fits(header.e_phoff, (uint64_t)header.e_phnum * header.e_phentsize, bytes);
}

/* A fat binary may be compressed, which hides its symbols. */
static bool may_print(const void *image, size_t bytes) {
  static const char symbol[] = "vprintf";
  return is_fatbin(image, bytes) || memmem(image, bytes, symbol, sizeof symbol - 1);
}

peri_status cuda_module_load(backend_device *device, const void *image, size_t bytes, backend_module **out) {
  if (is_truncated(image, bytes)) return FAIL(PERI_INVALID, "the compiled code is cut short, at %zu bytes", bytes);
  backend_module *module = heap_alloc(sizeof *module);
  if (!module) return PERI_OUT_OF_MEMORY;
  module->device = device;

  char log[JIT_LOG_BYTES] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  /* The driver takes a number in the place of a pointer. */
  void *values[] = {log, cuda_pointer(sizeof log - 1)};
  const CUresult result = CUDA_IN(device, cuda.cuModuleLoadDataEx(&module->handle, image, 2, options, values));
  if (result != CUDA_SUCCESS) {
    heap_free(module);
    const peri_status status = cuda_fail(result, "load the compiled code");
    if (*log) error_set("%s\n%s", peri_last_error(), log);
    return result == CUDA_ERROR_INVALID_PTX ? PERI_COMPILE_ERROR : status;
  }
  if (may_print(image, bytes)) atomic_store(&device->may_print, true);
  *out = module;
  return PERI_OK;
}

void cuda_module_unload(backend_module *module) {
  CUDA_IN(module->device, cuda.cuModuleUnload(module->handle));
  while (module->functions) {
    backend_function *function = module->functions;
    module->functions = function->next;
    heap_free(function->cooperative);
    heap_free(function);
  }
  heap_free(module);
}

static CUresult look_up(CUmodule module, const char *symbol, CUfunction *out, function_info *info, int *shared_limit) {
  CUresult result = cuda.cuModuleGetFunction(out, module, symbol);
  if (!result)
    result = cuda.cuFuncGetAttribute(&info->max_block_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, *out);
  if (!result) result = cuda.cuFuncGetAttribute(&info->static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, *out);
  if (!result) result = cuda.cuFuncGetAttribute(&info->registers, CU_FUNC_ATTRIBUTE_NUM_REGS, *out);
  if (!result) result = cuda.cuFuncGetAttribute(&info->local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, *out);
  if (!result) result = cuda.cuFuncGetAttribute(shared_limit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, *out);
  return result;
}

peri_status cuda_module_function(backend_module *module, const char *symbol, backend_function **out,
                                 function_info *info) {
  CUfunction handle = NULL;
  function_info found = {0};
  int shared_limit = 0;
  const CUresult result = CUDA_IN(module->device, look_up(module->handle, symbol, &handle, &found, &shared_limit));
  if (result == CUDA_ERROR_NOT_FOUND) return FAIL(PERI_INVALID, "the module has no kernel '%s'", symbol);
  TRY(cuda_check(result, "load the kernel"));

  pthread_mutex_lock(&functions_lock);
  backend_function *function = module->functions;
  while (function && function->handle != handle) function = function->next;
  if (!function) {
    const backend_function fresh = {.device = module->device,
                                    .handle = handle,
                                    .shared_limit = (unsigned)shared_limit,
                                    .static_shared_bytes = found.static_shared_bytes,
                                    .next = module->functions};
    function = heap_copy(&fresh, sizeof fresh);
    if (function) module->functions = function;
  }
  pthread_mutex_unlock(&functions_lock);
  if (!function) return PERI_OUT_OF_MEMORY;
  *out = function;
  *info = found;
  return PERI_OK;
}

peri_status cuda_module_variable(backend_module *module, const char *symbol, void **data, size_t *bytes) {
  CUdeviceptr address = 0;
  const CUresult result = CUDA_IN(module->device, cuda.cuModuleGetGlobal(&address, bytes, module->handle, symbol));
  if (result == CUDA_ERROR_NOT_FOUND) return FAIL(PERI_INVALID, "the module has no variable '%s'", symbol);
  TRY(cuda_check(result, "find the variable"));
  *data = cuda_pointer(address);
  return PERI_OK;
}

peri_status cuda_function_parameter(backend_function *function, int index, size_t *bytes) {
  if (!cuda.parameter_info) return FAIL(PERI_UNAVAILABLE, "drivers before CUDA 12.4 do not tell a parameter's size");
  size_t offset = 0;
  size_t size = 0;
  const CUresult result =
      CUDA_IN(function->device, cuda.parameter_info(function->handle, (size_t)index, &offset, &size));
  const bool past_the_last = result == CUDA_ERROR_INVALID_VALUE;
  if (!past_the_last) TRY(cuda_check(result, "read the kernel's parameters"));
  *bytes = past_the_last ? 0 : size;
  return PERI_OK;
}

/* Raises the limit straight to the device's maximum, so that threads cannot lower each other's limit. A launch still
 * takes only what it asks for. */
__attribute__((cold)) static peri_status raise_shared_limit(backend_function *function) {
  const int limit = function->device->max_shared_bytes - function->static_shared_bytes;
  const CUfunction_attribute which = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  TRY(cuda_check(CUDA_IN(function->device, cuda.cuFuncSetAttribute(function->handle, which, limit)),
                 "raise the kernel's shared memory limit"));
  atomic_store(&function->shared_limit, (unsigned)limit);
  return PERI_OK;
}

peri_status cuda_function_occupancy(backend_function *function, int32_t block_threads, uint32_t shared_bytes,
                                    int32_t *blocks, double *share) {
  if (shared_bytes > atomic_load(&function->shared_limit)) TRY(raise_shared_limit(function));
  const backend_device *device = function->device;
  int each = 0;
  TRY(cuda_check(CUDA_IN(function->device, cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                                               &each, function->handle, block_threads, shared_bytes)),
                 "find the kernel's occupancy"));
  *blocks = each * device->multiprocessors;
  *share = (double)each * block_threads / device->resident_threads;
  return PERI_OK;
}

peri_status cuda_function_cooperative(backend_function *function, backend_function **out) {
  const backend_function twin = {.device = function->device,
                                 .handle = function->handle,
                                 .shared_limit = atomic_load(&function->shared_limit),
                                 .static_shared_bytes = function->static_shared_bytes,
                                 .is_cooperative = true};
  pthread_mutex_lock(&functions_lock);
  if (!function->cooperative) function->cooperative = heap_copy(&twin, sizeof twin);
  *out = function->cooperative;
  pthread_mutex_unlock(&functions_lock);
  return *out ? PERI_OK : PERI_OUT_OF_MEMORY;
}

CUfunction cuda_function_handle(const backend_function *function) { return function->handle; }

void cuda_function_overlap(backend_function *function) { function->overlaps = function->device->overlaps_kernels; }

/* Programmatic dependent launch: the driver omits its own wait between the two kernels, which saves time on the host as
 * well as on the GPU. */
static CUresult launch_early(CUstream stream, CUfunction function, const launch_shape *shape, void **arguments) {
  CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                             .value.programmaticStreamSerializationAllowed = 1};
  const uint32_t *grid = shape->grid;
  const uint32_t *block = shape->block;
  const CUlaunchConfig config = {grid[0], grid[1], grid[2], block[0], block[1], block[2], shape->shared_bytes,
                                 stream,  &early,  1};
  return cuda.cuLaunchKernelEx(&config, function, arguments, NULL);
}

static CUresult launch(CUstream stream, const backend_function *function, const launch_shape *shape, void **arguments) {
  if (function->overlaps) return launch_early(stream, function->handle, shape, arguments);
  const uint32_t *grid = shape->grid;
  const uint32_t *block = shape->block;
  if (function->is_cooperative)
    return cuda.cuLaunchCooperativeKernel(function->handle, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                          shape->shared_bytes, stream, arguments);
  return cuda.cuLaunchKernel(function->handle, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                             shape->shared_bytes, stream, arguments, NULL);
}

peri_status cuda_launch(backend_stream *stream, backend_function *function, const launch_shape *shape,
                        void **arguments) {
  if (shape->shared_bytes > atomic_load(&function->shared_limit)) TRY(raise_shared_limit(function));
  return cuda_check(CUDA_IN(stream->device, launch(stream->handle, function, shape, arguments)), "launch the kernel");
}
