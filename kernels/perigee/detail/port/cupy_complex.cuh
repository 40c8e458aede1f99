// Takes the place of CuPy's <cupy/complex.cuh>, which is Thrust's complex type under a global name.
#pragma once

#include <thrust/complex.h>

using thrust::complex;
