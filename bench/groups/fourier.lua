-- Two-dimensional Fourier transforms, complex and real, in both directions.

local gpu = require("perigee")
local goals = require("bench.goals")
local harness = require("bench.harness")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

--- Compares the term for one wave down and two across with the sum that defines it.
---@param spectrum any
---@param a any The real array that it is of.
---@param sign integer Of the exponent.
---@param scale number
local function check_term(spectrum, a, sign, scale)
  local values = { x = a, p = sign * 2 * math.pi / #a }
  local term = spectrum[{ 2, 3 }]
  verify.close(term.re / scale, verify.total("x * cos(p * (row + 2 * column))", values), "float32", #a)
  verify.close(term.im / scale, verify.total("x * sin(p * (row + 2 * column))", values), "float32", #a)
end

--- Each takes a real square, and gives its transform's input and a check of the result.
---@type { [1]: string, [2]: fun(a: any): any, function }[]
local TRANSFORMS = {
  { "fftn", function(a) return a:astype("complex64"):eval(), function(result) check_term(result, a, -1, 1) end end },
  { "ifftn", function(a)
    return a:astype("complex64"):eval(), function(result) check_term(result, a, 1, 1 / a:numel()) end
  end },
  { "rfftn", function(a) return a, function(result) check_term(result, a, -1, 1) end end },
  { "irfftn", function(a)
    return a:rfftn(), function(result) verify.elements(result, function(x) return x end, a) end
  end },
}

---@type bench.Row[]
local rows = {}

for _, n in ipairs({ 64, harness.on_gpu and 4096 or 128 }) do
  local square = { name = tostring(n), shape = { n, n } }
  for _, each in ipairs(TRANSFORMS) do
    local name, transform = each[1], gpu[each[1]]
    local function prepare()
      local input, check = each[2](inputs.floats(square))
      local side = harness.repeated(function()
        local result = transform(input):eval()
        gpu.sync()
        return result
      end)
      return { ours = side, check = function() check(side.result) end }
    end
    rows[#rows + 1] = {
      name = name .. "/" .. n, prepare = prepare, peer = inputs.for_peers(square, name),
      goals = { n == 64 and goals.library_small or goals.library_large },
    }
  end
end

return rows
