// What NVRTC has built in and the prelude leaves out, for a source that was written for nvcc.
#pragma once

#include "../toolkit/cuda_runtime.h"
#include "../toolkit/device_functions.h"

#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
