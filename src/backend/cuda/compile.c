/* Compiles CUDA source with NVRTC. */
#include "backend/cuda/entries.h"
#include "backend/cuda/headers.h"
#include "backend/cuda/toolkit.h"
#include "backend/header_option.h"
#include "base/error.h"
#include "base/heap.h"

#include <ctype.h>
#include <elf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The bit of st_other that marks a kernel in a cubin. */
enum { STO_CUDA_ENTRY = 0x10 };

static const char *const FIXED_OPTIONS[] = {"--device-as-default-execution-space", "--device-int128"};

static peri_status check(const cuda_compiler *nvrtc, nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return PERI_OK;
  if (result == NVRTC_ERROR_OUT_OF_MEMORY) return FAIL(PERI_OUT_OF_MEMORY, "out of memory: NVRTC cannot allocate");
  return FAIL(PERI_COMPILE_ERROR, "NVRTC failed: %s", nvrtc->nvrtcGetErrorString(result));
}

static peri_status create_program(const cuda_compiler *nvrtc, const compile_request *request, nvrtcProgram *out) {
  strbuf names = {0};
  strbuf contents = {0};
  cuda_headers_list(nvrtc->toolkit, &names, &contents);
  for (int i = 0, number = 0; i < request->option_count; i++) {
    if (!is_header_option(request->options[i])) continue;
    const char *text = header_option_text(request->options[i]);
    ADD_WORD(&names, HEADER_OPTION_NAME, ++number);
    ADD_WORD(&contents, "%s", text);
  }
  int count = 0;
  const char **paths = strbuf_index_words(&names, &count);
  const char **texts = strbuf_index_words(&contents, NULL);
  peri_status status = PERI_OUT_OF_MEMORY;
  if (paths && texts)
    status = check(nvrtc, nvrtc->nvrtcCreateProgram(out, request->source, request->file_name, count, texts, paths));
  heap_free(paths);
  heap_free(texts);
  strbuf_free(&names);
  strbuf_free(&contents);
  return status;
}

/* A card that this NVRTC does not know gets PTX for the nearest older one, which the driver finishes. A debug image is
 * only read, so there the older card's own code will do. */
static peri_status add_target(const cuda_compiler *nvrtc, const compile_request *request, strbuf *options) {
  static const char prefix[] = "sm_";
  const long wanted = has_prefix(request->target, prefix) ? strtol(request->target + strlen(prefix), NULL, 10) : 0;
  if (wanted <= 0) return FAIL(PERI_INVALID, "expected a target such as sm_90, got '%s'", request->target);
  int nearest = 0;
  for (int i = 0; i < nvrtc->architecture_count && nvrtc->architectures[i] <= wanted; i++)
    nearest = nvrtc->architectures[i];
  if (nearest == 0)
    return FAIL(PERI_UNAVAILABLE, "NVRTC %d.%d no longer compiles for %s; set CUDA_HOME to an older toolkit",
                nvrtc->major, nvrtc->minor, request->target);
  if (nearest == wanted)
    ADD_WORD(options, "-arch=%s", request->target);
  else
    ADD_WORD(options, "-arch=%s_%d", request->debug ? "sm" : "compute", nearest);
  return PERI_OK;
}

static bool has_option(const compile_request *request, const char *short_name, const char *long_name) {
  for (int i = 0; i < request->option_count; i++)
    if (has_prefix(request->options[i], short_name) || has_prefix(request->options[i], long_name)) return true;
  return false;
}

static bool is_at_least(const cuda_compiler *nvrtc, int major, int minor) {
  return nvrtc->major != major ? nvrtc->major > major : nvrtc->minor >= minor;
}

static peri_status list_options(const cuda_compiler *nvrtc, const compile_request *request, strbuf *options) {
  if (!has_option(request, "-arch", "--gpu-architecture")) TRY(add_target(nvrtc, request, options));
  if (!has_option(request, "-std", "--std")) ADD_WORD(options, "-std=c++17");
  for (size_t i = 0; i < sizeof FIXED_OPTIONS / sizeof *FIXED_OPTIONS; i++) ADD_WORD(options, "%s", FIXED_OPTIONS[i]);
  /* From 12.9 NVRTC starts the driver to keep a cache of its own, which would only repeat Perigee's. */
  if (is_at_least(nvrtc, 12, 9)) ADD_WORD(options, "--no-cache");
  if (request->debug) ADD_WORD(options, "-G");
  /* --minimal only saves time, so before 12.4, which brought it, it is left out. */
  for (int i = 0; i < request->option_count; i++)
    if (!is_header_option(request->options[i]) &&
        (is_at_least(nvrtc, 12, 4) || strcmp(request->options[i], "--minimal") != 0))
      ADD_WORD(options, "%s", request->options[i]);
  for (int i = 0; i < nvrtc->toolkit->include_count; i++) ADD_WORD(options, "-I%s", nvrtc->toolkit->includes[i]);
  return PERI_OK;
}

