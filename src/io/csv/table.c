/* Stores each cell as what its column has been so far. If a later cell proves that wrong, and the stored values cannot
 * be converted, the file is read once more with what is known by then. */
#include "io/csv/table.h"

#include "base/error.h"
#include "base/heap.h"
#include "io/csv/batches.h"

#include <inttypes.h>
#include <string.h>

static bool holds_numbers(const csv_column *column) { return column->type >= PERIX_CSV_FLOAT; }

static void widen(csv_contents *self, csv_column *column) {
  for (int64_t row = 0; row < self->rows; row++) {
    csv_value *value = &self->values[row * self->slots + column->slot];
    value->real = column->type == PERIX_CSV_UNSIGNED ? (double)(uint64_t)value->whole : (double)value->whole;
  }
  column->type = PERIX_CSV_FLOAT;
}

static void store(csv_contents *self, csv_column *column, const char *cell, int64_t line) {
  csv_number number = {0};
  cell_kind kind = CELL_TEXT;
  if (column->wanted != PERIX_CSV_TEXT) kind = column_read(column, cell, line, &self->input.options, &number);
  if (!self->rows && column->texts) column->type = PERIX_CSV_TEXT;
  if (column->type == PERIX_CSV_TEXT) {
    const char *text = cell_unguarded(cell);
    strbuf_append(&column->text, text, strlen(text) + 1);
    return;
  }
  if (kind != CELL_WHOLE && column->type != PERIX_CSV_FLOAT) widen(self, column);
  csv_value *value = &self->values[self->rows * self->slots + column->slot];
  if (column->type != PERIX_CSV_FLOAT)
    value->whole = (int64_t)(number.negative ? -number.magnitude : number.magnitude);
  else
    value->real = number.real;
}

/* Its only failure is that of a column's text, which the strbuf remembers. */
static void store_batch(void *context, const csv_batch *batch) {
  csv_contents *self = context;
  const char *cell = batch->cells.data;
  for (int64_t row = 0; row < batch->count; row++, self->rows++)
    for (int32_t i = 0; i < self->layout.width; i++, cell += strlen(cell) + 1)
      if (self->columns[i].type != PERIX_CSV_OMITTED) store(self, &self->columns[i], cell, batch->lines[row]);
}

static peri_status make_room(void *context, int64_t rows) {
  csv_contents *self = context;
  if (self->rows + rows <= self->capacity) return PERI_OK;
  const int64_t capacity = self->rows + self->rows / 2 + rows;
  csv_value *values = heap_resize(self->values, (size_t)(capacity * self->slots) * sizeof *values);
  if (!values) return PERI_OUT_OF_MEMORY;
  self->values = values;
  self->capacity = capacity;
  return PERI_OK;
}

static peri_status read_rows(csv_contents *self) {
  self->rows = 0;
  TRY(csv_batches_read(&self->input, &self->layout, &(csv_consumer){make_room, store_batch, self}));
  for (int32_t i = 0; i < self->layout.width; i++) TRY(strbuf_status(&self->columns[i].text));
  return PERI_OK;
}

static const char *word_at(const char *words, int32_t index) {
  while (index--) words += strlen(words) + 1;
  return words;
}

/* Reads the cell again, as it is only now known to matter. */
static peri_status refuse(const csv_contents *self, int32_t index, csv_sighting what) {
  static const char *const PROBLEMS[SEEN_COUNT] = {
      [SEEN_TEXT] = "is not a number; list it in the option 'missing', leave the line out with 'skip', or give the "
                    "column the dtype \"string\"",
      [SEEN_MISSING] = "is a missing number, which no integer can hold; give the column a float dtype",
      [SEEN_INEXACT] = "would be rounded in the float64 that other cells need; give the column the dtype \"string\" or "
                       "\"float64\"",
      [SEEN_TOO_LARGE] =
          "does not fit in the column's 64-bit integers; give the column the dtype \"string\" or \"float64\"",
      [SEEN_AMBIGUOUS] = "may have a decimal mark or a thousands separator; give decimal = \".\" or decimal = \",\"",
      [SEEN_CONFLICT] = "does not have the column's decimal mark; check the option 'decimal', or give the column the "
                        "dtype \"string\""};
  const int64_t line = self->columns[index].seen[what];
  const char *name = self->layout.has_header ? word_at(self->layout.names.data, index) : "";
  const short_string label = *name ? cell_shown(name) : format_number(index + 1);
  csv_rows rows;
  peri_status status = csv_rows_open(&rows, &self->input, self->layout.delimiter, line);
  if (!status) status = csv_rows_next_data(&rows);
  if (!status)
    status = FAIL(PERI_INVALID, "line %" PRId64 ", column %s: %s %s", line, label.chars,
                  cell_shown(index < rows.count ? word_at(rows.cells.data, index) : "").chars, PROBLEMS[what]);
  csv_rows_close(&rows);
  return status;
}

/* The one decimal mark that columns of numbers have shown, or 0. */
static char shown_decimal(const csv_contents *self) {
  char shown = '\0';
  for (const csv_column *column = self->columns; column < self->columns + self->layout.width; column++) {
    if (!column->decimal || column->texts || column->has_codes) continue;
    if (shown && shown != column->decimal) return '\0';
    shown = column->decimal;
  }
  return shown;
}

