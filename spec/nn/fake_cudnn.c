/* A stand-in for cuDNN, so that the choice of an engine and the life of a plan can be tested with no GPU.
 *
 * Its heuristics offer the engines of NOTES, in order. A run computes nothing, and notes its engine and its addresses.
 * With FAKE_CUDNN_BROKEN, it cannot make a handle. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { CONFIG_ENGINE = 300, RESULTS = 202, PLAN_CONFIG = 401, WORK_BYTES = 402, ADDRESSES = 1001, ENGINE_NOTES = 1303 };
enum { PLAN = 5, ENGINES = 4, GREEDY = 1, MAX_ADDRESSES = 16 };

/* Nondeterministic, greedy for workspace, on tensor cores, and plain. */
static const int NOTES[ENGINES] = {4, 9, 0, 9};

typedef struct descriptor {
  int type, engine;
  void *addresses[MAX_ADDRESSES];
} descriptor;

int fake_descriptors, fake_plans, fake_runs, fake_engine;
void *fake_addresses[MAX_ADDRESSES];

size_t cudnnGetVersion(void) { return 91400; }
size_t cudnnGetCudartVersion(void) { return 99000; }
int cudnnDestroy(void *handle) { return 0; }
int cudnnSetStream(void *handle, void *stream) { return 0; }

int cudnnCreate(void **handle) {
  *handle = &fake_runs;
  return getenv("FAKE_CUDNN_BROKEN") ? 1008 : 0;
}

int cudnnBackendCreateDescriptor(int type, descriptor **out) {
  *out = calloc(1, sizeof **out);
  (*out)->type = type;
  fake_descriptors++;
  return 0;
}

int cudnnBackendDestroyDescriptor(descriptor *self) {
  free(self);
  fake_descriptors--;
  return 0;
}

int cudnnBackendSetAttribute(descriptor *self, int name, int type, int64_t count, descriptor **values) {
  if (name == PLAN_CONFIG) self->engine = values[0]->engine;
  if (name == ADDRESSES) memcpy(self->addresses, values, count * sizeof *values);
  return 0;
}

int cudnnBackendGetAttribute(descriptor *self, int name, int type, int64_t room, int64_t *count, void *values) {
  *count = name == RESULTS ? ENGINES : 1;
  for (int i = 0; name == RESULTS && i < room; i++) ((descriptor **)values)[i]->engine = i;
  if (name == CONFIG_ENGINE) (*(descriptor **)values)->engine = self->engine;
  if (name == ENGINE_NOTES) *(int *)values = NOTES[self->engine];
  if (name == WORK_BYTES) *(int64_t *)values = self->engine == GREEDY ? 1LL << 40 : 1000;
  return 0;
}

int cudnnBackendFinalize(descriptor *self) {
  fake_plans += self->type == PLAN && self->engine != GREEDY;
  return 0;
}

int cudnnBackendExecute(void *handle, descriptor *plan, descriptor *pack) {
  fake_runs++;
  fake_engine = plan->engine;
  memcpy(fake_addresses, pack->addresses, sizeof fake_addresses);
  return 0;
}
