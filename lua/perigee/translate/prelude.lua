-- Lua that the translator inlines: parts of the library that it has no rule for, and Perigee's own kernels.

local thread = require("perigee.kernel.thread")

local prelude = { math = {} }

---@param x number
---@return number
function prelude.math.deg(x) return x * (180 / math.pi) end

---@param x number
---@return number
function prelude.math.rad(x) return x * (math.pi / 180) end

---@param x number
---@return number
---@return number
function prelude.math.modf(x)
  local whole = x < 0 and math.ceil(x) or math.floor(x)
  return whole, whole == x and 0 or x - whole
end

--- The operands, with an element in place of each array.
---@param at integer[]
---@param ... any
---@return any ...
local function elements(at, ...)
  if select("#", ...) == 0 then return end
  local operand = ...
  if type(operand) == "cdata" then operand = operand[at] end
  return operand, elements(at, select(2, ...))
end

--- The kernel for an element-wise function that cannot be fused.
---@param out perigee.Array
---@param fn function
---@param ... any
function prelude.map(out, fn, ...)
  local at = { thread.index() }
  out[at] = fn(elements(at, ...))
end

--- The kernel for a texture that the host samples.
---@param out perigee.Array
---@param texture perigee.Texture
---@param ... number
function prelude.sample(out, texture, ...) out[1] = { texture:sample(...) } end

return prelude
