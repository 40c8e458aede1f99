/* Runs the steps of a solver call. The libraries are never given NaN or infinity, on which some routines never
 * return. */
#include "ops/linalg/solver_call.h"

#include "base/arithmetic.h"
#include "exec/capture.h"
#include "exec/memcpy.h"
#include "jit/builtin.h"
#include "schedule/assign.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* A thread does two 64-bit divisions to find its position, and this many elements amortise them. */
enum { ELEMENTS_PER_THREAD = 8 };

/* The relative difference allowed between a[i][j] and a[j][i]. Both are far above the dtype's epsilon, because the
 * errors of a computed inverse are too, and because a float64 matrix may have been computed in float32. */
static const double FLOAT32_ASYMMETRY = 1e-3;
static const double FLOAT64_ASYMMETRY = 1e-5;
/* Cancellation can leave noise where an element should be 0. This is how much is allowed for each row of the matrix, in
 * epsilons of its largest element. */
enum { NOISE_PER_ROW = 16 };

typedef uint8_t matrix_error_flags[MATRIX_ERROR_KINDS];
_Static_assert(sizeof(matrix_error_flags) == sizeof(int32_t), "a matrix's flags fill one element of the report");

static peri_status alloc_owned(solver_call *self, peri_array *out, peri_memory kind, peri_dtype dtype, int rank,
                               const int64_t *shape) {
  TRY(array_create(out, self->device, kind, dtype, rank, shape));
  self->owned[self->owned_count++] = out->_storage;
  return PERI_OK;
}

peri_status solver_alloc(solver_call *self, peri_array *out, peri_dtype dtype, int rank, const int64_t *shape) {
  return alloc_owned(self, out, PERI_MEMORY_DEVICE, dtype, rank, shape);
}

peri_status solver_begin(solver_call *self, device *on, peri_dtype dtype, const peri_array *like) {
  TRY(recorder_refuse("check a factorisation"));
  if (dtype_is_inexact(dtype) && dtype_size(dtype) == 2)
    return FAIL(PERI_INVALID, "%s is too coarse to factor in; convert with astype(\"float32\")", dtype_name(dtype));
  self->device = on;
  self->dtype = dtype_float(dtype);
  TRY(array_lay_out(&self->batch, self->dtype, like->_rank, like->_shape));
  const int64_t count = array_count(like) ? matrix_count(like) : 0;
  TRY(solver_alloc(self, &self->info, PERI_INT32, 1, &count));
  TRY(alloc_owned(self, &self->report, PERI_MEMORY_HOST, PERI_INT32, 2, (const int64_t[]){2, count}));
  TRY(access_from_host(access_of(&self->report, true)));
  if (count) memset(array_data(&self->report), 0, (size_t)array_bytes(&self->report));
  return PERI_OK;
}

peri_status solver_end(solver_call *self, peri_status status, peri_array *const *out) {
  for (int i = 0; i < self->result_count && !status; i++) (void)array_publish(out[i], &self->results[i]);
  for (int i = 0; i < self->owned_count; i++) storage_release(self->owned[i]);
  return status;
}

peri_status solver_alloc_matrices(solver_call *self, peri_array *out, peri_dtype dtype, const peri_array *like,
                                  int64_t rows, int64_t columns) {
  if (rows > INT_MAX || columns > INT_MAX) return FAIL(PERI_INVALID, "a matrix's extents must be below 2^31");
  peri_array stored = *like;
  stored._shape[stored._rank - 2] = columns;
  stored._shape[stored._rank - 1] = rows;
  TRY(solver_alloc(self, &stored, dtype, stored._rank, stored._shape));
  *out = matrix_transposed(&stored);
  return PERI_OK;
}

static peri_status copy_in(solver_call *self, peri_array *out, const peri_array *source) {
  TRY(solver_alloc_matrices(self, out, self->dtype, &self->batch, matrix_rows(source), matrix_columns(source)));
  return array_copy(out, source);
}

peri_status solver_load(solver_call *self, peri_array *out, const peri_array *source) {
  TRY(copy_in(self, out, source));
  return solver_screen(self, out, 0, MATRIX_BAD_INPUT);
}

