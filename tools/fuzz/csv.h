/* The fuzzer's entry to the CSV reader. */
#ifndef PERI_FUZZ_CSV_H
#define PERI_FUZZ_CSV_H

#include <stddef.h>
#include <stdint.h>

void try_csv(const uint8_t *data, size_t size);

#endif
