/* Reads the rows of a CSV file into numbers and text on the host. */
#ifndef PERI_IO_CSV_TABLE_H
#define PERI_IO_CSV_TABLE_H

#include "io/csv/column.h"
#include "io/csv/layout.h"

typedef struct csv_contents {
  csv_input input;
  csv_layout layout;
  csv_column *columns; /* `layout.width` of them. */
  int64_t rows;
  int32_t slots;     /* The values in a row. */
  csv_value *values; /* Row-major. */
  int64_t capacity;  /* In rows. */
  bool is_matrix;    /* The columns that are not omitted come first, and have one type. */
} csv_contents;

/* `input` and `layout` must be set. `wanted` has a perix_csv_type for each column. It may be called again. */
peri_status csv_contents_read(csv_contents *self, const uint8_t *wanted, bool allow_matrix);
/* Frees what csv_contents_read made. */
void csv_contents_clear(csv_contents *self);

#endif
