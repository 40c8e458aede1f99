// Kernels that screen the matrices of a solver call. They flag those that are not finite or not symmetric, and replace
// NaN and infinity with 0 so that no library sees them.
#pragma once
#include "perigee/detail/common/grid_sync.cuh"
#include "perigee/detail/linalg/args.h"

namespace perigee {
namespace detail {

PERIGEE_INLINE void ErrorFlags::set(u64 matrix, u32 kind) const {
  store_relaxed<u8>(static_cast<u8 *>(bytes) + matrix * MATRIX_ERROR_KINDS + kind, 1);
}

// A real element has one part, and a complex element two.
template <class Part, u32 Parts> struct Element {
  Part parts[Parts];

  PERIGEE_INLINE bool is_finite() const { return parts[0] * 0 + parts[Parts - 1] * 0 == 0; }
  // The magnitude of the larger part, which is within a factor of the square root of 2 of the modulus.
  PERIGEE_INLINE Part size() const {
    const Part first = fabs(parts[0]), last = fabs(parts[Parts - 1]);
    return first > last ? first : last;
  }
};

// A thread takes `PerThread` elements, which are blockDim.x apart.
template <class Part, u32 Parts, u32 PerThread> PERIGEE_INLINE void screen(const ScreenArgs &p) {
  u64 index = u64(blockIdx.x) * blockDim.x * PerThread + threadIdx.x;
  u32 row = u32(index % p.rows);
  u32 column = u32(index / p.rows % p.columns);
  for (u32 iteration = 0; iteration < PerThread && index < p.count; iteration++, index += blockDim.x) {
    Part *parts = static_cast<Part *>(p.data) + index * Parts;
    const bool replaced = p.changes & (SCREEN_IDENTITY | (row < column   ? SCREEN_LOWER
                                                          : row > column ? SCREEN_UPPER
                                                                         : SCREEN_UNIT));
    if (p.changes & SCREEN_PIVOTS && row == column && parts[0] == 0 && parts[Parts - 1] == 0)
      p.error_flags.set(index / p.rows / p.columns, MATRIX_BAD_RESULT);
    for (u32 i = 0; i < Parts; i++) {
      if (replaced) {
        parts[i] = Part(i == 0 && row == column);
      } else if (p.nonfinite_error != MATRIX_NO_ERROR && parts[i] * 0 != 0) {
        p.error_flags.set(index / p.rows / p.columns, p.nonfinite_error);
        parts[i] = 0;
      } else if (i == 1 && p.changes & SCREEN_CONJUGATE) {
        parts[i] = -parts[i];
      }
    }
    row += blockDim.x;
    if (row >= p.rows) {
      column = (column + row / p.rows) % p.columns;
      row %= p.rows;
    }
  }
}

// Compares each element of the lower triangle with its transpose. They may differ by `tolerance` times their own size
// or the geometric mean of their two diagonal elements, or by `noise` times the matrix's largest element. A thread
// takes `PerThread` adjacent elements of a row, so that their transposes are contiguous and share a memory sector.
template <class Part, u32 Parts, u32 PerThread> PERIGEE_INLINE void compare_triangles(const SymmetryArgs &p) {
  using T = Element<Part, Parts>;
  const u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x, n = p.n,
            threads_per_row = (n + PerThread - 1) / PerThread;
  const u64 row = index % n, start = index / n % threads_per_row * PerThread, matrix = index / n / threads_per_row;
  if (index >= p.count || start > row) return;
  T *a = static_cast<T *>(p.data) + matrix * n * n;
  T below[PerThread], above[PerThread];
  Part largest = 0;
#pragma unroll
  for (u32 k = 0; k < PerThread; k++) {
    const u64 column = start + k < row ? start + k : row;
    below[k] = a[column * n + row];
    above[k] = a[row * n + column];
    if (below[k].size() > largest) largest = below[k].size();
  }
  if (p.measuring) {
    const u64 bits = from_bits<u64>(f64(largest));
    if (bits > load_relaxed(p.largest + matrix)) atomicMax(p.largest + matrix, bits);
    return;
  }
  const Part noise = p.largest ? Part(p.noise * from_bits<f64>(p.largest[matrix])) : 0;
  bool finite = true, symmetric = true;
#pragma unroll
  for (u32 k = 0; k < PerThread; k++) {
    const u64 column = start + k;
    if (column > row) continue;
    T gap;
    for (u32 i = 0; i < Parts; i++) gap.parts[i] = below[k].parts[i] + (i ? above[k].parts[i] : -above[k].parts[i]);
    if (!below[k].is_finite() || !above[k].is_finite()) {
      finite = false;
      a[column * n + row] = a[row * n + column] = T{};
    } else if (gap.size() > noise && gap.size() > Part(p.tolerance) * below[k].size()) {
      const Part mean = sqrt(fabs(a[row * n + row].parts[0])) * sqrt(fabs(a[column * n + column].parts[0]));
      if (gap.size() > Part(p.tolerance) * mean) symmetric = false;
    }
    if (Parts == 2 && column == row) a[row * n + row].parts[Parts - 1] = 0;
  }
  if (!finite) p.error_flags.set(matrix, MATRIX_BAD_INPUT);
  if (!symmetric) p.error_flags.set(matrix, MATRIX_ASYMMETRIC);
}

} // namespace detail
} // namespace perigee
