/* Loads images from memory. Each dlopen takes time in proportion to the libraries that are open, so an image goes
 * through it only once. Further instances are mapped from the bytes as it relocated them: they share its imports from
 * libc and its thread-local storage, which holds nothing from one block to the next. */
#include "backend/cpu/library.h"

#include "../../../kernels/cpu/abi.h"
#include "backend/cpu/toolchain.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct library {
  const char *image;
  size_t bytes;
  elf_view relocated; /* A second copy, whose writable segments are as the loader left them. */
  void *handle;
  char *base;
  size_t span;      /* From `base` to the end of the last segment. */
  size_t alignment; /* The largest that a segment asks for. */
  int instances;
} library;

static pthread_mutex_t libraries_lock = PTHREAD_MUTEX_INITIALIZER;
static void *libraries; /* A tsearch tree, by the bytes of the image. */

static int compare_images(const void *first, const void *second) {
  const library *a = first;
  const library *b = second;
  if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
  return memcmp(a->image, b->image, a->bytes);
}

static peri_status refuse(int problem) {
  if (problem == ENOMEM) return FAIL(PERI_OUT_OF_MEMORY, "out of host memory, or of mappings, for another kernel");
  return FAIL(PERI_DEVICE_ERROR, "cannot load the kernel: %s", strerror(problem));
}

static peri_status write_file(const library *self, int *out) {
  *out = memfd_create("perigee-kernel", MFD_CLOEXEC);
  const int problem = *out < 0 ? errno : descriptor_write(*out, self->relocated.base, self->bytes);
  if (problem && *out >= 0) close(*out);
  return problem ? refuse(problem) : PERI_OK;
}

/* The loadable segment after `previous`, or the first. NULL past the last. */
static const Elf64_Phdr *next_segment(const library *self, const Elf64_Phdr *previous) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)self->image;
  const Elf64_Phdr *first = (const Elf64_Phdr *)(self->image + header->e_phoff);
  for (const Elf64_Phdr *each = previous ? previous + 1 : first; each < first + header->e_phnum; each++)
    if (each->p_type == PT_LOAD) return each;
  return NULL;
}

/* The dynamic loader returns an already loaded library if the path is the same, and file descriptors are reused. So
 * each load encodes a serial number in the path, as components that do not change where it leads. */
static short_string unique_path(int descriptor) {
  static uint64_t loads;
  short_string path;
  char *end = stpcpy(path.chars, "/proc/self/fd/");
  for (uint64_t rest = loads++; rest; rest >>= 1U) end = stpcpy(end, rest & 1U ? "./" : "/");
  snprintf(end, sizeof path.chars - (size_t)(end - path.chars), "%d", descriptor);
  return path;
}

static peri_status run_loader(library *self, char *copy) {
  if (!elf_view_open(&self->relocated, copy, self->bytes) || !elf_view_find(&self->relocated, PERIGEE_IMAGE_MARK))
    return FAIL(PERI_UNAVAILABLE, "the CPU back end cannot run PTX or a cubin; give it the CUDA source");
  int file = -1;
  TRY(write_file(self, &file));
  self->handle = dlopen(unique_path(file).chars, RTLD_NOW | RTLD_LOCAL);
  close(file);
  if (!self->handle) {
    const char *reason = dlerror();
    /* The dynamic loader sets no errno, so its message is the only sign that memory ran out. */
    if (strstr(reason, "map") || strstr(reason, "memory"))
      return FAIL(PERI_OUT_OF_MEMORY, "out of host memory, or of mappings, for another kernel: %s", reason);
    return FAIL(PERI_DEVICE_ERROR, "cannot load the kernel: %s", reason);
  }
  struct link_map *map = NULL;
  dlinfo(self->handle, RTLD_DI_LINKMAP, &map);
  self->base = (char *)map->l_addr; /* NOLINT(performance-no-int-to-ptr) */
  for (const Elf64_Phdr *each = NULL; (each = next_segment(self, each));) {
    if (each->p_flags & PF_W) memcpy(copy + each->p_offset, self->base + each->p_vaddr, each->p_filesz);
    if (each->p_align > self->alignment) self->alignment = each->p_align;
    self->span = each->p_vaddr + each->p_memsz;
  }
  return PERI_OK;
}

