/* A file's manifest: the names, dtypes, shapes and offsets of its arrays, as its headers give them. */
#ifndef PERI_IO_MANIFEST_H
#define PERI_IO_MANIFEST_H

#include "base/strbuf.h"
#include "io/binding.h"

typedef struct file_entry {
  perix_file_item item; /* Owns its strings. */
  peri_dtype dtype;
  int64_t struct_bytes; /* If it is not 0, the elements are structs, and `dtype` does not apply. */
  strbuf members;       /* The item points into these two. */
  strbuf member_names;
  bool is_text; /* It is one string of `bytes` bytes, which is no array. */
  int rank;
  int64_t shape[PERI_MAX_RANK];
  bool big_endian;
  bool column_major;
  int64_t offset; /* Of the elements, in the file or in its member. */
  int64_t bytes;
  int64_t member; /* Its index in a ZIP archive. */
} file_entry;

/* Start from {0}. */
typedef struct file_manifest {
  file_entry *entries;
  int64_t count;
  int64_t capacity;
  strbuf metadata; /* As perix_file_metadata gives it. */
} file_manifest;

/* Adds a zeroed entry, which stays where it is until the next is added. `name` may be NULL. */
peri_status manifest_add(file_manifest *self, const char *name, size_t name_bytes, file_entry **out);
void manifest_free(file_manifest *self);

/* Sets `bytes` from the dtype and the shape, or fails if that overflows. */
peri_status entry_compute_bytes(file_entry *self);
/* Takes this thread's message as the reason why the entry cannot be loaded. The others still can. */
peri_status entry_set_unsupported(file_entry *self);

#endif
