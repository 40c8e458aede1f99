/* Opens a file, detects its format, and hands the work to that format. */
#include "base/dtype.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "base/thread_pool.h"
#include "exec/capture.h"
#include "io/chunked_copy.h"
#include "io/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  /* One thread copies from the page cache at a fraction of the memory's speed; less than this is not worth sharing. */
  READ_SHARE_BYTES = 1 << 20,
  PREFIX_BYTES = 32,
  ENDED_EARLY = -1
};

typedef struct parallel_read {
  file_position from;
  char *buffer;
  int64_t bytes;
  int parts;
  atomic_int problem; /* An errno, or ENDED_EARLY. */
} parallel_read;

static void read_part(void *context, int part) {
  parallel_read *self = context;
  const int64_t end = self->bytes * (part + 1) / self->parts;
  for (int64_t at = self->bytes * part / self->parts; at < end && !self->problem;) {
    const ssize_t got = pread(self->from.file->descriptor, self->buffer + at, (size_t)(end - at), self->from.at + at);
    if (got > 0)
      at += got;
    else if (got == 0 || errno != EINTR)
      self->problem = got == 0 ? ENDED_EARLY : errno;
  }
}

peri_status file_read_at(void *position, void *buffer, int64_t bytes) {
  file_position *from = position;
  const int64_t shares = bytes / READ_SHARE_BYTES;
  parallel_read self = {.from = *from, .buffer = buffer, .bytes = bytes, .parts = 1};
  if (shares > 1) {
    self.parts = shares < thread_pool_size() ? (int)shares : thread_pool_size();
    thread_pool_run(self.parts, read_part, &self);
  } else {
    read_part(&self, 0);
  }
  if (self.problem) return FAIL(PERI_INVALID, "%s", self.problem > 0 ? strerror(self.problem) : "it is cut short");
  from->at += bytes;
  return PERI_OK;
}

peri_status stream_plain_entry(perix_file *file, const file_entry *entry, entry_consumer *consume, void *consumer) {
  return consume(consumer, entry, file_read_at, &(file_position){file, entry->offset});
}

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

static const struct signature {
  const char *magic;
  size_t bytes;
  const file_format *format;
  const char *other; /* What to call a kind of file that is recognised but not supported. */
} SIGNATURES[] = {
    {MAGIC("\x93NUMPY"), &npy_format, NULL},
    {MAGIC("PK\3\4"), &npz_format, NULL},
    {MAGIC("PK\5\6"), &npz_format, NULL},
    {MAGIC("\x89PNG"), &png_format, NULL},
    {MAGIC("\xff\xd8\xff"), &jpeg_format, NULL},
    {MAGIC("\x1f\x8b\x08"), NULL, "compressed with gzip"},
    {MAGIC("version https://git-lfs"), NULL, "a Git LFS pointer"},
};

static peri_status identify(perix_file *self) {
  if (self->bytes == 0) return FAIL(PERI_INVALID, "it is empty");
  char prefix[PREFIX_BYTES] = {0};
  TRY(file_read_at(&(file_position){self, 0}, prefix, self->bytes < PREFIX_BYTES ? self->bytes : PREFIX_BYTES));
  /* safetensors has no magic: a 64-bit length, whose low half may look like any, and then a JSON object. */
  self->format = prefix[8] == '{' ? &safetensors_format : NULL;
  if (self->format && memcmp(prefix + 4, "\0\0\0\0", 4) == 0) return PERI_OK;
  if (self->csv) self->format = &csv_format;
  for (const struct signature *each = SIGNATURES; each < SIGNATURES + sizeof SIGNATURES / sizeof *each; each++) {
    if (memcmp(prefix, each->magic, each->bytes) != 0) continue;
    if (!each->format) return FAIL(PERI_INVALID, "it is %s, and not the data itself", each->other);
    self->format = each->format;
  }
  if (self->format) return PERI_OK;
  return FAIL(
      PERI_INVALID,
      "it is not an .npy, .npz, .safetensors, PNG or JPEG file; if it is a table in text, give format = \"csv\"");
}

/* The libraries often report a failed allocation as damage, or with no cause. ENOMEM in errno reveals it. */
static peri_status detect_out_of_memory(peri_status status) {
  if (status != PERI_INVALID || errno != ENOMEM) return status;
  return FAIL(PERI_OUT_OF_MEMORY, "out of memory: the host has too little to work on the file");
}

#define DETECTING_OUT_OF_MEMORY(call) (errno = 0, detect_out_of_memory(call))

