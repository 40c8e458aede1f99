-- Finding, picking and sorting elements, each on a flat array. groups/arrays.lua says what an operation is.

local goals = require("bench.goals")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

---@type bench.Operation[]
local operations = {}

local IS_ODD = "(long long)x & 1"
local READS = 10

---@param value boolean|number
---@return boolean
local function is_odd(value) return value == true or value and value % 2 == 1 end

--- Checks the length of a selection, and the stretches of it that come from some rows of its mask.
---@param result any
---@param mask any A matrix of bools, or of integers of which the odd ones count.
---@param expected fun(i: integer): number[] What each element of a row gives if it is chosen.
local function check_selection(result, mask, expected)
  local counts = verify.row_totals(IS_ODD, { x = mask })
  verify.shape(result, { verify.sum(counts) })
  for _, i in ipairs(verify.some(#mask)) do
    local before, values, taken = verify.sum(counts, i - 1), expected(i), 0
    local got = result[{ { before + 1, before + counts[i] } }]:totable()
    for j, flag in ipairs(mask[i]:totable()) do
      if is_odd(flag) then
        taken = taken + 1
        verify.equal(got[taken], values[j])
      end
    end
  end
end

---@param name string
---@param bytes number For each element of the input.
---@param make fun(input: bench.Input): any
---@param test fun(a: any): any
local function finders(name, bytes, make, test)
  operations[#operations + 1] = {
    name = "findall-" .. name,
    extra_bytes = bytes + 8 / 2,
    bound = goals.scanning,
    prepare = function(input)
      local a, columns = make(input), input.shape[2]
      local flat = a:reshape({ -1 })
      return function() return test(flat):nonzero() end, function(result)
        check_selection(result, a, function(i)
          local positions = {}
          for j = 1, columns do positions[j] = (i - 1) * columns + j end
          return positions
        end)
      end
    end,
  }
  operations[#operations + 1] = {
    name = "findfirst-" .. name,
    waits = true,
    large_goals = { goals.large },
    prepare = function(input)
      local flat = make(input):reshape({ -1 })
      return function() return test(flat):findfirst() end, function(result)
        local first = 1
        while not is_odd(flat[first]) do first = first + 1 end
        verify.equal(result, first)
      end
    end,
  }
end

finders("bool", 1, inputs.bools, function(a) return a end)
finders("odd", 8, inputs.integers, function(a) return a:bitwise_and(1) end)

operations[#operations + 1] = {
  name = "mask",
  arrays = 1.5,
  extra_bytes = 1,
  bound = goals.scanning,
  general = true,
  prepare = function(input)
    local a, mask = inputs.floats(input), inputs.bools(input)
    local flat, flat_mask = a:reshape({ -1 }), mask:reshape({ -1 })
    return function() return flat[flat_mask] end,
      function(result) check_selection(result, mask, function(i) return a[i]:totable() end) end
  end,
}

operations[#operations + 1] = {
  name = "sort",
  large_goals = { goals.large_mean, goals.sort },
  prepare = function(input)
    local a = inputs.floats(input)
    local flat = a:reshape({ -1 })
    return function() return flat:sort() end, function(result)
      local lower, upper = result[{ { 1, -2 } }], result[{ { 2, -1 } }]
      -- The pairs of neighbours, as two matrices that overlap, since one long row would be left to one block.
      for _, range in ipairs({ { 1, #flat - input.shape[2] }, { input.shape[2], -1 } }) do
        local shape = { -1, input.shape[2] }
        local neighbours = { x = lower[{ range }]:reshape(shape), y = upper[{ range }]:reshape(shape) }
        verify.equal(verify.total("x > y", neighbours), 0)
      end
      for _, i in ipairs(verify.some(#flat)) do
        local value = flat[i]
        verify.equal(result[verify.total("x < p", { x = a, p = value }) + 1], value)
      end
    end
  end,
}

operations[#operations + 1] = {
  name = "scalar-reads",
  waits = true,
  no_kernel = true,
  prepare = function(input)
    local flat = inputs.floats(input):reshape({ -1 })
    return function()
      local sum = 0
      for i = 1, READS do sum = sum + flat[i] end
      return sum
    end, function(result) verify.equal(result, verify.sum(flat[{ { 1, READS } }]:totable())) end
  end,
}

return operations
