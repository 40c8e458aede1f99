/* Judges from a sample of the first rows where a CSV file's table starts, and whether it has a header. */
#include "io/csv/layout.h"

#include "base/error.h"
#include "io/csv/cell.h"
#include "io/csv/delimiter.h"
#include "io/csv/sample.h"

#include <inttypes.h>
#include <string.h>

static bool has_numbers(const csv_sample *self, int from) {
  for (int i = from; i < self->count; i++)
    if (self->rows[i].numbers && !self->rows[i].is_comment) return true;
  return false;
}

/* NumPy writes a header as a comment, so the last one stays if it fits the numbers below it. */
static int after_comments(const csv_sample *self, perix_csv_header header) {
  if (self->count == 1 || !self->rows[0].is_comment) return 0;
  if (header == PERIX_CSV_NO_HEADER || self->delimiter == ' ') return 1;
  const row_shape *row = &self->rows[1];
  return row->numbers && row[-1].texts == row->count && row[-1].count == row->count && row->count > 1 ? 0 : 1;
}

/* R's write.table starts each row with its name, and has no cell above those in the header. It quotes them, unless it
 * is told not to, as is usual between tabs. */
static bool has_row_names(const csv_sample *self, int start) {
  const row_shape *header = &self->rows[start];
  if (start + 1 == self->count || header->texts != header->count || !header[1].numbers) return false;
  for (const row_shape *row = header + 1; row < self->rows + self->count; row++) {
    const bool is_named = (header->starts_quoted && row->starts_quoted) ||
                          (self->delimiter == '\t' && header->count > 1 && row->starts_with_text);
    if (!is_named || row->count != header->count + 1) return false;
  }
  return header[1].reach == header[1].count && header[1].line == header->line + 1;
}

/* A title is the rows with text that do not reach as far as the table's do. */
static peri_status skip_title(const csv_sample *self, const perix_csv_options *options, int *start) {
  const int32_t reach = csv_sample_usual_width(self, false);
  int first = *start;
  while (first < self->count - 1 && self->rows[first].texts && self->rows[first].reach < reach) first++;
  if (first == *start) return PERI_OK;
  const row_shape *row = &self->rows[first];
  const row_shape *above = row - 1;
  const bool is_header = row->texts && !row->numbers;
  const bool is_apart = row->line > above->line + 1;
  if (!is_header && above->texts + above->numbers > 1 && !is_apart) {
    *start = first - 1; /* It is a header that lacks a name. */
    return PERI_OK;
  }
  if (!is_header && self->delimiter == ',' && !options->delimiter && reach == 2 && above->count == 1)
    return FAIL(PERI_INVALID,
                "line %" PRId64 ": it may be a title above two columns, or the header of one with decimal commas; "
                "give delimiter = \",\" or decimal = \",\"",
                above->line);
  const bool may_be_header = is_header ? !has_numbers(self, first) && (above->reach > 1 || above->count < reach)
                                       : reach == 2 && above->count == 2;
  if (may_be_header && !is_apart)
    return FAIL(PERI_INVALID,
                "line %" PRId64
                ": it has fewer cells than the next, and may be a title or the header; give skip = %" PRId64
                " for a title, and for the header skip = %" PRId64 " or the option 'delimiter'",
                above->line, above->line, above->line - 1);
  *start = first;
  return PERI_OK;
}

static peri_status read_names(csv_layout *self, const csv_input *input, bool is_comment, int32_t unnamed) {
  csv_rows rows;
  peri_status status = csv_rows_open(&rows, input, self->delimiter, self->line);
  if (!status) status = csv_rows_next(&rows);
  const char *cell = rows.cells.data;
  for (int32_t i = 0; !status && i < self->width; i++) {
    const char *name = "";
    if (i >= unnamed && i - unnamed < rows.count) {
      name = cell_unguarded(i == unnamed && is_comment ? cell + strspn(cell, "# ") : cell);
      cell += strlen(cell) + 1;
    }
    strbuf_append(&self->names, name, strlen(name) + 1);
  }
  csv_rows_close(&rows);
  return status ? status : strbuf_status(&self->names);
}

