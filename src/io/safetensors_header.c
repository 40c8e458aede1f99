/* Validates and builds the header of a safetensors file. Jansson parses and prints its JSON. */
#include "io/safetensors_header.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/error.h"
#include "io/json_reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char METADATA[] = "__metadata__";

enum {
  MAX_HEADER_BYTES = 100000000, /* The format's own limit. */
  LENGTH_BYTES = 8,
  ALIGNMENT = 8
};

static const char *const CODES[] = {
    [PERI_BOOL] = "BOOL",   [PERI_INT8] = "I8",      [PERI_INT16] = "I16",     [PERI_INT32] = "I32",
    [PERI_INT64] = "I64",   [PERI_UINT8] = "U8",     [PERI_UINT16] = "U16",    [PERI_UINT32] = "U32",
    [PERI_UINT64] = "U64",  [PERI_FLOAT16] = "F16",  [PERI_BFLOAT16] = "BF16", [PERI_FLOAT32] = "F32",
    [PERI_FLOAT64] = "F64", [PERI_COMPLEX64] = "C64"};
enum { CODE_COUNT = sizeof CODES / sizeof *CODES };

static peri_status check_length(uint64_t length) {
  if (length <= MAX_HEADER_BYTES) return PERI_OK;
  return FAIL(PERI_INVALID, "its header has %" PRIu64 " bytes, and the limit is %d", length, MAX_HEADER_BYTES);
}

/* ---- Reading ---- */

static bool is(const json_t *value, unsigned type) { return value && value->type == type; }

static bool is_list_of_sizes(const json_t *list) {
  for (size_t i = 0; i < json.array_size(list); i++)
    if (!is(json.array_get(list, i), JSON_INTEGER) || json.integer_value(json.array_get(list, i)) < 0) return false;
  return is(list, JSON_ARRAY);
}

static peri_status interpret(file_entry *entry, const char *code, const json_t *shape) {
  const size_t rank = json.array_size(shape);
  if (rank > PERI_MAX_RANK)
    return FAIL(PERI_INVALID, "an array has at most %d dimensions, got %zu", PERI_MAX_RANK, rank);
  entry->rank = (int)rank;
  for (size_t d = 0; d < rank; d++) entry->shape[d] = json.integer_value(json.array_get(shape, d));
  for (entry->dtype = 0; entry->dtype < CODE_COUNT; entry->dtype++)
    if (strcmp(code, CODES[entry->dtype]) == 0) return PERI_OK;
  return FAIL(PERI_INVALID, "cannot load the dtype '%.32s'", code);
}

static peri_status read_entry(file_entry *entry, const json_t *value, int64_t before, int64_t present) {
  const json_t *dtype = json.object_get(value, "dtype");
  const char *code = json.string_value(dtype);
  const json_t *shape = json.object_get(value, "shape");
  const json_t *offsets = json.object_get(value, "data_offsets");
  if (!code || strlen(code) != json.string_length(dtype)) return FAIL(PERI_INVALID, "expected a string as its dtype");
  if (!is_list_of_sizes(shape)) return FAIL(PERI_INVALID, "expected integers of 0 or more as its shape");
  if (!is_list_of_sizes(offsets) || json.array_size(offsets) != 2)
    return FAIL(PERI_INVALID, "expected two integers of 0 or more as its data_offsets");
  const int64_t begin = json.integer_value(json.array_get(offsets, 0));
  const int64_t end = json.integer_value(json.array_get(offsets, 1));
  if (begin > end) return FAIL(PERI_INVALID, "it begins at %" PRId64 " and ends at %" PRId64, begin, end);
  if (end > present)
    return FAIL(PERI_INVALID, "the file is cut short: the array ends at byte %" PRId64 " of data that has %" PRId64,
                end, present);
  entry->offset = before + begin;
  entry->bytes = end - begin;
  if (interpret(entry, code, shape) != PERI_OK) return entry_set_unsupported(entry);
  TRY(entry_compute_bytes(entry));
  if (entry->bytes == end - begin) return PERI_OK;
  return FAIL(PERI_INVALID, "the shape %s of %s takes %" PRId64 " bytes, and its offsets span %" PRId64,
              format_shape(entry->rank, entry->shape).chars, dtype_name(entry->dtype), entry->bytes, end - begin);
}

static void append_length_prefixed(strbuf *metadata, const char *string, size_t bytes) {
  strbuf_append(metadata, &(uint32_t){(uint32_t)bytes}, sizeof(uint32_t));
  strbuf_append(metadata, string, bytes);
}

static peri_status read_metadata_item(json_reader *reader, void *metadata, const char *key, size_t key_bytes) {
  int first = 0;
  TRY(json_peek(reader, &first));
  if (first != '"') return FAIL(PERI_INVALID, "expected a string as the metadata's '%s'", key);
  json_t *value = NULL;
  TRY(json_read_value(reader, &value));
  append_length_prefixed(metadata, key, key_bytes);
  append_length_prefixed(metadata, json.string_value(value), json.string_length(value));
  json.delete(value);
  return strbuf_status(metadata);
}

static peri_status read_metadata(json_reader *reader, strbuf *metadata) {
  int first = 0;
  TRY(json_peek(reader, &first));
  if (first == 'n') return json_expect(reader, "null");
  if (first != '{') return FAIL(PERI_INVALID, "expected an object as its metadata");
  return json_read_object(reader, read_metadata_item, metadata);
}

