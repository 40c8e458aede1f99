/* Launches the kernels that turn the packed results of getrf and geev into those that users get. */
#include "base/arithmetic.h"
#include "jit/builtin.h"
#include "ops/linalg/solver_call.h"

static const char *const NAMES[] = {
    [UNPACK_PERMUTATION] = "permutation", [UNPACK_DETERMINANT] = "determinant", [UNPACK_EIGENPAIRS] = "eigenpairs"};

typedef struct unpack_key {
  solver_unpacking which;
  peri_dtype dtype;
} unpack_key;

static void write_source(strbuf *source, const void *given) {
  const unpack_key *key = given;
  strbuf_printf(source, "#include \"perigee/detail/linalg/unpack.cuh\"\nusing namespace perigee::detail;\n\n");
  builtin_open_kernel(source, "unpack_factors", BLOCK_THREADS, 0, "const UnpackArgs p");
  strbuf_printf(source, "  const u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x;\n");
  strbuf_printf(source, "  if (index < p.count) unpack_%s<%s, %d>(p, index);\n}\n", NAMES[key->which],
                dtype_table[dtype_real(key->dtype)].kernel_type, dtype_is_complex(key->dtype) ? 2 : 1);
}

peri_status solver_unpack(solver_call *self, solver_unpacking which, const peri_array *const arrays[4], int64_t count) {
  if (count == 0) return PERI_OK;
  /* A permutation reads no floats, so one kernel serves every dtype. */
  const unpack_key key = {which, which == UNPACK_PERMUTATION ? PERI_FLOAT32 : self->dtype};
  builtin *kernel = NULL;
  TRY(builtin_get(self->device, "unpack_factors", &key, sizeof key, write_source, &kernel));
  access_span spans[4];
  int span_count = 0;
  for (int i = 0; i < 4; i++)
    if (arrays[i]) spans[span_count++] = access_of(arrays[i], i >= 2);
  const int64_t lanes = which == UNPACK_DETERMINANT && matrix_rows(arrays[0]) > WARP_SIZE ? WARP_SIZE : 1;
  UnpackArgs args = {.matrices = array_data(arrays[0]),
                     .values = array_data(arrays[1]),
                     .results = {array_data(arrays[2]), arrays[3] ? array_data(arrays[3]) : NULL},
                     .count = (u64)(count * lanes),
                     .lanes = (u64)lanes,
                     .rows = (uint32_t)matrix_rows(arrays[0]),
                     .columns = (uint32_t)matrix_columns(arrays[0])};
  const launch_shape shape = {{(uint32_t)ceil_div(count * lanes, BLOCK_THREADS), 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  return builtin_submit(kernel, &shape, &args, sizeof args, spans, span_count);
}
