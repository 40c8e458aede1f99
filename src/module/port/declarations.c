/* Finds where each declaration of a namespace or a class starts and ends, and what it names. This is an island parser:
 * it steps over whatever is in brackets, and needs to know no types. */
#include "module/port/program.h"

#include "base/error.h"

enum { MAX_CLASS_DEPTH = 16 };

static const char ATTRIBUTES[] = "__attribute__ __declspec __launch_bounds__ __align__ __builtin_align__ alignas "
                                 "decltype __typeof__ typeof __cluster_dims__ __maxnreg__ _Pragma explicit requires ";
static const char BASIC_TYPES[] = "void bool char short int long float double signed unsigned const ";

typedef struct parser {
  program *out;
  source_file *file;
  const token *namespace_end; /* Of the outermost one that has been entered. */
  int depth;
} parser;

/* What has been seen of one declaration. */
typedef struct progress {
  declaration found;
  int index;
  const token *class_key;
  const token *last_name; /* Outside angle brackets. */
  int angles;
  bool is_alias;
  bool has_parameters;
  bool in_initialiser;
  bool after_colon;
} progress;

static void parse_scope(parser *self, const token *at, const token *end, int parent);

static declaration *declaration_at(const parser *self, int index) {
  return ITEMS(declaration, self->out->declarations) + index;
}

static bool is_macro(const parser *self, const token *name) {
  const symbol *known = symbol_find(self->out, name);
  return known && known->macros.length;
}

static void add_name(parser *self, const progress *state, const token *name) {
  if (!name || name->kind != TOKEN_NAME || token_in(name, BASIC_TYPES)) return;
  symbol *named = symbol_add(self->out, name);
  if (!named) return;
  strbuf_append(&named->declarations, &state->index, sizeof state->index);
  self->out->failed |= named->declarations.failed;
  if (state->found.parent >= 0 || state->found.is_qualified || state->found.is_specialisation) return;
  if (token_is(state->found.first, "using") && !token_is(name + 1, "=")) return;
  named->has_primary = true;
  named->is_global |= name > self->namespace_end;
}

/* The name of a function, a variable or a class has ended. */
static void end_name(parser *self, progress *state) {
  const token *name = state->last_name;
  if (!name || state->has_parameters || state->after_colon || state->in_initialiser) return;
  const token *before = name - (name > state->found.first);
  state->found.is_destructor = token_is(before, "~");
  if (state->found.is_destructor && before > state->found.first) before--;
  state->found.is_qualified = token_is(before, "::") && !token_is(state->found.first, "using");
  state->found.is_specialisation = state->class_key && token_is(name + 1, "<");
  if (!state->found.name) state->found.name = name;
  add_name(self, state, name);
  state->last_name = NULL;
}

static bool names_constructor(const parser *self, const declaration *found) {
  const token *owner = found->parent >= 0 ? declaration_at(self, found->parent)->name : NULL;
  if (found->is_qualified && found->name - found->first >= 2) owner = found->name - 2;
  return owner && symbol_find(self->out, owner) == symbol_find(self->out, found->name);
}

static void take_parentheses(parser *self, progress *state, const token *open) {
  const token *after = open + open->span + 1;
  const token *name = state->last_name;
  if (state->has_parameters || state->after_colon) return;
  if (name && (token_in(name, ATTRIBUTES) || (is_macro(self, name) && !token_is(after, "{")))) {
    state->last_name = name > state->found.first && !token_in(name - 1, "struct class union ") ? name - 1 : NULL;
    if (after->kind == TOKEN_NAME) state->last_name = NULL;
  } else if (token_in(open + 1, "* & ") || token_in(after, "( [ ") || !name || token_in(name, BASIC_TYPES)) {
    for (const token *at = open + 1; at < after; at++) add_name(self, state, at);
    state->last_name = NULL;
    state->after_colon = true;
  } else {
    state->class_key = NULL;
    end_name(self, state);
    state->has_parameters = true;
    state->found.is_special |= state->found.is_destructor || names_constructor(self, &state->found);
  }
}

