// A CSR matrix times dense columns, split by merge path (Merrill and Garland, 2016): each block gets as many entries
// and ends of rows as any other, however skewed the rows are. The order of the sums depends only on the structure.
// perigee.sparse compiles this as a module.
#pragma once

// Offsets and columns count from 1. Tile `t` ends the rows from `ends[t]` up to `ends[t + 1]`, counted from 0. What it
// has of the row after those is its carry.
template <class T, int Tile, int Threads>
__global__ void multiply(T *__restrict__ y, T *__restrict__ carries, const int *__restrict__ ends,
                         const int *__restrict__ offsets, const int *__restrict__ columns, const T *__restrict__ values,
                         const T *__restrict__ x, int entries, int width) {
  constexpr int LONG_ROW = 32, WARP = 32;
  __shared__ T products[Tile];
  __shared__ int long_rows[Tile / LONG_ROW + 1], long_count;
  const int tile = int(blockIdx.x / unsigned(width)), column = int(blockIdx.x % unsigned(width));
  const int thread = int(threadIdx.x), first_row = ends[tile], last_row = ends[tile + 1];
  const int first = int((long long)tile * Tile - first_row);
  const int count = int(min((long long)(tile + 1) * Tile - last_row, (long long)entries) - first);
  if (thread == 0) long_count = 0;
#pragma unroll
  for (int step = 0; step < Tile / Threads; step++) {
    const int i = step * Threads + thread;
    if (i < count) products[i] = values[first + i] * x[(long long)(columns[first + i] - 1) * width + column];
  }
  __syncthreads();

  const auto begin_of = [&](int row) { return max(offsets[row] - 1 - first, 0); };
  const auto end_of = [&](int row) { return row < last_row ? offsets[row + 1] - 1 - first : count; };
  const auto place_of = [&](int row) {
    return row < last_row ? y + (long long)row * width + column : carries + blockIdx.x;
  };
  for (int row = first_row + thread; row <= last_row; row += Threads) {
    const int begin = begin_of(row), end = end_of(row);
    if (end - begin > LONG_ROW) {
      long_rows[atomicAdd(&long_count, 1)] = row;
      continue;
    }
    T sum = 0;
    for (int i = begin; i < end; i++) sum += products[i];
    *place_of(row) = sum;
  }
  __syncthreads();

  for (int n = thread / WARP; n < long_count; n += Threads / WARP) {
    const int row = long_rows[n], end = end_of(row);
    T sum = 0;
    for (int i = begin_of(row) + thread % WARP; i < end; i += WARP) sum += products[i];
    for (int by = WARP / 2; by > 0; by /= 2) sum += __shfl_xor_sync(~0U, sum, by);
    if (thread % WARP == 0) *place_of(row) = sum;
  }
}

// The tile that ends a row adds the carries of those before it.
template <class T>
__global__ void add_carries(T *__restrict__ y, const T *__restrict__ carries, const int *__restrict__ ends, int tiles,
                            int width) {
  const long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  const int tile = int(at / width), column = int(at % width);
  if (tile == 0 || tile >= tiles || ends[tile + 1] == ends[tile]) return;
  double sum = 0;
  for (int t = tile - 1; t >= 0 && ends[t + 1] == ends[tile]; t--) sum += carries[(long long)t * width + column];
  T *place = y + (long long)ends[tile] * width + column;
  *place = T(*place + sum);
}
