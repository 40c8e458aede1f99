/* Submits FFTs, with plans from a cache. */
#include "ops/fft/plan_cache.h"

#include "exec/command.h"
#include "exec/library_plans.h"
#include "jit/compile.h"

static peri_status create(const device *on, const void *problem, library_plan *out) {
  fft_plan *plan = NULL;
  const peri_status status = on->backend->fft->plan_create(on->handle, problem, &plan, &out->work_bytes);
  out->handle = plan;
  return status;
}

static void destroy(const backend *table, void *plan) { table->fft->plan_destroy(plan); }

/* A plan's tables are not in the memory pool, and take up to about 100 bytes for each unit of its lengths. */
static int64_t total_length(const void *bytes) {
  const fft_problem *problem = bytes;
  int64_t total = 0;
  for (int d = 0; d < problem->rank; d++) total += problem->lengths[d];
  return total;
}

static library_plans plans = {.problem_bytes = sizeof(fft_problem),
                              .create = create,
                              .destroy = destroy,
                              .min_kept = 4, /* The stages of one long transform must not evict each other's plans. */
                              .max_kept = 64,
                              .max_weight = 1 << 23,
                              .weigh = total_length};

static peri_status build_image(const backend *compiler, const compile_request *request, artifact *out) {
  (void)request;
  return compiler->fft->build(&out->parts[ARTIFACT_IMAGE]);
}

static peri_status load_library(device *on) {
  static bool loaded[BACKEND_COUNT];
  static const builder library_builder = {.name = "fft", .build = build_image};
  bool *done = &loaded[on->id / BACKEND_MAX_DEVICES];
  if (*done || !on->backend->fft->build) return PERI_OK;
  const compile_request request = {.target = on->info.target, .source = "", .file_name = ""};
  artifact built = {0};
  TRY(compile_cached(&library_builder, on->backend, &request, &built));
  peri_status status = device_check(on);
  if (!status) status = on->backend->fft->load(on->handle, &built.parts[ARTIFACT_IMAGE]);
  artifact_free(&built);
  *done |= !status;
  return status;
}

static peri_status submit(const library_plan *plan, const fft_problem *problem, bool inverse, const peri_array *source,
                          const peri_array *target) {
  device *on = target->_storage->device;
  access_span spans[4] = {{plan->owner, 0, 0, false}, access_of(target, true)};
  int count = 2;
  if (source->_storage != target->_storage) spans[count++] = access_of(source, problem->kind == FFT_TO_REAL);
  TRY(access_prepare(spans, count));
  fft_request request = {
      plan->handle, array_data(source), array_data(target), {NULL, (int64_t)plan->work_bytes}, inverse};
  const command call = {COMMAND_CALL, true, "fft", .call = {on->backend->fft->run, &request, sizeof request}};
  return command_submit_call(&call, on, &request.work, spans, count);
}

peri_status fft_submit(const fft_problem *problem, bool inverse, const peri_array *source, const peri_array *target) {
  device *on = target->_storage->device;
  library_plan plan;
  TRY(device_check(on));
  TRY(load_library(on));
  TRY(library_plans_find(&plans, on, problem, &plan));
  const peri_status status = submit(&plan, problem, inverse, source, target);
  storage_release(plan.owner);
  return status;
}
