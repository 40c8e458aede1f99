/* Plans the kernel for a region, keeps the plan under the region's key, and launches it. */
#ifndef PERI_CODEGEN_NEST_PLAN_H
#define PERI_CODEGEN_NEST_PLAN_H

#include "codegen/nest/lower.h"
#include "jit/builtin.h"

enum { MAX_ARGUMENT_BYTES = 4096 };

typedef enum plan_kind {
  PLAN_KERNEL,     /* One kernel computes all the roots. */
  PLAN_SOME_ROOTS, /* Only those in `roots` can share a kernel. */
  PLAN_NODES_FIRST /* The `nodes` have to be computed beforehand. */
} plan_kind;

typedef struct nest_plan {
  plan_kind kind;
  const char *reason; /* Why the kernels of those nodes end there, for gpu.explain. */
  uint32_t roots;
  int node_count;
  uint8_t nodes[MAX_ROOTS]; /* For a kernel, the reductions that it stores besides the roots. */
  /* ---- For a kernel ---- */
  const char *name, *source;
  builtin *kernel; /* NULL until it has been built. */
  launch_shape shape;
  int sink_count;
  uint8_t sinks[MAX_KEPT];
  bool grouped, polls;
  GroupArgs groups;
  int64_t partial_bytes;
  struct buffer_place {
    int64_t pointer, begin, end; /* In bytes from the buffer's origin. */
  } places[MAX_BUFFERS];
  /* ---- For the cache ---- */
  bool unproven;    /* It is specialised, and has hardly been used. */
  bool only_eager;  /* It is for any sizes, and a graph would take a specialised one. */
  bool provisional; /* It is for any sizes only because sizes seemed to keep changing. */
  int uses;         /* How often it has been followed, while that matters. */
  struct nest_plan *next;
  size_t number_bytes;
  uint64_t numbers[];
} nest_plan;

/* Finds or makes the plan, which lasts until it is given back. `counts` says that this is a real use of it. */
peri_status nest_plan_take(const region *area, bool counts, nest_plan **out);
void nest_plan_give_back(void);
/* Empties the cache, unless a plan is in use. */
void nest_plans_trim(void);
/* Makes a plan that nothing keeps. Unless it may `specialise`, its kernel serves any sizes. */
peri_status nest_plan_make(const region *area, bool specialise, nest_plan **out);
builtin_request nest_request(const nest_plan *self, device *on);
/* The targets and the kept reductions have memory. */
peri_status nest_launch(const nest_plan *self, const builtin *kernel, const region *area, const char *reason);

#endif
