/* The CUDA driver, opened at first use, and what every call into it needs: a current context and a status. */
#ifndef PERI_BACKEND_CUDA_DRIVER_H
#define PERI_BACKEND_CUDA_DRIVER_H

#include "backend/backend.h"

#include <cuda.h>
#include <stdatomic.h>

/* cuda.h turns some of these names into versioned ones, so each symbol that is looked up has the type declared for it.
 * Every driver since CUDA 12.0 has them all. */
#define CUDA_DRIVER_CALLS(X)                                                                                           \
  X(cuInit)                                                                                                            \
  X(cuDriverGetVersion)                                                                                                \
  X(cuGetErrorName)                                                                                                    \
  X(cuGetErrorString)                                                                                                  \
  X(cuDeviceGet)                                                                                                       \
  X(cuDeviceGetCount)                                                                                                  \
  X(cuDeviceGetName)                                                                                                   \
  X(cuDeviceGetAttribute)                                                                                              \
  X(cuDeviceTotalMem)                                                                                                  \
  X(cuDeviceCanAccessPeer)                                                                                             \
  X(cuDevicePrimaryCtxRetain)                                                                                          \
  X(cuDevicePrimaryCtxRelease)                                                                                         \
  X(cuDevicePrimaryCtxReset)                                                                                           \
  X(cuCtxGetCurrent)                                                                                                   \
  X(cuCtxSetCurrent)                                                                                                   \
  X(cuCtxPushCurrent)                                                                                                  \
  X(cuCtxPopCurrent)                                                                                                   \
  X(cuCtxEnablePeerAccess)                                                                                             \
  X(cuMemGetInfo)                                                                                                      \
  X(cuMemAlloc)                                                                                                        \
  X(cuMemAllocManaged)                                                                                                 \
  X(cuMemFree)                                                                                                         \
  X(cuMemHostAlloc)                                                                                                    \
  X(cuMemFreeHost)                                                                                                     \
  X(cuMemHostRegister)                                                                                                 \
  X(cuMemHostGetDevicePointer)                                                                                         \
  X(cuMemHostUnregister)                                                                                               \
  X(cuPointerGetAttributes)                                                                                            \
  X(cuMemcpyAsync)                                                                                                     \
  X(cuMemsetD8Async)                                                                                                   \
  X(cuMemsetD16Async)                                                                                                  \
  X(cuMemsetD32Async)                                                                                                  \
  X(cuArray3DCreate)                                                                                                   \
  X(cuArrayDestroy)                                                                                                    \
  X(cuMemcpy3DAsync)                                                                                                   \
  X(cuTexObjectCreate)                                                                                                 \
  X(cuTexObjectDestroy)                                                                                                \
  X(cuStreamCreate)                                                                                                    \
  X(cuStreamDestroy)                                                                                                   \
  X(cuStreamGetCtx)                                                                                                    \
  X(cuStreamQuery)                                                                                                     \
  X(cuStreamSynchronize)                                                                                               \
  X(cuStreamWaitEvent)                                                                                                 \
  X(cuStreamWriteValue32)                                                                                              \
  X(cuEventCreate)                                                                                                     \
  X(cuEventDestroy)                                                                                                    \
  X(cuEventRecord)                                                                                                     \
  X(cuEventQuery)                                                                                                      \
  X(cuEventSynchronize)                                                                                                \
  X(cuModuleLoadDataEx)                                                                                                \
  X(cuModuleUnload)                                                                                                    \
  X(cuModuleGetFunction)                                                                                               \
  X(cuModuleGetGlobal)                                                                                                 \
  X(cuFuncGetAttribute)                                                                                                \
  X(cuFuncSetAttribute)                                                                                                \
  X(cuStreamBeginCapture)                                                                                              \
  X(cuStreamEndCapture)                                                                                                \
  X(cuGraphInstantiateWithFlags)                                                                                       \
  X(cuGraphExecKernelNodeSetParams)                                                                                    \
  X(cuGraphLaunch)                                                                                                     \
  X(cuGraphDestroy)                                                                                                    \
  X(cuGraphExecDestroy)                                                                                                \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                                                                       \
  X(cuLaunchCooperativeKernel)                                                                                         \
  X(cuLaunchKernel)                                                                                                    \
  X(cuLaunchKernelEx)

