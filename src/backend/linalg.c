/* Steps through the batch of a factorisation, for the libraries that take one matrix at a time. */
#include "backend/linalg.h"

#include "base/dtype.h"

factor_request factor_member(const factor_request *request, int64_t index) {
  factor_request one = *request;
  const bool reflects = one.kind == FACTOR_QR || one.kind == FACTOR_Q;
  const int64_t size = dtype_size(one.dtype);
  one.batch = 1;
  one.a += index * one.m * (reflects ? linalg_most(one.n, one.columns) : one.n) * size;
  if (one.x) one.x += index * one.m * one.columns * size;
  if (one.y) one.y += index * one.n * one.n * size;
  if (one.values)
    one.values += index * linalg_least(one.m, one.n) * (reflects ? size : dtype_size(dtype_real(one.dtype)));
  one.outcomes += index;
  return one;
}
