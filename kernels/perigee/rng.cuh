// perigee::rng: random numbers as a kernel parameter. Every module sees it with no #include, so it avoids the short
// names that a user's macros might take. The built-in kernels draw through the same functions.
#pragma once

namespace perigee {
namespace detail {

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits for each key and counter.
__device__ __forceinline__ void philox(unsigned (&words)[4], unsigned long long philox_key,
                                       unsigned long long counter_low, unsigned long long counter_high) {
  words[0] = unsigned(counter_low), words[1] = unsigned(counter_low >> 32);
  words[2] = unsigned(counter_high), words[3] = unsigned(counter_high >> 32);
#pragma unroll
  for (unsigned philox_round = 0; philox_round < 10; philox_round++) {
    const unsigned long long first_product = words[0] * 0xD2511F53ULL;
    const unsigned long long second_product = words[2] * 0xCD9E8D57ULL;
    words[0] = unsigned(second_product >> 32) ^ words[1] ^ (unsigned(philox_key) + philox_round * 0x9E3779B9U);
    words[2] = unsigned(first_product >> 32) ^ words[3] ^ (unsigned(philox_key >> 32) + philox_round * 0xBB67AE85U);
    words[1] = unsigned(second_product);
    words[3] = unsigned(first_product);
  }
}

// Which numbers one call uses. The host fills it in this order.
struct random_draw {
  unsigned long long perigee_seed;
  unsigned long long perigee_number;
  // Null, or in a graph the seed of this replay and the number of its first draw, which `perigee_number` counts from.
  const unsigned long long *perigee_replay;

  __device__ __forceinline__ random_draw resolved() const {
    return perigee_replay ? random_draw{perigee_replay[0], perigee_replay[1] + perigee_number, nullptr} : *this;
  }

  // Of a draw that is resolved.
  __device__ __forceinline__ void random_block(unsigned (&words)[4], unsigned long long block_number) const {
    philox(words, perigee_seed, block_number, perigee_number);
  }
};

// In [0, 1), from the top bits, as many as the type holds exactly.
__device__ __forceinline__ float unit_fraction(unsigned random_bits) { return float(random_bits >> 8) * 0x1p-24F; }
__device__ __forceinline__ double unit_fraction(unsigned long long random_bits) {
  return double(random_bits >> 11) * 0x1p-53;
}

// For arguments that are never subnormal. The toolkit's functions spend several instructions on those that are.
#ifdef __PERIGEE_CPU__
__device__ __forceinline__ float quick_log2(float positive) { return __log2f(positive); }
__device__ __forceinline__ float quick_sqrt(float positive) { return sqrtf(positive); }
#else
__device__ __forceinline__ float quick_log2(float positive) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(positive));
  return positive;
}
__device__ __forceinline__ float quick_sqrt(float positive) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(positive));
  return positive;
}
#endif

// The Box-Muller transform. Half a step keeps the logarithm's argument above 0.
__device__ __forceinline__ void normal_pair(unsigned radius_bits, unsigned angle_bits, float *normals) {
  const float fraction = fmaf(float(radius_bits), 0x1p-32F, 0x1p-33F), rest = fmaxf(1 - fraction, 0x1p-33F);
  // The fast logarithm's error is absolute, so near 1 a series takes over.
  const float squared =
      rest < 0x1p-6F ? rest * fmaf(rest, fmaf(rest, 2.0F / 3, 1.0F), 2.0F) : -1.38629436F * quick_log2(fraction);
  const float polar_radius = quick_sqrt(squared);
  __sincosf(float(int(angle_bits)) * (3.14159265F * 0x1p-31F), normals + 1, normals);
  normals[0] *= polar_radius, normals[1] *= polar_radius;
}

