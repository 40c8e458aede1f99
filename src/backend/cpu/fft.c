/* FFTs on the CPU, by the row-column method: one pass for each dimension. A pass gathers each line along its dimension
 * into double precision, transforms it with KISS FFT, and scatters it back. KISS FFT is mixed-radix Cooley-Tukey, and
 * kernels/cpu/kiss.cc adds Bluestein's algorithm for lengths with a prime factor above 5. */
#include "backend/fft.h"

#include "backend/cpu/kissfft.h"
#include "backend/cpu/stream.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/thread_pool.h"

/* A pass of fewer elements than this ends before another thread could wake, so it runs on one. */
enum { MIN_SHARED_ELEMENTS = 1 << 14 };

typedef struct complex_double {
  double real;
  double imaginary;
} complex_double;

/* The transforms along one dimension. */
typedef struct pass {
  kiss_line *line;
  fft_kind kind;
  int64_t length;
  int64_t stride; /* The stride along a line, which is the product of the later extents. */
  int64_t lines;
  int parts;
  int64_t part_elements; /* Each part's share of the work area. */
} pass;

struct fft_plan {
  bool wide;
  int pass_count;
  pass passes[FFT_MAX_RANK]; /* From the last dimension to the first. */
};

typedef struct pass_run {
  fft_request request;
  const pass *pass;
} pass_run;

static inline double load(const void *data, bool wide, int64_t at) {
  return wide ? ((const double *)data)[at] : ((const float *)data)[at];
}

static inline void store(void *data, bool wide, int64_t at, double value) {
  if (wide)
    ((double *)data)[at] = value;
  else
    ((float *)data)[at] = (float)value;
}

/* How many elements a line has in the source, or in the target. */
static int64_t stored_length(const pass *self, bool source) {
  return self->kind == (source ? FFT_TO_REAL : FFT_FROM_REAL) ? self->length / 2 + 1 : self->length;
}

static int64_t line_start(const pass *self, int64_t line, int64_t count) {
  return line / self->stride * count * self->stride + line % self->stride;
}

/* An inverse transform is done as a forward one, with the input and the output conjugated. Half a spectrum is completed
 * by Hermitian symmetry. */
static void gather(const pass_run *self, int64_t line, complex_double *out) {
  const pass *along = self->pass;
  const void *source = self->request.source;
  const bool wide = self->request.plan->wide;
  const double sign = self->request.inverse ? -1 : 1;
  const int64_t count = stored_length(along, true);
  for (int64_t k = 0, at = line_start(along, line, count); k < count; k++, at += along->stride)
    out[k] = along->kind == FFT_FROM_REAL
                 ? (complex_double){load(source, wide, at), 0}
                 : (complex_double){load(source, wide, 2 * at), sign * load(source, wide, 2 * at + 1)};
  for (int64_t k = count; k < along->length; k++)
    out[k] = (complex_double){out[along->length - k].real, -out[along->length - k].imaginary};
}

static void scatter(const pass_run *self, int64_t line, const complex_double *values) {
  const pass *along = self->pass;
  void *target = self->request.target;
  const bool wide = self->request.plan->wide;
  const int64_t count = stored_length(along, false);
  for (int64_t k = 0, at = line_start(along, line, count); k < count; k++, at += along->stride) {
    if (along->kind == FFT_TO_REAL) {
      store(target, wide, at, values[k].real);
      continue;
    }
    store(target, wide, 2 * at, values[k].real);
    /* Negating would turn an imaginary part of 0 into -0, which subtracting does not. */
    store(target, wide, 2 * at + 1, self->request.inverse ? 0 - values[k].imaginary : values[k].imaginary);
  }
}

static void run_part(void *context, int part) {
  const pass_run *self = context;
  const pass *along = self->pass;
  complex_double *before = (complex_double *)self->request.work.data + part * along->part_elements;
  complex_double *after = before + along->length;
  for (int64_t line = along->lines * part / along->parts; line < along->lines * (part + 1) / along->parts; line++) {
    gather(self, line, before);
    kiss->transform(along->line, before, after, after + along->length);
    /* The DC and Nyquist terms of a real line are real, but Bluestein's algorithm leaves rounding errors in them. */
    if (along->kind == FFT_FROM_REAL)
      after[0].imaginary = after[along->length % 2 ? 0 : along->length / 2].imaginary = 0;
    scatter(self, line, after);
  }
}

static void run_passes(const void *request) {
  pass_run self = {.request = *(const fft_request *)request};
  const fft_plan *plan = self.request.plan;
  for (self.pass = plan->passes; self.pass < plan->passes + plan->pass_count; self.pass++) {
    if (self.pass->parts > 1)
      thread_pool_run(self.pass->parts, run_part, &self);
    else
      run_part(&self, 0);
    self.request.source = self.request.target;
  }
}

static peri_status run(backend_stream *stream, const void *request) {
  return cpu_stream_call(stream, run_passes, request, sizeof(fft_request));
}

static void plan_destroy(fft_plan *self) {
  for (int i = 0; i < self->pass_count; i++) kiss->destroy(self->passes[i].line);
  heap_free(self);
}

static pass make_pass(const fft_problem *problem, int64_t dim, int64_t stride) {
  pass self = {.kind = dim == problem->rank - 1 ? problem->kind : FFT_COMPLEX,
               .length = problem->lengths[dim],
               .stride = stride,
               .lines = problem->outer * stride,
               .parts = 1};
  for (int d = 0; d < dim; d++) self.lines *= problem->lengths[d];
  if (self.lines * self.length >= MIN_SHARED_ELEMENTS)
    self.parts = self.lines < thread_pool_size() ? (int)self.lines : thread_pool_size();
  return self;
}

static peri_status plan_create(backend_device *device, const fft_problem *problem, fft_plan **out, size_t *work_bytes) {
  (void)device;
  fft_plan *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  self->wide = problem->dtype == PERI_COMPLEX128;
  *work_bytes = 0;
  for (int64_t dim = problem->rank - 1, stride = problem->inner; dim >= 0; dim--) {
    pass *next = &self->passes[self->pass_count++];
    *next = make_pass(problem, dim, stride);
    size_t extra_elements = 0;
    next->line = kiss->create((size_t)next->length, &extra_elements);
    if (!next->line) {
      plan_destroy(self);
      return FAIL(PERI_OUT_OF_MEMORY, "the host has no memory to plan a transform of length %lld",
                  (long long)problem->lengths[dim]);
    }
    next->part_elements = 2 * next->length + (int64_t)extra_elements;
    const size_t bytes = (size_t)(next->parts * next->part_elements) * sizeof(complex_double);
    if (bytes > *work_bytes) *work_bytes = bytes;
    stride *= stored_length(next, false);
  }
  *out = self;
  return PERI_OK;
}

const backend_fft cpu_fft = {kissfft_build, kissfft_load, plan_create, plan_destroy, run};
