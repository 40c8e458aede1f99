/* An open file, and the table that each format fills. */
#ifndef PERI_IO_FORMAT_H
#define PERI_IO_FORMAT_H

#include "io/chunked_copy.h"

/* Deflate's best case: a match of 258 bytes in 2 bits. */
enum { DEFLATE_MAX_RATIO = 1032 };

/* Takes all of an entry's bytes from the source. */
typedef peri_status entry_consumer(void *consumer, const file_entry *entry, byte_source *source, void *context);

typedef struct file_format {
  const char *name;
  /* Lists the file's arrays in its manifest, and checks them against the file's size. */
  peri_status (*read_manifest)(perix_file *file);
  /* A format of arrays has `stream`, which gives the stored elements to a consumer. A format of images has `read`,
   * which fills a new array. Either may be called again after a failure. */
  peri_status (*stream)(perix_file *file, const file_entry *entry, entry_consumer *consume, void *consumer);
  peri_status (*read)(perix_file *file, const file_entry *entry, const peri_array *target);
  /* Frees `state`, which is not NULL. */
  void (*release)(void *state);
  peri_status (*write)(atomic_file *to, const perix_save_request *request);
} file_format;

struct perix_file {
  int descriptor;
  int64_t bytes;
  bool upright;
  const perix_csv_options *csv; /* NULL unless the file may be CSV. */
  const file_format *format;
  file_manifest manifest;
  void *state;
};

extern const file_format npy_format, npz_format, safetensors_format, png_format, jpeg_format, csv_format;

/* A position in a file. */
typedef struct file_position {
  const perix_file *file;
  int64_t at;
} file_position;

/* A byte_source over a file_position. */
peri_status file_read_at(void *position, void *buffer, int64_t bytes);
/* A format's `stream`, for elements that are stored uncompressed. */
peri_status stream_plain_entry(perix_file *file, const file_entry *entry, entry_consumer *consume, void *consumer);

#endif
