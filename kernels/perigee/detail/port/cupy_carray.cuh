// Takes the place of CuPy's <cupy/carray.cuh>, which raw kernels include for the name of its half-precision type.
#pragma once

#include <cuda_fp16.h>

typedef __half float16;
