/* Launches the kernel for attention with one query, where that is quicker than the three of a composition. */
#include "array/array.h"
#include "base/runtime.h"
#include "codegen/groups.h"
#include "jit/builtin.h"
#include "ops/dnn/binding.h"
#include "perigee/detail/dnn/args.h"

enum { BATCH, HEAD, ROW, SIZE, RANK };
enum { Q, K, V, OUT, OFFSET, SPANS };

/* One block reads all of a head's keys. Past this, it takes enough heads to fill half of the device. */
enum { MAX_LONE_HEAD_BYTES = 512 << 10 };

typedef struct query_key {
  peri_dtype dtype;
  int32_t size, aligned;
} query_key;

static void write_source(strbuf *source, const void *key) {
  const query_key *self = key;
  const int64_t lanes = next_power_of_two(self->size * dtype_size(self->dtype) / VEC_BYTES, WARP_SIZE);
  strbuf_printf(source, "#include \"perigee/detail/dnn/attend_query.cuh\"\nusing namespace perigee::detail;\n\n");
  builtin_open_kernel(source, "attend_query", QUERY_THREADS, 0, "const QueryArgs p");
  strbuf_printf(source, "  attend_one<%s, %d, %d, %s>(p);\n}\n", dtype_table[self->dtype].kernel_type, self->size,
                (int)lanes, self->aligned ? "true" : "false");
}

static bool suits(const peri_array *const arrays[OUT]) {
  const peri_array *q = arrays[Q], *k = arrays[K];
  const device *on = q->_storage->device;
  const int64_t size = dtype_size(q->_dtype), row_bytes = q->_shape[SIZE] * size,
                heads = q->_shape[BATCH] * q->_shape[HEAD];
  for (int i = Q; i <= V; i++) {
    const peri_array *each = arrays[i];
    if (each->_rank != RANK || each->_dtype != q->_dtype || array_count(each) == 0 || each->_strides[SIZE] != size ||
        each->_shape[SIZE] != q->_shape[SIZE] || each->_shape[BATCH] != q->_shape[BATCH])
      return false;
  }
  return !on->backend->is_host && dtype_class(q->_dtype) == PERIX_FLOAT && size <= 4 && q->_shape[ROW] == 1 &&
         array_same_shape(k, arrays[V]) && q->_shape[HEAD] % k->_shape[HEAD] == 0 && row_bytes % VEC_BYTES == 0 &&
         row_bytes <= (int64_t)WARP_SIZE * VEC_BYTES && heads <= INT32_MAX && k->_shape[ROW] <= INT32_MAX / 2 &&
         (k->_shape[ROW] * row_bytes <= MAX_LONE_HEAD_BYTES || 2 * heads >= on->info.multiprocessors);
}

static peri_status launch(const peri_array *const arrays[SPANS], double scale, double last) {
  const peri_array *q = arrays[Q];
  const int count = arrays[OFFSET] ? SPANS : OFFSET;
  access_span spans[SPANS];
  for (int i = 0; i < count; i++) spans[i] = access_of(arrays[i], i == OUT);
  TRY(access_prepare(spans, count));
  HeadRows rows[OUT];
  uint64_t addresses = 0;
  for (int i = Q; i <= V; i++) {
    const int64_t *strides = arrays[i]->_strides;
    rows[i] = (HeadRows){array_data(arrays[i]), strides[BATCH], strides[HEAD], strides[ROW]};
    addresses |= (uintptr_t)rows[i].data;
    for (int d = BATCH; d < SIZE; d++) addresses |= arrays[i]->_shape[d] > 1 ? (uint64_t)strides[d] : 0;
  }
  const query_key key = {q->_dtype, (int32_t)q->_shape[SIZE], addresses % VEC_BYTES == 0};
  builtin *kernel = NULL;
  TRY(builtin_get(q->_storage->device, "attend_query", &key, sizeof key, write_source, &kernel));
  QueryArgs args = {.q = rows[Q],
                    .k = rows[K],
                    .v = rows[V],
                    .out = array_data(arrays[OUT]),
                    .offset = arrays[OFFSET] ? (const double *)array_data(arrays[OFFSET]) : NULL,
                    .last = last,
                    .scale = scale,
                    .keys = arrays[K]->_shape[ROW],
                    .heads = q->_shape[HEAD],
                    .group = q->_shape[HEAD] / arrays[K]->_shape[HEAD]};
  const launch_shape shape = {{(uint32_t)(q->_shape[BATCH] * q->_shape[HEAD]), 1, 1}, {QUERY_THREADS, 1, 1}, 0};
  return builtin_submit(kernel, &shape, &args, sizeof args, spans, count);
}

static peri_status attend_query(peri_array *out, const peri_array *q, const peri_array *k, const peri_array *v,
                                double scale, const peri_array *offset, double last) {
  peri_array result = {0};
  const peri_array *const arrays[SPANS] = {q, k, v, &result, offset};
  TRY(array_check_pair(q, k));
  TRY(array_check_pair(q, v));
  if (offset) TRY(array_check_pair(q, offset));
  if (!suits(arrays) || (offset && (offset->_dtype != PERI_FLOAT64 || array_count(offset) != 1))) return PERI_OK;
  TRY(array_create(&result, q->_storage->device, PERI_MEMORY_DEVICE, q->_dtype, RANK, q->_shape));
  return array_finish(out, &result, launch(arrays, scale, last));
}

peri_status perix_attend_query(peri_array *out, const peri_array *q, const peri_array *k, const peri_array *v,
                               double scale, const peri_array *offset, double last) {
  return LOCKED(attend_query(out, q, k, v, scale, offset, last));
}
