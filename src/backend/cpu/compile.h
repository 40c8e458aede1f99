/* Builds CUDA source with the host's C++ compiler. */
#ifndef PERI_BACKEND_CPU_COMPILE_H
#define PERI_BACKEND_CPU_COMPILE_H

#include "backend/backend.h"
#include "backend/cpu/toolchain.h"

#define PRELUDE_FILE "cpu/prelude.h"
/* The C headers that stand in under NVRTC serve here too. */
#define STAND_IN_PREFIX "cuda/"
/* What stands in for the toolkit's headers. */
#define TOOLKIT_PREFIX "cpu/toolkit/"

void cpu_versions(strbuf *out);
peri_status cpu_compiler_identity(strbuf *out);
peri_status cpu_compile(const compile_request *request, compile_result *out);
bool cpu_is_kernel_symbol(unsigned info, unsigned other);

/* What a request's options come to. Start from {0}. */
typedef struct host_options {
  strbuf arguments; /* For the compiler. None of them affects the prelude. */
  strbuf macros;    /* Lines that go after the prelude, out of its way, and before the source. */
  strbuf includes;  /* Lines that follow those. */
  bool cxx20;
  bool fmad;
} host_options;

peri_status options_translate(const compile_request *request, host_options *out);

/* Writes the embedded headers and the request's. With a source, it leaves out those of perigee/detail/ that neither the
 * source nor another written header names, and the toolkit's unless it may use one. */
peri_status headers_write(const workspace *folder, const compile_request *request, const char *source);

/* Puts a precompiled header for these flags beside the prelude, if the cache has one or it is time to make one. The
 * cache may be NULL. PERI_COMPILE_ERROR comes with no message. */
peri_status precompile_prelude(const compile_cache *cache, const strbuf *flags, const workspace *folder);

/* What an object file must be linked with. Start from {0}. */
typedef struct link_needs {
  strbuf shared_source; /* The assembly source, if any is needed, that defines its `extern __shared__` arrays. */
  bool libraries;       /* It refers to something that it does not define. */
} link_needs;

/* Reads the object file that the compiler made from the request, and completes it in place. Appends the symbol of each
 * requested name. */
peri_status object_complete(strbuf *object, const compile_request *request, strbuf *symbols, link_needs *needs);

/* Sets the message from what the compiler or the linker printed in `folder`. */
peri_status diagnostics_report(const strbuf *log, const compile_request *request, const char *folder);

#endif
