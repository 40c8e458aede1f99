// The primitives for asynchronous copies to shared memory. Here a copy is done by the time that it returns.
#pragma once

inline void __pipeline_memcpy_async(void *__target, const void *__source, size_t __bytes, size_t __zeros = 0) {
  memcpy(__target, __source, __bytes - __zeros);
  memset(static_cast<char *>(__target) + (__bytes - __zeros), 0, __zeros);
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t) {}
