/* Finds a module's kernels in the loaded code, and checks them against their signatures. */
#include "base/error.h"
#include "base/hashmap.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "device/stream.h"
#include "module/build.h"
#include "module/module.h"

#include <inttypes.h>

static peri_status check_parameters(const backend *of, backend_function *function, const signature_entry *declared) {
  const int count = signature_size_count(declared);
  for (int i = 0; i <= count; i++) {
    size_t actual = 0;
    const peri_status status = of->function_parameter(function, i, &actual);
    if (status != PERI_OK) return status == PERI_UNAVAILABLE ? PERI_OK : status;
    if (i == count && actual)
      return FAIL(PERI_INVALID, "the signature has %d parameters but the code takes more", count);
    if (i < count && !actual)
      return FAIL(PERI_INVALID, "the signature has %d parameters but the code takes %d", count, i);
    if (i < count && (int64_t)actual != signature_size(declared, i))
      return FAIL(PERI_INVALID, "parameter %d has %" PRId64 " bytes in the signature but %zu in the code", i + 1,
                  signature_size(declared, i), actual);
  }
  return PERI_OK;
}

peri_status module_load_kernel(user_module *self, perix_kernel *kernel, device *on) {
  signature_entry declared;
  backend_module *loaded = NULL;
  TRY(module_load(self, on, PERIX_KERNEL, self->is_translated ? TRANSLATED_KERNEL : kernel->name, &declared, &loaded));
  loaded_kernel made = {.device = on, .loaded_module = self->loaded_modules[on->id]};
  peri_status status = on->backend->module_function(loaded, declared.symbol, &made.function, &made.info);
  /* A precompiled kernel may be extern "C" without its signature saying so, in which case its symbol is its name. */
  if (status != PERI_OK && self->image.length)
    status = on->backend->module_function(loaded, declared.name, &made.function, &made.info);
  TRY(device_report(on, status));
  if (!self->is_translated) TRY(check_parameters(on->backend, made.function, &declared));
  kernel->per_device[on->id] = made;
  return PERI_OK;
}

static peri_status make_kernel(const perix_module *module, const char *name, perix_kernel **out) {
  TRY(module_check(module));
  user_module *self = module->state;
  perix_kernel made = {.name = intern(name), .next = self->kernels};
  if (!made.name) return PERI_OUT_OF_MEMORY;
  /* A signature that was written by hand is checked at once. */
  if (self->image.length && !self->fixed_backend) {
    device *on = NULL;
    TRY(device_get(PERI_CURRENT_DEVICE, &on));
    TRY(module_load_kernel(self, &made, on));
  }
  perix_kernel *kept = heap_copy(&made, sizeof made);
  if (!kept) return PERI_OUT_OF_MEMORY;
  *out = self->kernels = kept;
  return PERI_OK;
}

peri_status perix_module_kernel(const perix_module *module, const char *name, perix_kernel **out) {
  return LOCKED(make_kernel(module, name, out));
}
