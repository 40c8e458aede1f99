/* Translates NVRTC's options for the host's compiler. */
#include "backend/cpu/compile.h"

#include "backend/cpu/toolchain.h"
#include "backend/directive.h"
#include "backend/header_option.h"
#include "base/error.h"

#include <string.h>

typedef enum option_effect { DEFINE, UNDEFINE, INCLUDE_PATH, PRE_INCLUDE, STANDARD, FMAD, IGNORED } option_effect;

typedef struct known_option {
  const char *name;
  const char *short_name;
  option_effect effect;
} known_option;

/* The ignored ones tune the GPU's code or NVRTC's messages, or allow an inexactness that the CPU has no need of. */
static const known_option KNOWN_OPTIONS[] = {
    {"--define-macro", "-D", DEFINE},
    {"--undefine-macro", "-U", UNDEFINE},
    {"--include-path", "-I", INCLUDE_PATH},
    {"--pre-include", "-include", PRE_INCLUDE},
    {"--std", "-std", STANDARD},
    {"--fmad", "-fmad", FMAD},
    {"--use_fast_math", "-use_fast_math", IGNORED},
    {"--ftz", "-ftz", IGNORED},
    {"--prec-div", "-prec-div", IGNORED},
    {"--prec-sqrt", "-prec-sqrt", IGNORED},
    {"--gpu-architecture", "-arch", IGNORED},
    {"--device-debug", "-G", IGNORED},
    {"--generate-line-info", "-lineinfo", IGNORED},
    {"--dopt", "-dopt", IGNORED},
    {"--Ofast-compile", "-Ofc", IGNORED},
    {"--maxrregcount", "-maxrregcount", IGNORED},
    {"--ptxas-options", "-Xptxas", IGNORED},
    {"--extra-device-vectorization", "-extra-device-vectorization", IGNORED},
    {"--extensible-whole-program", "-ewp", IGNORED},
    {"--modify-stack-limit", "-modify-stack-limit", IGNORED},
    {"--split-compile", "-split-compile", IGNORED},
    {"--restrict", "-restrict", IGNORED},
    {"--minimal", "-minimal", IGNORED},
    {"--no-cache", "-no-cache", IGNORED},
    {"--no-source-include", "-no-source-include", IGNORED},
    {"--device-as-default-execution-space", "-default-device", IGNORED},
    {"--device-int128", "-device-int128", IGNORED},
    {"--builtin-move-forward", "-builtin-move-forward", IGNORED},
    {"--builtin-initializer-list", "-builtin-initializer-list", IGNORED},
    {"--disable-warnings", "-w", IGNORED},
    {"--warning-as-error", "-Werror", IGNORED},
    {"--diag-error", "-diag-error", IGNORED},
    {"--diag-suppress", "-diag-suppress", IGNORED},
    {"--diag-warn", "-diag-warn", IGNORED},
    {"--display-error-number", "-err-no", IGNORED},
    {"--no-display-error-number", "-no-err-no", IGNORED},
    {"--brief-diagnostics", "-brief-diag", IGNORED},
};

/* The value, which may be empty, if the word is this option; otherwise NULL. */
static const char *value_after(const char *word, const char *name, bool joined) {
  if (strncmp(word, name, strlen(name)) != 0) return NULL;
  const char *rest = word + strlen(name);
  if (*rest == '=' || *rest == ' ') return rest + 1;
  return !*rest || joined ? rest : NULL;
}

static bool is_one_of(const char *value, const char *const *choices) {
  while (*choices && strcmp(value, *choices) != 0) choices++;
  return *choices != NULL;
}

/* False if the value will not do. */
static bool apply(option_effect effect, const char *value, host_options *out) {
  const int name_length = (int)strcspn(value, "=");
  switch (effect) {
  case DEFINE:
    strbuf_printf(&out->macros, "#define %.*s %s\n", name_length, value,
                  value[name_length] ? value + name_length + 1 : "1");
    return directive_starts_name(*value);
  case UNDEFINE: strbuf_printf(&out->macros, "#undef %s\n", value); return directive_starts_name(*value);
  case INCLUDE_PATH: ADD_WORD(&out->arguments, "-I%s%s", *value == '/' ? "" : "./", value); return *value != '\0';
  case PRE_INCLUDE:
    strbuf_printf(&out->includes, "#include \"%s\"\n", value);
    return *value && !strpbrk(value, "\"\r\n");
  case STANDARD:
    /* The prelude needs C++17, which is the default. */
    out->cxx20 = strcmp(value, "c++20") == 0;
    return is_one_of(value, (const char *const[]){"c++03", "c++11", "c++14", "c++17", "c++20", NULL});
  case FMAD:
    out->fmad = strcmp(value, "true") == 0;
    return is_one_of(value, (const char *const[]){"true", "false", NULL});
  default: return true;
  }
}

static peri_status translate(const char *word, host_options *out) {
  for (size_t i = 0; i < sizeof KNOWN_OPTIONS / sizeof *KNOWN_OPTIONS; i++) {
    const known_option *option = &KNOWN_OPTIONS[i];
    const char *value = value_after(word, option->name, false);
    if (!value) value = value_after(word, option->short_name, option->effect <= INCLUDE_PATH);
    if (!value) continue;
    if (apply(option->effect, value, out)) return PERI_OK;
    return FAIL(PERI_COMPILE_ERROR, "the compiler option '%s' has a missing or bad value", word);
  }
  return FAIL(PERI_COMPILE_ERROR, "the CPU back end does not know the compiler option '%s'; options are NVRTC's", word);
}

peri_status options_translate(const compile_request *request, host_options *out) {
  for (int i = 0; i < request->option_count; i++)
    if (!is_header_option(request->options[i])) TRY(translate(request->options[i], out));
  TRY(strbuf_status(&out->macros));
  TRY(strbuf_status(&out->includes));
  return strbuf_status(&out->arguments);
}
