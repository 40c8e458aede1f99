/* Opens optional libraries. None is closed once it is in use. */
#include "base/optional.h"

#include "base/binding.h"
#include "base/error.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char hidden[32];

void perix_optional_hide(const char *name) {
  pthread_mutex_lock(&lock);
  snprintf(hidden, sizeof hidden, "%s", name);
  pthread_mutex_unlock(&lock);
}

static void *open_file(const optional_library *self, const char *folder, const char *file) {
  const int mode = RTLD_LAZY | (self->global ? RTLD_GLOBAL : RTLD_LOCAL);
  /* Another library's copy is shared rather than loaded a second time. */
  void *handle = dlopen(file, mode | RTLD_NOLOAD);
  char path[PATH_MAX];
  if (!handle && folder && snprintf(path, sizeof path, "%s/%s", folder, file) < PATH_MAX) handle = dlopen(path, mode);
  return handle ? handle : dlopen(file, mode);
}

static peri_status load(optional_library *self, const char *folder) {
  char problem[256] = "it is hidden";
  for (int i = 0; i < OPTIONAL_MOST_FILES && self->files[i] && strcmp(self->name, hidden) != 0; i++) {
    void *handle = open_file(self, folder, self->files[i]);
    const char *lacking = handle ? symbols_bind(handle, self->slots, self->slot_count) : NULL;
    if (handle && !lacking) {
      self->handle = handle;
      return PERI_OK;
    }
    if (lacking)
      snprintf(problem, sizeof problem, "%s lacks %s", self->files[i], lacking);
    else if (i == 0)
      snprintf(problem, sizeof problem, "%s", dlerror());
  }
  return FAIL(PERI_UNAVAILABLE, "this needs %s, which cannot be loaded (%s); install %s", self->name, problem,
              self->package);
}

peri_status optional_load(optional_library *self, const char *folder) {
  if (self->handle) return PERI_OK;
  pthread_mutex_lock(&lock);
  const peri_status status = self->handle ? PERI_OK : load(self, folder);
  pthread_mutex_unlock(&lock);
  return status;
}
