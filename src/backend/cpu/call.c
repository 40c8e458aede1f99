/* Queues a call of a host library, such as BLAS, in its turn among a stream's kernels and copies. */
#include "backend/cpu/machine.h"
#include "backend/cpu/stream.h"
#include "base/heap.h"

#include <stddef.h>
#include <string.h>

enum { EXIT_POLL_NANOSECONDS = 1000 * 1000 };

static atomic_int under_way;
static atomic_bool stopped;

typedef struct queued_call {
  cpu_task task;
  void (*call)(const void *request);
  max_align_t request[];
} queued_call;

static void make_call(runner *on, void *task) {
  (void)on;
  const queued_call *self = task;
  self->call(self->request);
}

static void run_call(cpu_task *task, runner *on, backend_device *device) {
  /* In this order, either cpu_calls_stop sees this call or this call sees that it has run. */
  under_way++;
  const bool refused = stopped;
  if (!refused) runner_finish(on, device, make_call, task);
  under_way--;
  /* A later exit handler must not take the call for done. */
  if (refused) cpu_device_fail(device, "the process is exiting");
}

void cpu_calls_stop(void) {
  stopped = true;
  while (under_way) machine_sleep(EXIT_POLL_NANOSECONDS);
}

peri_status cpu_stream_call(backend_stream *stream, void (*call)(const void *request), const void *request,
                            size_t bytes) {
  queued_call *self = heap_alloc(sizeof *self + bytes);
  if (!self) return PERI_OUT_OF_MEMORY;
  self->task.run = run_call;
  self->call = call;
  memcpy(self->request, request, bytes);
  return cpu_stream_push(stream, &self->task);
}
