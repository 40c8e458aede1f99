// Fills a new, contiguous array, 16 bytes for each thread, with values that depend only on their position.
#pragma once
#include "perigee/detail/cursor.cuh"

namespace perigee {
namespace detail {

struct GenerateParameters {
  char *data;
  u64 count;
  u64 words[3];
};

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits for each key and counter.
PERIGEE_INLINE void philox(u32 (&x)[4], u64 key, u64 counter_low, u64 counter_high) {
  x[0] = u32(counter_low), x[1] = u32(counter_low >> 32), x[2] = u32(counter_high), x[3] = u32(counter_high >> 32);
#pragma unroll
  for (u32 round = 0; round < 10; round++) {
    const u64 left = u64(x[0]) * 0xD2511F53U;
    const u64 right = u64(x[2]) * 0xCD9E8D57U;
    x[0] = u32(right >> 32) ^ x[1] ^ (u32(key) + round * 0x9E3779B9U);
    x[2] = u32(left >> 32) ^ x[3] ^ (u32(key >> 32) + round * 0xBB67AE85U);
    x[1] = u32(right);
    x[3] = u32(left);
  }
}

// Words: first, step.
struct Integers {
  template <class T, int N> static PERIGEE_INLINE void fill(T (&values)[N], u64 pack, const GenerateParameters &p) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = cast<T>(i64(p.words[0] + (pack * N + i) * p.words[1]));
  }
};

// Words: first, step, last.
struct Numbers {
  template <class T, int N> static PERIGEE_INLINE void fill(T (&values)[N], u64 pack, const GenerateParameters &p) {
#pragma unroll
    for (int i = 0; i < N; i++) {
      const u64 index = pack * N + i;
      const f64 along = from_bits<f64>(p.words[0]) + f64(index) * from_bits<f64>(p.words[1]);
      values[i] = cast<T>(index + 1 == p.count ? from_bits<f64>(p.words[2]) : along);
    }
  }
};

// Words: seed, draw. A value is the top bits of its share of the block, as many as its type can hold exactly.
struct Uniform {
  template <class T, int N> static PERIGEE_INLINE void fill(T (&values)[N], u64 pack, const GenerateParameters &p) {
    u32 x[4];
    philox(x, p.words[0], pack, p.words[1]);
#pragma unroll
    for (int i = 0; i < N; i++) {
      if constexpr (same<T, f64>) {
        values[i] = f64((u64(x[2 * i + 1]) << 32 | x[2 * i]) >> 11) * 0x1p-53;
      } else if constexpr (same<T, f32>) {
        values[i] = f32(x[i] >> 8) * 0x1p-24F;
      } else {
        constexpr int bits = same<T, f16> ? 11 : 8;
        values[i] = cast<T>(f32(u16(x[i / 2] >> i % 2 * 16) >> (16 - bits)) / (1 << bits));
      }
    }
  }
};

template <class Source, class T> PERIGEE_INLINE void generate(const GenerateParameters &p) {
  constexpr int width = 16 / sizeof(T);
  const u64 pack = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (pack * width >= p.count) return;
  T values[width];
  Source::fill(values, pack, p);
  const u64 left = p.count - pack * width;
  store_pack<width>(p.data + pack * 16, values, left < width ? int(left) : width);
}

} // namespace detail
} // namespace perigee
