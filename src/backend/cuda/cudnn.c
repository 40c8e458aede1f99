/* Loads cuDNN, chooses an engine for a graph of operations, and runs it. */
#include "backend/cuda/cudnn.h"

#include "backend/cuda/entries.h"
#include "backend/cuda/linalg.h"
#include "backend/cuda/toolkit.h"
#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/heap.h"

#include <math.h>
#include <stdio.h>

/* From cudnn_graph.h: statuses, each type of descriptor with its attributes, and the bits of numerical notes. */
enum { NOT_SUPPORTED = 3000, NO_HOST_MEMORY = 4003, NO_DEVICE_MEMORY = 4004 };
enum { ENGINE = 2, ENGINE_NOTES = 1303 };
enum { CONFIG = 3, CONFIG_ENGINE = 300 };
enum { HEURISTICS = 4, HEURISTICS_MODE = 200, HEURISTICS_GRAPH, HEURISTICS_RESULTS };
enum { PLAN = 5, PLAN_HANDLE = 400, PLAN_CONFIG, PLAN_WORK_BYTES };
enum { GRAPH = 15, GRAPH_HANDLE = 800, GRAPH_OPERATIONS };
enum { PACK = 16, PACK_IDS = 1000, PACK_ADDRESSES, PACK_WORKSPACE = 1003 };
enum { MODE_FALLBACK = 2, MODE_A = 3 };
enum { TENSOR_CORE = 1, NARROWS_INPUTS = 2, NARROWS_SUMS = 4, BY_FFT = 8, NONDETERMINISTIC = 16, BY_WINOGRAD = 32 };
enum { BY_LARGEST_WINOGRAD = 256, MAX_NOTES = 32 };

enum { MAX_CANDIDATES = 256, IMAGE_CHANNELS = 4, WORK_ALIGNMENT = 256 };

static struct {
  size_t (*version)(void);
  size_t (*cuda_version)(void);
  int (*open)(void **handle);
  int (*close)(void *handle);
  int (*set_stream)(void *handle, CUstream stream);
  int (*create)(int type, void **descriptor);
  int (*destroy)(void *descriptor);
  int (*set)(void *descriptor, int name, int type, int64_t count, const void *values);
  int (*get)(void *descriptor, int name, int type, int64_t room, int64_t *count, void *values);
  int (*finalize)(void *descriptor);
  int (*execute)(void *handle, void *plan, void *pack);
} cudnn;

struct dnn_plan {
  backend_device *device; /* NULL once that is closed, and the descriptors with it. */
  dnn_plan *next;
  dnn_problem problem;
  cudnn_graph graph;
  void *chosen, *config;  /* cuDNN's execution plan, which the graph owns, and its engine's configuration. */
  int64_t offsets[SLOTS]; /* Of the vectors that follow the engine's part of the workspace. */
};

/* Guards the list of plans, and the devices' handles, which only one thread may use at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static dnn_plan *plans;

/* libcudnn loads its graph library and cuBLASLt when it first needs them, and aborts if it cannot. So they are loaded
 * here, where a failure is harmless. It also looks for NVRTC by its soname alone. */
static peri_status load(void) {
  static const symbol_slot slots[] = {{"cudnnGetVersion", &cudnn.version},
                                      {"cudnnGetCudartVersion", &cudnn.cuda_version},
                                      {"cudnnCreate", &cudnn.open},
                                      {"cudnnDestroy", &cudnn.close},
                                      {"cudnnSetStream", &cudnn.set_stream},
                                      {"cudnnBackendCreateDescriptor", &cudnn.create},
                                      {"cudnnBackendDestroyDescriptor", &cudnn.destroy},
                                      {"cudnnBackendSetAttribute", &cudnn.set},
                                      {"cudnnBackendGetAttribute", &cudnn.get},
                                      {"cudnnBackendFinalize", &cudnn.finalize},
                                      {"cudnnBackendExecute", &cudnn.execute}};
  static dynlib library = {"cuDNN", "cuDNN 9", {"libcudnn.so.9"}, slots, .slot_count = sizeof slots / sizeof *slots};
  static dynlib graphs = {"cuDNN", "cuDNN 9", .files = {"libcudnn_graph.so.9"}};
  static char blas_file[48];
  static dynlib blas = {"cuBLAS", "libcublas", .files = {blas_file}};
  if (blas.handle) return PERI_OK;
  char folder[PATH_MAX] = "", wheels[2 * PATH_MAX + 48];
  TRY(cuda_toolkit_load(&library));
  dlinfo(library.handle, RTLD_DI_ORIGIN, folder);
  TRY(dynlib_load(&graphs, folder));
  const cuda_compiler *compiler = NULL;
  (void)cuda_compiler_load(&compiler);
  snprintf(blas_file, sizeof blas_file, "libcublasLt.so.%zu", cudnn.cuda_version() / 1000);
  snprintf(wheels, sizeof wheels, "%s/../../cublas/lib:%s/../../cu13/lib", folder, folder);
  return cuda_toolkit_load(&blas) ? dynlib_load(&blas, wheels) : PERI_OK;
}

