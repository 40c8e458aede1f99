/* Applies a perix_struct_map to structs on the host. */
#ifndef PERI_IO_STRUCT_MAP_H
#define PERI_IO_STRUCT_MAP_H

#include "io/binding.h"

/* Fills `count` structs of `size` bytes from structs of `from_size` bytes, as `sources` says. */
void structs_gather(const int32_t *sources, void *to, int64_t size, const void *from, int64_t from_size, int64_t count);
/* Lowers each byte of `count` structs of `size` bytes to its limit. */
void structs_clamp(const uint8_t *limits, void *structs, int64_t size, int64_t count);

#endif
