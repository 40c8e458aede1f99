/* An array's finalizer as a lua_CFunction. Finalizers are never compiled, and an interpreted FFI call would cost more
 * than all the rest of releasing an array. */
#include "array/binding.h"

#include <dlfcn.h>
#include <stdatomic.h>

typedef const void *to_pointer(void *state, int index);

static to_pointer *_Atomic lua_topointer;

bool perix_can_finalize(void) {
  void *found = dlsym(RTLD_DEFAULT, "lua_topointer");
  void *only_in_luajit = dlsym(RTLD_DEFAULT, "luaJIT_setmode");
  Dl_info one;
  Dl_info other;
  if (!dladdr(found, &one) || !dladdr(only_in_luajit, &other) || one.dli_fbase != other.dli_fbase) return false;
  lua_topointer = (to_pointer *)found;
  return true;
}

int perix_finalize(void *state) {
  peri_array_release((peri_array *)atomic_load(&lua_topointer)(state, 1));
  return 0;
}

const char *perix_library_path(void) {
  Dl_info self;
  return dladdr((void *)perix_library_path, &self) ? self.dli_fname : "";
}
