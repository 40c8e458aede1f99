// Stands in for <assert.h> under NVRTC, which already has assert but reads NDEBUG only from its options.
#ifdef NDEBUG
#undef assert
#define assert(condition) ((void)0)
#endif
