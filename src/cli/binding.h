/* What the REPL and gpu.help need of C. */
#ifndef PERI_CLI_BINDING_H
#define PERI_CLI_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* The text of docs/reference.md. */
const char *perix_reference(void);

/* The part of libedit's histedit.h that is used. Lua makes the calls, as the editor calls back to complete a name. */
typedef struct perix_libedit {
  void *(*el_init)(const char *program, void *in, void *out, void *errors);
  void (*el_end)(void *editor);
  int (*el_set)(void *editor, int what, ...);
  int (*el_source)(void *editor, const char *file);
  void (*el_resize)(void *editor);
  const char *(*el_gets)(void *editor, int *count);
  const char *const *(*el_line)(void *editor); /* The line's start, the cursor and the line's end. */
  int (*el_insertstr)(void *editor, const char *text);
  int (*el_cursor)(void *editor, int steps);
  void (*el_push)(void *editor, const char *keys);
  void *(*history_init)(void);
  int (*history)(void *list, void *event, int what, ...);
} perix_libedit;

/* NULL, with a message, if the library cannot be loaded. */
const perix_libedit *perix_libedit_load(void);

/* The path of the history file, which is made, for this user alone, if it can be. NULL if there is no place for it. */
const char *perix_history_file(void);

/* Opens a folder to list its names. Gives NULL if it cannot be read. */
void *perix_folder_open(const char *path);
/* The next name, or NULL after the last. A link to a folder counts as one. */
const char *perix_folder_next(void *folder, bool *is_folder);
void perix_folder_close(void *folder);

/* Shared with the handler of SIGINT. */
typedef struct perix_interrupts {
  void *state; /* A lua_State, */
  void *hook;  /* and the lua_Hook that SIGINT turns on in it. While this is NULL, SIGINT only ends a blocking read. */
  volatile int32_t pending; /* Set by SIGINT, and cleared by Lua when it has acted. */
  volatile int32_t count;   /* Of the signals since Lua last cleared it. */
} perix_interrupts;

/* Takes SIGINT over. `set_hook` is lua_sethook, which is made to be called from a signal handler. */
perix_interrupts *perix_interrupts_catch(int (*set_hook)(void *state, void *hook, int mask, int count));
/* Reads `pending`. LuaJIT ignores `volatile`, and would move a read of its own out of a loop. */
int32_t perix_interrupt_pending(void);

#pragma GCC visibility pop

#endif
