/* Finds a CSV file's delimiter, where its table starts, and whether that has a header. */
#ifndef PERI_IO_CSV_LAYOUT_H
#define PERI_IO_CSV_LAYOUT_H

#include "io/csv/rows.h"

typedef struct csv_layout {
  char delimiter;
  bool has_header;
  int64_t line;        /* Of the header, or else of the first row. */
  int32_t width;       /* A row may have more cells only if they are empty. */
  int32_t least_width; /* A row with fewer is short. */
  strbuf names;        /* If there is a header: `width` of them, each with a NUL after it. */
} csv_layout;

/* Start from {0}, and free `names` after a failure too. */
peri_status csv_layout_find(csv_layout *self, const csv_input *input);

#endif
