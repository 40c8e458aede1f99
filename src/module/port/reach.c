/* Decides what of a program is compiled, by marking from a work list all that device code reaches. Names stand for all
 * their declarations, so overloads and specialisations stay together. A host function that a call could choose keeps
 * its prototype, so that such a call is an error and never goes to another overload. */
#include "module/port/program.h"

#include "base/error.h"

#include <ctype.h>
#include <string.h>

typedef struct token_range {
  const token *first;
  const token *end;
} token_range;

typedef struct selection {
  program *all;
  declaration *declarations;
  strbuf work; /* Ranges of tokens that stay, and whose names have yet to be followed. */
  bool as_nvcc;
  bool pastes; /* A macro that is used has ##. */
} selection;

static void follow_later(selection *self, const token *first, const token *end) {
  strbuf_append(&self->work, &(token_range){first, end}, sizeof(token_range));
}

static bool has_body(const declaration *one) { return one->body != one->end; }

static fate fate_of_function(const selection *self, const declaration *one, use how) {
  const unsigned head = traits_of(self->all, one->first, one->body);
  const bool is_clean = !((head | traits_of(self->all, one->body, one->end)) & USES_HOST);
  const symbol *named = one->name ? symbol_find(self->all, one->name) : NULL;
  if (head & MARKED_DEVICE) return KEPT;
  if (head & (MARKED_HOST | USES_HOST)) return REMOVED;
  if (is_clean && one->is_qualified && named && named->has_device_prototype) return KEPT;
  /* `const T name(1);` looks like a prototype, and a pointer to a function calls it by another name. */
  const bool may_be_value = (head & IS_CONSTEXPR) || (!has_body(one) && (head & IS_CONST)) || !self->as_nvcc;
  const bool is_implicit = one->is_special && (one->parent >= 0 || !one->is_qualified || how != UNUSED);
  if (!is_implicit && how < (may_be_value ? MENTIONED : CALLED) && (self->as_nvcc || one->is_qualified || named))
    return REMOVED;
  /* A kernel's parameter is never destroyed on the device. */
  if (one->is_destructor && (!is_clean || (self->as_nvcc && !token_is(one->end - 2, "default")))) return REMOVED;
  const bool is_empty = one->end - one->body <= 2;
  if (is_clean && (!self->as_nvcc || (head & IS_CONSTEXPR) || (is_empty && !one->is_qualified))) return KEPT;
  /* Its class has its prototype, unless it is a specialisation. */
  return one->is_qualified && !(token_is(one->first, "template") && token_is(one->first + 2, ">")) ? REMOVED
                                                                                                   : WITHOUT_BODY;
}

static fate fate_of(const selection *self, const declaration *one, use how) {
  if (one->file->verbatim) return KEPT;
  /* A template is instantiated where it is used or asked for, so an explicit instantiation adds nothing. */
  const token *keyword = one->first + token_is(one->first, "extern");
  if (token_is(keyword, "template") && !token_is(keyword + 1, "<")) return REMOVED;
  if (one->kind == DECLARES_FUNCTION) return fate_of_function(self, one, how);
  if (one->parent >= 0) return KEPT;
  const unsigned head = traits_of(self->all, one->first, one->body);
  if (head & MARKED_DEVICE) return KEPT;
  if (head & USES_HOST) return REMOVED;
  if (one->kind == DECLARES_UNKNOWN) return KEPT;
  /* The toolkit's templates may use a specialisation of theirs that the program never names. */
  const symbol *named = one->is_specialisation && one->name ? symbol_find(self->all, one->name) : NULL;
  if (named && !named->has_primary && !token_in(one->name, "hash less equal_to formatter ")) return KEPT;
  if (how == UNUSED) return REMOVED;
  /* Host code may be what sets any other variable. */
  return one->kind == DECLARES_TYPE || (head & IS_CONST) ? KEPT : REMOVED;
}

static use use_of(const selection *self, const declaration *one) {
  const symbol *named = one->name ? symbol_find(self->all, one->name) : NULL;
  return named ? named->use : UNUSED;
}

static void consider(selection *self, int index, use how) {
  declaration *one = self->declarations + index;
  if (one->fate != REMOVED || (one->parent >= 0 && self->declarations[one->parent].fate != KEPT)) return;
  one->fate = fate_of(self, one, how);
  if (one->fate == REMOVED) return;
  const token *rest = one->first;
  for (int i = index + 1; i < one->end_of_nested; i = self->declarations[i].end_of_nested) {
    const declaration *member = self->declarations + i;
    follow_later(self, rest, member->first);
    rest = member->end;
    consider(self, i, use_of(self, member));
  }
  follow_later(self, rest, one->fate == KEPT ? one->end : one->body);
}

static void follow_symbol(selection *self, symbol *named, use how) {
  if (!named || named->use >= how) return;
  for (int i = 0; named->use == UNUSED && i < ITEM_COUNT(token *, named->macros); i++) {
    const token *first = ITEMS(token *, named->macros)[i];
    const token *end = first;
    for (; end->length; end++) self->pastes |= token_is(end, "#") && token_is(end + 1, "#");
    follow_later(self, first, end);
  }
  named->use = how;
  for (int i = 0; i < ITEM_COUNT(int, named->declarations); i++) {
    const int index = ITEMS(int, named->declarations)[i];
    /* One declaration can have any number of names, and only a function's fate depends on how one is used. */
    declaration *one = self->declarations + index;
    if (one->kind != DECLARES_FUNCTION && one->was_named) continue;
    one->was_named = true;
    consider(self, index, how);
  }
}