/* Between commas, and with no decimal comma anywhere, 192.168.100.200 is an identifier and not a grouped number. */
static void find_dotted_identifiers(csv_contents *self) {
  if (self->layout.delimiter != ',' || self->input.options.decimal) return;
  csv_column *const end = self->columns + self->layout.width;
  for (const csv_column *column = self->columns; column < end; column++)
    if (column->decimal == ',' && column->has_reals && !column->texts) return;
  for (csv_column *column = self->columns; column < end; column++) column->has_codes |= column->decimal == ',';
}

static peri_status settle(csv_contents *self) {
  find_dotted_identifiers(self);
  const char shown = shown_decimal(self);
  for (int32_t i = 0; i < self->layout.width; i++) {
    csv_column *column = &self->columns[i];
    if (column->type == PERIX_CSV_OMITTED) continue;
    csv_sighting problem = column_settle_type(column);
    if (problem == SEEN_COUNT && holds_numbers(column))
      problem = column_settle_decimal(column, shown, self->layout.delimiter);
    if (problem != SEEN_COUNT) return refuse(self, i, problem);
  }
  return PERI_OK;
}

/* Forgets the cells that a column has seen, but not what has been settled. */
static void restart(csv_column *column) {
  strbuf_free(&column->text);
  const perix_csv_type wanted = column->type == PERIX_CSV_TEXT ? PERIX_CSV_TEXT : column->wanted;
  *column = (csv_column){.wanted = wanted,
                         .type = wanted == PERIX_CSV_ANY ? PERIX_CSV_INTEGER : wanted,
                         .slot = column->slot,
                         .decimal = column->decimal,
                         .may_be_text = column->may_be_text};
}

static peri_status read_again_if_stale(csv_contents *self) {
  csv_column *const end = self->columns + self->layout.width;
  bool stale = false;
  for (const csv_column *column = self->columns; column < end; column++) stale |= column->stale;
  if (!stale) return PERI_OK;
  for (csv_column *column = self->columns; column < end; column++) restart(column);
  TRY(read_rows(self));
  TRY(settle(self));
  for (const csv_column *column = self->columns; column < end; column++)
    if (column->stale) return FAIL(PERI_INVALID, "it changed while it was being read");
  return PERI_OK;
}

/* A column with no name and no cells comes from spare delimiters. Without a header, only those at the end do. */
static void omit_blank_columns(csv_contents *self) {
  const char *name = self->layout.names.data;
  for (int32_t i = self->layout.width - 1; !name && i > 0 && !self->columns[i].is_filled; i--) {
    if (!holds_numbers(&self->columns[i])) break;
    self->columns[i].type = PERIX_CSV_OMITTED;
  }
  for (int32_t i = 0; name && i < self->layout.width; i++, name += strlen(name) + 1)
    if (!*name && holds_numbers(&self->columns[i]) && !self->columns[i].is_filled)
      self->columns[i].type = PERIX_CSV_OMITTED;
}

static peri_status unify_matrix(csv_contents *self) {
  bool has_floats = false;
  for (const csv_column *column = self->columns; column < self->columns + self->layout.width; column++) {
    if (column->type == PERIX_CSV_TEXT) return PERI_OK;
    has_floats |= column->type == PERIX_CSV_FLOAT;
  }
  for (int32_t i = 0; has_floats && i < self->layout.width; i++) {
    csv_column *column = &self->columns[i];
    if (column->type <= PERIX_CSV_FLOAT) continue;
    if (column->seen[SEEN_INEXACT]) return refuse(self, i, SEEN_INEXACT);
    widen(self, column);
  }
  self->is_matrix = true;
  return PERI_OK;
}

peri_status csv_contents_read(csv_contents *self, const uint8_t *wanted, bool allow_matrix) {
  csv_contents_clear(self);
  self->columns = heap_alloc((size_t)self->layout.width * sizeof *self->columns);
  if (!self->columns) return PERI_OUT_OF_MEMORY;
  /* A file that was taken for a matrix by its first row has to be one. */
  const bool expects_text = self->layout.has_header || self->input.options.header == PERIX_CSV_NO_HEADER;
  for (int32_t i = 0; i < self->layout.width; i++) {
    const bool is_open = wanted[i] == PERIX_CSV_ANY || wanted[i] & PERIX_CSV_UNLESS_TEXT;
    self->columns[i] = (csv_column){.wanted = wanted[i] & ~PERIX_CSV_UNLESS_TEXT,
                                    .slot = self->slots,
                                    .decimal = self->input.options.decimal,
                                    .may_be_text = is_open && expects_text};
    restart(&self->columns[i]);
    self->slots += holds_numbers(&self->columns[i]);
  }
  TRY(read_rows(self));
  TRY(settle(self));
  TRY(read_again_if_stale(self));
  omit_blank_columns(self);
  return allow_matrix && !self->layout.has_header ? unify_matrix(self) : PERI_OK;
}

void csv_contents_clear(csv_contents *self) {
  for (int32_t i = 0; self->columns && i < self->layout.width; i++) strbuf_free(&self->columns[i].text);
  heap_free(self->columns);
  heap_free(self->values);
  *self = (csv_contents){.input = self->input, .layout = self->layout};
}