/* Gives the bracket that opens the parameters. */
static const token *take_operator(progress *state, const token *at, const token *end) {
  state->found.is_qualified = at > state->found.first && token_is(at - 1, "::");
  state->found.is_special = state->has_parameters = true;
  state->class_key = NULL;
  if (at + 1 < end && token_is(at + 1, "(")) at += 1 + at[1].span;
  while (at + 1 < end && !token_in(at + 1, "( ; ")) at++;
  return at;
}

static void take_members(parser *self, progress *state, const token *open) {
  end_name(self, state);
  state->after_colon = false;
  state->last_name = NULL;
  if (token_is(state->class_key, "enum")) {
    for (const token *at = open; at < open + open->span; at += at == open ? 1 : at->span + 1)
      if (at == open || token_is(at, ",")) add_name(self, state, at + 1);
  } else if (self->depth < MAX_CLASS_DEPTH && !state->found.body) {
    state->found.body = open;
    *declaration_at(self, state->index) = state->found;
    self->depth++;
    parse_scope(self, open + 1, open + open->span, state->index);
    self->depth--;
  }
}

/* True if the braces are a function's body. */
static bool take_braces(parser *self, progress *state, const token *open) {
  const token *before = open - (open > state->found.first);
  if (state->in_initialiser) return false;
  if (state->has_parameters) return !state->after_colon || before->kind == TOKEN_CLOSE || token_is(before, ".");
  if (!state->class_key && token_is(before, ")")) return state->has_parameters = true;
  if (state->class_key)
    take_members(self, state, open);
  else
    end_name(self, state);
  return false;
}

static void take_word(parser *self, progress *state, const token *at) {
  if (token_is(at, "<") && !state->in_initialiser && !state->has_parameters) state->angles++;
  if (state->angles) {
    state->angles -= token_is(at, ">");
  } else if (token_in(at, "struct class union enum ")) {
    if (!state->class_key && !state->has_parameters && !state->in_initialiser) state->class_key = at;
    state->last_name = NULL;
  } else if (token_in(at, "typedef using concept namespace ")) {
    state->is_alias = true;
  } else if (token_is(at, "virtual")) {
    state->found.is_special = !state->class_key;
  } else if (at->kind == TOKEN_NAME) {
    if (!token_in(at, "final template ")) state->last_name = at;
  } else if (token_in(at, "= : , ")) {
    end_name(self, state);
    if (token_is(at, ":") && state->has_parameters && !state->in_initialiser && !state->found.body)
      state->found.body = at;
    state->after_colon |= token_is(at, ":");
    state->in_initialiser = token_is(at, "=") || (state->in_initialiser && !token_is(at, ","));
    state->last_name = NULL;
  }
}

/* Gives the end of a declaration whose parts do not matter, or NULL. */
static const token *end_of_unknown(parser *self, const token *at, const token *end) {
  if (token_in(at, "public private protected ") && token_is(at + 1, ":")) return at + 2;
  if (token_in(at, "static_assert ; ") || (token_is(at, "using") && token_is(at + 1, "namespace"))) {
    while (at < end && !token_is(at, ";")) at += at->span + 1;
    return at + (at < end);
  }
  if (!is_macro(self, at)) return NULL;
  const token *after = token_is(at + 1, "(") ? at + 2 + at[1].span : at + 1;
  if (after < end && token_is(after, ";")) return after + 1;
  return !token_is(after, "{") && (traits_of(self->out, at, after) & HAS_STATEMENTS) ? after : NULL;
}

static const token *end_of_declaration(parser *self, progress *state, const token *end) {
  for (const token *at = state->found.first; at < end; at += at->span + 1) {
    if (token_is(at, ";") || at->kind == TOKEN_CLOSE) {
      end_name(self, state);
      return at + (at->kind != TOKEN_CLOSE);
    }
    if (token_is(at, "operator") && !state->in_initialiser && !state->has_parameters) {
      at = take_operator(state, at, end);
    } else if (at->kind != TOKEN_OPEN) {
      take_word(self, state, at);
    } else if (token_is(at, "{")) {
      if (!take_braces(self, state, at)) continue;
      if (!state->found.body) state->found.body = at;
      return at + at->span + 1;
    } else if (!state->angles && !state->in_initialiser) {
      if (token_is(at, "("))
        take_parentheses(self, state, at);
      else if (!token_is(at + 1, "["))
        end_name(self, state);
    }
  }
  return end;
}

