// CUDA's complex numbers for C.
#pragma once

#include <math.h>

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

// Division scales the divisor first, so that its square cannot overflow.
#define __PERIGEE_C_COMPLEX(_Number, _Real, f)                                                                         \
  inline _Number make_##_Number(_Real __re, _Real __im) { return {__re, __im}; }                                       \
  inline _Real cuCreal##f(_Number __a) { return __a.x; }                                                               \
  inline _Real cuCimag##f(_Number __a) { return __a.y; }                                                               \
  inline _Real cuCabs##f(_Number __a) { return hypot(__a.x, __a.y); }                                                  \
  inline _Number cuConj##f(_Number __a) { return {__a.x, -__a.y}; }                                                    \
  inline _Number cuCadd##f(_Number __a, _Number __b) { return {__a.x + __b.x, __a.y + __b.y}; }                        \
  inline _Number cuCsub##f(_Number __a, _Number __b) { return {__a.x - __b.x, __a.y - __b.y}; }                        \
  inline _Number cuCmul##f(_Number __a, _Number __b) {                                                                 \
    return {__a.x * __b.x - __a.y * __b.y, __a.x * __b.y + __a.y * __b.x};                                             \
  }                                                                                                                    \
  inline _Number cuCfma##f(_Number __a, _Number __b, _Number __c) { return cuCadd##f(cuCmul##f(__a, __b), __c); }      \
  inline _Number cuCdiv##f(_Number __a, _Number __b) {                                                                 \
    const _Real __scale = fabs(__b.x) + fabs(__b.y), __re = __b.x / __scale, __im = __b.y / __scale;                   \
    const _Number __product = cuCmul##f({__a.x / __scale, __a.y / __scale}, {__re, -__im});                            \
    return {__product.x / (__re * __re + __im * __im), __product.y / (__re * __re + __im * __im)};                     \
  }
__PERIGEE_C_COMPLEX(cuFloatComplex, float, f)
__PERIGEE_C_COMPLEX(cuDoubleComplex, double, )

inline cuComplex make_cuComplex(float __re, float __im) { return {__re, __im}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex __a) { return {__a.x, __a.y}; }
inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex __a) { return {float(__a.x), float(__a.y)}; }
