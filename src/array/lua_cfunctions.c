/* The two lua_CFunctions, which do what the FFI cannot. They find LuaJIT's C API in the program, if it exports that. */
#include "array/binding.h"
#include "base/symbols.h"

#include <pthread.h>

static struct {
  const void *(*topointer)(void *state, int index);
  void (*pushnil)(void *state);
  int (*next)(void *state, int index);
  int (*gettop)(void *state);
  void (*settop)(void *state, int index);
  void (*pushinteger)(void *state, ptrdiff_t value);
} lua;

static bool bound;

static void bind(void) {
  static const symbol_slot slots[] = {{"lua_topointer", &lua.topointer}, {"lua_pushnil", &lua.pushnil},
                                      {"lua_next", &lua.next},           {"lua_gettop", &lua.gettop},
                                      {"lua_settop", &lua.settop},       {"lua_pushinteger", &lua.pushinteger}};
  /* The program may hold another Lua as well. */
  Dl_info one;
  Dl_info other;
  bound = dladdr(dlsym(RTLD_DEFAULT, "lua_topointer"), &one) && dladdr(dlsym(RTLD_DEFAULT, "luaJIT_setmode"), &other) &&
          one.dli_fbase == other.dli_fbase && !symbols_bind(RTLD_DEFAULT, slots, sizeof slots / sizeof *slots);
}

bool perix_has_cfunctions(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, bind);
  return bound;
}

int perix_finalize(void *state) {
  peri_array_release((peri_array *)lua.topointer(state, 1));
  return 0;
}

int perix_count_keys(void *state) {
  ptrdiff_t count = 0;
  for (int table = lua.gettop(state); table > 0; table--)
    for (lua.pushnil(state); lua.next(state, table); lua.settop(state, -2)) count++;
  lua.pushinteger(state, count);
  return 1;
}

const char *perix_library_path(void) {
  Dl_info self;
  return dladdr((void *)perix_library_path, &self) ? self.dli_fname : "";
}
