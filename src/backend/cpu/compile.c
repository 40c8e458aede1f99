/* Compiles the prelude and the source to an object file, completes that, and links it into a shared library. */
#include "backend/cpu/compile.h"

#include "../../../kernels/cpu/abi.h"
#include "backend/cpu/elf_view.h"
#include "backend/cpu/link.h"
#include "backend/cpu/machine.h"
#include "backend/cpu/toolchain.h"
#include "backend/directive.h"
#include "base/error.h"

#include <gnu/libc-version.h>
#include <string.h>

/* Like NVRTC, it sees no system header. Stack probes make a huge frame hit the guard instead of jumping it. */
static const char COMMON_FLAGS[] =
    "-c -pipe -w -nostdinc -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections "
    "-fwrapv -fno-strict-aliasing -fno-math-errno -fno-trapping-math -fno-exceptions -fno-rtti -fno-threadsafe-statics "
    "-fno-stack-protector -fstack-clash-protection -fno-asynchronous-unwind-tables -fno-builtin-printf "
    "-ftls-model=local-dynamic -fdiagnostics-color=never";
/* Two kernels with one body are still two kernels. */
static const char GCC_FLAGS[] = "-fno-extern-tls-init -fno-gnu-unique -fno-ipa-icf "
                                "-fno-diagnostics-show-caret -ftrack-macro-expansion=0 -fmax-errors=10";
static const char CLANG_FLAGS[] = "-fno-strict-float-cast-overflow -fno-caret-diagnostics -ferror-limit=10";
/* For kernels/cpu/saturation.h. */
static const char SATURATION_FLAGS[] = "-ffixed-xmm14 -ffixed-xmm15 -D__PERIGEE_SPARE_XMM14_XMM15";
static const char OPTIMISED_FLAGS[] = "-O3";
static const char DEBUG_FLAGS[] = "-O0 -gdwarf-4 -D__CUDACC_DEBUG__";
static const char LINK_FLAGS[] = "-shared -nostdlib -Wl,-z,noexecstack,-z,now,-Bsymbolic";
static const char LIBRARIES[] = "-Wl,-z,defs,--as-needed -lm -lc -lgcc";

/* Two folders down, so that no `#include "name"` or "../name" finds anything beside it. */
#define SOURCE_FILE "source/only/kernel.cc"

typedef struct build {
  const compile_request *request;
  bool shortcuts; /* Use the precompiled prelude, and write only the headers that the source seems to need. */
  workspace folder;
  host_options options;
  strbuf arguments;
  strbuf log;
  strbuf source;
  strbuf object;
  link_needs needs;
} build;

static peri_status write_source(build *self) {
  const compile_request *request = self->request;
  strbuf *out = &self->source;
  directive_start_file(out, "", "options");
  strbuf_append(out, self->options.macros.data, self->options.macros.length);
  strbuf_printf(out, "#include <assert.h>\n");
  strbuf_append(out, self->options.includes.data, self->options.includes.length);
  directive_start_file(out, "", request->file_name);
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  strbuf_printf(out, "%s\n",
                request->source + (has_prefix(request->source, byte_order_mark) ? strlen(byte_order_mark) : 0));
  for (int i = 0; i < request->name_count; i++) {
    directive_start_file(out, "the name ", request->names[i]);
    strbuf_printf(out, "__PERIGEE_ENTRY(" PERIGEE_ENTRY_PREFIX "%d, &%s)", i, request->names[i]);
  }
  TRY(strbuf_status(out));
  return workspace_write(&self->folder, SOURCE_FILE, out->data, out->length);
}

/* Runs the compiler on the arguments gathered so far, and reads the file that it makes. */
static peri_status run_step(build *self, const char *output, strbuf *out) {
  ADD_WORD(&self->arguments, "-o%s/%s", self->folder.path, output);
  const peri_status status = toolchain_run(&self->arguments, self->folder.path, &self->log);
  strbuf_free(&self->arguments);
  if (status == PERI_COMPILE_ERROR) return diagnostics_report(&self->log, self->request, self->folder.path);
  TRY(status);
  return workspace_read(&self->folder, output, out);
}

