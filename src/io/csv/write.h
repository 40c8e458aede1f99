/* Writes columns and matrices as CSV that loads as the same values, and in which a spreadsheet finds no formula. */
#ifndef PERI_IO_CSV_WRITE_H
#define PERI_IO_CSV_WRITE_H

#include "io/atomic_write.h"
#include "io/binding.h"

peri_status csv_write_table(atomic_file *to, const perix_save_request *request);

#endif
