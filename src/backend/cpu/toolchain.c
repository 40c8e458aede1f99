/* Finds the host's C++ compiler and runs it, with no shell in between. */
#include "backend/cpu/toolchain.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COMMAND_BYTES = 1024, VERSION_BYTES = 256 };

static const char BLANKS[] = " \t";
static const char *const USUAL_COMMANDS[] = {"g++", "c++", "clang++"};
/* Each would let something that the disk cache cannot see change the output, or would translate the diagnostics. */
static const char *const HIDDEN_VARIABLES[] = {"CPATH=", "CPLUS_INCLUDE_PATH=", "LD_PRELOAD=", "LC_ALL=", "TMPDIR="};
/* Stands for PATH in a process that has none, such as an nginx worker. */
static const char USUAL_PATH[] = "/usr/local/bin:/usr/bin:/bin";

static pthread_once_t find_once = PTHREAD_ONCE_INIT;
static char command[COMMAND_BYTES];
static char program[PATH_MAX]; /* The command's first word, with the folder that it was found in. */
static bool found;

static pthread_mutex_t version_lock = PTHREAD_MUTEX_INITIALIZER;
static char version[VERSION_BYTES];

static const char *search_path(void) {
  const char *path = getenv("PATH");
  return path && *path ? path : USUAL_PATH;
}

/* Sets `program`. */
static bool is_installed(const char *words) {
  const int length = (int)strcspn(words, BLANKS);
  for (const char *folder = memchr(words, '/', (size_t)length) ? "" : search_path();; folder++) {
    const int folder_length = (int)strcspn(folder, ":");
    snprintf(program, sizeof program, "%.*s%s%.*s", folder_length, folder, folder_length ? "/" : "", length, words);
    if (access(program, X_OK) == 0) return true;
    folder += folder_length;
    if (!*folder) return false;
  }
}

static void find(void) {
  const char *chosen = getenv("CXX");
  if (chosen) snprintf(command, sizeof command, "%s", chosen + strspn(chosen, BLANKS));
  if (*command) {
    found = is_installed(command);
    return;
  }
  for (size_t i = 0; !found && i < sizeof USUAL_COMMANDS / sizeof *USUAL_COMMANDS; i++) {
    found = is_installed(USUAL_COMMANDS[i]);
    if (found) snprintf(command, sizeof command, "%s", USUAL_COMMANDS[i]);
  }
}

peri_status toolchain_find(void) {
  pthread_once(&find_once, find);
  if (found) return PERI_OK;
  if (*command)
    return FAIL(PERI_UNAVAILABLE, "CXX names the C++ compiler '%s', which was not found; correct or unset CXX",
                command);
  return FAIL(PERI_UNAVAILABLE, "no C++ compiler was found; install g++ (apt install g++), or name one in CXX");
}

void arguments_add_words(strbuf *arguments, const char *words) {
  for (words += strspn(words, BLANKS); *words; words += strspn(words, BLANKS)) {
    const size_t length = strcspn(words, BLANKS);
    ADD_WORD(arguments, "%.*s", (int)length, words);
    words += length;
  }
}

static void gather_environment(const char *folder, strbuf *out) {
  for (char **variable = environ; variable && *variable; variable++) {
    bool hidden = has_prefix(*variable, "PATH=");
    for (size_t i = 0; i < sizeof HIDDEN_VARIABLES / sizeof *HIDDEN_VARIABLES; i++)
      hidden |= strncmp(*variable, HIDDEN_VARIABLES[i], strlen(HIDDEN_VARIABLES[i])) == 0;
    if (!hidden) ADD_WORD(out, "%s", *variable);
  }
  /* The compiler finds its assembler and linker there. */
  ADD_WORD(out, "PATH=%s:%s", search_path(), USUAL_PATH);
  ADD_WORD(out, "LC_ALL=C");
  if (folder) ADD_WORD(out, "TMPDIR=%s", folder);
}

static peri_status await_exit(pid_t child, strbuf *log) {
  int outcome = 0;
  while (waitpid(child, &outcome, 0) < 0) {
    /* The host program reaps its children itself. Warnings are off, so only the log can tell. */
    if (errno != EINTR) return log->length && strstr(log->data, "error") ? PERI_COMPILE_ERROR : strbuf_status(log);
  }
  if (WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGINT) return FAIL(PERI_INTERRUPTED, "interrupted");
  if (WIFSIGNALED(outcome)) strbuf_printf(log, "%s was ended by signal %d\n", command, WTERMSIG(outcome));
  TRY(strbuf_status(log));
  return outcome == 0 ? PERI_OK : PERI_COMPILE_ERROR;
}

static peri_status run_listed(char **words, char **environment, strbuf *log) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return FAIL(PERI_UNAVAILABLE, "cannot run %s: %s", command, strerror(errno));
  pid_t child = 0;
  const int problem = process_spawn(words, environment, (int[]){-1, ends[1], ends[1]}, &child);
  close(ends[1]);
  if (!problem) descriptor_read(ends[0], log);
  close(ends[0]);
  if (!problem) return await_exit(child, log);
  return FAIL(problem == ENOMEM ? PERI_OUT_OF_MEMORY : PERI_UNAVAILABLE, "cannot run %s: %s", command,
              strerror(problem));
}

peri_status toolchain_run(const strbuf *arguments, const char *folder, strbuf *log) {
  TRY(toolchain_find());
  TRY(strbuf_status(arguments));
  strbuf line = {0};
  ADD_WORD(&line, "%s", program);
  arguments_add_words(&line, command + strcspn(command, BLANKS));
  strbuf_append(&line, arguments->data, arguments->length);
  strbuf variables = {0};
  gather_environment(folder, &variables);
  const char **words = strbuf_index_words(&line, NULL);
  const char **environment = strbuf_index_words(&variables, NULL);
  const peri_status status =
      words && environment ? run_listed((char **)words, (char **)environment, log) : PERI_OUT_OF_MEMORY;
  heap_free(environment);
  heap_free(words);
  strbuf_free(&variables);
  strbuf_free(&line);
  return status;
}

static peri_status ask_version(void) {
  strbuf arguments = {0};
  strbuf log = {0};
  ADD_WORD(&arguments, "--version");
  peri_status status = toolchain_run(&arguments, NULL, &log);
  if (status == PERI_OK && log.length)
    snprintf(version, sizeof version, "%.*s", (int)strcspn(log.data, "\n"), log.data);
  else if (status == PERI_OK || status == PERI_COMPILE_ERROR)
    status = FAIL(PERI_UNAVAILABLE, "'%s --version' failed; CXX must name g++ or clang++", command);
  strbuf_free(&log);
  strbuf_free(&arguments);
  return status;
}

peri_status toolchain_describe(const char **command_out, const char **version_out) {
  pthread_mutex_lock(&version_lock);
  const peri_status status = *version ? PERI_OK : ask_version();
  pthread_mutex_unlock(&version_lock);
  TRY(status);
  *command_out = command;
  *version_out = version;
  return PERI_OK;
}
