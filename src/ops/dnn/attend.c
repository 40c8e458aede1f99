/* Flash attention and its gradients.
 *
 * The deterministic backward pass keeps the gradient of all its scores in its workspace. To bound that, it goes through
 * the batch, or through the heads of each sequence, in equal parts, which one plan serves. */
#include "base/arithmetic.h"
#include "base/runtime.h"
#include "ops/dnn/binding.h"
#include "ops/dnn/call.h"

#include <float.h>

enum { BATCH, HEADS, LENGTH, SIZE };
enum { TILE = 128, HALF_BYTES = 2 };

static const dnn_order HEADS_INSIDE = {{BATCH, LENGTH, HEADS, SIZE}};

typedef struct attention {
  dnn_problem problem; /* Of one part. */
  double scale;
  int count, first_result; /* The tensors from that one on are written. */
  const peri_array *given[DNN_MAX_TENSORS];
  peri_array *results[DNN_MAX_TENSORS];
  int64_t shapes[DNN_MAX_TENSORS][DNN_RANK];
  int64_t parts[2]; /* Along BATCH and HEADS. */
} attention;

static peri_dtype dtype_of(const attention *self, int tensor) {
  return tensor == DNN_STATS ? PERI_FLOAT32 : self->problem.dtype;
}

static dnn_order order_of(int tensor) { return tensor == DNN_STATS ? DNN_ROW_MAJOR : HEADS_INSIDE; }

static peri_status check(attention *self) {
  TRY(array_check(self->given[DNN_Q]));
  self->problem.dtype = self->given[DNN_Q]->_dtype;
  for (int i = 0; i < self->first_result; i++) TRY(dnn_check(self->given[i], self->given[DNN_Q], dtype_of(self, i)));
  const int64_t *q = self->given[DNN_Q]->_shape, *k = self->given[DNN_K]->_shape;
  for (int i = 0; i < self->count; i++) {
    const int64_t *like = i == DNN_K || i == DNN_V || i == DNN_DK || i == DNN_DV ? k : q;
    int64_t *shape = self->shapes[i];
    shape[BATCH] = q[BATCH];
    shape[HEADS] = like[HEADS];
    shape[LENGTH] = like[LENGTH];
    shape[SIZE] = i == DNN_STATS ? 1 : q[SIZE];
    if (i < self->first_result) TRY(dnn_check_shape(self->given[i], shape));
  }
  if (k[HEADS] == 0 || q[HEADS] % k[HEADS] == 0) return PERI_OK;
  return FAIL(PERI_INVALID, "the heads of k, %lld, must divide those of q, %lld", (long long)k[HEADS],
              (long long)q[HEADS]);
}

/* The kernels take a row's maximum before they scale it, so the scale has to be positive. */
static bool is_ordinary(const attention *self) {
  const int64_t *q = self->shapes[DNN_Q], *k = self->shapes[DNN_K];
  for (int d = 0; d < DNN_RANK; d++)
    if (q[d] < 1 || k[d] < 1 || q[d] > INT32_MAX || k[d] > INT32_MAX) return false;
  return (self->problem.dtype == PERI_FLOAT16 || self->problem.dtype == PERI_BFLOAT16) &&
         q[SIZE] * HALF_BYTES % DNN_ALIGNMENT == 0 && self->scale >= FLT_MIN && self->scale <= FLT_MAX;
}

/* The fewest equal parts of `count` that have at most `most` each. */
static int64_t fewest_parts(int64_t count, int64_t most) {
  int64_t each = most < count ? most : count;
  while (count % each) each--;
  return count / each;
}

/* Returns false if the heads that share one head of k are too much for one part. */
static bool divide(attention *self) {
  const int64_t *q = self->shapes[DNN_Q], *k = self->shapes[DNN_K];
  const int64_t most_heads =
      DNN_SPARE_WORK_BYTES / HALF_BYTES / round_up(q[LENGTH], TILE) / round_up(k[LENGTH], TILE) / (q[HEADS] / k[HEADS]);
  if (most_heads == 0) return false;
  self->parts[HEADS] = fewest_parts(k[HEADS], most_heads);
  self->parts[BATCH] = self->parts[HEADS] > 1 ? q[BATCH] : fewest_parts(q[BATCH], most_heads / k[HEADS]);
  return true;
}

/* A view of one part, which borrows its storage. */
static peri_array part_of(const attention *self, const peri_array *whole, int64_t number) {
  peri_array part = *whole;
  for (int d = HEADS; d >= BATCH; number /= self->parts[d--]) {
    part._shape[d] /= self->parts[d];
    part._offset += number % self->parts[d] * part._shape[d] * part._strides[d];
  }
  return part;
}

