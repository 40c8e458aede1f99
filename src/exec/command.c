/* Submits commands. This is the one path by which launches, copies, fills and library calls reach a stream or a
 * graph. */
#include "exec/command.h"

#include "base/error.h"
#include "base/runtime.h"
#include "exec/capture.h"
#include "exec/timing.h"
#include "memory/host_registry.h"

_Thread_local strbuf *command_journal;

static peri_status issue_copy(const command *self, peri_stream *stream, backend_stream *handle) {
  const backend *table = stream->device->backend;
  char *target = self->copy.target;
  const char *source = self->copy.source;
  for (size_t at = 0, run = 0; at < self->copy.bytes; at += run) {
    run = host_registry_run(table, source + at, host_registry_run(table, target + at, self->copy.bytes - at));
    const peri_status status = table->copy(handle, target + at, source + at, run);
    if (!status) continue;
    /* Hazard tracking will not learn of the pieces that were queued, so wait for them here. */
    if (at > 0) (void)timeline_wait_fully(stream_advance(stream, NULL));
    return status;
  }
  return PERI_OK;
}

peri_status command_issue(const command *self, peri_stream *stream, backend_stream *handle) {
  const backend *table = stream->device->backend;
  peri_status status = PERI_OK;
  if (self->kind == COMMAND_LAUNCH)
    status = table->launch(handle, self->launch.function, self->launch.shape, self->launch.arguments);
  else if (self->kind == COMMAND_COPY)
    status = issue_copy(self, stream, handle);
  else if (self->kind == COMMAND_CALL)
    status = self->call.issue(handle, self->call.request);
  else
    status = table->fill(handle, self->fill.target, self->fill.pattern, self->fill.width, self->fill.count);
  return status ? device_report(stream->device, status) : PERI_OK;
}

void command_describe(strbuf *out, const command *self, const char *site) {
  const launch_shape *shape = self->launch.shape;
  strbuf_printf(out, "// kernel %s: %.0f blocks of %u threads\n", self->name,
                (double)shape->grid[0] * shape->grid[1] * shape->grid[2],
                shape->block[0] * shape->block[1] * shape->block[2]);
  if (site) strbuf_printf(out, "// The graph needs it at %s.\n", site);
  if (self->reason) strbuf_printf(out, "// It ends here because %s.\n", self->reason);
  strbuf_printf(out, "%s\n", self->source ? self->source : "");
}

peri_status command_submit(const command *self, peri_stream *stream, const access_span *spans, int count) {
  if (recorder_current()) return recorder_add(self, stream, spans, count);
  TRY(access_order(stream, spans, count));
  TRY(TIMED(timing_begin_command(self, stream, spans, count), command_issue(self, stream, stream->handle)));
  if (self->kind == COMMAND_LAUNCH && command_journal) command_describe(command_journal, self, NULL);
  if (self->kind == COMMAND_LAUNCH) counters.launches++;
  return access_commit(stream, self->name, spans, count);
}

peri_status command_submit_call(const command *call, device *on, backend_workspace *work, access_span *spans,
                                int count) {
  peri_storage *workspace = NULL;
  if (work->bytes) {
    TRY(storage_create(on, PERI_MEMORY_DEVICE, work->bytes, &workspace));
    work->data = workspace->data;
    spans[count++] = (access_span){workspace, 0, work->bytes, true};
  }
  const peri_status status = command_submit(call, stream_current(on), spans, count);
  storage_release(workspace);
  return status;
}
