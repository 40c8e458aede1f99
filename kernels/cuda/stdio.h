// Stands in for <stdio.h> under NVRTC, which already has printf.
#include <stddef.h>

namespace std {
using ::printf;
}
