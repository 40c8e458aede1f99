-- Reductions, scans and softmax. groups/arrays.lua says what an operation is.

local goals = require("bench.goals")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

---@type bench.Operation[]
local operations = {}

---@param operation bench.Operation
local function define(operation)
  operation.bound = operation.bound or goals.streaming
  operations[#operations + 1] = operation
end

--- A view whose rows run along that dimension.
---@param matrix any
---@param dim integer
---@return any
local function along(matrix, dim) return dim == 1 and matrix:t() or matrix end

---@param result any
---@param a any
---@param i integer The row to check.
---@param sum number Of all that comes before it.
---@param count integer The length of the scan.
local function check_running_sum(result, a, i, sum, count)
  local got, dtype = result[i]:totable(), a.dtype
  for j, value in ipairs(a[i]:totable()) do
    sum = sum + value
    verify.close(got[j], sum, dtype, math.sqrt(count))
  end
end

define({ name = "cumsum", arrays = 2, general = true, bound = goals.scanning, prepare = function(input)
  local a = inputs.floats(input)
  local flat = a:reshape({ -1 })
  return function() return flat:cumsum() end, function(result)
    local totals = verify.row_totals("x", { x = a })
    for _, i in ipairs(verify.some(#a)) do
      check_running_sum(result:reshape(a.shape), a, i, verify.sum(totals, i - 1), #flat)
    end
  end
end })

for dim = 1, 2 do
  define({ name = "cumsum-dim" .. dim, arrays = 2, general = true, bound = goals.scanning, prepare = function(input)
    local a = inputs.floats(input)
    return function() return a:cumsum(dim) end, function(result)
      for _, i in ipairs(verify.some(a:size(3 - dim))) do
        check_running_sum(along(result, dim), along(a, dim), i, 0, a:size(dim))
      end
    end
  end })
end

--- Defines the sum of an expression: over everything, and along each dimension.
---@param name string
---@param arrays integer
---@param expression fun(a: any, b: any): any
---@param term string The same in C++.
local function sums(name, arrays, expression, term)
  local plain = arrays == 1
  define({ name = name, arrays = arrays, waits = true, general = plain, one_core = plain, prepare = function(input)
    local a, b = inputs.floats(input), not plain and inputs.floats(input) or nil
    return function() return expression(a, b):sum() end, function(result)
      verify.close(result, verify.total(term, { x = a, y = b }), a.dtype, math.sqrt(a:numel()))
    end
  end })
  for dim = 1, 2 do
    define({ name = name .. "-dim" .. dim, arrays = arrays, general = plain, prepare = function(input)
      local a, b = inputs.floats(input), not plain and inputs.floats(input) or nil
      return function() return expression(a, b):sum(dim) end, function(result)
        local got, dtype, scale = result:totable(), a.dtype, math.sqrt(a:size(dim))
        for i, total in ipairs(verify.row_totals(term, { x = along(a, dim), y = b and along(b, dim) })) do
          verify.close(got[i], total, dtype, scale)
        end
      end
    end })
  end
end

sums("sum", 1, function(a) return a end, "x")
sums("mapreduce", 2, function(a, b) return (a - b) ^ 2 end, "(x - y) * (x - y)")

---@param a any A matrix.
---@param value number
---@param position integer
local function check_first_smallest(a, value, position)
  verify.equal(value, a:reshape({ -1 })[position])
  verify.equal(verify.total("x < p || (x == p && at < q)", { x = a, p = value, q = position }), 0)
end

define({ name = "findmin", arrays = 1, waits = true, general = true, prepare = function(input)
  local a, position = inputs.floats(input), 0
  local flat = a:reshape({ -1 })
  return function()
    local value
    value, position = flat:findmin()
    return value
  end, function(value) check_first_smallest(a, value, position) end
end })

define({ name = "findmin-dim2", arrays = 1, prepare = function(input)
  local a, positions = inputs.floats(input), {}
  return function()
    local values
    values, positions = a:findmin(2)
    return values
  end, function(values)
    for _, i in ipairs(verify.some(#a)) do check_first_smallest(a[{ { i, i } }], values[i], positions[i]) end
  end
end })

define({ name = "softmax", arrays = 2, general = true, prepare = function(input)
  local a = inputs.floats(input)
  return function() return a:softmax(2) end, function(result)
    for _, i in ipairs(verify.some(#a)) do
      local got, powers, dtype = result[i]:totable(), a[i]:totable(), a.dtype
      for j, value in ipairs(powers) do powers[j] = math.exp(value) end
      local sum = verify.sum(powers)
      for j, power in ipairs(powers) do verify.close(got[j], power / sum, dtype, 0) end
    end
  end
end })

return operations
