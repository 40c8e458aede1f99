/* Writes the embedded headers into a build's folder. */
#include "backend/cpu/compile.h"

#include "backend/header_option.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/heap.h"

#include <stdio.h>
#include <string.h>

/* Most of the files are in here, and a kernel includes a few of them, by their whole paths. */
static const char DETAIL_PREFIX[] = "perigee/detail/";

/* The toolkit's headers that only bring in others here, or whose device code the prelude already has. */
static const embedded_file TOOLKIT_ALIASES[] = {
    {"cuda.h", "#include <cuda_runtime.h>\n#include <stdint.h>\n#include <stdlib.h>\n#define CUDA_VERSION 13000\n"},
    {"cuda_runtime_api.h", "#include <cuda_runtime.h>\n"},
    {"driver_types.h", "#include <cuda_runtime.h>\n"},
    {"builtin_types.h", "#include <cuda_runtime.h>\n"},
    {"device_launch_parameters.h", ""},
    {"device_atomic_functions.h", ""},
    {"device_types.h", ""},
    {"host_defines.h", ""},
    {"math_functions.h", ""},
    {"vector_functions.h", ""},
    {"vector_types.h", ""},
    {"cuda/std/cassert", "#include <assert.h>\n"},
    {"cuda/std/cfloat", "#include <float.h>\n"},
    {"cuda/std/climits", "#include <limits.h>\n"},
    {"cuda/std/cmath", "#include <libcudacxx.h>\n"},
    {"cuda/std/cstddef", "#include <libcudacxx.h>\n"},
    {"cuda/std/cstdint", "#include <libcudacxx.h>\n"},
    {"cuda/std/limits", "#include <libcudacxx.h>\n"},
    {"cuda/std/type_traits", "#include <libcudacxx.h>\n"},
    {"cuda/std/utility", "#include <libcudacxx.h>\n"},
    {"cuda/std/complex", "#include <libcudacxx_complex.h>\n"},
    {"cub/cub.cuh", "#include <cub_collectives.h>\n"},
    {"cub/block/block_reduce.cuh", "#include <cub_collectives.h>\n"},
    {"cub/block/block_scan.cuh", "#include <cub_collectives.h>\n"},
    {"cub/warp/warp_reduce.cuh", "#include <cub_collectives.h>\n"},
    {"cub/warp/warp_scan.cuh", "#include <cub_collectives.h>\n"},
    {"thrust/complex.h", "#include <libcudacxx_complex.h>\n"},
};
enum { ALIAS_COUNT = sizeof TOOLKIT_ALIASES / sizeof *TOOLKIT_ALIASES };

static peri_status write_header(const workspace *folder, const embedded_file *file) {
  char name[PATH_MAX / 4];
  snprintf(name, sizeof name, "%s%s", has_prefix(file->path, "perigee/") ? "include/" : "", file->path);
  TRY(workspace_write(folder, name, file->text, strlen(file->text)));
  if (!has_prefix(file->path, STAND_IN_PREFIX)) return PERI_OK;
  /* <cmath> is <math.h>. */
  const char *header = file->path + strlen(STAND_IN_PREFIX);
  char line[PATH_MAX / 4];
  snprintf(line, sizeof line, "#include <%s>\n", header);
  snprintf(name, sizeof name, STAND_IN_PREFIX "c%.*s", (int)strcspn(header, "."), header);
  return workspace_write(folder, name, line, strlen(line));
}

/* Marks each detail header whose path is in the text, and those that it names in turn. */
static void mark_named(const char *text, bool *wanted) {
  for (const char *at = strstr(text, DETAIL_PREFIX); at; at = strstr(at + 1, DETAIL_PREFIX)) {
    for (int i = 0; i < embedded_file_count; i++) {
      if (wanted[i] || !has_prefix(at, embedded_files[i].path)) continue;
      wanted[i] = true;
      mark_named(embedded_files[i].text, wanted);
    }
  }
}

/* With a folder of the user's, the source's own text does not tell. */
static bool may_use_toolkit(const compile_request *request, const char *source) {
  if (strstr(source, "perigee/detail/port/")) return true;
  for (int i = 0; i < request->option_count; i++)
    if (has_prefix(request->options[i], "-I") || has_prefix(request->options[i], "--include-path")) return true;
  for (int i = 0; i < ALIAS_COUNT; i++)
    if (strstr(source, TOOLKIT_ALIASES[i].path)) return true;
  for (int i = 0; i < embedded_file_count; i++) {
    const char *path = embedded_files[i].path;
    if (has_prefix(path, TOOLKIT_PREFIX) && strstr(source, path + strlen(TOOLKIT_PREFIX))) return true;
  }
  return false;
}

static peri_status write_unembedded(const workspace *folder, const compile_request *request, bool toolkit) {
  char name[PATH_MAX / 4];
  for (int i = 0; toolkit && i < ALIAS_COUNT; i++) {
    snprintf(name, sizeof name, TOOLKIT_PREFIX "%s", TOOLKIT_ALIASES[i].path);
    TRY(workspace_write(folder, name, TOOLKIT_ALIASES[i].text, strlen(TOOLKIT_ALIASES[i].text)));
  }
  for (int i = 0, number = 0; i < request->option_count; i++) {
    if (!is_header_option(request->options[i])) continue;
    const char *text = header_option_text(request->options[i]);
    snprintf(name, sizeof name, "include/" HEADER_OPTION_NAME, ++number);
    TRY(workspace_write(folder, name, text, strlen(text)));
  }
  return PERI_OK;
}

peri_status headers_write(const workspace *folder, const compile_request *request, const char *source) {
  const bool toolkit = !source || may_use_toolkit(request, source);
  TRY(write_unembedded(folder, request, toolkit));
  bool *wanted = heap_alloc((size_t)embedded_file_count * sizeof *wanted);
  if (!wanted) return PERI_OUT_OF_MEMORY;
  if (source) mark_named(source, wanted);
  for (int i = 0; i < embedded_file_count; i++) {
    if (source && has_prefix(embedded_files[i].path, DETAIL_PREFIX)) continue;
    if (!toolkit && has_prefix(embedded_files[i].path, TOOLKIT_PREFIX)) continue;
    wanted[i] = true;
    mark_named(embedded_files[i].text, wanted);
  }
  peri_status status = PERI_OK;
  for (int i = 0; status == PERI_OK && i < embedded_file_count; i++)
    if (wanted[i]) status = write_header(folder, &embedded_files[i]);
  heap_free(wanted);
  return status;
}
