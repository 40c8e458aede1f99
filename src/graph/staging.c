/* Stages small ports through the arena, so that a library's call on them can stay in a native graph.
 *
 * Such a call cannot be given new addresses there, and queueing it by itself costs the host about five times what a
 * copy does. So a result that it uses, or an input that has been seen to move, gets a fixed place and is copied. */
#include "base/arithmetic.h"
#include "graph/graph.h"

/* For all of a graph's ports. Past this, the copies would take the device as long as the calls take the host. */
enum { MAX_STAGED_BYTES = 8 << 20 };

/* A user's kernel is not pure, and might keep the address that it is given. */
static bool gains_by_staging(const perix_graph *self, const port *own) {
  bool is_called = false;
  for (const graph_step *step = self->steps; step < self->steps + self->step_count; step++)
    for (const recorded_use *use = step->recorded->uses; use < step->recorded->uses + step->recorded->use_count;
         use++) {
      if (use->buffer != own->buffer) continue;
      if (!step->recorded->command.pure) return false;
      is_called |= step->recorded->command.kind == COMMAND_CALL;
    }
  return is_called;
}

static bool can_stage(const perix_graph *self, const port *own) {
  return own->buffer != NO_BUFFER && own->successor == NO_PORT && !own->written && own->kind == PERI_MEMORY_DEVICE &&
         own->device == self->recording.device && self->staged_bytes + own->bytes <= MAX_STAGED_BYTES &&
         gains_by_staging(self, own);
}

static bool has_moved(port *self) {
  const char *before = self->last_seen;
  self->last_seen = self->storage->data + self->begin;
  return before && before != self->last_seen;
}

void graph_stage_ports(perix_graph *self) {
  if (!self->has_calls || !self->recording.device->backend->graph_begin) return;
  for (port *each = graph_ports(self); each < graph_ports(self) + graph_port_count(self); each++) {
    if (each->is_judged || (each->is_parameter && !has_moved(each))) continue;
    each->is_judged = true;
    each->is_staged = can_stage(self, each);
    if (!each->is_staged) continue;
    self->offsets[each->buffer] = self->arena_bytes + each->skew;
    self->arena_bytes += round_up(each->skew + each->bytes, ARENA_ALIGNMENT);
    self->staged_bytes += each->bytes;
    self->arena_data = NULL;
  }
}

peri_status graph_copy_staged(const perix_graph *self, bool inwards, peri_stream *stream) {
  for (const port *each = graph_ports(self); each < graph_ports(self) + graph_port_count(self); each++) {
    if (!each->is_staged || each->is_parameter != inwards) continue;
    char *own = each->storage->data + each->begin, *staged = self->arena_data + self->offsets[each->buffer];
    const recorded copy = {
        .command = {COMMAND_COPY, .copy = {inwards ? staged : own, inwards ? own : staged, (size_t)each->bytes}},
        .bytes = 2 * (double)each->bytes};
    TRY(graph_issue(&copy, stream));
  }
  return PERI_OK;
}
