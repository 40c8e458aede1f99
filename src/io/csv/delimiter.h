/* Finds which character separates the cells of a CSV file. */
#ifndef PERI_IO_CSV_DELIMITER_H
#define PERI_IO_CSV_DELIMITER_H

#include "io/csv/rows.h"

peri_status csv_delimiter_find(const csv_input *input, int64_t first_line, char *out);

#endif
