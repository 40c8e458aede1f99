/* The private temporary folder of one build. */
#include "backend/cpu/toolchain.h"

#include "base/error.h"
#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 16 * 1024, LISTING_BYTES = 2048 };

int descriptor_write(int descriptor, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = write(descriptor, (const char *)data + done, bytes - done);
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) done += (size_t)count;
  }
  return 0;
}

int descriptor_read(int descriptor, text *out) {
  char buffer[READ_BYTES];
  for (;;) {
    const ssize_t count = read(descriptor, buffer, sizeof buffer);
    if (count == 0) return 0;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) text_append(out, buffer, (size_t)count);
  }
}

peri_status workspace_create(workspace *self) {
  const char *parent = getenv("TMPDIR");
  if (!parent || !*parent) parent = "/tmp";
  snprintf(self->path, sizeof self->path, "%s/perigee-XXXXXX", parent);
  if (mkdtemp(self->path)) return PERI_OK;
  return FAIL(PERI_UNAVAILABLE, "cannot make a folder in %s to compile in: %s; set TMPDIR to a writable folder", parent,
              strerror(errno));
}

/* Allocates nothing, so it works when the build has just run out of memory. */
static void remove_entry(int parent, const char *name) {
  if (unlinkat(parent, name, 0) == 0) return;
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return;
  _Alignas(struct dirent64) char listing[LISTING_BYTES];
  for (ssize_t bytes; (bytes = getdents64(folder, listing, sizeof listing)) > 0;) {
    for (ssize_t at = 0; at < bytes; at += ((const struct dirent64 *)(listing + at))->d_reclen) {
      const char *child = listing + at + offsetof(struct dirent64, d_name);
      if (strcmp(child, ".") != 0 && strcmp(child, "..") != 0) remove_entry(folder, child);
    }
  }
  close(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

void workspace_remove(const workspace *self) { remove_entry(AT_FDCWD, self->path); }

peri_status workspace_write(const workspace *self, const char *name, const void *data, size_t bytes) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", self->path, name);
  make_parents(path, strlen(self->path) + 1);
  const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const int problem = file < 0 ? errno : descriptor_write(file, data, bytes);
  if (file >= 0) close(file);
  return problem ? FAIL(PERI_UNAVAILABLE, "cannot write %s: %s", path, strerror(problem)) : PERI_OK;
}

peri_status workspace_read(const workspace *self, const char *name, text *out) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", self->path, name);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const int problem = file < 0 ? errno : descriptor_read(file, out);
  if (file >= 0) close(file);
  return problem ? FAIL(PERI_UNAVAILABLE, "cannot read %s: %s", path, strerror(problem)) : text_status(out);
}
