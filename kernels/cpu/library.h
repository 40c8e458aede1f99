// The parts of the C and C++ libraries, other than mathematics, that NVRTC gives every kernel.
#pragma once

extern "C" {
void *memcpy(void *target, const void *source, size_t bytes);
void *memset(void *target, int value, size_t bytes);

// These have C linkage so that a source may declare them again, and other symbols so that they are not the host's.
inline int printf(const char *format, ...) __asm__("__perigee_printf");
inline void *malloc(size_t bytes) __asm__("__perigee_malloc");
inline void free(void *data) __asm__("__perigee_free");

inline int printf(const char *format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  const int count = __perigee::block->services->print(__perigee::block, format, arguments);
  __builtin_va_end(arguments);
  return count;
}
inline void *malloc(size_t bytes) { return __perigee::block->services->allocate(__perigee::block, bytes); }
inline void free(void *data) { __perigee::block->services->release(__perigee::block, data); }
}

__PERIGEE_INLINE void *operator new(size_t bytes) { return malloc(bytes); }
__PERIGEE_INLINE void *operator new[](size_t bytes) { return malloc(bytes); }
__PERIGEE_INLINE void *operator new(size_t, void *place) noexcept { return place; }
__PERIGEE_INLINE void *operator new[](size_t, void *place) noexcept { return place; }
__PERIGEE_INLINE void operator delete(void *data) noexcept { free(data); }
__PERIGEE_INLINE void operator delete[](void *data) noexcept { free(data); }
__PERIGEE_INLINE void operator delete(void *data, size_t) noexcept { free(data); }
__PERIGEE_INLINE void operator delete[](void *data, size_t) noexcept { free(data); }

#define alloca __builtin_alloca

namespace __perigee {

[[noreturn]] __PERIGEE_INLINE void fail(const char *condition, const char *file, int line) {
  block->services->fail(block, condition, file, line);
  __builtin_unreachable();
}

template <class T> struct unreferenced : given<T> {};
template <class T> struct unreferenced<T &> : given<T> {};
template <class T> struct unreferenced<T &&> : given<T> {};

} // namespace __perigee

[[noreturn]] __PERIGEE_INLINE void __trap() { __perigee::fail(nullptr, nullptr, 0); }
[[noreturn]] __PERIGEE_INLINE void __brkpt() { __trap(); }

// In nanoseconds: the clock of a 1 GHz GPU.
__PERIGEE_INLINE long long clock64() { return __perigee::block->services->clock(); }
__PERIGEE_INLINE clock_t clock() { return clock64(); }

namespace std {

template <class T> __PERIGEE_INLINE constexpr auto &&move(T &&value) noexcept {
  return static_cast<typename __perigee::unreferenced<T>::type &&>(value);
}
template <class T> __PERIGEE_INLINE constexpr T &&forward(typename __perigee::unreferenced<T>::type &value) noexcept {
  return static_cast<T &&>(value);
}
template <class T> __PERIGEE_INLINE constexpr T &&forward(typename __perigee::unreferenced<T>::type &&value) noexcept {
  return static_cast<T &&>(value);
}

// The compiler fills in the two members.
template <class T> class initializer_list {
  const T *first;
  size_t count;
  constexpr initializer_list(const T *first, size_t count) : first(first), count(count) {}

public:
  using value_type = T;
  constexpr initializer_list() noexcept : first(nullptr), count(0) {}
  constexpr size_t size() const noexcept { return count; }
  constexpr const T *begin() const noexcept { return first; }
  constexpr const T *end() const noexcept { return first + count; }
};

} // namespace std
