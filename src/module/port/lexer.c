/* A lexer for C++ that pairs brackets. Like ctags, it follows every branch of an #if, unless the first one leaves a
 * bracket open: then the brackets of the others do not count. */
#include "module/port/lexer.h"

#include "backend/directive.h"

#include <ctype.h>
#include <string.h>

typedef struct conditional {
  int depth; /* Of the brackets at its #if. */
  bool inactive;
  bool shadowed; /* Its brackets do not count. */
} conditional;

typedef struct lexer {
  const char *at;
  lexed_file *out;
  strbuf open;         /* The indices of the brackets that are open. */
  strbuf conditionals; /* Those around `current`. */
  conditional current;
} lexer;

bool token_is(const token *self, const char *text) {
  return strncmp(self->text, text, (size_t)self->length) == 0 && !text[self->length];
}

bool token_in(const token *self, const char *words) {
  for (const char *end = NULL; self->length && (end = strchr(words, ' ')); words = end + 1) {
    if (*words != *self->text) continue;
    const bool is_prefix = end - words > 1 && end[-1] == '*';
    const long length = end - words - is_prefix;
    if ((is_prefix ? self->length >= length : self->length == length) && !memcmp(self->text, words, (size_t)length))
      return true;
  }
  return false;
}

static int splice_length(const char *at) {
  return *at != '\\' ? 0 : at[1] == '\n' ? 2 : has_prefix(at, "\\\r\n") ? 3 : 0;
}
static bool continues_name(char c) { return directive_starts_name(c) || isdigit((unsigned char)c); }

static const char *past(const char *at, const char *closer) {
  while (*at && !has_prefix(at, closer)) at++;
  return *at ? at + strlen(closer) : at;
}

/* It stops at the end of a line. */
static const char *skip_blanks(const char *at) {
  for (;;) {
    if (splice_length(at)) {
      at += splice_length(at);
    } else if (*at != '\n' && isspace((unsigned char)*at)) {
      at++;
    } else if (has_prefix(at, "/*")) {
      at = past(at + 2, "*/");
    } else if (has_prefix(at, "//")) {
      while (*at && *at != '\n') at += splice_length(at) ? splice_length(at) : 1;
    } else {
      return at;
    }
  }
}

static const char *past_quotation(const char *at) {
  const char quote = *at++;
  while (*at && *at != quote && *at != '\n') at += splice_length(at) ? splice_length(at) : 1 + (*at == '\\' && at[1]);
  return at + (*at == quote);
}

static const char *past_raw_string(const char *quote) {
  enum { MAX_DELIMITER = 16 };
  char closer[MAX_DELIMITER + 3] = ")";
  int length = 1;
  for (; length <= MAX_DELIMITER && quote[length] && quote[length] != '('; length++) closer[length] = quote[length];
  closer[length] = '"';
  return quote[length] == '(' ? past(quote + length, closer) : past_quotation(quote);
}

static token take_token(lexer *self) {
  static const char *const compounds[] = {"<<<", "<<", "<=", "==", "!=", "::", "->"};
  const char *at = self->at;
  token out = {.text = at, .length = 1};
  if (directive_starts_name(*at)) {
    while (continues_name(*at)) at++;
    out.length = (int)(at - out.text);
    const bool raw = *at == '"' && token_in(&out, "R LR uR UR u8R ");
    out.kind = raw ? TOKEN_STRING : TOKEN_NAME;
    if (raw) at = past_raw_string(at);
  } else if (isdigit((unsigned char)*at)) {
    while (continues_name(*at) || *at == '.' || (*at == '\'' && continues_name(at[1]))) at++;
  } else if (*at == '"' || *at == '\'') {
    out.kind = TOKEN_STRING;
    at = past_quotation(at);
  } else {
    out.kind = strchr("([{", *at) ? TOKEN_OPEN : strchr(")]}", *at) ? TOKEN_CLOSE : TOKEN_OTHER;
    for (size_t i = 0; out.length == 1 && i < sizeof compounds / sizeof *compounds; i++)
      if (has_prefix(at, compounds[i])) out.length = (int)strlen(compounds[i]);
    at += out.length;
  }
  out.length = (int)(at - out.text);
  self->at = at;
  return out;
}

