// The element-wise kernel: each block takes one tile of packs, and each thread a few packs a block's width apart.
#pragma once
#include "perigee/detail/cursor.cuh"

namespace perigee {
namespace detail {

template <class Program, int Rank> struct MapParameters {
  Operands<Program> operands;
  Walk<Program, Rank> walk;
};

template <class Program> struct Storer : Cursor<Program> {
  template <class To, class T> PERIGEE_INLINE void give(int array, const T (&values)[Program::lanes]) const {
#pragma unroll
    for (int k = 0; k < Program::depth; k++) {
      To pack[Program::width];
#pragma unroll
      for (int i = 0; i < Program::width; i++) pack[i] = cast<To>(values[k * Program::width + i]);
      store_pack<Program::width>(this->operands.data[array] + this->offset[k][array], pack, this->filled[k]);
    }
  }
};

template <int Threads, class Program, int Rank> PERIGEE_INLINE void map(const MapParameters<Program, Rank> &p) {
  using Index = typename Program::Index;
  const Index first = Index(blockIdx.x) * (Threads * Program::depth) + threadIdx.x;
  if (first >= Index(p.walk.packs)) return;
  Storer<Program> at{{p.operands, {}, {}}};
#pragma unroll
  for (int k = 0; k < Program::depth; k++) {
    const Index index = first + k * Threads;
    const int filled = p.walk.template locate<Program::width>(index, at.offset[k]);
    at.filled[k] = index < Index(p.walk.packs) ? filled : 0;
  }
  Program::run(at, p.operands.scalars);
}

} // namespace detail
} // namespace perigee