/* An operand keeps its strides if it has aligned rows, as those cut from one projection do. Any other is copied. */
static peri_status lay_out(attention *self, int tensor) {
  const int64_t *shape = self->shapes[tensor];
  const int64_t part[DNN_RANK] = {shape[BATCH] / self->parts[BATCH], shape[HEADS] / self->parts[HEADS], shape[LENGTH],
                                  shape[SIZE]};
  dnn_tensor *layout = &self->problem.tensors[tensor];
  *layout = dnn_dense(tensor < self->first_result ? part : shape, order_of(tensor));
  for (int d = BATCH; d <= HEADS; d++) layout->shape[d] = part[d];
  if (tensor >= self->first_result || tensor == DNN_STATS) return PERI_OK;
  const peri_array *given = self->given[tensor];
  bool stays = given->_strides[SIZE] == HALF_BYTES;
  for (int d = 0; d < SIZE; d++)
    stays &= shape[d] == 1 || (given->_strides[d] > 0 && given->_strides[d] % DNN_ALIGNMENT == 0);
  if (stays) TRY(dnn_is_reachable(given, &stays));
  for (int d = 0; d < SIZE && stays; d++)
    if (part[d] > 1) layout->strides[d] = given->_strides[d] / HALF_BYTES;
  return PERI_OK;
}

static peri_status submit_part(const attention *self, const library_plan *plan, const peri_array *results,
                               int64_t number) {
  peri_array tensors[DNN_MAX_TENSORS] = {0};
  peri_status status = PERI_OK;
  for (int i = self->first_result; i < self->count; i++) tensors[i] = part_of(self, &results[i], number);
  for (int i = 0; i < self->first_result && !status; i++) {
    const peri_array part = part_of(self, self->given[i], number);
    status = dnn_prepare(&tensors[i], &part, &self->problem.tensors[i]);
  }
  const char *name = self->problem.kind == DNN_ATTEND ? "attend" : "attend_backward";
  if (!status) status = dnn_submit(plan, name, tensors, self->count, ~0U << self->first_result, self->scale);
  for (int i = 0; i < self->first_result; i++) storage_release(tensors[i]._storage);
  return status;
}

static peri_status submit(const attention *self, const library_plan *plan) {
  peri_array results[DNN_MAX_TENSORS] = {0};
  peri_status status = PERI_OK;
  for (int i = self->first_result; i < self->count && !status; i++) {
    const dnn_tensor layout = dnn_dense(self->shapes[i], order_of(i));
    status = dnn_create(&results[i], plan->owner->device, dtype_of(self, i), &layout);
  }
  for (int64_t number = 0; number < self->parts[BATCH] * self->parts[HEADS] && !status; number++)
    status = submit_part(self, plan, results, number);
  for (int i = self->first_result; i < self->count; i++) (void)array_finish(self->results[i], &results[i], status);
  return status;
}

static peri_status attend(attention *self) {
  TRY(check(self));
  device *on = self->given[DNN_Q]->_storage->device;
  self->parts[BATCH] = self->parts[HEADS] = 1;
  if (!on->backend->dnn || !is_ordinary(self)) return PERI_OK;
  if (self->problem.kind == DNN_ATTEND_BACKWARD && !divide(self)) return PERI_OK;
  for (int i = 0; i < self->count; i++) TRY(lay_out(self, i));
  library_plan plan;
  TRY(dnn_find_plan(on, &self->problem, &plan));
  const peri_status status = plan.handle ? submit(self, &plan) : PERI_OK;
  storage_release(plan.owner);
  return status;
}

peri_status perix_attend(peri_array *out, peri_array *stats, const peri_array *q, const peri_array *k,
                         const peri_array *v, double scale, bool causal) {
  attention self = {.problem = {.kind = DNN_ATTEND, .causal = causal},
                    .scale = scale,
                    .count = DNN_STATS + 1,
                    .first_result = DNN_OUT,
                    .given = {q, k, v},
                    .results = {[DNN_OUT] = out, stats}};
  return LOCKED(attend(&self));
}

peri_status perix_attend_backward(peri_array *dq, peri_array *dk, peri_array *dv, const peri_array *dout,
                                  const peri_array *q, const peri_array *k, const peri_array *v, const peri_array *out,
                                  const peri_array *stats, double scale, bool causal) {
  attention self = {.problem = {.kind = DNN_ATTEND_BACKWARD, .causal = causal},
                    .scale = scale,
                    .count = DNN_MAX_TENSORS,
                    .first_result = DNN_DQ,
                    .given = {q, k, v, out, stats, dout},
                    .results = {[DNN_DQ] = dq, dk, dv}};
  return LOCKED(attend(&self));
}
