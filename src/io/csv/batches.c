/* A pipeline of two stages, with double buffering. libcsv takes about as long as converting the numbers does. */
#include "io/csv/batches.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/thread_pool.h"

#include <inttypes.h>
#include <stdio.h>

enum { BATCH_BYTES = 256 << 10, MESSAGE_BYTES = 512 };

typedef struct pipeline {
  csv_layout layout; /* A copy, as the consumer may write beside the original. */
  const csv_consumer *consumer;
  csv_rows rows;
  csv_batch batches[2];
  int filling;
  bool ended;
  peri_status status;
  char message[MESSAGE_BYTES]; /* A thread's own message does not reach the caller. */
} pipeline;

static peri_status check_width(const csv_layout *layout, const csv_rows *rows) {
  const bool is_long = rows->reach > layout->width;
  if (!is_long && (rows->count >= layout->least_width || rows->input->options.pad)) return PERI_OK;
  return FAIL(PERI_INVALID,
              "line %" PRId64 ": expected %d cell%s as in line %" PRId64 ", got %d; give %s, skip = %" PRId64
              " if the table starts here, or skip = {%" PRId64 "} or the option 'comment' to leave the line out",
              rows->line, layout->width, layout->width == 1 ? "" : "s", layout->line,
              is_long ? rows->reach : rows->count,
              is_long ? "the option 'delimiter' if the cells are split wrongly" : "pad = true if the rest are empty",
              rows->line - 1, rows->line);
}

static peri_status fill(pipeline *self, csv_batch *batch) {
  csv_rows *rows = &self->rows;
  const int32_t width = self->layout.width;
  batch->cells.length = 0;
  batch->count = 0;
  while (batch->count < BATCH_ROWS && batch->cells.length < BATCH_BYTES) {
    TRY(csv_rows_next_data(rows));
    if (!rows->count) {
      self->ended = true;
      break;
    }
    if (!rows->reach && width > 1 && !rows->input->options.keep_empty) continue;
    if (rows->reach) TRY(check_width(&self->layout, rows));
    /* The cells beyond the width are empty, and so have one byte each. */
    strbuf_append(&batch->cells, rows->cells.data,
                  rows->cells.length - (size_t)(rows->count > width ? rows->count - width : 0));
    for (int32_t i = rows->count; i < width; i++) strbuf_append(&batch->cells, "", 1);
    batch->lines[batch->count++] = rows->line;
  }
  return strbuf_status(&batch->cells);
}

static void run_stage(void *context, int stage) {
  pipeline *self = context;
  if (stage == 1) {
    self->consumer->take(self->consumer->context, &self->batches[!self->filling]);
    return;
  }
  self->status = fill(self, &self->batches[self->filling]);
  if (self->status) snprintf(self->message, sizeof self->message, "%s", peri_last_error());
}

static peri_status run(pipeline *self, const csv_input *input) {
  TRY(csv_rows_open(&self->rows, input, self->layout.delimiter, self->layout.line));
  if (self->layout.has_header) TRY(csv_rows_next(&self->rows));
  TRY(fill(self, &self->batches[0]));
  for (;;) {
    TRY(self->consumer->reserve(self->consumer->context, self->batches[self->filling].count));
    self->filling = !self->filling;
    if (self->ended) break;
    if (thread_pool_size() > 1) {
      thread_pool_run(2, run_stage, self);
    } else {
      run_stage(self, 1);
      run_stage(self, 0);
    }
    if (self->status) return FAIL(self->status, "%s", self->message);
  }
  run_stage(self, 1);
  return PERI_OK;
}

peri_status csv_batches_read(const csv_input *input, const csv_layout *layout, const csv_consumer *consumer) {
  pipeline *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  self->layout = *layout;
  self->consumer = consumer;
  const peri_status status = run(self, input);
  csv_rows_close(&self->rows);
  strbuf_free(&self->batches[0].cells);
  strbuf_free(&self->batches[1].cells);
  heap_free(self);
  return status;
}
