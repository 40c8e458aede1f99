// CUDA's atomic functions.
#pragma once

namespace __perigee {

// CUDA's atomics are relaxed, but code written for it leans on the order that a GPU happens to keep.
inline constexpr int order = __ATOMIC_SEQ_CST;

// A thread whose atomics keep changing nothing is probably waiting, perhaps for another thread of its own block.
inline constexpr unsigned idle_atomics_per_yield = 1024;
__PERIGEE_STATE unsigned idle_atomics;

template <class T> __PERIGEE_INLINE T yield_if(bool idle, T result) {
  if (idle && ++idle_atomics % idle_atomics_per_yield == 0) yield(0);
  return result;
}

// g++ 12.2 turns `x += fetch_add(p, x)` into an add-and-fetch that loses x, unless it cannot see where the sum is from.
template <class T> __PERIGEE_INLINE T hidden(T fetched) {
  asm("" : "+r"(fetched));
  return fetched;
}

template <class T, class Change> __PERIGEE_INLINE T update(T *address, Change change) {
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  for (T next = change(old); !__atomic_compare_exchange(address, &old, &next, true, order, order);) next = change(old);
  return old;
}

template <class T> __PERIGEE_INLINE T compare_and_swap(T *address, T expected, T value) {
  const bool swapped = __atomic_compare_exchange(address, &expected, &value, false, order, order);
  return yield_if(!swapped || expected == value, expected);
}

template <class T> __PERIGEE_INLINE T exchange(T *address, T value) {
  T old;
  __atomic_exchange(address, &value, &old, order);
  return yield_if(old == value, old);
}

template <class T> __PERIGEE_INLINE T add_float(T *address, T value) {
  return update(address, [value](T old) { return T(old + value); });
}

template <class T> __PERIGEE_INLINE T keep_extreme(T *address, T value, bool highest) {
  const T seen = __atomic_load_n(address, order);
  if (highest ? seen >= value : seen <= value) return seen;
  return update(address, [=](T old) { return (highest ? old >= value : old <= value) ? old : value; });
}

__PERIGEE_INLINE unsigned step_within(unsigned *address, unsigned last, bool up) {
  return update(address, [=](unsigned old) {
    if (up) return old >= last ? 0 : old + 1;
    return old == 0 || old > last ? last : old - 1;
  });
}

} // namespace __perigee

#define __PERIGEE_ATOMIC(name, T, ...)                                                                                 \
  __PERIGEE_INLINE T name(T *address, T value) { return __VA_ARGS__; }
#define __PERIGEE_ATOMIC_CAS(T)                                                                                        \
  __PERIGEE_INLINE T atomicCAS(T *address, T expected, T value) {                                                      \
    return __perigee::compare_and_swap(address, expected, value);                                                      \
  }
#define __PERIGEE_ATOMIC_FETCH(name, T, operation)                                                                     \
  __PERIGEE_ATOMIC(name, T,                                                                                            \
                   __perigee::yield_if(                                                                                \
                       value == 0, __perigee::hidden(__atomic_fetch_##operation(address, value, __perigee::order))))
#define __PERIGEE_ATOMICS_ANY_INTEGER(T)                                                                               \
  __PERIGEE_ATOMIC(atomicMin, T, __perigee::keep_extreme(address, value, false))                                       \
  __PERIGEE_ATOMIC(atomicMax, T, __perigee::keep_extreme(address, value, true))                                        \
  __PERIGEE_ATOMIC_FETCH(atomicAnd, T, and)                                                                            \
  __PERIGEE_ATOMIC_FETCH(atomicOr, T, or)                                                                              \
  __PERIGEE_ATOMIC_FETCH(atomicXor, T, xor)
#define __PERIGEE_ATOMICS(T)                                                                                           \
  __PERIGEE_ATOMICS_ANY_INTEGER(T)                                                                                     \
  __PERIGEE_ATOMIC_FETCH(atomicAdd, T, add)                                                                            \
  __PERIGEE_ATOMIC(atomicExch, T, __perigee::exchange(address, value))                                                 \
  __PERIGEE_ATOMIC_CAS(T)

// Only the overloads that CUDA has, so that what builds here builds there.
__PERIGEE_ATOMICS(int)
__PERIGEE_ATOMICS(unsigned)
__PERIGEE_ATOMICS(unsigned long long)
__PERIGEE_ATOMICS_ANY_INTEGER(long long)
__PERIGEE_ATOMIC_CAS(unsigned short)
__PERIGEE_ATOMIC_FETCH(atomicSub, int, sub)
__PERIGEE_ATOMIC_FETCH(atomicSub, unsigned, sub)
__PERIGEE_ATOMIC(atomicInc, unsigned, __perigee::step_within(address, value, true))
__PERIGEE_ATOMIC(atomicDec, unsigned, __perigee::step_within(address, value, false))
__PERIGEE_ATOMIC(atomicExch, float, __perigee::exchange(address, value))
__PERIGEE_ATOMIC(atomicAdd, float, __perigee::add_float(address, value))
__PERIGEE_ATOMIC(atomicAdd, double, __perigee::add_float(address, value))
__PERIGEE_ATOMIC(atomicAdd, float2, {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)})
__PERIGEE_ATOMIC(atomicAdd, float4,
                 {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y), atomicAdd(&address->z, value.z),
                  atomicAdd(&address->w, value.w)})

// Every atomic here has the widest scope.
#define __PERIGEE_ATOMIC_SCOPE(name, scope)                                                                            \
  template <class... Arguments> __PERIGEE_INLINE auto name##scope(Arguments... all) { return name(all...); }
#define __PERIGEE_ATOMIC_SCOPES(name) __PERIGEE_ATOMIC_SCOPE(name, _block) __PERIGEE_ATOMIC_SCOPE(name, _system)

// clang-format off
__PERIGEE_ATOMIC_SCOPES(atomicAdd) __PERIGEE_ATOMIC_SCOPES(atomicSub) __PERIGEE_ATOMIC_SCOPES(atomicExch)
__PERIGEE_ATOMIC_SCOPES(atomicMin) __PERIGEE_ATOMIC_SCOPES(atomicMax) __PERIGEE_ATOMIC_SCOPES(atomicInc)
__PERIGEE_ATOMIC_SCOPES(atomicDec) __PERIGEE_ATOMIC_SCOPES(atomicCAS) __PERIGEE_ATOMIC_SCOPES(atomicAnd)
__PERIGEE_ATOMIC_SCOPES(atomicOr) __PERIGEE_ATOMIC_SCOPES(atomicXor)
    // clang-format on