typedef struct cuda_driver {
#define DECLARE(name) __typeof__(name) *(name);
  CUDA_DRIVER_CALLS(DECLARE)
#undef DECLARE
  /* cuEventElapsedTime's first version: newer headers name a second, which drivers before 12.8 lack. */
  CUresult (*elapsed_time)(float *milliseconds, CUevent start, CUevent end);
  /* cuStreamGetCaptureInfo's second version, for the same reason. */
  CUresult (*capture_info)(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                           const CUgraphNode **last, size_t *count);
  /* cuFuncGetParamInfo, or NULL before CUDA 12.4. */
  CUresult (*parameter_info)(CUfunction function, size_t index, size_t *offset, size_t *bytes);
} cuda_driver;

/* Valid once cuda_driver_load has succeeded. */
extern cuda_driver cuda;

/* Opens the library but does not start it. `version` is the newest CUDA that it runs: 13000 for 13.0. */
peri_status cuda_driver_load(int *version);
/* Whether anyone in the process has opened the driver. */
bool cuda_driver_is_resident(void);

struct backend_device {
  CUcontext context;
  CUdevice handle;
  int max_shared_bytes;
  int multiprocessors;
  int resident_threads;  /* The most that one of those holds. */
  bool shares_unified;   /* The host may touch unified memory while kernels run. */
  bool overlaps_kernels; /* It has programmatic dependent launch. */
  bool quick_doubles;    /* float64 runs at half the speed of float32, and not at a small fraction. */
  struct spin_wait *spin_wait;
  struct cuda_libraries *_Atomic libraries;
  void *dnn;             /* cuDNN's handle, which cudnn.c guards. */
  atomic_bool may_print; /* A module that calls printf has been loaded. */
};

struct backend_stream {
  backend_device *device;
  CUstream handle;
  bool adopted;
};

CUfunction cuda_function_handle(const backend_function *function);

/* Whether the context stays unusable after this result. */
bool cuda_is_fault(CUresult result);
/* Sets the message "cannot <action>: ..." and gives the status for a result other than success. */
peri_status cuda_fail(CUresult result, const char *action) __attribute__((cold));

static inline peri_status cuda_check(CUresult result, const char *action) {
  return result == CUDA_SUCCESS ? PERI_OK : cuda_fail(result, action);
}

/* Makes the device's context current, and returns whether another context had to be pushed aside. A thread that had
 * none keeps this one, as it would with the CUDA runtime, so that its later calls cost only one query. */
static inline bool cuda_enter(const backend_device *device) {
  CUcontext current = NULL;
  cuda.cuCtxGetCurrent(&current);
  if (__builtin_expect(current == device->context, 1)) return false;
  if (current) return cuda.cuCtxPushCurrent(device->context) == CUDA_SUCCESS;
  cuda.cuCtxSetCurrent(device->context);
  return false;
}

/* Undoes cuda_enter, and passes on the result of the call made in between. */
static inline CUresult cuda_leave(bool set_aside, CUresult result) {
  CUcontext ours = NULL;
  if (set_aside) cuda.cuCtxPopCurrent(&ours);
  return result;
}

/* Makes one driver call in the device's context. */
#define CUDA_IN(device, call)                                                                                          \
  __extension__({                                                                                                      \
    const bool set_aside = cuda_enter(device);                                                                         \
    cuda_leave(set_aside, call);                                                                                       \
  })

/* With unified addressing, the driver's addresses and the host's are the same numbers. */
static inline CUdeviceptr cuda_address(const void *pointer) { return (CUdeviceptr)(uintptr_t)pointer; }
static inline void *cuda_pointer(CUdeviceptr address) {
  return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

#endif
