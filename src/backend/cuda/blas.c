/* GEMM, batched LU and triangular solves by cuBLAS, and the handles that a device keeps for cuBLAS and cuSOLVER. */
#include "backend/cuda/linalg.h"
#include "backend/cuda/toolkit.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/heap.h"

/* From cublas_api.h. */
enum { NO_MEMORY = 3, DEFAULT_ALGORITHM = -1, FULL_PRECISION_REDUCTION = 16, LEFT_SIDE = 0, NON_UNIT = 0 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_TF32 = 77 };

/* The large workspace is what NVIDIA advises for Hopper. It holds partial sums, of which a small GEMM has few. */
enum { LARGE_WORKSPACE = 32 << 20, SMALL_WORKSPACE = 1 << 20, SMALL_GEMM = 1 << 21 };

static struct {
  int (*create)(void **handle);
  int (*destroy)(void *handle);
  int (*set_stream)(void *handle, CUstream stream);
  int (*set_workspace)(void *handle, void *data, size_t bytes);
  int (*set_math_mode)(void *handle, int mode);
  int (*gemm)(void *handle, int a_op, int b_op, int64_t m, int64_t n, int64_t k, const void *alpha, const void *a,
              int a_type, int64_t lda, const void *b, int b_type, int64_t ldb, const void *beta, void *c, int c_type,
              int64_t ldc, int compute, int algorithm);
  int (*gemm_batch)(void *handle, int a_op, int b_op, int64_t m, int64_t n, int64_t k, const void *alpha, const void *a,
                    int a_type, int64_t lda, int64_t a_stride, const void *b, int b_type, int64_t ldb, int64_t b_stride,
                    const void *beta, void *c, int c_type, int64_t ldc, int64_t c_stride, int64_t batch, int compute,
                    int algorithm);
  int (*getrf_batch[LINALG_TYPES])(void *handle, int n, void **a, int ld, int *pivots, int *info, int batch);
  int (*getrs_batch[LINALG_TYPES])(void *handle, int op, int n, int columns, void **a, int lda, const int *pivots,
                                   void **b, int ldb, int *bad_argument, int batch);
  int (*trsm[LINALG_TYPES])(void *handle, int side, int fill, int op, int diagonal, int m, int n, const void *alpha,
                            const void *a, int lda, void *b, int ldb);
  int (*trsm_batch[LINALG_TYPES])(void *handle, int side, int fill, int op, int diagonal, int m, int n,
                                  const void *alpha, void **a, int lda, void **b, int ldb, int batch);
} cublas;

#define EACH_TYPE(table, name) LINALG_SYMBOLS(table, "cublasS" name, "cublasD" name, "cublasC" name, "cublasZ" name)

static peri_status load(void) {
  static const symbol_slot slots[] = {{"cublasCreate_v2", &cublas.create},
                                      {"cublasDestroy_v2", &cublas.destroy},
                                      {"cublasSetStream_v2", &cublas.set_stream},
                                      {"cublasSetWorkspace_v2", &cublas.set_workspace},
                                      {"cublasSetMathMode", &cublas.set_math_mode},
                                      {"cublasGemmEx_64", &cublas.gemm},
                                      {"cublasGemmStridedBatchedEx_64", &cublas.gemm_batch},
                                      EACH_TYPE(cublas.getrf_batch, "getrfBatched"),
                                      EACH_TYPE(cublas.getrs_batch, "getrsBatched"),
                                      EACH_TYPE(cublas.trsm, "trsm_v2"),
                                      EACH_TYPE(cublas.trsm_batch, "trsmBatched")};
  static dynlib library = CUBLAS_LIBRARY(slots);
  return cuda_toolkit_load(&library);
}

int cuda_data_type(peri_dtype dtype) {
  static const int codes[] = {[PERI_FLOAT16] = 2, [PERI_BFLOAT16] = 14, [PERI_FLOAT32] = 0,
                              [PERI_FLOAT64] = 1, [PERI_COMPLEX64] = 4, [PERI_COMPLEX128] = 5};
  return codes[dtype];
}

peri_status cuda_library_check(const char *library, int code, int no_memory) {
  if (code == 0) return PERI_OK;
  if (code == no_memory) return FAIL(PERI_OUT_OF_MEMORY, "%s is out of memory", library);
  const CUresult health = cuda.cuStreamQuery(NULL);
  if (cuda_is_fault(health)) return cuda_fail(health, "call a library");
  return FAIL(PERI_DEVICE_ERROR, "%s failed with status %d", library, code);
}

static peri_status check(int code) { return cuda_library_check("cuBLAS", code, NO_MEMORY); }

peri_status cuda_libraries_enter(backend_device *device, cuda_libraries **out) {
  cuda_libraries *self = device->libraries;
  if (!self) {
    cuda_libraries *made = heap_copy(&(cuda_libraries){.lock = PTHREAD_MUTEX_INITIALIZER}, sizeof *made);
    if (!made) return PERI_OUT_OF_MEMORY;
    if (atomic_compare_exchange_strong(&device->libraries, &self, made))
      self = made;
    else
      heap_free(made);
  }
  pthread_mutex_lock(&self->lock);
  self->set_aside = cuda_enter(device);
  *out = self;
  return PERI_OK;
}

peri_status cuda_libraries_leave(cuda_libraries *self, peri_status status) {
  cuda_leave(self->set_aside, CUDA_SUCCESS);
  pthread_mutex_unlock(&self->lock);
  return status;
}

void cuda_libraries_close(backend_device *device) {
  cuda_libraries *self = NULL;
  if (!device->libraries || cuda_libraries_enter(device, &self)) return;
  cuda_solver_close(self);
  if (self->blas) cublas.destroy(self->blas);
  (void)cuda_libraries_leave(self, PERI_OK);
  heap_free(self);
}

