/* Reads the rows of a CSV file one at a time. iconv decodes the text, and libcsv splits it into cells. */
#ifndef PERI_IO_CSV_ROWS_H
#define PERI_IO_CSV_ROWS_H

#include "base/strbuf.h"
#include "io/binding.h"
#include "io/libraries.h"

#include <iconv.h>

/* A file that can be read more than once. */
typedef struct csv_input {
  peri_status (*read)(const void *file, int64_t at, void *buffer, int64_t bytes);
  const void *file;
  int64_t bytes;
  perix_csv_options options;
} csv_input;

typedef struct csv_rows {
  /* The current row. */
  int64_t line;  /* Where it starts, from 1. */
  int32_t count; /* Its cells. There are none at the end of the file. */
  int32_t reach; /* The cells up to the last that is not empty. */
  strbuf cells;  /* Each has a NUL after it. */
  bool starts_quoted;

  int64_t stray_quotes; /* How many were inside cells that did not start with one. */
  int64_t at;           /* How much of the file has been decoded. */

  const csv_input *input;
  const char *encoding;
  iconv_t decoder;
  struct csv_parser parser;
  char *raw;
  char *next; /* The decoded text that libcsv has yet to see, which has a NUL at `end`. */
  char *end;
  const int64_t *skipped;
  int64_t first_line;
  int64_t next_line;
  int64_t comment_line; /* The last one. */
  int64_t row_bytes;
  char delimiter;
  bool undecodable; /* What follows `end` is not in the encoding. */
  bool after_return;
  bool inside_line; /* The decoded text ended before the line did. */
  bool inside_quotes;
  bool has_quotes;
  bool row_ended;
} csv_rows;

/* Starts at the line `first_line`. A space as the delimiter stands for any run of spaces and tabs. Close it after a
 * failure too. */
peri_status csv_rows_open(csv_rows *self, const csv_input *input, char delimiter, int64_t first_line);
/* Moves to the next row that has anything in it. A pair of quotes alone on a line counts as something. */
peri_status csv_rows_next(csv_rows *self);
/* The same for a row of the table, which with the option `keep_empty` may have nothing in it. */
peri_status csv_rows_next_data(csv_rows *self);
void csv_rows_close(csv_rows *self);

/* The delimiter that a first line such as `sep=;` declares, or 0. Call it before the first row is read. */
char csv_rows_declared_delimiter(const csv_rows *self);

#endif
