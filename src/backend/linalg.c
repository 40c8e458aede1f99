/* Steps through the batch of a solver request, for the routines that take one matrix at a time. */
#include "backend/linalg.h"

#include "base/dtype.h"

static int64_t value_size(const solver_request *request) {
  const int64_t real_size = dtype_size(dtype_real(request->dtype));
  switch (request->kind) {
  case SOLVER_LU: return sizeof(int32_t);
  case SOLVER_QR:
  case SOLVER_FORM_Q: return dtype_size(request->dtype);
  case SOLVER_EIG: return 2 * real_size;
  default: return real_size;
  }
}

solver_request solver_request_at(const solver_request *request, int64_t index) {
  solver_request one = *request;
  const bool is_qr = one.kind == SOLVER_QR || one.kind == SOLVER_FORM_Q;
  const int64_t size = dtype_size(one.dtype);
  one.batch = 1;
  one.a += index * one.m * (is_qr ? linalg_max(one.n, one.columns) : one.n) * size;
  if (one.x) one.x += index * one.m * one.columns * size;
  if (one.y) one.y += index * one.n * one.n * size;
  if (one.values) one.values += index * linalg_min(one.m, one.n) * value_size(request);
  one.info += index;
  return one;
}
