-- Activations and dropout. Those with a rule of their own keep only one array for their gradient.

local args = require("perigee.array.args")
local common = require("perigee.nn.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local options = require("perigee.options")

local activation = {}

local as, check_floats, widen = common.as, common.check_floats, common.widen

local relu = gpu.custom_vjp(function(x) return x:maximum(0) end, function(g, y) return gpu.where(y:le(0), 0, g) end)

---@param x perigee.Array
---@return perigee.Array
function activation.relu(x)
  check_floats("relu", "x", x)
  return relu(x)
end

--- The function `x * gate(x)`.
---@param gate fun(x: perigee.Array): perigee.Array
---@param slope fun(x: perigee.Array, gate: perigee.Array): perigee.Array The derivative of the gate.
---@return fun(x: perigee.Array): perigee.Array
local function gated(gate, slope)
  return gpu.custom_vjp(function(x)
    local wide = widen(x)
    return as(wide * gate(wide), x)
  end, function(g, _, x)
    local wide = widen(x)
    local open = gate(wide)
    return as(g * (open + wide * slope(wide, open)), x)
  end)
end

-- (1 + tanh(u)) / 2 is sigmoid(2 u), which is quicker and does not cancel.
local LINEAR = 2 * math.sqrt(2 / math.pi)
local CUBIC = LINEAR * 0.044715

local GELUS = {
  none = gated(function(x) return (x * math.sqrt(0.5)):erf() * 0.5 + 0.5 end,
    function(x) return (x * x * -0.5):exp() * (1 / math.sqrt(2 * math.pi)) end),
  tanh = gated(function(x) return (x * (x * x * CUBIC + LINEAR)):sigmoid() end,
    function(x, open) return open * (1 - open) * (x * x * (3 * CUBIC) + LINEAR) end),
}
local GELU_OPTIONS = { approximate = "string" }

---@param x perigee.Array
---@param how { approximate: ("none"|"tanh")? }?
---@return perigee.Array
function activation.gelu(x, how)
  check_floats("gelu", "x", x)
  local form = options.check("gelu", how, GELU_OPTIONS).approximate or "none"
  if not GELUS[form] then errors.raise("gelu: option 'approximate' is \"none\" or \"tanh\", got \"%s\"", form) end
  return GELUS[form](x)
end

local silu = gated(gpu.sigmoid, function(_, open) return open * (1 - open) end)

---@param x perigee.Array
---@return perigee.Array
function activation.silu(x)
  check_floats("silu", "x", x)
  return silu(x)
end

--- The elements less their largest, and the logarithm of the sum of the exponentials of those.
---@param x perigee.Array
---@param along table Options that keep the dimension.
---@return perigee.Array shifted
---@return perigee.Array log_sum
---@return perigee.Array largest
function activation.shift(x, along)
  local largest = widen(gpu.stop_gradient(x):max(along))
  local shifted = widen(x) - largest
  return shifted, shifted:exp():sum(along):log(), largest
end

local log_softmax = gpu.custom_vjp(function(x, along)
  local shifted, log_sum = activation.shift(x, along)
  return as(shifted - log_sum, x)
end, function(g, y, _, along) return as(g - widen(y):exp() * widen(g):sum(along), y) end)

---@param x perigee.Array
---@param dim integer? The last if left out.
---@return perigee.Array
function activation.log_softmax(x, dim)
  check_floats("log_softmax", "x", x, 1)
  return log_softmax(x, { dims = args.dimension("log_softmax", type(dim) == "nil" and -1 or dim, x._rank),
    keepdims = true })
end

---@class perigee.DropoutOptions: perigee.DrawOptions
---@field training boolean? If false, nothing is dropped.

local DROPOUT_OPTIONS = { training = "boolean", generator = true }

--- Zeroes each element with probability `p`, and scales the others to keep the mean.
---@param x perigee.Array
---@param p number
---@param how perigee.DropoutOptions?
---@return perigee.Array
function activation.dropout(x, p, how)
  check_floats("dropout", "x", x)
  local chosen = options.check("dropout", how, DROPOUT_OPTIONS)
  if type(p) ~= "number" or not (p >= 0 and p <= 1) then
    errors.raise("dropout: expected a probability from 0 to 1, got %s", errors.describe(p))
  end
  if p == 0 or chosen.training == false then return x end
  local is_kept = gpu.rand(x.shape, { device = x.device, generator = chosen.generator }):ge(p)
  return x * is_kept * (p < 1 and 1 / (1 - p) or 0)
end

return activation
