/* What the text of a cell means: a number, a missing one, or text. No result depends on the process's locale. */
#ifndef PERI_IO_CSV_CELL_H
#define PERI_IO_CSV_CELL_H

#include "base/strbuf.h"

typedef enum cell_kind { CELL_TEXT, CELL_MISSING, CELL_WHOLE, CELL_REAL } cell_kind;

typedef struct csv_number {
  double real;        /* Correctly rounded. */
  uint64_t magnitude; /* Of a whole number, unless it is huge. */
  bool negative;
  bool huge;   /* It has more than 64 bits. */
  bool padded; /* It has leading zeros, as an identifier may. */
  bool marked; /* It has a point or a comma. */
} csv_number;

/* Reads a cell whose decimal mark is '.' or ','. The other mark, a space or an apostrophe may group the thousands. A
 * number is whole if it has no decimal mark and no exponent. */
cell_kind cell_read(const char *text, char decimal, csv_number *out);
/* The same, under whichever decimal mark makes it a number. */
cell_kind cell_read_either(const char *text, csv_number *out);
/* Reads TRUE as 1 and FALSE as 0, in any case. */
bool cell_read_truth(const char *text, csv_number *out);
/* Whether the text is in a list like `missing` of perix_csv_options, which may be NULL. */
bool cell_is_listed(const char *text, const char *list);
/* Whether a line that starts so is a comment, if it is above the table. */
bool cell_is_comment(const char *text);

/* Whether a spreadsheet would take the text for a formula or a number, or a reader for anything but text. It is then
 * saved after an apostrophe. Leading apostrophes are ignored, so that the rule can be undone. */
bool cell_needs_guard(const char *text);
/* The text without the apostrophe that saving would have put before it. */
const char *cell_unguarded(const char *text);

/* The start of a cell, in quotes, for a message. */
short_string cell_shown(const char *text);

#endif
