/* Growable strings, and the formatting of numbers, sizes and shapes for messages. */
#include "base/strbuf.h"

#include "base/error.h"
#include "base/heap.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(strbuf *self, size_t extra) {
  if (self->failed) return false;
  const size_t needed = self->length + extra + 1;
  if (needed <= self->capacity) return true;
  const size_t capacity = needed < 128 ? 256 : 2 * needed;
  char *data = heap_resize(self->data, capacity);
  self->failed = !data;
  if (!data) return false;
  self->data = data;
  self->capacity = capacity;
  return true;
}

void strbuf_append(strbuf *self, const void *bytes, size_t count) {
  if (!reserve(self, count)) return;
  if (count) memcpy(self->data + self->length, bytes, count);
  self->length += count;
  self->data[self->length] = '\0';
}

void strbuf_printf(strbuf *self, const char *format, ...) {
  va_list args;
  va_start(args, format);
  const int count = vsnprintf(NULL, 0, format, args);
  va_end(args);
  if (count < 0) self->failed = true;
  if (!reserve(self, (size_t)count)) return;
  va_start(args, format);
  vsnprintf(self->data + self->length, (size_t)count + 1, format, args);
  va_end(args);
  self->length += (size_t)count;
}

peri_status strbuf_status(const strbuf *self) {
  return self->failed ? FAIL(PERI_OUT_OF_MEMORY, "out of memory: the host cannot grow a string") : PERI_OK;
}

void strbuf_free(strbuf *self) {
  heap_free(self->data);
  *self = (strbuf){0};
}

const char **strbuf_index_words(const strbuf *words, int *count) {
  if (strbuf_status(words) != PERI_OK) return NULL;
  size_t found = 0;
  for (size_t at = 0; at < words->length; at++) found += !words->data[at];
  const char **index = heap_alloc((found + 1) * sizeof *index);
  for (size_t i = 0; index && i < found; i++) index[i] = i ? strchr(index[i - 1], '\0') + 1 : words->data;
  if (count) *count = (int)found;
  return index;
}

bool has_prefix(const char *string, const char *prefix) { return strncmp(string, prefix, strlen(prefix)) == 0; }

/* glibc gives its built-in object for this name, and so cannot fail. */
locale_t plain_locale(void) { return newlocale(LC_ALL_MASK, "C", (locale_t)0); }

short_string format_number(double number) {
  short_string out = {"nan"};
  if (isnan(number)) return out;
  if (number == floor(number) && fabs(number) <= 0x1p64) {
    snprintf(out.chars, sizeof out.chars, "%.0f", number);
    return out;
  }
  const bool is_float = fabs(number) <= FLT_MAX && (float)number == number;
  for (int digits = 1; digits <= DBL_DECIMAL_DIG; digits++) {
    snprintf(out.chars, sizeof out.chars, "%.*g", digits, number);
    if ((is_float ? strtof(out.chars, NULL) : strtod(out.chars, NULL)) == number) break;
  }
  return out;
}

short_string format_bytes(int64_t bytes) {
  static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  short_string out;
  if (bytes < 1024) {
    snprintf(out.chars, sizeof out.chars, "%" PRId64 " bytes", bytes);
    return out;
  }
  double value = (double)bytes / 1024;
  int unit = 0;
  for (; value >= 1024; unit++) value /= 1024;
  snprintf(out.chars, sizeof out.chars, "%.2f %s", value, units[unit]);
  return out;
}

short_string format_shape(int rank, const int64_t *shape) {
  short_string out = {"{"};
  size_t at = 1;
  for (int d = 0; d < rank && d < PERI_MAX_RANK; d++)
    at += (size_t)snprintf(out.chars + at, sizeof out.chars - at, "%s%" PRId64, d ? ", " : "", shape[d]);
  snprintf(out.chars + at, sizeof out.chars - at, "}");
  return out;
}