__device__ __forceinline__ void normal_pair(unsigned long long radius_bits, unsigned long long angle_bits,
                                            double *normals) {
  const double polar_radius = sqrt(-2 * log(fma(double(radius_bits), 0x1p-64, 0x1p-65)));
  sincospi(double((long long)angle_bits) * 0x1p-63, normals + 1, normals);
  normals[0] *= polar_radius, normals[1] *= polar_radius;
}

} // namespace detail

// Each thread's copy is a stream of its own. A copy of that repeats it, so pass it on by reference.
class rng {
public:
  // The stream of the thread with this number in the grid, from its start.
  __device__ __forceinline__ rng stream(unsigned long long stream_number) const {
    rng other_stream = *this;
    other_stream.open_stream(stream_number);
    return other_stream;
  }

  __device__ __forceinline__ unsigned bits32() {
    if (perigee_left == 0) refill_words();
    const unsigned next_word = perigee_words[0];
    // Shifting, unlike indexing, keeps the words in registers.
    perigee_words[0] = perigee_words[1], perigee_words[1] = perigee_words[2], perigee_words[2] = perigee_words[3];
    perigee_left--;
    return next_word;
  }

  __device__ __forceinline__ unsigned long long bits64() {
    const unsigned low_word = bits32();
    return (unsigned long long)bits32() << 32 | low_word;
  }

  // In [0, 1), as a float or a double.
  template <class Real = float> __device__ __forceinline__ Real uniform() {
    return detail::unit_fraction(bits_for((Real *)nullptr));
  }

  // With mean 0 and variance 1, as a float or a double.
  template <class Real = float> __device__ __forceinline__ Real normal() {
    Real &spare_normal = spare_for((Real *)nullptr);
    if (perigee_spares & sizeof(Real)) {
      perigee_spares ^= sizeof(Real);
      return spare_normal;
    }
    Real normals[2];
    const auto radius_bits = bits_for(normals);
    detail::normal_pair(radius_bits, bits_for(normals), normals);
    spare_normal = normals[1];
    perigee_spares |= sizeof(Real);
    return normals[0];
  }

  // From `lowest` to `highest`, inclusive, each as likely as the next (Lemire, 2019).
  __device__ __forceinline__ long long integer(long long lowest, long long highest) {
    const unsigned long long choices = (unsigned long long)highest - lowest + 1;
    for (;;) {
      const unsigned long long random_bits = bits64(), leftover = random_bits * choices;
      if (choices == 0) return (long long)random_bits;
      if (leftover >= choices || leftover >= (0 - choices) % choices)
        return (long long)(lowest + __umul64hi(random_bits, choices));
    }
  }

private:
  // The host knows an rng by its first member, and sets the others to zero.
  detail::random_draw perigee_draw;
  unsigned long long perigee_key, perigee_stream, perigee_step;
  double perigee_spare_double;
  unsigned perigee_words[4];
  float perigee_spare_float;
  unsigned perigee_left, perigee_spares, perigee_open;

  // The launch has a key of its own, from a block that no array reaches, so that a counter's two halves are free for
  // the stream and the place in it.
  __device__ __forceinline__ void open_stream(unsigned long long stream_number) {
    perigee_draw.resolved().random_block(perigee_words, ~0ULL);
    perigee_key = (unsigned long long)perigee_words[1] << 32 | perigee_words[0];
    perigee_stream = stream_number;
    perigee_step = perigee_left = perigee_spares = 0;
    perigee_open = 1;
  }

  __device__ __forceinline__ void refill_words() {
    if (!perigee_open) {
      const auto block_number = ((unsigned long long)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      open_stream(((block_number * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
    }
    detail::philox(perigee_words, perigee_key, perigee_step++, perigee_stream);
    perigee_left = 4;
  }

  __device__ __forceinline__ unsigned bits_for(float *) { return bits32(); }
  __device__ __forceinline__ unsigned long long bits_for(double *) { return bits64(); }
  __device__ __forceinline__ float &spare_for(float *) { return perigee_spare_float; }
  __device__ __forceinline__ double &spare_for(double *) { return perigee_spare_double; }
};

} // namespace perigee
