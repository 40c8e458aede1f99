/* The messages of the places where code that was translated from Lua can fail. Its source names each by a hash of the
 * text, which is the same in every process, as the kernel cache needs. */
#include "base/error.h"
#include "base/hashmap.h"
#include "base/runtime.h"
#include "base/strbuf.h"
#include "device/binding.h"
#include "device/kernel_error.h"

#include <string.h>

static hashmap messages;

static peri_status define(const char *message, int64_t *out) {
  const char *kept = intern(message);
  if (!kept) return PERI_OUT_OF_MEMORY;
  *out = (int64_t)(hash_bytes(message, strlen(message)) >> 1U);
  return hashmap_put(&messages, out, sizeof *out, (void *)kept);
}

peri_status perix_site_define(const char *message, int64_t *out) { return LOCKED(define(message, out)); }

peri_status lua_site_error(const char *operation, const int64_t details[KERNEL_ERROR_DETAILS]) {
  (void)operation;
  strbuf text = {0};
  for (const char *at = hashmap_get(&messages, details, sizeof *details); at && *at; at++) {
    if (*at != 1 && *at != 2) {
      strbuf_append(&text, at, 1);
      continue;
    }
    double number = 0;
    memcpy(&number, &details[(int)*at], sizeof number);
    strbuf_printf(&text, "%s", format_number(number).chars);
  }
  const peri_status status = FAIL(PERI_INVALID, "%s", text.data ? text.data : "a kernel has failed");
  strbuf_free(&text);
  return status;
}
