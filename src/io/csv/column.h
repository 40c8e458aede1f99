/* What the cells of a CSV column have shown, and the type and decimal mark that follow from that. */
#ifndef PERI_IO_CSV_COLUMN_H
#define PERI_IO_CSV_COLUMN_H

#include "io/binding.h"
#include "io/csv/cell.h"

typedef union csv_value {
  int64_t whole;
  double real;
} csv_value;

/* The first cell of some sort in a column, for a message. */
typedef enum csv_sighting {
  SEEN_TEXT,
  SEEN_MISSING,
  SEEN_INEXACT,   /* A whole number that a double would round. */
  SEEN_TOO_LARGE, /* One that the column's integers cannot hold. */
  SEEN_AMBIGUOUS, /* A number such as 1,234, whose value depends on the decimal mark. */
  SEEN_CONFLICT,  /* One whose decimal mark is not that of the cells above. */
  SEEN_COUNT
} csv_sighting;

typedef struct csv_column {
  perix_csv_type wanted;
  perix_csv_type type; /* What it is being stored as. It starts as integers, and only widens. */
  int32_t slot;        /* Its place in a row of values. */
  char decimal;        /* 0 until a cell, or an option, has settled it. */
  char assumed;        /* The mark that ambiguous cells were read with meanwhile. */
  bool may_be_text;
  bool stale; /* What is stored was read under a wrong assumption, so the file has to be read again. */
  bool has_reals, is_filled;
  bool has_codes; /* Whole numbers that are spelled as identifiers are, such as 007. */
  int64_t numbers, texts;
  int64_t seen[SEEN_COUNT]; /* Lines, or 0. */
  strbuf text;
} csv_column;

/* Reads a cell and takes note of what it shows. */
cell_kind column_read(csv_column *self, const char *cell, int64_t line, const perix_csv_options *options,
                      csv_number *out);

/* These two settle a column that has been read to its end. Each gives what stands in the way, or SEEN_COUNT. */
csv_sighting column_settle_type(csv_column *self);
/* `shown` is the one decimal mark that the other columns have, or 0. */
csv_sighting column_settle_decimal(csv_column *self, char shown, char delimiter);

#endif
