/* The runtime lock, the fork guard, the counters and the settings. */
#include "base/runtime.h"

#include "base/embedded.h"
#include "base/error.h"
#include "base/strbuf.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

perix_counters counters;
runtime_settings settings;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t compile_ended = PTHREAD_COND_INITIALIZER;
static int compiles_under_way;
static bool forked;
static _Thread_local bool *fault_told;

bool runtime_enter(void) {
  if (forked) {
    error_set("this process was forked after Perigee first used a device, and devices do not survive a fork; "
              "fork before the first use, or start a new program");
    return false;
  }
  runtime_relock();
  return true;
}

peri_status runtime_leave(peri_status status) {
  if (status == PERI_FAULT && fault_told) *fault_told = true;
  runtime_unlock();
  return status;
}

void runtime_unlock(void) { pthread_mutex_unlock(&lock); }
void runtime_relock(void) { pthread_mutex_lock(&lock); }

void runtime_begin_compile(void) {
  compiles_under_way++;
  runtime_unlock();
}

void runtime_end_compile(void) {
  runtime_relock();
  if (--compiles_under_way == 0) pthread_cond_broadcast(&compile_ended);
}

void runtime_await_compiles(void) {
  while (compiles_under_way > 0) pthread_cond_wait(&compile_ended, &lock);
}

void runtime_note_fault(bool *told) { fault_told = told; }

static void mark_forked(void) { forked = true; }

void runtime_forbid_fork(void) {
  static bool installed;
  if (!installed) installed = pthread_atfork(NULL, NULL, mark_forked) == 0;
}

static peri_status read_switch(const char *name, bool fallback, bool *out) {
  const char *value = getenv(name);
  *out = fallback;
  if (!value || !*value) return PERI_OK;
  if (strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
    return FAIL(PERI_INVALID, "%s must be 0 or 1, got '%s'", name, value);
  *out = *value == '1';
  return PERI_OK;
}

static peri_status read_size(const char *name, int64_t *out) {
  static const char units[] = "KMGT";
  const char *value = getenv(name);
  *out = 0;
  if (!value || !*value) return PERI_OK;
  char *rest = NULL;
  double bytes = strtod_l(value, &rest, plain_locale());
  const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
  if (unit) {
    bytes *= (double)(1ULL << (10U * (unsigned)(unit - units + 1)));
    rest += rest[1] == 'i' ? 2 : 1;
  }
  if (*rest == 'B') rest++;
  if (*rest || !(bytes >= 1 && bytes < 0x1p62))
    return FAIL(PERI_INVALID, "%s must be a size such as 512M or 2G, got '%s'", name, value);
  *out = (int64_t)bytes;
  return PERI_OK;
}

peri_status settings_load(void) {
  static bool loaded;
  if (loaded) return PERI_OK;
  TRY(read_switch("PERIGEE_DEBUG", false, &settings.debug));
  TRY(read_switch("PERIGEE_FUSE", true, &settings.fuse));
  TRY(read_size("PERIGEE_MEMORY_LIMIT", &settings.memory_limit));
  TRY(read_size("PERIGEE_CACHE_LIMIT", &settings.cache_limit));
  loaded = true;
  return PERI_OK;
}

const char *peri_version(void) { return PERI_VERSION; }

/* The one function that Lua declares for itself: it gives the declarations of all the others. */
__attribute__((visibility("default"))) const char *perix_cdef(void) { return embedded_cdef; }

const perix_counters *perix_counters_get(void) { return &counters; }

double perix_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
