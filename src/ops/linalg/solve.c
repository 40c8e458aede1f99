/* solve and inv, by the library's LU decomposition with partial pivoting.
 *
 * The system is equilibrated first: its rows and columns are scaled by powers of two. A few extra right-hand sides, the
 * probes, are solved along with the user's, and their solutions give an estimate of the condition number.
 * detail/linalg/equilibrate.cuh has the kernel that does both. */
#include "base/arithmetic.h"
#include "base/runtime.h"
#include "jit/builtin.h"
#include "ops/linalg/binding.h"
#include "ops/linalg/solver_call.h"
#include "schedule/assign.h"

#include <limits.h>
#include <math.h>

/* With this many probes, the estimate is below a quarter of the true condition number about once in 10,000 times. */
enum { PROBES = 8 };
/* Up to this many elements, it is faster to run all the equilibration steps in one block than to launch a grid for
 * each. ONE_CORE_ELEMENTS is the limit on the CPU back end. */
enum { ONE_BLOCK_THREADS = 1024, ONE_BLOCK_ELEMENTS = 1 << 14, ONE_CORE_ELEMENTS = 1 << 16 };
enum { ELEMENTS_PER_THREAD = 8, MAX_THREADS_PER_LINE = 32, HOST_ELEMENTS_PER_THREAD = 16 };

typedef struct linear_system {
  solver_call *solver;
  peri_array factors, x, result, tables;
  EquilibrateArgs args;
} linear_system;

static void write_source(strbuf *source, const void *key) {
  const peri_dtype dtype = *(const peri_dtype *)key;
  strbuf_printf(source, "#include \"perigee/detail/linalg/equilibrate.cuh\"\nusing namespace perigee::detail;\n\n");
  builtin_open_kernel(source, "equilibrate_systems", ONE_BLOCK_THREADS, 0, "const EquilibrateArgs p");
  strbuf_printf(source, "  equilibrate<%s, %d>(p);\n}\n", dtype_table[dtype_real(dtype)].kernel_type,
                dtype_is_complex(dtype) ? 2 : 1);
}

/* Roughly how many threads a step has work for. The kernel has a grid-stride loop, so this need not be exact. */
static int64_t threads_for(const EquilibrateArgs *p, uint32_t step) {
  const int64_t n = p->n;
  const int64_t matrices = (int64_t)p->matrices;
  if (step == STEP_CLEAR || step == STEP_SCORE) return matrices * n;
  if (step == STEP_FINISH) return matrices * n * (ceil_div(p->rhs_count, ELEMENTS_PER_THREAD) + 1);
  if (step >= STEP_SCALE_MATRIX) return matrices * (n + p->rhs_count) * p->threads_per_column;
  return matrices * n * (p->threads_per_row + 2 * p->threads_per_column);
}

