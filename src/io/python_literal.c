/* Scans Python's strings and tuples of integers. Nothing is evaluated. */
#include "io/python_literal.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SHOWN = 32, MAX_CODE_POINT = 0x10ffff, FIRST_SURROGATE = 0xd800, LAST_SURROGATE = 0xdfff };

bool span_is(text_span self, const char *word) {
  return self.length == strlen(word) && memcmp(self.at, word, self.length) == 0;
}

int span_shown(text_span self) { return self.length < MAX_SHOWN ? (int)self.length : MAX_SHOWN; }

char literal_peek(literal_scanner *self) {
  self->at += strspn(self->at, " \t\r\n");
  return *self->at;
}

bool literal_accept(literal_scanner *self, const char *token) {
  if (!literal_peek(self) || !has_prefix(self->at, token)) return false;
  self->at += strlen(token);
  return true;
}

peri_status literal_expected(const literal_scanner *self, const char *what) {
  return FAIL(PERI_INVALID, "its header is damaged: expected %s at character %td", what, self->at - self->start + 1);
}

peri_status literal_string(literal_scanner *self, text_span *out) {
  (void)literal_accept(self, "u"); /* Python 2 */
  const char quote = *self->at;
  *out = (text_span){self->at, 0};
  if (quote != '\'' && quote != '"') return literal_expected(self, "a string");
  out->at = ++self->at;
  while (*self->at && *self->at != quote) self->at += self->at[0] == '\\' && self->at[1] ? 2 : 1;
  if (!*self->at) return literal_expected(self, "the end of a string");
  out->length = (size_t)(self->at++ - out->at);
  return PERI_OK;
}

static void append_utf8(strbuf *out, uint32_t point) {
  static const uint8_t LEADS[] = {0, 0xc0, 0xe0, 0xf0};
  const int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  uint8_t bytes[4] = {(uint8_t)(LEADS[more] | point >> 6 * more)};
  for (int i = 1; i <= more; i++) bytes[i] = (uint8_t)(0x80 | (point >> 6 * (more - i) & 0x3f));
  strbuf_append(out, bytes, (size_t)more + 1);
}

/* Takes one of the escapes that Python's repr writes, from just after its backslash. It gives 0 for any other. */
static uint32_t take_escape(const char **at) {
  const char letter = *(*at)++;
  switch (letter) {
  case '\\':
  case '\'':
  case '"': return (uint32_t)letter;
  case 'n': return '\n';
  case 'r': return '\r';
  case 't': return '\t';
  default: break;
  }
  const size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  char digits[9] = {0};
  for (size_t i = 0; i < count; i++) {
    if (!**at || !strchr("0123456789abcdefABCDEF", **at)) return 0;
    digits[i] = *(*at)++;
  }
  return (uint32_t)strtoul(digits, NULL, 16);
}

peri_status literal_decode(const literal_scanner *self, text_span string, strbuf *out) {
  for (const char *at = string.at; at < string.at + string.length;) {
    uint32_t point = (uint8_t)*at++;
    if (point != '\\' && self->is_utf8) {
      strbuf_append(out, at - 1, 1);
      continue;
    }
    if (point == '\\') point = take_escape(&at);
    if (point == 0 || point > MAX_CODE_POINT || (point >= FIRST_SURROGATE && point <= LAST_SURROGATE))
      return FAIL(PERI_INVALID, "the name '%.*s' has an escape that is unknown, zero or no character",
                  span_shown(string), string.at);
    append_utf8(out, point);
  }
  return strbuf_status(out);
}

static peri_status take_extent(literal_scanner *self, int64_t *out) {
  if (*self->at < '0' || *self->at > '9') return literal_expected(self, "an extent of 0 or more");
  for (*out = 0; *self->at >= '0' && *self->at <= '9'; self->at++)
    if (__builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, *self->at - '0', out))
      return FAIL(PERI_INVALID, "an extent of its shape overflows");
  (void)literal_accept(self, "L"); /* Python 2 */
  return PERI_OK;
}

peri_status literal_shape(literal_scanner *self, int64_t shape[PERI_MAX_RANK], int64_t *rank) {
  if (!literal_accept(self, "(")) return literal_expected(self, "'('");
  for (bool more = true; !literal_accept(self, ")"); ++*rank) {
    int64_t extent = 0;
    if (!more) return literal_expected(self, "',' or ')'");
    TRY(take_extent(self, &extent));
    if (*rank < PERI_MAX_RANK) shape[*rank] = extent;
    more = literal_accept(self, ",");
  }
  return PERI_OK;
}
