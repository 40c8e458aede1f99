/* The passes over a finished recording: dead code elimination, coalescing of buffers that can be updated in place, and
 * the planning of one arena for all the temporaries. */
#include "base/arithmetic.h"
#include "base/heap.h"
#include "graph/graph.h"
#include "ir/traced_word.h"

#include <string.h>

enum { UNUSED = -1 };

typedef struct lifetime {
  bool needed, is_port, written;
  bool ends_in_step;              /* Its last command could overwrite it with a result. */
  int first, last;                /* Steps, or UNUSED. */
  const struct lifetime *follows; /* That of the parameter whose memory it takes. */
} lifetime;

static bool is_needed(const recorded *self, const lifetime *lives) {
  for (const recorded_use *use = self->uses; use < self->uses + self->use_count; use++)
    if (use->write && (use->real || (use->buffer != NO_BUFFER && lives[use->buffer].needed))) return true;
  return !self->command.pure;
}

/* What was written into a parameter that has a successor matters only to the commands that read it. */
static void eliminate_dead(perix_graph *self, lifetime *lives) {
  for (int p = 0; p < graph_port_count(self); p++) {
    const port *each = &graph_ports(self)[p];
    if (each->buffer != NO_BUFFER)
      lives[each->buffer] = (lifetime){each->successor == NO_PORT, true, .first = UNUSED, .last = UNUSED};
  }
  recorded **commands = recorder_commands(&self->recording);
  const int count = recorder_command_count(&self->recording);
  for (int i = count - 1; i >= 0; i--) {
    if (!is_needed(commands[i], lives)) {
      recorded_free(commands[i]);
      commands[i] = NULL;
      continue;
    }
    for (const recorded_use *use = commands[i]->uses; use < commands[i]->uses + commands[i]->use_count; use++)
      if (use->buffer != NO_BUFFER) lives[use->buffer].needed = true;
  }
  for (int i = 0; i < count; i++)
    if (commands[i])
      self->steps[self->step_count].recorded = commands[self->step_count] = commands[i], self->step_count++;
  self->recording.commands.length = (size_t)self->step_count * sizeof *commands;
}

static void find_lifetimes(perix_graph *self, lifetime *lives) {
  for (int i = 0; i < self->step_count; i++) {
    const recorded *each = self->steps[i].recorded;
    self->kernels += each->command.kind == COMMAND_LAUNCH;
    self->has_calls |= each->command.kind == COMMAND_CALL;
    if (each->command.kind == COMMAND_COPY) self->copied_bytes += (int64_t)each->command.copy.bytes;
    for (const recorded_use *use = each->uses; use < each->uses + each->use_count; use++) {
      if (use->buffer == NO_BUFFER) continue;
      lifetime *life = &lives[use->buffer];
      if (life->first == UNUSED) life->first = i;
      life->ends_in_step = use->in_step && (life->last != i || life->ends_in_step);
      life->last = i;
      life->written |= use->write;
    }
  }
}

/* Whether a buffer's memory can be written from this step on. */
static bool is_free_at(const lifetime *self, int step) {
  return self->first == UNUSED || self->last < step || (self->last == step && self->ends_in_step);
}

/* A parameter's last version takes the parameter's own memory, if that is dead by then. */
static void coalesce(perix_graph *self, lifetime *lives) {
  port *ports = graph_ports(self);
  for (int p = 0; p < graph_port_count(self) && ports[p].is_parameter; p++) {
    if (ports[p].buffer == NO_BUFFER) continue;
    const lifetime *old = &lives[ports[p].buffer];
    ports[p].written = old->written;
    if (ports[p].successor == NO_PORT) continue;
    port *successor = &ports[ports[p].successor];
    if (!is_free_at(old, lives[successor->buffer].first)) continue;
    lives[successor->buffer].follows = old;
    successor->successor = p;
    ports[p].successor = NO_PORT;
    ports[p].written = true;
  }
}

/* The oldest temporary that this step could overwrite with the result, or NO_BUFFER. */
static int find_donor(const perix_graph *self, const lifetime *lives, int step, int result) {
  const virtual_buffer *buffers = recorder_buffers(&self->recording);
  const recorded *own = self->steps[step].recorded;
  int donor = NO_BUFFER;
  for (const recorded_use *use = own->uses; use < own->uses + own->use_count; use++) {
    if (use->buffer == NO_BUFFER || buffers[use->buffer].bytes != buffers[result].bytes) continue;
    const lifetime *life = &lives[use->buffer];
    if (life->is_port || life->last != step || life->first == step || !life->ends_in_step) continue;
    if (lives[result].follows && !is_free_at(lives[result].follows, life->first)) continue;
    if (donor == NO_BUFFER || life->first < lives[donor].first) donor = use->buffer;
  }
  return donor;
}

/* Makes one buffer of each chain of element-wise results that can overwrite an operand. A chain does not end in a new
 * result, whose address would have to be patched into all of its commands at each replay. */
static peri_status merge_in_place(perix_graph *self, lifetime *lives) {
  int *same_as = heap_alloc((size_t)recorder_buffer_count(&self->recording) * sizeof *same_as);
  if (!same_as) return PERI_OUT_OF_MEMORY;
  for (int b = 0; b < recorder_buffer_count(&self->recording); b++) same_as[b] = b;
  for (int i = self->step_count - 1; i >= 0; i--) {
    recorded *each = self->steps[i].recorded;
    for (const recorded_use *use = each->uses; use < each->uses + each->use_count; use++) {
      if (!use->write || use->buffer == NO_BUFFER) continue;
      const int result = same_as[use->buffer];
      if (lives[result].first != i || (lives[result].is_port && !lives[result].follows)) continue;
      const int donor = find_donor(self, lives, i, result);
      if (donor == NO_BUFFER) continue;
      same_as[donor] = result;
      lives[result].first = lives[donor].first;
      lives[donor].last = UNUSED;
    }
    recorded_redirect(each, same_as);
  }
  heap_free(same_as);
  return PERI_OK;
}