static void follow_name(selection *self, const token *name) {
  if (name->kind == TOKEN_NAME)
    follow_symbol(self, symbol_add(self->all, name), token_in(name + 1, "( < ") ? CALLED : MENTIONED);
}

/* Whether the name is a member, or a parameter or local variable of a built-in type. Such a name should not bring in a
 * constant of the host's that has it too. Scopes are not followed, so the second reading does without this. */
static bool is_local(selection *self, const token_range *range, const token *name) {
  symbol *named = symbol_find(self->all, name);
  if (!self->as_nvcc || !named || named->macros.length || name == range->first || token_in(name + 1, "( < :: "))
    return false;
  if (token_in(name - 1, ". -> ")) return true;
  const token *type = name - 1;
  if (type > range->first && token_in(type, "__restrict* ")) type--;
  while (type > range->first && token_in(type, "* & ")) type--;
  if (token_in(type, "bool char short int long unsigned float double size_t auto ")) named->local_to = range->first;
  return named->local_to == range->first;
}

static void follow_all(selection *self) {
  while (self->work.length) {
    self->work.length -= sizeof(token_range);
    const token_range next = ITEMS(token_range, self->work)[ITEM_COUNT(token_range, self->work)];
    for (const token *at = next.first; at < next.end; at++)
      if (!is_local(self, &next, at)) follow_name(self, at);
  }
}

static bool is_used_word(const selection *self, const char *text, int length) {
  const symbol *named = symbol_find(self->all, &(token){.text = text, .length = length, .kind = TOKEN_NAME});
  return named && named->use != UNUSED;
}

/* Whether ## could make this name of a word that is used, and a number or another such word. */
static bool may_be_pasted(const selection *self, const token *name) {
  for (int split = 1; split < name->length; split++) {
    const char *rest = name->text + split;
    if (is_used_word(self, name->text, split) &&
        (isdigit((unsigned char)*rest) || is_used_word(self, rest, name->length - split)))
      return true;
  }
  return false;
}

/* Macros are not expanded, so this is a guess, which only the second reading makes. */
static void follow_pasted(selection *self) {
  for (bool found = self->pastes && !self->as_nvcc; found;) {
    found = false;
    for (symbol *each = self->all->symbols; each; each = each->next) {
      if (each->use != UNUSED || !may_be_pasted(self, &each->name)) continue;
      follow_symbol(self, each, MENTIONED);
      found = true;
    }
    follow_all(self);
  }
}

static void follow_file(selection *self, const lexed_file *file) {
  follow_later(self, ITEMS(token, file->code), ITEMS(token, file->code) + file->code_count);
}

bool program_has_host_code(program *self) {
  for (int i = 0; i < ITEM_COUNT(declaration, self->declarations); i++) {
    const declaration *one = ITEMS(declaration, self->declarations) + i;
    const bool is_function = one->kind == DECLARES_FUNCTION;
    const unsigned traits = traits_of(self, one->first, is_function ? one->end : one->body);
    if (traits & MARKED_DEVICE) continue;
    if ((traits & (MARKED_HOST | USES_HOST)) || (is_function && one->name && token_is(one->name, "main"))) return true;
  }
  return self->includes_host_header;
}

/* The names that the request asks for, and its macros, can name what the source itself does not use. */
static peri_status read_requested(program *self, const compile_request *request) {
  if (self->requested.length) return PERI_OK;
  for (int i = 0; i < request->name_count; i++) strbuf_printf(&self->requested, "%s\n", request->names[i] + 1);
  for (int i = 0; i < request->option_count; i++)
    if (strchr(request->options[i], '=')) strbuf_printf(&self->requested, "%s\n", strchr(request->options[i], '='));
  strbuf_printf(&self->requested, "begin() end() get()\n");
  TRY(strbuf_status(&self->requested));
  return lex_file(self->requested.data, &self->requested_tokens);
}

peri_status program_select(program *self, const compile_request *request, bool as_nvcc) {
  TRY(read_requested(self, request));
  selection state = {.all = self, .declarations = ITEMS(declaration, self->declarations), .as_nvcc = as_nvcc};
  const int count = ITEM_COUNT(declaration, self->declarations);
  for (symbol *each = self->symbols; each; each = each->next) each->use = UNUSED;
  for (int i = 0; i < count; i++) {
    declaration *one = state.declarations + i;
    one->fate = REMOVED;
    one->was_named = false;
    symbol *named = one->kind == DECLARES_FUNCTION && one->name ? symbol_find(self, one->name) : NULL;
    if (named && !has_body(one) && (traits_of(self, one->first, one->end) & MARKED_DEVICE))
      named->has_device_prototype = true;
  }
  for (int i = 0; i < count; i = state.declarations[i].end_of_nested) consider(&state, i, UNUSED);
  for (const source_file *file = self->files; file; file = file->next)
    if (file->verbatim) follow_file(&state, &file->lexed);
  follow_file(&state, &self->requested_tokens);
  follow_all(&state);
  follow_pasted(&state);
  self->failed |= state.work.failed;
  strbuf_free(&state.work);
  return self->failed ? PERI_OUT_OF_MEMORY : PERI_OK;
}
