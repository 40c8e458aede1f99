/* Reads the rows below a CSV file's header in batches, and tokenises each batch while the one before is consumed. */
#ifndef PERI_IO_CSV_BATCHES_H
#define PERI_IO_CSV_BATCHES_H

#include "io/csv/layout.h"

enum { BATCH_ROWS = 4096 };

typedef struct csv_batch {
  strbuf cells; /* The layout's width of them for each row, each with a NUL after it. */
  int64_t count;
  int64_t lines[BATCH_ROWS];
} csv_batch;

typedef struct csv_consumer {
  /* Comes before each `take`, on the caller's thread. */
  peri_status (*reserve)(void *context, int64_t rows);
  /* Gets the batches in order, on any thread. */
  void (*take)(void *context, const csv_batch *batch);
  void *context;
} csv_consumer;

/* A row that does not fit the layout is an error. */
peri_status csv_batches_read(const csv_input *input, const csv_layout *layout, const csv_consumer *consumer);

#endif
