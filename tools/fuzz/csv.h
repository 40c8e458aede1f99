/* The fuzzer's entry to the CSV reader, and the check that all its parts use. */
#ifndef PERI_FUZZ_CSV_H
#define PERI_FUZZ_CSV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline void require(bool condition) {
  if (!condition) __builtin_trap();
}

void try_csv(const uint8_t *data, size_t size);

#endif
