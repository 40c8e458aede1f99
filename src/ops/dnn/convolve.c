/* Convolution and its two gradients. All three tensors of a call are row-major, or all are channels-last. */
#include "base/runtime.h"
#include "ops/dnn/binding.h"
#include "ops/dnn/call.h"

#include <string.h>

enum { CHANNELS = 1, SPATIAL = 2, TENSORS = DNN_CONVOLUTION_TENSORS };

static bool is_within(const int64_t *values, int count, int64_t least) {
  for (int i = 0; i < count; i++)
    if (values[i] < least || values[i] > INT32_MAX) return false;
  return true;
}

/* Whether a library could take these extents and steps, none of which is then large enough to overflow a product. */
static bool is_ordinary(const int64_t *x, const int64_t *w, const perix_convolution *how) {
  return is_within(x, DNN_RANK, 1) && is_within(w, DNN_RANK, 1) && is_within(how->stride, 2, 1) &&
         is_within(how->padding, 2, 0) && is_within(how->dilation, 2, 1) && is_within(&how->groups, 1, 1);
}

static peri_status infer_shape(int64_t *y, const int64_t *x, const int64_t *w, const perix_convolution *how) {
  bool fits = x[CHANNELS] == w[CHANNELS] * how->groups && w[0] % how->groups == 0;
  y[0] = x[0];
  y[CHANNELS] = w[0];
  for (int i = 0; i < 2; i++) {
    const int64_t room = x[SPATIAL + i] + 2 * how->padding[i] - how->dilation[i] * (w[SPATIAL + i] - 1) - 1;
    y[SPATIAL + i] = room / how->stride[i] + 1;
    fits &= room >= 0;
  }
  if (fits) return PERI_OK;
  return FAIL(PERI_INVALID, "a weight of shape %s does not fit an input of shape %s", format_shape(DNN_RANK, w).chars,
              format_shape(DNN_RANK, x).chars);
}

static dnn_order order_of(const peri_array *self) {
  const bool is_channels_last =
      self->_shape[CHANNELS] > 1 && self->_strides[CHANNELS] == dtype_size(self->_dtype) && !array_is_contiguous(self);
  return is_channels_last ? (dnn_order){{0, 2, 3, CHANNELS}} : DNN_ROW_MAJOR;
}

/* The tensor that is not given is the result. */
static peri_status submit(peri_array *out, const library_plan *plan, const dnn_problem *problem,
                          const peri_array *const given[TENSORS], int result) {
  static const char *const names[] = {[DNN_X] = "convolve_input", [DNN_W] = "convolve_weight", [DNN_Y] = "convolve"};
  peri_array tensors[TENSORS] = {0};
  peri_status status = dnn_create(&tensors[result], plan->owner->device, problem->dtype, &problem->tensors[result]);
  for (int i = 0; i < TENSORS && !status; i++)
    if (i != result) status = dnn_prepare(&tensors[i], given[i], &problem->tensors[i]);
  if (!status) status = dnn_submit(plan, names[result], tensors, TENSORS, 1U << result, 0);
  if (!status) status = array_publish(out, &tensors[result]);
  for (int i = 0; i < TENSORS; i++) storage_release(tensors[i]._storage);
  return status;
}

static peri_status convolve(peri_array *out, dnn_kind kind, const peri_array *x, const peri_array *w,
                            const peri_array *y, const perix_convolution *how) {
  const peri_array *const given[TENSORS] = {x, w, y};
  const int result = kind == DNN_CONVOLVE ? DNN_Y : kind == DNN_CONVOLVE_INPUT ? DNN_X : DNN_W;
  const peri_array *leader = result == DNN_X ? y : x;
  TRY(array_check(leader));
  const peri_dtype dtype = leader->_dtype;
  for (int i = 0; i < TENSORS; i++)
    if (i != result) TRY(dnn_check(given[i], leader, dtype));
  int64_t y_shape[DNN_RANK];
  const int64_t *shapes[TENSORS] = {result == DNN_X ? how->shape : x->_shape, result == DNN_W ? how->shape : w->_shape,
                                    y_shape};
  if (!is_ordinary(shapes[DNN_X], shapes[DNN_W], how)) return PERI_OK;
  TRY(infer_shape(y_shape, shapes[DNN_X], shapes[DNN_W], how));
  if (result != DNN_Y) TRY(dnn_check_shape(y, y_shape));
  peri_array sized;
  TRY(array_lay_out(&sized, dtype, DNN_RANK, shapes[result]));
  device *on = leader->_storage->device;
  if (!on->backend->dnn || dtype < PERI_FLOAT16 || dtype > PERI_FLOAT64) return PERI_OK;

  dnn_problem problem = {.kind = kind, .dtype = dtype, .tf32 = how->tf32 && dtype == PERI_FLOAT32};
  memcpy(problem.stride, how->stride, sizeof problem.stride);
  memcpy(problem.padding, how->padding, sizeof problem.padding);
  memcpy(problem.dilation, how->dilation, sizeof problem.dilation);
  for (int i = 0; i < TENSORS; i++) problem.tensors[i] = dnn_dense(shapes[i], order_of(leader));
  library_plan plan;
  TRY(dnn_find_plan(on, &problem, &plan));
  const peri_status status = plan.handle ? submit(out, &plan, &problem, given, result) : PERI_OK;
  storage_release(plan.owner);
  return status;
}

peri_status perix_convolve(peri_array *y, const peri_array *x, const peri_array *w, const perix_convolution *how) {
  return LOCKED(convolve(y, DNN_CONVOLVE, x, w, NULL, how));
}

peri_status perix_convolve_input(peri_array *dx, const peri_array *dy, const peri_array *w,
                                 const perix_convolution *how) {
  return LOCKED(convolve(dx, DNN_CONVOLVE_INPUT, NULL, w, dy, how));
}

peri_status perix_convolve_weight(peri_array *dw, const peri_array *dy, const peri_array *x,
                                  const perix_convolution *how) {
  return LOCKED(convolve(dw, DNN_CONVOLVE_WEIGHT, x, NULL, dy, how));
}
