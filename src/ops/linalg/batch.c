/* Checks and views of batches of matrices. */
#include "ops/linalg/batch.h"

#include <limits.h>

int64_t matrix_count(const peri_array *self) {
  int64_t count = 1;
  for (int d = 0; d < self->_rank - 2; d++) count *= self->_shape[d];
  return count;
}

peri_status matrix_check(const peri_array *self, int rank) {
  TRY(array_check(self));
  if (dtype_class(self->_dtype) == PERIX_STRUCT)
    return FAIL(PERI_INVALID, "expected numbers, got an array of %s; field(name) gives a view of one member",
                dtype_name(self->_dtype));
  if (self->_rank >= rank) return PERI_OK;
  return FAIL(PERI_INVALID, "expected %s, got shape %s", rank == 1 ? "a vector or a matrix" : "a matrix",
              format_shape(self->_rank, self->_shape).chars);
}

peri_status matrix_check_square(const peri_array *self) {
  TRY(matrix_check(self, 2));
  if (matrix_rows(self) == matrix_columns(self)) return PERI_OK;
  return FAIL(PERI_INVALID, "expected a square matrix, got shape %s", format_shape(self->_rank, self->_shape).chars);
}

peri_status matrix_check_elements(int64_t rows, int64_t columns) {
  if (columns == 0 || rows <= INT_MAX / columns) return PERI_OK;
  return FAIL(PERI_INVALID, "this needs a matrix of shape %s, and the limit is 2^31 - 1 elements",
              format_shape(2, (const int64_t[]){rows, columns}).chars);
}

peri_status matrix_check_system(peri_array *rhs, peri_array *whole, const peri_array *a, const peri_array *b) {
  TRY(matrix_check_square(a));
  TRY(matrix_check(b, 1));
  TRY(array_check_pair(a, b));
  const int64_t n = matrix_rows(a);
  *rhs = b->_rank == 1 ? matrix_from_vector(b) : *b;
  if (matrix_rows(rhs) != n)
    return FAIL(PERI_INVALID, "a matrix of shape %s does not fit a right-hand side of shape %s",
                format_shape(a->_rank, a->_shape).chars, format_shape(b->_rank, b->_shape).chars);
  return matrix_broadcast(whole, a, rhs, n, n);
}

peri_array matrix_top_left(const peri_array *self, int64_t rows, int64_t columns) {
  peri_array view = *self;
  view._shape[view._rank - 2] = rows;
  view._shape[view._rank - 1] = columns;
  return view;
}

peri_array matrix_transposed(const peri_array *self) {
  const int last = self->_rank - 1;
  peri_array view = *self;
  for (int d = last - 1; d <= last; d++) {
    view._shape[d] = self->_shape[2 * last - 1 - d];
    view._strides[d] = self->_strides[2 * last - 1 - d];
  }
  return view;
}

peri_array matrix_from_vector(const peri_array *self) {
  peri_array view = *self;
  view._rank = 2;
  view._shape[1] = 1;
  view._strides[1] = dtype_size(self->_dtype);
  return view;
}

void matrix_squeeze(peri_array *self, int dim) {
  self->_rank--;
  for (int d = dim; d < self->_rank; d++) {
    self->_shape[d] = self->_shape[d + 1];
    self->_strides[d] = self->_strides[d + 1];
  }
}

static int64_t extent_from_end(const peri_array *self, int back) {
  return back > self->_rank ? 1 : self->_shape[self->_rank - back];
}

peri_status matrix_broadcast(peri_array *out, const peri_array *a, const peri_array *b, int64_t rows, int64_t columns) {
  const int rank = a->_rank > b->_rank ? a->_rank : b->_rank;
  for (int back = 3; back <= rank; back++) {
    const int64_t first = extent_from_end(a, back);
    const int64_t second = extent_from_end(b, back);
    if (first != second && first != 1 && second != 1)
      return FAIL(PERI_INVALID, "cannot broadcast the batches of shapes %s and %s",
                  format_shape(a->_rank, a->_shape).chars, format_shape(b->_rank, b->_shape).chars);
    out->_shape[rank - back] = first == 1 ? second : first;
  }
  out->_rank = rank;
  out->_shape[rank - 2] = rows;
  out->_shape[rank - 1] = columns;
  return PERI_OK;
}
