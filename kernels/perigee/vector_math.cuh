// Optional arithmetic for float2, float3 and float4, and for the vectors of double, int and unsigned.
//
// Every function is a template, so a source's own overload for one of these types is chosen instead, and is no
// conflict. The user's macros are in force here, so parameters have reserved names.
#pragma once

namespace perigee::detail {

template <class _Vector> struct vector_traits {};
#define PERIGEE_VECTOR(name, component, count)                                                                         \
  template <> struct vector_traits<name##count> {                                                                      \
    using perigee_vector = name##count;                                                                                \
    using perigee_scalar = component;                                                                                  \
    static constexpr int perigee_count = count;                                                                        \
  };
#define PERIGEE_VECTORS(name, component)                                                                               \
  PERIGEE_VECTOR(name, component, 2) PERIGEE_VECTOR(name, component, 3) PERIGEE_VECTOR(name, component, 4)
PERIGEE_VECTORS(float, float)
PERIGEE_VECTORS(double, double)
PERIGEE_VECTORS(int, int)
PERIGEE_VECTORS(uint, unsigned)
#undef PERIGEE_VECTORS
#undef PERIGEE_VECTOR

// These name a type only for a vector, which keeps the templates away from everything else.
template <class _Vector> using vector_of = typename vector_traits<_Vector>::perigee_vector;
template <class _Vector> using scalar_of = typename vector_traits<_Vector>::perigee_scalar;

template <class _Scalar> struct real_traits {};
template <> struct real_traits<float> { using perigee_real = float; };
template <> struct real_traits<double> { using perigee_real = double; };
template <class _Vector> using real_of = typename real_traits<scalar_of<_Vector>>::perigee_real;

// Past the last component it gives 0.
template <int _Index, class _Vector> __device__ __forceinline__ scalar_of<_Vector> component(const _Vector &__v) {
  if constexpr (_Index >= vector_traits<_Vector>::perigee_count)
    return 0;
  else if constexpr (_Index == 3)
    return __v.w;
  else if constexpr (_Index == 2)
    return __v.z;
  else
    return _Index ? __v.y : __v.x;
}

template <class _Result, class _Function, class... _Vectors>
__device__ __forceinline__ _Result each_component(_Function __function, const _Vectors &...__vectors) {
  _Result __out;
  __out.x = __function(component<0>(__vectors)...);
  __out.y = __function(component<1>(__vectors)...);
  if constexpr (vector_traits<_Result>::perigee_count > 2) __out.z = __function(component<2>(__vectors)...);
  if constexpr (vector_traits<_Result>::perigee_count > 3) __out.w = __function(component<3>(__vectors)...);
  return __out;
}

} // namespace perigee::detail

#define PERIGEE_ANY template <class _Vector, class _Scalar = perigee::detail::scalar_of<_Vector>> __device__ inline
#define PERIGEE_REAL template <class _Vector, class _Scalar = perigee::detail::real_of<_Vector>> __device__ inline
// A parameter of this type is not deduced, so any number converts to it.
#define PERIGEE_SCALAR perigee::detail::scalar_of<_Vector>
#define PERIGEE_MAP(value) perigee::detail::each_component<_Vector>([&](_Scalar __a) { return value; }, __u)
#define PERIGEE_ZIP(value)                                                                                             \
  perigee::detail::each_component<_Vector>([&](_Scalar __a, _Scalar __b) { return value; }, __u, __v)

#define PERIGEE_OPERATOR(symbol)                                                                                       \
  PERIGEE_ANY _Vector operator symbol(_Vector __u, _Vector __v) { return PERIGEE_ZIP(__a symbol __b); }                \
  PERIGEE_ANY _Vector operator symbol(_Vector __u, PERIGEE_SCALAR __b) { return PERIGEE_MAP(__a symbol __b); }         \
  PERIGEE_ANY _Vector operator symbol(PERIGEE_SCALAR __b, _Vector __u) { return PERIGEE_MAP(__b symbol __a); }         \
  PERIGEE_ANY _Vector &operator symbol##=(_Vector &__u, _Vector __v) { return __u = __u symbol __v; }                  \
  PERIGEE_ANY _Vector &operator symbol##=(_Vector &__u, PERIGEE_SCALAR __b) { return __u = __u symbol __b; }
#define PERIGEE_UNARY(kind, name, value)                                                                               \
  kind _Vector name(_Vector __u) { return PERIGEE_MAP(value); }
#define PERIGEE_BINARY(kind, name, value)                                                                              \
  kind _Vector name(_Vector __u, _Vector __v) { return PERIGEE_ZIP(value); }

PERIGEE_OPERATOR(+)
PERIGEE_OPERATOR(-)
PERIGEE_OPERATOR(*)
PERIGEE_OPERATOR(/)
PERIGEE_UNARY(PERIGEE_ANY, operator-, -__a)
PERIGEE_UNARY(PERIGEE_ANY, (abs), abs(__a))
PERIGEE_UNARY(PERIGEE_REAL, fabs, fabs(__a))
PERIGEE_UNARY(PERIGEE_REAL, floorf, floor(__a))
PERIGEE_UNARY(PERIGEE_REAL, fracf, __a - floor(__a))
PERIGEE_BINARY(PERIGEE_ANY, (min), min(__a, __b))
PERIGEE_BINARY(PERIGEE_ANY, (max), max(__a, __b))
PERIGEE_BINARY(PERIGEE_REAL, fminf, fmin(__a, __b))
PERIGEE_BINARY(PERIGEE_REAL, fmaxf, fmax(__a, __b))
PERIGEE_BINARY(PERIGEE_REAL, fmodf, fmod(__a, __b))

