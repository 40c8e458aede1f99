/* Reads a source and the user's headers, and sorts out its other #include lines. */
#include "module/port/program.h"

#include "base/error.h"
#include "base/heap.h"
#include "jit/disk_cache.h"
#include "jit/include_scan.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Only these are left out. Any other header that is missing is an error, as its macros might change a kernel. */
static const char HOST_HEADERS[] =
    "ctype.h errno.h fcntl.h fenv.h getopt.h inttypes.h libgen.h locale.h malloc.h memory.h pthread.h signal.h "
    "stdarg.h stdbool.h strings.h time.h unistd.h dirent.h dlfcn.h sched.h semaphore.h termios.h wchar.h sys/* bits/* "
    "arpa/* netinet/* omp.h mpi.h windows.h Windows.h conio.h immintrin.h x86intrin.h xmmintrin.h emmintrin.h "
    "cublas* cufft* cusparse* cusolver* cudnn* nccl* nvtx* nvToolsExt* nvml.h nvrtc.h npp* cupti* curand.h "
    "cuda_gl_interop.h cudaGL.h cuda_profiler_api.h cudaProfiler.h helper_cuda* helper_functions.h helper_timer.h "
    "helper_string.h helper_image.h helper_gl.h GL/* GLFW/* GLUT/* glad/* SDL* SFML/* X11/* opencv* png.h jpeglib.h "
    "stb_image* torch/* ATen/* c10/* pybind11/* Python.h gtest/* boost/* thrust/device_* thrust/host_* "
    "thrust/execution_policy.h thrust/sort.h thrust/scan.h thrust/reduce.h thrust/copy.h thrust/fill.h thrust/count.h "
    "thrust/sequence.h thrust/generate.h thrust/transform* thrust/for_each.h thrust/unique.h thrust/remove.h "
    "thrust/extrema.h thrust/system* thrust/inner_product.h thrust/random* thrust/binary_search.h thrust/gather.h "
    "thrust/functional.h thrust/iterator/* EGL/* GLES* vulkan/* d3d* dxgi* DirectX* cuda_d3d* cuda_egl* cudaEGL.h ";
static const char HOST_CXX_HEADERS[] =
    "algorithm any array atomic bit bitset cctype cerrno cfenv charconv chrono cinttypes clocale complex "
    "condition_variable csignal cstdarg cstdbool ctime deque exception execution filesystem format fstream functional "
    "future initializer_list iomanip ios iosfwd iostream istream iterator limits list locale map memory mutex new "
    "numbers numeric optional ostream queue random ranges ratio regex set span sstream stack stdexcept streambuf "
    "string string_view system_error thread tuple type_traits typeinfo unordered_map unordered_set utility valarray "
    "variant vector ";

/* Headers that come with the CUDA samples, CuPy and PyCUDA, and one of Thrust's that NVRTC cannot read. */
static const header_for_names SUBSTITUTES[] = {
    {"helper_math.h cutil_math.h ", "perigee/vector_math.cuh"},
    {"thrust/complex.h ", "perigee/detail/port/complex.cuh"},
    {"cupy/math_constants.h ", "math_constants.h"},
    {"cupy/carray.cuh ", "perigee/detail/port/cupy_carray.cuh"},
    {"cupy/complex.cuh ", "perigee/detail/port/cupy_complex.cuh"},
    {"pycuda-complex.hpp ", "perigee/detail/port/pycuda_complex.cuh"},
};

typedef struct reader {
  program *out;
  strbuf folders;
  hashmap by_real_path;
  source_file *last;
} reader;

/* It takes the text. */
static peri_status add_file(reader *self, const char *path, strbuf *text) {
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  source_file *file = heap_alloc(sizeof *file);
  if (!file) {
    strbuf_free(text);
    return PERI_OUT_OF_MEMORY;
  }
  *file = (source_file){.number = self->last ? self->last->number + 1 : 0, .text = *text};
  *(self->last ? &self->last->next : &self->out->files) = file;
  self->last = file;
  strbuf_printf(&file->path, "%s", path);
  strbuf_append(&file->text, "\n", 1);
  TRY(strbuf_status(&file->path));
  TRY(strbuf_status(&file->text));
  if (has_prefix(file->text.data, byte_order_mark)) memset(file->text.data, ' ', strlen(byte_order_mark));
  TRY(lex_file(file->text.data, &file->lexed));
  file->verbatim = !file->lexed.balanced;
  return PERI_OK;
}

