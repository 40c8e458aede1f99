/* Counts samples into bins, for bincount and histogram. */
#include "base/runtime.h"
#include "memory/copy.h"
#include "ops/select.h"

enum { TALLY_LANES = 16 };

static peri_dtype total_dtype(const peri_array *weights) {
  if (!weights) return PERI_INT64;
  const perix_dtype_class kind = dtype_class(weights->_dtype);
  if (kind == PERIX_FLOAT || kind == PERIX_COMPLEX) return kind == PERIX_FLOAT ? PERI_FLOAT64 : PERI_COMPLEX128;
  return kind == PERIX_UNSIGNED ? PERI_UINT64 : PERI_INT64;
}

/* A stand-in that gives the kernel an array's address. */
static void attach_whole(feed *self, const peri_array *array, bool write) {
  peri_array first = *array;
  first._rank = 0;
  feed_attach(self, &first);
  feed_touch(self, access_of(array, write));
}

static peri_status tally_into(const peri_array *totals, const peri_array *samples, const peri_array *weights,
                              const peri_array *edges) {
  TRY(fill_flat(access_of(totals, true), 0, sizeof(uint32_t)));
  if (array_count(samples) == 0 || array_count(totals) == 0) return PERI_OK;
  if (edges) {
    const access_span span = access_of(edges, false);
    TRY(access_prepare(&span, 1));
  }
  const feed_source key = {.array = samples, .dtype = edges ? edges->_dtype : samples->_dtype};
  const feed_source values = {.array = weights, .dtype = totals->_dtype};
  feed self;
  TRY(feed_build(&self, samples, &key, weights ? &values : NULL));
  attach_whole(&self, edges ? edges : totals, false);
  attach_whole(&self, totals, true);
  /* In the order of the program's first input. */
  feed_walk(&self, -self.plan.recipe.input_count);
  feed_pack(&self, true, TALLY_LANES);
  feed_words(&self);
  words_add(&self.parameters, (uint64_t)array_count(totals));
  return feed_launch(&self, edges ? FEED_HISTOGRAM : FEED_BINCOUNT, feed_resident_blocks(&self));
}

static peri_status check_weights(const peri_array *samples, const peri_array *weights) {
  expression test;
  TRY(select_check_pair(samples, weights));
  TRY(expression_convert(&test, weights, weights->_dtype));
  if (array_same_shape(samples, weights)) return PERI_OK;
  return FAIL(PERI_INVALID, "the weights have shape %s and the array %s",
              phrase_shape(weights->_rank, weights->_shape).chars, phrase_shape(samples->_rank, samples->_shape).chars);
}

static peri_status tally(peri_array *out, const peri_array *samples, const peri_array *weights, const peri_array *edges,
                         int64_t bins) {
  TRY(select_check_pair(samples, edges ? edges : samples));
  if (weights) TRY(check_weights(samples, weights));
  peri_array totals = {0};
  TRY(array_create(&totals, samples->_storage->device, PERI_MEMORY_DEVICE, total_dtype(weights), 1, &bins));
  return select_finish(out, &totals, tally_into(&totals, samples, weights, edges));
}

peri_status perix_tally(peri_array *out, const peri_array *samples, const peri_array *weights, const peri_array *edges,
                        int64_t bins) {
  return LOCKED(tally(out, samples, weights, edges, bins));
}
