/* Finds NVRTC and the toolkit's headers, and loads NVRTC. */
#include "backend/cuda/toolkit.h"

#include "base/error.h"
#include "base/symbols.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NEWEST_MAJOR = 13, OLDEST_MAJOR = 12 };

static const char DEFAULT_HOME[] = "/usr/local/cuda";

static pthread_once_t find_once = PTHREAD_ONCE_INIT;
static cuda_toolkit toolkit;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static cuda_compiler compiler;
static char load_problem[480];

/* Writes the real path of the file to `out` if it exists. */
__attribute__((format(printf, 2, 3))) static bool resolve(char out[PATH_MAX], const char *format, ...) {
  char path[PATH_MAX];
  va_list args;
  va_start(args, format);
  const int length = vsnprintf(path, sizeof path, format, args);
  va_end(args);
  const bool found = length < PATH_MAX && realpath(path, out);
  if (!found) *out = '\0';
  return found;
}

static bool accept_library(int major) {
  struct stat file;
  if (stat(toolkit.library, &file) != 0) return false;
  toolkit.major = major;
  toolkit.library_bytes = file.st_size;
  toolkit.library_modified = file.st_mtime;
  return true;
}

static bool find_in_folder(const char *folder, size_t length, const char *below) {
  for (int major = NEWEST_MAJOR; length > 0 && major >= OLDEST_MAJOR; major--)
    if (resolve(toolkit.library, "%.*s%s/libnvrtc.so.%d", (int)length, folder, below, major))
      return accept_library(major);
  return false;
}

static bool find_in_home(const char *home) {
  return home && (find_in_folder(home, strlen(home), "/lib64") || find_in_folder(home, strlen(home), "/lib"));
}

static bool find_in_list(const char *folders) {
  while (folders && *folders) {
    const size_t length = strcspn(folders, ":");
    if (find_in_folder(folders, length, "")) return true;
    folders += length + (folders[length] == ':');
  }
  return false;
}

static bool find_by_soname(void) {
  for (int major = NEWEST_MAJOR; major >= OLDEST_MAJOR; major--) {
    char soname[32];
    snprintf(soname, sizeof soname, "libnvrtc.so.%d", major);
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    Dl_info where;
    if (library && dladdr(dlsym(library, "nvrtcVersion"), &where) && resolve(toolkit.library, "%s", where.dli_fname))
      return accept_library(major);
  }
  return false;
}

static int library_folder_length(void) { return (int)(strrchr(toolkit.library, '/') - toolkit.library); }

/* Only headers that came with this NVRTC will do. Debian keeps the library one folder deeper than NVIDIA does. */
static void find_headers(void) {
  static const char *const places[] = {"../include", "../../include"};
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    char header[PATH_MAX];
    if (resolve(toolkit.include, "%.*s/%s", library_folder_length(), toolkit.library, places[i]) &&
        resolve(header, "%s/cuda_fp16.h", toolkit.include))
      return;
  }
  *toolkit.include = '\0';
}

static void find(void) {
  if (find_in_home(getenv("CUDA_HOME")) || find_in_list(getenv("LD_LIBRARY_PATH")) || find_in_home(DEFAULT_HOME) ||
      find_by_soname())
    find_headers();
}

peri_status cuda_toolkit_find(const cuda_toolkit **out) {
  pthread_once(&find_once, find);
  if (!toolkit.major)
    return FAIL(PERI_UNAVAILABLE,
                "NVRTC (libnvrtc.so.%d or .%d) is not under CUDA_HOME or %s, nor on the library path; install the CUDA "
                "toolkit, or set CUDA_HOME to it",
                NEWEST_MAJOR, OLDEST_MAJOR, DEFAULT_HOME);
  *out = &toolkit;
  return PERI_OK;
}

peri_status cuda_toolkit_load(optional_library *library) {
  if (library->handle) return PERI_OK;
  pthread_once(&find_once, find);
  char folder[PATH_MAX];
  if (toolkit.major) snprintf(folder, sizeof folder, "%.*s", library_folder_length(), toolkit.library);
  return optional_load(library, toolkit.major ? folder : NULL);
}

static peri_status open_compiler(void) {
#define SLOT(name) {SYMBOL_NAME(name), &compiler.name},
  static const symbol_slot slots[] = {CUDA_COMPILER_CALLS(SLOT)};
#undef SLOT
  TRY(cuda_toolkit_find(&compiler.toolkit));
  void *library = dlopen(toolkit.library, RTLD_LAZY | RTLD_LOCAL);
  if (!library) return FAIL(PERI_UNAVAILABLE, "cannot load NVRTC: %s", dlerror());
  const char *missing = symbols_bind(library, slots, sizeof slots / sizeof *slots);
  if (missing) return FAIL(PERI_UNAVAILABLE, "%s lacks %s", toolkit.library, missing);
  if (compiler.nvrtcVersion(&compiler.major, &compiler.minor) != NVRTC_SUCCESS ||
      compiler.nvrtcGetNumSupportedArchs(&compiler.architecture_count) != NVRTC_SUCCESS ||
      compiler.architecture_count > CUDA_MAX_ARCHITECTURES ||
      compiler.nvrtcGetSupportedArchs(compiler.architectures) != NVRTC_SUCCESS)
    return FAIL(PERI_UNAVAILABLE, "%s does not say what it can compile for", toolkit.library);

  /* NVRTC opens its companion by soname, which fails off the library path unless the file is already loaded. */
  char companion[PATH_MAX];
  if (resolve(companion, "%.*s/libnvrtc-builtins.so.%d.%d", library_folder_length(), toolkit.library, compiler.major,
              compiler.minor))
    dlopen(companion, RTLD_LAZY | RTLD_LOCAL);
  return PERI_OK;
}

static void load(void) {
  if (open_compiler() != PERI_OK) snprintf(load_problem, sizeof load_problem, "%s", peri_last_error());
}

peri_status cuda_compiler_load(const cuda_compiler **out) {
  pthread_once(&load_once, load);
  if (*load_problem) return FAIL(PERI_UNAVAILABLE, "%s", load_problem);
  *out = &compiler;
  return PERI_OK;
}
