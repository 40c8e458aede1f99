-- Compares a function's gradient with central differences, in float64. The sums are made on the host, so a case
-- compiles only the function's kernels and its rule's.

local assert = require("luassert")
local count_of = require("perigee.compose.common").count
local gpu = require("perigee")

local check = {}

local STEP = 1e-6

local function flat(array)
  local values = {}
  local function visit(value)
    if type(value) ~= "table" then
      values[#values + 1] = value
      return
    end
    for _, entry in ipairs(value) do visit(entry) end
  end
  visit(type(array) == "number" and array or array:totable())
  return values
end

local function build(values, shape)
  return gpu.array(values, { dtype = "float64" }):reshape(shape)
end

-- Distinct numbers from 0.1 to 0.9, by the golden ratio.
local function numbers(count, seed)
  local values = {}
  for i = 1, count do values[i] = 0.1 + 0.8 * ((i * i + 37 * seed) * 0.6180339887498949 % 1) end
  return values
end

function check.array(shape, seed) return build(numbers(count_of(shape), seed or 1), shape) end

local function dot(a, b)
  local sum = 0
  for i = 1, #a do sum = sum + a[i] * b[i] end
  return sum
end

-- Starts a sweep with these weights as the cotangent of `y`.
local seeded = gpu.custom_vjp(function() return gpu.array(0, { dtype = "float64" }) end,
  function(_, _, _, weights) return weights end)

-- The product of the weights with the Jacobian of `fn`, whose one result has this shape.
function check.pullback(fn, shape)
  local weights = build(numbers(count_of(shape), 99), shape)
  return gpu.grad(function(inputs) return seeded(fn(unpack(inputs)), weights) end), flat(weights)
end

-- Each argument in turn is moved along a direction of its own.
function check.gradient(fn, ...)
  local shapes, inputs = { ... }, {}
  for i, shape in ipairs(shapes) do inputs[i] = check.array(shape, i) end
  local function call(changed, moved)
    local given = {}
    for i, shape in ipairs(shapes) do given[i] = i == changed and build(moved, shape) or check.array(shape, i) end
    return (fn(unpack(given)))
  end
  local y = call()
  local pullback, weights = check.pullback(fn, type(y) == "number" and {} or y.shape)
  local gradients = pullback(inputs)
  for i, shape in ipairs(shapes) do
    local direction, sides = numbers(count_of(shape), 50 + i), {}
    for side, sign in ipairs({ 1, -1 }) do
      local moved = numbers(count_of(shape), i)
      for at = 1, #moved do moved[at] = moved[at] + sign * STEP * direction[at] end
      sides[side] = dot(flat(call(i, moved)), weights)
    end
    assert.same({ shape, "float64" }, { gradients[i].shape, gradients[i].dtype })
    local expected = (sides[1] - sides[2]) / (2 * STEP)
    local tolerance = 2e-7 * math.max(1, math.abs(expected), math.abs(sides[1]))
    assert.near(expected, dot(flat(gradients[i]), direction), tolerance,
      "the gradient by argument " .. i)
  end
end

return check
