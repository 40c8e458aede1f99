/* The private temporary folder of one build. Its maker holds an flock on it, which ends with the process, so a folder
 * that can be locked has been abandoned. */
#include "backend/cpu/toolchain.h"

#include "base/error.h"
#include "base/folder.h"
#include "base/hashmap.h"
#include "base/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LISTING_BYTES = 2048, MAX_ATTEMPTS = 8 };

#define UNIQUE_PART "XXXXXX"

static int open_folder(int parent, const char *name) {
  return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Allocates nothing, so it works when the build has just run out of memory. */
static void remove_entry(int parent, const char *name) {
  if (unlinkat(parent, name, 0) == 0) return;
  const int folder = open_folder(parent, name);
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

/* Machines that share a folder over NFS do not see each other's locks on it, so each has a prefix of its own. */
static short_string folder_prefix(void) {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, HOST_NAME_MAX);
  short_string prefix;
  snprintf(prefix.chars, sizeof prefix.chars, "perigee-%08x-", (unsigned)hash_bytes(host, strlen(host)));
  return prefix;
}

static void remove_abandoned(const char *parent, const char *prefix) {
  DIR *listing = opendir(parent);
  if (!listing) return;
  for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
    if (!has_prefix(entry->d_name, prefix) || strlen(entry->d_name) != strlen(prefix) + strlen(UNIQUE_PART)) continue;
    const int folder = open_folder(dirfd(listing), entry->d_name);
    if (folder < 0) continue;
    struct stat facts;
    if (fstat(folder, &facts) == 0 && facts.st_uid == geteuid() && flock(folder, LOCK_EX | LOCK_NB) == 0)
      remove_entry(dirfd(listing), entry->d_name);
    close(folder);
  }
  closedir(listing);
}

/* False if another build took the new folder for an abandoned one first. Where flock does not work, none can. */
static bool lock_folder(workspace *self) {
  self->lock = open_folder(AT_FDCWD, self->path);
  const bool taken = self->lock < 0 || (flock(self->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK);
  if (!taken && access(self->path, F_OK) == 0) return true;
  const int problem = errno;
  workspace_remove(self);
  errno = problem;
  return false;
}

peri_status workspace_create(workspace *self) {
  const char *parent = getenv("TMPDIR");
  if (!parent || !*parent) parent = "/tmp";
  const short_string prefix = folder_prefix();
  remove_abandoned(parent, prefix.chars);
  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    snprintf(self->path, sizeof self->path, "%s/%s" UNIQUE_PART, parent, prefix.chars);
    if (mkdtemp(self->path) && lock_folder(self)) return PERI_OK;
  }
  return FAIL(PERI_UNAVAILABLE, "cannot make a folder in %s to compile in: %s; set TMPDIR to a writable folder", parent,
              strerror(errno));
}

void workspace_remove(const workspace *self) {
  remove_entry(AT_FDCWD, self->path);
  if (self->lock >= 0) close(self->lock);
}

peri_status workspace_write(const workspace *self, const char *name, const void *data, size_t bytes) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", self->path, name);
  make_parents(path, strlen(self->path) + 1);
  const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const int problem = file < 0 ? errno : descriptor_write(file, data, bytes);
  if (file >= 0) close(file);
  return problem ? FAIL(PERI_UNAVAILABLE, "cannot write %s: %s", path, strerror(problem)) : PERI_OK;
}

peri_status workspace_read(const workspace *self, const char *name, strbuf *out) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", self->path, name);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const int problem = file < 0 ? errno : descriptor_read(file, out);
  if (file >= 0) close(file);
  return problem ? FAIL(PERI_UNAVAILABLE, "cannot read %s: %s", path, strerror(problem)) : strbuf_status(out);
}
