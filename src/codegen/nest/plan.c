/* Decides where a region's kernel ends, and makes its plan. */
#include "codegen/nest/plan.h"

#include "base/hashmap.h"
#include "base/heap.h"
#include "codegen/nest/emit.h"
#include "codegen/nest/tiling.h"
#include "codegen/program.h"
#include "device/capture_state.h"

#include <stdlib.h>
#include <string.h>

enum {
  MIN_SPECIALISED_WORK = 1 << 15, /* With less, the launch takes longer than any kernel. */
  MAX_OVERFETCH = 3,
  MIN_WORK_TO_REORDER = 1 << 18 /* With less, one more launch costs more than any overfetch. */
};

static void store_first(nest_plan *self, int node, const char *reason) {
  self->kind = PLAN_NODES_FIRST;
  self->reason = reason;
  if (self->node_count < MAX_ROOTS) self->nodes[self->node_count++] = (uint8_t)node;
}

/* If the lead cannot be fused after all, the reductions that only differ from it get another chance without it. */
static void store_blocked(nest_plan *self, const lowering *lowered) {
  const domain *space = lowered->domain;
  const bool lost_lead = space->lead != NO_NODE && lowered->blocked[space->lead];
  for (int n = 0; n < lowered->region->node_count; n++)
    if (lowered->blocked[n] && (!lost_lead || space->can_fuse[n]))
      store_first(self, n, "what follows needs this long reduction in other blocks than the one that computes it");
}

/* The node nearest the middle that is read at several indices, as the input of a stencil is, or NO_NODE. Cutting there
 * takes the square root of how often the nodes before it are computed. */
static int middle_fork(const region *area) {
  int readers[MAX_NODES] = {0}, best = NO_NODE;
  for (const region_node *node = area->nodes; node < area->nodes + area->node_count; node++)
    for (int i = 0; i < node->value->arity; i++)
      if (node->from[i].kind == FROM_NODE)
        readers[node->from[i].index] +=
            op_class_of(node->value->op) != CLASS_ELEMENTWISE || !operand_is_whole(&node->value->operands[i]);
  for (int n = 0; n < area->node_count; n++)
    if (readers[n] > 1 && (best == NO_NODE || abs(2 * n - area->node_count) < abs(2 * best - area->node_count)))
      best = n;
  return best;
}

static peri_status cut_in_two(nest_plan *self, const region *area) {
  const int fork = middle_fork(area);
  if (fork == NO_NODE && area->root_count > 1) {
    self->kind = PLAN_SOME_ROOTS;
    self->roots = (1U << (unsigned)(area->root_count / 2)) - 1;
    return PERI_OK;
  }
  if (area->node_count == 1) return FAIL(PERI_INVALID, "the array is too large for one kernel");
  store_first(self, fork != NO_NODE ? fork : (area->node_count - 1) / 2, "one kernel for more would be too large");
  return PERI_OK;
}

/* The node that is better stored first, or NO_NODE. */
static int choose_cut(const lowering *lowered, const estimate *cost, const char **reason) {
  const region *area = lowered->region;
  const int lead = lowered->domain->lead;
  *reason = "the reduction that follows would read its inputs across their layout";
  if (lead != NO_NODE && cost->overfetch > MAX_OVERFETCH && area->nodes[lead].from[0].kind == FROM_NODE &&
      !area->device->backend->is_host && lowered->domain->work >= MIN_WORK_TO_REORDER &&
      array_bytes(&area->nodes[lead].value->operands[0].view) <= 2 * area->nodes[lead].reads)
    return area->nodes[lead].from[0].index;
  *reason = "storing this costs less than computing it again for each use";
  const int node = nest_best_cut(lowered, false);
  if (node != NO_NODE || cost->size <= LARGE_SIZE) return node;
  *reason = "one kernel for more would be too large";
  return nest_best_cut(lowered, true);
}

static const char *name_of(const region *area) {
  const char *name = "map";
  for (int n = 0; n < area->node_count; n++) {
    if (op_class_of(area->nodes[n].value->op) == CLASS_REDUCTION) return "reduce";
    if (op_is_gather(area->nodes[n].value->op)) name = "gather";
  }
  return name;
}

