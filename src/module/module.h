/* A user's module: its source, the binaries built from it, and where they are loaded.
 *
 * A template instance that is requested after the first build needs a translation unit of its own, whose binary is
 * linked to the variables that are loaded already. Linking costs time and is not always possible. So if the module has
 * variables, the new unit includes all the earlier kernels too, and a device that has loaded nothing yet needs only
 * it. */
#ifndef PERI_MODULE_MODULE_H
#define PERI_MODULE_MODULE_H

#include "device/device.h"
#include "jit/compile.h"
#include "module/launch_config.h"
#include "module/reflect/signature.h"

/* A translation unit, compiled for one target. */
typedef struct unit_build {
  const backend *compiler;
  char *target;
  artifact artifact;
  struct unit_build *next;
} unit_build;

/* The module's source, together with a list of the names to instantiate and export. */
typedef struct translation_unit {
  strbuf requested_names; /* In build.h's format, each followed by a NUL. */
  unit_build *builds;     /* The first is the one whose signature the user has seen. */
  bool linkable;          /* Whether it may have to be linked to the variables of an older unit. */
  struct translation_unit *older;
} translation_unit;

/* A kernel as it is loaded on one device. A reset of the device makes `device` stale. */
typedef struct loaded_kernel {
  device *device;
  struct loaded_module *loaded_module;
  backend_function *function;
  backend_function *cooperative; /* Or NULL, until a launch needs it. */
  function_info info;
  launch_config_memo last;
} loaded_kernel;

struct perix_kernel {
  const char *name; /* Interned. */
  loaded_kernel per_device[MAX_DEVICES];
  perix_kernel *next;
};

typedef struct user_module {
  strbuf source;
  strbuf file_name;
  strbuf options;
  strbuf image; /* Empty unless the module is precompiled. */
  bool is_translated;
  const backend *fixed_backend;
  strbuf fixed_target;
  translation_unit *units;
  translation_unit *stateful; /* The newest unit that has variables that are not const. */
  perix_kernel *kernels;
  struct loaded_module *loaded_modules[MAX_DEVICES];
} user_module;

/* Fails if the module has been released. */
peri_status module_check(const perix_module *module);

static inline slice build_signature(const unit_build *build) {
  const strbuf *signature = &build->artifact.parts[ARTIFACT_SIGNATURE];
  return (slice){signature->data, signature->length};
}

/* Finds the name in a unit that is loaded on the device, or else builds and loads the newest unit that has it. */
peri_status module_load(user_module *self, device *on, perix_signature_kind kind, const char *name,
                        signature_entry *found, backend_module **loaded);
/* Loads the kernel on the device, and fills in its entry of `per_device`. */
peri_status module_load_kernel(user_module *self, perix_kernel *kernel, device *on);

#endif
