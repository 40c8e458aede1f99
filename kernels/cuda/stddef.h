// Stands in for <stddef.h> under NVRTC, which already has size_t, ptrdiff_t and NULL.
#ifndef PERIGEE_STDDEF_H
#define PERIGEE_STDDEF_H

namespace std {
using ::ptrdiff_t;
using ::size_t;
using nullptr_t = decltype(nullptr);
} // namespace std

// NVRTC has no __builtin_offsetof, but its front end folds this to a constant, which CCCL's version is not.
#undef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))

#endif
