// The reducers: the operators of reductions and scans, over elements of type T. Each has these members:
// - `Accumulator` is the type of a partial result, with identity() and combine(earlier, later).
// - `commutes` says whether the operands of combine may be swapped.
// - `accumulate` adds to an accumulator the few elements that a thread has loaded.
// - `finalize` turns an accumulator into the result, or `divided` does so with a divisor and the number of elements.
// - `lift` and `lower` convert an element to an accumulator and back. Only a scan needs them.
#pragma once
#include "perigee/detail/reduce/args.h"

namespace perigee {
namespace detail {

template <class T, class Index> struct Element {
  T value;
  Index position;
  bool present; // False for padding past the end.
};

template <class T> using Widened = decltype(widen(T()));
template <class T> constexpr bool is_inexact = is_float<T> || is_half<T> || is_complex<T>;
template <class T> using Precise = Choose<is_complex<T>, c128, f64>;

// The common part of the reducers whose accumulator is a single number.
template <class Op, class T, class Number> struct ScalarReducer {
  using Accumulator = Number;
  static constexpr bool commutes = true;

  static PERIGEE_INLINE Accumulator lift(Widened<T> value) { return cast<Accumulator>(value); }
  static PERIGEE_INLINE auto lower(Accumulator acc) { return cast<Choose<is_half<T>, f32, Accumulator>>(acc); }
  static PERIGEE_INLINE Accumulator finalize(Accumulator acc) { return acc; }

  template <class S, int N> static PERIGEE_INLINE void accumulate(Accumulator &acc, const S (&elements)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++)
      if (elements[i].present) acc = Op::combine(acc, lift(elements[i].value));
  }
};

template <class T> using WideNumber = Choose<is_inexact<T>, Precise<T>, u64>;

// The sum that scans use. It starts from -0, which, unlike 0, leaves every first element as it is.
template <class T> struct RunningSum : ScalarReducer<RunningSum<T>, T, WideNumber<T>> {
  static PERIGEE_INLINE auto identity() { return -cast<WideNumber<T>>(0); }
  static PERIGEE_INLINE auto combine(WideNumber<T> a, WideNumber<T> b) { return a + b; }
};

template <class T> PERIGEE_INLINE bool is_finite(T x) { return x - x == cast<T>(0); }
PERIGEE_INLINE f64 scaled_down(f64 x, f64 divisor) { return x / divisor; }
PERIGEE_INLINE f64 scaled(f64 x, f64 factor) { return x * factor; }
PERIGEE_INLINE f64 dot(f64 a, f64 b) { return a * b; }
PERIGEE_INLINE c128 scaled_down(c128 x, f64 divisor) { return {x.re / divisor, x.im / divisor}; }
PERIGEE_INLINE c128 scaled(c128 x, f64 factor) { return {x.re * factor, x.im * factor}; }
PERIGEE_INLINE f64 dot(c128 a, c128 b) { return a.re * b.re + a.im * b.im; }

template <class T> struct Product : ScalarReducer<Product<T>, T, WideNumber<T>> {
  static PERIGEE_INLINE auto identity() { return cast<WideNumber<T>>(1); }
  static PERIGEE_INLINE auto combine(WideNumber<T> a, WideNumber<T> b) { return a * b; }
};

// The identity of max, or of min: every value beats it or ties with it.
template <class T, bool Largest> PERIGEE_INLINE T worst() {
  if constexpr (is_complex<T>) {
    return {worst<decltype(T::re), Largest>(), worst<decltype(T::re), Largest>()};
  } else if constexpr (is_float<T>) {
    return T(from_bits<f32>(Largest ? 0xff800000U : 0x7f800000U));
  } else if constexpr (same<T, bool>) {
    return !Largest;
  } else {
    constexpr u64 highest = ~0ULL >> (64 - 8 * sizeof(T) + is_signed<T>);
    return T(Largest ? ~highest : highest);
  }
}

// Whether `a` is strictly larger than `b`, or strictly smaller. NaN beats every number.
template <bool Largest, class T> PERIGEE_INLINE bool beats(T a, T b) {
  if constexpr (is_complex<T>)
    return b == b && (a != a || (Largest ? a > b : a < b));
  else
    return (b == b) & !(Largest ? a <= b : a >= b);
}

template <class T, bool Largest> struct MinMax : ScalarReducer<MinMax<T, Largest>, T, Widened<T>> {
  static PERIGEE_INLINE auto identity() { return worst<Widened<T>, Largest>(); }
  static PERIGEE_INLINE Widened<T> combine(Widened<T> a, Widened<T> b) {
#if __CUDA_ARCH__ >= 800 && !defined(__PERIGEE_CPU__)
    // One instruction in place of three.
    if constexpr (same<Widened<T>, f32>) {
      if constexpr (Largest)
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      else
        asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    return beats<Largest>(b, a) ? b : a;
  }
};

// argmin and argmax. The result is a position, counted from 1, and the lowest position wins a tie.
template <class T, class Index, bool Largest> struct ArgMinMax {
  struct Accumulator {
    Widened<T> value;
    Index position;
  };
  static constexpr bool commutes = true;

  static PERIGEE_INLINE Accumulator identity() { return {worst<Widened<T>, Largest>(), ~Index(0)}; }

  static PERIGEE_INLINE Accumulator combine(Accumulator a, Accumulator b) {
    const bool take = b.position < a.position ? !beats<Largest>(a.value, b.value) : beats<Largest>(b.value, a.value);
    return {take ? b.value : a.value, take ? b.position : a.position};
  }

  template <class S, int N> static PERIGEE_INLINE void accumulate(Accumulator &acc, const S (&elements)[N]) {
    // After a thread's first few iterations, it seldom meets an element that could replace its best.
    bool may_win = false;
#pragma unroll
    for (int i = 0; i < N; i++) may_win |= elements[i].present & !beats<Largest>(acc.value, elements[i].value);
    if (!may_win) return;
#pragma unroll
    for (int i = 0; i < N; i++)
      if (elements[i].present) acc = combine(acc, {elements[i].value, elements[i].position});
  }

  // The same for elements in ascending order of position, which saves comparing the positions.
  template <class S, int N> static PERIGEE_INLINE void accumulate_rising(Accumulator &acc, const S (&elements)[N]) {
    Accumulator best = identity();
#pragma unroll
    for (int i = N - 1; i >= 0; i--) {
      const bool take = elements[i].present & !beats<Largest>(best.value, elements[i].value);
      best = {take ? elements[i].value : best.value, take ? elements[i].position : best.position};
    }
    acc = combine(acc, best);
  }

  static PERIGEE_INLINE i64 finalize(Accumulator acc) { return i64(acc.position) + 1; }
};

template <class T> using Min = MinMax<T, false>;
template <class T> using Max = MinMax<T, true>;
template <class T, class Index> using ArgMin = ArgMinMax<T, Index, false>;
template <class T, class Index> using ArgMax = ArgMinMax<T, Index, true>;

// Variance in one pass: Welford's update, made for a batch of elements at a time, and Chan's formula to combine two
// accumulators. Squares are taken about the running mean, so no two large numbers are ever subtracted.
template <class T> struct Variance {
  using Number = Precise<T>;
  struct Accumulator {
    Number mean;
    f64 count, squares;
  };
  static constexpr bool commutes = true;

  static PERIGEE_INLINE Accumulator identity() { return {cast<Number>(0), 0, 0}; }

  static PERIGEE_INLINE Accumulator combine(Accumulator a, Accumulator b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const f64 count = a.count + b.count;
    const Number delta = b.mean - a.mean;
    const Number shift = scaled(delta, b.count / count);
    return {a.mean + shift, count, a.squares + b.squares + dot(delta, shift) * a.count};
  }

  template <class S, int N> static PERIGEE_INLINE void accumulate(Accumulator &acc, const S (&elements)[N]) {
    if (!elements[0].present) return;
    if (acc.count == 0) acc.mean = cast<Number>(elements[0].value);
    Number deltas = cast<Number>(0);
    f64 squares = 0;
    int count = 0;
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (!elements[i].present) continue;
      const Number delta = cast<Number>(elements[i].value) - acc.mean;
      deltas = deltas + delta;
      squares += dot(delta, delta);
      count++;
    }
    acc.count += count;
    const Number shift = scaled(deltas, 1 / acc.count);
    const f64 excess = dot(deltas, shift);
    acc.mean = acc.mean + shift;
    // Finite elements whose squares overflow give infinity, where the subtraction would give NaN.
    acc.squares += squares == excess && is_finite(deltas) ? squares : squares - excess;
  }

  static PERIGEE_INLINE f64 divided(Accumulator acc, f64 divisor, f64) { return acc.squares / divisor; }
};

// Variance by the shifted data algorithm: the elements are deviations from one of them, in float64. Accumulators then
// simply add, which is much cheaper across threads than Chan's formula.
struct Deviations {
  struct Accumulator {
    f64 sum, squares;
  };
  static constexpr bool commutes = true;

