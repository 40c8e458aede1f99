/* Opens the MPI library that goes with the launcher, starts it, and waits for its requests. */
#include "interop/mpi.h"

#include "base/binding.h"
#include "base/error.h"
#include "base/optional.h"

#include <sched.h>
#include <time.h>

mpi_library mpi = {.size = 1};

#define CALL(name)                                                                                                     \
  { "MPI_" #name, &mpi.name }
#define CALLS                                                                                                          \
  CALL(Initialized), CALL(Finalized), CALL(Init_thread), CALL(Finalize), CALL(Comm_dup), CALL(Comm_set_errhandler),    \
      CALL(Comm_rank), CALL(Comm_size), CALL(Bcast), CALL(Reduce), CALL(Allreduce), CALL(Iallreduce),                  \
      CALL(Reduce_scatter_block), CALL(Allgather), CALL(Isend), CALL(Irecv), CALL(Iprobe), CALL(Test), CALL(Wait)

/* Open MPI's handles are the addresses of its variables. */
static peri_status load_open_mpi(void) {
  static const symbol_slot slots[] = {CALLS,
                                      {"ompi_mpi_comm_world", &mpi.is.world},
                                      {"ompi_mpi_errors_are_fatal", &mpi.is.errors_are_fatal},
                                      {"ompi_mpi_byte", &mpi.is.byte},
                                      {"ompi_mpi_int32_t", &mpi.is.types[TRANSFER_INT32]},
                                      {"ompi_mpi_int64_t", &mpi.is.types[TRANSFER_INT64]},
                                      {"ompi_mpi_float", &mpi.is.types[TRANSFER_FLOAT32]},
                                      {"ompi_mpi_double", &mpi.is.types[TRANSFER_FLOAT64]},
                                      {"ompi_mpi_op_sum", &mpi.is.ops[TRANSFER_SUM]},
                                      {"ompi_mpi_op_prod", &mpi.is.ops[TRANSFER_PROD]},
                                      {"ompi_mpi_op_min", &mpi.is.ops[TRANSFER_MIN]},
                                      {"ompi_mpi_op_max", &mpi.is.ops[TRANSFER_MAX]}};
  enum { SLOTS = sizeof slots / sizeof *slots };
  static optional_library library = {.name = "Open MPI",
                                     .package = "the Debian or Ubuntu package openmpi-bin",
                                     .files = {"libmpi.so.40"},
                                     .slots = slots,
                                     .slot_count = SLOTS,
                                     .global = true};
  TRY(optional_load(&library, NULL));
  /* A host program that is linked to Open MPI has its own copies of the variables, which the library then uses. */
  (void)symbols_bind(RTLD_DEFAULT, slots, SLOTS);
  mpi.is.in_place = (void *)1;
  mpi.is.any_source = -1;
  return PERI_OK;
}

static peri_status load_mpich(void) {
  static const symbol_slot slots[] = {CALLS};
  static optional_library library = {.name = "MPICH",
                                     .package = "the Debian or Ubuntu package mpich",
                                     .files = {"libmpich.so.12", "libmpi.so.12"},
                                     .slots = slots,
                                     .slot_count = sizeof slots / sizeof *slots,
                                     .global = true};
  mpi.is = (mpi_constants){.world = 0x44000000,
                           .errors_are_fatal = 0x54000000,
                           .byte = 0x4c00010d,
                           .types = {[TRANSFER_INT32] = 0x4c000439,
                                     [TRANSFER_INT64] = 0x4c00083a,
                                     [TRANSFER_FLOAT32] = 0x4c00040a,
                                     [TRANSFER_FLOAT64] = 0x4c00080b},
                           .ops = {[TRANSFER_MAX] = 0x58000001,
                                   [TRANSFER_MIN] = 0x58000002,
                                   [TRANSFER_SUM] = 0x58000003,
                                   [TRANSFER_PROD] = 0x58000004},
                           .in_place = (void *)-1, // NOLINT(performance-no-int-to-ptr)
                           .no_status = (void *)1,
                           .any_source = -2};
  return optional_load(&library, NULL);
}

peri_status mpi_start(launcher by) {
  enum { THREAD_SERIALIZED = 2 };
  if (by.kind == LAUNCHER_OTHER)
    return FAIL(PERI_UNAVAILABLE, "this job was started by a launcher that Perigee does not know, such as srun; start "
                                  "it with the mpirun of Open MPI or MPICH");
  TRY(by.kind == LAUNCHER_OPEN_MPI ? load_open_mpi() : load_mpich());
  int started = 0;
  int provided = 0;
  int size = 0;
  mpi.Initialized(&started);
  if (!started) mpi.Init_thread(NULL, NULL, THREAD_SERIALIZED, &provided);
  mpi.owned |= !started;
  mpi.Comm_size(mpi.is.world, &size);
  /* A library that cannot talk to the launcher makes each process a job of its own, and does not say so. */
  if (by.size && size != by.size)
    return FAIL(PERI_UNAVAILABLE, "mpirun started %d ranks, but the MPI library sees %d; they must be of one install",
                by.size, size);
  mpi.Comm_dup(mpi.is.world, &mpi.comm);
  mpi.Comm_set_errhandler(mpi.comm, mpi.is.errors_are_fatal);
  mpi.Comm_rank(mpi.comm, &mpi.rank);
  mpi.size = size;
  return PERI_OK;
}

void mpi_wait(mpi_handle *request, void (*meanwhile)(const void *context), const void *context) {
  /* After this long a nap adds little to the wait, and leaves the core to the ranks that still work. */
  static const double BUSY_SECONDS = 0.01;
  static const struct timespec NAP = {.tv_nsec = 50000};
  const double began = perix_now();
  for (int done = 0; mpi.Test(request, &done, mpi.is.no_status), !done;) {
    if (perix_now() - began < BUSY_SECONDS) {
      sched_yield();
      continue;
    }
    if (meanwhile) meanwhile(context);
    nanosleep(&NAP, NULL);
  }
}
