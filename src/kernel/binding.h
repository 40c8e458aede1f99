/* What the Lua module needs of the kernel layer. */
#ifndef PERI_KERNEL_BINDING_H
#define PERI_KERNEL_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* The source of each built-in kernel that this process has made so far, or NULL past the last. */
const char *perix_builtin_source(int32_t index);
/* Compiles `source` as a built-in kernel is compiled. It needs no device. */
peri_status perix_compile_check(const char *backend_name, const char *target, const char *source);

#pragma GCC visibility pop

#endif
