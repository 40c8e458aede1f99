/* The grid and the block of a kernel that was translated from Lua. */
#ifndef PERI_MODULE_GEOMETRY_H
#define PERI_MODULE_GEOMETRY_H

#include "device/kernel_error.h"
#include "module/binding.h"

/* Sets the frame's configuration from a planned geometry. It also fills in the start of the frame's bytes, which is
 * `Launch` of detail/lua/threads.cuh. */
void geometry_apply(const perix_geometry *self, const kernel_error_sink *sink, perix_frame *frame);

#endif
