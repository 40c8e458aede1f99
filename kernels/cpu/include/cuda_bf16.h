// CUDA's bfloat16 types and functions.
#pragma once

#include <cuda_fp16.h>

#define __PERIGEE_HALF __nv_bfloat16
#define __PERIGEE_PAIR __nv_bfloat162
#define __PERIGEE_FRACTION 7
#define __PERIGEE_NAME(before, after) before##bfloat16##after
#include "../half.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
