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

typedef unsigned char uchar, u_char;
typedef unsigned short ushort, u_short;
typedef unsigned int uint, u_int;
typedef unsigned long ulong, u_long;
typedef long ssize_t;

#ifndef RAND_MAX
#define RAND_MAX 2147483647
#endif

// For a using-directive whose header has been left out.
namespace thrust {}
