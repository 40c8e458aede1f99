/* Searches masks: counts their trues, lists them, and finds the first. */
#include "ops/flags.h"

#include "base/runtime.h"
#include "kernel/builtin.h"

#include <string.h>

enum {
  CHUNK_ELEMENTS = 1024,
  CHUNK_BYTES = CHUNK_ELEMENTS / 8,
  BLOCK_WARPS = BLOCK_THREADS / 32,
  LEAST_SHIFT = 3,        /* A chunk for each warp. */
  MOST_SHIFT = 8,         /* A chunk for each thread. */
  ENOUGH_SEGMENTS = 4096, /* One block adds them all up. */
  MASK_LANES = 32,
  SEARCH_BLOCKS_PER_MULTIPROCESSOR = 4
};

static int64_t segment_count(const flags *self) { return ((self->chunks - 1) >> self->shift) + 1; }

int64_t flags_blocks(const flags *self) { return (self->chunks + BLOCK_WARPS - 1) / BLOCK_WARPS; }

void flags_add_words(const flags *self, words *parameters) {
  const char *segments = self->scratch->data + self->chunks * CHUNK_BYTES;
  words_add(parameters, (uintptr_t)self->scratch->data);
  words_add(parameters, (uintptr_t)(segments + segment_count(self) * (int64_t)sizeof(uint64_t)));
  words_add(parameters, (uintptr_t)segments);
  words_add(parameters, (uint64_t)self->chunks);
  words_add(parameters, (uint64_t)self->shift);
}

/* Packs are numbered in row-major order, and only the last may be part-filled. */
static peri_status plan_search(feed *self, const peri_array *domain, const peri_array *mask, int trailing) {
  TRY(feed_build(self, domain, &(feed_source){.array = mask, .dtype = PERI_BOOL, .trailing = trailing}, NULL));
  feed_attach_order(self, domain, 0);
  feed_walk(self, 0);
  feed_pack(self, true, MASK_LANES);
  if (self->walk.rank > 1 && self->walk.extent[0] % self->plan.recipe.width) feed_pack(self, false, MASK_LANES);
  feed_words(self);
  return PERI_OK;
}

/* Launches a kernel whose last block writes one number straight to pinned memory, and waits for that number. */
static peri_status launch_for_answer(feed *self, feed_kernel kernel, int64_t blocks, int64_t *answer) {
  peri_storage *pinned = NULL;
  void *tickets = NULL;
  TRY(stream_tickets(stream_current(self->plan.device), &tickets));
  TRY(storage_create(self->plan.device, PERI_MEMORY_HOST, sizeof *answer, &pinned));
  feed_touch(self, (access_span){pinned, 0, sizeof *answer, true});
  words_add(&self->parameters, (uintptr_t)pinned->data);
  words_add(&self->parameters, (uintptr_t)tickets);
  if (kernel == FEED_FIRST) words_add(&self->parameters, (uintptr_t)tickets + sizeof(uint64_t));
  peri_status status = feed_launch(self, kernel, blocks);
  if (!status) status = access_from_host((access_span){pinned, 0, sizeof *answer, false});
  if (!status) memcpy(answer, pinned->data, sizeof *answer);
  storage_release(pinned);
  return status;
}

peri_status flags_count(flags *self, const peri_array *domain, const peri_array *mask, int trailing) {
  *self = (flags){.chunks = (array_count(domain) + CHUNK_ELEMENTS - 1) / CHUNK_ELEMENTS, .shift = LEAST_SHIFT};
  if (self->chunks == 0) return PERI_OK;
  while (self->shift < MOST_SHIFT && segment_count(self) > ENOUGH_SEGMENTS) self->shift++;
  feed search;
  TRY(plan_search(&search, domain, mask, trailing));
  const int64_t bytes =
      self->chunks * (int64_t)(CHUNK_BYTES + sizeof(uint32_t)) + segment_count(self) * (int64_t)sizeof(uint64_t);
  TRY(storage_create(search.plan.device, PERI_MEMORY_DEVICE, bytes, &self->scratch));
  feed_touch(&search, flags_span(self, true));
  flags_add_words(self, &search.parameters);
  return launch_for_answer(&search, FEED_FLAG, segment_count(self), &self->total);
}

static peri_status check_searchable(const peri_array *array) {
  expression test;
  return expression_convert(&test, array, PERI_BOOL);
}

static peri_status find_first(const peri_array *array, int64_t *position) {
  TRY(check_searchable(array));
  *position = 0;
  if (array_count(array) == 0) return PERI_OK;
  feed search;
  TRY(plan_search(&search, array, array, 0));
  /* Every block must be running at once, or a late one would hold an early tile. */
  const device *on = search.plan.device;
  const int64_t most =
      (int64_t)on->info.multiprocessors * (on->backend->is_host ? 1 : SEARCH_BLOCKS_PER_MULTIPROCESSOR);
  const int64_t tiles = feed_tiles(&search);
  return launch_for_answer(&search, FEED_FIRST, tiles < most ? tiles : most, position);
}

peri_status perix_find_first(const peri_array *array, int64_t *position) { return LOCKED(find_first(array, position)); }

typedef struct list_key {
  int32_t rank;
  int32_t wide;
} list_key;

static void write_list_source(text *source, const void *key) {
  const list_key *self = key;
  text_printf(source,
              "#include \"perigee/detail/compact.cuh\"\nusing namespace perigee::detail;\n\n"
              "extern \"C\" __global__ void __launch_bounds__(%d) nonzero(const ListParameters<%d> p) {\n"
              "  list<%s>(p);\n}\n",
              BLOCK_THREADS, self->rank, self->wide ? "u64" : "u32");
}

static peri_status list_into(const peri_array *result, const peri_array *array, const flags *found) {
  if (!found->scratch || array_count(result) == 0) return PERI_OK;
  const list_key key = {array->_rank, layout_needs_wide(array_count(array), NULL, 0)};
  builtin *kernel = NULL;
  TRY(builtin_get(result->_storage->device, "nonzero", &key, sizeof key, write_list_source, &kernel));
  layout walk = {.arrays = 1, .rank = array->_rank};
  for (int d = 0; d < walk.rank; d++) walk.extent[d] = array->_shape[walk.rank - 1 - d];
  words parameters;
  parameters.count = 0;
  flags_add_words(found, &parameters);
  words_add_walk(&parameters, &walk, 1, key.wide);
  words_add(&parameters, (uintptr_t)array_data(result));
  const access_span spans[] = {flags_span(found, false), access_of(result, true)};
  const launch_shape shape = {{(uint32_t)flags_blocks(found), 1, 1}, {BLOCK_THREADS, 1, 1}, 0};
  return builtin_launch(kernel, &shape, parameters.word, spans, 2);
}

static peri_status list(peri_array *out, const peri_array *array, const flags *found) {
  peri_array result = {0};
  const int64_t shape[] = {found->total, array->_rank};
  TRY(array_create(&result, array->_storage->device, PERI_MEMORY_DEVICE, PERI_INT64, array->_rank == 1 ? 1 : 2, shape));
  return select_finish(out, &result, list_into(&result, array, found));
}

static peri_status nonzero(peri_array *out, const peri_array *array) {
  TRY(check_searchable(array));
  flags found;
  peri_status status = flags_count(&found, array, array, 0);
  if (!status) status = list(out, array, &found);
  storage_release(found.scratch);
  return status;
}

peri_status perix_nonzero(peri_array *out, const peri_array *array) { return LOCKED(nonzero(out, array)); }
