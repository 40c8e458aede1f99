/* Splits a Fourier transform into stages that a back end can do, and lays out the elements for each. */
#include "array/assign.h"
#include "array/op.h"
#include "base/runtime.h"
#include "ops/fft_binding.h"
#include "ops/fft_plans.h"

static const double ZERO[2];

/* What has been computed so far. Its dimensions stay in the caller's order, however they lie in memory. */
typedef struct progress {
  const perix_fft_call *call;
  peri_dtype complex_dtype;
  peri_array value; /* Holds a reference. */
  bool owned;       /* Nothing else sees it, so it may be overwritten. */
} progress;

typedef struct stage {
  fft_kind kind;
  int rank;
  int dims[FFT_MOST_RANK];
} stage;

static void replace(progress *self, const peri_array *value) {
  array_release(&self->value);
  self->value = *value;
  self->owned = true;
}

/* The extent of the input, or of the result, along a dimension that is transformed. */
static int64_t extent_of(const perix_fft_call *call, int dim, bool input) {
  return dim == call->real_dim && input == call->inverse ? call->lengths[dim] / 2 + 1 : call->lengths[dim];
}

/* The dimensions from the slowest in memory to the fastest, with the stage's own first or last. */
static void order_dims(int order[PERI_MAX_RANK], int rank, const stage *next, bool first) {
  unsigned taken = 0;
  for (int i = 0; i < next->rank; i++) {
    order[first ? i : rank - next->rank + i] = next->dims[i];
    taken |= 1U << (unsigned)next->dims[i];
  }
  for (int d = 0, at = first ? next->rank : 0; d < rank; d++)
    if (!(taken & 1U << (unsigned)d)) order[at++] = d;
}

static bool is_dense(const peri_array *array, const int *order) {
  peri_array view = *array;
  for (int d = 0; d < array->_rank; d++) {
    view._shape[d] = array->_shape[order[d]];
    view._strides[d] = array->_strides[order[d]];
  }
  return array_is_contiguous(&view);
}

/* A new array that is dense in that order, with the value's shape but for the stage's dimensions. */
static peri_status create_dense(peri_array *out, const progress *self, const stage *next, const int *order,
                                bool input) {
  peri_array like = self->value;
  for (int i = 0; i < next->rank; i++) like._shape[next->dims[i]] = extent_of(self->call, next->dims[i], input);
  int64_t shape[PERI_MAX_RANK];
  for (int d = 0; d < like._rank; d++) shape[d] = like._shape[order[d]];
  const bool real = next->kind == (input ? FFT_FROM_REAL : FFT_TO_REAL);
  peri_array made = {0};
  TRY(array_create(&made, like._storage->device, PERI_MEMORY_DEVICE,
                   real ? dtype_real(self->complex_dtype) : self->complex_dtype, like._rank, shape));
  *out = made;
  for (int d = 0; d < like._rank; d++) {
    out->_shape[order[d]] = made._shape[d];
    out->_strides[order[d]] = made._strides[d];
  }
  return PERI_OK;
}

/* Whether the back end could take the value's elements where they are, if their order suits it. */
static bool is_usable(const progress *self, const stage *next) {
  const peri_array *value = &self->value;
  for (int i = 0; i < next->rank; i++)
    if (value->_shape[next->dims[i]] != extent_of(self->call, next->dims[i], true)) return false;
  const uint64_t address = (uintptr_t)value->_storage->data + (uint64_t)value->_offset;
  return value->_dtype == (next->kind == FFT_FROM_REAL ? dtype_real(self->complex_dtype) : self->complex_dtype) &&
         value->_storage->kind == PERI_MEMORY_DEVICE && address % (uint64_t)dtype_size(self->complex_dtype) == 0 &&
         (self->owned || next->kind != FFT_TO_REAL);
}

/* Converts, pads and transposes in one copy. */
static peri_status rearrange(progress *self, const stage *next, const int *order) {
  peri_array copy = {0};
  TRY(create_dense(&copy, self, next, order, true));
  peri_array corner = copy;
  for (int d = 0; d < copy._rank; d++) corner._shape[d] = self->value._shape[d];
  peri_array flat = {._storage = copy._storage, ._dtype = copy._dtype, ._rank = 1};
  flat._shape[0] = array_count(&copy);
  flat._strides[0] = dtype_size(copy._dtype);
  peri_status status = array_same_shape(&corner, &copy) ? PERI_OK : array_fill(&flat, ZERO);
  if (!status) status = array_copy(&corner, &self->value);
  if (status)
    array_release(&copy);
  else
    replace(self, &copy);
  return status;
}

/* NumPy ignores the imaginary parts of the terms that are their own mirror images, and cuFFT does not. */
static peri_status make_ends_real(const peri_array *half, int dim, int64_t length) {
  peri_array ends = *half;
  ends._dtype = dtype_real(half->_dtype);
  ends._offset += dtype_size(ends._dtype);
  ends._shape[dim] = length % 2 ? 1 : 2;
  ends._strides[dim] *= length / 2;
  return array_fill(&ends, ZERO);
}