/* Whether the first row could be either names or data. Numbers can be names too: pandas numbers columns that have none,
 * and a grid has its coordinates along the top, beside an empty corner. */
static bool is_doubtful(const csv_sample *self, int start) {
  const row_shape *first = &self->rows[start];
  if (first->texts) return first->numbers || first->absent;
  const int below = self->count - start - 1;
  bool has_corner = first->starts_empty && first->numbers && below > 0;
  bool has_labels = first->counts_up && below > 1;
  for (const row_shape *row = first + 1; row < self->rows + self->count; row++) {
    has_corner &= !row->starts_empty;
    has_labels &= !row->wholes;
  }
  return has_corner || has_labels;
}

/* One column with decimal commas looks like two of whole numbers, except that only fractions start with a zero. */
static peri_status check_fractions(const csv_sample *self, int start) {
  int64_t line = 0;
  for (const row_shape *row = self->rows + start; row < self->rows + self->count; row++) {
    if (row->count > 2 || row->wholes < row->count) return PERI_OK;
    if (!line && row->count == 2 && row->ends_padded) line = row->line;
  }
  if (!line) return PERI_OK;
  return FAIL(PERI_INVALID,
              "line %" PRId64 ": its comma may separate two cells, or be a decimal mark; give delimiter = \",\" or "
              "decimal = \",\"",
              line);
}

static peri_status describe(csv_layout *self, const csv_input *input, const csv_sample *taken, int start) {
  const row_shape *first = &taken->rows[start];
  const perix_csv_header header = input->options.header;
  if (header == PERIX_CSV_DETECT && is_doubtful(taken, start))
    return FAIL(PERI_INVALID,
                "line %" PRId64 ": it may be the header, or a row of data; give header = true or "
                "header = false, or the option 'skip' if the table starts further down",
                first->line);
  self->has_header = header == PERIX_CSV_DETECT ? first->texts > 0 : header == PERIX_CSV_HEADER;
  self->line = first->line;
  /* Empty cells at the end of the first row are columns if rows below fill them, and otherwise spare delimiters. */
  int32_t reach = 1;
  for (const row_shape *row = first; row < taken->rows + taken->count; row++)
    if (row->reach > reach) reach = row->reach;
  self->least_width = reach < first->count ? reach : first->count;
  self->width = self->has_header ? self->least_width : first->count;
  if (self->least_width < self->width - 1) self->least_width = self->width - 1;
  return self->has_header ? read_names(self, input, first->is_comment, 0) : PERI_OK;
}

peri_status csv_layout_find(csv_layout *self, const csv_input *input) {
  perix_csv_options options = input->options;
  csv_rows rows;
  peri_status status = csv_rows_open(&rows, input, ',', 1);
  char declared = '\0';
  if (!status) declared = csv_rows_declared_delimiter(&rows);
  csv_rows_close(&rows);
  TRY(status);
  const int64_t first_line = declared && options.first_line < 2 ? 2 : options.first_line;
  if (!options.delimiter) options.delimiter = declared;
  self->delimiter = options.delimiter;
  if (!self->delimiter) TRY(csv_delimiter_find(input, first_line, &self->delimiter));
  csv_sample taken;
  TRY(csv_sample_take(&taken, input, self->delimiter, first_line));
  if (!taken.count)
    return FAIL(PERI_INVALID, "it has no rows%s", options.first_line ? " after those that are skipped" : "");
  int start = options.first_line ? 0 : after_comments(&taken, options.header);
  if (options.header != PERIX_CSV_NO_HEADER && has_row_names(&taken, start)) {
    self->has_header = true;
    self->line = taken.rows[start].line;
    self->least_width = self->width = taken.rows[start].count + 1;
    return read_names(self, input, taken.rows[start].is_comment, 1);
  }
  if (!options.first_line && options.header != PERIX_CSV_NO_HEADER) TRY(skip_title(&taken, &options, &start));
  if (self->delimiter == ',' && !options.delimiter && !options.decimal) TRY(check_fractions(&taken, start));
  return describe(self, input, &taken, start);
}
