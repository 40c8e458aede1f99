/* From a launch's configuration to its grid and block. */
#ifndef PERI_KERNEL_SHAPE_H
#define PERI_KERNEL_SHAPE_H

#include "backend/backend.h"
#include "kernel/binding.h"

/* Refuses what is beyond the device or the function. The grid may have a zero in it. */
peri_status shape_plan(const perix_frame *config, const device_info *limits, const function_info *function,
                       launch_shape *out);

#endif
