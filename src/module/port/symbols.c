/* Keeps a program's names, and tells from its words whether code is the device's or the host's. */
#include "module/port/program.h"

#include "base/heap.h"

#include <ctype.h>
#include <string.h>

enum { MAX_MACRO_DEPTH = 64 };

static const char HOST_NAMES[] = "cout cerr clog ostream istream ofstream ifstream fstream stringstream ostringstream "
                                 "chrono FILE stderr stdout throw cublas* cusparse* cusolver* cudnn* nccl* cufftHandle "
                                 "cufftResult curandGenerator_t CUresult CUstream GLuint PFNGL* ";
static const char HOST_FUNCTIONS[] = "exit abort rand srand fopen fprintf sprintf snprintf puts atoi atof calloc time "
                                     "gettimeofday clock_gettime checkCudaErrors ";
static const char HOST_NAMES_IN_STD[] = "vector string* map unordered_* set list deque queue thread mutex function "
                                        "unique_ptr shared_ptr mt19937* random_device default_random_engine uniform_* "
                                        "normal_distribution runtime_error exception hash filesystem literals ";
static const char HOST_NAMES_IN_THRUST[] = "device_* host_* placeholders ";
static const char HOST_NAMESPACES[] = "torch at c10 cv boost pybind11 ";
static const char DEVICE_NAMES_OF_RUNTIME[] = "cudaTextureObject_t cudaSurfaceObject_t cudaBoundaryMode* cudaExtent "
                                              "cudaPitchedPtr cudaPos cudaRound* ";

symbol *symbol_find(const program *self, const token *name) {
  return name->kind == TOKEN_NAME ? hashmap_get(&self->symbols_by_name, name->text, (size_t)name->length) : NULL;
}

symbol *symbol_add(program *self, const token *name) {
  symbol *found = symbol_find(self, name);
  if (found) return found;
  found = heap_alloc(sizeof *found);
  if (found) {
    *found = (symbol){.next = self->symbols, .name = *name};
    self->symbols = found;
    if (hashmap_put(&self->symbols_by_name, name->text, (size_t)name->length, found) == PERI_OK) return found;
  }
  self->failed = true;
  return NULL;
}

/* A name that the program does not declare. */
static bool is_of_host(const token *at) {
  if (token_in(at, "cuda* ") && isupper((unsigned char)at->text[strlen("cuda")]))
    return !token_in(at, DEVICE_NAMES_OF_RUNTIME);
  if (token_in(at, HOST_NAMES)) return true;
  if (token_in(at, HOST_NAMESPACES)) return token_in(at + 1, ":: ; ");
  if (token_is(at + 1, "(")) return token_in(at, HOST_FUNCTIONS);
  if (token_is(at + 1, "::"))
    return token_is(at, "std") ? token_in(at + 2, HOST_NAMES_IN_STD)
                               : token_is(at, "thrust") && token_in(at + 2, HOST_NAMES_IN_THRUST);
  return (token_is(at, "vector") && token_is(at + 1, "<")) || token_is(at, "string");
}

static unsigned traits_of_token(program *self, const token *at, int depth);

static unsigned traits_of_macro(program *self, symbol *macro, int depth) {
  if (macro->has_macro_traits || depth == MAX_MACRO_DEPTH) return macro->macro_traits;
  macro->has_macro_traits = true;
  for (int i = 0; i < ITEM_COUNT(token *, macro->macros); i++)
    for (const token *at = ITEMS(token *, macro->macros)[i]; at->length; at++)
      macro->macro_traits |= traits_of_token(self, at, depth + 1);
  return macro->macro_traits;
}

static unsigned traits_of_token(program *self, const token *at, int depth) {
  if (at->kind != TOKEN_NAME) return token_is(at, "<<<") ? USES_HOST : token_in(at, "; { } ") ? HAS_STATEMENTS : 0;
  if (token_in(at, "__global__ __device__ __constant__ __shared__ __managed__ ")) return MARKED_DEVICE;
  if (token_is(at, "__host__")) return MARKED_HOST;
  if (token_is(at, "const")) return IS_CONST;
  if (token_in(at, "constexpr consteval ")) return IS_CONST | IS_CONSTEXPR;
  symbol *known = symbol_find(self, at);
  if (known && known->macros.length) return traits_of_macro(self, known, depth);
  return !(known && known->has_primary) && is_of_host(at) ? USES_HOST : 0;
}

unsigned traits_of(program *self, const token *first, const token *end) {
  unsigned traits = 0;
  for (const token *at = first; at < end; at++) traits |= traits_of_token(self, at, 0);
  return traits;
}
