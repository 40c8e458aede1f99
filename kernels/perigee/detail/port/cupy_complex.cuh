// Takes the place of CuPy's <cupy/complex.cuh>, which is Thrust's complex type under a global name.
#pragma once

#include <perigee/detail/port/complex.cuh>

using thrust::complex;