static fft_problem describe(const progress *self, const stage *next, bool interleaved) {
  fft_problem problem = {.outer = 1, .inner = 1, .rank = next->rank, .kind = next->kind, .dtype = self->complex_dtype};
  int64_t batch = array_count(&self->value);
  for (int i = 0; i < next->rank; i++) {
    problem.lengths[i] = self->call->lengths[next->dims[i]];
    batch /= self->value._shape[next->dims[i]];
  }
  *(interleaved ? &problem.inner : &problem.outer) = batch;
  return problem;
}

static peri_status run_stage(progress *self, const stage *next) {
  int order[PERI_MAX_RANK] = {0};
  const int rank = self->value._rank;
  const bool usable = is_usable(self, next);
  order_dims(order, rank, next, true);
  const bool interleaved = usable && next->kind == FFT_COMPLEX && is_dense(&self->value, order);
  if (!interleaved) order_dims(order, rank, next, false);
  if (!usable || !is_dense(&self->value, order)) TRY(rearrange(self, next, order));
  const fft_problem problem = describe(self, next, interleaved);
  if (next->kind == FFT_TO_REAL) TRY(make_ends_real(&self->value, next->dims[0], problem.lengths[0]));
  if (self->owned && next->kind == FFT_COMPLEX)
    return fft_submit(&problem, self->call->inverse, &self->value, &self->value);
  peri_array target = {0};
  TRY(create_dense(&target, self, next, order, false));
  const peri_status status = fft_submit(&problem, self->call->inverse, &self->value, &target);
  if (status)
    array_release(&target);
  else
    replace(self, &target);
  return status;
}

/* A forward real transform comes first, with the last dimensions. An inverse one comes last, and alone: only once the
 * other dimensions are done can any input be given the symmetry that it needs. */
static peri_status run_stages(progress *self) {
  const perix_fft_call *call = self->call;
  const bool real = call->real_dim >= 0;
  int dims[PERI_MAX_RANK];
  int count = 0;
  for (int d = 0; d < self->value._rank; d++)
    if (call->lengths[d] && d != call->real_dim) dims[count++] = d;
  fft_kind kind = real && !call->inverse ? FFT_FROM_REAL : FFT_COMPLEX;
  if (kind == FFT_FROM_REAL) dims[count++] = call->real_dim;
  for (; count > 0; kind = FFT_COMPLEX) {
    stage next = {.kind = kind, .rank = count < FFT_MOST_RANK ? count : FFT_MOST_RANK};
    count -= next.rank;
    for (int i = 0; i < next.rank; i++) next.dims[i] = dims[count + i];
    TRY(run_stage(self, &next));
  }
  return real && call->inverse ? run_stage(self, &(stage){FFT_TO_REAL, 1, {call->real_dim}}) : PERI_OK;
}

/* The transform of no elements is empty, or all padding. */
static peri_status make_zeros(progress *self) {
  const perix_fft_call *call = self->call;
  peri_array like = self->value;
  for (int d = 0; d < like._rank; d++)
    if (call->lengths[d]) like._shape[d] = extent_of(call, d, false);
  const bool real = call->real_dim >= 0 && call->inverse;
  peri_array zeros = {0};
  TRY(array_create(&zeros, like._storage->device, PERI_MEMORY_DEVICE,
                   real ? dtype_real(self->complex_dtype) : self->complex_dtype, like._rank, like._shape));
  replace(self, &zeros);
  return array_fill(&zeros, ZERO);
}

static peri_status check_dtype(peri_dtype dtype, const perix_fft_call *call) {
  if (dtype_class(dtype) == PERIX_STRUCT)
    return FAIL(PERI_INVALID, "expected numbers, got %s; field(name) gives a view of one member", dtype_name(dtype));
  if (dtype_is_complex(dtype) && call->real_dim >= 0 && !call->inverse)
    return FAIL(PERI_INVALID, "expected real numbers, got %s; fft and fftn take complex ones", dtype_name(dtype));
  return PERI_OK;
}

/* Leaves the scale to the caller, and then the order of the elements too. */
static peri_status transform(peri_array *out, const peri_array *array, const perix_fft_call *call) {
  TRY(array_check(array));
  TRY(check_dtype(array->_dtype, call));
  progress self = {.call = call,
                   .complex_dtype = dtype_real(array->_dtype) == PERI_FLOAT64 ? PERI_COMPLEX128 : PERI_COMPLEX64};
  TRY(array_publish(&self.value, array));
  for (int d = 0; d < array->_rank; d++)
    if (call->lengths[d] && extent_of(call, d, true) < array->_shape[d])
      self.value._shape[d] = extent_of(call, d, true);
  peri_status status = array_count(array) ? run_stages(&self) : make_zeros(&self);
  if (!status && call->scale == 1 && !array_is_contiguous(&self.value))
    status = array_clone(out, &self.value, array->_storage->device);
  else if (!status)
    status = array_publish(out, &self.value);
  array_release(&self.value);
  return status;
}

peri_status perix_fft(peri_array *out, const peri_array *array, const perix_fft_call *call) {
  if (call->scale == 1) return LOCKED(transform(out, array, call));
  peri_array unscaled = {0};
  TRY(LOCKED(transform(&unscaled, array, call)));
  /* As an expression, the scaling fuses with whatever uses the result. */
  const perix_scalar scalars[3] = {[1] = {.kind = PERIX_SCALAR_NUMBER, .number = call->scale}};
  const peri_status status = perix_apply(out, OP_multiply, &unscaled, NULL, NULL, scalars);
  peri_array_release(&unscaled);
  return status;
}
