/* Writes a program without its host code, after what nvcc declares by itself. What is removed turns into blanks, so
 * every line and column keeps its number. */
#include "module/port/program.h"

#include "backend/directive.h"
#include "backend/header_option.h"
#include "base/error.h"

#include <string.h>

#define IMPLICIT_HEADER "perigee/detail/port/implicit.cuh"

/* The names in that header, other than macros, that a source may want for itself. */
static const char IMPLICIT_NAMES[] = "uint ushort ulong uchar u_char u_short u_int u_long ssize_t strlen memcmp int8_t "
                                     "int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t "
                                     "intmax_t uintmax_t int_least* uint_least* int_fast* uint_fast* ";

/* What the host's headers would have brought in, by the names that call for it. */
static const header_for_names REPLACEMENTS[] = {
    {"half half2 __half* __float2half* ", "cuda_fp16.h"},
    {"nv_bfloat16* __nv_bfloat16* ", "cuda_bf16.h"},
    {"cuComplex* cuFloatComplex cuDoubleComplex make_cu* cufftComplex cufftDoubleComplex ", "cuComplex.h"},
    {"cufftComplex cufftDoubleComplex cufftReal cufftDoubleReal ", "perigee/detail/port/cufft.cuh"},
    {"std ", "perigee/detail/port/std.cuh"},
};

static bool is_implicit_macro(const token *name) {
  return token_in(name, "INFINITY NAN HUGE_VAL HUGE_VALF RAND_MAX SIZE_MAX M_* FLT_* DBL_* CHAR_* SCHAR_* UCHAR_* "
                        "SHRT_* USHRT_* INT_* UINT_* LONG_* ULONG_* LLONG_* ULLONG_* INT8_* INT16_* INT32_* INT64_* "
                        "UINT8_* UINT16_* UINT32_* UINT64_* ");
}

/* The macros that the header makes must not replace the name where the source declares a constant, in any scope. */
static void undefine_declared_macros(const source_file *file, strbuf *out) {
  const token *code = ITEMS(token, file->lexed.code);
  for (int i = 1; i < file->lexed.code_count; i++)
    if (token_in(code + i + 1, "= { ") && (token_is(code + i + 1, "=") || code[i - 1].kind == TOKEN_NAME) &&
        is_implicit_macro(code + i))
      strbuf_printf(out, "#undef %.*s\n", code[i].length, code[i].text);
}

static bool needs(const program *self, const char *names) {
  bool used = false;
  for (const symbol *each = self->symbols; each; each = each->next) {
    if (!token_in(&each->name, names)) continue;
    if (each->is_global) return false;
    used |= each->use != UNUSED;
  }
  return used;
}

/* A name that the source declares is another name while the header is read. */
static void write_prelude(const program *self, strbuf *out) {
  for (const symbol *each = self->symbols; each; each = each->next)
    if (each->is_global && token_in(&each->name, IMPLICIT_NAMES))
      strbuf_printf(out, "#define %.*s perigee_%.*s\n", each->name.length, each->name.text, each->name.length,
                    each->name.text);
  strbuf_printf(out, "#include \"" IMPLICIT_HEADER "\"\n");
  for (const symbol *each = self->symbols; each; each = each->next)
    if (each->is_global && token_in(&each->name, IMPLICIT_NAMES))
      strbuf_printf(out, "#undef %.*s\n", each->name.length, each->name.text);
  for (size_t i = 0; self->includes_host_header && i < sizeof REPLACEMENTS / sizeof *REPLACEMENTS; i++)
    if (needs(self, REPLACEMENTS[i].names)) strbuf_printf(out, "#include <%s>\n", REPLACEMENTS[i].header);
  for (const source_file *file = self->files; file; file = file->next) undefine_declared_macros(file, out);
  strbuf_printf(out, "#line 1\n");
}

static void blank(const source_file *file, char *copy, const char *begin, const char *end) {
  for (char *at = copy + (begin - file->text.data); begin < end; begin++, at++)
    if (*at != '\n') *at = ' ';
}

/* Conditionals and macros stay even in the middle of what is removed. Pragmas and data belong to it. */
static void remove_tokens(const source_file *file, char *copy, const token *first, const token *end, int *next_line) {
  for (const token *at = first; at < end; at++) blank(file, copy, at->text, at->text + at->length);
  for (; *next_line < ITEM_COUNT(directive, file->lexed.directives); ++*next_line) {
    const directive *line = ITEMS(directive, file->lexed.directives) + *next_line;
    const token *after = ITEMS(token, file->lexed.code) + line->position;
    const token *words = ITEMS(token, file->lexed.words) + line->first_word;
    if (after >= end) break;
    const bool is_lasting = token_is(words, "pragma") && token_in(words + 1, "pack push_macro pop_macro ");
    if (after > first && token_in(words, "pragma include ") && !is_lasting) blank(file, copy, line->begin, line->end);
  }
}

/* Gives the first declaration of the next file. */
static int remove_host_code(const program *self, const source_file *file, int index, char *copy) {
  const declaration *all = ITEMS(declaration, self->declarations);
  int next_line = 0;
  while (index < ITEM_COUNT(declaration, self->declarations) && all[index].file == file) {
    const declaration *one = all + index;
    if (one->fate != KEPT)
      remove_tokens(file, copy, one->fate == REMOVED ? one->first : one->body, one->end, &next_line);
    /* The last token, unlike the first, is not in one branch of an #if that chooses among signatures. */
    if (one->fate == WITHOUT_BODY) copy[one->end[-1].text - file->text.data] = ';';
    index = one->fate == KEPT ? index + 1 : one->end_of_nested;
  }
  return index;
}

static void write_with_includes(const source_file *file, char *copy, strbuf *out) {
  size_t written = 0;
  for (int i = 0; i < ITEM_COUNT(inclusion, file->inclusions); i++) {
    const inclusion *each = ITEMS(inclusion, file->inclusions) + i;
    const directive *line = ITEMS(directive, file->lexed.directives) + each->directive;
    const size_t begin = (size_t)(line->begin - file->text.data);
    if (copy[begin] != '#') continue;
    strbuf_append(out, copy + written, begin - written);
    written = begin;
    blank(file, copy, line->begin, line->end);
    if (each->header) strbuf_printf(out, "#include <" HEADER_OPTION_NAME ">", each->header->number);
    if (each->substitute) strbuf_printf(out, "#include <%s>", each->substitute);
  }
  strbuf_printf(out, "%s", copy + written);
}

peri_status program_rewrite(const program *self, bool whole, strbuf *source, strbuf *options) {
  write_prelude(self, source);
  int index = 0;
  for (const source_file *file = self->files; file; file = file->next) {
    strbuf copy = {0};
    strbuf_append(&copy, file->text.data, file->text.length);
    TRY(strbuf_status(&copy));
    if (!whole) index = remove_host_code(self, file, index, copy.data);
    if (file->number) {
      strbuf_printf(options, HEADER_OPTION);
      directive_start_file(options, "", file->path.data);
    }
    strbuf text = {0};
    write_with_includes(file, copy.data, &text);
    peri_status status = strbuf_status(&text);
    if (!status && text.length) status = program_move_attributes(self, text.data, file->number ? options : source);
    if (file->number) strbuf_append(options, "", 1);
    strbuf_free(&copy);
    strbuf_free(&text);
    TRY(status);
  }
  TRY(strbuf_status(source));
  return strbuf_status(options);
}