static int by_position(const void *first, const void *second) {
  const file_entry *a = first;
  const file_entry *b = second;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static peri_status check_coverage(file_manifest *manifest, int64_t at, int64_t total) {
  if (manifest->count > 1) qsort(manifest->entries, (size_t)manifest->count, sizeof(file_entry), by_position);
  for (int64_t i = 0; i < manifest->count; i++) {
    const file_entry *entry = &manifest->entries[i];
    if (entry->offset < at)
      return FAIL(PERI_INVALID, "'%s' overlaps '%s'", entry->item.name, manifest->entries[i - 1].item.name);
    if (entry->offset > at)
      return FAIL(PERI_INVALID, "%" PRId64 " bytes before '%s' belong to no array", entry->offset - at,
                  entry->item.name);
    at += entry->bytes;
  }
  return at == total ? PERI_OK : FAIL(PERI_INVALID, "%" PRId64 " bytes at its end belong to no array", total - at);
}

typedef struct header_reader {
  file_manifest *manifest;
  int64_t before; /* The bytes before the data. */
  int64_t total;
} header_reader;

static peri_status read_member(json_reader *reader, void *context, const char *name, size_t bytes) {
  const header_reader *self = context;
  if (bytes == strlen(METADATA) && strcmp(name, METADATA) == 0) return read_metadata(reader, &self->manifest->metadata);
  file_entry *entry = NULL;
  json_t *value = NULL;
  TRY(manifest_add(self->manifest, name, bytes, &entry));
  peri_status status = json_read_value(reader, &value);
  if (!status) status = read_entry(entry, value, self->before, self->total - self->before);
  if (value) json.delete(value);
  return status ? FAIL(status, "'%s': %s", name, peri_last_error()) : PERI_OK;
}

peri_status safetensors_header_read(file_manifest *manifest, byte_source *source, void *context, int64_t total) {
  uint64_t length = 0;
  TRY(source(context, &length, LENGTH_BYTES));
  if (length > (uint64_t)(total - LENGTH_BYTES))
    return FAIL(PERI_INVALID,
                "it is cut short: it claims a .safetensors header of %" PRIu64 " bytes, and has %" PRId64 " in all",
                length, total);
  TRY(check_length(length));
  TRY(json_load());
  json_reader reader = {.source = source, .context = context, .length = (int64_t)length};
  header_reader list = {manifest, LENGTH_BYTES + (int64_t)length, total};
  TRY(json_read_object(&reader, read_member, &list));
  TRY(json_expect(&reader, ""));
  return check_coverage(manifest, list.before, total);
}

/* ---- Writing. Jansson takes over each value that it is given, even when it fails, and fails on NULL. ---- */

static peri_status add_metadata(json_t *root, const perix_save_request *request) {
  json_t *object = json.pack("{}");
  bool failed = json.object_set_new(root, METADATA, object) != 0;
  for (int64_t i = 0; !failed && i < request->metadata_count; i++)
    failed = json.object_set_new(object, request->metadata[2 * i], json.pack("s", request->metadata[2 * i + 1])) != 0;
  return failed ? library_out_of_memory("Jansson") : PERI_OK;
}

static peri_status add_entry(json_t *root, const perix_save_item *item, long long begin) {
  const char *name = item->name;
  if (strcmp(name, METADATA) == 0) return FAIL(PERI_INVALID, "'%s' is reserved; use the option 'metadata'", name);
  if (item->dtype >= CODE_COUNT)
    return FAIL(PERI_INVALID, "'%s': .safetensors has no %s; use .npz", name, dtype_name(item->dtype));
  json_t *shape = json.pack("[]");
  bool failed = false;
  for (int d = 0; d < item->rank; d++)
    failed |= json.array_append_new(shape, json.pack("I", (long long)item->shape[d])) != 0;
  json_t *entry = json.pack("{s:s,s:o,s:[I,I]}", "dtype", CODES[item->dtype], "shape", shape, "data_offsets", begin,
                            begin + item->bytes);
  failed |= json.object_set_new(root, name, entry) != 0;
  return failed ? library_out_of_memory("Jansson") : PERI_OK;
}

static peri_status print(strbuf *out, const json_t *root) {
  const size_t printed = json.dumpb(root, NULL, 0, JSON_COMPACT);
  const uint64_t length = (uint64_t)round_up((int64_t)printed, ALIGNMENT);
  TRY(check_length(length));
  strbuf_append(out, &length, LENGTH_BYTES);
  strbuf_printf(out, "%*s", (int)length, "");
  TRY(strbuf_status(out));
  if (printed > 0 && json.dumpb(root, out->data + LENGTH_BYTES, printed, JSON_COMPACT) == printed) return PERI_OK;
  return library_out_of_memory("Jansson");
}

peri_status safetensors_header_write(strbuf *out, const perix_save_request *request, const int64_t *order) {
  TRY(json_load());
  json_t *root = json.pack("{}");
  if (!root) return library_out_of_memory("Jansson");
  peri_status status = request->metadata_count ? add_metadata(root, request) : PERI_OK;
  int64_t begin = 0;
  for (int64_t i = 0; !status && i < request->count; i++) {
    status = add_entry(root, &request->items[order[i]], begin);
    begin += request->items[order[i]].bytes;
  }
  if (!status) status = print(out, root);
  json.delete(root);
  return status;
}
