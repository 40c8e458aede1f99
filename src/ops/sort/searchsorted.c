/* Plans and launches the search of a sorted array, and the check that it is sorted. */
#include "base/arithmetic.h"
#include "base/runtime.h"
#include "codegen/kernel_args.h"
#include "device/kernel_error.h"
#include "exec/capture.h"
#include "jit/builtin.h"
#include "ops/sort/binding.h"
#include "ops/sort/sort_key.h"

#include <inttypes.h>
#include <string.h>

enum {
  CHECK_TILE = CHECK_UNROLL * BLOCK_THREADS,
  BLOCKS_PER_MULTIPROCESSOR = 8,
  TREE_BYTES = 16 << 10,
  MIN_LENGTH_FOR_TREE = 256, /* A shorter row has too few cache lines to gain. */
  MIN_SEARCHES_FOR_TREE = 8  /* For each thread. */
};

typedef struct search_key {
  peri_dtype sorted;
  peri_dtype value;
  peri_dtype common;
  int32_t nodes; /* Of the tree in shared memory, with one that is unused. */
} search_key;

/* Identifies a row's contents between two writes. The kernel is a part of it, because each kernel keeps the outcomes of
 * its own checks. */
typedef struct row_version {
  const builtin *kernel;
  uint64_t serial;
  timeline_point write;
  uint64_t host_writes;
  int64_t offset;
  int64_t stride;
  int64_t length;
} row_version;

/* Checking that a row is sorted reads all of it, while a search reads almost none. So each host thread keeps an LRU
 * cache of the rows that it has had checked. The outcomes stay on the device, so no wait is needed, and an unsorted row
 * fails every time. */
static _Thread_local struct {
  row_version version;
  uint64_t check;
} checked[CHECK_CACHE_ENTRIES];

/* Finds the row's earlier check in the cache, or gives a new check a serial number. Memory that others can address may
 * change unseen, and any memory may change between the replays of a graph, so those are checked every time. */
static void plan_check(SearchArgs *out, const peri_array *sorted, const builtin *kernel) {
  static uint64_t checks;
  const peri_storage *storage = sorted->_storage;
  if (storage->kind != PERI_MEMORY_DEVICE || !storage->block || storage->flags & (STORAGE_EXPOSED | STORAGE_ALIASED) ||
      recorder_current())
    return;
  const row_version version = {kernel,          storage->serial, storage->usage.write, storage->host_writes,
                               sorted->_offset, out->stride,     out->length};
  for (uint64_t entry = 0; entry < CHECK_CACHE_ENTRIES && !out->repeats; entry++) {
    out->repeats = memcmp(&checked[entry].version, &version, sizeof version) == 0;
    if (out->repeats || checked[entry].check < checked[out->entry].check) out->entry = entry;
  }
  out->check = out->repeats ? checked[out->entry].check : ++checks;
  checked[out->entry].version = version;
  checked[out->entry].check = out->check;
}

static peri_status not_sorted(const char *operation, const int64_t details[KERNEL_ERROR_DETAILS]) {
  return FAIL(PERI_INVALID,
              "%s needs an ascending array, but element %" PRId64 " sorts after element %" PRId64
              "; sort() it first, or flip() one that descends",
              operation, details[0], details[0] + 1);
}

/* How many blocks check the row. */
static int64_t check_blocks(const peri_array *sorted) {
  const int64_t tiles = ceil_div(sorted->_shape[0] - 1, CHECK_TILE);
  const int64_t limit = (int64_t)sorted->_storage->device->info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
  return tiles < limit ? tiles : limit;
}

static void write_source(strbuf *source, const void *key) {
  const search_key *self = key;
  order_write(source, "sort/searchsorted.cuh", self->common);
  builtin_open_kernel(source, "searchsorted", BLOCK_THREADS, 0, "const SearchArgs p");
  strbuf_printf(source, "  search<%s, %s, %s, Order, %d>(p);\n}\n", dtype_table[self->sorted].kernel_type,
                dtype_table[self->value].kernel_type, dtype_table[self->common].kernel_type, self->nodes);
}

static peri_status launch(const peri_array *places, const peri_array *sorted, const peri_array *values,
                          bool after_equal) {
  const int64_t count = array_count(values);
  if (count == 0) return PERI_OK;
  const device *on = sorted->_storage->device;
  const int64_t resident = (int64_t)on->info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
  const bool has_tree = !on->backend->is_host && sorted->_shape[0] >= MIN_LENGTH_FOR_TREE &&
                        count >= resident * BLOCK_THREADS * MIN_SEARCHES_FOR_TREE;
  const search_key key = {sorted->_dtype, values->_dtype, dtype_promote(sorted->_dtype, values->_dtype),
                          has_tree ? (int32_t)(TREE_BYTES / dtype_size(sorted->_dtype)) : 1};
  builtin *kernel = NULL;
  TRY(builtin_get(sorted->_storage->device, "searchsorted", &key, sizeof key, write_source, &kernel));
  const access_span spans[] = {access_of(sorted, false), access_of(values, false), access_of(places, true)};
  TRY(access_prepare(spans, 3));
  SearchArgs args = {.sorted = array_data(sorted),
                     .values = array_data(values),
                     .places = (i64 *)array_data(places),
                     .stride = sorted->_strides[0],
                     .length = sorted->_shape[0],
                     .count = count,
                     .after_equal = after_equal,
                     .search_blocks = has_tree ? resident : ceil_div(count, BLOCK_THREADS),
                     .order = order_of(key.common, false)};
  kernel_error_sink sink;
  TRY(kernel_error_prepare(sorted->_storage->device, not_sorted, "searchsorted", &sink));
  args.error_sink = error_sink_argument(&sink);
  plan_check(&args, sorted, kernel);
  const launch_shape shape = {{(uint32_t)(args.search_blocks + check_blocks(sorted)), 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  const peri_status status = builtin_submit(kernel, &shape, &args, sizeof args, spans, 3);
  if (status) memset(checked, 0, sizeof checked);
  return status;
}

static peri_status search(peri_array *out, const peri_array *sorted, const peri_array *values, bool after_equal) {
  TRY(order_check(sorted));
  TRY(order_check(values));
  device *on = sorted->_storage->device;
  if (sorted->_rank != 1)
    return FAIL(PERI_INVALID, "expected a sorted array of one dimension, got shape %s",
                format_shape(sorted->_rank, sorted->_shape).chars);
  TRY(array_check_pair(sorted, values));
  peri_array flat = {0};
  peri_array places = {0};
  TRY(sort_make_contiguous(&flat, values));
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
