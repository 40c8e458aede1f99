/* Finds a toolkit's files, in the layouts of NVIDIA's installer, Debian and Ubuntu, conda and pip. */
#include "backend/cuda/toolkit.h"

#include "base/error.h"

#include <glob.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { NEWEST_MAJOR = 13, OLDEST_MAJOR = 12 };

/* Where NVRTC may be below a home. tools/cuda-headers looks for the build's headers in the same homes. */
static const char *const LAYOUTS[] = {
    "/{lib64,lib,targets/*/lib}",
    "/{lib,..}/*-linux-gnu", /* Debian's home is given as /usr or as /usr/lib/cuda. */
    "{,/..,/nvidia,/lib/python*/site-packages/nvidia}/{cu13,cuda_nvrtc}/lib",
};

/* Up to CUDA 12, pip gives each part of the toolkit a folder of its own. */
static const char WHEEL_FOLDER[] = "/cuda_nvrtc/lib";
static const char *const HEADER_WHEELS[] = {"cuda_runtime", "cuda_cccl", "cuda_nvcc", "curand"};
static const char *const LIBRARY_WHEELS[] = {"cublas", "cusolver", "cufft", "nccl"};

static pthread_once_t find_once = PTHREAD_ONCE_INIT;
static cuda_toolkit toolkit;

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

static bool is_wheel(const char *folder) {
  const size_t length = strlen(folder);
  return length > strlen(WHEEL_FOLDER) && strcmp(folder + length - strlen(WHEEL_FOLDER), WHEEL_FOLDER) == 0;
}

static void add_libraries(const char *folder) {
  const size_t used = strlen(toolkit.libraries);
  if (used + strlen(folder) + 1 < sizeof toolkit.libraries)
    snprintf(toolkit.libraries + used, sizeof toolkit.libraries - used, "%s:", folder);
}

static void find_libraries(const char *folder) {
  add_libraries(folder);
  char sibling[PATH_MAX];
  for (size_t i = 0; is_wheel(folder) && i < sizeof LIBRARY_WHEELS / sizeof *LIBRARY_WHEELS; i++)
    if (resolve(sibling, "%s/../../%s/lib", folder, LIBRARY_WHEELS[i])) add_libraries(sibling);
  /* cuDNN has a folder of its own beside CUDA 13's too. */
  if (resolve(sibling, "%s/../../cudnn/lib", folder)) add_libraries(sibling);
}

/* Only headers that came with this NVRTC will do. Debian keeps the library one folder deeper than NVIDIA does. */
static bool find_headers(const char *folder) {
  _Static_assert(sizeof HEADER_WHEELS / sizeof *HEADER_WHEELS <= CUDA_MAX_INCLUDES, "each wheel needs a place");
  for (size_t i = 0; is_wheel(folder) && i < sizeof HEADER_WHEELS / sizeof *HEADER_WHEELS; i++)
    if (resolve(toolkit.includes[toolkit.include_count], "%s/../../%s/include", folder, HEADER_WHEELS[i]))
      toolkit.include_count++;
  static const char *const places[] = {"../include", "../../include"};
  char header[PATH_MAX];
  for (size_t i = 0; !toolkit.include_count && i < sizeof places / sizeof *places; i++)
    if (resolve(header, "%s/%s/cuda_fp16.h", folder, places[i]) &&
        resolve(toolkit.includes[0], "%s/%s", folder, places[i])) {
      /* CUDA 13 moved CUB, Thrust and libcu++ there. */
      toolkit.include_count = resolve(toolkit.includes[1], "%s/cccl", toolkit.includes[0]) ? 2 : 1;
    }
  return toolkit.include_count > 0;
}

/* NVRTC may be a link, as conda's is, and the rest of the toolkit may be near either of its ends. */
static bool take_folder(const char *path, int length) {
  char folder[PATH_MAX];
  if (length == 0 || !resolve(folder, "%.*s", length, path)) return false;
  struct stat file;
  for (int major = NEWEST_MAJOR; major >= OLDEST_MAJOR; major--) {
    if (!resolve(toolkit.library, "%s/libnvrtc.so.%d", folder, major) || stat(toolkit.library, &file) != 0) continue;
    toolkit.major = major;
    toolkit.library_bytes = file.st_size;
    toolkit.library_modified = file.st_mtime;
    snprintf(toolkit.folder, sizeof toolkit.folder, "%.*s", (int)(strrchr(toolkit.library, '/') - toolkit.library),
             toolkit.library);
    find_libraries(folder);
    if (strcmp(folder, toolkit.folder) != 0) find_libraries(toolkit.folder);
    if (!find_headers(toolkit.folder)) find_headers(folder);
    return true;
  }
  return false;
}

static bool find_in_home(const char *home) {
  if (!home || !*home || strlen(home) >= PATH_MAX) return false;
  enum { LAYOUT_BYTES = 128 };
  char pattern[2 * PATH_MAX + LAYOUT_BYTES];
  char *end = pattern;
  for (; *home; home++) {
    if (strchr("\\*?[]{},", *home)) *end++ = '\\';
    *end++ = *home;
  }
  bool found = false;
  for (size_t i = 0; !found && i < sizeof LAYOUTS / sizeof *LAYOUTS; i++) {
    snprintf(end, LAYOUT_BYTES, "%s", LAYOUTS[i]);
    glob_t folders = {0};
    glob(pattern, GLOB_BRACE, NULL, &folders);
    for (size_t f = 0; !found && f < folders.gl_pathc; f++)
      found = take_folder(folders.gl_pathv[f], (int)strlen(folders.gl_pathv[f]));
    globfree(&folders);
  }
  return found;
}

static bool find_in_list(const char *folders) {
  while (folders && *folders) {
    const size_t length = strcspn(folders, ":");
    if (take_folder(folders, (int)length)) return true;
    folders += length + (folders[length] == ':');
  }
  return false;
}

static void find_by_soname(void) {
  for (int major = NEWEST_MAJOR; major >= OLDEST_MAJOR; major--) {
    char soname[32];
    snprintf(soname, sizeof soname, "libnvrtc.so.%d", major);
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    char folder[PATH_MAX];
    if (library && dlinfo(library, RTLD_DI_ORIGIN, folder) == 0 && take_folder(folder, (int)strlen(folder))) return;
  }
}

/* An environment comes after the machine's own toolkit, as it often has just the part that another package needs. */
static void find(void) {
  if (!find_in_home(getenv("CUDA_HOME")) && !find_in_list(getenv("LD_LIBRARY_PATH")) &&
      !find_in_home("/usr/local/cuda") && !find_in_home(getenv("VIRTUAL_ENV")) &&
      !find_in_home(getenv("CONDA_PREFIX")) && !find_in_home("/opt/cuda"))
    find_by_soname();
}

peri_status cuda_toolkit_find(const cuda_toolkit **out) {
  pthread_once(&find_once, find);
  if (!toolkit.major)
    return FAIL(PERI_UNAVAILABLE,
                "NVRTC (libnvrtc.so.%d or .%d) is not under CUDA_HOME, /usr/local/cuda or the active Python or conda "
                "environment, nor on the library path; install the CUDA toolkit, %d.0 or later, or set CUDA_HOME to it",
                NEWEST_MAJOR, OLDEST_MAJOR, OLDEST_MAJOR);
  *out = &toolkit;
  return PERI_OK;
}

peri_status cuda_toolkit_load(dynlib *library) {
  if (library->handle) return PERI_OK;
  pthread_once(&find_once, find);
  return dynlib_load(library, toolkit.libraries);
}
