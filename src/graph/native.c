/* Queues a graph's steps: in native graphs (CUDA graphs) where the back end has them, and otherwise one by one.
 *
 * A kernel's arguments can be changed in a native graph, but those of a library's call or a copy cannot. So such a step
 * is left out once it has been seen to change, and the steps on each side of it become graphs of their own. */
#include "base/error.h"
#include "exec/timing.h"
#include "graph/graph.h"

enum {
  MIN_NATIVE_STEPS = 3, /* Fewer are launched sooner by themselves, unless one is a library's call. */
  PLAIN_REPLAYS = 2     /* Building a native graph pays only for a trace that goes on being used. */
};

static peri_status issue_timed(const recorded *self, peri_stream *stream) {
  static const char *const kinds[] = {
      [COMMAND_LAUNCH] = "kernel", [COMMAND_COPY] = "copy", [COMMAND_FILL] = "fill", [COMMAND_CALL] = "call"};
  const char *kind = kinds[self->command.kind];
  timer *clock = timing_current();
  const char *const *site = clock->site;
  if (*site && self->site) clock->site = &self->site;
  timing_begin(kind, self->command.name ? self->command.name : kind, stream, self->bytes);
  clock->site = site;
  return timing_end(command_issue(&self->command, stream, stream->handle));
}

peri_status graph_issue(const recorded *self, peri_stream *stream) {
  return timing_current() ? issue_timed(self, stream) : command_issue(&self->command, stream, stream->handle);
}

void graph_drop_native(perix_graph *self) {
  for (graph_step *step = self->steps; step && step < self->steps + self->step_count; step++) {
    if (step->native && self->recording.device->handle) self->recording.device->backend->graph_destroy(step->native);
    step->native = NULL;
  }
  self->has_native = false;
}

static peri_status capture(device *on, graph_step *first, int length) {
  backend_stream *stream = NULL;
  TRY(device_report(on, on->backend->graph_begin(on->handle, &stream)));
  peri_status status = PERI_OK;
  for (graph_step *step = first; step < first + length && !status; step++) {
    status = command_issue(&step->recorded->command, on->default_stream, stream);
    if (!status && step->recorded->command.kind == COMMAND_LAUNCH)
      status = device_report(on, on->backend->graph_last_node(stream, &step->node));
    step->changed = false;
  }
  first->length = length;
  const peri_status ended = on->backend->graph_end(stream, status ? NULL : &first->native);
  return status ? status : device_report(on, ended);
}

static peri_status make_native(perix_graph *self) {
  for (graph_step *step = self->steps; step < self->steps + self->step_count; step++) {
    if (!step->changed || step->loose || step->recorded->command.kind == COMMAND_LAUNCH) continue;
    step->loose = true;
    if (self->has_native) graph_drop_native(self);
  }
  if (self->has_native) return PERI_OK;
  graph_drop_native(self);
  for (int first = 0, end = 0; first < self->step_count; first = ++end) {
    bool has_call = false;
    for (; end < self->step_count && !self->steps[end].loose; end++)
      has_call |= self->steps[end].recorded->command.kind == COMMAND_CALL;
    if (has_call || end - first >= MIN_NATIVE_STEPS)
      TRY(capture(self->recording.device, &self->steps[first], end - first));
  }
  self->has_native = true;
  return PERI_OK;
}

static peri_status launch_native(graph_step *first, peri_stream *stream) {
  device *on = stream->device;
  for (graph_step *step = first; step < first + first->length; step++) {
    const command *own = &step->recorded->command;
    if (step->changed)
      TRY(device_report(on, on->backend->graph_update(first->native, step->node, own->launch.function,
                                                      own->launch.shape, own->launch.arguments)));
    step->changed = false;
  }
  return device_report(on, on->backend->graph_launch(first->native, stream->handle));
}

static void describe(const perix_graph *self) {
  for (const graph_step *step = self->steps; step < self->steps + self->step_count; step++)
    if (step->recorded->command.kind == COMMAND_LAUNCH)
      command_describe(command_journal, &step->recorded->command, step->recorded->site);
}

/* A move of the arena changes every step, which says nothing about later replays. */
static void start_afresh(perix_graph *self) {
  graph_drop_native(self);
  for (graph_step *step = self->steps; step < self->steps + self->step_count; step++)
    step->changed = step->loose = false;
  self->is_settled = true;
}

peri_status graph_queue(perix_graph *self, peri_stream *stream) {
  const bool is_early = !self->is_settled || self->replays < PLAIN_REPLAYS;
  const bool native = stream->device->backend->graph_begin && !is_early && !timing_current();
  if (is_early) start_afresh(self);
  if (native) TRY(make_native(self));
  peri_status status = self->staged_bytes ? graph_copy_staged(self, true, stream) : PERI_OK;
  for (graph_step *step = self->steps; step < self->steps + self->step_count && !status;) {
    status = native && step->native ? launch_native(step, stream) : graph_issue(step->recorded, stream);
    step += native && step->native ? step->length : 1;
  }
  if (!status && self->staged_bytes) status = graph_copy_staged(self, false, stream);
  if (!status && command_journal) describe(self);
  if (!status) return PERI_OK;
  /* A part may have been queued, so the status must not be one that makes the caller try again. */
  (void)timeline_wait_fully(stream_advance(stream, "graph"));
  if (stream->device->failure) return device_check(stream->device);
  return FAIL(PERI_DEVICE_ERROR, "%s; a part of the graph may have run", peri_last_error());
}
