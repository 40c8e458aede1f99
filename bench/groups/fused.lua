-- Fused expressions on large float32 arrays: the bytes that they must move in a second, against a copy's.

local gpu = require("perigee")
local bandwidth = require("bench.bandwidth")
local harness = require("bench.harness")

local ROUNDS = harness.on_gpu and 100 or 9
local TOLERANCE = 1e-5
local CHECK_THREADS = harness.on_gpu and 65536 or 256

-- Adds up TERM over all elements, in double precision and with none of the library's own kernels.
local REFERENCE = [[
__global__ void reference(const float *as, const float *bs, const float *results, double *sums, long long n) {
  const long long thread = blockIdx.x * blockDim.x + threadIdx.x;
  double sum = 0;
  for (long long i = thread; i < n; i += gridDim.x * blockDim.x) {
    const double a = as[i], b = bs[i];
    sum += TERM;
  }
  sums[thread] = sum;
}]]

---@param term string C++, in terms of `a`, `b` and `results[i]`.
---@param a any
---@param b any
---@param results any
---@return number
local function reference_sum(term, a, b, results)
  local sums = gpu.empty({ CHECK_THREADS }, { dtype = "float64" })
  local kernel = gpu.kernel((REFERENCE:gsub("TERM", { TERM = term })))
  kernel:launch({ grid = CHECK_THREADS / 256, block = 256 }, a, b, results, sums, bandwidth.COUNT)
  local total = 0
  for _, sum in ipairs(sums:totable()) do total = total + sum end
  return total
end

---@class bench.Expression
---@field arrays integer How many large arrays are read or written.
---@field compute fun(a: any, b: any): any Gives a finished result.
---@field release fun(result: any)
---@field verify fun(a: any, b: any, result: any)

---@param name string
---@param expression bench.Expression
---@return bench.Row
local function row(name, expression)
  local function prepare()
    local a, b = gpu.rand({ bandwidth.COUNT }):eval(), gpu.rand({ bandwidth.COUNT }):eval()
    local floor, check_floor = bandwidth.copy()
    local result
    local ours = {
      amount = expression.arrays * bandwidth.BYTES,
      run = function() result = expression.compute(a, b) end,
      after = function() expression.release(result) end,
    }
    local function check()
      check_floor()
      -- New inputs, so that what the timed runs left in the pool cannot pass for the answer.
      a:free()
      a = gpu.rand({ bandwidth.COUNT }):eval()
      local before = gpu.stats().launches
      ours.run()
      local launches = gpu.stats().launches - before
      assert(launches == 1, ("not one pass: %d launches"):format(launches))
      expression.verify(a, b, result)
      ours.after()
      a:free()
      b:free()
      return "1 launch"
    end
    return { ours = ours, floor = floor, rounds = ROUNDS, check = check }
  end
  return { name = name, unit = "GB/s", target = 0.9, prepare = prepare }
end

---@param build fun(a: any, b: any): any
---@param formula string The same in C++.
---@return bench.Expression
local function elementwise(build, formula)
  return {
    arrays = 3,
    compute = function(a, b)
      local result = build(a, b):eval()
      gpu.sync()
      return result
    end,
    release = function(result) result:free() end,
    verify = function(a, b, result)
      local wrong = reference_sum(("!(fabs(results[i] - (%s)) <= %g)"):format(formula, TOLERANCE), a, b, result)
      assert(wrong == 0, ("%d elements are wrong"):format(wrong))
    end,
  }
end

---@type bench.Row[]
return {
  row("add", elementwise(function(a, b) return a + b end, "a + b")),
  row("gaussian", elementwise(function(a, b)
    return gpu.exp(-(a * a + b * b) * 0.5) * a + b
  end, "exp(-(a * a + b * b) * 0.5) * a + b")),
  row("distance", {
    arrays = 2,
    compute = function(a, b) return ((a - b) ^ 2):sum() end,
    release = function() end,
    verify = function(a, b, result)
      local expected = reference_sum("(a - b) * (a - b)", a, b, gpu.null)
      assert(math.abs(result - expected) <= TOLERANCE * expected, ("got %.9g for %.9g"):format(result, expected))
    end,
  }),
}
