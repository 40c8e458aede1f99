// The random numbers of a kernel that was translated from Lua. lua/perigee/kernel/philox.lua gives the same ones.
#pragma once
#include "perigee/detail/lua/runtime.cuh"
#include "perigee/rng.cuh"

namespace perigee {
namespace detail {
namespace lua {

// The same stream as perigee::rng's with this number.
class Random {
public:
  PERIGEE_INLINE Random(random_draw draw, u64 number) : stream(number) {
    draw.random_block(words, ~0ULL);
    key = u64(words[1]) << 32 | words[0];
  }

  // Either type takes 64 bits, so that the choice of one changes only the rounding.
  template <class T> PERIGEE_INLINE T uniform() {
    const bool is_first = drawn % 2 == 0;
    if (is_first) philox(words, key, drawn / 2, stream);
    drawn++;
    const u32 low = is_first ? words[0] : words[2], high = is_first ? words[1] : words[3];
    if constexpr (same<T, f32>)
      return unit_fraction(high);
    else
      return unit_fraction(u64(high) << 32 | low);
  }

private:
  u64 key, stream, drawn = 0;
  u32 words[4];
};

} // namespace lua
} // namespace detail
} // namespace perigee
