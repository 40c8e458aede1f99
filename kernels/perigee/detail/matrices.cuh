// What linear algebra needs that its libraries lack: products of integers, and a pass over matrices in place.
#pragma once
#include "perigee/detail/relay.cuh"

namespace perigee {
namespace detail {

// Distances in elements.
struct Factor {
  const void *data;
  u64 down, across, step;
};

struct ProductParameters {
  Factor a, b;
  void *c; // Column-major.
  u64 m, n, k, count;
};

// One thread for each element. T is bool or unsigned, as signed integers wrap to the same bits.
template <class T> PERIGEE_INLINE void multiply_integers(const ProductParameters &p) {
  using Stored = Choose<same<T, bool>, u8, T>;
  using Sum = Choose<sizeof(T) == 8, u64, u32>;
  const u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index >= p.count) return;
  const u64 matrix = index / p.m / p.n;
  const Stored *a = static_cast<const Stored *>(p.a.data) + matrix * p.a.step + index % p.m * p.a.down;
  const Stored *b = static_cast<const Stored *>(p.b.data) + matrix * p.b.step + index / p.m % p.n * p.b.across;
  Sum sum = 0;
  for (u64 i = 0; i < p.k; i++) {
    const Sum product = Sum(a[i * p.a.across]) * Sum(b[i * p.b.down]);
    sum = same<T, bool> ? sum | product : sum + product;
  }
  static_cast<T *>(p.c)[index] = T(sum);
}

// As in src/ops/factoring.h.
enum Screening : u32 { KEEP_LOWER = 1, REAL_DIAGONAL = 2, CONJUGATE = 4, IDENTITY = 8 };

struct ScreenParameters {
  void *data; // Column-major matrices, with no gaps.
  i32 *marks; // One for each matrix.
  u64 count;
  u32 rows, columns;
  u32 changes;
  i32 mark; // Unless 0, what a matrix with no mark yet gets for an element that is not finite, which becomes 0.
};

// Works on the parts of T, which are one or two. A thread takes `Each` elements, a block's width apart.
template <class Part, u32 Parts, u32 Each> PERIGEE_INLINE void screen(const ScreenParameters &p) {
  u64 index = u64(blockIdx.x) * blockDim.x * Each + threadIdx.x;
  u32 row = u32(index % p.rows);
  u32 column = u32(index / p.rows % p.columns);
  for (u32 turn = 0; turn < Each && index < p.count; turn++, index += blockDim.x) {
    Part *parts = static_cast<Part *>(p.data) + index * Parts;
    const bool dropped = p.changes & KEEP_LOWER && row < column;
    for (u32 i = 0; i < Parts; i++) {
      if (dropped || p.changes & IDENTITY || (i == 1 && p.changes & REAL_DIAGONAL && row == column)) {
        parts[i] = Part(p.changes & IDENTITY && i == 0 && row == column);
      } else if (p.mark && parts[i] * 0 != 0) {
        i32 *mark = p.marks + index / p.rows / p.columns;
        if (peek_word(mark) == 0) post_word(mark, p.mark);
        parts[i] = 0;
      } else if (i == 1 && p.changes & CONJUGATE) {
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

} // namespace detail
} // namespace perigee
