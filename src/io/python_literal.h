/* Scans the part of Python's literals that .npy headers use. */
#ifndef PERI_IO_PYTHON_LITERAL_H
#define PERI_IO_PYTHON_LITERAL_H

#include "base/strbuf.h"

typedef struct text_span {
  const char *at;
  size_t length;
} text_span;

bool span_is(text_span self, const char *word);
/* How much of it a message shows. */
int span_shown(text_span self);

typedef struct literal_scanner {
  const char *start;
  const char *at; /* A NUL follows the text, and nothing steps over one. */
  bool is_utf8;   /* Otherwise it is Latin-1. */
} literal_scanner;

/* The next character that is not a blank, without taking it. */
char literal_peek(literal_scanner *self);
/* Takes the token if it comes next. */
bool literal_accept(literal_scanner *self, const char *token);
/* Fails, and says that `what` should have come next. */
peri_status literal_expected(const literal_scanner *self, const char *what);
/* Gives what lies between the quotes, with its escapes as they are. */
peri_status literal_string(literal_scanner *self, text_span *out);
/* Appends the value of such a string in UTF-8. */
peri_status literal_decode(const literal_scanner *self, text_span string, strbuf *out);
/* A tuple of extents, which go in `shape` from `*rank` on. `*rank` counts those past PERI_MAX_RANK too. */
peri_status literal_shape(literal_scanner *self, int64_t shape[PERI_MAX_RANK], int64_t *rank);

#endif
