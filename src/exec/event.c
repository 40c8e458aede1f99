/* Events, and the calls by which users wait for a stream or query it. */
#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "device/kernel_error.h"
#include "exec/binding.h"
#include "exec/capture.h"
#include "exec/event_watch.h"

struct perix_event {
  timeline_point at;
  backend_event *handle;
  event_watch *watch; /* NULL until its descriptor is asked for. */
};

static void destroy(perix_event *self) {
  const device *on = self->at.stream->device;
  if (self->watch) event_watch_close(self->watch);
  if (self->handle && on->handle) on->backend->event_destroy(self->handle);
  heap_free(self);
}

static peri_status record(peri_stream *stream, perix_event **out) {
  device *on = stream->device;
  TRY(device_check(on));
  TRY(recorder_refuse("make an event"));
  TRY(stream_launch_held());
  perix_event *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  self->at = stream_end(stream);
  peri_status status = on->backend->event_create(on->handle, true, &self->handle);
  if (!status) status = on->backend->event_record(self->handle, stream->handle);
  if (status) {
    destroy(self);
    (void)device_report(on, status);
    return status;
  }
  *out = self;
  return PERI_OK;
}

peri_status perix_event_record(perix_event **out, peri_stream *stream) { return LOCKED(record(stream, out)); }

/* Returns the status of a wait that the user asked for, or else any kernel error. */
static peri_status or_kernel_error(peri_status waited) { return waited ? waited : kernel_error_check(); }

peri_status perix_event_sync(perix_event *event) {
  return LOCKED(or_kernel_error(timeline_wait_event(event->at, event->handle)));
}

static peri_status query(const perix_event *self, bool *out) {
  device *on = self->at.stream->device;
  TRY(device_check(on));
  return device_report(on, on->backend->event_wait(self->handle, 0, out));
}

peri_status perix_event_done(perix_event *event, bool *out) { return LOCKED(query(event, out)); }

static peri_status describe(perix_event *self, int32_t *out) {
  if (!self->watch) TRY(event_watch_open(self->at, self->handle, &self->watch));
  *out = event_watch_descriptor(self->watch);
  return PERI_OK;
}

peri_status perix_event_descriptor(perix_event *event, int32_t *out) { return LOCKED(describe(event, out)); }

static peri_status measure(const perix_event *start, const perix_event *end, double *out) {
  device *on = start->at.stream->device;
  if (on->id != end->at.stream->device->id)
    return FAIL(PERI_INVALID, "the events are on %s and %s, which have no common clock", on->name,
                end->at.stream->device->name);
  TRY(timeline_wait_event(start->at, start->handle));
  TRY(timeline_wait_event(end->at, end->handle));
  return device_report(on, on->backend->event_seconds(start->handle, end->handle, out));
}

peri_status perix_event_seconds(perix_event *start, perix_event *end, double *out) {
  return LOCKED(or_kernel_error(measure(start, end, out)));
}

static peri_status follow(peri_stream *stream, const perix_event *event) {
  device *on = stream->device;
  TRY(device_check(on));
  TRY(device_check(event->at.stream->device));
  TRY(stream_launch_held());
  if (on->backend != event->at.stream->device->backend) return timeline_wait_event(event->at, event->handle);
  TRY(device_report(on, on->backend->stream_follow(stream->handle, event->handle)));
  stream_advance(stream, NULL);
  return PERI_OK;
}

peri_status perix_event_precede(perix_event *event, peri_stream *stream) { return LOCKED(follow(stream, event)); }

void perix_event_release(perix_event *event) {
  if (!event || !runtime_enter()) return;
  destroy(event);
  runtime_unlock();
}

/* Other libraries' work on a shared stream has no sequence numbers, so that wait needs an event. */
static peri_status sync_stream(peri_stream *stream) {
  TRY(stream_check(stream));
  TRY(stream_launch_held());
  if (!stream->shared) return timeline_wait(stream_end(stream));
  perix_event *end = NULL;
  TRY(record(stream, &end));
  const peri_status status = timeline_wait_event(end->at, end->handle);
  destroy(end);
  return status;
}

peri_status peri_stream_sync(peri_stream *stream) { return LOCKED(or_kernel_error(sync_stream(stream))); }

static peri_status query_stream(peri_stream *stream, bool *out) {
  device *on = stream->device;
  TRY(device_check(on));
  TRY(stream_launch_held());
  return device_report(on, on->backend->stream_wait(stream->handle, 0, out));
}

peri_status perix_stream_done(peri_stream *stream, bool *out) { return LOCKED(query_stream(stream, out)); }
