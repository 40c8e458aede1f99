// Stands in for <stdlib.h> under NVRTC, which already has the few functions that a kernel can call.
#include <stddef.h>

namespace std {
using ::abs;
using ::free;
using ::labs;
using ::llabs;
using ::malloc;
} // namespace std