/* Returns cuDNN's status. The caller destroys `*out` whatever that is, unless it is NULL. */
static int make(void **out, int type, const cudnn_attribute *attributes, size_t count) {
  int code = cudnn.create(type, out);
  for (const cudnn_attribute *each = attributes; !code && each < attributes + count; each++)
    if (each->count) code = cudnn.set(*out, each->name, each->type, each->count, each->values);
  return code ? code : cudnn.finalize(*out);
}

void *cudnn_describe(cudnn_graph *graph, int type, const cudnn_attribute *attributes, size_t count) {
  if (!graph->failure && graph->descriptor_count == CUDNN_MAX_DESCRIPTORS) graph->failure = NOT_SUPPORTED;
  if (graph->failure) return NULL;
  void *made = NULL;
  graph->failure = make(&made, type, attributes, count);
  if (made) graph->descriptors[graph->descriptor_count++] = made;
  return graph->failure ? NULL : made;
}

static void keep_first(cudnn_graph *graph, int count) {
  while (graph->descriptor_count > count) cudnn.destroy(graph->descriptors[--graph->descriptor_count]);
}

/* The notes that rule an engine out. Winograd's method and FFTs lose too many digits of a 16-bit float. */
static unsigned refused_notes(const dnn_problem *problem) {
  unsigned notes = NONDETERMINISTIC | NARROWS_INPUTS | BY_LARGEST_WINOGRAD;
  /* The engine for an image's few channels has this note, but its error is that of one rounding, as a spec checks. It
   * is twice as fast as the next. */
  const bool is_first_layer = problem->kind == DNN_CONVOLVE && problem->tensors[DNN_X].shape[1] <= IMAGE_CHANNELS;
  if (!is_first_layer) notes |= NARROWS_SUMS;
  if (problem->dtype == PERI_FLOAT32 && !problem->tf32) notes |= TENSOR_CORE;
  if (dtype_size(problem->dtype) == 2) notes |= BY_FFT | BY_WINOGRAD;
  return notes;
}

/* All of them, if they cannot be read. */
static unsigned notes_of(void *config) {
  void *engine = NULL;
  int notes[MAX_NOTES];
  int64_t count = 0;
  if (cudnn.create(ENGINE, &engine)) return ~0U;
  const bool failed = cudnn.get(config, CONFIG_ENGINE, AS_DESCRIPTOR, 1, &count, (void *)&engine) ||
                      cudnn.get(engine, ENGINE_NOTES, AS_NUMERICAL_NOTE, MAX_NOTES, &count, notes);
  cudnn.destroy(engine);
  unsigned bits = failed ? ~0U : 0;
  for (int i = 0; !failed && i < count && i < MAX_NOTES; i++) bits |= notes[i] < MAX_NOTES ? 1U << notes[i] : 0;
  return bits;
}

static double work_limit(const dnn_problem *problem) {
  double elements = 0;
  for (const dnn_tensor *each = problem->tensors; each < problem->tensors + DNN_MAX_TENSORS; each++)
    elements += (double)(each->shape[0] * each->shape[1] * each->shape[2] * each->shape[3]);
  return DNN_SPARE_WORK_BYTES + 4 * elements * (double)dtype_size(problem->dtype);
}