static void write_kernel(strbuf *source, peri_dtype dtype, const char *name, const char *args_type, const char *body) {
  strbuf_printf(source, "#include \"perigee/detail/linalg/screen.cuh\"\nusing namespace perigee::detail;\n\n");
  builtin_open_kernel(source, name, BLOCK_THREADS, 0, "const %s p", args_type);
  strbuf_printf(source, "  %s<%s, %d, %d>(p);\n}\n", body, dtype_table[dtype_real(dtype)].kernel_type,
                dtype_is_complex(dtype) ? 2 : 1, ELEMENTS_PER_THREAD);
}

static void write_screen(strbuf *source, const void *key) {
  write_kernel(source, *(const peri_dtype *)key, "screen_matrices", "ScreenArgs", "screen");
}

static void write_symmetry(strbuf *source, const void *key) {
  write_kernel(source, *(const peri_dtype *)key, "screen_symmetry", "SymmetryArgs", "compare_triangles");
}

peri_status solver_load_symmetric(solver_call *self, peri_array *out, const peri_array *source, bool definite) {
  TRY(copy_in(self, out, source));
  if (array_count(out) == 0) return PERI_OK;
  builtin *kernel = NULL;
  TRY(builtin_get(self->device, "screen_symmetry", &self->dtype, sizeof self->dtype, write_symmetry, &kernel));
  const int64_t n = matrix_rows(out);
  const int64_t matrices = matrix_count(out);
  const double tolerance = dtype_real(self->dtype) == PERI_FLOAT32 ? FLOAT32_ASYMMETRY : FLOAT64_ASYMMETRY;
  const int64_t threads = matrices * n * ceil_div(n, ELEMENTS_PER_THREAD);
  SymmetryArgs args = {.data = array_data(out),
                       .error_flags = {array_data(&self->report)},
                       .count = (u64)threads,
                       .tolerance = tolerance,
                       .noise = fmin(tolerance, NOISE_PER_ROW * (double)n * linalg_epsilon(self->dtype)),
                       .n = (uint32_t)n};
  const launch_shape shape = {{(uint32_t)ceil_div(threads, BLOCK_THREADS), 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  access_span spans[3] = {access_of(out, true), access_of(&self->report, true)};
  if (definite) return builtin_submit(kernel, &shape, &args, sizeof args, spans, 2);

  peri_array largest;
  TRY(solver_alloc(self, &largest, PERI_UINT64, 1, &matrices));
  spans[2] = access_of(&largest, true);
  TRY(fill_flat(spans[2], 0, 1));
  args.largest = (u64 *)array_data(&largest);
  args.measuring = true;
  TRY(builtin_submit(kernel, &shape, &args, sizeof args, spans, 3));
  args.measuring = false;
  return builtin_submit(kernel, &shape, &args, sizeof args, spans, 3);
}

peri_status solver_screen(solver_call *self, const peri_array *matrices, unsigned changes,
                          MatrixError nonfinite_error) {
  const int64_t count = array_count(matrices);
  if (count == 0) return PERI_OK;
  builtin *kernel = NULL;
  TRY(builtin_get(self->device, "screen_matrices", &matrices->_dtype, sizeof(peri_dtype), write_screen, &kernel));
  const access_span spans[] = {access_of(matrices, true), access_of(&self->report, true)};
  ScreenArgs args = {.data = array_data(matrices),
                     .error_flags = {array_data(&self->report)},
                     .count = (u64)count,
                     .rows = (uint32_t)matrix_rows(matrices),
                     .columns = (uint32_t)matrix_columns(matrices),
                     .changes = changes,
                     .nonfinite_error = nonfinite_error};
  const int64_t per_block = (int64_t)BLOCK_THREADS * ELEMENTS_PER_THREAD;
  const launch_shape shape = {{(uint32_t)ceil_div(count, per_block), 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  return builtin_submit(kernel, &shape, &args, sizeof args, spans, nonfinite_error == MATRIX_NO_ERROR ? 1 : 2);
}

peri_status solver_plan(solver_call *self, solver_request *request) {
  device *on = self->device;
  request->dtype = self->dtype;
  request->batch = array_count(&self->info);
  if (request->batch == 0) return PERI_OK;
  TRY(device_check(on));
  TRY(device_report(on, on->backend->linalg->plan_solver(on->handle, request)));
  self->dtype = request->dtype;
  return PERI_OK;
}

peri_status solver_submit(solver_call *self, const char *name, solver_request *request,
                          const peri_array *const arrays[4]) {
  if (request->batch == 0) return PERI_OK;
  char **const addresses[] = {&request->a, &request->x, &request->y, &request->values};
  access_span spans[6] = {access_of(&self->info, true)};
  int count = 1;
  for (int i = 0; i < 4; i++) {
    if (!arrays[i]) continue;
    *addresses[i] = array_data(arrays[i]);
    spans[count++] = access_of(arrays[i], true);
  }
  request->info = (int32_t *)array_data(&self->info);
  const command call = {COMMAND_CALL, true, name, NULL,
                        .call = {self->device->backend->linalg->submit_solver, request, sizeof *request}};
  return command_submit_call(&call, self->device, &request->work, spans, count);
}

peri_status solver_add_result(solver_call *self, const peri_array *view) {
  peri_array *result = &self->results[self->result_count++];
  const peri_dtype inexact = dtype_is_complex(view->_dtype) ? self->batch._dtype : dtype_real(self->batch._dtype);
  const peri_dtype dtype = dtype_is_inexact(view->_dtype) ? inexact : view->_dtype;
  if (view->_dtype == dtype && array_is_contiguous(view) && array_bytes(view) == view->_storage->bytes) {
    TRY(array_lay_out(result, view->_dtype, view->_rank, view->_shape));
    result->_storage = view->_storage;
    return PERI_OK;
  }
  TRY(solver_alloc(self, result, dtype, view->_rank, view->_shape));
  return array_copy(result, view);
}

peri_status solver_add_vector_result(solver_call *self, const peri_array *column) {
  peri_array vector = *column;
  matrix_squeeze(&vector, vector._rank - 1);
  return solver_add_result(self, &vector);
}

static peri_status fail_matrix(const solver_call *self, int64_t index, const char *problem) {
  const int rank = self->batch._rank - 2;
  if (matrix_count(&self->batch) == 1) return FAIL(PERI_INVALID, "the matrix %s", problem);
  int64_t position[PERI_MAX_RANK];
  for (int d = rank - 1; d >= 0; index /= self->batch._shape[d--]) position[d] = index % self->batch._shape[d] + 1;
  return FAIL(PERI_INVALID, "matrix %s of the batch %s", format_shape(rank, position).chars, problem);
}

static const char *asymmetry_message(const solver_call *self) {
  if (dtype_is_complex(self->dtype))
    return "is not Hermitian; (a + a:transpose(-1, -2):conj()) / 2 is the nearest one that is";
  return "is not symmetric; (a + a:transpose(-1, -2)) / 2 is the nearest one that is";
}

peri_status solver_check_results(solver_call *self, const char *problem) {
  const int64_t count = array_count(&self->info);
  if (count == 0) return PERI_OK;
  const access_span whole = access_of(&self->report, true);
  const access_span second_half = {whole.storage, whole.end / 2, whole.end, true};
  if (!self->info_is_flagged) TRY(copy_flat(second_half, access_of(&self->info, false)));
  TRY(access_from_host(whole));
  matrix_error_flags *error_flags = (matrix_error_flags *)array_data(&self->report);
  const int32_t *info = (const int32_t *)array_data(&self->report) + count;
  for (int64_t i = 0; i < count; i++) {
    if (error_flags[i][MATRIX_BAD_INPUT]) return fail_matrix(self, i, "holds NaN or infinity");
    if (error_flags[i][MATRIX_ASYMMETRIC]) return fail_matrix(self, i, asymmetry_message(self));
  }
  for (int64_t i = 0; i < count; i++) {
    self->solver_failed = info[i] || error_flags[i][MATRIX_BAD_RESULT];
    if (self->solver_failed) return fail_matrix(self, i, problem);
    if (error_flags[i][MATRIX_OVERFLOW]) return fail_matrix(self, i, "has no result in this dtype: a value overflowed");
  }
  return PERI_OK;
}
