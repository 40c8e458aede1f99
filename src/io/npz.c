/* Reads and writes NumPy's .npz format, a ZIP archive of .npy files, through libzip. */
#include "base/error.h"
#include "base/hashmap.h"
#include "base/heap.h"
#include "io/npy_header.h"
#include "io/zip_archive.h"

#include <inttypes.h>
#include <string.h>

static const char SUFFIX[] = ".npy";

enum {
  SUFFIX_BYTES = sizeof SUFFIX - 1,
  MAX_NAME_BYTES = UINT16_MAX - SUFFIX_BYTES,
  COMPRESSION_LEVEL = 6,       /* NumPy's. */
  FIRST_DOS_DATE = 1 << 5 | 1, /* 1 January 1980, so that equal arrays give equal files. */
  EMPTY_ARCHIVE_BYTES = 22,
  MAX_INFLATED_HEADER_BYTES = 10000 /* NumPy's limit for any header. */
};

static peri_status in_member(const char *name, peri_status status) {
  return status ? FAIL(status, "'%s': %s", name, peri_last_error()) : PERI_OK;
}

/* ---- Reading ---- */

static peri_status member_read(void *member, void *buffer, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const int64_t got = zip.fread(member, (char *)buffer + done, (uint64_t)(bytes - done));
    if (got <= 0) return FAIL(PERI_INVALID, "it is damaged: %s", got ? zip.file_strerror(member) : "it ends early");
    done += got;
  }
  return PERI_OK;
}

static peri_status open_member(zip_t *archive, int64_t index, zip_file_t **out) {
  *out = zip.fopen_index(archive, (uint64_t)index, 0);
  return *out ? PERI_OK : FAIL(PERI_INVALID, "cannot open it: %s", zip.strerror(archive));
}

/* `unclaimed` is how much of the file the earlier members have left, so members cannot share their bytes. */
static peri_status read_member_header(zip_t *archive, file_entry *entry, const zip_stat_t *info, uint64_t *unclaimed) {
  if (info->comp_method != ZIP_CM_STORE && info->comp_method != ZIP_CM_DEFLATE)
    return FAIL(PERI_INVALID, "it is compressed by ZIP's method %d, and not by deflate", info->comp_method);
  if (info->comp_size > *unclaimed) return FAIL(PERI_INVALID, "the members claim more bytes than the archive has");
  *unclaimed -= info->comp_size;
  if (info->size > info->comp_size * (info->comp_method == ZIP_CM_STORE ? 1 : DEFLATE_MAX_RATIO))
    return FAIL(PERI_INVALID, "it claims %" PRIu64 " bytes, more than %" PRIu64 " bytes of the archive can hold",
                info->size, info->comp_size);
  zip_file_t *member = NULL;
  TRY(open_member(archive, entry->member, &member));
  /* Each member's header is read, wanted or not, so none may cost much more than its share of the file. */
  const int64_t max_header_bytes =
      info->comp_size > MAX_INFLATED_HEADER_BYTES ? (int64_t)info->comp_size : MAX_INFLATED_HEADER_BYTES;
  const peri_status status = npy_header_read(entry, member_read, member, (int64_t)info->size, max_header_bytes);
  zip.fclose(member);
  return status;
}

static peri_status read_member_headers(perix_file *file, hashmap *seen) {
  uint64_t unclaimed = (uint64_t)file->bytes;
  for (int64_t i = 0; i < zip.get_num_entries(file->state, 0); i++) {
    zip_stat_t info;
    if (zip.stat_index(file->state, (uint64_t)i, 0, &info) != 0)
      return FAIL(PERI_INVALID, "the ZIP archive is damaged: %s", zip.strerror(file->state));
    size_t length = strlen(info.name);
    /* Skip folders, and the entries that macOS adds to the archives that it makes. */
    if ((length > 0 && info.name[length - 1] == '/' && info.size == 0) || has_prefix(info.name, "__MACOSX/")) continue;
    if (length >= SUFFIX_BYTES && strcmp(info.name + length - SUFFIX_BYTES, SUFFIX) == 0) length -= SUFFIX_BYTES;
    file_entry *entry = NULL;
    TRY(manifest_add(&file->manifest, info.name, length, &entry));
    entry->member = i;
    if (hashmap_get(seen, entry->item.name, length + 1))
      return FAIL(PERI_INVALID, "it has two arrays named '%s'", entry->item.name);
    TRY(hashmap_put(seen, entry->item.name, length + 1, file));
    TRY(in_member(entry->item.name, read_member_header(file->state, entry, &info, &unclaimed)));
  }
  return PERI_OK;
}

