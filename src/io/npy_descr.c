/* Interprets NumPy's description of a dtype. That of a struct is parsed by recursive descent. It has no offsets: the
 * members follow one another, and padding is a member of untyped bytes with no name. */
#include "io/npy_descr.h"

#include "base/dtype.h"
#include "base/error.h"

#include <string.h>

static const char *const CODES[] = {
    [PERI_BOOL] = "b1",      [PERI_INT8] = "i1",       [PERI_INT16] = "i2",   [PERI_INT32] = "i4",
    [PERI_INT64] = "i8",     [PERI_UINT8] = "u1",      [PERI_UINT16] = "u2",  [PERI_UINT32] = "u4",
    [PERI_UINT64] = "u8",    [PERI_FLOAT16] = "f2",    [PERI_FLOAT32] = "f4", [PERI_FLOAT64] = "f8",
    [PERI_COMPLEX64] = "c8", [PERI_COMPLEX128] = "c16"};
enum { CODE_COUNT = sizeof CODES / sizeof *CODES, MAX_LENGTH_DIGITS = 18 };

const char *perix_npy_code(peri_dtype dtype) { return dtype >= 0 && dtype < CODE_COUNT ? CODES[dtype] : NULL; }

/* ---- Codes ---- */

static text_span without_byte_order(text_span code) {
  return code.length && strchr("<>|=", code.at[0]) ? (text_span){code.at + 1, code.length - 1} : code;
}

/* The 8 of |S8 if `letter` is S, and otherwise -1. */
static int64_t length_in(text_span whole, char letter) {
  const text_span code = without_byte_order(whole);
  if (code.length < 2 || code.length > 1 + MAX_LENGTH_DIGITS || code.at[0] != letter) return -1;
  int64_t length = 0;
  for (size_t i = 1; i < code.length; i++) {
    if (code.at[i] < '0' || code.at[i] > '9') return -1;
    length = 10 * length + (code.at[i] - '0');
  }
  return length;
}

static const char *name_unsupported(text_span code) {
  if (span_is(code, "V2")) return "untyped pairs of bytes, as NumPy stores bfloat16; .safetensors keeps that dtype";
  switch (code.length ? code.at[0] : 0) {
  case 'O': return "pickled Python objects";
  case 'S':
  case 'U': return "strings";
  case 'M':
  case 'm': return "dates or durations";
  case 'V': return "untyped bytes";
  default:
    return span_is(code, "f16") || span_is(code, "f12") || span_is(code, "c32") || span_is(code, "c24")
               ? "long doubles"
               : "an unknown type";
  }
}

static peri_status find_dtype(text_span whole, peri_dtype *out, bool *big_endian) {
  const text_span code = without_byte_order(whole);
  for (peri_dtype dtype = 0; dtype < CODE_COUNT; dtype++) {
    if (!CODES[dtype] || !span_is(code, CODES[dtype])) continue;
    *out = dtype;
    *big_endian = whole.at[0] == '>' && dtype_size(dtype) > 1;
    return PERI_OK;
  }
  return FAIL(PERI_INVALID, "cannot load the dtype '%.*s' (%s)", span_shown(whole), whole.at, name_unsupported(code));
}

peri_status npy_descr_read_code(file_entry *entry, text_span code) {
  entry->is_text = entry->rank == 0 && length_in(code, 'S') >= 0;
  if (entry->is_text) entry->bytes = length_in(code, 'S');
  return find_dtype(code, &entry->dtype, &entry->big_endian);
}

/* ---- Structs ---- */

typedef struct struct_parser {
  literal_scanner text;
  file_entry *entry;
  strbuf path; /* Of the member that is being read, as in inner.x. After a failure it names the culprit. */
  int depth;
} struct_parser;

/* A member while it is read. */
typedef struct draft {
  perix_file_member member;
  int64_t shape[PERI_MAX_RANK];
  int64_t rank;
  int64_t size;
  bool is_padding;
} draft;

static peri_status too_large(void) {
  return FAIL(PERI_INVALID, "a struct in a file has at most %d bytes", PERIX_MAX_STRUCT_BYTES);
}

static peri_status expect(struct_parser *self, const char *token, const char *quoted) {
  return literal_accept(&self->text, token) ? PERI_OK : literal_expected(&self->text, quoted);
}

static peri_status parse_code(struct_parser *self, draft *out) {
  text_span code;
  TRY(literal_string(&self->text, &code));
  out->size = length_in(code, out->is_padding ? 'V' : 'S');
  if (out->is_padding) return out->size < 0 ? FAIL(PERI_INVALID, "a member has no name") : PERI_OK;
  out->member.is_text = out->size >= 0;
  out->member.dtype = PERI_INT8;
  if (out->member.is_text) return PERI_OK;
  TRY(find_dtype(code, &out->member.dtype, &out->member.big_endian));
  out->size = dtype_size(out->member.dtype);
  return PERI_OK;
}

static peri_status parse_members(struct_parser *self, draft *out);
static peri_status parse_type(struct_parser *self, draft *out);

