// A failed assertion faults the device. Like C's, this header may be included again after NDEBUG has changed.
#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : ::__perigee::fail(#__VA_ARGS__, __FILE__, __LINE__))
#endif
