// Fills a contiguous array, in packs of 16 bytes, with values that depend only on their position.
#pragma once
#include "perigee/detail/cursor.cuh"
#include "perigee/rng.cuh"

namespace perigee {
namespace detail {

struct GenerateParameters {
  char *data;
  u64 count;
  u64 words[3];
  random_draw draw;
};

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

PERIGEE_INLINE u64 joined(const u32 *x) { return u64(x[1]) << 32 | x[0]; }

// A value is the top bits of its share of the block, as many as its type can hold exactly.
struct Uniform {
  template <class T, int N> static PERIGEE_INLINE void fill(T (&values)[N], u64 pack, const GenerateParameters &p) {
    u32 x[4];
    p.draw.random_block(x, pack);
#pragma unroll
    for (int i = 0; i < N; i++) {
      if constexpr (same<T, f64>) {
        values[i] = unit_fraction(joined(x + 2 * i));
      } else if constexpr (same<T, f32>) {
        values[i] = unit_fraction(x[i]);
      } else {
        constexpr int bits = same<T, f16> ? 11 : 8;
        values[i] = cast<T>(f32(u16(x[i / 2] >> i % 2 * 16) >> (16 - bits)) / (1 << bits));
      }
    }
  }
};

// Words: the standard deviation. The 16-bit floats round what float32 would give.
struct Normal {
  template <class T, int N> static PERIGEE_INLINE void fill(T (&values)[N], u64 pack, const GenerateParameters &p) {
    using Real = Choose<same<T, f64>, f64, f32>;
    constexpr int each = 16 / sizeof(Real);
#pragma unroll
    for (int block = 0; block < N / each; block++) {
      u32 x[4];
      Real normals[each];
      p.draw.random_block(x, pack * (N / each) + block);
      if constexpr (same<T, f64>) {
        normal_pair(joined(x), joined(x + 2), normals);
      } else {
        normal_pair(x[0], x[1], normals);
        normal_pair(x[2], x[3], normals + 2);
      }
#pragma unroll
      for (int i = 0; i < each; i++) values[block * each + i] = cast<T>(normals[i] * from_bits<Real>(p.words[0]));
    }
  }
};

// Words: the lowest value, the number of choices (0 for 2^64), and the least low half of a product that is fair
// (Lemire, 2019). An unfair one takes the same word of a block that no array reaches. A try takes 32 bits,
// unless a fill is of only two values.
struct Choice {
  static constexpr u64 retry_step = 1ULL << 48;

  template <class Bits> static PERIGEE_INLINE bool choose(Bits bits, const GenerateParameters &p, u64 &chosen) {
    const u64 product = bits * p.words[1];
    chosen = p.words[0] + (sizeof bits == 4 ? product >> 32 : p.words[1] ? __umul64hi(bits, p.words[1]) : bits);
    return Bits(product) >= Bits(p.words[2]);
  }

  // Sets the values whose bits are in `open`, and gives the bits of those that came out unfair.
  template <int Count, class T>
  static PERIGEE_INLINE u32 attempt(T *values, u32 open, u64 number, const GenerateParameters &p) {
    u32 x[4], unfair = 0;
    p.draw.random_block(x, number);
#pragma unroll
    for (int i = 0; i < Count; i++) {
      u64 chosen = 0;
      if (!(Count == 2 ? choose(joined(x + 2 * i % 4), p, chosen) : choose(x[i], p, chosen))) unfair |= 1U << i;
      if (open >> i & 1) values[i] = T(chosen);
    }
    return unfair & open;
  }

  template <class T, int N> static PERIGEE_INLINE void fill(T (&values)[N], u64 pack, const GenerateParameters &p) {
    constexpr int each = N == 2 ? 2 : 4;
#pragma unroll
    for (int block = 0; block < N / each; block++) {
      u64 number = pack * (N / each) + block;
      u32 open = attempt<each>(values + block * each, ~0U, number, p);
      while (open) open = attempt<each>(values + block * each, open, number += retry_step, p);
    }
  }
};

// A thread makes several fills, a block's width apart, so that they share the work on Philox's key. The packs of one
// fill lie a warp's width apart, so that each store of a warp is of neighbouring bytes.
template <class Source, class T, int Depth, int Packs> PERIGEE_INLINE void generate(GenerateParameters p) {
  constexpr int width = 16 / sizeof(T), warp = 32;
  p.draw = p.draw.resolved();
  const u64 whole_packs = u64(p.data) % 16 == 0 ? p.count / width : 0;
  u64 fill = u64(blockIdx.x) * blockDim.x * Depth + threadIdx.x;
#pragma unroll 1
  for (int turn = 0; turn < Depth; turn++, fill += blockDim.x) {
    T values[Packs * width];
    Source::fill(values, fill, p);
#pragma unroll
    for (int part = 0; part < Packs; part++) {
      const u64 pack = fill + (fill / warp * (Packs - 1) + part) * warp;
      T *to = reinterpret_cast<T *>(p.data) + pack * width;
      if (pack < whole_packs) {
        store_pack<width>(to, values + part * width, width);
        continue;
      }
      if (pack * width >= p.count) return;
#pragma unroll
      for (int i = 0; i < width; i++)
        if (pack * width + i < p.count) to[i] = values[part * width + i];
    }
  }
}

} // namespace detail
} // namespace perigee
