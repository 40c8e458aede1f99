// The types of the CUDA runtime that turn up in structs which the host and the device share. The prelude has the rest
// of what a kernel gets from this header.
#pragma once

#include <stddef.h>

#define CUDART_VERSION 13000

// Tells the library that the source was written for nvcc, so that its variables' constructors are host code.
#pragma push_macro("asm")
#undef asm
asm(".pushsection .perigee_for_nvcc, \"\"\n.byte 0\n.popsection");
#pragma pop_macro("asm")

enum cudaError { cudaSuccess };
typedef cudaError cudaError_t;
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
typedef struct cudaArray *cudaArray_t;

struct cudaExtent {
  size_t width, height, depth;
};
struct cudaPos {
  size_t x, y, z;
};
struct cudaPitchedPtr {
  void *ptr;
  size_t pitch, xsize, ysize;
};
