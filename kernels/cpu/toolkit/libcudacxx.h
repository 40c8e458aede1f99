// What the CPU back end has of cuda::std: the C headers, limits and type traits.
#pragma once

#include <perigee/detail/port/std.cuh>
#include <stdlib.h>

namespace cuda::std {
using namespace ::std;
}
