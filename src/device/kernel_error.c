/* Allocates the error records that kernels write to, and turns a filled record into a status and a message. */
#include "device/kernel_error.h"

#include "base/error.h"
#include "base/runtime.h"
#include "device/capture_state.h"
#include "device/stream.h"

#include <pthread.h>
#include <string.h>

enum { SLOTS_PER_PAGE = 80 };

/* A slot is never reused, because the kernels and graphs of a thread that has ended may still write to it. */
typedef struct slot {
  kernel_error_record record;
  struct slot *next_orphan;
} slot;

typedef struct page {
  struct page *next;
  int used;
  slot slots[SLOTS_PER_PAGE];
} page;

static page *pages[MAX_DEVICES];
/* The slots of threads that have ended. Every thread checks them, until the device has been seen idle. */
static slot *orphans[MAX_DEVICES];
static uint32_t orphan_ids; /* A bit for each list that is not empty. */

static _Thread_local struct {
  uint32_t ids; /* A bit for each entry in use. */
  bool armed;
  bool recorded; /* A graph holds one of its records, and may be replayed at any time. */
  device *devices[MAX_DEVICES];
  slot *slots[MAX_DEVICES];
} this_thread;

static void leave_orphans(void *unused) {
  (void)unused;
  if (!kernel_error_possible() || !runtime_enter()) return;
  for (uint32_t ids = this_thread.ids; ids; ids &= ids - 1) {
    const int id = __builtin_ctz(ids);
    if (this_thread.devices[id]->failure) continue;
    this_thread.slots[id]->next_orphan = orphans[id];
    orphans[id] = this_thread.slots[id];
    orphan_ids |= 1U << (unsigned)id;
  }
  this_thread.ids = 0;
  runtime_unlock();
}

static void forget_orphans(peri_device id) {
  orphans[id] = NULL;
  orphan_ids &= ~(1U << (unsigned)id);
}

static peri_status watch_thread_end(void) {
  static pthread_key_t key;
  static bool has_key;
  has_key = has_key || pthread_key_create(&key, leave_orphans) == 0;
  if (has_key && pthread_setspecific(key, &this_thread) == 0) return PERI_OK;
  return FAIL(PERI_OUT_OF_MEMORY, "out of memory: the thread has no room for a thread-specific key");
}

static peri_status add_page(device *on) {
  void *fresh = NULL;
  TRY(device_report(on, on->backend->memory_alloc(on->handle, PERI_MEMORY_HOST, sizeof(page), &fresh)));
  *(page *)fresh = (page){.next = pages[on->id]};
  pages[on->id] = fresh;
  return PERI_OK;
}

peri_status kernel_error_prepare(device *on, kernel_error_formatter *cause, const char *operation,
                                 kernel_error_sink *out) {
  TRY(device_check(on));
  if (this_thread.devices[on->id] != on) {
    TRY(watch_thread_end());
    if (!pages[on->id] || pages[on->id]->used == SLOTS_PER_PAGE) TRY(add_page(on));
    this_thread.ids |= 1U << (unsigned)on->id;
    this_thread.devices[on->id] = on;
    this_thread.slots[on->id] = &pages[on->id]->slots[pages[on->id]->used++];
  }
  this_thread.armed = true;
  this_thread.recorded |= recorder_current() != NULL;
  if (recorder_current()) thread_recorder->reports = true;
  *out = (kernel_error_sink){&this_thread.slots[on->id]->record, cause, operation};
  return PERI_OK;
}

bool kernel_error_possible(void) { return this_thread.armed || this_thread.recorded; }

static bool is_raised(const slot *self) { return __atomic_load_n(&self->record.cause, __ATOMIC_RELAXED); }

peri_status kernel_error_format(const kernel_error_record *self) {
  return (self->operation ? self->cause : lua_site_error)(self->operation, self->details);
}

static peri_status raise_error(device *on, slot *self) {
  /* The kernel may still be running, and would report again. */
  TRY(device_wait(on));
  const kernel_error_record seen = self->record;
  memset(&self->record, 0, sizeof self->record);
  /* Another thread may have raised an orphan's error during the wait. */
  return seen.cause ? kernel_error_format(&seen) : PERI_OK;
}

static peri_status check_orphans(device *on) {
  if (on->failure) return PERI_OK;
  const bool idle = device_poll(on);
  for (slot *each = orphans[on->id]; each; each = each->next_orphan)
    if (is_raised(each)) return raise_error(on, each);
  if (idle) forget_orphans(on->id);
  return PERI_OK;
}

peri_status kernel_error_check(void) {
  for (uint32_t ids = this_thread.ids; ids; ids &= ids - 1) {
    const int id = __builtin_ctz(ids);
    if (!this_thread.devices[id]->failure && is_raised(this_thread.slots[id]))
      return raise_error(this_thread.devices[id], this_thread.slots[id]);
  }
  for (uint32_t ids = orphan_ids; ids; ids &= ids - 1)
    if (device_if_open(__builtin_ctz(ids))) TRY(check_orphans(device_if_open(__builtin_ctz(ids))));
  return PERI_OK;
}

static slot *find_raised(const device *on) {
  for (page *each = pages[on->id]; each; each = each->next)
    for (int i = 0; i < each->used; i++)
      if (is_raised(&each->slots[i])) return &each->slots[i];
  return NULL;
}

peri_status kernel_error_check_all_threads(device *on) {
  slot *raised = find_raised(on);
  return raised ? raise_error(on, raised) : PERI_OK;
}

void kernel_error_synced(void) { this_thread.armed = false; }

kernel_error_record kernel_error_close(device *on) {
  const slot *raised = find_raised(on);
  const kernel_error_record unseen = raised ? raised->record : (kernel_error_record){0};
  forget_orphans(on->id);
  while (pages[on->id]) {
    page *first = pages[on->id];
    pages[on->id] = first->next;
    on->backend->memory_free(on->handle, PERI_MEMORY_HOST, first, sizeof *first);
  }
  return unseen;
}