static peri_status read_manifest(perix_file *file) {
  zip_t *archive = NULL;
  TRY(zip_archive_open(file, &archive));
  file->state = archive;
  hashmap seen = {0};
  const peri_status status = read_member_headers(file, &seen);
  hashmap_free(&seen);
  return status;
}

static peri_status read_elements(zip_file_t *member, const file_entry *entry, entry_consumer *consume, void *consumer) {
  char skipped[256];
  for (int64_t left = entry->offset; left > 0; left -= (int64_t)sizeof skipped)
    TRY(member_read(member, skipped, left < (int64_t)sizeof skipped ? left : (int64_t)sizeof skipped));
  TRY(consume(consumer, entry, member_read, member));
  /* The CRC is checked only on reading past the end. */
  const int64_t extra = zip.fread(member, skipped, 1);
  if (extra == 0) return PERI_OK;
  return FAIL(PERI_INVALID, "it is damaged: %s", extra < 0 ? zip.file_strerror(member) : "it is longer than it claims");
}

static peri_status stream_entry(perix_file *file, const file_entry *entry, entry_consumer *consume, void *consumer) {
  zip_file_t *member = NULL;
  TRY(open_member(file->state, entry->member, &member));
  const peri_status status = read_elements(member, entry, consume, consumer);
  zip.fclose(member);
  return status;
}

static void release(void *archive) { zip.discard(archive); }

/* ---- Writing. libzip pulls each member from one callback, and pushes the archive to another. ---- */

typedef struct archive_writer {
  atomic_file *to;
  peri_status status; /* A callback's failure, whose message says more than libzip's. */
} archive_writer;

typedef struct member_writer {
  archive_writer *archive;
  const perix_save_item *item;
  strbuf header;
  chunked_reader reader;
  int64_t at;
} member_writer;

static int64_t callback_result(archive_writer *self, peri_status status, int64_t result) {
  if (status) self->status = status;
  return status ? -1 : result;
}

static int64_t member_source(void *context, void *data, uint64_t bytes, unsigned command) {
  member_writer *self = context;
  const int64_t header = (int64_t)self->header.length;
  const int64_t total = header + self->item->bytes;
  switch (command) {
  case ZIP_SOURCE_SUPPORTS: return (2 << ZIP_SOURCE_FREE) - 1;
  case ZIP_SOURCE_STAT: return zip_report_size(data, total);
  case ZIP_SOURCE_ERROR: return zip_report_error(data);
  case ZIP_SOURCE_READ: {
    const int64_t at = self->at;
    const int64_t left = (at < header ? header : total) - at;
    const int64_t step = (uint64_t)left < bytes ? left : (int64_t)bytes;
    self->at += step;
    if (at < header)
      memcpy(data, self->header.data + at, (size_t)step);
    else if (self->item->array)
      return callback_result(self->archive, chunked_reader_read(&self->reader, data, step), step);
    else
      memcpy(data, (const char *)self->item->data + (at - header), (size_t)step);
    return step;
  }
  default: /* Opening, closing and freeing. */
    chunked_reader_reset(&self->reader);
    self->at = 0;
    return 0;
  }
}

