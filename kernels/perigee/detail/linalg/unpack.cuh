// Kernels that turn the packed results of getrf and geev into those that users get.
#pragma once
#include "perigee/detail/linalg/screen.cuh"

namespace perigee {
namespace detail {

// A thread follows one row through the swaps, and writes where it ends, from 1.
template <class Part, u32 Parts> PERIGEE_INLINE void unpack_permutation(const UnpackArgs &p, u64 index) {
  const u32 swaps = p.rows < p.columns ? p.rows : p.columns;
  const i32 *pivots = static_cast<const i32 *>(p.values) + index / p.rows * swaps;
  u32 row = u32(index % p.rows);
  for (u32 i = 0; i < swaps; i++) {
    const u32 other = u32(pivots[i] - 1);
    row = row == i ? other : row == other ? i : row;
  }
  static_cast<i64 *>(p.results[0])[index] = row + 1;
}

// A complex number times a power of two, whose products neither overflow nor underflow.
struct ScaledComplex {
  f64 real, imag;
  i64 exponent;

  PERIGEE_INLINE ScaledComplex normalised() const {
    int shift = 0;
    frexp(fmax(fabs(real), fabs(imag)), &shift);
    return {ldexp(real, -shift), ldexp(imag, -shift), exponent + shift};
  }
  PERIGEE_INLINE ScaledComplex operator*(const ScaledComplex &b) const {
    return {real * b.real - imag * b.imag, real * b.imag + imag * b.real, exponent + b.exponent};
  }
};

// A thread or a warp multiplies the diagonal of one matrix. It writes the determinant, or its sign and the logarithm of
// its size.
template <class Part, u32 Parts> PERIGEE_INLINE void unpack_determinant(const UnpackArgs &p, u64 index) {
  const u64 n = p.rows, matrix = index / p.lanes;
  const Element<Part, Parts> *factors = static_cast<const Element<Part, Parts> *>(p.matrices) + matrix * n * n;
  const i32 *pivots = static_cast<const i32 *>(p.values) + matrix * n;
  ScaledComplex product = {1, 0, 0};
  for (u64 i = index % p.lanes; i < n; i += p.lanes) {
    const Element<Part, Parts> pivot = factors[i * n + i];
    const f64 sign = u64(pivots[i]) == i + 1 ? 1 : -1;
    const ScaledComplex factor = {sign * pivot.parts[0], Parts == 2 ? sign * pivot.parts[Parts - 1] : 0, 0};
    product = (product * factor.normalised()).normalised();
  }
  for (int by = int(p.lanes) / 2; by > 0; by /= 2) {
    const ScaledComplex other = {__shfl_xor_sync(~0U, product.real, by), __shfl_xor_sync(~0U, product.imag, by),
                                 __shfl_xor_sync(~0U, product.exponent, by)};
    product = (product * other).normalised();
  }
  if (index % p.lanes) return;
  const f64 size = hypot(product.real, product.imag), ln2 = 0.6931471805599453;
  // A matrix has fewer than 2^16 rows, so the exponent fits in an int.
  const int exponent = int(product.exponent);
  for (u32 i = 0; i < Parts; i++) {
    const f64 part = i ? product.imag : product.real;
    const f64 result = part == 0 ? 0 : p.results[1] ? part / size : ldexp(part, exponent);
    static_cast<Part *>(p.results[0])[matrix * Parts + i] = Part(result);
  }
  // A determinant near 1 takes its logarithm whole, as the two terms would cancel.
  const bool is_near_one = exponent == 0 || exponent == 1;
  if (p.results[1])
    static_cast<Part *>(p.results[1])[matrix] =
        Part(is_near_one ? log(ldexp(size, exponent)) : log(size) + exponent * ln2);
}

// For a real matrix, a thread writes one element of the row-major complex eigenvectors, and those of the first row
// write the eigenvalues. If there are no vectors, that is the only row.
template <class Part, u32 Parts> PERIGEE_INLINE void unpack_eigenpairs(const UnpackArgs &p, u64 index) {
  using Pair = Element<Part, 2>;
  const u64 n = p.rows, rows = p.results[1] ? n : 1;
  const u64 column = index % n, row = index / n % rows, matrix = index / n / rows;
  const Part *values = static_cast<const Part *>(p.values) + matrix * 2 * n;
  const Part imag = values[n + column];
  if (row == 0) static_cast<Pair *>(p.results[0])[matrix * n + column] = {{values[column], imag}};
  if (!p.results[1]) return;
  const Part *own = static_cast<const Part *>(p.matrices) + (matrix * n + column) * n + row;
  // After a failure the values may be anything, so a pair's other column may not exist.
  Pair element = {{*own, 0}};
  if (imag > 0 && column + 1 < n) element = {{*own, *(own + n)}};
  if (imag < 0 && column > 0) element = {{*(own - n), -*own}};
  static_cast<Pair *>(p.results[1])[index] = element;
}

} // namespace detail
} // namespace perigee
