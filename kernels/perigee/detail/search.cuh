// Finds where values belong in a sorted row, with one binary search for each thread.
#pragma once
#include "perigee/detail/order.cuh"

namespace perigee {
namespace detail {

template <class Order> struct SearchParameters {
  const char *sorted;
  const void *values;
  i64 *places;
  i64 stride, length;
  u64 count;
  u64 after_equal;
  Order order;
};

template <class Common, class Order, class T> PERIGEE_INLINE auto key_at(const Order &order, const void *address) {
  // A view of other bytes as bool may hold more than 0 and 1.
  const T value = same<T, bool> ? cast<T>(*static_cast<const u8 *>(address)) : *static_cast<const T *>(address);
  return order.key(from_bits<typename Order::Bits>(cast<Common>(value)));
}

template <class Sorted, class Value, class Common, class Order>
PERIGEE_INLINE void search(const SearchParameters<Order> &p) {
  const u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index >= p.count) return;
  const auto wanted = key_at<Common, Order, Value>(p.order, static_cast<const Value *>(p.values) + index);
  i64 low = 0, high = p.length;
  while (low < high) {
    const i64 middle = low + (high - low) / 2;
    const auto key = key_at<Common, Order, Sorted>(p.order, p.sorted + middle * p.stride);
    if (p.after_equal ? !(wanted < key) : key < wanted)
      low = middle + 1;
    else
      high = middle;
  }
  p.places[index] = low + 1;
}

} // namespace detail
} // namespace perigee
