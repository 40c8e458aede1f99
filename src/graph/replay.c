/* Replays a graph: gives its buffers real memory, patches its commands, queues them, and makes its outputs. */
#include "base/runtime.h"
#include "exec/memcpy.h"
#include "graph/graph.h"
#include "ir/traced_word.h"
#include "schedule/rename.h"

#include <string.h>

/* A result that has been coalesced names its parameter as its successor. */
static bool is_allocated(const port *self) { return !self->is_parameter && self->successor == NO_PORT; }

static access_span span_of(const port *self, bool write) {
  return (access_span){self->storage, self->begin, self->begin + self->bytes, write};
}

/* Whether the parameter can take its successor's memory, so that nothing is copied. */
static bool can_rename(const port *self) {
  return self->bytes == self->storage->bytes && storage_can_move(self->storage);
}

static bool encode_words(perix_graph *self, const perix_graph_value *values) {
  const traced_word *words = (void *)self->recording.words.data;
  for (size_t w = 0; w < self->recording.words.length / sizeof *words; w++) {
    const uint64_t before = self->words[w];
    const bool suits = traced_word_encode(&words[w], values[words[w].input], &self->words[w]);
    self->is_patched &= self->words[w] == before;
    if (!suits) return false;
  }
  return true;
}

/* A compile lets go of the lock, and another call may bind the ports meanwhile, so the inputs are computed first. */
static peri_status prepare_inputs(const perix_graph *self, const peri_array *const *inputs) {
  for (int i = 0; i < view_count(&self->inputs); i++) {
    TRY(array_check(inputs[i]));
    if (!inputs[i]->_storage->pending) continue;
    const access_span span = access_of(inputs[i], false);
    TRY(access_prepare(&span, 1));
  }
  return PERI_OK;
}

static void empty_arena(perix_arena *self) {
  storage_release(self->storage);
  self->storage = NULL;
}

void perix_arena_release(perix_arena *arena) {
  if (!runtime_enter()) return;
  empty_arena(arena);
  runtime_unlock();
}

static peri_status move_into(perix_graph *self, perix_arena *arena) {
  device *on = self->recording.device;
  if (arena->bytes < self->arena_bytes) arena->bytes = self->arena_bytes;
  if (arena->storage && (arena->storage->bytes < arena->bytes || arena->storage->device != on)) empty_arena(arena);
  if (!arena->storage) TRY(storage_create(on, PERI_MEMORY_DEVICE, arena->bytes, &arena->storage));
  if (self->arena_data == arena->storage->data) return PERI_OK;
  self->arena_data = arena->storage->data;
  self->is_patched = self->is_settled = false;
  for (int b = 0; b < recorder_buffer_count(&self->recording); b++)
    self->addresses[b] = (uintptr_t)self->arena_data + (uint64_t)self->offsets[b];
  return PERI_OK;
}

/* Lists the spans, and gives their number. */
static peri_status allocate(perix_graph *self, perix_arena *arena, int *count) {
  *count = self->real_count;
  graph_stage_ports(self);
  if (self->arena_bytes) {
    TRY(move_into(self, arena));
    self->spans[(*count)++] = (access_span){arena->storage, 0, self->arena_bytes, true};
  }
  port *ports = graph_ports(self);
  for (int p = 0; p < graph_port_count(self); p++) {
    port *each = &ports[p];
    if (is_allocated(each)) TRY(storage_create(each->device, each->kind, each->bytes, &each->storage));
    if (each->buffer == NO_BUFFER) continue;
    const port *home = each->is_parameter || is_allocated(each) ? each : &ports[each->successor];
    const bool copied = each->is_parameter && each->successor != NO_PORT && !can_rename(each);
    const access_span span = span_of(home, !each->is_parameter || each->written || copied);
    TRY(access_prepare(&span, 1));
    if (home == each && each->device == self->recording.device) self->spans[(*count)++] = span;
  }
  return PERI_OK;
}

/* Most are addresses, and a comparison of a constant size needs no call. */
static bool holds(const relocation *self, uint64_t value) {
  if (self->bytes == sizeof value) return memcmp(self->place, &value, sizeof value) == 0;
  return memcmp(self->place, &value, self->bytes) == 0;
}

