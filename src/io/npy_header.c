/* Parses and prints the .npy header, which is a magic string, a version, a length, and a Python literal such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2,)} */
#include "io/npy_header.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/heap.h"
#include "io/npy_descr.h"

#include <inttypes.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";

enum {
  MAGIC_BYTES = sizeof MAGIC - 1,
  MAX_HEADER_BYTES = 1 << 20,
  ALIGNMENT = 64,
  UTF8_VERSION = 3 /* Earlier ones are in Latin-1. */
};

typedef struct parser {
  literal_scanner text;
  text_span code;          /* Of a plain dtype. */
  literal_scanner members; /* At the list that describes a struct. */
  int64_t rank;            /* May be more than the entry has room for. */
  file_entry *entry;
} parser;

/* A struct's description is only skipped here, so that one that cannot be loaded does not spoil a whole archive. */
static peri_status parse_descr(parser *self) {
  literal_scanner *text = &self->text;
  if (literal_peek(text) != '[') return literal_string(text, &self->code);
  self->members = *text;
  text->at++;
  for (int depth = 1; depth > 0;) {
    text_span skipped;
    if (!*text->at) return literal_expected(text, "']'");
    if (*text->at == '\'' || *text->at == '"') {
      TRY(literal_string(text, &skipped));
    } else {
      depth += (*text->at == '[') - (*text->at == ']');
      text->at++;
    }
  }
  return PERI_OK;
}

static peri_status parse_order(parser *self) {
  self->entry->column_major = literal_accept(&self->text, "True");
  if (self->entry->column_major || literal_accept(&self->text, "False")) return PERI_OK;
  return literal_expected(&self->text, "True or False");
}

static peri_status parse_shape(parser *self) { return literal_shape(&self->text, self->entry->shape, &self->rank); }