static int64_t archive_source(void *context, void *data, uint64_t bytes, unsigned command) {
  archive_writer *self = context;
  const zip_source_args_seek_t *seek = data;
  switch (command) {
  case ZIP_SOURCE_SUPPORTS: return (2 << ZIP_SOURCE_REMOVE) - 1;
  case ZIP_SOURCE_STAT: return zip_report_size(data, 0);
  case ZIP_SOURCE_ERROR: return zip_report_error(data);
  case ZIP_SOURCE_WRITE:
    return callback_result(self, atomic_file_write(self->to, data, (int64_t)bytes), (int64_t)bytes);
  case ZIP_SOURCE_SEEK_WRITE: return callback_result(self, atomic_file_seek(self->to, seek->offset, seek->whence), 0);
  case ZIP_SOURCE_TELL_WRITE: return ftello(self->to->file.stream);
  default: /* There is nothing to read, and atomic_file_finish commits or rolls back. */ return 0;
  }
}

static peri_status add_member(zip_t *archive, member_writer *member, bool compress) {
  const char *name = member->item->name;
  if (strlen(name) > MAX_NAME_BYTES) return FAIL(PERI_INVALID, "a name has at most %d bytes", MAX_NAME_BYTES);
  if (has_prefix(name, "__MACOSX/")) return FAIL(PERI_INVALID, "'%s': that folder is macOS's own", name);
  TRY(in_member(name, npy_header_write(&member->header, member->item)));
  /* A long header must not inflate to more than the member's size in the archive, or it would not be read. */
  const int64_t header = (int64_t)member->header.length;
  if (header > MAX_INFLATED_HEADER_BYTES && member->item->bytes / DEFLATE_MAX_RATIO < header) compress = false;
  char path[UINT16_MAX + 1];
  snprintf(path, sizeof path, "%s%s", name, SUFFIX);
  zip_source_t *source = zip.source_function_create(member_source, member, NULL);
  if (!source) return library_out_of_memory("libzip");
  const int64_t index = zip.file_add(archive, path, source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip.source_free(source);
    return FAIL(PERI_INVALID, "cannot add '%s': %s", name, zip.strerror(archive));
  }
  if (zip.set_file_compression(archive, (uint64_t)index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                               compress ? COMPRESSION_LEVEL : 0) != 0 ||
      zip.file_set_dostime(archive, (uint64_t)index, 0, FIRST_DOS_DATE, 0) != 0)
    return FAIL(PERI_INVALID, "%s", zip.strerror(archive));
  return PERI_OK;
}

static peri_status write_members(archive_writer *self, member_writer *members, const perix_save_request *request) {
  zip_source_t *sink = zip.source_function_create(archive_source, self, NULL);
  zip_t *archive = sink ? zip.open_from_source(sink, ZIP_CREATE | ZIP_TRUNCATE, NULL) : NULL;
  if (!archive) {
    zip.source_free(sink);
    return library_out_of_memory("libzip");
  }
  peri_status status = PERI_OK;
  for (int64_t i = 0; !status && i < request->count; i++) {
    const perix_save_item *item = &request->items[i];
    members[i] =
        (member_writer){.archive = self, .item = item, .reader = {.array = item->array, .limits = item->limits}};
    status = add_member(archive, &members[i], request->compress);
  }
  if (!status && zip.close(archive) == 0) return self->status;
  if (!status) status = self->status ? self->status : FAIL(PERI_INVALID, "%s", zip.strerror(archive));
  zip.discard(archive);
  return status;
}

static peri_status write_archive(atomic_file *to, const perix_save_request *request) {
  /* libzip takes an archive with no members to mean no file. */
  if (request->count == 0) return atomic_file_write(to, (char[EMPTY_ARCHIVE_BYTES]){"PK\5\6"}, EMPTY_ARCHIVE_BYTES);
  TRY(zip_load());
  member_writer *members = heap_alloc((size_t)request->count * sizeof *members);
  if (!members) return PERI_OUT_OF_MEMORY;
  const peri_status status = write_members(&(archive_writer){.to = to}, members, request);
  for (int64_t i = 0; i < request->count; i++) strbuf_free(&members[i].header);
  heap_free(members);
  return status;
}

const file_format npz_format = {
    .name = "npz", .read_manifest = read_manifest, .stream = stream_entry, .release = release, .write = write_archive};
