// Takes the place of PyCUDA's <pycuda-complex.hpp>.
#pragma once

#include <thrust/complex.h>

namespace pycuda {
using namespace thrust;
}
