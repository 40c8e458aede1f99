/* A stand-in for libcuda.so.1, so that the CUDA back end's own logic can be tested with no GPU.
 *
 * It shows two cards whose driver order is the reverse of their bus order. Memory is the host's, copies happen at once,
 * and kernels do nothing, except that one named "crash" faults the context and one named "slow" takes a while. */
#include <cuda.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CARDS = 2, STACK_DEPTH = 8, PLAIN_SHARED_BYTES = 48 * 1024, MOST_SHARED_BYTES = 227 * 1024 };

static const size_t MEMORY_BYTES = (size_t)8 << 30;
static const double SLOW_SECONDS = 0.05;

struct CUctx_st {
  CUresult fault;
  double busy_until;
};

struct CUfunc_st {
  bool crashes;
  bool slow;
  int shared_limit;
};

static struct CUctx_st contexts[CARDS];
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int top;

/* For the specs to read. */
int fake_calls; /* Of those that need a context or ask about a pointer. */
int fake_allocations;
int fake_largest; /* Bytes in one allocation, if a spec sets it. */
int fake_early_launches;
int fake_resets;
int fake_synchronizes;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static CUresult state(void) {
  fake_calls++;
  const bool known = stack[top] == contexts || stack[top] == contexts + 1;
  return known ? stack[top]->fault : CUDA_ERROR_INVALID_CONTEXT;
}

/* Streams and events are their contexts, so a call in the wrong context shows. */
static CUresult state_of(const void *handle) {
  return handle && handle != stack[top] ? CUDA_ERROR_INVALID_HANDLE : state();
}

static CUresult query(const void *handle) {
  if (state_of(handle)) return state_of(handle);
  return stack[top]->busy_until && now() < stack[top]->busy_until ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

static CUresult synchronize(const void *handle) {
  fake_synchronizes++;
  while (query(handle) == CUDA_ERROR_NOT_READY) continue;
  return query(handle);
}

static CUresult allocate(void *out, size_t bytes) {
  if (state()) return state();
  fake_allocations++;
  return bytes > (fake_largest ? (size_t)fake_largest : MEMORY_BYTES) || posix_memalign(out, 256, bytes)
             ? CUDA_ERROR_OUT_OF_MEMORY
             : CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr target, unsigned pattern, size_t width, size_t count, CUstream stream) {
  for (size_t i = 0; i < count; i++) memcpy((char *)target + i * width, &pattern, width);
  return state_of(stream);
}

CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute which, CUdevice card) {
  switch (which) {
  case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: *out = CARDS - card; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *out = 8 + card; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *out = 0; break;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *out = 4; break;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *out = MOST_SHARED_BYTES; break;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *out = INT32_MAX; break;
  default: *out = 1024;
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name) {
  *out = malloc(sizeof **out);
  **out = (struct CUfunc_st){strstr(name, "crash") != NULL, strstr(name, "slow") != NULL, PLAIN_SHARED_BYTES};
  return state_of(module);
}

CUresult cuFuncGetAttribute(int *out, CUfunction_attribute which, CUfunction function) {
  *out = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) *out = function->shared_limit;
  return state();
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **arguments, void **extra) {
  if (state_of(stream)) return state_of(stream);
  if (shared > (unsigned)function->shared_limit) return CUDA_ERROR_INVALID_VALUE;
  if (function->crashes) stack[top]->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (function->slow) stack[top]->busy_until = now() + SLOW_SECONDS;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction function, void **arguments, void **extra) {
  fake_early_launches++;
  return cuLaunchKernel(function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ,
                        c->sharedMemBytes, c->hStream, arguments, extra);
}

/* Behind a kernel that is still running, the value never arrives. */
CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t value, unsigned flags) {
  if (query(stream) == CUDA_SUCCESS) *(cuuint32_t *)to = value;
  return state_of(stream);
}

