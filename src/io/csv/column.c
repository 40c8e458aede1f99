/* Infers a column's type and decimal mark from all of its cells. */
#include "io/csv/column.h"

#include <math.h>

static char other_mark(char mark) { return mark == ',' ? '.' : ','; }

static void note(csv_column *self, csv_sighting what, int64_t line) {
  if (!self->seen[what]) self->seen[what] = line;
}

static void set_decimal(csv_column *self, char mark) {
  self->decimal = mark;
  self->stale |= self->assumed && self->assumed != mark;
}

/* A cell that is a number under only one decimal mark settles the mark of its column. */
static cell_kind read_unsettled(csv_column *self, const char *cell, int64_t line, csv_number *out) {
  const cell_kind with_point = cell_read(cell, '.', out);
  if (with_point != CELL_TEXT && !out->marked) return with_point;
  csv_number other;
  const cell_kind with_comma = cell_read(cell, ',', &other);
  if (with_point == CELL_TEXT && with_comma == CELL_TEXT) return CELL_TEXT;
  if (with_point == CELL_TEXT || with_comma == CELL_TEXT) {
    set_decimal(self, with_point == CELL_TEXT ? ',' : '.');
  } else {
    note(self, SEEN_AMBIGUOUS, line);
    if (!self->assumed) self->assumed = with_point == CELL_REAL ? '.' : ',';
  }
  if ((self->decimal ? self->decimal : self->assumed) == '.') return with_point;
  *out = other;
  return with_comma;
}

static void note_whole(csv_column *self, const csv_number *number, int64_t line) {
  const uint64_t most =
      self->wanted == PERIX_CSV_UNSIGNED ? (number->negative ? 0 : UINT64_MAX) : (uint64_t)INT64_MAX + number->negative;
  const double size = fabs(number->real);
  if (number->huge || number->magnitude > most)
    note(self, SEEN_TOO_LARGE, line);
  else if (size >= 0x1p53 && (size >= 0x1p64 || (uint64_t)size != number->magnitude))
    note(self, SEEN_INEXACT, line);
  self->has_codes |= number->padded;
}

/* A whole number that a double rounds may differ from a sentinel that it compares equal to. */
static bool is_sentinel(cell_kind kind, const csv_number *number, const double *sentinels) {
  if (kind != CELL_REAL && (kind != CELL_WHOLE || fabs(number->real) >= 0x1p53)) return false;
  while (!isnan(*sentinels) && *sentinels != number->real) sentinels++;
  return !isnan(*sentinels);
}

cell_kind column_read(csv_column *self, const char *cell, int64_t line, const perix_csv_options *options,
                      csv_number *out) {
  self->is_filled |= *cell != '\0';
  if (options->missing && cell_is_listed(cell, options->missing)) cell = "";
  cell_kind kind = self->decimal ? cell_read(cell, self->decimal, out) : read_unsettled(self, cell, line, out);
  if (options->sentinels && is_sentinel(kind, out, options->sentinels)) kind = cell_read("", '.', out);
  if (kind == CELL_TEXT && self->wanted != PERIX_CSV_ANY && !self->may_be_text && cell_read_truth(cell, out))
    kind = CELL_WHOLE;
  if (kind == CELL_MISSING) {
    note(self, SEEN_MISSING, line);
  } else if (kind != CELL_TEXT) {
    self->numbers++;
    self->has_reals |= kind == CELL_REAL;
    if (kind == CELL_WHOLE) note_whole(self, out, line);
  } else if (self->decimal && cell_read(cell, other_mark(self->decimal), out) != CELL_TEXT) {
    self->numbers++;
    note(self, SEEN_CONFLICT, line);
  } else {
    self->texts++;
    note(self, SEEN_TEXT, line);
  }
  return kind;
}

csv_sighting column_settle_type(csv_column *self) {
  if (self->wanted == PERIX_CSV_TEXT) return SEEN_COUNT;
  const bool is_free = self->wanted == PERIX_CSV_ANY;
  const bool has_identifiers = is_free && self->has_codes && !self->has_reals;
  if (self->may_be_text && (has_identifiers || (self->texts && self->texts >= self->numbers))) {
    self->stale = self->type != PERIX_CSV_TEXT;
    self->type = PERIX_CSV_TEXT;
    return SEEN_COUNT;
  }
  if (self->texts) return SEEN_TEXT;
  if (self->seen[SEEN_CONFLICT]) return SEEN_CONFLICT;
  if (self->wanted == PERIX_CSV_FLOAT) return SEEN_COUNT;
  if (!is_free && self->seen[SEEN_MISSING]) return SEEN_MISSING;
  if (!self->numbers) self->type = PERIX_CSV_FLOAT;
  /* Among fractions a long whole number is a measurement, and may be rounded as they are. */
  if (is_free && self->has_reals) return SEEN_COUNT;
  if (self->seen[SEEN_TOO_LARGE]) return SEEN_TOO_LARGE;
  return self->type == PERIX_CSV_FLOAT && self->seen[SEEN_INEXACT] ? SEEN_INEXACT : SEEN_COUNT;
}

csv_sighting column_settle_decimal(csv_column *self, char shown, char delimiter) {
  if (self->decimal || !self->assumed) return SEEN_COUNT;
  /* Where commas or spaces separate the cells, a point is a decimal point unless another column says otherwise. */
  if (self->assumed == '.' && (delimiter == ',' || delimiter == ' ')) {
    if (shown == ',') return SEEN_AMBIGUOUS;
    shown = '.';
  }
  if (!shown) return SEEN_AMBIGUOUS;
  set_decimal(self, shown);
  return SEEN_COUNT;
}
