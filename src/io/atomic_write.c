/* Saves a user's file atomically: it writes a temporary file, calls fsync, and renames that over the target. */
#include "io/atomic_write.h"

#include "base/error.h"
#include "base/heap.h"
#include "io/binding.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
  MAX_LINKS = 40, /* As in Linux. */
  /* Writeback is started after this many bytes, so that it overlaps the writing and the final fsync is short. */
  FLUSH_BYTES = 8 << 20,
  MAX_ACL_BYTES = 4096
};

static const char ACL[] = "system.posix_acl_access";

static peri_status system_failure(int number) { return FAIL(PERI_INVALID, "%s", strerror(number)); }

peri_status check_regular(const struct stat *info) {
  if (S_ISREG(info->st_mode)) return PERI_OK;
  return FAIL(PERI_INVALID, "it is %s", S_ISDIR(info->st_mode) ? "a folder" : "not a regular file");
}

/* The length of the path's folder, including its last slash. */
static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static peri_status follow_links(char target[PATH_MAX], const char *path) {
  if (snprintf(target, PATH_MAX, "%s", path) >= PATH_MAX) return system_failure(ENAMETOOLONG);
  for (int i = 0; i < MAX_LINKS; i++) {
    char link[PATH_MAX];
    const ssize_t length = readlink(target, link, sizeof link);
    if (length <= 0) return PERI_OK;
    const int kept = link[0] == '/' ? 0 : folder_length(target);
    if (kept + length >= PATH_MAX) return system_failure(ENAMETOOLONG);
    memcpy(target + kept, link, (size_t)length);
    target[kept + length] = '\0';
  }
  return system_failure(ELOOP);
}

static peri_status create_temporary(atomic_file *self, mode_t mode) {
  const int folder = folder_length(self->target);
  char prefix[PATH_MAX + sizeof ".perigee-"];
  snprintf(prefix, sizeof prefix, "%.*s.perigee-", folder, self->target);
  if (temp_file_open(&self->file, prefix, ".tmp", mode)) return PERI_OK;
  if (errno == ENAMETOOLONG) return system_failure(errno);
  if (errno == ENOENT) return FAIL(PERI_INVALID, "the folder %.*s does not exist", folder, self->target);
  return FAIL(PERI_INVALID, "cannot make a file in its folder: %s", strerror(errno));
}

/* Copies the old file's owner, group, ACL and mode, as far as this user and this file system allow. */
static void inherit_permissions(int descriptor, const char *path, const struct stat *old) {
  mode_t mode = old->st_mode & ACCESSPERMS;
  /* Another group must not gain what the old one was given. */
  if (fchown(descriptor, old->st_uid, old->st_gid) != 0 && fchown(descriptor, (uid_t)-1, old->st_gid) != 0)
    mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
  char acl[MAX_ACL_BYTES];
  const ssize_t acl_bytes = getxattr(path, ACL, acl, sizeof acl);
  (void)(acl_bytes > 0 ? fsetxattr(descriptor, ACL, acl, (size_t)acl_bytes, 0) : fremovexattr(descriptor, ACL));
  (void)fchmod(descriptor, mode);
}

peri_status atomic_file_open(atomic_file *self, const char *path) {
  struct stat old;
  const bool exists = stat(path, &old) == 0;
  if (!exists && errno != ENOENT) return system_failure(errno);
  if (exists) TRY(check_regular(&old));
  /* A rename would replace even a file that is protected from writing. */
  if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) return system_failure(errno);
  TRY(follow_links(self->target, path));
  TRY(create_temporary(self, exists ? S_IRUSR | S_IWUSR : DEFFILEMODE));
  if (exists) inherit_permissions(fileno(self->file.stream), self->target, &old);
  self->unflushed = 0;
  (void)setvbuf(self->file.stream, self->buffer, _IOFBF, sizeof self->buffer);
  return PERI_OK;
}

peri_status atomic_file_write(atomic_file *self, const void *data, int64_t bytes) {
  if (fwrite(data, 1, (size_t)bytes, self->file.stream) != (size_t)bytes) return system_failure(errno);
  self->unflushed += bytes;
  if (self->unflushed >= FLUSH_BYTES) {
    (void)sync_file_range(fileno(self->file.stream), 0, 0, SYNC_FILE_RANGE_WRITE);
    self->unflushed = 0;
  }
  return PERI_OK;
}

peri_status atomic_file_seek(atomic_file *self, int64_t offset, int whence) {
  return fseeko(self->file.stream, offset, whence) == 0 ? PERI_OK : system_failure(errno);
}

/* Makes the rename durable. The file is already in place, so it is not an error if the file system cannot. */
static void sync_folder(const char *path) {
  char folder[PATH_MAX + 1];
  snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
  const int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  (void)fsync(descriptor);
  close(descriptor);
}

peri_status atomic_file_finish(atomic_file *self, peri_status status) {
  FILE *stream = self->file.stream;
  if (!status && (fflush(stream) != 0 || fsync(fileno(stream)) != 0)) status = system_failure(errno);
  if (status) {
    temp_file_discard(&self->file);
    return status;
  }
  if (!temp_file_commit(&self->file, self->target)) return system_failure(errno);
  sync_folder(self->target);
  return PERI_OK;
}

peri_status perix_file_replace(const char *path, const char *data, int64_t bytes) {
  atomic_file *file = heap_alloc(sizeof *file);
  if (!file) return PERI_OUT_OF_MEMORY;
  peri_status status = atomic_file_open(file, path);
  if (!status) status = atomic_file_finish(file, atomic_file_write(file, data, bytes));
  heap_free(file);
  return status;
}
