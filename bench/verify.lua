-- Checks results with none of the library's arithmetic: some lines in Lua, and whole arrays in a plain kernel.

local gpu = require("perigee")

local verify = {}

local TOLERANCES = { float16 = 4e-3, float32 = 1e-5, float64 = 1e-11 }
local C_TYPES = { float16 = "__half", float32 = "float", float64 = "double", int64 = "long long", bool = "bool" }

local TOTALS = [[
template <typename T> __device__ double wide(T value) { return value; }
#ifdef HALF
#include <cuda_fp16.h>
__device__ double wide(__half value) { return __half2float(value); }
#endif
__global__ void totals(perigee::view<const X_TYPE, 2> xs, perigee::view<const Y_TYPE, 2> ys, double p, double q,
                       double *sums) {
  const long long row = blockIdx.x, columns = xs.shape(1);
  double sum = 0;
  for (long long column = threadIdx.x; column < columns; column += blockDim.x) {
    const double x = wide(xs(row, column)), y = wide(ys(row, column)), at = row * columns + column + 1;
    sum += TERM;
  }
  atomicAdd(sums + row, sum);
}]]

--- For each row of a matrix, the sum of a term in double precision.
---@param term string C++, in terms of the elements `x` and `y`, their row-major position `at`, `p` and `q`.
---@param values { x: any, y: any, p: number?, q: number? }
---@return number[]
function verify.row_totals(term, values)
  local x, y = values.x, values.y or values.x
  local defines = { TERM = term, X_TYPE = C_TYPES[x.dtype], Y_TYPE = C_TYPES[y.dtype], HALF = x.dtype == "float16" }
  local sums = gpu.zeros(#x, { dtype = "float64" })
  gpu.kernel(TOTALS, { defines = defines }):launch({ grid = #x, block = 64 }, x, y, values.p or 0, values.q or 0, sums)
  return sums:totable()
end

---@param values number[]
---@param count integer? How many of the first to add up.
---@return number
function verify.sum(values, count)
  local sum = 0
  for i = 1, count or #values do sum = sum + values[i] end
  return sum
end

--- The same as row_totals, over the whole matrix.
---@param term string
---@param values table
---@return number
function verify.total(term, values) return verify.sum(verify.row_totals(term, values)) end

--- The first, the last and two others.
---@param count integer
---@return integer[]
function verify.some(count) return { 1, count, math.random(count), math.random(count) } end

---@param got any
---@param expected any
function verify.equal(got, expected)
  if got ~= expected then error(("wrong result: got %s for %s"):format(tostring(got), tostring(expected)), 2) end
end

---@param got number
---@param expected number
---@param bound number
function verify.within(got, expected, bound)
  local close = math.abs(got - expected) <= bound
  if not close then error(("wrong result: got %.9g for %.9g"):format(got, expected), 2) end
end

--- Allows for rounding to a dtype, in a computation whose parts are about as large as `scale`.
---@param got number
---@param expected number
---@param dtype string
---@param scale number
function verify.close(got, expected, dtype, scale)
  verify.within(got, expected, TOLERANCES[dtype] * (math.abs(expected) + scale))
end

---@param array any
---@param shape integer[]
function verify.shape(array, shape) verify.equal(table.concat(array.shape, "x"), table.concat(shape, "x")) end

--- Compares some rows of a matrix with a formula of the same elements of one or two others.
---@param result any
---@param formula fun(a: number, b: number): number
---@param a any
---@param b any
function verify.elements(result, formula, a, b)
  verify.shape(result, a.shape)
  local dtype = result.dtype
  for _, i in ipairs(verify.some(#a)) do
    local got, xs, ys = result[i]:totable(), a[i]:totable(), (b or a)[i]:totable()
    for j = 1, #got do verify.close(got[j], formula(xs[j], ys[j]), dtype, 1) end
  end
end

---@param result any
---@param source any
function verify.copied(result, source)
  verify.shape(result, source.shape)
  verify.equal(verify.total("x != y", { x = result, y = source }), 0)
end

return verify
