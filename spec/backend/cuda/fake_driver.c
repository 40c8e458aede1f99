/* A stand-in for libcuda.so.1, so that the CUDA back end's own logic can be tested with no GPU.
 *
 * It shows two cards whose driver order is the reverse of their bus order. Memory is the host's, copies happen at once,
 * and kernels do nothing, except that one named "crash" faults the context, one named "slow" takes a while, and
 * `tally(long long *sum, long long term)` adds. A graph keeps its own copy of the work that it has captured.
 *
 * FAKE_DRIVER gives the driver's version, as 12000, and FAKE_CARD and FAKE_OTHER_CARD the compute capabilities, as 61.
 * FAKE_WSL makes it behave as under WSL2: the host cannot share unified memory, and registered memory has another
 * address on the device, which the host cannot use. A kernel faults there if its parameters hold the host's address.
 * FAKE_PARAMETER_GROWTH is added to the size that it reports for each parameter of a kernel.
 * With FAKE_ANSWERS, a kernel that is given a pinned word to answer in writes 2 there, so that the host goes on. */
#include <cuda.h>

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_PARAMETERS = 256, MAX_RANGES = 1024, HOST_ADDRESS_BITS = 48 };
enum { CARDS = 2, STACK_DEPTH = 8, PLAIN_SHARED_BYTES = 48 * 1024, MAX_SHARED_BYTES = 227 * 1024 };

static const size_t MEMORY_BYTES = (size_t)8 << 30;
static const double SLOW_SECONDS = 0.05;

struct CUctx_st {
  CUresult fault;
  double busy_until;
};

struct CUmod_st {
  CUcontext context;
  char *cubin; /* NULL for another kind of image. */
};

struct CUfunc_st {
  bool crashes;
  bool slow;
  bool tallies;
  int shared_limit;
  int parameter_bytes[MAX_PARAMETERS];
};

struct CUgraphNode_st {
  CUgraphNode next;
  CUfunction function; /* NULL for a copy or a fill, which has a `width`. */
  void *arguments[MAX_PARAMETERS];
  CUdeviceptr to, from;
  size_t width, count;
};

/* It is its own executable, and is freed when both have been destroyed. */
struct CUgraph_st {
  CUcontext context;
  CUgraphNode first, last;
  int references;
};

struct CUarray_st {
  CUcontext context;
  CUDA_ARRAY3D_DESCRIPTOR shape;
  size_t row_bytes, rows, layers;
  void *texels;
};

/* The registered memory under FAKE_WSL. A range's number, from 1, is the top bits of its address on the device. */
static struct range { CUdeviceptr start, end; } ranges[MAX_RANGES];

/* From cuMemHostAlloc. */
static struct range pinned[MAX_RANGES];

static struct CUctx_st contexts[CARDS];
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int top;
static _Thread_local CUgraph capturing;

/* For the specs to read. */
int fake_calls; /* Of those that need a context or ask about a pointer. */
int fake_allocations;
int fake_largest; /* Bytes in one allocation, if a spec sets it. */
int fake_early_launches;
int fake_graph_launches;
int fake_resets;
uint64_t fake_first_parameter; /* The first 8 bytes of the last launch's parameters. */
int fake_synchronizes;
int fake_texture_parts; /* The texture objects and CUDA arrays that exist. */
char fake_texture[128]; /* What the last texture object was made of. */
void *fake_texels;      /* Its memory. */

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static bool is_wsl(void) { return setting("FAKE_WSL", 0); }

static CUdeviceptr on_host(CUdeviceptr address) { return address & ((1ULL << HOST_ADDRESS_BITS) - 1); }

/* The number of the range that overlaps these bytes, or 0. */
static CUdeviceptr range_over(CUdeviceptr start, size_t bytes) {
  for (int i = 0; i < MAX_RANGES; i++)
    if (start < ranges[i].end && start + bytes > ranges[i].start) return i + 1;
  return 0;
}

