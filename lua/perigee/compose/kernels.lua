-- The compositions' kernels and element-wise functions. The translator reads this file as it does users' code.

local gpu = require("perigee")

local kernels = {}

-- ---- Sampling ----

--- An assertion in a kernel raises by the next wait, so the check of the weights needs none of its own.
kernels.with_valid_weights = gpu.elementwise(function(value, is_valid)
  assert(is_valid, "multinomial's weights must be finite and not negative, and enough of them above 0")
  return value
end, { dtype = "int64", name = "multinomial" })

local index, random = gpu.thread.index, gpu.thread.random

--- The first thread of each run of equal keys shuffles it, by Fisher and Yates's method.
kernels.shuffle_ties = gpu.kernel(function(keys, order)
  local first = index()
  if first > 1 and keys[first - 1] == keys[first] then return end
  for last = first + 1, #keys do
    if keys[last] ~= keys[first] then return end
    local other = random(first, last)
    order[last], order[other] = order[other], order[last]
  end
end, { name = "randperm" })

-- ---- Resizing ----

---@alias perigee.ResamplingKernel { radius: number, weights: function }

--- The element that one of a result's taps falls on, and its distance from the result's centre. Only the divisions
--- leave the whole numbers, so a weight that should be 0 is exactly that.
---@param place number
---@param tap number
---@param extent number
---@param count number Of the results.
---@param span number The kernel is widened by `span / count`.
---@param radius number
---@return number element
---@return number distance
local function locate(place, tap, extent, count, span, radius)
  local centre = (2 * place - 1) * extent + count -- An element is `2 * count` wide.
  local element = math.floor((centre - 2 * radius * span) / (2 * count)) + tap
  return element, math.abs(2 * count * element - centre) / (2 * span)
end

--- The element of each tap, or the nearest one.
kernels.elements_of = gpu.elementwise(function(place, tap, extent, count, span, radius)
  local element = locate(place, tap, extent, count, span, radius)
  return math.max(1, math.min(element, extent))
end, { dtype = "int64", name = "resize" })

--- Taps beyond an end have no weight.
---@param radius integer
---@param weight fun(distance: number): number Up to that radius.
---@return perigee.ResamplingKernel
local function new_kernel(radius, weight)
  local weights = gpu.elementwise(function(place, tap, extent, count, span)
    local element, distance = locate(place, tap, extent, count, span, radius)
    return element >= 1 and element <= extent and distance < radius and weight(distance) or 0
  end, { name = "resize" })
  return { radius = radius, weights = weights }
end

--- The triangle, and Keys's cubic with a = -0.5.
---@type table<string, perigee.ResamplingKernel>
kernels.RESAMPLING = {
  linear = new_kernel(1, function(x) return 1 - x end),
  cubic = new_kernel(2, function(x)
    return x < 1 and (x * 1.5 - 2.5) * x * x + 1 or ((x * -0.5 + 2.5) * x - 4) * x + 2
  end),
}

return kernels