static void describe_launch(nest_plan *self, const lowering *lowered, const estimate *cost) {
  const region *area = lowered->region;
  self->name = name_of(area);
  self->node_count = lowered->kept_count;
  memcpy(self->nodes, lowered->kept, sizeof lowered->kept);
  self->sink_count = lowered->sink_count;
  memcpy(self->sinks, lowered->sinks, sizeof lowered->sinks);
  for (int b = 0; b < area->buffer_count; b++) {
    const buffer_span *span = &lowered->spans[b];
    if (span->low > span->high) continue;
    self->places[b] = (struct buffer_place){span->bias * span->unit, span->low * span->unit,
                                            span->high * span->unit + dtype_size(span->dtype)};
  }
  self->grouped = lowered->domain->lead != NO_NODE;
  group_layout groups = lowered->domain->order.groups;
  groups.blocks = lowered->blocks;
  if (!self->grouped) groups.splits = 1;
  self->shape =
      (launch_shape){{(uint32_t)(groups.blocks * groups.splits), 1, 1}, {(uint32_t)lowered->threads, 1, 1}, 0};
  if (self->grouped) groups_set_args(&groups, &self->groups);
  if (groups.splits == 1) return;
  self->partial_bytes = groups.splits * groups.blocks * (groups.threads / groups.group_size) * cost->accumulator_bytes;
  self->polls = groups_can_poll(&groups, self->partial_bytes);
}

static peri_status write_kernel(nest_plan *self, lowering *lowered, const estimate *cost, nest_text *text) {
  const region *area = lowered->region;
  nest_plan kernel = *self;
  describe_launch(&kernel, lowered, cost);
  nest_emit(lowered, cost, kernel.name, kernel.polls, text);
  TRY(strbuf_status(&text->source));
  TRY(strbuf_status(&text->numbers));
  const int words = area->buffer_count + kernel.node_count + area->scalar_count + kernel.sink_count * ERROR_SINK_WORDS;
  if (words * sizeof(uint64_t) + text->numbers.length + sizeof(GroupArgs) > MAX_ARGUMENT_BYTES)
    return cut_in_two(self, area);
  kernel.source = intern(text->source.data);
  kernel.number_bytes = text->numbers.length;
  *self = kernel;
  return kernel.source ? PERI_OK : PERI_OUT_OF_MEMORY;
}

static peri_status decide(nest_plan *self, const region *area, bool specialise, nest_text *text) {
  /* It is too large for a thread's stack, and planning never lets go of the lock. */
  static lowering lowered;
  domain space;
  domain_choose(&space, area);
  self->roots = space.accepted;
  self->kind = space.accepted + 1 == 1U << (unsigned)area->root_count ? PLAN_KERNEL : PLAN_SOME_ROOTS;
  if (self->kind == PLAN_SOME_ROOTS) return PERI_OK;
  lowered.region = area;
  lowered.domain = &space;
  /* A CUDA graph has no launches to hide the latency of a long reduction behind. */
  const bool gains_in_graph = space.lead != NO_NODE && !area->device->backend->is_host;
  const bool gains = space.work >= MIN_SPECIALISED_WORK || (gains_in_graph && recorder_current());
  self->provisional = !specialise && gains;
  self->unproven = specialise && gains;
  self->only_eager = gains_in_graph && !gains;
  tiling tiles;
  estimate cost;
  if (!tiling_search(&lowered, self->unproven, &tiles, &cost)) return cut_in_two(self, area);
  store_blocked(self, &lowered);
  if (self->kind != PLAN_KERNEL) return PERI_OK;
  const char *reason = NULL;
  const int cut = choose_cut(&lowered, &cost, &reason);
  if (cut == NO_NODE) return write_kernel(self, &lowered, &cost, text);
  store_first(self, cut, reason);
  return PERI_OK;
}

peri_status nest_plan_make(const region *area, bool specialise, nest_plan **out) {
  nest_plan made = {0};
  nest_text text = {0};
  const peri_status status = decide(&made, area, specialise, &text);
  *out = status ? NULL : heap_alloc(sizeof made + made.number_bytes);
  if (*out) {
    **out = made;
    if (text.numbers.data) memcpy((*out)->numbers, text.numbers.data, made.number_bytes);
  }
  strbuf_free(&text.source);
  strbuf_free(&text.numbers);
  return status ? status : *out ? PERI_OK : PERI_OUT_OF_MEMORY;
}
