/* Checks and lays out the operands of a call for neural networks, finds its plan, and submits it. */
#include "ops/dnn/call.h"

#include "exec/command.h"
#include "schedule/assign.h"

#include <string.h>

peri_status dnn_check(const peri_array *self, const peri_array *first, peri_dtype dtype) {
  TRY(array_check_pair(first, self));
  if (self->_rank != DNN_RANK) return FAIL(PERI_INVALID, "expected %d dimensions, got %d", DNN_RANK, self->_rank);
  return self->_dtype == dtype ? PERI_OK : FAIL(PERI_INVALID, "the operands' dtypes do not match");
}

peri_status dnn_check_shape(const peri_array *self, const int64_t *shape) {
  if (memcmp(self->_shape, shape, DNN_RANK * sizeof *shape) == 0) return PERI_OK;
  return FAIL(PERI_INVALID, "expected the shape %s, got %s", format_shape(DNN_RANK, shape).chars,
              format_shape(DNN_RANK, self->_shape).chars);
}

dnn_tensor dnn_dense(const int64_t *shape, dnn_order order) {
  dnn_tensor self;
  int64_t stride = 1;
  for (int i = DNN_RANK - 1; i >= 0; i--) {
    const int d = order.dims[i];
    self.shape[d] = shape[d];
    self.strides[d] = stride;
    stride *= shape[d];
  }
  return self;
}

peri_status dnn_create(peri_array *out, device *on, peri_dtype dtype, const dnn_tensor *dense) {
  TRY(array_create(out, on, PERI_MEMORY_DEVICE, dtype, DNN_RANK, dense->shape));
  for (int d = 0; d < DNN_RANK; d++) out->_strides[d] = dense->strides[d] * dtype_size(dtype);
  return PERI_OK;
}

peri_status dnn_is_reachable(const peri_array *self, bool *out) {
  const access_span span = access_of(self, false);
  TRY(access_prepare(&span, 1));
  *out = self->_storage->kind != PERI_MEMORY_HOST && (uintptr_t)array_data(self) % DNN_ALIGNMENT == 0;
  return PERI_OK;
}

peri_status dnn_prepare(peri_array *out, const peri_array *source, const dnn_tensor *wanted) {
  bool suits = true;
  for (int d = 0; d < DNN_RANK; d++)
    suits &= source->_shape[d] == 1 || source->_strides[d] == wanted->strides[d] * dtype_size(source->_dtype);
  if (suits) TRY(dnn_is_reachable(source, &suits));
  if (suits) return array_publish(out, source);
  peri_array copy = {0};
  TRY(dnn_create(&copy, source->_storage->device, source->_dtype, wanted));
  return array_finish(out, &copy, array_copy(&copy, source));
}

static peri_status create(const device *on, const void *problem, library_plan *out) {
  dnn_plan *plan = NULL;
  const peri_status status = on->backend->dnn->plan_create(on->handle, problem, &plan, &out->work_bytes);
  out->handle = plan;
  return status;
}

static void destroy(const backend *table, void *plan) { table->dnn->plan_destroy(plan); }

/* A network that is trained needs three plans for each shape of convolution. */
static library_plans plans = {
    .problem_bytes = sizeof(dnn_problem), .create = create, .destroy = destroy, .max_kept = 512};

peri_status dnn_find_plan(device *on, const dnn_problem *problem, library_plan *out) {
  return library_plans_find(&plans, on, problem, out);
}

peri_status dnn_submit(const library_plan *plan, const char *name, const peri_array *tensors, int count,
                       unsigned written, double scale) {
  device *on = plan->owner->device;
  access_span spans[DNN_MAX_TENSORS + 2];
  for (int i = 0; i < count; i++) spans[i] = access_of(&tensors[i], written >> i & 1);
  spans[count] = (access_span){plan->owner, 0, 0, false};
  TRY(access_prepare(spans, count + 1));
  dnn_request request = {.plan = plan->handle, .scale = scale, .work.bytes = (int64_t)plan->work_bytes};
  for (int i = 0; i < count; i++) request.tensors[i] = array_data(&tensors[i]);
  const command call = {COMMAND_CALL, true, name, .call = {on->backend->dnn->run, &request, sizeof request}};
  return command_submit_call(&call, on, &request.work, spans, count + 1);
}