static peri_status compile_object(build *self) {
  const char *command = NULL;
  const char *version = NULL;
  TRY(toolchain_describe(&command, &version));
  strbuf *arguments = &self->arguments;
  const char *folder = self->folder.path;
  arguments_add_words(arguments, COMMON_FLAGS);
  const bool clang = strstr(version, "clang") != NULL;
  arguments_add_words(arguments, clang ? CLANG_FLAGS : GCC_FLAGS);
  arguments_add_words(arguments, self->request->debug ? DEBUG_FLAGS : OPTIMISED_FLAGS);
  /* clang would leave a struct out of the DWARF if its constructor is only declared. */
  if (clang && self->request->debug) ADD_WORD(arguments, "-fstandalone-debug");
  if (self->request->linkable) arguments_add_words(arguments, LINKABLE_COMPILE_FLAGS);
  if (strcmp(self->request->target, MACHINE_AVX2_TARGET) == 0) {
    ADD_WORD(arguments, "-march=" MACHINE_AVX2_TARGET);
    if (!clang && !self->request->debug) arguments_add_words(arguments, SATURATION_FLAGS);
  }
  arguments_add_words(arguments, self->options.cxx20 ? "-std=c++20" : "-std=c++17");
  arguments_add_words(arguments, self->options.fmad ? "-ffp-contract=fast" : "-ffp-contract=off");
  TRY(strbuf_status(arguments));
  /* The flags so far are all that can affect the prelude. clang's precompiled headers are tied to the paths of their
   * sources, which differ for each build. */
  if (self->shortcuts && !clang) TRY(precompile_prelude(self->request->cache, arguments, &self->folder));
  ADD_WORD(arguments, "-fmacro-prefix-map=%s/include/=", folder);
  ADD_WORD(arguments, "-I%s/include", folder);
  ADD_WORD(arguments, "-I%s/cpu/include", folder);
  ADD_WORD(arguments, "-I%s/" STAND_IN_PREFIX, folder);
  strbuf_append(arguments, self->options.arguments.data, self->options.arguments.length);
  /* After the user's folders, which may have stand-ins of their own. */
  ADD_WORD(arguments, "-I%s/" TOOLKIT_PREFIX, folder);
  ADD_WORD(arguments, "-include");
  ADD_WORD(arguments, "%s/" PRELUDE_FILE, folder);
  ADD_WORD(arguments, "%s/" SOURCE_FILE, folder);
  return run_step(self, "compiled.o", &self->object);
}

/* The loader would run the initialisers. In a program for nvcc they are host code, which NVRTC refuses too. */
static peri_status refuse_host_initialisers(const build *self) {
  elf_view elf;
  if (self->request->debug || !elf_view_open(&elf, self->object.data, self->object.length)) return PERI_OK;
  if (!elf_view_section(&elf, ".init_array")) return PERI_OK;
  if (!elf_view_find(&elf, "main") && !elf_view_section(&elf, ".perigee_for_nvcc")) return PERI_OK;
  return FAIL(PERI_COMPILE_ERROR,
              "%s: error: a variable that device code uses needs dynamic initialization; give it a constant value",
              self->request->file_name);
}

static peri_status link_image(build *self, strbuf *image) {
  arguments_add_words(&self->arguments, LINK_FLAGS);
  if (self->request->linkable) arguments_add_words(&self->arguments, LINKABLE_LINK_FLAGS);
  TRY(workspace_write(&self->folder, "kernel.o", self->object.data, self->object.length));
  ADD_WORD(&self->arguments, "%s/kernel.o", self->folder.path);
  const strbuf *shared_source = &self->needs.shared_source;
  if (shared_source->length) {
    TRY(workspace_write(&self->folder, "shared.s", shared_source->data, shared_source->length));
    ADD_WORD(&self->arguments, "%s/shared.s", self->folder.path);
  }
  /* Reading the libraries' symbols takes half of the linker's time. */
  if (self->needs.libraries)
    arguments_add_words(&self->arguments, self->request->debug ? "-Wl,--unresolved-symbols=ignore-all" : LIBRARIES);
  return run_step(self, "kernel.so", image);
}

static peri_status run_build(build *self, compile_result *out) {
  TRY(options_translate(self->request, &self->options));
  TRY(write_source(self));
  TRY(headers_write(&self->folder, self->request, self->shortcuts ? self->source.data : NULL));
  TRY(compile_object(self));
  TRY(refuse_host_initialisers(self));
  TRY(object_complete(&self->object, self->request, &out->symbols, &self->needs));
  return link_image(self, &out->image);
}

static peri_status attempt(const compile_request *request, bool shortcuts, compile_result *out) {
  build self = {.request = request, .shortcuts = shortcuts};
  TRY(workspace_create(&self.folder));
  const peri_status status = run_build(&self, out);
  workspace_remove(&self.folder);
  strbuf *const texts[] = {&self.options.arguments,
                           &self.options.macros,
                           &self.options.includes,
                           &self.arguments,
                           &self.log,
                           &self.source,
                           &self.object,
                           &self.needs.shared_source};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) strbuf_free(texts[i]);
  return status;
}

/* A failure is repeated without the shortcuts. So they are never its cause, and its diagnostics never name the folder
 * in which some other build precompiled the prelude. */
peri_status cpu_compile(const compile_request *request, compile_result *out) {
  const peri_status status = attempt(request, true, out);
  if (status != PERI_COMPILE_ERROR && status != PERI_UNAVAILABLE) return status;
  strbuf_free(&out->image);
  strbuf_free(&out->symbols);
  return attempt(request, false, out);
}

peri_status cpu_compiler_identity(strbuf *out) {
  const char *command = NULL;
  const char *version = NULL;
  TRY(toolchain_describe(&command, &version));
  strbuf_printf(out, "%s\n%s\nglibc %s\n", command, version, gnu_get_libc_version());
  return strbuf_status(out);
}

void cpu_versions(strbuf *out) {
  const char *command = NULL;
  const char *version = NULL;
  if (toolchain_describe(&command, &version) == PERI_OK) strbuf_printf(out, "compiler %s\n", version);
}
