/* Finds the GPUs, numbers them in PCI order as nvidia-smi does, and opens their primary contexts. */
#include "backend/cuda/entries.h"
#include "backend/cuda/linalg.h"
#include "backend/cuda/link.h"
#include "backend/cuda/spin_wait.h"
#include "backend/cuda/toolkit.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"

#include <pthread.h>
#include <stdio.h>

/* Compute capabilities, as 61 for 6.1. The built-in kernels need Pascal's atomic addition of float64. */
enum { MIN_CAPABILITY = 60, MIN_FOR_CUDA_13 = 75 };

typedef struct card {
  CUdevice handle;
  int driver_ordinal;
  int capability;
  int64_t bus_position;
} card;

static pthread_once_t probe_once = PTHREAD_ONCE_INIT;
static char probe_problem[480];
static card cards[BACKEND_MAX_DEVICES];
static int card_count;

/* 0 if the driver does not know the attribute. */
static int attribute(CUdevice handle, CUdevice_attribute which) {
  int value = 0;
  return cuda.cuDeviceGetAttribute(&value, which, handle) == CUDA_SUCCESS ? value : 0;
}

static peri_status add_card(int driver_ordinal) {
  card found = {.driver_ordinal = driver_ordinal};
  TRY(cuda_check(cuda.cuDeviceGet(&found.handle, driver_ordinal), "list the GPUs"));
  const int64_t domain = attribute(found.handle, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID);
  const int64_t bus = attribute(found.handle, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
  found.bus_position = (domain * 256 + bus) * 256 + attribute(found.handle, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID);
  found.capability = 10 * attribute(found.handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     attribute(found.handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  int at = card_count++;
  for (; at > 0 && cards[at - 1].bus_position > found.bus_position; at--) cards[at] = cards[at - 1];
  cards[at] = found;
  return PERI_OK;
}

/* It goes by the toolkit's major version, as asking NVRTC would mean loading it, which a warm cache never does. */
static peri_status check_card(int ordinal) {
  const int capability = cards[ordinal].capability;
  const cuda_toolkit *toolkit = NULL;
  TRY(cuda_toolkit_find(&toolkit));
  if (capability < MIN_CAPABILITY)
    return FAIL(PERI_UNAVAILABLE,
                "cuda:%d has compute capability %d.%d, and Perigee needs 6.0 (Pascal) or later; choose another device "
                "with PERIGEE_DEVICE",
                ordinal, capability / 10, capability % 10);
  if (toolkit->major >= 13 && capability < MIN_FOR_CUDA_13)
    return FAIL(PERI_UNAVAILABLE,
                "cuda:%d has compute capability %d.%d, and CUDA 13 compiles only for 7.5 or later; set CUDA_HOME to a "
                "CUDA 12 toolkit, to be used in place of %s",
                ordinal, capability / 10, capability % 10, toolkit->library);
  return PERI_OK;
}

static peri_status find_cards(void) {
  int driver_version = 0;
  TRY(cuda_driver_load(&driver_version));
  const cuda_toolkit *toolkit = NULL;
  TRY(cuda_toolkit_find(&toolkit));
  if (toolkit->major > driver_version / 1000)
    return FAIL(PERI_UNAVAILABLE,
                "the NVIDIA driver is for CUDA %d and cannot run code from %s; update the driver, or set CUDA_HOME to "
                "an older toolkit",
                driver_version / 1000, toolkit->library);

  const CUresult started = cuda.cuInit(0);
  int count = 0;
  if (started != CUDA_ERROR_NO_DEVICE) {
    TRY(cuda_check(started, "start the NVIDIA driver"));
    runtime_forbid_fork();
    TRY(cuda_check(cuda.cuDeviceGetCount(&count), "count the GPUs"));
  }
  if (count == 0)
    return FAIL(PERI_UNAVAILABLE, "the NVIDIA driver shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  for (int i = 0; i < count && i < BACKEND_MAX_DEVICES; i++) TRY(add_card(i));
  /* A card that is too old keeps its number, and stands in the way of no other. */
  for (int i = 1; i < card_count; i++)
    if (check_card(i) == PERI_OK) return PERI_OK;
  return check_card(0);
}

static void probe(void) {
  if (find_cards() != PERI_OK) snprintf(probe_problem, sizeof probe_problem, "%s", peri_last_error());
}

peri_status cuda_probe(int *device_count) {
  pthread_once(&probe_once, probe);
  *device_count = *probe_problem ? 0 : card_count;
  return *probe_problem ? FAIL(PERI_UNAVAILABLE, "%s", probe_problem) : PERI_OK;
}

void cuda_versions(strbuf *out) {
  int version = 0;
  if (cuda_driver_load(&version) == PERI_OK) strbuf_printf(out, "driver %d.%d\n", version / 1000, version % 1000 / 10);
  const cuda_compiler *nvrtc = NULL;
  if (cuda_compiler_load(&nvrtc) != PERI_OK) return;
  strbuf_printf(out, "nvrtc %d.%d\ntoolkit %s\n", nvrtc->major, nvrtc->minor, nvrtc->toolkit->folder);
  for (int i = 0; i < nvrtc->toolkit->include_count; i++)
    strbuf_printf(out, "headers %s\n", nvrtc->toolkit->includes[i]);
}

int cuda_ordinal_of(int driver_ordinal) {
  for (int i = 0; i < card_count; i++)
    if (cards[i].driver_ordinal == driver_ordinal) return i;
  return -1;
}

int cuda_vendor_ordinal(int ordinal) { return cards[ordinal].driver_ordinal; }

static peri_status find_handle(int ordinal, CUdevice *out) {
  int count = 0;
  TRY(cuda_probe(&count));
  if (ordinal < 0 || ordinal >= count) return FAIL(PERI_INVALID, "there is no cuda:%d", ordinal);
  *out = cards[ordinal].handle;
  return PERI_OK;
}

peri_status cuda_device_describe(int ordinal, device_info *out) {
  CUdevice handle = 0;
  TRY(find_handle(ordinal, &handle));
  size_t memory_bytes = 0;
  TRY(cuda_check(cuda.cuDeviceTotalMem(&memory_bytes, handle), "read the GPU's memory size"));
  device_info info = {
      .memory_bytes = (int64_t)memory_bytes,
      .multiprocessors = attribute(handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .max_block_threads = attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .max_block = {attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                    attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                    attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
      .max_grid = {attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                   attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                   attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
      .max_shared_bytes = attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .remaps_host = !attribute(handle, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM),
  };
  TRY(cuda_check(cuda.cuDeviceGetName(info.model, (int)sizeof info.model - 1, handle), "read the GPU's name"));
  snprintf(info.target, sizeof info.target, "sm_%d", cards[ordinal].capability);
  *out = info;
  return PERI_OK;
}

peri_status cuda_device_open(int ordinal, backend_device **out) {
  CUdevice handle = 0;
  TRY(find_handle(ordinal, &handle));
  TRY(check_card(ordinal));
  backend_device *device = heap_alloc(sizeof *device);
  if (!device) return PERI_OUT_OF_MEMORY;
  const CUresult result = cuda.cuDevicePrimaryCtxRetain(&device->context, handle);
  if (result != CUDA_SUCCESS) {
    heap_free(device);
    if (!cuda_is_fault(result)) return cuda_fail(result, "open the GPU");
    return FAIL(PERI_FAULT, "the driver will not reopen cuda:%d after a fault; start the program again", ordinal);
  }
  device->handle = handle;
  device->max_shared_bytes = attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  device->multiprocessors = attribute(handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  device->resident_threads = attribute(handle, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  device->shares_unified = attribute(handle, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
  device->overlaps_kernels = cards[ordinal].capability >= 90;
  device->quick_doubles = attribute(handle, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO) == 2;
  spin_wait_open(device);
  *out = device;
  return PERI_OK;
}

void cuda_device_close(backend_device *device) {
  cuda_link_forget(device);
  /* Other libraries may share the context. Only a fault, which has lost their state too, justifies a reset. */
  const bool faulted = cuda_is_fault(CUDA_IN(device, cuda.cuStreamQuery(NULL)));
  cuda_libraries_close(device);
  spin_wait_close(device);
  cuda_fft_close(device);
  cuda_textures_close(device);
  cuda_dnn_close(device);
  if (faulted) cuda.cuDevicePrimaryCtxReset(device->handle);
  cuda.cuDevicePrimaryCtxRelease(device->handle);
  heap_free(device);
}

void cuda_enable_peer(backend_device *device, backend_device *peer) {
  int possible = 0;
  cuda.cuDeviceCanAccessPeer(&possible, device->handle, peer->handle);
  if (possible) CUDA_IN(device, cuda.cuCtxEnablePeerAccess(peer->context, 0));
}
