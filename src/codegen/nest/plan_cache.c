/* Keeps plans under their regions' keys, so that a step which repeats is planned once. */
#include "base/hashmap.h"
#include "base/heap.h"
#include "codegen/nest/plan.h"
#include "device/capture_state.h"

enum {
  MAX_PLANS = 1024, /* Then the cache starts again. Kernels outlast it. */
  STRUCTURE_SLOTS = 1024,
  /* An expression whose sizes or offsets keep changing would be searched and specialised anew each time. So after this
   * many plans that were hardly used again, it gets a kernel for any sizes, until some sizes come up a few times. */
  MAX_UNREPEATED = 4,
  USES_TO_SPECIALISE = 4
};

static hashmap plans;
static nest_plan *newest;
static int plan_count, taken;
static uint8_t unrepeated[STRUCTURE_SLOTS];

void nest_plans_trim(void) {
  if (taken) return;
  for (nest_plan *each = newest; each; each = newest) {
    newest = each->next;
    heap_free(each);
  }
  hashmap_free(&plans);
  plans = (hashmap){0};
  plan_count = 0;
}

static peri_status add_plan(const region *area, bool specialise, nest_plan **out) {
  if (plan_count >= MAX_PLANS) nest_plans_trim();
  TRY(nest_plan_make(area, specialise, out));
  (*out)->next = newest;
  newest = *out;
  plan_count++;
  return hashmap_put(&plans, area->key, (size_t)area->key_words * sizeof *area->key, *out);
}

peri_status nest_plan_take(const region *area, bool counts, nest_plan **out) {
  uint8_t *strikes = &unrepeated[area->structure % STRUCTURE_SLOTS];
  nest_plan *plan = hashmap_get(&plans, area->key, (size_t)area->key_words * sizeof *area->key);
  /* A graph takes a plan once, and keeps its kernel for every replay. */
  const bool repeats = recorder_current();
  if (!plan || (plan->only_eager && repeats) || (plan->provisional && (repeats || plan->uses == USES_TO_SPECIALISE))) {
    TRY(add_plan(area, plan || repeats || *strikes < MAX_UNREPEATED, &plan));
    plan->unproven &= !repeats;
    if (plan->unproven && *strikes < MAX_UNREPEATED) ++*strikes;
  }
  if (counts && plan->uses < USES_TO_SPECIALISE && ++plan->uses == USES_TO_SPECIALISE && plan->unproven) {
    plan->unproven = false;
    if (*strikes > 0) --*strikes;
  }
  taken++;
  *out = plan;
  return PERI_OK;
}

void nest_plan_give_back(void) { taken--; }
