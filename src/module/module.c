/* Keeps a module's translation units, and compiles them as they are needed. */
#include "module/module.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "module/build.h"
#include "module/loaded_module.h"

peri_status module_check(const perix_module *module) {
  return module->state ? PERI_OK : FAIL(PERI_INVALID, "the module has been collected");
}

static void free_builds(unit_build *build) {
  for (unit_build *next = NULL; build; build = next) {
    next = build->next;
    artifact_free(&build->artifact);
    heap_free(build->target);
    heap_free(build);
  }
}

static void free_unit(translation_unit *self) {
  free_builds(self->builds);
  strbuf_free(&self->requested_names);
  heap_free(self);
}

static void free_module(user_module *self) {
  for (int id = 0; id < MAX_DEVICES; id++) loaded_module_release(self->loaded_modules[id]);
  for (translation_unit *older = NULL; self->units; self->units = older) {
    older = self->units->older;
    free_unit(self->units);
  }
  for (perix_kernel *next = NULL; self->kernels; self->kernels = next) {
    next = self->kernels->next;
    heap_free(self->kernels);
  }
  strbuf *const texts[] = {&self->source, &self->file_name, &self->options, &self->image, &self->fixed_target};
  for (size_t i = 0; i < sizeof texts / sizeof(strbuf *); i++) strbuf_free(texts[i]);
  heap_free(self);
}

void perix_module_release(perix_module *module) {
  if (!module->state || !runtime_enter()) return;
  free_module(module->state);
  module->state = NULL;
  runtime_leave(PERI_OK);
}

peri_status perix_module_open(perix_module *out, const char *source, const char *file_name, const char *options,
                              int32_t option_count, const char *image, size_t image_bytes) {
  user_module *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  strbuf_append(&self->source, source, strlen(source));
  strbuf_append(&self->file_name, file_name, strlen(file_name));
  for (int32_t i = 0; i < option_count; i++, options += strlen(options) + 1)
    strbuf_append(&self->options, options, strlen(options) + 1);
  strbuf_append(&self->image, image, image_bytes);
  if (self->source.failed || self->file_name.failed || self->options.failed || self->image.failed) {
    free_module(self);
    return PERI_OUT_OF_MEMORY;
  }
  out->state = self;
  return PERI_OK;
}

void perix_module_set_translated(const perix_module *module) { module->state->is_translated = true; }

static peri_status set_target(const perix_module *module, const char *backend_name, const char *target) {
  TRY(module_check(module));
  strbuf_free(&module->state->fixed_target);
  strbuf_append(&module->state->fixed_target, target, strlen(target));
  TRY(strbuf_status(&module->state->fixed_target));
  return backend_find(backend_name, &module->state->fixed_backend);
}

peri_status perix_module_set_target(const perix_module *module, const char *backend_name, const char *target) {
  return LOCKED(set_target(module, backend_name, target));
}

static peri_status compile_for_target(const user_module *self, const translation_unit *unit, unit_build *build) {
  compile_request request = {.target = build->target, .source = self->source.data, .file_name = self->file_name.data};
  const char **options = strbuf_index_words(&self->options, &request.option_count);
  const char **names = strbuf_index_words(&unit->requested_names, &request.name_count);
  request.linkable = unit->linkable;
  request.options = options;
  request.names = names;
  const builder *how = self->is_translated ? &translated_builder : &module_builder;
  const peri_status status =
      options && names ? compile_cached(how, build->compiler, &request, &build->artifact) : PERI_OUT_OF_MEMORY;
  heap_free(names);
  heap_free(options);
  return status;
}

static peri_status build_for(const user_module *self, translation_unit *unit, const backend *compiler,
                             const char *target, const unit_build **out) {
  unit_build **link = &unit->builds;
  while (*link && ((*link)->compiler != compiler || strcmp((*link)->target, target) != 0)) link = &(*link)->next;
  if (!*link) {
    unit_build *build = heap_alloc(sizeof *build);
    if (!build) return PERI_OUT_OF_MEMORY;
    *build = (unit_build){.compiler = compiler, .target = heap_string(target)};
    const peri_status status = build->target ? compile_for_target(self, unit, build) : PERI_OUT_OF_MEMORY;
    if (status != PERI_OK) {
      free_builds(build);
      return status;
    }
    *link = build;
  }
  *out = *link;
  return PERI_OK;
}

static bool find_in(const unit_build *build, perix_signature_kind kind, const char *name, signature_entry *out) {
  for (slice rest = build_signature(build); signature_take(&rest, out);)
    if (out->attributes.kind == kind && !(out->attributes.flags & SYMBOL_HIDDEN) && strcmp(out->name, name) == 0)
      return true;
  return false;
}

/* Returns the newest unit that has the name. `out` gets the entry from the oldest, which is the one that Lua has
 * seen. */
static translation_unit *find(const user_module *self, perix_signature_kind kind, const char *name,
                              signature_entry *out) {
  translation_unit *newest = NULL;
  signature_entry each;
  for (translation_unit *unit = self->units; unit; unit = unit->older) {
    if (!find_in(unit->builds, kind, name, &each)) continue;
    *out = each;
    if (!newest) newest = unit;
  }
  return newest;
}

