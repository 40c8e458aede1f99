/* Moves an array's elements, in row-major order, through one host buffer of bounded size. */
#ifndef PERI_IO_CHUNKED_COPY_H
#define PERI_IO_CHUNKED_COPY_H

#include "io/atomic_write.h"
#include "io/manifest.h"

/* Enough for a copy to or from a GPU to be staged on several threads. */
enum { CHUNK_BYTES = 16 << 20 };
_Static_assert((int)PERIX_MAX_STRUCT_BYTES <= (int)CHUNK_BYTES, "a chunk holds whole elements");

/* Gives exactly the next `bytes` bytes, or fails. */
typedef peri_status byte_source(void *context, void *buffer, int64_t bytes);

/* Fills any view of a new array. A chunk consists of whole rows (slices of the first dimension), if a row fits in
 * CHUNK_BYTES. */
peri_status chunked_fill(const peri_array *target, byte_source *source, void *context);
/* The same, from elements in the entry's byte order and layout. `map` is for structs, and otherwise NULL. */
peri_status chunked_fill_entry(const peri_array *target, const file_entry *entry, const perix_struct_map *map,
                               byte_source *source, void *context);
peri_status chunked_write(atomic_file *to, const perix_save_item *item);

/* Reads an array in amounts of the caller's choosing. Start from {.array = ...}. */
typedef struct chunked_reader {
  const peri_array *array;
  const uint8_t *limits; /* As in perix_struct_map. */
  int64_t fetched;       /* Bytes of the array. */
  char *buffer;
  int64_t held;
  int64_t used;
} chunked_reader;

/* `bytes` must not pass the array's end. */
peri_status chunked_reader_read(chunked_reader *self, void *out, int64_t bytes);
/* Frees the buffer and goes back to the start. */
void chunked_reader_reset(chunked_reader *self);

#endif
