// Samples texture objects, by the rules of "Texture Fetching" in the CUDA programming guide. What CUDA leaves
// undefined, such as tex2D of a texture with three dimensions, is a fault here.
#pragma once

typedef unsigned long long cudaTextureObject_t;

namespace __perigee {

struct call_site {
  const char *file;
  int line;
};

// The 32-bit integers are exact in it too.
struct texel {
  double channel[4];
};

inline double half_value(unsigned bits) {
  const unsigned rest = bits & 0x7fff;
  const float size = bits_as<float>(rest << 13 | (rest >= 0x7c00 ? 0x7f800000 : 0)) * 0x1p112F;
  return bits >> 15 ? -size : size;
}

inline double channel_value(const perigee_texture &t, long long place) {
  const void *at = static_cast<const char *>(t.texels) + place * t.channel_bytes;
  const int width = 8 * t.channel_bytes;
  unsigned bits;
  if (width == 32)
    __builtin_memcpy(&bits, at, sizeof bits);
  else
    bits = width == 16 ? *static_cast<const unsigned short *>(at) : *static_cast<const unsigned char *>(at);
  if (t.kind == PERIGEE_TEXEL_FLOAT) return width == 32 ? bits_as<float>(bits) : half_value(bits);
  const bool is_signed = t.kind == PERIGEE_TEXEL_SIGNED;
  const double value = is_signed ? double(int(bits << (32 - width)) >> (32 - width)) : double(bits);
  if (!t.to_float) return value;
  const double fraction = value / ((1 << (width - is_signed)) - 1);
  return fraction < -1 ? -1 : fraction;
}

// The index that an address mode makes of any, or -1 in the border.
inline long long texel_index(long long i, long long extent, perigee_address_mode mode) {
  if (i >= 0 && i < extent) return i;
  if (mode == PERIGEE_BORDER) return -1;
  if (mode == PERIGEE_CLAMP) return i < 0 ? 0 : extent - 1;
  const long long period = mode == PERIGEE_MIRROR ? 2 * extent : extent, place = (i % period + period) % period;
  return place < extent ? place : period - 1 - place;
}

inline texel sample(const perigee_texture &t, const float *coordinates) {
  constexpr int steps = 256;     // A weight has 8 fractional bits.
  constexpr double far = 0x1p24; // From here on each float is even, so it wraps and mirrors as this does.
  long long index[3][2];
  double upper_weight[3];
  for (int d = 0; d < t.rank; d++) {
    double x = coordinates[d];
    x = x != x ? 0 : x < -far ? -far : x > far ? far : x;
    if (t.is_normalized) x *= t.extent[d];
    if (t.is_linear) x = __builtin_floor((x - 0.5) * steps + 0.5) / steps;
    const double lower = __builtin_floor(x);
    upper_weight[d] = t.is_linear ? x - lower : 0;
    for (int side = 0; side < 2; side++)
      index[d][side] = texel_index(static_cast<long long>(lower) + side, t.extent[d], t.address[d]);
  }
  texel sum = {};
  for (int corner = 0; corner < (t.is_linear ? 1 << t.rank : 1); corner++) {
    long long place = 0;
    double weight = 1;
    for (int d = t.rank - 1; d >= 0; d--) {
      const int side = corner >> d & 1;
      weight *= index[d][side] < 0 ? 0 : side ? upper_weight[d] : 1 - upper_weight[d];
      place = place * t.extent[d] + index[d][side];
    }
    for (int c = 0; c < t.channels && weight > 0; c++) {
      const double term = weight * channel_value(t, place * t.channels + c);
      sum.channel[c] = corner ? sum.channel[c] + term : term; // 0 + term would lose the sign of -0.
    }
  }
  return sum;
}

inline texel fetch(const perigee_texture &t, int i) {
  texel found = {};
  for (int c = 0; c < t.channels && i >= 0 && i < t.extent[0]; c++)
    found.channel[c] = channel_value(t, static_cast<long long>(i) * t.channels + c);
  return found;
}

// Inlining this at each call would multiply the time of a build.
__noinline__ inline texel read_texel(cudaTextureObject_t object, int rank, const float *coordinates, int i,
                                     bool is_float, int count, call_site at) {
  const perigee_texture *t = bits_as<const perigee_texture *>(object);
  const char *needed = nullptr;
  if (!t)
    needed = "the texture is not null";
  else if (t->rank != rank)
    needed = rank == 0      ? "the texture of tex1Dfetch was made with fetch = true"
             : t->rank == 0 ? "a texture that was made with fetch = true is read by tex1Dfetch"
                            : "the texture has a dimension for each coordinate";
  else if (is_float != (t->kind == PERIGEE_TEXEL_FLOAT || t->to_float))
    needed = is_float ? "a texture that is read as floats holds floats, or was made with to_float = true"
                      : "a texture that is read as integers holds integers, and was made without to_float";
  else if (count > t->channels)
    needed = "the texture has a channel for each component that is read";
  if (needed) fail(needed, at.file, at.line);
  return rank ? sample(*t, coordinates) : fetch(*t, i);
}

// The type of a vector's components, or a scalar's own.
template <class T, class = void> struct component : given<T> {};
template <class T> struct component<T, decltype(void(T::x))> : given<decltype(T::x)> {};

template <class T>
inline T read_texture(cudaTextureObject_t object, int rank, const float *coordinates, int i, call_site at) {
  typedef typename component<T>::type Part;
  constexpr int count = sizeof(T) / sizeof(Part);
  constexpr bool is_float = Part(0.5) != 0;
  static_assert(sizeof(Part) <= 4 && count != 3, "a texel is 1, 2 or 4 numbers of up to 32 bits");
  const texel found = read_texel(object, rank, coordinates, i, is_float, count, at);
  Part parts[count];
  for (int c = 0; c < count; c++)
    parts[c] = is_float ? Part(found.channel[c]) : Part(static_cast<long long>(found.channel[c]));
  return bits_as<T>(parts);
}

} // namespace __perigee

// Each function has a form that gives the texel, and one that stores it.
#define __PERIGEE_TEXTURE_FUNCTION(name, rank, index, coordinates, ...)                                                \
  template <class T>                                                                                                   \
  inline T name(cudaTextureObject_t object, __VA_ARGS__,                                                               \
                __perigee::call_site at = {__builtin_FILE(), __builtin_LINE()}) {                                      \
    const float point[] = {__PERIGEE_LIST coordinates};                                                                \
    return __perigee::read_texture<T>(object, rank, point, index, at);                                                 \
  }                                                                                                                    \
  template <class T>                                                                                                   \
  inline void name(T *out, cudaTextureObject_t object, __VA_ARGS__,                                                    \
                   __perigee::call_site at = {__builtin_FILE(), __builtin_LINE()}) {                                   \
    const float point[] = {__PERIGEE_LIST coordinates};                                                                \
    *out = __perigee::read_texture<T>(object, rank, point, index, at);                                                 \
  }
#define __PERIGEE_LIST(...) __VA_ARGS__

__PERIGEE_TEXTURE_FUNCTION(tex1Dfetch, 0, i, (0), int i)
__PERIGEE_TEXTURE_FUNCTION(tex1D, 1, 0, (x), float x)
__PERIGEE_TEXTURE_FUNCTION(tex2D, 2, 0, (x, y), float x, float y)
__PERIGEE_TEXTURE_FUNCTION(tex3D, 3, 0, (x, y, z), float x, float y, float z)
