-- The gradients of the element-wise functions.

local ffi = require("ffi")
local dispatch = require("perigee.dispatch")
local functions = require("perigee.ops.elementwise").functions
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local shapes = require("perigee.grad.shapes")

---@type table<string, perigee.GradRule>
local rules = {}

local where = gpu.where

--- Each term gives one operand's cotangent from g, y and the operands.
---@param name string
---@param reads string Which of "a", for the operands, and "y" the terms read.
---@param ... (fun(g: perigee.Array, y: perigee.Array, ...: any): perigee.Array?)|false
local function define(name, reads, ...)
  local terms = { ... }
  rules[name] = {
    is_elementwise = true, reads_operands = reads:find("a") ~= nil, reads_result = reads:find("y") ~= nil,
    backward = function(wanted, ...)
      local made = {}
      for i, term in ipairs(terms) do made[i] = wanted[i] and term and term(...) end
      return made
    end,
  }
end

--- An operand that may be a number, as an array of the cotangent's dtype.
---@param operand any
---@param g perigee.Array
---@return perigee.Array
local function as_array(operand, g)
  return handle.is(operand) and operand:astype(g.dtype) or shapes.zeros({}, g) + operand
end

local function same(g) return g end
local function negated(g) return -g end

local MINUS_I = ffi.new("complex", 0, -1)

define("add", "", same, same)
define("subtract", "", same, negated)
define("positive", "", same)
define("negative", "", negated)
define("real", "", same)
define("imag", "", function(g) return g * MINUS_I end)
define("conj", "", function(g) return g:conj() end)
define("nextafter", "", same, false)
define("multiply", "a", function(g, _, _, b) return g * b end, function(g, _, a) return g * a end)
define("divide", "ay", function(g, _, _, b) return g / b end, function(g, y, _, b) return -g * y / b end)
define("remainder", "a", same, function(g, _, a, b) return -g * gpu.floor_divide(a, b) end)
define("square", "a", function(g, _, a) return g * a * 2 end)
define("reciprocal", "y", function(g, y) return -g * y * y end)

define("pow", "ay", function(g, _, a, b)
  if type(b) == "number" then return b ~= 0 and g * (b == 2 and a or a ^ (b - 1)) * b or nil end
  b = as_array(b, g)
  return g * b * a ^ where(b:eq(0), 1, b - 1)
end, function(g, y, a)
  a = as_array(a, g)
  return g * y * where(a:eq(0), 1, a):log()
end)

--- Where the operands are equal, each gets half.
---@param wins function
---@return function
---@return function
local function chosen_by(wins)
  local function share(g, a, b) return where(wins(a, b), g, where(gpu.eq(a, b), g * 0.5, 0)) end
  return function(g, _, a, b) return share(g, a, b) end, function(g, _, a, b) return share(g, b, a) end
end

define("maximum", "a", chosen_by(gpu.gt))
define("minimum", "a", chosen_by(gpu.lt))
define("clip", "ay", function(g, y, a) return where(y:eq(a), g, 0) end, function(g, y, a, low)
  return where(y:ne(a) * y:eq(low), g, 0)
end, function(g, y, a, low)
  return where(type(low) == "nil" and y:ne(a) or y:ne(a) * y:ne(low), g, 0)
end)
define("where", "a", false, function(g, _, c) return where(c, g, 0) end, function(g, _, c) return where(c, 0, g) end)

define("abs", "a", function(g, _, a) return g * a:sign():conj() end)
define("copysign", "ay", function(g, y, a) return g * a:sign() * y:sign() end, false)

define("sqrt", "y", function(g, y) return g / (y * 2) end)
define("rsqrt", "y", function(g, y) return g * y * y * y * -0.5 end)
define("exp", "y", function(g, y) return g * y end)
define("expm1", "a", function(g, _, a) return g * a:exp() end)
define("log", "a", function(g, _, a) return g / a end)
define("log1p", "a", function(g, _, a) return g / (a + 1) end)
define("log2", "a", function(g, _, a) return g / (a * math.log(2)) end)
define("log10", "a", function(g, _, a) return g / (a * math.log(10)) end)
define("sin", "a", function(g, _, a) return g * a:cos() end)
define("cos", "a", function(g, _, a) return -g * a:sin() end)
define("tan", "y", function(g, y) return g * (y * y + 1) end)
define("asin", "a", function(g, _, a) return g * ((1 - a) * (1 + a)):rsqrt() end)
define("acos", "a", function(g, _, a) return -g * ((1 - a) * (1 + a)):rsqrt() end)
define("atan", "a", function(g, _, a) return g / (a * a + 1) end)
define("sinh", "a", function(g, _, a) return g * a:cosh() end)
define("cosh", "a", function(g, _, a) return g * a:sinh() end)
define("tanh", "y", function(g, y) return g * (1 - y * y) end)
define("asinh", "y", function(g, y) return g / y:cosh() end)
define("acosh", "y", function(g, y) return g / y:sinh() end)
define("atanh", "a", function(g, _, a) return g / ((1 - a) * (1 + a)) end)
define("erf", "a", function(g, _, a) return g * (-a * a):exp() * (2 / math.sqrt(math.pi)) end)
define("sigmoid", "y", function(g, y) return g * y * (1 - y) end)

--- A quotient that is 0 where both are.
---@param a any
---@param length perigee.Array
---@return perigee.Array
local function over(a, length) return a / where(length:eq(0), 1, length) end

define("sign", "ay", function(g, y, a)
  if shapes.is_complex(g) then return where(a:eq(0), 0, over(g - y:conj() * (g * y):real(), a:abs())) end
end)
define("hypot", "ay", function(g, y, a) return g * over(a, y) end, function(g, y, _, b) return g * over(b, y) end)
define("atan2", "a", function(g, _, a, b) return g * over(over(b, gpu.hypot(a, b)), gpu.hypot(a, b)) end,
  function(g, _, a, b) return -g * over(over(a, gpu.hypot(a, b)), gpu.hypot(a, b)) end)

--- Equal operands get half each, also where they are infinite.
local function weight(g, a, b) return g * where(gpu.eq(a, b), 0, a - b):sigmoid() end

define("logaddexp", "a", function(g, _, a, b) return weight(g, a, b) end,
  function(g, _, a, b) return weight(g, b, a) end)

local STEPS = "bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor ceil eq floor "
  .. "floor_divide ge gt isfinite isinf isnan le logical_and logical_not logical_or logical_xor lt ne round signbit"
  .. " trunc"
for name in STEPS:gmatch("%S+") do rules[name] = functions[name] and { is_elementwise = true, is_constant = true } end

--- That of gpu.elementwise. Its arguments are a build and the leaves of that.
rules["a Lua function"] = {
  is_elementwise = true, reads_operands = true,
  backward = function(wanted, g, _, build, ...)
    local translated, made = lazy.require("perigee.ops.translated"), {}
    for i in pairs(wanted) do made[i] = g * dispatch.call(translated.apply, translated.partial(build, i - 1), ...) end
    return made
  end,
}

return rules