static bool has_state(const unit_build *build) {
  signature_entry each;
  for (slice rest = build_signature(build); signature_take(&rest, &each);)
    if (each.attributes.kind == PERIX_VARIABLE && !(each.attributes.flags & SYMBOL_CONST)) return true;
  return false;
}

static peri_status check_state_can_link(const user_module *self, const char *name) {
  for (int id = 0; id < MAX_DEVICES; id++) {
    const loaded_module *loaded = self->loaded_modules[id];
    if (loaded && loaded->has_unreachable_state && !loaded->device->failure)
      return FAIL(PERI_INVALID,
                  "'%s' needs the module to be built again, which would reset its function-static or template "
                  "variables; ask for it before the module's first launch",
                  name);
  }
  return PERI_OK;
}

static peri_status build_new_unit(user_module *self, translation_unit *fresh, perix_signature_kind kind,
                                  const char *name) {
  if (!self->units) {
    strbuf_append(&fresh->requested_names, REQUEST_PLAIN_KERNELS, sizeof REQUEST_PLAIN_KERNELS);
  } else if (self->stateful && kind != PERIX_TYPE) {
    TRY(check_state_can_link(self, name));
    fresh->linkable = true;
    strbuf_append(&fresh->requested_names, self->stateful->requested_names.data,
                  self->stateful->requested_names.length);
  }
  if (name) {
    strbuf_printf(&fresh->requested_names, "%c%s", kind, name);
    strbuf_append(&fresh->requested_names, "", 1);
  }
  TRY(strbuf_status(&fresh->requested_names));
  const unit_build *build = NULL;
  if (self->fixed_backend) return build_for(self, fresh, self->fixed_backend, self->fixed_target.data, &build);
  device *on = NULL;
  TRY(device_get(PERI_CURRENT_DEVICE, &on));
  return build_for(self, fresh, on->backend, on->info.target, &build);
}

static peri_status require(const perix_module *module, perix_signature_kind kind, const char *name) {
  TRY(module_check(module));
  user_module *self = module->state;
  signature_entry known;
  if (name ? find(self, kind, name, &known) != NULL : self->units != NULL) return PERI_OK;
  translation_unit *fresh = heap_alloc(sizeof *fresh);
  if (!fresh) return PERI_OUT_OF_MEMORY;
  const peri_status status = build_new_unit(self, fresh, kind, name);
  if (status != PERI_OK) {
    free_unit(fresh);
    return status;
  }
  fresh->older = self->units;
  self->units = fresh;
  if (has_state(fresh->builds)) self->stateful = fresh;
  return PERI_OK;
}

peri_status perix_module_require(const perix_module *module, perix_signature_kind kind, const char *name) {
  return LOCKED(require(module, kind, name));
}

const char *perix_module_name(const perix_module *module, perix_signature_kind kind, int32_t index) {
  signature_entry each;
  for (const translation_unit *unit = module->state ? module->state->units : NULL; unit; unit = unit->older)
    for (slice rest = build_signature(unit->builds); signature_take(&rest, &each);)
      if (each.attributes.kind == kind && !(each.attributes.flags & SYMBOL_HIDDEN) && index-- == 0) return each.name;
  return NULL;
}

const char *perix_module_signature(const perix_module *module, perix_signature_kind kind, const char *name) {
  signature_entry found;
  return module->state && find(module->state, kind, name, &found) ? found.lua_text : NULL;
}

static const strbuf *image_of(const user_module *self, const unit_build *build) {
  return self->image.length ? &self->image : &build->artifact.parts[ARTIFACT_IMAGE];
}

/* A unit that has the name and is loaded on the device, or NULL. */
static translation_unit *find_loaded(const user_module *self, const device *on, perix_signature_kind kind,
                                     const char *name) {
  const loaded_module *loaded = self->loaded_modules[on->id];
  signature_entry each;
  for (translation_unit *unit = loaded && loaded->device == on ? self->units : NULL; unit; unit = unit->older)
    for (const unit_build *build = unit->builds; build; build = build->next)
      if (loaded_module_has(loaded, image_of(self, build)) && find_in(build, kind, name, &each)) return unit;
  return NULL;
}

peri_status module_load(user_module *self, device *on, perix_signature_kind kind, const char *name,
                        signature_entry *found, backend_module **loaded) {
  signature_entry expected;
  translation_unit *unit = find(self, kind, name, &expected);
  if (!unit) return FAIL(PERI_INVALID, "the module has nothing called '%s'", name);
  if (self->image.length && on->backend->is_host)
    return FAIL(PERI_UNAVAILABLE, "PTX and cubin need a CUDA device, and %s can only run source code", on->name);
  const unit_build *build = NULL;
  translation_unit *loaded_unit = find_loaded(self, on, kind, name);
  TRY(build_for(self, loaded_unit ? loaded_unit : unit, on->backend, on->info.target, &build));
  if (!find_in(build, kind, name, found) || found->attributes.fingerprint != expected.attributes.fingerprint)
    return FAIL(PERI_INVALID,
                "built again for %s, '%s' is missing or has another layout; has a header changed, or does it depend on "
                "the target? Make the module anew while that device is current",
                on->name, name);
  TRY(device_check(on));
  TRY(loaded_module_acquire(&self->loaded_modules[on->id], on));
  return loaded_module_load(self->loaded_modules[on->id], image_of(self, build), build_signature(build), loaded);
}
