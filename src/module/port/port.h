/* Builds a source that was written for nvcc. */
#ifndef PERI_MODULE_PORT_PORT_H
#define PERI_MODULE_PORT_PORT_H

#include "jit/compile.h"

typedef peri_status build_function(const backend *compiler, const compile_request *request, artifact *out);

/* Builds the source as it is. Only if that fails, or NVRTC would ignore one of its attributes, builds it with what
 * nvcc declares by itself, and without its host code. So a source that needs neither cannot have its meaning changed.
 */
peri_status port_build(build_function *build, const backend *compiler, const compile_request *request, artifact *out);

#endif