/* Running out of memory ends the search, so that the choice does not depend on how much there is. */
static void try_config(dnn_plan *self, void *config, int64_t *work_bytes) {
  cudnn_graph *graph = &self->graph;
  if (notes_of(config) & refused_notes(&self->problem)) return;
  const int before = graph->descriptor_count;
  int64_t count = 0;
  void *plan = DESCRIBE(graph, PLAN, {PLAN_HANDLE, AS_HANDLE, 1, (void *)&self->device->dnn},
                        {PLAN_CONFIG, AS_DESCRIPTOR, 1, (void *)&config});
  if (plan && !cudnn.get(plan, PLAN_WORK_BYTES, AS_INT64, 1, &count, work_bytes) &&
      (double)*work_bytes <= work_limit(&self->problem))
    self->chosen = plan;
  else
    keep_first(graph, before);
  if (graph->failure != NO_HOST_MEMORY && graph->failure != NO_DEVICE_MEMORY) graph->failure = 0;
}

/* Takes the first engine that will do, in the order of one mode of cuDNN's heuristics. */
static void choose(dnn_plan *self, void *operations, int mode, int64_t *work_bytes) {
  cudnn_graph *graph = &self->graph;
  if (graph->failure || self->chosen) return;
  void *heuristics = DESCRIBE(graph, HEURISTICS, {HEURISTICS_GRAPH, AS_DESCRIPTOR, 1, (void *)&operations},
                              {HEURISTICS_MODE, AS_HEURISTICS_MODE, 1, &mode});
  void *configs[MAX_CANDIDATES];
  int64_t count = 0, made = 0;
  if (graph->failure != NO_HOST_MEMORY) graph->failure = 0;
  if (!heuristics || cudnn.get(heuristics, HEURISTICS_RESULTS, AS_DESCRIPTOR, 0, &count, NULL)) return;
  while (made < count && made < MAX_CANDIDATES && !cudnn.create(CONFIG, &configs[made])) made++;
  if (!made || cudnn.get(heuristics, HEURISTICS_RESULTS, AS_DESCRIPTOR, made, &count, (void *)configs)) count = 0;
  for (int i = 0; i < made; i++) {
    const bool is_tried = i < count && !self->chosen && !graph->failure;
    if (is_tried) try_config(self, configs[i], work_bytes);
    if (is_tried && self->chosen)
      self->config = configs[i];
    else
      cudnn.destroy(configs[i]);
  }
}

static void close_plan(dnn_plan *self) {
  const bool set_aside = cuda_enter(self->device);
  keep_first(&self->graph, 0);
  if (self->config) cudnn.destroy(self->config);
  cuda_leave(set_aside, CUDA_SUCCESS);
  self->device = NULL;
}

/* Called under the lock, in the device's context. A failure only leaves nothing chosen, unless memory has run out or
 * the device has faulted. */
static peri_status build(dnn_plan *self, int64_t *work_bytes) {
  backend_device *device = self->device;
  cudnn_graph *graph = &self->graph;
  const peri_status loaded = load();
  if (loaded) return loaded == PERI_OUT_OF_MEMORY ? loaded : PERI_OK;
  void *handle = device->dnn;
  /* The handle's last stream may be gone. */
  graph->failure = handle ? cudnn.set_stream(handle, NULL) : cudnn.open(&handle);
  if (!graph->failure) device->dnn = handle;
  int major = 0;
  cuda.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device->handle);
  if (!cudnn_add_problem(graph, &self->problem, cudnn.version(), major)) return PERI_OK;
  void *operations = DESCRIBE(graph, GRAPH, {GRAPH_HANDLE, AS_HANDLE, 1, (void *)&handle},
                              {GRAPH_OPERATIONS, AS_DESCRIPTOR, graph->operation_count, (void *)graph->operations});
  choose(self, operations, MODE_A, work_bytes);
  choose(self, operations, MODE_FALLBACK, work_bytes);
  if (graph->failure == NO_HOST_MEMORY || graph->failure == NO_DEVICE_MEMORY)
    return FAIL(PERI_OUT_OF_MEMORY, "cuDNN is out of memory");
  /* Planning may fill tables on the null stream, which no stream of ours waits for. */
  return cuda_check(cuda.cuStreamSynchronize(NULL), "plan cuDNN's work");
}