PERIGEE_ANY _Scalar dot(_Vector __u, _Vector __v) {
  _Scalar __sum = __u.x * __v.x + __u.y * __v.y;
  if constexpr (perigee::detail::vector_traits<_Vector>::perigee_count > 2) __sum += __u.z * __v.z;
  if constexpr (perigee::detail::vector_traits<_Vector>::perigee_count > 3) __sum += __u.w * __v.w;
  return __sum;
}
PERIGEE_REAL _Vector cross(_Vector __u, _Vector __v) {
  static_assert(perigee::detail::vector_traits<_Vector>::perigee_count == 3, "cross takes vectors of 3 components");
  return {__u.y * __v.z - __u.z * __v.y, __u.z * __v.x - __u.x * __v.z, __u.x * __v.y - __u.y * __v.x};
}
PERIGEE_REAL _Scalar length(_Vector __u) { return sqrt(dot(__u, __u)); }
PERIGEE_REAL _Vector normalize(_Vector __u) { return __u * rsqrt(dot(__u, __u)); }
PERIGEE_REAL _Vector reflect(_Vector __u, _Vector __normal) { return __u - __normal * (2 * dot(__u, __normal)); }
PERIGEE_REAL _Vector lerp(_Vector __u, _Vector __v, PERIGEE_SCALAR __t) { return PERIGEE_ZIP(__a + __t * (__b - __a)); }
PERIGEE_ANY _Vector clamp(_Vector __u, _Vector __low, _Vector __high) { return (max)(__low, (min)(__u, __high)); }
PERIGEE_ANY _Vector clamp(_Vector __u, PERIGEE_SCALAR __low, PERIGEE_SCALAR __high) {
  return PERIGEE_MAP(max(__low, min(__a, __high)));
}

// The same functions of numbers. As in the CUDA samples, the real ones work in float.
#define PERIGEE_PLAIN template <int = 0> __device__ inline
#define PERIGEE_CLAMP(type)                                                                                            \
  PERIGEE_PLAIN type clamp(type __a, type __low, type __high) { return max(__low, min(__a, __high)); }
PERIGEE_CLAMP(int)
PERIGEE_CLAMP(unsigned)
PERIGEE_CLAMP(float)
PERIGEE_PLAIN float smoothstep(float __from, float __to, float __a) {
  const float __t = __saturatef((__a - __from) / (__to - __from));
  return __t * __t * (3 - 2 * __t);
}
PERIGEE_PLAIN float lerp(float __a, float __b, float __t) { return __a + __t * (__b - __a); }
PERIGEE_PLAIN float fracf(float __a) { return __a - floorf(__a); }
PERIGEE_REAL _Vector smoothstep(_Vector __from, _Vector __to, _Vector __u) {
  const _Vector __t = clamp((__u - __from) / (__to - __from), 0, 1);
  return __t * __t * (3 - 2 * __t);
}

// make_float3(1) repeats a number. make_float3(v) converts any vector, which it cuts or fills with zeros.
#define PERIGEE_MAKE(name)                                                                                             \
  PERIGEE_ANY name make_##name(_Vector __u) {                                                                          \
    return perigee::detail::each_component<name>([](_Scalar __a) { return __a; }, __u);                                \
  }                                                                                                                    \
  PERIGEE_PLAIN name make_##name(perigee::detail::scalar_of<name> __a) {                                               \
    return perigee::detail::each_component<name>([=] { return __a; });                                                 \
  }
#define PERIGEE_MAKERS(name, type)                                                                                     \
  PERIGEE_MAKE(name##2)                                                                                                \
  PERIGEE_MAKE(name##3)                                                                                                \
  PERIGEE_MAKE(name##4)                                                                                                \
  PERIGEE_PLAIN name##3 make_##name##3(name##2 __u, type __z) { return {__u.x, __u.y, __z}; }                          \
  PERIGEE_PLAIN name##4 make_##name##4(name##3 __u, type __w) { return {__u.x, __u.y, __u.z, __w}; }
PERIGEE_MAKERS(float, float)
PERIGEE_MAKERS(double, double)
PERIGEE_MAKERS(int, int)
PERIGEE_MAKERS(uint, unsigned)

#undef PERIGEE_MAKERS
#undef PERIGEE_MAKE
#undef PERIGEE_CLAMP
#undef PERIGEE_PLAIN
#undef PERIGEE_BINARY
#undef PERIGEE_UNARY
#undef PERIGEE_OPERATOR
#undef PERIGEE_ZIP
#undef PERIGEE_MAP
#undef PERIGEE_SCALAR
#undef PERIGEE_REAL
#undef PERIGEE_ANY