static void free_library(library *self) {
  if (self->handle) dlclose(self->handle);
  heap_free(self->relocated.base);
  heap_free((char *)self->image);
  heap_free(self);
}

static peri_status open_first(const void *image, size_t bytes, library_instance *out) {
  library *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  *self = (library){.image = heap_copy(image, bytes), .bytes = bytes, .relocated.base = heap_copy(image, bytes)};
  peri_status status = self->image && self->relocated.base ? run_loader(self, self->relocated.base) : refuse(ENOMEM);
  if (status == PERI_OK && !tsearch(self, &libraries, compare_images)) status = refuse(ENOMEM);
  if (status == PERI_OK)
    *out = (library_instance){self->base, &self->relocated, self, NULL};
  else
    free_library(self);
  return status;
}

/* Returns 0 or an errno. What lies past a segment's bytes in the file is zero. */
static int map_segments(const library *self, int file, char *base) {
  const size_t page = (size_t)getpagesize();
  for (const Elf64_Phdr *each = NULL; (each = next_segment(self, each));) {
    const size_t lead = each->p_vaddr % page;
    const int access = PROT_READ | (each->p_flags & PF_W ? PROT_WRITE : 0) | (each->p_flags & PF_X ? PROT_EXEC : 0);
    char *start = base + each->p_vaddr - lead;
    const size_t filled = lead + each->p_filesz;
    if (filled &&
        mmap(start, filled, access, MAP_PRIVATE | MAP_FIXED, file, (off_t)(each->p_offset - lead)) == MAP_FAILED)
      return errno;
    if (each->p_memsz > each->p_filesz) memset(start + filled, 0, (page - filled % page) % page);
  }
  return 0;
}

/* Of the words that the loader wrote, those that point into the first instance are made to point into this one. */
static void rebase(const library *self, char *base) {
  const elf_view *elf = &self->relocated;
  for (const Elf64_Shdr *section = elf->sections; section < elf->sections + elf->section_count; section++) {
    if (section->sh_type != SHT_RELA || !(section->sh_flags & SHF_ALLOC)) continue;
    const Elf64_Rela *first = (const Elf64_Rela *)(elf->base + section->sh_offset);
    for (const Elf64_Rela *each = first; each < first + section->sh_size / sizeof *first; each++) {
      uintptr_t word = 0;
      memcpy(&word, base + each->r_offset, sizeof word);
      if (word - (uintptr_t)self->base > self->span) continue;
      word += (uintptr_t)base - (uintptr_t)self->base;
      memcpy(base + each->r_offset, &word, sizeof word);
    }
  }
}

static peri_status open_another(library *self, library_instance *out) {
  int file = -1;
  TRY(write_file(self, &file));
  const size_t bytes = self->span + self->alignment;
  char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *base = mapping + (0 - (uintptr_t)mapping) % self->alignment;
  const int problem = mapping == MAP_FAILED ? errno : map_segments(self, file, base);
  close(file);
  if (problem && mapping != MAP_FAILED) munmap(mapping, bytes);
  if (problem) return refuse(problem);
  rebase(self, base);
  *out = (library_instance){base, &self->relocated, self, mapping};
  return PERI_OK;
}

peri_status library_open(const void *image, size_t bytes, library_instance *out) {
  pthread_mutex_lock(&libraries_lock);
  library *const *known = (library **)tfind(&(library){.image = image, .bytes = bytes}, &libraries, compare_images);
  const peri_status status = known ? open_another(*known, out) : open_first(image, bytes, out);
  if (status == PERI_OK) out->library->instances++;
  pthread_mutex_unlock(&libraries_lock);
  return status;
}

void library_close(const library_instance *self) {
  library *source = self->library;
  if (self->mapping) munmap(self->mapping, source->span + source->alignment);
  pthread_mutex_lock(&libraries_lock);
  const bool last = --source->instances == 0;
  if (last) tdelete(source, &libraries, compare_images);
  pthread_mutex_unlock(&libraries_lock);
  if (last) free_library(source);
}