peri_status cuda_blas_open(cuda_libraries *self) {
  if (self->blas) return PERI_OK;
  TRY(load());
  void *handle = NULL;
  TRY(check(cublas.create(&handle)));
  self->blas = handle;
  /* Otherwise cuBLAS may add the partial sums of a 16-bit GEMM in 16 bits. */
  return check(cublas.set_math_mode(handle, FULL_PRECISION_REDUCTION));
}

peri_status cuda_blas_factor(cuda_libraries *self, CUstream stream, const solver_request *f, void **pointers,
                             int *pivots) {
  const int n = (int)f->n;
  TRY(cuda_blas_open(self));
  TRY(check(cublas.set_stream(self->blas, stream)));
  return check(cublas.getrf_batch[linalg_type(f->dtype)](self->blas, n, pointers, n, pivots, f->info, (int)f->batch));
}

peri_status cuda_blas_solve(cuda_libraries *self, CUstream stream, const solver_request *f, void **pointers,
                            int *pivots) {
  const int type = linalg_type(f->dtype);
  const int n = (int)f->n;
  int bad_argument = 0;
  TRY(cuda_blas_factor(self, stream, f, pointers, pivots));
  return check(cublas.getrs_batch[type](self->blas, LIBRARY_PLAIN, n, (int)f->columns, pointers, n, pivots,
                                        pointers + f->batch, n, &bad_argument, (int)f->batch));
}

peri_status cuda_blas_substitute(cuda_libraries *self, CUstream stream, const solver_request *f, void **pointers) {
  const int type = linalg_type(f->dtype);
  const int fill = f->upper ? LIBRARY_UPPER : LIBRARY_LOWER;
  const int n = (int)f->n;
  const void *one = linalg_one(f->dtype);
  TRY(cuda_blas_open(self));
  TRY(check(cublas.set_stream(self->blas, stream)));
  if (!pointers)
    return check(cublas.trsm[type](self->blas, LEFT_SIDE, fill, LIBRARY_PLAIN, NON_UNIT, n, (int)f->columns, one, f->a,
                                   n, f->x, n));
  return check(cublas.trsm_batch[type](self->blas, LEFT_SIDE, fill, LIBRARY_PLAIN, NON_UNIT, n, (int)f->columns, one,
                                       pointers, n, pointers + f->batch, n, (int)f->batch));
}

/* cuBLAS has bfloat16 only from Ampere on. */
static bool has_half_gemm(backend_device *device, peri_dtype dtype) {
  enum { AMPERE = 8 };
  int major = 0;
  if (dtype == PERI_FLOAT16) return true;
  cuda.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device->handle);
  return major >= AMPERE;
}

static peri_status plan_gemm(backend_device *device, gemm_request *p) {
  const double work = (double)p->batch * (double)p->m * (double)p->n * (double)p->k;
  p->work.bytes = work <= SMALL_GEMM ? SMALL_WORKSPACE : LARGE_WORKSPACE;
  cuda_libraries *self = NULL;
  TRY(cuda_libraries_enter(device, &self));
  const peri_status status = cuda_blas_open(self);
  if (!status && (p->bias || p->relu)) cuda_plan_epilogue(self->blas, p);
  return cuda_libraries_leave(self, status);
}

int cuda_compute_type(const gemm_request *p) {
  const peri_dtype real = dtype_real(p->dtype);
  return real == PERI_FLOAT64 ? COMPUTE_64F : real == PERI_FLOAT32 && p->tf32 ? COMPUTE_TF32 : COMPUTE_32F;
}

static peri_status queue_gemm(void *handle, CUstream stream, const gemm_request *p) {
  TRY(check(cublas.set_stream(handle, stream)));
  /* With a workspace from the caller, streams share no memory, and cuBLAS allocates nothing inside a graph. */
  TRY(check(cublas.set_workspace(handle, p->work.data, (size_t)p->work.bytes)));
  const int type = cuda_data_type(p->dtype);
  const int compute = cuda_compute_type(p);
  const int a_op = p->a.transposed ? LIBRARY_TRANSPOSED : LIBRARY_PLAIN;
  const int b_op = p->b.transposed ? LIBRARY_TRANSPOSED : LIBRARY_PLAIN;
  const void *alpha = &p->scale;
  if (p->batch == 1)
    return check(cublas.gemm(handle, a_op, b_op, p->m, p->n, p->k, alpha, p->a.data, type, p->a.ld, p->b.data, type,
                             p->b.ld, linalg_beta(p), p->c.data, type, p->c.ld, compute, DEFAULT_ALGORITHM));
  return check(cublas.gemm_batch(handle, a_op, b_op, p->m, p->n, p->k, alpha, p->a.data, type, p->a.ld,
                                 p->a.batch_stride, p->b.data, type, p->b.ld, p->b.batch_stride, linalg_beta(p),
                                 p->c.data, type, p->c.ld, p->c.batch_stride, p->batch, compute, DEFAULT_ALGORITHM));
}

static peri_status submit_gemm(backend_stream *stream, const void *request) {
  cuda_libraries *self = NULL;
  TRY(cuda_libraries_enter(stream->device, &self));
  const gemm_request *p = request;
  return cuda_libraries_leave(self,
                              (p->bias || p->relu ? cuda_queue_epilogue : queue_gemm)(self->blas, stream->handle, p));
}

const backend_linalg cuda_linalg = {has_half_gemm, plan_gemm, submit_gemm, cuda_plan_solver, cuda_submit_solver};
