/* The host's C++ compiler, and the private folder that one build works in. */
#ifndef PERI_BACKEND_CPU_TOOLCHAIN_H
#define PERI_BACKEND_CPU_TOOLCHAIN_H

#include "base/strbuf.h"

#include <limits.h>

/* Whether $CXX, or else g++, c++ or clang++, is installed. Starts nothing. */
peri_status toolchain_find(void);
/* The command, and the first line of what it says to --version. Both last for ever. */
peri_status toolchain_describe(const char **command, const char **version);

/* Adds each of the blank-separated words. */
void arguments_add_words(strbuf *arguments, const char *words);

/* Runs the compiler with its temporary files in `folder`, which may be NULL, and appends what it prints to `log`. If it
 * fails, this gives PERI_COMPILE_ERROR and leaves the message to the caller. */
peri_status toolchain_run(const strbuf *arguments, const char *folder, strbuf *log);

typedef struct workspace {
  char path[PATH_MAX / 2];
  int lock; /* The folder, open and locked for as long as it is in use. */
} workspace;

/* Also removes the folders that killed processes have left. */
peri_status workspace_create(workspace *self);
void workspace_remove(const workspace *self);
/* Makes the folders in `name` too. */
peri_status workspace_write(const workspace *self, const char *name, const void *data, size_t bytes);
peri_status workspace_read(const workspace *self, const char *name, strbuf *out);

#endif
