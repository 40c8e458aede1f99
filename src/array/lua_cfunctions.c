/* The two lua_CFunctions, which do what the FFI cannot. They find LuaJIT's C API in the program, if it exports that. */
#include "array/binding.h"
#include "base/symbols.h"

#include <pthread.h>

static struct {
  const void *(*topointer)(void *state, int index);
  int (*gettop)(void *state);
  void (*pushinteger)(void *state, ptrdiff_t value);
} lua;

static bool bound;

static void bind(void) {
  static const symbol_slot slots[] = {
      {"lua_topointer", &lua.topointer}, {"lua_gettop", &lua.gettop}, {"lua_pushinteger", &lua.pushinteger}};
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

/* A table of LuaJIT 2.1 with 64-bit references, as lj_obj.h lays it out. A nil value has all its bits set. */
typedef struct lua_table {
  uint64_t header[2];
  const int64_t *array;
  uint64_t links[2];
  const struct { int64_t value, key, next; } * nodes;
  uint32_t array_size, last_node;
} lua_table;

/* It scans the slots, because lua_next would look each key up again, at many times the cost. */
int perix_count_keys(void *state) {
  ptrdiff_t count = 0;
  for (int index = lua.gettop(state); index > 0; index--) {
    const lua_table *table = lua.topointer(state, index);
    for (uint32_t i = 0; i < table->array_size; i++) count += table->array[i] != -1;
    for (uint32_t i = 0; i <= table->last_node; i++) count += table->nodes[i].value != -1;
  }
  lua.pushinteger(state, count);
  return 1;
}

const char *perix_library_path(void) {
  Dl_info self;
  return dladdr((void *)perix_library_path, &self) ? self.dli_fname : "";
}