/* Wrapped memory may get its address on the device only from access_order. */
static void patch(perix_graph *self) {
  const port *ports = graph_ports(self);
  for (int p = 0; p < graph_port_count(self); p++) {
    const port *home = ports[p].is_parameter || is_allocated(&ports[p]) ? &ports[p] : &ports[ports[p].successor];
    if (ports[p].buffer == NO_BUFFER || ports[p].is_staged) continue;
    const uint64_t address = (uintptr_t)storage_device_data(home->storage) + (uint64_t)home->begin;
    self->is_patched &= self->addresses[ports[p].buffer] == address;
    self->addresses[ports[p].buffer] = address;
  }
  if (self->is_patched) return;
  self->is_patched = true;
  const size_t word_count = self->recording.words.length / sizeof(traced_word);
  for (graph_step *step = self->steps; step < self->steps + self->step_count; step++) {
    const relocation *list = relocations_of(step->recorded);
    for (int r = 0; r < relocation_count(step->recorded); r++) {
      if (list[r].is_word && (size_t)list[r].index >= word_count) continue;
      const uint64_t value =
          (list[r].is_word ? self->words : self->addresses)[list[r].index] + (uint64_t)list[r].addend;
      if (holds(&list[r], value)) continue;
      step->changed = true;
      memcpy(list[r].place, &value, list[r].bytes);
    }
  }
}

static peri_status queue(perix_graph *self, int count) {
  if (self->step_count == 0) return PERI_OK;
  peri_stream *stream = stream_current(self->recording.device);
  TRY(access_order(stream, self->spans, count));
  patch(self);
  TRY(graph_queue(self, stream));
  self->replays++;
  counters.launches += (double)self->kernels;
  counters.copied_bytes += (double)(self->copied_bytes + self->staged_bytes);
  return access_commit(stream, "graph", self->spans, count);
}

static peri_status pass_on_successors(perix_graph *self) {
  port *ports = graph_ports(self);
  for (int p = 0; p < graph_port_count(self) && ports[p].is_parameter; p++) {
    if (ports[p].successor == NO_PORT) continue;
    const port *successor = &ports[ports[p].successor];
    if (can_rename(&ports[p]))
      rename_storage(ports[p].storage, successor->storage);
    else
      TRY(copy_flat(span_of(&ports[p], true), span_of(successor, false)));
  }
  return PERI_OK;
}

static void make_outputs(const perix_graph *self, peri_array *const *outputs) {
  for (int i = 0; i < view_count(&self->outputs); i++) {
    const port_view *made = &views_of(&self->outputs)[i];
    const port *home = &graph_ports(self)[made->port];
    peri_array view = made->type.view;
    view._storage = home->storage;
    view._offset += home->begin;
    if (!home->is_parameter) home->storage->flags |= made->type.flags;
    (void)array_publish(outputs[i], &view);
  }
}

static bool has_been_reset(const perix_graph *self) {
  const device *on = self->recording.device;
  if (!on && self->ports.length) on = graph_ports(self)->device;
  return on && device_if_open(on->id) != on;
}

static peri_status run(perix_graph *self, perix_arena *arena, const peri_array *const *inputs,
                       const perix_graph_value *values, peri_array *const *outputs) {
  if (self) TRY(prepare_inputs(self, inputs));
  if (!self || has_been_reset(self) || !graph_bind_inputs(self, inputs) || !encode_words(self, values))
    return FAIL(PERI_UNAVAILABLE, "the graph was recorded for other inputs");
  int count = 0;
  peri_status status = allocate(self, arena, &count);
  if (!status) status = queue(self, count);
  if (!status) status = pass_on_successors(self);
  if (!status) make_outputs(self, outputs);
  for (int p = 0; p < graph_port_count(self); p++) {
    port *each = &graph_ports(self)[p];
    if (!each->is_parameter) storage_release(each->storage);
    each->storage = NULL;
  }
  /* Many a trace serves one call, such as the one that makes a program's state. */
  if (self->arena_bytes && self->replays < 2) empty_arena(arena);
  return status;
}

peri_status perix_graph_run(perix_graph **graph, perix_arena *arena, const peri_array *const *inputs,
                            const perix_graph_value *values, peri_array *const *outputs) {
  return LOCKED(run(*graph, arena, inputs, values, outputs));
}