/* The rest of a tuple that ends in a type and perhaps a shape. That shape goes before any that the type has. */
static peri_status parse_shaped_type(struct_parser *self, draft *out) {
  TRY(parse_type(self, out));
  if (literal_accept(&self->text, ",") && literal_peek(&self->text) != ')') {
    int64_t outer[PERI_MAX_RANK];
    int64_t rank = 0;
    TRY(literal_shape(&self->text, outer, &rank));
    if (rank + out->rank > PERI_MAX_RANK)
      return FAIL(PERI_INVALID, "a member has at most %d dimensions", PERI_MAX_RANK);
    memmove(out->shape + rank, out->shape, (size_t)out->rank * sizeof *outer);
    memcpy(out->shape, outer, (size_t)rank * sizeof *outer);
    out->rank += rank;
    (void)literal_accept(&self->text, ",");
  }
  return expect(self, ")", "')'");
}

static peri_status parse_type(struct_parser *self, draft *out) {
  const char first = literal_peek(&self->text);
  if (first != '[' && first != '(') return parse_code(self, out);
  if (++self->depth > PERIX_MAX_STRUCT_DEPTH)
    return FAIL(PERI_INVALID, "structs in a file nest at most %d deep", PERIX_MAX_STRUCT_DEPTH);
  self->text.at++;
  TRY(first == '[' ? parse_members(self, out) : parse_shaped_type(self, out));
  self->depth--;
  return PERI_OK;
}

/* A name, or a tuple of a title and a name. */
static peri_status parse_name(struct_parser *self, text_span *out) {
  const bool titled = literal_accept(&self->text, "(");
  TRY(literal_string(&self->text, out));
  if (!titled) return PERI_OK;
  TRY(expect(self, ",", "','"));
  TRY(literal_string(&self->text, out));
  return expect(self, ")", "')'");
}

static peri_status add_member(file_entry *entry, draft *made) {
  if (entry->members.length / sizeof made->member > PERIX_MAX_STRUCT_MEMBERS)
    return FAIL(PERI_INVALID, "a struct in a file has at most %d members in all", PERIX_MAX_STRUCT_MEMBERS);
  made->member.size = (int32_t)made->size;
  made->member.rank = (int32_t)made->rank;
  for (int d = 0; d < made->rank; d++) made->member.shape[d] = (int32_t)made->shape[d];
  strbuf_append(&entry->members, &made->member, sizeof made->member);
  return strbuf_status(&entry->members);
}

static peri_status parse_member(struct_parser *self, draft *parent) {
  text_span name;
  TRY(expect(self, "(", "'('"));
  TRY(parse_name(self, &name));
  strbuf *names = &self->entry->member_names;
  draft made = {.member = {.name = (int32_t)names->length, .offset = (int32_t)parent->size},
                .is_padding = !name.length};
  const size_t path_length = self->path.length;
  TRY(literal_decode(&self->text, name, names));
  strbuf_append(names, "", 1);
  TRY(strbuf_status(names));
  strbuf_printf(&self->path, "%s%.100s", path_length && name.length ? "." : "", names->data + made.member.name);
  TRY(strbuf_status(&self->path));
  TRY(expect(self, ",", "','"));
  TRY(parse_shaped_type(self, &made));
  int64_t bytes = made.size;
  for (int d = 0; d < made.rank; d++)
    if (__builtin_mul_overflow(bytes, made.shape[d], &bytes)) return too_large();
  if (bytes > PERIX_MAX_STRUCT_BYTES - parent->size) return too_large();
  parent->size += bytes;
  if (!made.is_padding) {
    if (bytes == 0) return FAIL(PERI_INVALID, "it has no bytes");
    parent->member.member_count++;
    TRY(add_member(self->entry, &made));
  }
  self->path.data[self->path.length = path_length] = '\0';
  return PERI_OK;
}

static peri_status parse_members(struct_parser *self, draft *out) {
  if (out->is_padding) return FAIL(PERI_INVALID, "a member has no name");
  for (bool more = true; !literal_accept(&self->text, "]"); more = literal_accept(&self->text, ",")) {
    if (!more) return literal_expected(&self->text, "',' or ']'");
    TRY(parse_member(self, out));
  }
  return out->member.member_count ? PERI_OK : FAIL(PERI_INVALID, "it is a struct with no members");
}

peri_status npy_descr_read_struct(file_entry *entry, literal_scanner text) {
  struct_parser self = {.text = text, .entry = entry};
  draft whole = {0};
  peri_status status = parse_type(&self, &whole);
  if (!status) status = add_member(entry, &whole);
  if (status == PERI_INVALID && self.path.length) error_set("member '%.200s': %s", self.path.data, peri_last_error());
  strbuf_free(&self.path);
  if (status) return status;
  entry->struct_bytes = whole.size;
  entry->item.members = (const perix_file_member *)(const void *)entry->members.data;
  entry->item.member_count = (int64_t)(entry->members.length / sizeof whole.member);
  entry->item.member_names = entry->member_names.data;
  return PERI_OK;
}
