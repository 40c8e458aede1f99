/* One thread polls the watched events, and signals each one's eventfd. It lasts only while some are pending.
 *
 * A host function in the stream would need no polling, but CUDA does not call one after a fault, so the event loop
 * would wait for ever. It would also hold up the stream's later work. The thread polls under the runtime lock, so no
 * watch is closed and no device is reset in the middle of a round. */
#include "exec/event_watch.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "base/thread_pool.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

/* Each sleep is a share of the time since a watch last began or ended, so short work is noticed soon. */
static const double SLEEP_SHARE = 1.0 / 16;
static const double SHORTEST_SLEEP_SECONDS = 2e-5;
static const double LONGEST_SLEEP_SECONDS = 5e-4;

struct event_watch {
  timeline_point at;
  backend_event *event;
  int descriptor;
  bool is_pending;
  TAILQ_ENTRY(event_watch) link;
};

static TAILQ_HEAD(, event_watch) pending = TAILQ_HEAD_INITIALIZER(pending);
static bool has_thread;
static double changed_at;
static atomic_bool exiting;

/* A failure is left for the caller's own next query to report. */
static bool is_settled(const event_watch *self) {
  const device *on = self->at.stream->device;
  bool done = false;
  return on->failure || on->backend->event_wait(self->event, 0, &done) != PERI_OK || done;
}

static void signal_settled(void) {
  const timeline_point *unreached = NULL; /* Later points of its stream need no query. */
  for (event_watch *watch = TAILQ_FIRST(&pending), *next = NULL; watch; watch = next) {
    next = TAILQ_NEXT(watch, link);
    if (unreached && watch->at.stream == unreached->stream && watch->at.number > unreached->number) continue;
    if (!is_settled(watch)) {
      unreached = &watch->at;
      continue;
    }
    TAILQ_REMOVE(&pending, watch, link);
    watch->is_pending = false;
    (void)eventfd_write(watch->descriptor, 1);
    changed_at = perix_now();
  }
}

static void *poll_pending(void *unused) {
  runtime_relock();
  while (!exiting) {
    signal_settled();
    if (TAILQ_EMPTY(&pending)) break;
    const double seconds = (perix_now() - changed_at) * SLEEP_SHARE;
    const double bounded = fmin(fmax(seconds, SHORTEST_SLEEP_SECONDS), LONGEST_SLEEP_SECONDS);
    runtime_unlock();
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * bounded)}, NULL);
    runtime_relock();
  }
  has_thread = false;
  runtime_unlock();
  return unused;
}

/* The thread must stop calling the driver before that shuts down. */
static void note_exit(void) { exiting = true; }

static peri_status start_thread(void) {
  static bool watches_exit;
  if (!watches_exit) watches_exit = atexit(note_exit) == 0;
  const int problem = thread_start(poll_pending);
  if (problem) return FAIL(PERI_UNAVAILABLE, "cannot start a thread to watch the event: %s", strerror(problem));
  has_thread = true;
  return PERI_OK;
}

peri_status event_watch_open(timeline_point at, backend_event *event, event_watch **out) {
  event_watch *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  *self = (event_watch){.at = at, .event = event};
  const bool settled = is_settled(self);
  peri_status status = settled || has_thread ? PERI_OK : start_thread();
  if (!status) self->descriptor = eventfd(settled, EFD_CLOEXEC | EFD_NONBLOCK);
  if (self->descriptor < 0)
    status = FAIL(PERI_OUT_OF_MEMORY, "cannot make a descriptor: %s; e:free() closes an event's", strerror(errno));
  if (status) {
    heap_free(self);
    return status;
  }
  self->is_pending = !settled;
  if (self->is_pending) TAILQ_INSERT_TAIL(&pending, self, link);
  changed_at = perix_now();
  *out = self;
  return PERI_OK;
}

int event_watch_descriptor(const event_watch *self) { return self->descriptor; }

void event_watch_close(event_watch *self) {
  if (self->is_pending) TAILQ_REMOVE(&pending, self, link);
  close(self->descriptor);
  heap_free(self);
}
