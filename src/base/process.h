/* Starts another program, with no shell in between, and moves bytes through descriptors. */
#ifndef PERI_BASE_PROCESS_H
#define PERI_BASE_PROCESS_H

#include "base/strbuf.h"

#include <sys/types.h>

/* Each of these returns 0 or an errno. */

/* Starts `words[0]`, which is looked for on the path unless it has a slash, with no signal blocked. `standard` holds
 * the descriptors for its input, output and errors. An input of -1 is empty. */
int process_spawn(char *const *words, char *const *environment, const int standard[3], pid_t *child);
int descriptor_write(int descriptor, const void *data, size_t bytes);
/* Appends all that is left to read. */
int descriptor_read(int descriptor, strbuf *out);

#endif
