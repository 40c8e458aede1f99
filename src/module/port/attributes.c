/* NVRTC ignores the attribute in `struct s { ... } __attribute__((packed));`, which nvcc, GCC and the FFI give to the
 * type. All of them take it after the keyword, so it is moved there. */
#include "module/port/program.h"

#include "base/error.h"

#include <string.h>

enum { MAX_MACRO_DEPTH = 8 };

static const token *after_brackets(const token *at) { return token_is(at, "(") ? at + at->span + 1 : at; }

static bool names_attribute(const program *self, const token *name, int depth) {
  if (token_in(name, "__attribute__ __align__ ")) return true;
  const symbol *macro = name->kind == TOKEN_NAME && depth < MAX_MACRO_DEPTH ? symbol_find(self, name) : NULL;
  for (int i = 0; macro && i < ITEM_COUNT(const token *, macro->macros); i++) {
    const token *body = ITEMS(const token *, macro->macros)[i];
    if (token_is(body, "("))
      while (body->length && !token_is(body++, ")")) continue;
    if (body->length && names_attribute(self, body, depth + 1)) return true;
  }
  return false;
}

static const token *after_attributes(const program *self, const token *at) {
  while (names_attribute(self, at, 0)) at = after_brackets(at + 1);
  return at;
}

/* What follows the body of the type that is defined from this token on, if that is an attribute. */
static const token *trailing_attribute(const program *self, const token *keyword) {
  if (!token_in(keyword, "struct class union enum ") || token_in(keyword + 1, "struct class ")) return NULL;
  const token *at = after_attributes(self, keyword + 1);
  if (token_is(at, "alignas")) at = after_brackets(at + 1);
  if (at->kind == TOKEN_NAME) at++;
  if (token_is(at, "final")) at++;
  if (token_is(at, ":"))
    while (at->length && !token_in(at, "{ ; ")) at++;
  return token_is(at, "{") && names_attribute(self, at + at->span + 1, 0) ? at + at->span + 1 : NULL;
}

bool program_has_trailing_attributes(const program *self) {
  for (const source_file *file = self->files; file; file = file->next)
    for (int i = 0; file->lexed.balanced && i < file->lexed.code_count; i++)
      if (trailing_attribute(self, ITEMS(token, file->lexed.code) + i)) return true;
  return false;
}

peri_status program_move_attributes(const program *self, char *text, strbuf *out) {
  lexed_file lexed = {0};
  const peri_status status = lex_file(text, &lexed);
  const char *written = text;
  for (int i = 0; !status && lexed.balanced && i < lexed.code_count; i++) {
    const token *keyword = ITEMS(token, lexed.code) + i, *at = trailing_attribute(self, keyword);
    if (!at) continue;
    strbuf_append(out, written, (size_t)(keyword->text + keyword->length - written));
    written = keyword->text + keyword->length;
    for (const token *end = after_attributes(self, at); at < end; at++) {
      strbuf_printf(out, "%s%.*s", at[-1].text + at[-1].length == at->text && at[-1].kind != TOKEN_CLOSE ? "" : " ",
                    at->length, at->text);
      memset(text + (at->text - text), ' ', (size_t)at->length);
    }
    strbuf_printf(out, " ");
  }
  strbuf_printf(out, "%s", written);
  lexed_file_free(&lexed);
  return status;
}
