/* Loads OpenBLAS, and makes sure that it can always map its buffers: if it cannot, it retries for ever or ends the
 * process.
 *
 * No other BLAS will do, because the reference one's error handler, xerbla, ends the process where OpenBLAS's
 * returns. */
#include "backend/cpu/openblas.h"

#include "backend/cpu/call.h"
#include "backend/cpu/machine.h"
#include "base/dynlib.h"
#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The address space that OpenBLAS needs, as measured on x86-64. Each of its threads, and each concurrent call, maps a
 * buffer that is never unmapped. */
enum { LIBRARY_MIB = 48, BUFFER_MIB = 129, STACK_MIB = 8 };
/* OpenBLAS spreads an axpy of more than 10,000 elements over all its threads. */
enum { SHARED_LENGTH = 1 << 14 };

openblas_calls blas;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t call_ended = PTHREAD_COND_INITIALIZER;
static int calls;

/* This fails where OpenBLAS's own mmap would: under `ulimit -v` or `-d`, or with overcommit turned off. */
static bool has_address_space(int mebibytes) {
  const size_t bytes = (size_t)mebibytes << 20;
  void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

/* How many threads OpenBLAS will use, counting the caller's. */
static int thread_count(void) {
  static const char *const names[] = {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const char *value = getenv(names[i]);
    const long asked = value ? strtol(value, NULL, 10) : 0;
    if (asked > 0) return (int)linalg_min(asked, machine_cores());
  }
  return machine_cores();
}

/* Makes OpenBLAS map its buffers now, while the address space is known to be free. The axpy starts all its threads, and
 * the potrf maps the buffer for calls. */
static void claim_buffers(void) {
  static float terms[2][SHARED_LENGTH];
  blas.saxpy(INT(SHARED_LENGTH), linalg_one(PERI_FLOAT32), terms[0], INT(1), terms[1], INT(1));
  blas.potrf[linalg_type(PERI_FLOAT32)]("L", INT(1), &(float){1}, INT(1), INT(0), 1);
}

#define EACH_TYPE(name) LINALG_SYMBOLS(blas.name, "s" #name "_", "d" #name "_", "c" #name "_", "z" #name "_")
#define EACH_WIDTH(table, narrow, wide)                                                                                \
  {narrow, &blas.table[0]}, { wide, &blas.table[1] }

static peri_status open_library(void) {
  static const symbol_slot slots[] = {{"saxpy_", &blas.saxpy},
                                      EACH_TYPE(gemm),
                                      EACH_TYPE(gesv),
                                      EACH_TYPE(getrf2),
                                      EACH_TYPE(trsm),
                                      EACH_TYPE(potrf),
                                      EACH_TYPE(geqrf),
                                      LINALG_SYMBOLS(blas.orgqr, "sorgqr_", "dorgqr_", "cungqr_", "zungqr_"),
                                      EACH_WIDTH(syevd, "ssyevd_", "dsyevd_"),
                                      EACH_WIDTH(heevd, "cheevd_", "zheevd_"),
                                      EACH_WIDTH(geev, "sgeev_", "dgeev_"),
                                      EACH_WIDTH(complex_geev, "cgeev_", "zgeev_"),
                                      EACH_WIDTH(gesdd, "sgesdd_", "dgesdd_"),
                                      EACH_WIDTH(complex_gesdd, "cgesdd_", "zgesdd_"),
                                      EACH_WIDTH(gesvd, "sgesvd_", "dgesvd_"),
                                      EACH_WIDTH(complex_gesvd, "cgesvd_", "zgesvd_")};
  static dynlib library = {.name = "OpenBLAS",
                           .package = "the Debian or Ubuntu package libopenblas0",
                           .files = {"libopenblas.so.0"},
                           .slots = slots,
                           .slot_count = sizeof slots / sizeof *slots};
  const int threads = thread_count();
  const int needed = LIBRARY_MIB + threads * (BUFFER_MIB + STACK_MIB);
  if (!has_address_space(needed))
    return FAIL(PERI_OUT_OF_MEMORY,
                "out of memory: the host cannot give OpenBLAS the %d MiB of address space that it takes with "
                "OPENBLAS_NUM_THREADS=%d; raise the process's limit, or use fewer threads",
                needed, threads);
  TRY(dynlib_load(&library, NULL));
  claim_buffers();
  cpu_calls_guard_fork();
  return PERI_OK;
}

peri_status openblas_load(void) {
  static _Atomic bool loaded;
  if (loaded) return PERI_OK;
  pthread_mutex_lock(&lock);
  const peri_status status = loaded ? PERI_OK : open_library();
  loaded = status == PERI_OK;
  pthread_mutex_unlock(&lock);
  return status;
}

void openblas_enter(void) {
  pthread_mutex_lock(&lock);
  /* Only one call's buffer is known to exist, and the calls that are running may not have mapped theirs yet. */
  while (calls > 0 && !has_address_space(calls * BUFFER_MIB)) pthread_cond_wait(&call_ended, &lock);
  calls++;
  pthread_mutex_unlock(&lock);
}

void openblas_leave(void) {
  pthread_mutex_lock(&lock);
  calls--;
  pthread_mutex_unlock(&lock);
  pthread_cond_signal(&call_ended);
}
