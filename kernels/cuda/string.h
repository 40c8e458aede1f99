// Stands in for <string.h> under NVRTC, which already has memcpy and memset.
#ifndef PERIGEE_STRING_H
#define PERIGEE_STRING_H

#include <stddef.h>

// The user's macros are already defined, so every name of our own has a prefix.
__device__ inline int memcmp(const void *perigee_a, const void *perigee_b, size_t perigee_count) {
  const unsigned char *perigee_left = static_cast<const unsigned char *>(perigee_a);
  const unsigned char *perigee_right = static_cast<const unsigned char *>(perigee_b);
  for (size_t perigee_i = 0; perigee_i < perigee_count; perigee_i++)
    if (perigee_left[perigee_i] != perigee_right[perigee_i]) return perigee_left[perigee_i] - perigee_right[perigee_i];
  return 0;
}

__device__ inline size_t strlen(const char *perigee_string) {
  size_t perigee_length = 0;
  while (perigee_string[perigee_length]) perigee_length++;
  return perigee_length;
}

namespace std {
using ::memcmp;
using ::memcpy;
using ::memset;
using ::size_t;
using ::strlen;
} // namespace std

#endif
