// What a source can use under nvcc with no #include, because the CUDA runtime's header brings in the host's C library.
#pragma once

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __PERIGEE_CPU__
#include <perigee_implicit.h>
#endif

typedef unsigned char uchar, u_char;
typedef unsigned short ushort, u_short;
typedef unsigned int uint, u_int;
typedef unsigned long ulong, u_long;
typedef long ssize_t;

#ifndef RAND_MAX
#define RAND_MAX 2147483647
#endif

// C++17 took this hint away, and only NVRTC minds.
#define register

// For a using-directive whose header has been left out.
namespace thrust {}