// clang-format off
CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *out) { return *out = getenv("FAKE_OLD_DRIVER") ? 11080 : CUDA_VERSION, 0; }
CUresult cuGetErrorName(CUresult result, const char **out) { return *out = "FAKE", 0; }
CUresult cuGetErrorString(CUresult result, const char **out) { return *out = "the fake refused", 0; }
CUresult cuDeviceGetCount(int *out) { return *out = CARDS, 0; }
CUresult cuDeviceGet(CUdevice *out, int ordinal) { return *out = ordinal, 0; }
CUresult cuDeviceGetName(char *out, int size, CUdevice card) { return snprintf(out, size, "fake %d", card), 0; }
CUresult cuDeviceTotalMem(size_t *out, CUdevice card) { return *out = MEMORY_BYTES, 0; }
CUresult cuDeviceCanAccessPeer(int *out, CUdevice card, CUdevice peer) { return *out = 1, 0; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice card) { return *out = contexts + card, 0; }
CUresult cuDevicePrimaryCtxRelease(CUdevice card) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxReset(CUdevice card) { return fake_resets++, contexts[card].fault = CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *out) { return fake_calls++, *out = stack[top], 0; }
CUresult cuCtxSetCurrent(CUcontext context) { return stack[top] = context, 0; }
CUresult cuCtxPushCurrent(CUcontext context) { return stack[++top] = context, 0; }
CUresult cuCtxPopCurrent(CUcontext *out) { return *out = stack[top--], 0; }
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) { return state(); }
CUresult cuMemGetInfo(size_t *unused, size_t *total) { return *unused = *total = MEMORY_BYTES, state(); }
CUresult cuMemAlloc(CUdeviceptr *out, size_t bytes) { return allocate(out, bytes); }
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t bytes, unsigned flags) { return allocate(out, bytes); }
CUresult cuMemHostAlloc(void **out, size_t bytes, unsigned flags) { return allocate(out, bytes); }
CUresult cuMemFree(CUdeviceptr data) { return free((void *)data), state(); }
CUresult cuMemFreeHost(void *data) { return free(data), state(); }
CUresult cuMemHostRegister(void *data, size_t bytes, unsigned flags) { return state(); }
CUresult cuMemHostUnregister(void *data) { return state(); }
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **out, CUdeviceptr at) {
  return fake_calls++, 0;
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return memcpy((void *)to, (void *)from, bytes), state_of(stream);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char x, size_t n, CUstream s) { return fill(to, x, 1, n, s); }
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short x, size_t n, CUstream s) { return fill(to, x, 2, n, s); }
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned x, size_t n, CUstream s) { return fill(to, x, 4, n, s); }
CUresult cuStreamCreate(CUstream *out, unsigned flags) { return *out = (CUstream)stack[top], state(); }
CUresult cuStreamDestroy(CUstream stream) { return state_of(stream); }
CUresult cuStreamGetCtx(CUstream stream, CUcontext *out) { return *out = stream ? (CUcontext)stream : stack[top], 0; }
CUresult cuStreamQuery(CUstream stream) { return query(stream); }
CUresult cuStreamSynchronize(CUstream stream) { return synchronize(stream); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) { return state_of(stream); }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) { return state_of(stream); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph *out) { return *out = (CUgraph)stream, state_of(stream); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph g, unsigned long long f) { return *out = (void *)g, 0; }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) { return state_of(graph); }
CUresult cuGraphDestroy(CUgraph graph) { return state_of(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return state_of(graph); }
CUresult cuEventCreate(CUevent *out, unsigned flags) { return *out = (CUevent)stack[top], state(); }
CUresult cuEventDestroy(CUevent event) { return state_of(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return state_of(event) ? state_of(event) : state_of(stream); }
CUresult cuEventQuery(CUevent event) { return query(event); }
CUresult cuEventSynchronize(CUevent event) { return synchronize(event); }
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *out, CUevent start, CUevent end) { return *out = 0, state_of(end); }
CUresult cuModuleLoadDataEx(CUmodule *out, const void *image, unsigned count, CUjit_option *options, void **values) {
  return *out = (CUmodule)stack[top], state();
}
CUresult cuModuleUnload(CUmodule module) { return state_of(module); }
CUresult cuModuleGetGlobal(CUdeviceptr *out, size_t *bytes, CUmodule m, const char *name) { return CUDA_ERROR_NOT_FOUND; }
CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute which, int x) { return f->shared_limit = x, state(); }
// clang-format on