static peri_status launch(linear_system *self, uint32_t first, uint32_t last) {
  solver_call *solver = self->solver;
  builtin *kernel = NULL;
  TRY(builtin_get(solver->device, "equilibrate_systems", &solver->dtype, sizeof solver->dtype, write_source, &kernel));
  self->args.first_step = first;
  self->args.last_step = last;
  const int64_t blocks = linalg_min(ceil_div(threads_for(&self->args, first), BLOCK_THREADS), INT_MAX);
  /* On the CPU back end a barrier costs a context switch for each thread, so there the block has one thread. */
  const launch_shape one_block = {{1, 1, 1}, {solver->device->backend->is_host ? 1 : ONE_BLOCK_THREADS, 1, 1}, 0};
  const launch_shape grid = {{(uint32_t)blocks, 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  const access_span spans[] = {access_of(&self->factors, true), access_of(&self->x, true),
                               access_of(&self->tables, true),  access_of(&solver->report, true),
                               access_of(&self->result, true),  access_of(&solver->info, false)};
  return builtin_submit(kernel, first < last ? &one_block : &grid, &self->args, sizeof self->args, spans,
                        first == STEP_FINISH ? 6 : 4);
}

static peri_status equilibrate(linear_system *self) {
  const int64_t elements = array_count(&self->factors) + array_count(&self->x);
  if (elements <= (self->solver->device->backend->is_host ? ONE_CORE_ELEMENTS : ONE_BLOCK_ELEMENTS))
    return launch(self, STEP_CLEAR, STEP_SCALE_RHS);
  for (uint32_t step = STEP_CLEAR; step <= STEP_SCALE_RHS; step++) TRY(launch(self, step, step));
  return PERI_OK;
}

/* The reciprocal of the condition number at which a matrix of order n counts as singular. After rounding, a
 * rank-deficient matrix has a condition number of about 1 / epsilon or more. A large matrix gets a wider margin,
 * because elimination makes its elements, and so their errors, grow with about the square root of n. */
static float roundoff_for(peri_dtype dtype, int64_t n) {
  enum { SMALL_ORDER = 8, LARGE_ORDER = 1024 };
  const double growth = (double)linalg_min(n, SMALL_ORDER) * fmax(1, (double)n / LARGE_ORDER);
  return (float)(sqrt(2 * growth) * linalg_epsilon(dtype));
}

/* Allocates the system's arrays, except for `result`, which exists already, and fills in the kernel's arguments. */
static peri_status allocate_system(linear_system *self, int64_t n, int64_t rhs_count, int64_t probes, bool inverse) {
  solver_call *solver = self->solver;
  /* This must cover the parts of the table that System lists in equilibrate.cuh. */
  const int64_t table_length = 7 * n + 2 * rhs_count + 4;
  const int64_t matrices = matrix_count(&solver->batch);
  TRY(solver_alloc_matrices(solver, &self->factors, solver->dtype, &solver->batch, n, n));
  TRY(solver_alloc_matrices(solver, &self->x, solver->dtype, &solver->batch, n, rhs_count + probes));
  TRY(solver_alloc(solver, &self->tables, PERI_INT32, 2, (const int64_t[]){matrices, table_length}));
  const bool is_host = solver->device->backend->is_host;
  const int64_t line_threads = linalg_min(ceil_div(n, ELEMENTS_PER_THREAD), MAX_THREADS_PER_LINE);
  self->args =
      (EquilibrateArgs){.a = array_data(&self->factors),
                        .x = array_data(&self->x),
                        .result = array_data(&self->result),
                        .tables = (i32 *)array_data(&self->tables),
                        .info = (const i32 *)array_data(&solver->info),
                        .error_flags = {array_data(&solver->report)},
                        .matrices = (u64)matrices,
                        .table_length = (u64)table_length,
                        .n = (uint32_t)n,
                        .rhs_count = (uint32_t)rhs_count,
                        .probes = (uint32_t)probes,
                        .width = (uint32_t)matrix_columns(&self->result),
                        .threads_per_row = (uint32_t)(is_host ? ceil_div(n, HOST_ELEMENTS_PER_THREAD) : line_threads),
                        .threads_per_column = (uint32_t)(is_host ? 1 : line_threads),
                        .inverse = inverse,
                        .roundoff = roundoff_for(solver->dtype, n)};
  return PERI_OK;
}

/* The part of `x` that holds the right-hand sides, in the result's shape. */
static peri_array rhs_view(const linear_system *self) {
  const int64_t size = dtype_size(self->x._dtype);
  const int64_t column = self->args.n * size;
  peri_array view = self->result;
  view._storage = self->x._storage;
  view._strides[view._rank - 2] = size;
  view._strides[view._rank - 1] = column;
  int64_t step = column * (self->args.matrices == 1 ? matrix_columns(&view) : matrix_columns(&self->x));
  for (int d = view._rank - 3; d >= 0; step *= view._shape[d--]) view._strides[d] = step;
  return view;
}

/* If `b` is NULL, this finds the inverse. */
static peri_status solve_into(linear_system *self, const peri_array *a, const peri_array *b) {
  solver_call *solver = self->solver;
  const int64_t n = matrix_rows(a);
  const int64_t rhs_count = array_count(&self->result) / n / matrix_count(&solver->batch);
  const int64_t probes = linalg_min(n, PROBES);
  if (rhs_count > INT_MAX - PROBES)
    return FAIL(PERI_INVALID, "there may be at most %d right-hand sides", INT_MAX - PROBES);
  solver_request request = {.kind = SOLVER_LU_SOLVE, .m = n, .n = n, .columns = rhs_count + probes};
  TRY(solver_plan(solver, &request));
  TRY(allocate_system(self, n, rhs_count, probes, !b));
  TRY(array_copy(&self->factors, a));
  const peri_array given = rhs_view(self);
  if (b) TRY(array_copy(&given, b));
  TRY(equilibrate(self));
  TRY(solver_submit(solver, b ? "solve" : "inv", &request, SOLVER_ARRAYS(&self->factors, &self->x)));
  TRY(launch(self, STEP_FINISH, STEP_FINISH));
  solver->info_is_flagged = true;
  return solver_check_results(
      solver, dtype_real(solver->dtype) == PERI_FLOAT32
                  ? "is singular to the precision of float32; svd shows its rank, and in float64 it may "
                    "have an inverse"
                  : "is singular to the precision of float64; svd shows its rank");
}

static peri_status solve(solver_call *solver, const peri_array *a, const peri_array *b) {
  peri_array rhs;
  peri_array whole = {0};
  TRY(matrix_check_system(&rhs, &whole, a, b ? b : a));
  /* A single matrix is decomposed only once, and the right-hand sides of the whole batch are solved together. */
  const bool once = matrix_count(a) == 1;
  TRY(solver_begin(solver, a->_storage->device, dtype_promote(a->_dtype, rhs._dtype), once ? a : &whole));
  linear_system system = {.solver = solver};
  whole._shape[whole._rank - 1] = matrix_columns(&rhs);
  TRY(solver_alloc(solver, &system.result, solver->dtype, whole._rank, whole._shape));
  if (array_count(&whole) > 0) TRY(solve_into(&system, a, b ? &rhs : NULL));
  return b && b->_rank == 1 ? solver_add_vector_result(solver, &system.result)
                            : solver_add_result(solver, &system.result);
}

peri_status perix_solve(peri_array *out, const peri_array *a, const peri_array *b) {
  solver_call solver = {0};
  return LOCKED(solver_end(&solver, solve(&solver, a, b), &out));
}