typedef struct hole {
  int64_t begin, end;
} hole;

/* The free parts of the arena, in order. The last has no end. */
typedef struct holes {
  hole *list;
  int count;
} holes;

static int64_t take_best_fit(holes *self, int64_t bytes) {
  hole *best = &self->list[self->count - 1];
  for (hole *each = self->list; each < self->list + self->count; each++)
    if (each->end - each->begin >= bytes && each->end - each->begin < best->end - best->begin) best = each;
  const int64_t begin = best->begin;
  best->begin += bytes;
  if (best->begin == best->end) memmove(best, best + 1, (size_t)(self->list + --self->count - best) * sizeof *best);
  return begin;
}

static void give_back(holes *self, hole freed) {
  hole *next = self->list;
  while (next->begin < freed.end) next++;
  hole *first = next > self->list && next[-1].end == freed.begin ? next - 1 : next;
  if (first < next) freed.begin = first->begin;
  if (next->begin == freed.end) freed.end = next++->end;
  memmove(first + 1, next, (size_t)(self->list + self->count - next) * sizeof *next);
  self->count += 1 - (int)(next - first);
  *first = freed;
}

/* A linear scan over the steps. `first` and `last` are cleared as they are met, since a step may list a buffer twice.
 */
static peri_status plan_arena(perix_graph *self, lifetime *lives) {
  const virtual_buffer *buffers = recorder_buffers(&self->recording);
  holes room = {heap_alloc(((size_t)recorder_buffer_count(&self->recording) + 1) * sizeof(hole)), 1};
  if (!room.list) return PERI_OUT_OF_MEMORY;
  room.list->end = INT64_MAX;
  for (int turn = 0; turn < 2 * self->step_count; turn++) {
    const recorded *each = self->steps[turn / 2].recorded;
    for (const recorded_use *use = each->uses; use < each->uses + each->use_count; use++) {
      if (use->buffer == NO_BUFFER || lives[use->buffer].is_port) continue;
      int *when = turn % 2 ? &lives[use->buffer].last : &lives[use->buffer].first;
      if (*when != turn / 2) continue;
      *when = UNUSED;
      const int64_t bytes = round_up(buffers[use->buffer].bytes, ARENA_ALIGNMENT);
      int64_t *offset = &self->offsets[use->buffer];
      if (turn % 2)
        give_back(&room, (hole){*offset, *offset + bytes});
      else
        *offset = take_best_fit(&room, bytes);
      if (*offset + bytes > self->arena_bytes) self->arena_bytes = *offset + bytes;
    }
  }
  heap_free(room.list);
  return PERI_OK;
}

/* Lists each real storage once. Its `port` holds its place in the list meanwhile. */
static peri_status list_real_spans(perix_graph *self) {
  size_t room = (size_t)graph_port_count(self) + 2;
  for (int i = 0; i < self->step_count; i++)
    for (int u = 0; u < self->steps[i].recorded->use_count; u++) room += self->steps[i].recorded->uses[u].real != NULL;
  self->spans = heap_alloc(room * sizeof *self->spans);
  if (!self->spans) return PERI_OUT_OF_MEMORY;
  peri_storage *arrival_counters = self->recording.arrival_counters;
  if (arrival_counters)
    self->spans[self->real_count++] = (access_span){arrival_counters, 0, arrival_counters->bytes, true};
  for (int i = 0; i < self->step_count; i++) {
    const recorded *each = self->steps[i].recorded;
    for (const recorded_use *use = each->uses; use < each->uses + each->use_count; use++) {
      if (!use->real) continue;
      if (!use->real->port) {
        self->spans[self->real_count++] = (access_span){use->real, 0, use->real->bytes, false};
        use->real->port = self->real_count;
      }
      self->spans[use->real->port - 1].write |= use->write;
    }
  }
  for (const access_span *span = self->spans; span < self->spans + self->real_count; span++) span->storage->port = 0;
  return PERI_OK;
}

peri_status graph_optimise(perix_graph *self) {
  const size_t buffers = (size_t)recorder_buffer_count(&self->recording);
  self->steps = heap_alloc((size_t)recorder_command_count(&self->recording) * sizeof *self->steps);
  self->offsets = heap_alloc(buffers * sizeof *self->offsets);
  self->addresses = heap_alloc(buffers * sizeof *self->addresses);
  self->words = heap_alloc(self->recording.words.length / sizeof(traced_word) * sizeof *self->words);
  lifetime *lives = heap_alloc(buffers * sizeof *lives);
  peri_status status = PERI_OUT_OF_MEMORY;
  if (self->steps && self->offsets && self->addresses && self->words && lives) {
    for (size_t b = 0; b < buffers; b++) lives[b].first = lives[b].last = UNUSED;
    eliminate_dead(self, lives);
    find_lifetimes(self, lives);
    coalesce(self, lives);
    status = merge_in_place(self, lives);
    if (!status) status = plan_arena(self, lives);
  }
  heap_free(lives);
  return status ? status : list_real_spans(self);
}
