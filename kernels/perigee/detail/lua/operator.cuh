// Gives an operator that was translated from Lua its arguments. The kernels of reductions and scans call an operator
// with two operands and nothing else, so those lie in shared memory.
#pragma once
#include "perigee/detail/lua/runtime.cuh"
#include "perigee/detail/reduce/args.h"

namespace perigee {
namespace detail {
namespace lua {

struct Context {
  ErrorSink sink;
  decltype(ReduceArgs::numbers) numbers;
};

PERIGEE_INLINE Context &context() {
  __shared__ Context shared;
  return shared;
}

// On the CPU a block's first thread runs first, and a barrier would give each thread a fiber.
PERIGEE_INLINE void set_context(const ReduceArgs &args) {
  if (threadIdx.x == 0) {
    context().sink = args.not_associative;
    memcpy(context().numbers, args.numbers, sizeof args.numbers);
  }
#ifndef __PERIGEE_CPU__
  __syncthreads();
#endif
}

} // namespace lua
} // namespace detail
} // namespace perigee
