/* Splits a C++ file into tokens and directives, without preprocessing it. */
#ifndef PERI_MODULE_PORT_LEXER_H
#define PERI_MODULE_PORT_LEXER_H

#include "base/strbuf.h"

/* The items of a strbuf that is used as an array. */
#define ITEMS(type, buffer) ((type *)(void *)(buffer).data)
#define ITEM_COUNT(type, buffer) ((int)((buffer).length / sizeof(type)))

typedef enum token_kind { TOKEN_OTHER, TOKEN_NAME, TOKEN_STRING, TOKEN_OPEN, TOKEN_CLOSE } token_kind;

typedef struct token {
  const char *text;
  int length;
  token_kind kind;
  int span; /* For an opening bracket in code, the distance to its partner. */
} token;

typedef struct directive {
  const char *begin;
  const char *end;
  int first_word; /* The one after the #. */
  int end_word;
  int position; /* How many tokens of code come before it. */
} directive;

/* Start from {0}. Each list of tokens ends with two empty ones, so that it is safe to look ahead. */
typedef struct lexed_file {
  strbuf code;
  strbuf words; /* The tokens of the directives, with an empty one after each directive. */
  strbuf directives;
  int code_count;
  bool balanced;
} lexed_file;

/* Leaves out the branches that are surely inactive, such as those of `#if 0` and `#ifdef _WIN32`. */
peri_status lex_file(const char *text, lexed_file *out);
void lexed_file_free(lexed_file *self);

bool token_is(const token *self, const char *text);
/* Whether it is one of the words, each of which is followed by a blank. One that ends in * is a prefix. */
bool token_in(const token *self, const char *words);

#endif
