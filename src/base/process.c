/* Starts another program by posix_spawn, and reads and writes descriptors to the end. */
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

enum { READ_BYTES = 16384 };

int process_spawn(char *const *words, char *const *environment, const int standard[3], pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  int problem =
      standard[STDIN_FILENO] < 0 ? 0 : posix_spawn_file_actions_adddup2(&actions, standard[STDIN_FILENO], STDIN_FILENO);
  if (!problem) problem = posix_spawn_file_actions_adddup2(&actions, standard[STDOUT_FILENO], STDOUT_FILENO);
  if (!problem) problem = posix_spawn_file_actions_adddup2(&actions, standard[STDERR_FILENO], STDERR_FILENO);
  if (!problem && standard[STDIN_FILENO] < 0)
    problem = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (!problem) problem = posix_spawnp(child, words[0], &actions, &attributes, words, environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return problem;
}

int descriptor_write(int descriptor, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = write(descriptor, (const char *)data + done, bytes - done);
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) done += (size_t)count;
  }
  return 0;
}

int descriptor_read(int descriptor, strbuf *out) {
  char buffer[READ_BYTES];
  for (;;) {
    const ssize_t count = read(descriptor, buffer, sizeof buffer);
    if (count == 0) return 0;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) strbuf_append(out, buffer, (size_t)count);
  }
}
