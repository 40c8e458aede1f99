/* Fills new arrays with values that depend only on their position: sequences and random numbers. */
#include "array/layout.h"
#include "base/runtime.h"
#include "kernel/builtin.h"
#include "ops/binding.h"

#include <string.h>
#include <sys/random.h>
#include <unistd.h>

/* The generators of detail/generate.cuh. */
typedef enum generator { INTEGERS, NUMBERS, UNIFORM } generator;

static const struct {
  const char *kernel;
  const char *type;
} generators[] = {{"sequence", "Integers"}, {"sequence", "Numbers"}, {"uniform", "Uniform"}};

typedef struct generate_key {
  generator source;
  peri_dtype dtype;
} generate_key;

typedef struct generate_parameters {
  void *data;
  int64_t count;
  uint64_t words[3];
} generate_parameters;

static void write_source(text *source, const void *key) {
  const generate_key *self = key;
  text_printf(source,
              "#include \"perigee/detail/generate.cuh\"\nusing namespace perigee::detail;\n\n"
              "extern \"C\" __global__ void __launch_bounds__(%d) %s(const GenerateParameters p) {\n"
              "  generate<%s, %s>(p);\n}\n",
              BLOCK_THREADS, generators[self->source].kernel, generators[self->source].type,
              dtype_table[self->dtype].kernel_type);
}

static peri_status generate(const peri_array *array, generator source, const void *state, size_t state_bytes) {
  TRY(array_check(array));
  const perix_dtype_class kind = dtype_class(array->_dtype);
  if (kind == PERIX_STRUCT || kind == PERIX_BOOLEAN || (source == UNIFORM && kind != PERIX_FLOAT))
    return FAIL(PERI_INVALID, "expected a %s dtype, got %s", source == UNIFORM ? "float" : "numeric",
                dtype_name(array->_dtype));
  const access_span span = access_of(array, true);
  if (span.begin == span.end) return PERI_OK;
  const generate_key key = {source, array->_dtype};
  builtin *kernel = NULL;
  TRY(builtin_get(array->_storage->device, generators[source].kernel, &key, sizeof key, write_source, &kernel));
  TRY(access_prepare(&span, 1));
  generate_parameters parameters = {.data = array_data(array), .count = array_count(array)};
  memcpy(parameters.words, state, state_bytes);
  const int64_t tile_bytes = (int64_t)BLOCK_THREADS * PACK_BYTES;
  const launch_shape shape = {
      {(uint32_t)((span.end - span.begin + tile_bytes - 1) / tile_bytes), 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  return builtin_launch(kernel, &shape, &parameters, &span, 1);
}

peri_status perix_count_integers(const peri_array *array, int64_t first, int64_t step) {
  const int64_t state[] = {first, step};
  return LOCKED(generate(array, INTEGERS, state, sizeof state));
}

peri_status perix_count_numbers(const peri_array *array, double first, double step, double last) {
  const double state[] = {first, step, last};
  return LOCKED(generate(array, NUMBERS, state, sizeof state));
}

peri_status perix_uniform(const peri_array *array, uint64_t seed, uint64_t draw) {
  const uint64_t state[] = {seed, draw};
  return LOCKED(generate(array, UNIFORM, state, sizeof state));
}

uint64_t perix_entropy(void) {
  uint64_t seed = 0;
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
  return (uint64_t)(perix_now() * 1e9) ^ (uint64_t)getpid() << 48U;
}
