// Makes each use of a feature that needs a GPU an error that names it. As macros, they spare comments and inactive
// branches. This comes last in the prelude, which itself needs __asm__.
#pragma once

#define __PERIGEE_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define __PERIGEE_REFUSE(message) __PERIGEE_PRAGMA(GCC error message)

#define __PERIGEE_NO_PTX                                                                                               \
  __PERIGEE_REFUSE("inline PTX cannot run on the CPU back end; put it under #ifndef __PERIGEE_CPU__")
#define asm __PERIGEE_NO_PTX asm
#define __asm __PERIGEE_NO_PTX __asm
#define __asm__ __PERIGEE_NO_PTX __asm__

#define __PERIGEE_NO_TEXTURES                                                                                          \
  __PERIGEE_REFUSE("layers, cube maps, mipmaps and gathers of textures cannot run on the CPU back end")
#define __PERIGEE_NO_SURFACES __PERIGEE_REFUSE("surfaces cannot run on the CPU back end")
#define cudaSurfaceObject_t __PERIGEE_NO_SURFACES unsigned long long
#define tex1DLayered __PERIGEE_NO_TEXTURES tex1DLayered
#define tex2DLayered __PERIGEE_NO_TEXTURES tex2DLayered
#define texCubemap __PERIGEE_NO_TEXTURES texCubemap
#define tex2Dgather __PERIGEE_NO_TEXTURES tex2Dgather
#define tex1DLod __PERIGEE_NO_TEXTURES tex1DLod
#define tex2DLod __PERIGEE_NO_TEXTURES tex2DLod
#define tex3DLod __PERIGEE_NO_TEXTURES tex3DLod
#define surf1Dread __PERIGEE_NO_SURFACES surf1Dread
#define surf1Dwrite __PERIGEE_NO_SURFACES surf1Dwrite
#define surf2Dread __PERIGEE_NO_SURFACES surf2Dread
#define surf2Dwrite __PERIGEE_NO_SURFACES surf2Dwrite
#define surf3Dread __PERIGEE_NO_SURFACES surf3Dread
#define surf3Dwrite __PERIGEE_NO_SURFACES surf3Dwrite

#define wmma __PERIGEE_REFUSE("wmma (tensor cores) cannot run on the CPU back end") wmma
#define __cluster_dims__(...) __PERIGEE_REFUSE("thread block clusters cannot run on the CPU back end")

#define __PERIGEE_NO_LAUNCH __PERIGEE_REFUSE("dynamic parallelism cannot run on the CPU back end")
#define cudaLaunchDevice __PERIGEE_NO_LAUNCH cudaLaunchDevice
#define cudaGetParameterBuffer __PERIGEE_NO_LAUNCH cudaGetParameterBuffer
#define cudaDeviceSynchronize __PERIGEE_NO_LAUNCH cudaDeviceSynchronize
