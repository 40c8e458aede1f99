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

--- Where a result's centre lies among the elements, and the element that one of its taps falls on.
---@param place number
---@param tap number
---@param scale number
---@param reach number
---@return number centre
---@return number element
local function locate(place, tap, scale, reach)
  local centre = (place - 0.5) * scale + 0.5
  return centre, math.floor(centre - reach) + tap
end

--- The element of each tap, or the nearest one.
kernels.elements_of = gpu.elementwise(function(place, tap, scale, reach, extent)
  local _, element = locate(place, tap, scale, reach)
  return math.max(1, math.min(element, extent))
end, { dtype = "int64", name = "resize" })

--- Taps beyond an end have no weight.
---@param radius integer
---@param weight fun(distance: number): number Up to that radius.
---@return perigee.ResamplingKernel
local function new_kernel(radius, weight)
  local weights = gpu.elementwise(function(place, tap, scale, reach, extent)
    local centre, element = locate(place, tap, scale, reach)
    local distance = math.abs(element - centre) * radius / reach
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