  static PERIGEE_INLINE Accumulator identity() { return {0, 0}; }
  static PERIGEE_INLINE Accumulator combine(Accumulator a, Accumulator b) {
    return {a.sum + b.sum, a.squares + b.squares};
  }

  template <class S, int N> static PERIGEE_INLINE void accumulate(Accumulator &acc, const S (&elements)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) {
      const f64 deviation = elements[i].present ? elements[i].value : 0;
      acc = {acc.sum + deviation, fma(deviation, deviation, acc.squares)};
    }
  }

  static PERIGEE_INLINE f64 divided(Accumulator acc, f64 divisor, f64 count) {
    const f64 scaled_squares = acc.squares * count - acc.sum * acc.sum;
    return (scaled_squares < 0 ? 0 : scaled_squares) / (divisor * count);
  }
};

// The user's `Function`. It is only ever given elements and its own results, so `present` stands in for an identity.
template <class T, class Function> struct Custom {
  using Value = Widened<T>;
  struct Accumulator {
    Value value;
    bool present;
  };
  static constexpr bool commutes = false;

  static PERIGEE_INLINE Accumulator identity() { return {Value(), false}; }
  static PERIGEE_INLINE Accumulator lift(Value value) { return {value, true}; }
  static PERIGEE_INLINE Value lower(Accumulator acc) { return acc.value; }
  static PERIGEE_INLINE Value apply(Value a, Value b) { return cast<Value>(Function::apply(a, b)); }
  static PERIGEE_INLINE Value start(const u64 *words) { return widen(from_words<T>(words)); }

  static PERIGEE_INLINE Accumulator combine(Accumulator a, Accumulator b) {
    if (a.present && b.present) return lift(apply(a.value, b.value));
    return a.present ? a : b;
  }

  template <class S, int N> static PERIGEE_INLINE void accumulate(Accumulator &acc, const S (&elements)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) acc = combine(acc, {elements[i].value, elements[i].present});
  }
};

template <class Op> constexpr bool is_custom = false;
template <class T, class Function> constexpr bool is_custom<Custom<T, Function>> = true;

} // namespace detail
} // namespace perigee
