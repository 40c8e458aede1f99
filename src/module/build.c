/* Compiles a user's module twice. A debug build gives the DWARF from which its kernels, variables and types are read.
 * The optimised build is the one that runs, and it also answers the layout probes (reflect/layout_probe.h). */
#include "module/build.h"

#include "backend/directive.h"
#include "base/error.h"
#include "base/heap.h"
#include "jit/include_scan.h"
#include "module/port/port.h"
#include "module/reflect/dwarf_symbols.h"
#include "module/reflect/layout_probe.h"
#include "module/reflect/signature_to_lua.h"

/* DWARF has only the types that are used, so a requested type is read from a variable that points to it. */
#define TYPE_CARRIER "perigee_wanted_type"

/* NVRTC defines __CUDACC_DEBUG__ under -G. Undefining it keeps the source from telling the two builds apart. */
static const char PROLOGUE[] = "#undef __CUDACC_DEBUG__\n"
                               "#include \"perigee/rng.cuh\"\n"
                               "#include \"perigee/view.cuh\"\n"
                               "#include \"perigee/detail/common/layout_probe.cuh\"\n";

/* A kernel, variable or type that goes into the signature. */
typedef struct exported_symbol {
  perix_signature_kind kind;
  const char *name;
  const char *spelling; /* How source code refers to it, or NULL for a hidden variable. */
  const debug_symbol *found;
} exported_symbol;

typedef struct build_state {
  const backend *compiler;
  const compile_request *request;
  strbuf source;
  const char **names;
  artifact debug;
  debug_info debug_info;
  exported_symbol *exports;
  int export_count;
} build_state;

static const char *spelling_of(const char *requested) {
  return *requested == PERIX_TYPE ? TYPE_CARRIER : requested + 1;
}
static bool names_one_symbol(const char *requested) { return strcmp(requested, REQUEST_PLAIN_KERNELS) != 0; }
static bool is_named_to_compiler(const exported_symbol *exported) {
  return exported->spelling && !exported->found->managed;
}
static const char *next_symbol(const char *symbol) { return symbol + strlen(symbol) + 1; }

static void write_source(build_state *self) {
  strbuf_free(&self->source);
  strbuf_printf(&self->source, "%s", PROLOGUE);
  directive_start_file(&self->source, "", self->request->file_name);
  strbuf_printf(&self->source, "%s\n", self->request->source);
  directive_start_file(&self->source, "", "<perigee>");
  for (int i = 0; i < self->request->name_count; i++) {
    const char *requested = self->request->names[i];
    if (*requested == PERIX_TYPE)
      strbuf_printf(&self->source, "using perigee_wanted = %s;\n__device__ perigee_wanted (*" TYPE_CARRIER ")[1];\n",
                    requested + 1);
  }
}

static peri_status run_compiler(const build_state *self, int name_count, bool debug, artifact *out) {
  TRY(strbuf_status(&self->source));
  compile_request pass = *self->request;
  pass.source = self->source.data;
  pass.names = self->names;
  pass.name_count = name_count;
  pass.debug = debug;
  pass.linkable &= !debug;
  return compile_once(self->compiler, &pass, out);
}

static peri_status read_debug_build(build_state *self) {
  self->names = heap_alloc((size_t)self->request->name_count * sizeof *self->names);
  if (!self->names) return PERI_OUT_OF_MEMORY;
  int count = 0;
  for (int i = 0; i < self->request->name_count; i++)
    if (names_one_symbol(self->request->names[i])) self->names[count++] = spelling_of(self->request->names[i]);
  TRY(run_compiler(self, count, true, &self->debug));
  return debug_info_read(&self->debug_info, self->compiler, &self->debug.parts[ARTIFACT_IMAGE]);
}

static bool is_overloaded(const debug_info *all, const debug_symbol *one) {
  for (const debug_symbol *other = all->symbols; other < all->symbols + all->count; other++)
    if (other != one && other->name.data && strcmp(other->name.data, one->name.data) == 0) return true;
  return false;
}

static bool is_exported(const build_state *self, const debug_symbol *found) {
  for (int i = 0; i < self->export_count; i++)
    if (self->exports[i].found == found) return true;
  return false;
}

/* Exports every variable that is not const and, with `kernels`, every kernel that has a plain name. */
static void export_unrequested(build_state *self, bool kernels) {
  for (const debug_symbol *found = self->debug_info.symbols; found < self->debug_info.symbols + self->debug_info.count;
       found++) {
    const char *name = found->name.data;
    const bool wanted = found->kind == PERIX_KERNEL
                            ? kernels && name && !is_overloaded(&self->debug_info, found)
                            : !(found->flags & SYMBOL_CONST) && (name || !is_exported(self, found));
    if (wanted)
      self->exports[self->export_count++] = (exported_symbol){found->kind, name ? name : found->symbol, name, found};
  }
}

static peri_status select_exports(build_state *self) {
  const size_t capacity = (size_t)self->request->name_count + (size_t)self->debug_info.count;
  self->exports = heap_alloc(capacity * sizeof *self->exports);
  const char **names = self->exports ? heap_resize(self->names, (capacity + 1) * sizeof *names) : NULL;
  if (!names) return PERI_OUT_OF_MEMORY;
  self->names = names;
  const char *symbol = self->debug.parts[ARTIFACT_SYMBOLS].data;
  bool plain_kernels = false;
  bool only_types = true;
  for (int i = 0; i < self->request->name_count; i++) {
    const char *requested = self->request->names[i];
    only_types &= *requested == PERIX_TYPE;
    plain_kernels |= !names_one_symbol(requested);
    if (!names_one_symbol(requested)) continue;
    const debug_symbol *found = debug_info_find(&self->debug_info, symbol);
    const bool is_kernel = *requested == PERIX_KERNEL;
    if (!found || (found->kind == PERIX_KERNEL) != is_kernel || (!is_kernel && found->members.count == 0))
      return FAIL(PERI_COMPILE_ERROR, "'%s' is not a %s", requested + 1,
                  is_kernel ? "__global__ function" : "__device__ or __constant__ variable");
    self->exports[self->export_count++] =
        (exported_symbol){(perix_signature_kind)*requested, requested + 1, spelling_of(requested), found};
    symbol = next_symbol(symbol);
  }
  if (!only_types) export_unrequested(self, plain_kernels);
  return PERI_OK;
}

