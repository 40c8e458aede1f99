/* A growable byte string. A failed append is remembered, so the caller checks once, at the end. */
#ifndef PERI_BASE_STRBUF_H
#define PERI_BASE_STRBUF_H

#include "perigee.h"

#include <locale.h>

/* Start from {0}. After any append, `data` ends in a NUL that `length` does not count. */
typedef struct strbuf {
  char *data;
  size_t length;
  size_t capacity;
  bool failed;
} strbuf;

void strbuf_append(strbuf *self, const void *bytes, size_t count);
void strbuf_printf(strbuf *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* PERI_OUT_OF_MEMORY if an append failed. */
peri_status strbuf_status(const strbuf *self);
void strbuf_free(strbuf *self);

/* A list of words is a strbuf in which a NUL follows each word. */
#define ADD_WORD(words, ...) (strbuf_printf(words, __VA_ARGS__), strbuf_append(words, "", 1))
/* A new array of pointers to the words, ending in NULL, or NULL when out of memory. `count` may be NULL. */
const char **strbuf_index_words(const strbuf *words, int *count);

bool has_prefix(const char *string, const char *prefix);
/* The "C" locale, which need not be freed. The program's own may have a decimal comma. */
locale_t plain_locale(void);

/* A short string that is returned by value, for messages: `FAIL(..., "%s", format_bytes(n).chars)`. */
typedef struct short_string {
  char chars[192];
} short_string;

/* A whole number in full, and any other with the fewest digits that read back as the same float or double. */
short_string format_number(double number);
/* "1.50 GiB" */
short_string format_bytes(int64_t bytes);
/* "{2, 3}" */
short_string format_shape(int rank, const int64_t *shape);

#endif
