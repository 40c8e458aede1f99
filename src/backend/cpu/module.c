/* Loads an image from memory, and finds its kernels and variables. */
#include "backend/cpu/module.h"

#include "backend/cpu/device.h"
#include "backend/cpu/elf_view.h"
#include "backend/cpu/toolchain.h"
#include "base/error.h"
#include "base/heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct backend_module {
  void *library;
  char *base;
  elf_view elf; /* Of a copy of the image, as the loader does not map the table that has the hidden symbols. */
  int function_count;
  backend_function functions[];
};

/* The loader gives back a library that it has under the same path, and descriptors are used again. So each load spells
 * its serial number into the path, in steps that lead nowhere. */
static phrase unique_path(int descriptor) {
  static _Atomic uint64_t loads;
  phrase path;
  char *end = stpcpy(path.chars, "/proc/self/fd/");
  for (uint64_t rest = atomic_fetch_add(&loads, 1); rest; rest >>= 1U) end = stpcpy(end, rest & 1U ? "./" : "/");
  snprintf(end, sizeof path.chars - (size_t)(end - path.chars), "%d", descriptor);
  return path;
}

static peri_status open_library(backend_module *self, size_t bytes) {
  const int file = memfd_create("perigee-kernel", MFD_CLOEXEC);
  const int problem = file < 0 ? errno : descriptor_write(file, self->elf.base, bytes);
  if (!problem) self->library = dlopen(unique_path(file).chars, RTLD_NOW | RTLD_LOCAL);
  if (file >= 0) close(file);
  if (!self->library)
    return FAIL(PERI_DEVICE_ERROR, "cannot load the kernel: %s", problem ? strerror(problem) : dlerror());
  struct link_map *map = NULL;
  dlinfo(self->library, RTLD_DI_LINKMAP, &map);
  self->base = (char *)map->l_addr; /* NOLINT(performance-no-int-to-ptr) */
  return PERI_OK;
}

static backend_module *create_module(const elf_view *elf) {
  int count = 0;
  while (elf_view_entry(elf, count)) count++;
  backend_module *self = heap_alloc(sizeof *self + (size_t)count * sizeof(backend_function));
  if (self) *self = (backend_module){.elf = *elf, .function_count = count};
  return self;
}

peri_status cpu_module_load(backend_device *device, const void *image, size_t bytes, backend_module **out) {
  TRY(cpu_device_check(device));
  char *copy = heap_copy(image, bytes);
  if (!copy) return PERI_OUT_OF_MEMORY;
  elf_view elf;
  const bool ours = elf_view_open(&elf, copy, bytes) && elf_view_find(&elf, PERIGEE_IMAGE_MARK);
  backend_module *self = ours ? create_module(&elf) : NULL;
  peri_status status = self ? open_library(self, bytes) : PERI_OUT_OF_MEMORY;
  if (!ours) status = FAIL(PERI_UNAVAILABLE, "the CPU back end cannot run PTX or a cubin; give it the CUDA source");
  if (status != PERI_OK) {
    heap_free(self);
    heap_free(copy);
    return status;
  }
  for (int i = 0; i < self->function_count; i++) {
    const perigee_entry *entry = (const perigee_entry *)(self->base + elf_view_entry(&elf, i)->st_value);
    const unsigned bound = entry->launch_bound;
    const int32_t threads = bound && bound < CPU_MAX_BLOCK_THREADS ? (int32_t)bound : CPU_MAX_BLOCK_THREADS;
    self->functions[i] = (backend_function){entry, device, {threads, (int32_t)entry->static_shared_bytes}};
  }
  *out = self;
  return PERI_OK;
}

void cpu_module_unload(backend_module *module) {
  dlclose(module->library);
  heap_free(module->elf.base);
  heap_free(module);
}

peri_status cpu_module_function(backend_module *module, const char *symbol, backend_function **out,
                                function_info *info) {
  const Elf64_Sym *found = elf_view_find(&module->elf, symbol);
  for (int i = 0; found && i < module->function_count; i++) {
    backend_function *function = &module->functions[i];
    if (!function->entry->kernel || function->entry->address != module->base + found->st_value) continue;
    *out = function;
    *info = function->info;
    return PERI_OK;
  }
  return FAIL(PERI_INVALID, "the module has no kernel '%s'", symbol);
}

peri_status cpu_module_variable(backend_module *module, const char *symbol, void **data, size_t *bytes) {
  const Elf64_Sym *found = elf_view_find(&module->elf, symbol);
  if (!found || ELF64_ST_TYPE(found->st_info) != STT_OBJECT)
    return FAIL(PERI_INVALID, "the module has no variable '%s'", symbol);
  *data = module->base + found->st_value;
  *bytes = found->st_size;
  return PERI_OK;
}

peri_status cpu_function_parameter(backend_function *function, int index, size_t *bytes) {
  const perigee_kernel *kernel = function->entry->kernel;
  *bytes = (unsigned)index < kernel->parameter_count ? kernel->parameters[index].bytes : 0;
  return PERI_OK;
}
