// Takes the place of PyCUDA's <pycuda-complex.hpp>.
#pragma once

#include <perigee/detail/port/complex.cuh>

namespace pycuda {
using namespace thrust;
}
