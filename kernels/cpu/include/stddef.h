// The header that stands in under NVRTC, with the host compiler's own offsetof.
#include_next <stddef.h>

#undef offsetof
#define offsetof(type, member) __builtin_offsetof(type, member)
