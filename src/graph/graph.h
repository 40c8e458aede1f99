/* A graph: recorded commands over virtual buffers, with what a replay needs to give each buffer real memory. */
#ifndef PERI_GRAPH_GRAPH_H
#define PERI_GRAPH_GRAPH_H

#include "array/array.h"
#include "exec/capture.h"
#include "graph/binding.h"

enum { GRAPH_ALIGNMENT = 16, ARENA_ALIGNMENT = 256, NO_PORT = -1 };

/* Memory that outlives a replay: a parameter, which is the bytes that some overlapping inputs span, or a result. */
typedef struct port {
  bool is_parameter;
  bool written; /* In its own buffer. */
  int buffer;
  int successor; /* The result that holds a parameter's last values, if its own buffer does not; or NO_PORT. */
  int skew;      /* A parameter's address, modulo GRAPH_ALIGNMENT. */
  int64_t bytes;
  device *device;
  peri_memory kind;
  uint32_t flags;
  peri_storage *virtual; /* With a reference, until the recording ends. */
  /* ---- For staging.c ---- */
  const char *last_seen;
  bool is_judged, is_staged;
  /* ---- During a replay ---- */
  peri_storage *storage;
  int64_t begin;
} port;

/* An input or an output. Its offset counts from its port's first byte. */
typedef struct port_view {
  perix_array_type type;
  int port;
} port_view;

/* A command's state between replays. */
typedef struct graph_step {
  recorded *recorded;
  bool changed; /* Since its native graph last heard of it. */
  bool loose;   /* It changes, and cannot be patched in a native graph, so it is queued by itself. */
  void *node;
  backend_graph *native; /* Set in the first of the `length` steps that it holds. */
  int length;
} graph_step;

struct perix_graph {
  recorder recording;
  strbuf ports, inputs, outputs;
  /* ---- Once the recording has ended ---- */
  graph_step *steps;
  int step_count;
  int64_t *offsets; /* For each buffer, its place in the arena. */
  int64_t arena_bytes;
  char *arena_data;            /* Where `addresses` takes the arena to be. */
  uint64_t *addresses, *words; /* What the commands are to hold. */
  bool is_patched;             /* Whether they do. */
  access_span *spans;          /* First those of the real storage that commands use, and then room for the others. */
  int real_count;
  int64_t kernels, copied_bytes, staged_bytes, replays;
  bool has_calls, has_native;
  bool is_settled; /* It has been queued since the arena last moved. */
};

static inline port *graph_ports(const perix_graph *self) { return (void *)self->ports.data; }
static inline int graph_port_count(const perix_graph *self) { return (int)(self->ports.length / sizeof(port)); }
static inline port_view *views_of(const strbuf *list) { return (void *)list->data; }
static inline int view_count(const strbuf *list) { return (int)(list->length / sizeof(port_view)); }

/* signature.c */
bool array_has_type(const peri_array *array, const perix_array_type *type);
/* Sets each parameter's `storage` and `begin`, or says that the inputs do not suit the graph. */
bool graph_bind_inputs(perix_graph *self, const peri_array *const *inputs);
/* Adds a port for virtual storage, unless it has one, and gives its number. */
peri_status graph_add_port(perix_graph *self, peri_storage *virtual, bool is_parameter, int *out);

/* cse.c: leaves each command that repeats an earlier one with no readers. */
peri_status graph_merge_repeats(perix_graph *self);

/* passes.c: eliminates dead commands, updates parameters in place where it can, and plans the arena. */
peri_status graph_optimise(perix_graph *self);

/* native.c: queues the steps, as they are now. */
peri_status graph_queue(perix_graph *self, peri_stream *stream);
peri_status graph_issue(const recorded *self, peri_stream *stream);
void graph_drop_native(perix_graph *self);

/* staging.c: makes room in the arena for the ports that have to be staged from now on. The inputs are bound. */
void graph_stage_ports(perix_graph *self);
/* Copies the staged parameters into the arena, or the staged results out of it. */
peri_status graph_copy_staged(const perix_graph *self, bool inwards, peri_stream *stream);

#endif
