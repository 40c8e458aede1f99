/* The parts of the REPL that Lua cannot do: opening libedit, making a private file, listing a folder and handling
 * SIGINT. */
#include "cli/binding.h"

#include "base/binding.h"
#include "base/dynlib.h"
#include "base/embedded.h"
#include "base/folder.h"
#include "base/interrupt.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *perix_reference(void) { return embedded_reference; }

static perix_libedit libedit;

#define SLOT(name)                                                                                                     \
  { #name, (void *)&libedit.name }
static const symbol_slot slots[] = {SLOT(el_init),   SLOT(el_end),  SLOT(el_set),       SLOT(el_source),
                                    SLOT(el_resize), SLOT(el_gets), SLOT(el_line),      SLOT(el_insertstr),
                                    SLOT(el_cursor), SLOT(el_push), SLOT(history_init), SLOT(history)};

static dynlib library = {.name = "libedit",
                         .package = "the Debian or Ubuntu package libedit2",
                         .files = {"libedit.so.2", "libedit.so.0"},
                         .slots = slots,
                         .slot_count = sizeof slots / sizeof *slots};

const perix_libedit *perix_libedit_load(void) { return dynlib_load(&library, NULL) == PERI_OK ? &libedit : NULL; }

const char *perix_history_file(void) {
  static char path[PATH_MAX];
  const char *state = getenv("XDG_STATE_HOME");
  const bool given = state && *state == '/'; /* The XDG specification has a relative path ignored. */
  const char *root = given ? state : getenv("HOME");
  if (!root || !*root) return NULL;
  if (snprintf(path, sizeof path, "%s%s/perigee/history", root, given ? "" : "/.local/state") >= PATH_MAX) return NULL;
  make_parents(path, 1);
  const int file = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file >= 0) close(file);
  return path;
}

void *perix_folder_open(const char *path) { return opendir(path); }

const char *perix_folder_next(void *folder, bool *is_folder) {
  const struct dirent *entry = readdir(folder);
  if (!entry) return NULL;
  struct stat info;
  *is_folder = fstatat(dirfd(folder), entry->d_name, &info, 0) == 0 && S_ISDIR(info.st_mode);
  return entry->d_name;
}

void perix_folder_close(void *folder) { closedir(folder); }

/* Compiled code may never reach a hook. A signal that comes this long after an unanswered one ends the process, which
 * leaves time for a kernel's compile to finish under an impatient user. */
static const double KILL_AFTER_SECONDS = 5;
enum { LUA_MASKCOUNT = 8 };

static perix_interrupts interrupts;
static int (*lua_sethook)(void *state, void *hook, int mask, int count);
static double pending_since;

static void on_interrupt(int number) {
  interrupts.count++;
  if (!interrupts.hook) return;
  if (!interrupts.pending) pending_since = perix_now();
  if (perix_now() - pending_since > KILL_AFTER_SECONDS) {
    signal(number, SIG_DFL);
    raise(number);
  }
  lua_sethook(interrupts.state, interrupts.hook, LUA_MASKCOUNT, 1);
  interrupts.pending = 1;
}

perix_interrupts *perix_interrupts_catch(int (*set_hook)(void *state, void *hook, int mask, int count)) {
  lua_sethook = set_hook;
  interrupt_watch_flag(&interrupts.pending);
  const struct sigaction action = {.sa_handler = on_interrupt};
  sigaction(SIGINT, &action, NULL);
  return &interrupts;
}

int32_t perix_interrupt_pending(void) { return interrupts.pending; }