/* Ranges that touch on the host do not touch on the device. */
static bool is_mapped(CUdeviceptr address, size_t bytes) {
  const CUdeviceptr number = address >> HOST_ADDRESS_BITS;
  return !number || (number == range_over(on_host(address), 1) && on_host(address) + bytes <= ranges[number - 1].end);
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
  if (bytes > (fake_largest ? (size_t)fake_largest : MEMORY_BYTES) || posix_memalign(out, 256, bytes))
    return CUDA_ERROR_OUT_OF_MEMORY;
  /* The host then reads the same from a kernel's results on every run. */
  if (setting("FAKE_ANSWERS", 0)) memset(*(void **)out, 0, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **out, size_t bytes, unsigned flags) {
  const CUresult result = allocate(out, bytes);
  struct range *range = pinned;
  while (range->end && range < pinned + MAX_RANGES - 1) range++;
  if (!result) *range = (struct range){(CUdeviceptr)*out, (CUdeviceptr)*out + bytes};
  return result;
}

CUresult cuMemFreeHost(void *data) {
  for (struct range *range = pinned; range < pinned + MAX_RANGES; range++)
    if (range->start == (CUdeviceptr)data) *range = (struct range){0};
  free(data);
  return state();
}

static CUresult capture(struct CUgraphNode_st work) {
  CUgraphNode node = memcpy(malloc(sizeof work), &work, sizeof work);
  *(capturing->last ? &capturing->last->next : &capturing->first) = node;
  capturing->last = node;
  return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr target, unsigned pattern, size_t width, size_t count, CUstream stream) {
  if (capturing) return capture((struct CUgraphNode_st){.to = target, .from = pattern, .width = width, .count = count});
  if (!is_mapped(target, width * count) || range_over(target, 1)) return CUDA_ERROR_INVALID_VALUE;
  for (size_t i = 0; i < count; i++) memcpy((char *)on_host(target) + i * width, &pattern, width);
  return state_of(stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (capturing) return capture((struct CUgraphNode_st){.to = to, .from = from, .count = bytes});
  if (!is_mapped(to, bytes) || !is_mapped(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
  memcpy((void *)on_host(to), (void *)on_host(from), bytes);
  return state_of(stream);
}

CUresult cuArray3DCreate(CUarray *out, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  if (!shape->Width || (shape->Depth && !shape->Height) || shape->NumChannels == 3) return CUDA_ERROR_INVALID_VALUE;
  const CUarray_format format = shape->Format;
  /* The unsigned formats count from 1 and the signed from 8, and each is twice as wide as the last. */
  const size_t bytes = format == CU_AD_FORMAT_FLOAT  ? 4
                       : format == CU_AD_FORMAT_HALF ? 2
                                                     : 1 << (format - (format < 8 ? 1 : 8));
  struct CUarray_st made = {stack[top], *shape, shape->Width * shape->NumChannels * bytes, shape->Height ?: 1,
                            shape->Depth ?: 1};
  const CUresult result = allocate(&made.texels, made.row_bytes * made.rows * made.layers);
  if (!result) *out = memcpy(malloc(sizeof made), &made, sizeof made), fake_texture_parts++;
  return result;
}

CUresult cuArrayDestroy(CUarray array) {
  const CUresult result = state_of(array->context);
  fake_texture_parts -= array->context == stack[top];
  return free(array->texels), free(array), result;
}

/* Only from the device's memory, with no gaps, to the whole of an array. */
CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *copy, CUstream stream) {
  const CUarray to = copy->dstArray;
  if (copy->srcMemoryType != CU_MEMORYTYPE_DEVICE || copy->dstMemoryType != CU_MEMORYTYPE_ARRAY ||
      copy->WidthInBytes != to->row_bytes || copy->srcPitch != to->row_bytes || copy->Height != to->rows ||
      copy->srcHeight != to->rows || copy->Depth != to->layers)
    return CUDA_ERROR_INVALID_VALUE;
  memcpy(to->texels, (void *)copy->srcDevice, to->row_bytes * to->rows * to->layers);
  return state_of(to->context) ? state_of(to->context) : state_of(stream);
}

/* The object is its context. */
CUresult cuTexObjectCreate(CUtexObject *out, const CUDA_RESOURCE_DESC *from, const CUDA_TEXTURE_DESC *how,
                           const CUDA_RESOURCE_VIEW_DESC *view) {
  if (state()) return state();
  const CUarray array = from->resType == CU_RESOURCE_TYPE_ARRAY ? from->res.array.hArray : NULL;
  const int length =
      array ? sprintf(fake_texture, "array %zux%zux%zu format %d*%u", array->shape.Width, array->shape.Height,
                      array->shape.Depth, array->shape.Format, array->shape.NumChannels)
            : sprintf(fake_texture, "linear %zu format %d*%u", from->res.linear.sizeInBytes, from->res.linear.format,
                      from->res.linear.numChannels);
  sprintf(fake_texture + length, " address %d%d%d filter %d flags %u", how->addressMode[0], how->addressMode[1],
          how->addressMode[2], how->filterMode, how->flags);
  fake_texels = array ? array->texels : (void *)from->res.linear.devPtr;
  return *out = (CUtexObject)stack[top], fake_texture_parts++, CUDA_SUCCESS;
}

CUresult cuTexObjectDestroy(CUtexObject object) {
  fake_texture_parts -= (CUcontext)object == stack[top];
  return state_of((CUcontext)object);
}

CUresult cuMemHostRegister(void *data, size_t bytes, unsigned flags) {
  if (!is_wsl()) return state();
  if (range_over((CUdeviceptr)data, bytes)) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  for (struct range *range = ranges; range < ranges + MAX_RANGES; range++)
    if (!range->end) return *range = (struct range){(CUdeviceptr)data, (CUdeviceptr)data + bytes}, state();
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostUnregister(void *data) {
  const CUdeviceptr number = range_over((CUdeviceptr)data, 1);
  if (number) ranges[number - 1] = (struct range){0};
  return state();
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *out, void *data, unsigned flags) {
  *out = (CUdeviceptr)data | range_over((CUdeviceptr)data, 1) << HOST_ADDRESS_BITS;
  return state();
}

CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute which, CUdevice card) {
  const int capability = card ? setting("FAKE_OTHER_CARD", 90) : setting("FAKE_CARD", 80);
  switch (which) {
  case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: *out = CARDS - card; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *out = capability / 10; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *out = capability % 10; break;
  case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
  case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
  case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: *out = !is_wsl(); break;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *out = 4; break;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    *out = capability < 70 ? PLAIN_SHARED_BYTES : MAX_SHARED_BYTES;
    break;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *out = INT32_MAX; break;
  default: *out = 1024;
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *out, const void *image, unsigned count, CUjit_option *options, void **values) {
  *out = calloc(1, sizeof **out);
  (*out)->context = stack[top];
  const Elf64_Ehdr *elf = image;
  if (memcmp(image, ELFMAG, SELFMAG) == 0) {
    const size_t bytes = elf->e_shoff + elf->e_shnum * sizeof(Elf64_Shdr);
    (*out)->cubin = memcpy(malloc(bytes), image, bytes);
  }
  return state();
}

CUresult cuModuleUnload(CUmodule module) {
  const CUresult result = state_of(module->context);
  free(module->cubin);
  free(module);
  return result;
}

/* A kernel's section .nv.info.NAME is a list of records in words of 16 bits, with one record for each parameter. */
static void measure_parameters(const char *cubin, const char *name, CUfunction out) {
  enum { SIZED_RECORD = 0x04, PARAMETER_RECORD = 0x1704 };
  const Elf64_Ehdr *elf = (const void *)cubin;
  const Elf64_Shdr *sections = (const void *)(cubin + elf->e_shoff);
  for (const Elf64_Shdr *section = sections; section < sections + elf->e_shnum; section++) {
    const char *title = cubin + sections[elf->e_shstrndx].sh_offset + section->sh_name;
    if (strncmp(title, ".nv.info.", 9) != 0 || strcmp(title + 9, name) != 0) continue;
    const uint16_t *word = (const void *)(cubin + section->sh_offset), *end = word + section->sh_size / 2;
    for (; word < end; word += 2 + ((*word & 0xff) == SIZED_RECORD ? word[1] / 2 : 0))
      if (*word == PARAMETER_RECORD && word[4] < MAX_PARAMETERS) out->parameter_bytes[word[4]] = word[7] >> 2;
  }
}

static void answer(CUdeviceptr address) {
  for (struct range *range = pinned; range < pinned + MAX_RANGES; range++)
    if (address >= range->start && address < range->end && address % 8 == 0 && *(uint64_t *)address == UINT64_MAX)
      *(uint64_t *)address = 2;
}

/* False if a kernel would fault. */
static bool use_parameters(CUfunction function, void **arguments) {
  for (int i = 0; i < MAX_PARAMETERS; i++)
    for (int at = 0; at + 8 <= function->parameter_bytes[i]; at += 8) {
      uint64_t word = 0;
      memcpy(&word, (char *)arguments[i] + at, sizeof word);
      if (i == 0 && at == 0) fake_first_parameter = word;
      if (range_over(word, 1)) return false;
      if (setting("FAKE_ANSWERS", 0)) answer(word);
    }
  return true;
}

CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name) {
  *out = malloc(sizeof **out);
  **out = (struct CUfunc_st){strstr(name, "crash") != NULL, strstr(name, "slow") != NULL, strstr(name, "tally") != NULL,
                             PLAIN_SHARED_BYTES};
  if (module->cubin) measure_parameters(module->cubin, name, *out);
  return state_of(module->context);
}

CUresult cuFuncGetAttribute(int *out, CUfunction_attribute which, CUfunction function) {
  *out = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) *out = function->shared_limit;
  return state();
}

/* Perigee does not use the offset. */
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *bytes) {
  if (index >= MAX_PARAMETERS || !function->parameter_bytes[index]) return CUDA_ERROR_INVALID_VALUE;
  *offset = 0;
  *bytes = (size_t)(function->parameter_bytes[index] + setting("FAKE_PARAMETER_GROWTH", 0));
  return state();
}

static CUresult set_arguments(CUgraphNode node, void **arguments) {
  for (int i = 0; i < MAX_PARAMETERS && node->function->parameter_bytes[i]; i++) {
    const size_t bytes = (size_t)node->function->parameter_bytes[i];
    node->arguments[i] = memcpy(realloc(node->arguments[i], bytes), arguments[i], bytes);
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **arguments, void **extra) {
  if (state_of(stream)) return state_of(stream);
  if (shared > (unsigned)function->shared_limit) return CUDA_ERROR_INVALID_VALUE;
  if (capturing)
    return capture((struct CUgraphNode_st){.function = function}), set_arguments(capturing->last, arguments);
  if (function->tallies) **(long long **)arguments[0] += *(long long *)arguments[1];
  if (function->crashes || !use_parameters(function, arguments)) stack[top]->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (function->slow) stack[top]->busy_until = now() + SLOW_SECONDS;
  return CUDA_SUCCESS;
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                   unsigned bz, unsigned shared, CUstream stream, void **arguments) {
  return cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, arguments, NULL);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out, CUfunction function, int threads, size_t shared) {
  *out = 1024 / threads;
  return state();
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction function, void **arguments, void **extra) {
  fake_early_launches++;
  return cuLaunchKernel(function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ,
                        c->sharedMemBytes, c->hStream, arguments, extra);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  capturing = calloc(1, sizeof *capturing);
  *capturing = (struct CUgraph_st){stack[top], .references = 1};
  return state_of(stream);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *out) {
  return *out = capturing, capturing = NULL, state_of(stream);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **last, size_t *count) {
  return *last = &capturing->last, *count = 1, state_of(stream);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long flags) {
  return graph->references++, *out = (CUgraphExec)graph, state_of(graph->context);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch) {
  return launch->func == node->function ? set_arguments(node, launch->kernelParams) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  CUresult result = state_of(((CUgraph)graph)->context);
  fake_graph_launches++;
  for (CUgraphNode node = ((CUgraph)graph)->first; node && !result; node = node->next)
    result = node->function ? cuLaunchKernel(node->function, 1, 1, 1, 1, 1, 1, 0, stream, node->arguments, NULL)
             : node->width  ? fill(node->to, (unsigned)node->from, node->width, node->count, stream)
                            : cuMemcpyAsync(node->to, node->from, node->count, stream);
  return result;
}

CUresult cuGraphDestroy(CUgraph graph) {
  const CUresult result = state_of(graph->context);
  if (--graph->references) return result;
  for (CUgraphNode node = graph->first, next = NULL; node; node = next) {
    next = node->next;
    for (int i = 0; i < MAX_PARAMETERS; i++) free(node->arguments[i]);
    free(node);
  }
  return free(graph), result;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) { return cuGraphDestroy((CUgraph)graph); }

/* Behind a kernel that is still running, the value never arrives. */
CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t value, unsigned flags) {
  if (query(stream) == CUDA_SUCCESS) *(cuuint32_t *)to = value;
  return state_of(stream);
}

// clang-format off
CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *out) { return *out = setting("FAKE_DRIVER", CUDA_VERSION), 0; }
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
CUresult cuMemFree(CUdeviceptr data) { return free((void *)data), state(); }
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **out, CUdeviceptr at) {
  return fake_calls++, 0;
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
CUresult cuEventCreate(CUevent *out, unsigned flags) { return *out = (CUevent)stack[top], state(); }
CUresult cuEventDestroy(CUevent event) { return state_of(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return state_of(event) ? state_of(event) : state_of(stream); }
CUresult cuEventQuery(CUevent event) { return query(event); }
CUresult cuEventSynchronize(CUevent event) { return synchronize(event); }
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *out, CUevent start, CUevent end) { return *out = 0, state_of(end); }
CUresult cuModuleGetGlobal(CUdeviceptr *out, size_t *bytes, CUmodule m, const char *name) { return CUDA_ERROR_NOT_FOUND; }
CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute which, int x) { return f->shared_limit = x, state(); }
// clang-format on
