/* Tokenises the first rows with each likely delimiter, and takes the one under which they most look like a table. */
#include "io/csv/layout.h"

#include "base/error.h"
#include "io/csv/cell.h"

#include <inttypes.h>
#include <string.h>

enum {
  SAMPLE_ROWS = 256,
  FEWEST_ROWS = 8,
  SAMPLE_BYTES = 256 << 10,
  WIDE_VOTES = 3 /* A row of several cells outvotes this many lines of a title. */
};

typedef struct row_shape {
  int64_t line;
  int32_t count, reach, texts, numbers;
  bool is_comment;
  bool is_numbered; /* It starts as the header does that pandas writes for columns with no names. */
} row_shape;

typedef struct sample {
  char delimiter;
  bool clean_quotes;
  int count;
  row_shape rows[SAMPLE_ROWS];
} sample;

static row_shape shape_of(const csv_rows *rows) {
  const char *cell = rows->cells.data;
  row_shape shape = {.line = rows->line, .count = rows->count, .reach = rows->reach};
  shape.is_comment = cell_is_comment(cell) || (strcmp(cell, "#") == 0 && (rows->delimiter == ' ' || rows->reach == 1));
  static const char NUMBERED[] = {'\0', '0', '\0', '1', '\0'};
  shape.is_numbered = rows->cells.length >= sizeof NUMBERED && memcmp(cell, NUMBERED, sizeof NUMBERED) == 0;
  for (int32_t i = 0; i < rows->reach; i++, cell += strlen(cell) + 1) {
    const cell_kind kind = cell_is_listed(cell, rows->input->options.missing) ? CELL_MISSING : cell_kind_of(cell);
    shape.texts += kind == CELL_TEXT;
    shape.numbers += kind == CELL_WHOLE || kind == CELL_REAL;
  }
  return shape;
}

/* After a failure, the sample has the rows before it. */
static peri_status take_sample(sample *self, const csv_input *input, char delimiter, int64_t first_line) {
  self->delimiter = delimiter;
  self->count = 0;
  csv_rows rows;
  peri_status status = csv_rows_open(&rows, input, delimiter, first_line);
  while (!status && self->count < (rows.at < SAMPLE_BYTES ? SAMPLE_ROWS : FEWEST_ROWS)) {
    status = csv_rows_next(&rows);
    if (status || !rows.count) break;
    self->rows[self->count++] = shape_of(&rows);
  }
  self->clean_quotes = !rows.stray_quotes && !(status && rows.parser.status);
  csv_rows_close(&rows);
  return status;
}

/* The commonest number of cells in a row, with or without the empty ones at its end. */
static int32_t usual_width(const sample *self, bool with_empty) {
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

/* How well a delimiter does. It is 0 if the delimiter does not split the rows. */
static int score_of(const sample *self, char decimal) {
  const int32_t width = usual_width(self, true);
  if (width < 2) return 0;
  int score = self->clean_quotes ? 2 * SAMPLE_ROWS : 0;
  int texts = 0;
  int numeric = 0;
  for (const row_shape *row = self->rows; row < self->rows + self->count; row++) {
    if (row->count != width || row->is_comment) continue;
    score += 1 + (row->numbers > 0);
    texts += row->texts > 0;
    numeric += row->texts == 0;
  }
  /* Spaces are common in text, so they separate only numbers, below at most a title and a header. */
  if (self->delimiter == ' ' && (texts > 2 || !numeric || self->rows[self->count - 1].texts)) return 0;
  return self->delimiter == decimal && !texts ? 0 : score;
}

static bool has_numbers(const sample *self, int from) {
  for (int i = from; i < self->count; i++)
    if (self->rows[i].numbers && !self->rows[i].is_comment) return true;
  return false;
}

static int rows_of_numbers(const sample *self) {
  int count = 0;
  for (int i = 0; i < self->count; i++) count += self->rows[i].numbers && !self->rows[i].texts;
  return count;
}

/* On a tie the earlier wins, so that `1,5;2,5` has two cells. Spaces are tried only if nothing else splits the rows. */
static peri_status find_delimiter(const csv_input *input, int64_t first_line, char *delimiter) {
  sample tried;
  int best = 0;
  int unsplit_numbers = 0;
  for (const char *each = "\t;,| "; *each && !(*each == ' ' && best); each++) {
    const peri_status status = take_sample(&tried, input, *each, first_line);
    if (status && status != PERI_INVALID) return status;
    if (*each == '\t') unsplit_numbers = rows_of_numbers(&tried);
    const int score = score_of(&tried, input->options.decimal);
    if (score <= best) continue;
    if (*each == ' ' && unsplit_numbers >= rows_of_numbers(&tried)) {
      if (tried.rows[0].count == 1) break;
      return FAIL(PERI_INVALID,
                  "line %" PRId64
                  ": its spaces may separate cells or thousands; give delimiter = \" \" or delimiter = \";\"",
                  tried.rows[tried.count - 1].line);
    }
    best = score;
    *delimiter = *each;
  }
  if (!best && *delimiter == input->options.decimal) *delimiter = ';';
  return PERI_OK;
}

/* NumPy writes a header as a comment, so the last one stays if it fits the numbers below it. */
static int after_comments(const sample *self, perix_csv_header header) {
  int start = 0;
  while (start < self->count - 1 && self->rows[start].is_comment) start++;
  if (!start || header == PERIX_CSV_NO_HEADER || self->delimiter == ' ') return start;
  const row_shape *row = &self->rows[start];
  return row->numbers && row[-1].texts == row->count && row[-1].count == row->count && row->count > 1 ? start - 1
                                                                                                      : start;
}

/* A title is the rows with text that do not reach as far as the table's do. */
static peri_status skip_title(const sample *self, const perix_csv_options *options, int *start) {
  const int32_t reach = usual_width(self, false);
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

static peri_status read_names(csv_layout *self, const csv_input *input, bool is_comment) {
  csv_rows rows;
  peri_status status = csv_rows_open(&rows, input, self->delimiter, self->line);
  if (!status) status = csv_rows_next(&rows);
  const char *cell = rows.cells.data;
  for (int32_t i = 0; !status && i < self->width; i++) {
    const char *name = "";
    if (i < rows.count) {
      name = cell_unguarded(i == 0 && is_comment ? cell + strspn(cell, "# ") : cell);
      cell += strlen(cell) + 1;
    }
    strbuf_append(&self->names, name, strlen(name) + 1);
  }
  csv_rows_close(&rows);
  return status ? status : strbuf_status(&self->names);
}

static peri_status describe(csv_layout *self, const csv_input *input, const sample *taken, int start) {
  const row_shape *first = &taken->rows[start];
  const perix_csv_header header = input->options.header;
  if (header == PERIX_CSV_DETECT && ((first->texts && first->numbers) || first->is_numbered))
    return FAIL(PERI_INVALID,
                "line %" PRId64 ": it has numbers, but may be a header; give header = true or "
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
  return self->has_header ? read_names(self, input, first->is_comment) : PERI_OK;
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
  if (!self->delimiter) {
    self->delimiter = options.usual_delimiter;
    TRY(find_delimiter(input, first_line, &self->delimiter));
  }
  sample taken;
  TRY(take_sample(&taken, input, self->delimiter, first_line));
  if (!taken.count)
    return FAIL(PERI_INVALID, "it has no rows%s", options.first_line ? " after those that are skipped" : "");
  int start = 0;
  if (!options.first_line) {
    start = after_comments(&taken, options.header);
    if (options.header != PERIX_CSV_NO_HEADER) TRY(skip_title(&taken, &options, &start));
  }
  return describe(self, input, &taken, start);
}