/* NVRTC hands over each of its outputs by a pair of calls. */
static peri_status fetch(const cuda_compiler *nvrtc, nvrtcProgram program,
                         nvrtcResult (*measure)(nvrtcProgram, size_t *), nvrtcResult (*get)(nvrtcProgram, char *),
                         strbuf *out) {
  size_t bytes = 0;
  TRY(check(nvrtc, measure(program, &bytes)));
  if (bytes == 0) return PERI_OK;
  char *buffer = heap_alloc(bytes);
  if (!buffer) return PERI_OUT_OF_MEMORY;
  const peri_status status = check(nvrtc, get(program, buffer));
  strbuf_append(out, buffer, bytes);
  heap_free(buffer);
  return status != PERI_OK ? status : strbuf_status(out);
}

static peri_status explain_failure(const cuda_compiler *nvrtc, nvrtcProgram program, nvrtcResult result) {
  strbuf log = {0};
  peri_status status = fetch(nvrtc, program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &log);
  size_t length = log.data ? strlen(log.data) : 0;
  while (length > 0 && isspace((unsigned char)log.data[length - 1])) length--;
  if (status == PERI_OK) status = check(nvrtc, result);
  if (status == PERI_COMPILE_ERROR && length > 0) error_set("%.*s", (int)length, log.data);
  strbuf_free(&log);
  return status;
}

static peri_status run_compiler(const cuda_compiler *nvrtc, nvrtcProgram program, const compile_request *request) {
  strbuf options = {0};
  peri_status status = list_options(nvrtc, request, &options);
  int count = 0;
  const char **words = status == PERI_OK ? strbuf_index_words(&options, &count) : NULL;
  if (words) {
    const nvrtcResult result = nvrtc->nvrtcCompileProgram(program, count, words);
    if (result != NVRTC_SUCCESS) status = explain_failure(nvrtc, program, result);
  } else if (status == PERI_OK) {
    status = PERI_OUT_OF_MEMORY;
  }
  heap_free(words);
  strbuf_free(&options);
  return status;
}

static peri_status build(const cuda_compiler *nvrtc, nvrtcProgram program, const compile_request *request,
                         const char *const *addresses, compile_result *out) {
  for (int i = 0; addresses[i]; i++) TRY(check(nvrtc, nvrtc->nvrtcAddNameExpression(program, addresses[i])));
  TRY(run_compiler(nvrtc, program, request));

  for (int i = 0; addresses[i]; i++) {
    const char *symbol = NULL;
    TRY(check(nvrtc, nvrtc->nvrtcGetLoweredName(program, addresses[i], &symbol)));
    strbuf_append(&out->symbols, symbol, strlen(symbol) + 1);
  }
  TRY(strbuf_status(&out->symbols));
  TRY(fetch(nvrtc, program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, &out->image));
  if (!out->image.length) TRY(fetch(nvrtc, program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, &out->image));
  return out->image.length ? PERI_OK : FAIL(PERI_COMPILE_ERROR, "with these options NVRTC makes no code to load");
}

peri_status cuda_compile(const compile_request *request, compile_result *out) {
  const cuda_compiler *nvrtc = NULL;
  TRY(cuda_compiler_load(&nvrtc));
  nvrtcProgram program = NULL;
  TRY(create_program(nvrtc, request, &program));
  /* NVRTC wants a variable named by its address, and takes a kernel either way. */
  strbuf addresses = {0};
  for (int i = 0; i < request->name_count; i++) ADD_WORD(&addresses, "&%s", request->names[i]);
  const char **index = strbuf_index_words(&addresses, NULL);
  const peri_status status = index ? build(nvrtc, program, request, index, out) : PERI_OUT_OF_MEMORY;
  heap_free(index);
  strbuf_free(&addresses);
  nvrtc->nvrtcDestroyProgram(&program);
  return status;
}

peri_status cuda_compiler_identity(strbuf *out) {
  const cuda_toolkit *toolkit = NULL;
  TRY(cuda_toolkit_find(&toolkit));
  strbuf_printf(out, "%s %" PRId64 " %" PRId64, toolkit->library, toolkit->library_bytes, toolkit->library_modified);
  for (int i = 0; i < toolkit->include_count; i++) strbuf_printf(out, " %s", toolkit->includes[i]);
  return strbuf_status(out);
}

bool cuda_is_kernel_symbol(unsigned info, unsigned other) {
  return ELF64_ST_TYPE(info) == STT_FUNC && (other & STO_CUDA_ENTRY);
}
