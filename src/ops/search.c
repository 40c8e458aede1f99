/* Plans and launches the search of a sorted array. */
#include "array/layout.h"
#include "base/runtime.h"
#include "kernel/builtin.h"
#include "ops/order.h"
#include "ops/sort_binding.h"

typedef struct search_key {
  peri_dtype sorted;
  peri_dtype value;
  peri_dtype common;
} search_key;

typedef struct search_parameters {
  const void *sorted;
  const void *values;
  void *places;
  int64_t stride;
  int64_t length;
  int64_t count;
  uint64_t after_equal;
  sort_order order;
} search_parameters;

static void write_source(text *source, const void *key) {
  const search_key *self = key;
  order_write(source, "search.cuh", self->common);
  text_printf(source,
              "extern \"C\" __global__ void __launch_bounds__(%d) searchsorted(const SearchParameters<Order> p) {\n"
              "  search<%s, %s, %s>(p);\n}\n",
              BLOCK_THREADS, dtype_table[self->sorted].kernel_type, dtype_table[self->value].kernel_type,
              dtype_table[self->common].kernel_type);
}

/* Arithmetic would round an integer to the other's float type, and so find the wrong neighbour. */
static peri_dtype common_dtype(peri_dtype a, peri_dtype b) {
  const peri_dtype common = dtype_promote(a, b);
  const bool both = dtype_is_inexact(a) && dtype_is_inexact(b);
  return dtype_is_inexact(common) && !both ? dtype_promote(common, PERI_FLOAT64) : common;
}

static peri_status launch(const peri_array *places, const peri_array *sorted, const peri_array *values,
                          bool after_equal) {
  const int64_t count = array_count(values);
  if (count == 0) return PERI_OK;
  const search_key key = {sorted->_dtype, values->_dtype, common_dtype(sorted->_dtype, values->_dtype)};
  builtin *kernel = NULL;
  TRY(builtin_get(sorted->_storage->device, "searchsorted", &key, sizeof key, write_source, &kernel));
  const access_span spans[] = {access_of(sorted, false), access_of(values, false), access_of(places, true)};
  TRY(access_prepare(spans, 3));
  search_parameters parameters = {.sorted = array_data(sorted),
                                  .values = array_data(values),
                                  .places = array_data(places),
                                  .stride = sorted->_strides[0],
                                  .length = sorted->_shape[0],
                                  .count = count,
                                  .after_equal = after_equal,
                                  .order = order_of(key.common, false)};
  const launch_shape shape = {
      {(uint32_t)((count + BLOCK_THREADS - 1) / BLOCK_THREADS), 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  return builtin_launch(kernel, &shape, &parameters, spans, 3);
}

static peri_status search(peri_array *out, const peri_array *sorted, const peri_array *values, bool after_equal) {
  TRY(order_check(sorted));
  TRY(order_check(values));
  device *on = sorted->_storage->device;
  if (sorted->_rank != 1)
    return FAIL(PERI_INVALID, "expected a sorted array of one dimension, got shape %s",
                phrase_shape(sorted->_rank, sorted->_shape).chars);
  if (values->_storage->device != on)
    return FAIL(PERI_INVALID, "the arrays are on %s and %s; move one with a:to(\"%s\")", on->name,
                values->_storage->device->name, on->name);
  peri_array flat = {0};
  peri_array places = {0};
  TRY(order_gather(&flat, values));
  peri_status status = array_create(&places, on, PERI_MEMORY_DEVICE, PERI_INT64, values->_rank, values->_shape);
  if (!status) status = launch(&places, sorted, &flat, after_equal);
  array_release(&flat);
  if (status)
    array_release(&places);
  else
    *out = places;
  return status;
}

peri_status perix_search(peri_array *out, const peri_array *sorted, const peri_array *values, bool after_equal) {
  return LOCKED(search(out, sorted, values, after_equal));
}