static void add_code(lexer *self, token next) {
  lexed_file *out = self->out;
  if (self->current.inactive || out->code.failed) return;
  if (self->current.shadowed && next.kind >= TOKEN_OPEN) next.kind = TOKEN_OTHER;
  if (next.kind == TOKEN_OPEN) strbuf_append(&self->open, &out->code_count, sizeof(int));
  if (next.kind == TOKEN_CLOSE && !self->open.length) out->balanced = false;
  if (next.kind == TOKEN_CLOSE && self->open.length) {
    self->open.length -= sizeof(int);
    const int partner = ITEMS(int, self->open)[ITEM_COUNT(int, self->open)];
    ITEMS(token, out->code)[partner].span = out->code_count - partner;
  }
  strbuf_append(&out->code, &next, sizeof next);
  out->code_count++;
}

static bool is_surely_false(const token *words) {
  static const char FALSE_WORDS[] = "0 defined ( ) | _WIN32 _WIN64 WIN32 WIN64 _MSC_VER __APPLE__ __HIPCC__ ";
  if (token_is(words, "ifndef")) return false;
  while ((++words)->length)
    if (!token_in(words, FALSE_WORDS)) return false;
  return true;
}

static void follow_conditional(lexer *self, const token *words) {
  const int depth = ITEM_COUNT(int, self->open);
  if (token_in(words, "if ifdef ifndef ")) {
    strbuf_append(&self->conditionals, &self->current, sizeof self->current);
    self->current.depth = depth;
    self->current.inactive |= is_surely_false(words);
  } else if (self->conditionals.length && token_in(words, "else elif* endif ")) {
    const conditional *outer = ITEMS(conditional, self->conditionals) + ITEM_COUNT(conditional, self->conditionals) - 1;
    self->current.inactive = outer->inactive;
    self->current.shadowed |= depth != self->current.depth;
    if (!token_is(words, "endif")) return;
    self->current = *outer;
    self->conditionals.length -= sizeof *outer;
  }
}

static const token NO_TOKEN = {.text = ""};

static void take_directive(lexer *self) {
  strbuf *words = &self->out->words;
  directive line = {.begin = self->at++, .first_word = ITEM_COUNT(token, *words), .position = self->out->code_count};
  while (*(self->at = skip_blanks(self->at)) && *self->at != '\n') {
    const token word = take_token(self);
    strbuf_append(words, &word, sizeof word);
  }
  line.end = self->at;
  line.end_word = ITEM_COUNT(token, *words);
  strbuf_append(words, &NO_TOKEN, sizeof NO_TOKEN);
  if (words->failed) return;
  if (!self->current.inactive) strbuf_append(&self->out->directives, &line, sizeof line);
  follow_conditional(self, ITEMS(token, *words) + line.first_word);
}

peri_status lex_file(const char *text, lexed_file *out) {
  lexer self = {.at = text, .out = out};
  out->balanced = true;
  while (*(self.at = skip_blanks(self.at))) {
    if (*self.at == '\n')
      self.at++;
    else if (*self.at == '#')
      take_directive(&self);
    else
      add_code(&self, take_token(&self));
  }
  for (int i = 0; i < 2; i++) {
    strbuf_append(&out->code, &NO_TOKEN, sizeof NO_TOKEN);
    strbuf_append(&out->words, &NO_TOKEN, sizeof NO_TOKEN);
  }
  out->balanced &= !self.open.length;
  out->code.failed |= self.open.failed || self.conditionals.failed || out->words.failed || out->directives.failed;
  strbuf_free(&self.open);
  strbuf_free(&self.conditionals);
  return strbuf_status(&out->code);
}

void lexed_file_free(lexed_file *self) {
  strbuf_free(&self->code);
  strbuf_free(&self->words);
  strbuf_free(&self->directives);
}