/* Writes the source again, with layout probes for the exported symbols. */
static probes write_probed_source(build_state *self, bool completing) {
  probes written = {.source = &self->source, .completing = completing};
  write_source(self);
  for (type_node *node = self->debug_info.types.nodes; node; node = node->next) node->probe = 0;
  for (const exported_symbol *each = self->exports; each < self->exports + self->export_count; each++) {
    if (each->spelling && each->kind == PERIX_KERNEL) probe_kernel(&written, each->spelling, &each->found->members);
    if (each->spelling && each->kind != PERIX_KERNEL)
      probe_variable(&written, each->spelling, each->found->members.items[0].type);
  }
  probe_finish(&written);
  return written;
}

static void free_debug_build(build_state *self) {
  heap_free(self->exports);
  debug_info_free(&self->debug_info);
  artifact_free(&self->debug);
  heap_free(self->names);
  *self = (build_state){.compiler = self->compiler, .request = self->request, .source = self->source};
}

/* One debug build is enough unless a struct came out incomplete. Then another build uses that struct, so that DWARF has
 * its definition, which may in turn point to more incomplete structs. */
static peri_status read_types(build_state *self) {
  write_source(self);
  for (int known = 0;; free_debug_build(self)) {
    TRY(read_debug_build(self));
    TRY(select_exports(self));
    const probes written = write_probed_source(self, true);
    if (written.incomplete_count == 0 || written.count <= known) return PERI_OK;
    known = written.count;
  }
}

static peri_status build_optimised(build_state *self, artifact *out) {
  const probes written = write_probed_source(self, false);
  int count = 0;
  for (int i = 0; i < self->export_count; i++)
    if (is_named_to_compiler(&self->exports[i])) self->names[count++] = self->exports[i].spelling;
  if (!written.count) return run_compiler(self, count, false, out);
  self->names[count] = PROBE_KERNEL;
  TRY(run_compiler(self, count + 1, false, out));
  const char *symbol = out->parts[ARTIFACT_SYMBOLS].data;
  for (int i = 0; i < count; i++) symbol = next_symbol(symbol);
  return probe_read(symbol, &self->debug_info.types);
}

static peri_status write_signature_entry(build_state *self, const exported_symbol *exported, const char *symbol,
                                         strbuf *signature) {
  const debug_symbol *found = exported->found;
  strbuf layout = {0};
  strbuf lua_text = {0};
  strbuf sizes = {0};
  signature_to_lua(&self->debug_info.types, &found->members, true, &layout);
  signature_to_lua(&self->debug_info.types, &found->members, false, &lua_text);
  for (int i = 0; i < found->members.count; i++)
    strbuf_append(&sizes, &found->members.items[i].type->size, sizeof(int64_t));
  signature->failed |= layout.failed || lua_text.failed || sizes.failed;
  if (!signature->failed) {
    const uint32_t flags = found->flags | (exported->spelling ? 0U : SYMBOL_HIDDEN);
    signature_put(signature,
                  &(signature_entry){.attributes = {hash_bytes(layout.data, layout.length), exported->kind, flags},
                                     .name = exported->name,
                                     .identity = found->name.data ? found->name.data : found->symbol,
                                     .symbol = symbol,
                                     .lua_text = lua_text.data,
                                     .sizes = {sizes.data, sizes.length}});
  }
  strbuf_free(&layout);
  strbuf_free(&lua_text);
  strbuf_free(&sizes);
  return strbuf_status(signature);
}

/* This searches for only the end of the symbol, because the rest may hold a hash that differs between builds. */
static bool was_optimised_away(const exported_symbol *exported, const strbuf *image) {
  const char *own_name = strrchr(exported->found->symbol, 'E');
  return !exported->spelling && own_name && !memmem(image->data, image->length, own_name, strlen(own_name));
}

static peri_status build_all(build_state *self, artifact *out) {
  TRY(read_types(self));
  TRY(build_optimised(self, out));
  const char *symbol = out->parts[ARTIFACT_SYMBOLS].data;
  for (const exported_symbol *each = self->exports; each < self->exports + self->export_count; each++) {
    if (was_optimised_away(each, &out->parts[ARTIFACT_IMAGE])) continue;
    TRY(write_signature_entry(self, each, is_named_to_compiler(each) ? symbol : each->found->symbol,
                              &out->parts[ARTIFACT_SIGNATURE]));
    if (is_named_to_compiler(each)) symbol = next_symbol(symbol);
  }
  return PERI_OK;
}

static peri_status build_as_given(const backend *compiler, const compile_request *request, artifact *out) {
  build_state self = {.compiler = compiler, .request = request};
  const peri_status status = build_all(&self, out);
  free_debug_build(&self);
  strbuf_free(&self.source);
  return status;
}

static peri_status build(const backend *compiler, const compile_request *request, artifact *out) {
  return port_build(build_as_given, compiler, request, out);
}

const builder module_builder = {.name = "module", .build = build, .dependencies = include_scan_digest};
