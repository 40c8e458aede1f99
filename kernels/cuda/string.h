// Stands in for <string.h> under NVRTC, which already has memcpy and memset.
#ifndef PERIGEE_STRING_H
#define PERIGEE_STRING_H

#include <stddef.h>

__device__ inline int memcmp(const void *a, const void *b, size_t count) {
  const unsigned char *left = static_cast<const unsigned char *>(a);
  const unsigned char *right = static_cast<const unsigned char *>(b);
  for (size_t i = 0; i < count; i++)
    if (left[i] != right[i]) return left[i] - right[i];
  return 0;
}

__device__ inline size_t strlen(const char *string) {
  size_t length = 0;
  while (string[length]) length++;
  return length;
}

namespace std {
using ::memcmp;
using ::memcpy;
using ::memset;
using ::size_t;
using ::strlen;
} // namespace std

#endif
