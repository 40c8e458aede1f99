/* Reads an input as CSV, with options that its last byte chooses. It traps when the reader asks for more than the file
 * has, gives columns of different lengths, or reads a number otherwise than strtod does. */
#include "csv.h"

#include "io/csv/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 4096 };

typedef struct bytes {
  const uint8_t *data;
  int64_t count;
} bytes;

static peri_status take(const void *file, int64_t at, void *buffer, int64_t count) {
  const bytes *self = file;
  require(at >= 0 && count >= 0 && at + count <= self->count);
  memcpy(buffer, self->data + at, (size_t)count);
  return PERI_OK;
}

static void check_columns(const csv_contents *contents) {
  for (const csv_column *column = contents->columns; column < contents->columns + contents->layout.width; column++) {
    require(!column->stale);
    if (column->type != PERIX_CSV_TEXT) continue;
    int64_t cells = 0;
    for (size_t i = 0; i < column->text.length; i++) cells += !column->text.data[i];
    require(cells == contents->rows && !contents->is_matrix);
  }
}

static void check_number(const uint8_t *data, size_t size) {
  char text[MAX_BYTES + 1] = {0};
  memcpy(text, data, size);
  text[strspn(text, "0123456789.eE+-")] = '\0';
  csv_number number;
  if (cell_read(text, '.', &number) >= CELL_WHOLE) require(number.real == strtod(text, NULL));
}

void try_csv(const uint8_t *data, size_t size) {
  if (size == 0 || size > MAX_BYTES) return;
  check_number(data, size);
  const int choice = data[size - 1] ^ '\n';
  const bytes file = {data, (int64_t)size - 1};
  const perix_csv_options options = {.usual_delimiter = ',',
                                     .header = (choice & 3) % 3,
                                     .decimal = choice & 4 ? ',' : '\0',
                                     .pad = choice & 8,
                                     .keep_empty = choice & 8,
                                     .plain_quotes = choice & 16,
                                     .skipped_lines = choice & 32 ? (const int64_t[]){2, 4, 0} : NULL,
                                     .missing = choice & 32 ? "-\0" : NULL,
                                     .sentinels = choice & 32 ? (const double[]){1, NAN} : NULL,
                                     .comments = choice & 32 ? "%" : NULL};
  csv_contents contents = {.input = {take, &file, file.count, options}};
  peri_status status = csv_layout_find(&contents.layout, &contents.input);
  uint8_t wanted[MAX_BYTES];
  for (int32_t i = 0; i < contents.layout.width; i++)
    wanted[i] = (uint8_t)((i + 1) * (choice >> 6) % (PERIX_CSV_UNSIGNED + 1));
  if (!status) status = csv_contents_read(&contents, wanted, choice >> 6 == 0);
  require(status == PERI_OK || status == PERI_INVALID);
  if (!status) check_columns(&contents);
  csv_contents_clear(&contents);
  strbuf_free(&contents.layout.names);
}