static peri_status open_and_check(perix_file *self, const char *path) {
  /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
  self->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat info;
  if (self->descriptor < 0 || fstat(self->descriptor, &info) != 0) return FAIL(PERI_INVALID, "%s", strerror(errno));
  TRY(check_regular(&info));
  self->bytes = info.st_size;
  TRY(identify(self));
  return self->format->read_manifest(self);
}

peri_status perix_file_open(perix_file **out, const char *path, bool upright, const perix_csv_options *options) {
  TRY(LOCKED(recorder_refuse("load a file")));
  perix_file *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  self->upright = upright;
  self->csv = options;
  const peri_status status = DETECTING_OUT_OF_MEMORY(open_and_check(self, path));
  if (status)
    perix_file_close(self);
  else
    *out = self;
  return status;
}

void perix_file_close(perix_file *file) {
  if (file->format && file->state) file->format->release(file->state);
  if (file->descriptor >= 0) close(file->descriptor);
  manifest_free(&file->manifest);
  heap_free(file);
}

const char *perix_file_format(const perix_file *file) { return file->format->name; }

const perix_file_item *perix_file_item_at(const perix_file *file, int64_t index) {
  return index >= 0 && index < file->manifest.count ? &file->manifest.entries[index].item : NULL;
}

const char *perix_file_metadata(const perix_file *file, int64_t *bytes) {
  *bytes = (int64_t)file->manifest.metadata.length;
  return *bytes ? file->manifest.metadata.data : "";
}

typedef struct array_consumer {
  const peri_array *target;
  const perix_struct_map *map;
} array_consumer;

static peri_status consume_as_array(void *consumer, const file_entry *entry, byte_source *source, void *context) {
  const array_consumer *self = consumer;
  return chunked_fill_entry(self->target, entry, self->map, source, context);
}

static peri_status fill(perix_file *file, const file_entry *entry, const perix_struct_map *map,
                        const peri_array *target) {
  if (file->format->read) return file->format->read(file, entry, target);
  return file->format->stream(file, entry, consume_as_array, &(array_consumer){target, map});
}

peri_status perix_file_read(peri_array *out, perix_file *file, int64_t index, const perix_struct_map *map,
                            peri_memory kind, peri_device id) {
  const file_entry *entry = &file->manifest.entries[index];
  if (entry->item.refusal) return FAIL(PERI_INVALID, "%s", entry->item.refusal);
  peri_array_spec spec = {.dtype = map ? map->dtype : entry->dtype, .memory = kind, .device = id, .rank = entry->rank};
  memcpy(spec.shape, entry->shape, sizeof spec.shape);
  peri_array made = {0};
  TRY(peri_array_empty(&made, &spec));
  const peri_status status = DETECTING_OUT_OF_MEMORY(fill(file, entry, map, &made));
  if (status)
    peri_array_release(&made);
  else
    *out = made;
  return status;
}

perix_file_storage perix_file_storage_of(const perix_file *file, int64_t index) {
  const file_entry *entry = &file->manifest.entries[index];
  const bool is_plain = !entry->item.refusal && !entry->struct_bytes && !entry->big_endian;
  const char *dtype = is_plain ? dtype_name(entry->dtype) : "";
  return (perix_file_storage){entry->is_text ? "string" : dtype, entry->rank, entry->bytes};
}

static peri_status consume_as_bytes(void *out, const file_entry *entry, byte_source *source, void *context) {
  return source(context, out, entry->bytes);
}

peri_status perix_file_read_bytes(perix_file *file, int64_t index, void *out) {
  return DETECTING_OUT_OF_MEMORY(file->format->stream(file, &file->manifest.entries[index], consume_as_bytes, out));
}

peri_status perix_file_save(const char *path, const char *format, const perix_save_request *request) {
  TRY(LOCKED(recorder_refuse("save a file")));
  static const file_format *const WRITTEN[] = {&npy_format, &npz_format, &safetensors_format,
                                               &png_format, &csv_format, NULL};
  const file_format *const *chosen = WRITTEN;
  while (*chosen && strcmp((*chosen)->name, format) != 0) chosen++;
  if (!*chosen) return FAIL(PERI_INVALID, "cannot write the format '%s'", format);
  atomic_file to;
  TRY(atomic_file_open(&to, path));
  return atomic_file_finish(&to, DETECTING_OUT_OF_MEMORY((*chosen)->write(&to, request)));
}
