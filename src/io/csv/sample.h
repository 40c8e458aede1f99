/* The shapes of a CSV file's first rows under one delimiter, from which its layout is judged. */
#ifndef PERI_IO_CSV_SAMPLE_H
#define PERI_IO_CSV_SAMPLE_H

#include "io/csv/rows.h"

enum { CSV_SAMPLE_ROWS = 256 };

typedef struct row_shape {
  int64_t line;
  int32_t count, reach; /* As in csv_rows. */
  int32_t texts, numbers;
  int32_t wholes; /* Among the numbers. */
  int32_t absent; /* Cells such as NA. */
  bool is_comment;
  bool starts_empty, starts_quoted, starts_with_text;
  bool ends_padded; /* Its last cell is a whole number with a leading zero. */
  bool counts_up;   /* It has only rising whole numbers, as labels of columns are. A lone one counts only if it is 0. */
} row_shape;

typedef struct csv_sample {
  char delimiter;
  bool clean_quotes;
  int count;
  row_shape rows[CSV_SAMPLE_ROWS];
} csv_sample;

/* Of the comments above the table, it keeps only the last. After a failure, it has the rows before that. */
peri_status csv_sample_take(csv_sample *self, const csv_input *input, char delimiter, int64_t first_line);
/* The commonest number of cells in a row, with or without the empty ones at its end. */
int32_t csv_sample_usual_width(const csv_sample *self, bool with_empty);

#endif
