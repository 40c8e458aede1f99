/* The least that a program does before it can use a GPU: it makes a context, and says so. */
#include "base/symbols.h"

#include <cuda.h>
#include <stdio.h>

int main(void) {
  __typeof__(cuInit) *init = NULL;
  __typeof__(cuDevicePrimaryCtxRetain) *retain = NULL;
  const symbol_slot slots[] = {{SYMBOL_NAME(cuInit), &init}, {SYMBOL_NAME(cuDevicePrimaryCtxRetain), &retain}};
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!driver || symbols_bind(driver, slots, sizeof slots / sizeof *slots)) return 1;
  CUcontext context = NULL;
  if (init(0) != CUDA_SUCCESS || retain(&context, 0) != CUDA_SUCCESS) return 1;
  return puts("ready") < 0 || fflush(stdout) != 0;
}
