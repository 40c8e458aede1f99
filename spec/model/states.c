/* A host program with several threads, each of which opens a Lua state, runs a script and closes it, over and over.
 * It is loaded into LuaJIT, which supplies the Lua API. */
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>

typedef struct lua_State lua_State;
lua_State *luaL_newstate(void);
void luaL_openlibs(lua_State *state);
int luaL_loadfile(lua_State *state, const char *path);
void lua_pushinteger(lua_State *state, ptrdiff_t value);
int lua_pcall(lua_State *state, int arguments, int results, int handler);
const char *lua_tolstring(lua_State *state, int index, size_t *length);
void lua_close(lua_State *state);

enum { THREADS = 4 };

typedef struct plan {
  const char *script;
  int states;
  atomic_int started;
  atomic_int passed;
} plan;

static void *serve(void *context) {
  plan *shared = context;
  for (int number = 0; (number = ++shared->started) <= shared->states;) {
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    int status = luaL_loadfile(state, shared->script);
    lua_pushinteger(state, number);
    if (!status) status = lua_pcall(state, 1, 0, 0);
    if (status)
      fprintf(stderr, "state %d: %s\n", number, lua_tolstring(state, -1, NULL));
    else
      shared->passed++;
    lua_close(state);
  }
  return NULL;
}

/* Gives how many of the states ran the script with no error. It gets the state's number. */
int run_states(const char *script, int states) {
  plan shared = {.script = script, .states = states};
  pthread_t threads[THREADS];
  int count = 0;
  while (count < THREADS && pthread_create(&threads[count], NULL, serve, &shared) == 0) count++;
  while (count > 0) pthread_join(threads[--count], NULL);
  return shared.passed;
}
