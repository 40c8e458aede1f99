/* Tries the readings of a source in turn, until one compiles. */
#include "module/port/port.h"

#include "base/error.h"
#include "base/heap.h"
#include "module/port/program.h"

#include <string.h>

static const char HEADER_NOTE[] =
    "\nnote: if only host code needs that header, remove its #include; otherwise give its "
    "folder in the option 'include'";
static const char HOST_CODE_NOTE[] =
    "\nnote: the source's host code and the host's headers were left out. As under nvcc, a kernel can use only "
    "functions that are __device__ or constexpr, and variables that are __device__, __constant__ or const";

/* A source, and its options with the headers among them. */
typedef struct reading {
  strbuf source;
  strbuf options;
} reading;

typedef struct porting {
  build_function *build;
  const backend *compiler;
  const compile_request *request;
  program parsed;
  reading readings[2];
  strbuf message;
} porting;

static peri_status write_reading(const porting *self, bool whole, reading *out) {
  for (int i = 0; i < self->request->option_count; i++) ADD_WORD(&out->options, "%s", self->request->options[i]);
  return program_rewrite(&self->parsed, whole, &out->source, &out->options);
}

static peri_status build_reading(const porting *self, const reading *text, artifact *out) {
  compile_request pass = *self->request;
  const char **options = strbuf_index_words(&text->options, &pass.option_count);
  if (!options) return PERI_OUT_OF_MEMORY;
  pass.source = text->source.data;
  pass.options = options;
  artifact_free(out);
  const peri_status status = self->build(self->compiler, &pass, out);
  heap_free(options);
  return status;
}

static bool is_same(const strbuf *a, const strbuf *b) {
  return a->length == b->length && (!a->length || memcmp(a->data, b->data, a->length) == 0);
}

static bool lacks_header(const char *log) {
  return strstr(log, "cannot open source file") || strstr(log, "No such file or directory") ||
         strstr(log, "file not found");
}

static peri_status build_ported(porting *self, artifact *out) {
  reading *first = &self->readings[0];
  reading *second = &self->readings[1];
  TRY(program_read(&self->parsed, self->request));
  if (!program_has_trailing_attributes(&self->parsed)) {
    const peri_status as_written = self->build(self->compiler, self->request, out);
    if (as_written != PERI_COMPILE_ERROR) return as_written;
  }
  TRY(program_parse(&self->parsed));
  const bool whole = !program_has_host_code(&self->parsed);
  if (!whole) TRY(program_select(&self->parsed, self->request, true));
  TRY(write_reading(self, whole, first));
  peri_status status = build_reading(self, first, out);
  if (status != PERI_COMPILE_ERROR || whole) return status;

  strbuf_printf(&self->message, "%s%s", peri_last_error(),
                lacks_header(peri_last_error()) ? HEADER_NOTE : HOST_CODE_NOTE);
  TRY(strbuf_status(&self->message));
  TRY(program_select(&self->parsed, self->request, false));
  TRY(write_reading(self, false, second));
  if (!is_same(&first->source, &second->source) || !is_same(&first->options, &second->options))
    status = build_reading(self, second, out);
  return status == PERI_COMPILE_ERROR ? FAIL(status, "%s", self->message.data) : status;
}

peri_status port_build(build_function *build, const backend *compiler, const compile_request *request, artifact *out) {
  porting self = {.build = build, .compiler = compiler, .request = request};
  const peri_status status = build_ported(&self, out);
  program_free(&self.parsed);
  for (size_t i = 0; i < sizeof self.readings / sizeof *self.readings; i++) {
    strbuf_free(&self.readings[i].source);
    strbuf_free(&self.readings[i].options);
  }
  strbuf_free(&self.message);
  return status;
}