/* Returns the size of the whole workspace. */
static int64_t place_vectors(dnn_plan *self, int64_t bytes) {
  const int64_t *rows = self->problem.tensors[DNN_STATS].shape;
  for (int slot = SLOT_QUERY_LENGTHS; slot < SLOTS && self->problem.kind == DNN_ATTEND_BACKWARD; slot++) {
    self->offsets[slot] = round_up(bytes, WORK_ALIGNMENT);
    bytes = self->offsets[slot] + 4 * rows[0] * (slot == SLOT_ROW_SUMS ? rows[1] * rows[2] : 1);
  }
  return bytes;
}

static peri_status plan_create(backend_device *device, const dnn_problem *problem, dnn_plan **out, size_t *work_bytes) {
  dnn_plan *self = heap_copy(&(dnn_plan){.device = device, .problem = *problem}, sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  int64_t engine_bytes = 0;
  pthread_mutex_lock(&lock);
  const bool set_aside = cuda_enter(device);
  const peri_status status = build(self, &engine_bytes);
  if (!status && self->chosen) {
    *work_bytes = (size_t)place_vectors(self, engine_bytes);
    self->next = plans;
    plans = *out = self;
  } else {
    close_plan(self);
    heap_free(self);
  }
  cuda_leave(set_aside, CUDA_SUCCESS);
  pthread_mutex_unlock(&lock);
  return status;
}

static void plan_destroy(dnn_plan *self) {
  pthread_mutex_lock(&lock);
  if (self->device) close_plan(self);
  dnn_plan **link = &plans;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  pthread_mutex_unlock(&lock);
  heap_free(self);
}

void cuda_dnn_close(backend_device *device) {
  pthread_mutex_lock(&lock);
  for (dnn_plan *each = plans; each; each = each->next)
    if (each->device == device) close_plan(each);
  const bool set_aside = cuda_enter(device);
  if (device->dnn) {
    cudnn.set_stream(device->dnn, NULL);
    cudnn.close(device->dnn);
  }
  cuda_leave(set_aside, CUDA_SUCCESS);
  pthread_mutex_unlock(&lock);
}

/* cuDNN reads the numbers that are passed by value before it returns. */
static int execute(void *handle, const dnn_request *request) {
  const dnn_plan *plan = request->plan;
  const cudnn_graph *graph = &plan->graph;
  float numbers[] = {(float)request->scale, 1, -INFINITY, -INFINITY};
  void *addresses[SLOTS], *pack = NULL;
  for (int i = 0; i < graph->bound_count; i++) {
    const int64_t slot = graph->bound[i] - FIRST_ID;
    addresses[i] = slot < SLOT_SCALE           ? request->tensors[slot]
                   : slot < SLOT_QUERY_LENGTHS ? (char *)&numbers[slot - SLOT_SCALE]
                                               : request->work.data + plan->offsets[slot];
  }
  const cudnn_attribute attributes[] = {{PACK_IDS, AS_INT64, graph->bound_count, graph->bound},
                                        {PACK_ADDRESSES, AS_POINTER, graph->bound_count, (void *)addresses},
                                        {PACK_WORKSPACE, AS_POINTER, 1, (const void *)&request->work.data}};
  int code = make(&pack, PACK, attributes, sizeof attributes / sizeof *attributes);
  if (!code) code = cudnn.execute(handle, plan->chosen, pack);
  if (pack) cudnn.destroy(pack);
  return code;
}

static peri_status run(backend_stream *stream, const void *bytes) {
  const dnn_request *request = bytes;
  const dnn_plan *plan = request->plan;
  for (int i = 0; i < 2 && plan->graph.has_lengths; i++) {
    const int64_t *shape = plan->problem.tensors[DNN_Q + i].shape;
    char *lengths = request->work.data + plan->offsets[SLOT_QUERY_LENGTHS + i];
    TRY(cuda_fill(stream, lengths, (uint32_t)shape[2], sizeof(int32_t), (size_t)shape[0]));
  }
  pthread_mutex_lock(&lock);
  const bool set_aside = cuda_enter(stream->device);
  int code = cudnn.set_stream(stream->device->dnn, stream->handle);
  if (!code) code = execute(stream->device->dnn, request);
  const peri_status status = cuda_library_check("cuDNN", code, NO_DEVICE_MEMORY);
  cuda_leave(set_aside, CUDA_SUCCESS);
  pthread_mutex_unlock(&lock);
  return status;
}

const backend_dnn cuda_dnn = {.plan_create = plan_create, .plan_destroy = plan_destroy, .run = run};
