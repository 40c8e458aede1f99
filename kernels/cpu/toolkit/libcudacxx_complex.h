// cuda::std::complex, which is thrust::complex here.
#pragma once

#include <libcudacxx.h>
#include <perigee/detail/port/complex.cuh>

// Each name has to bring its overloads for real numbers along, as it hides those of ::std.
#define __PERIGEE_WITH_REAL(name) using thrust::name, ::name;
namespace cuda::std {
using thrust::complex, thrust::conj, thrust::real, thrust::imag, thrust::norm, thrust::arg, thrust::polar, thrust::proj;
__PERIGEE_EACH_COMPLEX_FUNCTION(__PERIGEE_WITH_REAL)
using thrust::abs, ::abs, thrust::log10, ::log10, thrust::pow, ::pow;
} // namespace cuda::std
