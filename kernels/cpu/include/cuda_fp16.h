// CUDA's float16 types and functions.
#pragma once

#define __PERIGEE_HALF __half
#define __PERIGEE_PAIR __half2
#define __PERIGEE_FRACTION 10
#define __PERIGEE_NAME(before, after) before##half##after
#include "../half.h"

typedef __half half, __nv_half;
typedef __half2 half2, __nv_half2;