static peri_status parse_dictionary(parser *self, size_t length) {
  static const struct {
    const char *name;
    peri_status (*parse)(parser *);
  } KEYS[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
  enum { KEY_COUNT = sizeof KEYS / sizeof *KEYS };
  bool seen[KEY_COUNT] = {false};
  literal_scanner *text = &self->text;
  if (!literal_accept(text, "{")) return literal_expected(text, "'{'");
  for (bool more = true; !literal_accept(text, "}"); more = literal_accept(text, ",")) {
    text_span key;
    if (!more) return literal_expected(text, "',' or '}'");
    TRY(literal_string(text, &key));
    int k = 0;
    while (k < KEY_COUNT && !span_is(key, KEYS[k].name)) k++;
    if (k == KEY_COUNT) return FAIL(PERI_INVALID, "its header has the unknown key '%.*s'", span_shown(key), key.at);
    if (seen[k]) return FAIL(PERI_INVALID, "its header has '%s' twice", KEYS[k].name);
    seen[k] = true;
    if (!literal_accept(text, ":")) return literal_expected(text, "':'");
    TRY(KEYS[k].parse(self));
  }
  if (literal_peek(text) || text->at != text->start + length) return literal_expected(text, "the end");
  for (int k = 0; k < KEY_COUNT; k++)
    if (!seen[k]) return FAIL(PERI_INVALID, "its header lacks '%s'", KEYS[k].name);
  return PERI_OK;
}

static peri_status interpret(const parser *self) {
  if (self->rank > PERI_MAX_RANK)
    return FAIL(PERI_INVALID, "an array has at most %d dimensions, got %" PRId64, PERI_MAX_RANK, self->rank);
  self->entry->rank = (int)self->rank;
  if (self->members.at) return npy_descr_read_struct(self->entry, self->members);
  return npy_descr_read_code(self->entry, self->code);
}

static peri_status parse(file_entry *entry, literal_scanner header, size_t length, int64_t present) {
  parser self = {.text = header, .entry = entry};
  TRY(parse_dictionary(&self, length));
  const peri_status status = interpret(&self);
  entry->is_text &= entry->bytes == present;
  if (status) return status == PERI_INVALID ? entry_set_unsupported(entry) : status;
  TRY(entry_compute_bytes(entry));
  if (entry->bytes == present) return PERI_OK;
  return FAIL(PERI_INVALID, "it %s: the shape %s of %s takes %" PRId64 " bytes, and %" PRId64 " follow the header",
              entry->bytes > present ? "is cut short" : "holds more than its array",
              format_shape(entry->rank, entry->shape).chars, entry->struct_bytes ? "structs" : dtype_name(entry->dtype),
              entry->bytes, present);
}

peri_status npy_header_read(file_entry *entry, byte_source *source, void *context, int64_t total,
                            int64_t max_header_bytes) {
  uint8_t prefix[MAGIC_BYTES + 2] = {0};
  TRY(source(context, prefix, total < (int64_t)sizeof prefix ? total : (int64_t)sizeof prefix));
  if (memcmp(prefix, MAGIC, MAGIC_BYTES) != 0) {
    error_set("it is not an .npy array");
    return entry_set_unsupported(entry);
  }
  const int major = prefix[MAGIC_BYTES];
  const int minor = prefix[MAGIC_BYTES + 1];
  const int64_t length_bytes = major == 1 ? 2 : 4;
  const int64_t before = (int64_t)sizeof prefix + length_bytes;
  if (total < before) return FAIL(PERI_INVALID, "it is cut short before its header");
  if (major < 1 || major > 3 || minor != 0)
    return FAIL(PERI_INVALID, "expected version 1.0, 2.0 or 3.0 of .npy, got %d.%d", major, minor);
  uint32_t length = 0;
  TRY(source(context, &length, length_bytes));
  entry->offset = before + length;
  if (entry->offset > total)
    return FAIL(PERI_INVALID, "it is cut short: it claims a header of %" PRIu32 " bytes, and has %" PRId64 " in all",
                length, total);
  if (length > MAX_HEADER_BYTES)
    return FAIL(PERI_INVALID, "its header has %" PRIu32 " bytes, and the limit is %d", length, MAX_HEADER_BYTES);
  if (length > max_header_bytes) {
    error_set("its header inflates to %" PRIu32 " bytes, and the limit is %" PRId64, length, max_header_bytes);
    return entry_set_unsupported(entry);
  }
  char *header = heap_alloc((size_t)length + 1);
  peri_status status = header ? source(context, header, length) : PERI_OUT_OF_MEMORY;
  if (!status)
    status = parse(entry, (literal_scanner){header, header, major == UTF8_VERSION}, length, total - entry->offset);
  heap_free(header);
  return status;
}

static peri_status write_version(strbuf *out, const strbuf *dictionary) {
  int major = dictionary->length + ALIGNMENT > UINT16_MAX ? 2 : 1;
  for (size_t i = 0; i < dictionary->length; i++)
    if (dictionary->data[i] & 0x80) major = UTF8_VERSION;
  const size_t length_bytes = major == 1 ? 2 : 4;
  const size_t blanks = ALIGNMENT - 1 - (MAGIC_BYTES + 2 + length_bytes + dictionary->length) % ALIGNMENT;
  const size_t length = dictionary->length + blanks + 1;
  if (length > MAX_HEADER_BYTES)
    return FAIL(PERI_INVALID, "its header would have %zu bytes, and the limit is %d", length, MAX_HEADER_BYTES);
  strbuf_printf(out, "%s%c%c", MAGIC, major, 0);
  strbuf_append(out, &length, length_bytes);
  strbuf_printf(out, "%s%*s\n", dictionary->data, (int)blanks, "");
  return strbuf_status(out);
}

peri_status npy_header_write(strbuf *out, const perix_save_item *item) {
  strbuf text = {0};
  strbuf_printf(&text, "{'descr': %s, 'fortran_order': False, 'shape': (", item->descr);
  for (int d = 0; d < item->rank; d++) strbuf_printf(&text, "%s%" PRId64, d ? ", " : "", item->shape[d]);
  strbuf_printf(&text, "%s), }", item->rank == 1 ? "," : "");
  peri_status status = strbuf_status(&text);
  if (!status) status = write_version(out, &text);
  strbuf_free(&text);
  return status;
}
