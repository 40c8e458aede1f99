// perigee::view<T, N>: an array of any strides as a kernel parameter. Every module sees it with no #include.
#pragma once

namespace perigee {
namespace detail {

// The host knows a view by these members, and fills them in this order.
template <class Element, int Rank> struct view_members {
  Element *perigee_data;
  long long perigee_shape[Rank];
  long long perigee_strides[Rank]; // In bytes.
};
template <class Element> struct view_members<Element, 0> { Element *perigee_data; };

#ifdef PERIGEE_CHECK_BOUNDS
// A trap alone would lose what printf has buffered; a failed assertion sends it to the host.
__device__ inline void view_out_of_bounds(long long wanted, int dimension, long long extent) {
  printf("perigee::view: index %lld is out of bounds for dimension %d, of size %lld\n", wanted, dimension, extent);
  assert(!"perigee::view index out of bounds");
  __trap();
}
#endif

} // namespace detail

template <class Element, int Rank> struct view : detail::view_members<Element, Rank> {
  static_assert(Rank >= 0 && Rank <= 8, "an array has from 0 to 8 dimensions");

  // The element whose indices are all 0.
  __device__ __forceinline__ Element *data() const { return this->perigee_data; }
  __device__ __forceinline__ long long shape(int dimension) const { return this->perigee_shape[dimension]; }
  // In bytes. It may be negative, or 0 in a broadcast array.
  __device__ __forceinline__ long long stride(int dimension) const { return this->perigee_strides[dimension]; }
  // The number of elements.
  __device__ __forceinline__ long long size() const { return product_from(dimension_tag<0>()); }

  template <class... Indices> __device__ __forceinline__ Element &operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "a view takes one index for each dimension");
    return *(Element *)((char *)this->perigee_data + offset_from<0>(indices...));
  }

  __device__ __forceinline__ Element &operator[](long long wanted) const { return (*this)(wanted); }

private:
  template <int Dimension> struct dimension_tag {};

  __device__ __forceinline__ long long product_from(dimension_tag<Rank>) const { return 1; }
  template <int Dimension> __device__ __forceinline__ long long product_from(dimension_tag<Dimension>) const {
    return shape(Dimension) * product_from(dimension_tag<Dimension + 1>());
  }

  template <int Dimension> __device__ __forceinline__ long long offset_from() const { return 0; }
  template <int Dimension, class... Rest>
  __device__ __forceinline__ long long offset_from(long long wanted, Rest... others) const {
#ifdef PERIGEE_CHECK_BOUNDS
    const long long extent = shape(Dimension);
    if (wanted < 0 || wanted >= extent) detail::view_out_of_bounds(wanted, Dimension, extent);
#endif
    return wanted * stride(Dimension) + offset_from<Dimension + 1>(others...);
  }
};

} // namespace perigee
