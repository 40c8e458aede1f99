/* A source that was written for nvcc, with the user's headers, as a list of declarations. */
#ifndef PERI_MODULE_PORT_PROGRAM_H
#define PERI_MODULE_PORT_PROGRAM_H

#include "backend/backend.h"
#include "base/hashmap.h"
#include "module/port/lexer.h"

typedef struct header_for_names {
  const char *names; /* For `token_in`. */
  const char *header;
} header_for_names;

/* An #include that has to be rewritten. With neither a header nor a substitute, it is left out. */
typedef struct inclusion {
  int directive;
  const char *substitute;
  struct source_file *header; /* The user's. */
} inclusion;

typedef struct source_file {
  struct source_file *next;
  int number; /* The source is 0. */
  strbuf path;
  strbuf text;
  lexed_file lexed;
  strbuf inclusions;
  bool verbatim; /* It is no list of declarations, so all of it stays. */
} source_file;

/* What a run of tokens mentions, by itself or through macros. */
typedef enum trait {
  MARKED_DEVICE = 1, /* __global__, __device__ and their kin. */
  MARKED_HOST = 2,
  USES_HOST = 4, /* A launch, the CUDA runtime, or the host's library. */
  IS_CONST = 8,
  IS_CONSTEXPR = 16,
  HAS_STATEMENTS = 32
} trait;

typedef enum declaration_kind {
  DECLARES_FUNCTION,
  DECLARES_VARIABLE,
  DECLARES_TYPE,
  DECLARES_UNKNOWN /* A macro's call, a using-directive, a static_assert. */
} declaration_kind;

typedef enum fate { REMOVED, WITHOUT_BODY, KEPT } fate;

typedef struct declaration {
  source_file *file;
  const token *first;
  const token *body; /* Where a function's initialisers or body, or a class's members, start. Otherwise `end`. */
  const token *end;
  const token *name; /* Of a function or a class, or NULL. */
  declaration_kind kind;
  int parent;        /* The class that it is a member of, or -1. */
  int end_of_nested; /* Its members, and theirs, are the declarations from the next one up to this. */
  bool is_special;   /* A constructor, an operator or the like, which is used without being named. */
  bool is_destructor;
  bool is_qualified; /* It defines a member outside its class. */
  bool is_specialisation;
  bool was_named;
  fate fate;
} declaration;

typedef enum use { UNUSED, MENTIONED, CALLED } use;

typedef struct symbol {
  struct symbol *next;
  token name;
  strbuf declarations; /* Their indices. */
  strbuf macros;       /* For each #define, a pointer to the token after the name. */
  unsigned macro_traits;
  bool has_macro_traits;
  bool is_global; /* It is declared outside every namespace, and not as a macro. */
  bool has_primary;
  bool has_device_prototype;
  const token *local_to; /* The start of the last declaration that had a variable of this name in it. */
  use use;
} symbol;

/* Start from {0}. */
typedef struct program {
  source_file *files;
  strbuf declarations;
  hashmap symbols_by_name;
  symbol *symbols;
  strbuf requested; /* The names in the request, as text. */
  lexed_file requested_tokens;
  bool includes_host_header;
  bool failed; /* For lack of memory. */
} program;

/* files.c. Reads the source and the headers of the user's that it includes. */
peri_status program_read(program *self, const compile_request *request);
void program_free(program *self);

/* symbols.c. `symbol_add` gives NULL, and sets `failed`, when out of memory. */
symbol *symbol_find(const program *self, const token *name);
symbol *symbol_add(program *self, const token *name);
unsigned traits_of(program *self, const token *first, const token *end);

/* declarations.c */
peri_status program_parse(program *self);

/* reach.c. Settles the fate of every declaration. With `as_nvcc`, a function with no mark is the host's.
 * Without, it is the device's if device code uses it, as in any other source. */
bool program_has_host_code(program *self);
peri_status program_select(program *self, const compile_request *request, bool as_nvcc);

/* attributes.c. The second appends the text with each such attribute after its type's keyword, and spoils `text`. */
bool program_has_trailing_attributes(const program *self);
peri_status program_move_attributes(const program *self, char *text, strbuf *out);

/* rewrite.c. The source, and a word for each header (backend/header_option.h). With `whole`, nothing is removed. */
peri_status program_rewrite(const program *self, bool whole, strbuf *source, strbuf *options);

#endif
