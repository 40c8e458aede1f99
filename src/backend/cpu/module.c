/* Finds the kernels and variables of a loaded image. */
#include "backend/cpu/module.h"

#include "backend/cpu/cooperative.h"
#include "backend/cpu/device.h"
#include "backend/cpu/link.h"
#include "base/error.h"
#include "base/heap.h"

struct backend_module {
  library_instance code;
  int function_count;
  backend_function functions[][2]; /* The second of each pair is cooperative. */
};

static peri_status create_module(backend_device *device, const library_instance *code, backend_module **out) {
  int count = 0;
  while (elf_view_entry(code->elf, count)) count++;
  backend_module *self = heap_alloc(sizeof *self + (size_t)count * sizeof self->functions[0]);
  if (!self) return PERI_OUT_OF_MEMORY;
  *self = (backend_module){*code, count};
  const bool suspends = elf_view_section(code->elf, PERIGEE_SUSPENDS_SECTION) != NULL;
  for (int i = 0; i < count; i++) {
    const perigee_entry *entry = (const perigee_entry *)(code->base + elf_view_entry(code->elf, i)->st_value);
    const unsigned bound = entry->launch_bound;
    const int32_t threads = bound && bound < CPU_MAX_BLOCK_THREADS ? (int32_t)bound : CPU_MAX_BLOCK_THREADS;
    const function_info info = {.max_block_threads = threads,
                                .static_shared_bytes = (int32_t)entry->static_shared_bytes};
    for (int twin = 0; twin < 2; twin++)
      self->functions[i][twin] = (backend_function){entry, device, info, suspends, twin};
  }
  *out = self;
  return PERI_OK;
}

peri_status cpu_module_link(backend_device *device, const void *image, size_t bytes, const module_import *imports,
                            int count, backend_module **out) {
  TRY(cpu_device_check(device));
  library_instance code;
  TRY(library_open(image, bytes, &code));
  peri_status status = link_imports(&code, imports, count);
  if (status == PERI_OK) status = create_module(device, &code, out);
  if (status != PERI_OK) library_close(&code);
  return status;
}

peri_status cpu_module_load(backend_device *device, const void *image, size_t bytes, backend_module **out) {
  return cpu_module_link(device, image, bytes, NULL, 0, out);
}

void cpu_module_unload(backend_module *module) {
  library_close(&module->code);
  heap_free(module);
}

peri_status cpu_module_function(backend_module *module, const char *symbol, backend_function **out,
                                function_info *info) {
  const Elf64_Sym *found = elf_view_find(module->code.elf, symbol);
  for (int i = 0; found && i < module->function_count; i++) {
    backend_function *function = module->functions[i];
    if (!function->entry->kernel || function->entry->address != module->code.base + found->st_value) continue;
    *out = function;
    *info = function->info;
    return PERI_OK;
  }
  return FAIL(PERI_INVALID, "the module has no kernel '%s'", symbol);
}

peri_status cpu_module_variable(backend_module *module, const char *symbol, void **data, size_t *bytes) {
  const Elf64_Sym *found = elf_view_find(module->code.elf, symbol);
  if (!found || ELF64_ST_TYPE(found->st_info) != STT_OBJECT)
    return FAIL(PERI_INVALID, "the module has no variable '%s'", symbol);
  *data = module->code.base + found->st_value;
  *bytes = found->st_size;
  return PERI_OK;
}

peri_status cpu_function_parameter(backend_function *function, int index, size_t *bytes) {
  const perigee_kernel *kernel = function->entry->kernel;
  *bytes = (unsigned)index < kernel->parameter_count ? kernel->parameters[index].bytes : 0;
  return PERI_OK;
}

peri_status cpu_function_occupancy(backend_function *function, int32_t block_threads, uint32_t shared_bytes,
                                   int32_t *blocks, double *share) {
  (void)function, (void)shared_bytes;
  *blocks = cooperative_limit(block_threads);
  *share = 1;
  return PERI_OK;
}

peri_status cpu_function_cooperative(backend_function *function, backend_function **out) {
  *out = function + 1;
  return PERI_OK;
}
