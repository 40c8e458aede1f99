/* Fourier transforms on cuFFT. Its few declarations are repeated here, so that the build does not need its headers. */
#include "backend/fft.h"

#include "backend/cuda/driver.h"
#include "backend/cuda/entries.h"
#include "backend/cuda/toolkit.h"
#include "base/error.h"
#include "base/heap.h"

#include <pthread.h>

enum { CUFFT_ALLOC_FAILED = 2, CUFFT_INVALID_SIZE = 8 };
enum { CUFFT_FORWARD = -1, CUFFT_INVERSE = 1 };
enum { CUFFT_C2C = 0x29, CUFFT_R2C = 0x2a, CUFFT_C2R = 0x2c, CUFFT_Z2Z = 0x69, CUFFT_D2Z = 0x6a, CUFFT_Z2D = 0x6c };

static struct {
  int (*create)(int *plan);
  int (*destroy)(int plan);
  int (*set_auto_allocation)(int plan, int on);
  int (*make_plan)(int plan, int rank, long long *lengths, long long *source_shape, long long source_stride,
                   long long source_distance, long long *target_shape, long long target_stride,
                   long long target_distance, int type, long long batch, size_t *work_bytes);
  int (*set_stream)(int plan, CUstream stream);
  int (*set_work_area)(int plan, void *work);
  int (*execute)(int plan, void *source, void *target, int direction);
} cufft;

static const symbol_slot slots[] = {
    {"cufftCreate", &cufft.create},
    {"cufftDestroy", &cufft.destroy},
    {"cufftSetAutoAllocation", &cufft.set_auto_allocation},
    {"cufftMakePlanMany64", &cufft.make_plan},
    {"cufftSetStream", &cufft.set_stream},
    {"cufftSetWorkArea", &cufft.set_work_area},
    {"cufftXtExec", &cufft.execute},
};

static dynlib library = {.name = "cuFFT",
                         .package = "the CUDA toolkit's package libcufft",
                         .files = {"libcufft.so.12", "libcufft.so.11"},
                         .slots = slots,
                         .slot_count = sizeof slots / sizeof *slots};

struct fft_plan {
  backend_device *device; /* NULL once that is closed, and `handle` with it. */
  int handle;
  fft_plan *next;
};

/* Guards the list of plans. It is also held from setting a plan's stream and work area until its kernels are queued. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static fft_plan *plans;

/* Called in the device's context. cuFFT does not tell a fault from other failures, so the driver is asked. */
static peri_status check(int result, const char *action) {
  if (result == 0) return PERI_OK;
  const CUresult state = cuda.cuStreamQuery(NULL);
  if (cuda_is_fault(state)) return cuda_fail(state, action);
  if (result == CUFFT_ALLOC_FAILED) return FAIL(PERI_OUT_OF_MEMORY, "cannot %s: cuFFT is out of memory", action);
  if (result == CUFFT_INVALID_SIZE) return FAIL(PERI_INVALID, "cannot %s: cuFFT does not take this size", action);
  return FAIL(PERI_DEVICE_ERROR, "cannot %s: cuFFT gave the cufftResult %d", action, result);
}

static int make_plan_many(int handle, const fft_problem *problem, size_t *work_bytes) {
  static const int types[][2] = {[FFT_COMPLEX] = {CUFFT_C2C, CUFFT_Z2Z},
                                 [FFT_FROM_REAL] = {CUFFT_R2C, CUFFT_D2Z},
                                 [FFT_TO_REAL] = {CUFFT_C2R, CUFFT_Z2D}};
  long long lengths[FFT_MAX_RANK];
  for (int d = 0; d < FFT_MAX_RANK; d++) lengths[d] = problem->lengths[d];
  /* Without a shape (inembed), cuFFT ignores the strides and assumes that the transforms are contiguous. */
  long long *shape = problem->inner > 1 ? lengths : NULL;
  return cufft.make_plan(handle, (int)problem->rank, lengths, shape, problem->inner, 1, shape, problem->inner, 1,
                         types[problem->kind][problem->dtype == PERI_COMPLEX128], problem->outer * problem->inner,
                         work_bytes);
}

static peri_status make_handle(int *handle, const fft_problem *problem, size_t *work_bytes) {
  static const char action[] = "plan the transform";
  TRY(check(cufft.create(handle), action));
  peri_status status = check(cufft.set_auto_allocation(*handle, 0), action);
  if (!status) status = check(make_plan_many(*handle, problem, work_bytes), action);
  /* Planning may fill tables on the null stream, which no stream of ours waits for. */
  if (!status) status = cuda_check(cuda.cuStreamSynchronize(NULL), action);
  if (status) cufft.destroy(*handle);
  return status;
}

static peri_status plan_create(backend_device *device, const fft_problem *problem, fft_plan **out, size_t *work_bytes) {
  TRY(cuda_toolkit_load(&library));
  fft_plan *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  const bool set_aside = cuda_enter(device);
  const peri_status status = make_handle(&self->handle, problem, work_bytes);
  cuda_leave(set_aside, CUDA_SUCCESS);
  if (status) {
    heap_free(self);
    return status;
  }
  pthread_mutex_lock(&lock);
  self->device = device;
  self->next = plans;
  plans = *out = self;
  pthread_mutex_unlock(&lock);
  return PERI_OK;
}

static void close_handle(fft_plan *self) {
  const bool set_aside = cuda_enter(self->device);
  cufft.set_stream(self->handle, NULL); /* Its last stream may be gone. */
  cufft.destroy(self->handle);
  cuda_leave(set_aside, CUDA_SUCCESS);
  self->device = NULL;
}

static void plan_destroy(fft_plan *self) {
  pthread_mutex_lock(&lock);
  if (self->device) close_handle(self);
  fft_plan **link = &plans;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  pthread_mutex_unlock(&lock);
  heap_free(self);
}

void cuda_fft_close(const backend_device *device) {
  pthread_mutex_lock(&lock);
  for (fft_plan *each = plans; each; each = each->next)
    if (each->device == device) close_handle(each);
  pthread_mutex_unlock(&lock);
}

static peri_status run(backend_stream *stream, const void *bytes) {
  const fft_request *request = bytes;
  const int handle = request->plan->handle;
  const bool set_aside = cuda_enter(stream->device);
  pthread_mutex_lock(&lock);
  int result = cufft.set_stream(handle, stream->handle);
  if (!result && request->work.data) result = cufft.set_work_area(handle, request->work.data);
  if (!result)
    result = cufft.execute(handle, request->source, request->target, request->inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
  pthread_mutex_unlock(&lock);
  const peri_status status = check(result, "run the transform");
  cuda_leave(set_aside, CUDA_SUCCESS);
  return status;
}

const backend_fft cuda_fft = {.plan_create = plan_create, .plan_destroy = plan_destroy, .run = run};