static const token *parse_declaration(parser *self, const token *first, const token *end, int parent) {
  progress state = {.found = {.file = self->file, .first = first, .parent = parent, .kind = DECLARES_UNKNOWN},
                    .index = ITEM_COUNT(declaration, self->out->declarations)};
  declaration *found = &state.found;
  strbuf_append(&self->out->declarations, found, sizeof *found);
  if (self->out->declarations.failed) return end;
  found->end = end_of_unknown(self, first, end);
  if (!found->end) {
    found->end = end_of_declaration(self, &state, end);
    const bool is_type = state.is_alias || (state.class_key && !state.has_parameters);
    /* With no type before it, a name that is no constructor's is some header's macro, which may declare data. */
    const bool is_call = found->name == first && !found->body && !found->is_special;
    if (!is_call) found->kind = is_type ? DECLARES_TYPE : state.has_parameters ? DECLARES_FUNCTION : DECLARES_VARIABLE;
  }
  if (!found->body) found->body = found->end;
  found->end_of_nested = ITEM_COUNT(declaration, self->out->declarations);
  *declaration_at(self, state.index) = *found;
  return found->end;
}

/* The brace of `namespace a::b {` or `extern "C" {`, or NULL. */
static const token *scope_opener(const token *at) {
  if (token_is(at, "extern") && at[1].kind == TOKEN_STRING) return token_is(at + 2, "{") ? at + 2 : NULL;
  at += token_is(at, "inline");
  if (!token_is(at, "namespace")) return NULL;
  while (at->kind == TOKEN_NAME || token_is(at, "::")) at++;
  return token_is(at, "{") ? at : NULL;
}

static void parse_scope(parser *self, const token *at, const token *end, int parent) {
  while (at < end) {
    const token *open = scope_opener(at);
    if (open && !token_is(at, "extern") && open > self->namespace_end) self->namespace_end = open + open->span;
    at = open ? open + 1 : at->kind == TOKEN_CLOSE ? at + 1 : parse_declaration(self, at, end, parent);
  }
}

/* A header that is included within a declaration holds statements, members or data. */
static void mark_fragments(const program *self, const source_file *file, int first_declaration) {
  const declaration *each = ITEMS(declaration, self->declarations) + first_declaration;
  const declaration *end = ITEMS(declaration, self->declarations) + ITEM_COUNT(declaration, self->declarations);
  for (int i = 0; i < ITEM_COUNT(inclusion, file->inclusions); i++) {
    const inclusion *line = ITEMS(inclusion, file->inclusions) + i;
    const token *next =
        ITEMS(token, file->lexed.code) + ITEMS(directive, file->lexed.directives)[line->directive].position;
    while (each < end && each->end <= next) each++;
    if (line->header && (file->verbatim || (each < end && each->first < next))) line->header->verbatim = true;
  }
}

peri_status program_parse(program *self) {
  for (source_file *file = self->files; file; file = file->next) {
    const token *code = ITEMS(token, file->lexed.code);
    const int first_declaration = ITEM_COUNT(declaration, self->declarations);
    parser state = {.out = self, .file = file, .namespace_end = code};
    if (!file->verbatim) parse_scope(&state, code, code + file->lexed.code_count, -1);
    TRY(strbuf_status(&self->declarations));
    mark_fragments(self, file, first_declaration);
  }
  /* What macros were found to mention did not yet allow for the names that the program declares. */
  for (symbol *each = self->symbols; each; each = each->next) each->macro_traits = each->has_macro_traits = false;
  return self->failed ? PERI_OUT_OF_MEMORY : PERI_OK;
}
