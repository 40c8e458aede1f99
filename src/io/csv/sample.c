/* Tokenises the first rows of a CSV file, and counts the kinds of cells in each. */
#include "io/csv/sample.h"

#include "io/csv/cell.h"

#include <math.h>
#include <string.h>

enum {
  FEWEST_ROWS = 8,
  SAMPLE_BYTES = 256 << 10,
  WIDE_VOTES = 3 /* A row of several cells outvotes this many lines of a title. */
};

static row_shape shape_of(const csv_rows *rows) {
  const char *cell = rows->cells.data;
  row_shape shape = {.line = rows->line,
                     .count = rows->count,
                     .reach = rows->reach,
                     .starts_empty = !*cell,
                     .starts_quoted = rows->starts_quoted,
                     .counts_up = rows->reach > 1 || strcmp(cell, "0") == 0};
  shape.is_comment = cell_is_comment(cell) || (strcmp(cell, "#") == 0 && (rows->delimiter == ' ' || rows->reach == 1));
  double before = -INFINITY;
  for (int32_t i = 0; i < rows->reach; i++, cell += strlen(cell) + 1) {
    csv_number number = {0};
    const bool is_listed = cell_is_listed(cell, rows->input->options.missing);
    const cell_kind kind = is_listed ? CELL_MISSING : cell_read_either(cell, &number);
    shape.texts += kind == CELL_TEXT;
    shape.numbers += kind == CELL_WHOLE || kind == CELL_REAL;
    shape.wholes += kind == CELL_WHOLE;
    shape.absent += kind == CELL_MISSING && *cell;
    shape.starts_with_text |= i == 0 && kind == CELL_TEXT;
    shape.ends_padded = kind == CELL_WHOLE && number.padded;
    shape.counts_up &= kind == CELL_WHOLE && number.real > before;
    before = number.real;
  }
  return shape;
}

peri_status csv_sample_take(csv_sample *self, const csv_input *input, char delimiter, int64_t first_line) {
  self->delimiter = delimiter;
  self->count = 0;
  csv_rows rows;
  peri_status status = csv_rows_open(&rows, input, delimiter, first_line);
  while (!status && self->count < (rows.at < SAMPLE_BYTES ? CSV_SAMPLE_ROWS : FEWEST_ROWS)) {
    status = csv_rows_next(&rows);
    if (status || !rows.count) break;
    const row_shape shape = shape_of(&rows);
    if (self->count == 1 && self->rows[0].is_comment && shape.is_comment && !input->options.first_line) self->count = 0;
    self->rows[self->count++] = shape;
  }
  self->clean_quotes = !rows.stray_quotes && !(status && rows.parser.status);
  csv_rows_close(&rows);
  return status;
}

int32_t csv_sample_usual_width(const csv_sample *self, bool with_empty) {
  int32_t best = 0;
  int best_votes = 0;
  for (const row_shape *row = self->rows; row < self->rows + self->count; row++) {
    const int32_t width = with_empty ? row->count : row->reach;
    int votes = 0;
    for (const row_shape *other = self->rows; other < self->rows + self->count; other++)
      if (!other->is_comment && (with_empty ? other->count : other->reach) == width)
        votes += width > 1 ? WIDE_VOTES : 1;
    if (votes < best_votes) continue;
    best = width;
    best_votes = votes;
  }
  return best;
}
