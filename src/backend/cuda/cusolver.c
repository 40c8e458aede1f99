/* Loads cuSOLVER, and creates a device's handle for it. */
#include "backend/cuda/cusolver.h"

#include "backend/cuda/toolkit.h"
#include "base/error.h"
#include "base/heap.h"

enum { NO_MEMORY = 2 }; /* From cusolver_common.h. */

cusolver_calls cusolver;

#define WITH_BUFFER_SIZE(member, name)                                                                                 \
  {"cusolverDn" name, &cusolver.member}, { "cusolverDn" name "_bufferSize", &cusolver.member##_buffer_size }
#define TYPED(member, real, complex)                                                                                   \
  LINALG_SYMBOLS(cusolver.member, "cusolverDnS" real, "cusolverDnD" real, "cusolverDnC" complex, "cusolverDnZ" complex)
#define TYPED_WITH_BUFFER_SIZE(member, real, complex)                                                                  \
  TYPED(member, real, complex), TYPED(member##_buffer_size, real "_bufferSize", complex "_bufferSize")

static const symbol_slot slots[] = {{"cusolverDnCreate", &cusolver.create},
                                    {"cusolverDnDestroy", &cusolver.destroy},
                                    {"cusolverDnSetStream", &cusolver.set_stream},
                                    {"cusolverDnCreateParams", &cusolver.create_params},
                                    {"cusolverDnDestroyParams", &cusolver.destroy_params},
                                    {"cusolverDnCreateGesvdjInfo", &cusolver.create_jacobi},
                                    {"cusolverDnDestroyGesvdjInfo", &cusolver.destroy_jacobi},
                                    {"cusolverDnXgetrs", &cusolver.getrs},
                                    WITH_BUFFER_SIZE(getrf, "Xgetrf"),
                                    WITH_BUFFER_SIZE(potrf, "Xpotrf"),
                                    WITH_BUFFER_SIZE(geqrf, "Xgeqrf"),
                                    WITH_BUFFER_SIZE(syevd, "Xsyevd"),
                                    WITH_BUFFER_SIZE(gesvd, "Xgesvd"),
                                    WITH_BUFFER_SIZE(gesvdp, "Xgesvdp"),
                                    TYPED(potrf_batch, "potrfBatched", "potrfBatched"),
                                    TYPED_WITH_BUFFER_SIZE(lu, "getrf", "getrf"),
                                    TYPED_WITH_BUFFER_SIZE(orgqr, "orgqr", "ungqr"),
                                    TYPED_WITH_BUFFER_SIZE(gesvdj, "gesvdj", "gesvdj"),
                                    TYPED_WITH_BUFFER_SIZE(gesvdj_batch, "gesvdjBatched", "gesvdjBatched")};

static dynlib library = {.name = "cuSOLVER",
                         .package = "the CUDA toolkit's package libcusolver",
                         .files = {"libcusolver.so.12", "libcusolver.so.11"},
                         .slots = slots,
                         .slot_count = sizeof slots / sizeof *slots};

static void bind_newer(void) {
  static const symbol_slot newer[] = {WITH_BUFFER_SIZE(syev_batch, "XsyevBatched"), WITH_BUFFER_SIZE(geev, "Xgeev")};
  (void)symbols_bind(library.handle, newer, sizeof newer / sizeof *newer);
}

peri_status cuda_solver_check(int code) { return cuda_library_check("cuSOLVER", code, NO_MEMORY); }

static peri_status create_once(int (*create)(void **), void **handle) {
  void *made = *handle;
  if (!made) TRY(cuda_solver_check(create(&made)));
  *handle = made;
  return PERI_OK;
}

peri_status cuda_solver_open(cuda_libraries *self) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (self->solver_done) return PERI_OK;
  TRY(cuda_toolkit_load(&library));
  pthread_once(&once, bind_newer);
  TRY(create_once(cusolver.create, &self->solver));
  TRY(create_once(cusolver.create_params, &self->params));
  TRY(create_once(cusolver.create_jacobi, &self->jacobi_params));
  return cuda_check(cuda.cuEventCreate(&self->solver_done, CU_EVENT_DISABLE_TIMING), "create an event");
}

void cuda_solver_free_host(cuda_libraries *self) {
  if (!self->host_work) return;
  /* Each solver call waits for its own results, so this blocks only if another thread's call is running. */
  cuda.cuEventSynchronize(self->solver_done);
  heap_free(self->host_work);
  self->host_work = NULL;
}

void cuda_solver_close(cuda_libraries *self) {
  cuda_solver_free_host(self);
  if (self->solver_done) cuda.cuEventDestroy(self->solver_done);
  if (self->jacobi_params) cusolver.destroy_jacobi(self->jacobi_params);
  if (self->params) cusolver.destroy_params(self->params);
  if (self->solver) cusolver.destroy(self->solver);
}
