// A CSR matrix times dense columns, split by merge path (Merrill and Garland, 2016): each block gets as many entries
// and ends of rows as any other, however skewed the rows are. The order of the sums depends only on the structure.
// perigee.sparse compiles this as a module.
#pragma once

constexpr int WARP = 32;

template <class T> __device__ T sum_of_warp(T sum) {
  for (int by = WARP / 2; by > 0; by /= 2) sum += __shfl_xor_sync(~0U, sum, by);
  return sum;
}

// Offsets and columns count from 1. Tile `t` ends the rows from `ends[t]` up to `ends[t + 1]`, counted from 0. What it
// has of the row after those is its carry. If `w` is given, each warp also writes its share of the inner product of
// `w` and `y`, which spares a solver one pass over both.
template <class T, int Tile, int Threads>
__global__ void __launch_bounds__(Threads)
    multiply(T *__restrict__ y, T *__restrict__ carries, const int *__restrict__ ends, const int *__restrict__ offsets,
             const int *__restrict__ columns, const T *__restrict__ values, const T *__restrict__ x,
             const T *__restrict__ w, T *__restrict__ shares, int entries, int width) {
  constexpr int LONG_ROW = 32, STEPS = Tile / Threads;
  // The tile's products, and then where each of its rows ends among them.
  __shared__ T slots[Tile];
  __shared__ int long_rows[Tile / LONG_ROW + 1], long_count;
  const int tile = int(blockIdx.x / unsigned(width)), column = int(blockIdx.x % unsigned(width));
  const int thread = int(threadIdx.x), first_row = ends[tile], rows = ends[tile + 1] - first_row;
  const int first = int((long long)tile * Tile - first_row), count = min(Tile - rows, entries - first);
  if (thread == 0) long_count = 0;

  // The matrix is read once, so it is kept from pushing `x` out of the caches.
  int indices[STEPS];
  T factors[STEPS];
#pragma unroll
  for (int step = 0; step < STEPS; step++) {
    const int i = step * Threads + thread;
    indices[step] = __ldcs(i < count ? columns + first + i : offsets + first_row + min(i - count + 1, rows));
    factors[step] = i < count ? __ldcs(values + first + i) : 0;
  }
#pragma unroll
  for (int step = 0; step < STEPS; step++) {
    const int i = step * Threads + thread, index = indices[step] - 1;
    const T element = i < count ? x[(long long)index * width + column] : 0;
    factors[step] = i < count ? factors[step] * element : T(index - first);
  }
#pragma unroll
  for (int step = 0; step < STEPS; step++) slots[step * Threads + thread] = factors[step];
  __syncthreads();

  const auto begin_of = [&](int row) { return row > 0 ? int(slots[count + row - 1]) : 0; };
  const auto end_of = [&](int row) { return row < rows ? int(slots[count + row]) : count; };
  const auto place_of = [&](int row) {
    return row < rows ? y + (long long)(first_row + row) * width + column : carries + blockIdx.x;
  };
  T share = 0;
  // Sums the short rows, and lists the others; or later, takes the others' sums from their first slots.
  const auto finish_rows = [&](bool is_later) {
    for (int row = thread; row <= rows; row += Threads) {
      const int begin = begin_of(row), end = end_of(row);
      const bool is_long = end - begin > LONG_ROW;
      if (is_long && !is_later) long_rows[atomicAdd(&long_count, 1)] = row;
      if (is_long != is_later) continue;
      const T weight = w && begin < end ? w[(long long)(first_row + row) * width + column] : 0;
      T sum = 0;
#pragma unroll 1
      for (int i = begin; i < (is_long ? begin + 1 : end); i++) sum += slots[i];
      *place_of(row) = sum;
      share += weight * sum;
    }
  };
  finish_rows(false);
  __syncthreads();

  if (long_count > 0) {
    for (int n = thread / WARP; n < long_count; n += Threads / WARP) {
      const int begin = begin_of(long_rows[n]), end = end_of(long_rows[n]);
      T sum = 0;
      for (int i = begin + thread % WARP; i < end; i += WARP) sum += slots[i];
      sum = sum_of_warp(sum);
      if (thread % WARP == 0) slots[begin] = sum;
    }
    __syncthreads();
    finish_rows(true);
  }
  if (!w) return;
  share = sum_of_warp(share);
  if (thread % WARP == 0) shares[(long long)blockIdx.x * (Threads / WARP) + thread / WARP] = share;
}

// For each tile that ends a row, a warp adds the carries of the earlier tiles that hold some of that row.
template <class T, int Tile>
__global__ void add_carries(T *__restrict__ y, const T *__restrict__ carries, const int *__restrict__ ends,
                            const int *__restrict__ offsets, int tiles, int width) {
  const unsigned warp = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
  const int tile = int(warp / unsigned(width)), column = int(warp % unsigned(width)), lane = int(threadIdx.x % WARP);
  if (tile >= tiles || ends[tile + 1] == ends[tile]) return;
  const int row = ends[tile];
  T *place = y + (long long)row * width + column;
  double sum = lane == 0 ? *place : 0;
  for (int t = int(((long long)offsets[row] - 1 + row) / Tile) + lane; t < tile; t += WARP)
    sum += carries[(long long)t * width + column];
  sum = sum_of_warp(sum);
  if (lane == 0) *place = T(sum);
}