static peri_status find_in(reader *self, const char *folder, int folder_length, const token *name, source_file **out) {
  char path[PATH_MAX];
  char real[PATH_MAX];
  if (*name->text == '/') folder_length = 0;
  const char *slash = folder_length && folder[folder_length - 1] != '/' ? "/" : "";
  if (snprintf(path, sizeof path, "%.*s%s%.*s", folder_length, folder, slash, name->length, name->text) >= PATH_MAX ||
      !realpath(path, real))
    return PERI_OK;
  *out = hashmap_get(&self->by_real_path, real, strlen(real));
  if (*out) return PERI_OK;
  strbuf text = {0};
  if (!file_read(path, &text) && !text.failed) {
    strbuf_free(&text);
    return PERI_OK;
  }
  TRY(add_file(self, path, &text));
  *out = self->last;
  return hashmap_put(&self->by_real_path, real, strlen(real), *out);
}

/* The compilers read the toolkit's headers as they are, even from a folder that the user names. */
static bool is_of_toolkit(const char *folder) {
  static const char *const landmarks[] = {"cuda_device_runtime_api.h", "cub/cub.cuh"};
  for (size_t i = 0; i < sizeof landmarks / sizeof *landmarks; i++) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, landmarks[i]);
    if (access(path, F_OK) == 0) return true;
  }
  return false;
}

static peri_status follow_include(reader *self, source_file *file, int index, const token *operand) {
  if (*operand->text != '"' && *operand->text != '<') return PERI_OK;
  const token name = {.text = operand->text + 1, .length = (int)strcspn(operand->text + 1, "\">\n")};
  inclusion found = {.directive = index};
  const char *slash = strrchr(file->path.data, '/');
  /* The source's own folder, if it has one, is among the options. */
  if (*operand->text == '"' && file->number)
    TRY(find_in(self, file->path.data, slash ? (int)(slash - file->path.data) + 1 : 0, &name, &found.header));
  for (size_t at = 0; !found.header && at < self->folders.length; at += strlen(self->folders.data + at) + 1)
    TRY(find_in(self, self->folders.data + at, (int)strlen(self->folders.data + at), &name, &found.header));
  if (!found.header) {
    for (size_t i = 0; i < sizeof SUBSTITUTES / sizeof *SUBSTITUTES; i++)
      if (token_in(&name, SUBSTITUTES[i].names)) found.substitute = SUBSTITUTES[i].header;
    if (!found.substitute && !token_in(&name, HOST_HEADERS) && !token_in(&name, HOST_CXX_HEADERS)) return PERI_OK;
    self->out->includes_host_header |= !found.substitute;
  }
  strbuf_append(&file->inclusions, &found, sizeof found);
  return strbuf_status(&file->inclusions);
}

static peri_status read_directives(reader *self, source_file *file) {
  for (int i = 0; i < ITEM_COUNT(directive, file->lexed.directives); i++) {
    const token *words = ITEMS(token, file->lexed.words) + ITEMS(directive, file->lexed.directives)[i].first_word;
    if (token_is(words, "include")) TRY(follow_include(self, file, i, words + 1));
    if (!token_is(words, "define") || words[1].kind != TOKEN_NAME) continue;
    symbol *macro = symbol_add(self->out, words + 1);
    if (!macro) return PERI_OUT_OF_MEMORY;
    const token *definition = words + 2;
    strbuf_append(&macro->macros, (const void *)&definition, sizeof(token *));
    TRY(strbuf_status(&macro->macros));
  }
  return PERI_OK;
}

static peri_status read_all(reader *self, const compile_request *request) {
  for (int i = 0; i < request->option_count; i++) {
    const char *folder = include_scan_folder(request->options[i]);
    if (folder && !is_of_toolkit(folder)) ADD_WORD(&self->folders, "%s", folder);
  }
  TRY(strbuf_status(&self->folders));
  strbuf text = {0};
  strbuf_append(&text, request->source, strlen(request->source));
  TRY(add_file(self, request->file_name, &text));
  for (source_file *file = self->out->files; file; file = file->next) TRY(read_directives(self, file));
  return PERI_OK;
}

peri_status program_read(program *self, const compile_request *request) {
  reader state = {.out = self};
  const peri_status status = read_all(&state, request);
  strbuf_free(&state.folders);
  hashmap_free(&state.by_real_path);
  return status;
}

void program_free(program *self) {
  for (source_file *next = NULL; self->files; self->files = next) {
    next = self->files->next;
    strbuf_free(&self->files->path);
    strbuf_free(&self->files->text);
    strbuf_free(&self->files->inclusions);
    lexed_file_free(&self->files->lexed);
    heap_free(self->files);
  }
  for (symbol *next = NULL; self->symbols; self->symbols = next) {
    next = self->symbols->next;
    strbuf_free(&self->symbols->declarations);
    strbuf_free(&self->symbols->macros);
    heap_free(self->symbols);
  }
  strbuf_free(&self->declarations);
  strbuf_free(&self->requested);
  lexed_file_free(&self->requested_tokens);
  hashmap_free(&self->symbols_by_name);
}
