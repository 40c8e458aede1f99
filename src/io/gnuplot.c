/* Runs gnuplot on a script. Its three streams are files in memory, so nothing touches the disk, neither side can block
 * the other, and a gnuplot that ends early raises no SIGPIPE. */
#include "base/error.h"
#include "base/heap.h"
#include "base/process.h"
#include "io/binding.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STREAM_COUNT = 3, MAX_COMPLAINT_BYTES = 400 };

/* A host program may reap its children itself, and then there is no exit status. So the script's last act is to print
 * a mark, which it does not reach after an error. */
#define FINISHED "perigee: finished"
static const char ENDING[] = "\nunset output\nprint '" FINISHED "'\n";

static peri_status cannot_run(int number) {
  if (number == ENOENT)
    return FAIL(PERI_UNAVAILABLE,
                "gnuplot was not found on the path; install the Debian or Ubuntu package gnuplot-nox");
  return FAIL(PERI_UNAVAILABLE, "cannot run gnuplot: %s", strerror(number));
}

static peri_status read_from_start(int descriptor, strbuf *out) {
  const int problem = lseek(descriptor, 0, SEEK_SET) < 0 ? errno : descriptor_read(descriptor, out);
  strbuf_append(out, "", 0);
  return problem ? cannot_run(problem) : strbuf_status(out);
}

/* gnuplot echoes the line that failed, and gives the reason on the last line. */
static peri_status check_log(strbuf *log, int outcome) {
  if (WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGINT) return FAIL(PERI_INTERRUPTED, "interrupted");
  if (WIFSIGNALED(outcome)) return FAIL(PERI_UNAVAILABLE, "gnuplot was ended by signal %d", WTERMSIG(outcome));
  if (outcome == 0 && memmem(log->data, log->length, FINISHED, strlen(FINISHED))) return PERI_OK;
  while (log->length && log->data[log->length - 1] == '\n') log->data[--log->length] = '\0';
  const char *newline = memrchr(log->data, '\n', log->length);
  const char *reason = newline ? newline + 1 : log->data;
  return FAIL(PERI_UNAVAILABLE, "gnuplot failed: %.*s", MAX_COMPLAINT_BYTES, *reason ? reason : "it gave no reason");
}

static peri_status run(const int streams[STREAM_COUNT], const char *script, size_t bytes, strbuf *out) {
  /* With these, gnuplot reads none of the user's settings, and stops at its first error. */
  static char *const words[] = {"gnuplot", "--default-settings", "/dev/stdin", NULL};
  pid_t child = 0;
  int problem = descriptor_write(streams[STDIN_FILENO], script, bytes);
  if (!problem) problem = descriptor_write(streams[STDIN_FILENO], ENDING, strlen(ENDING));
  if (!problem && lseek(streams[STDIN_FILENO], 0, SEEK_SET) < 0) problem = errno;
  if (!problem) problem = process_spawn(words, environ, streams, &child);
  if (problem) return cannot_run(problem);
  int outcome = 0;
  while (waitpid(child, &outcome, 0) < 0 && errno == EINTR) continue;
  strbuf log = {0};
  peri_status status = read_from_start(streams[STDERR_FILENO], &log);
  if (!status) status = check_log(&log, outcome);
  strbuf_free(&log);
  return status ? status : read_from_start(streams[STDOUT_FILENO], out);
}

peri_status perix_gnuplot_run(perix_drawing *out, const char *script, int64_t bytes) {
  int streams[STREAM_COUNT];
  int opened = 0;
  while (opened < STREAM_COUNT && (streams[opened] = memfd_create("gnuplot", MFD_CLOEXEC)) >= 0) opened++;
  strbuf drawn = {0};
  const peri_status status = opened < STREAM_COUNT ? cannot_run(errno) : run(streams, script, (size_t)bytes, &drawn);
  while (opened > 0) close(streams[--opened]);
  if (status)
    strbuf_free(&drawn);
  else
    *out = (perix_drawing){drawn.data, (int64_t)drawn.length};
  return status;
}

void perix_drawing_free(perix_drawing *drawing) {
  heap_free(drawing->data);
  *drawing = (perix_drawing){0};
}

bool perix_terminal_size(int32_t *columns, int32_t *rows) {
  struct winsize size;
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return false;
  *columns = size.ws_col;
  *rows = size.ws_row;
  return true;
}
