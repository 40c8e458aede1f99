// The direct correlation of a volume with a filter. A warp stages a stretch of one row in shared memory, and each of
// its threads slides a window of registers over that for `Run` neighbouring results. `Run` is odd, so that the threads'
// reads fall in different banks. perigee.compose.correlation compiles this as a module.
#pragma once

struct Extents {
  long long z, y, x;
};

// Result `p` is the sum over `k` of `filter[k] * signal[p + start + k]`, and the signal is 0 beyond its ends.
template <class T, int Run, int Warps>
__global__ void correlate(T *__restrict__ result, const T *__restrict__ signal, const T *__restrict__ filter,
                          Extents results, Extents signals, Extents taps, Extents start) {
  constexpr int WARP = 32, STRETCH = WARP * Run, PIECE = 8;
  __shared__ T staged[Warps][STRETCH + WARP];
  const int lane = int(threadIdx.x) % WARP;
  T *const own = staged[threadIdx.x / WARP];
  // Neighbouring warps take neighbouring rows, which share most of what they read.
  const long long warp = (long long)blockIdx.x * Warps + threadIdx.x / WARP, rows = results.z * results.y;
  const long long row = warp % rows, x = warp / rows * STRETCH, z = row / results.y, y = row % results.y;
  if (x >= results.x) return;

  T sums[Run] = {};
  const int width = int(taps.x);
  for (long long from_z = z + start.z; from_z < z + start.z + taps.z; from_z++)
    for (long long from_y = y + start.y; from_y < y + start.y + taps.y; from_y++, filter += width)
      for (int first = 0; first < width; first += WARP) {
        const long long from_x = x + start.x + first, at = (from_z * signals.y + from_y) * signals.x + from_x;
        const bool is_inside = from_z >= 0 && from_z < signals.z && from_y >= 0 && from_y < signals.y;
        const int low = int(max(-from_x, 0LL)), high = is_inside ? int(min(signals.x - from_x, 2LL * STRETCH)) : 0;
        T loaded[Run + 1];
#pragma unroll
        for (int i = 0; i <= Run; i++)
          loaded[i] = i * WARP + lane >= low && i * WARP + lane < high ? signal[at + i * WARP + lane] : 0;
        __syncwarp();
#pragma unroll
        for (int i = 0; i <= Run; i++) own[i * WARP + lane] = loaded[i];
        __syncwarp();
        for (int piece = 0; piece < min(width - first, WARP); piece += PIECE) {
          T window[Run + PIECE - 1];
#pragma unroll
          for (int i = 0; i < Run + PIECE - 1; i++) window[i] = own[lane * Run + piece + i];
#pragma unroll
          for (int k = 0; k < PIECE; k++) {
            if (first + piece + k >= width) break;
            const T weight = filter[first + piece + k];
#pragma unroll
            for (int i = 0; i < Run; i++) sums[i] += weight * window[i + k];
          }
        }
      }

  __syncwarp();
#pragma unroll
  for (int i = 0; i < Run; i++) own[lane * Run + i] = sums[i];
  __syncwarp();
#pragma unroll
  for (int i = 0; i < Run; i++)
    if (x + i * WARP + lane < results.x) result[row * results.x + x + i * WARP + lane] = own[i * WARP + lane];
}
