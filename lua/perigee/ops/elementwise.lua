-- The element-wise functions, made from the C core's table of operations.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local create = require("perigee.ops.create")
local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local recording = require("perigee.recording")
local scratch = require("perigee.scratch")
local status = require("perigee.status")

local elementwise = {}

---@alias perigee.Operand perigee.Array|number|boolean|ffi.cdata*

--- The public functions, by name.
---@type table<string, fun(...: perigee.Operand?): perigee.Array>
elementwise.functions = {}

local give, is_array, take = scratch.give, handle.is, scratch.take

--- Prepares one operand for C. An array is returned as it is. Any other value is stored in `scalars`, and gives nil.
---@param where string
---@param scalars any
---@param slot integer
---@param value any
---@return perigee.Array?
local function operand(where, scalars, slot, value)
  if type(value) == "number" then
    scalars[slot].kind, scalars[slot].number = C.PERIX_SCALAR_NUMBER, value
    return nil
  end
  if is_array(value) then return value end
  if args.is_complex(value) then
    scalars[slot].kind, scalars[slot].number, scalars[slot].imaginary = C.PERIX_SCALAR_COMPLEX, element.parts(value)
    return nil
  end
  if recording.is_operand(value) then
    scalars[slot].kind, scalars[slot].number, scalars[slot].integer = C.PERIX_SCALAR_TRACED, value.number, value.place
    return nil
  end
  local boxed, unsigned = args.is_boxed(value)
  if not boxed and type(value) ~= "boolean" then
    local hint = (type(value) == "table" or type(value) == "cdata") and "; gpu.asarray makes an array of it" or ""
    errors.raise("%s: operand %d must be an array or a number, got %s%s", where, slot + 1, errors.describe(value), hint)
  end
  scalars[slot].kind = not boxed and C.PERIX_SCALAR_BOOLEAN
    or unsigned and C.PERIX_SCALAR_UNSIGNED
    or C.PERIX_SCALAR_SIGNED
  scalars[slot].integer = value
  return nil
end

elementwise.operand = operand

---@param name string
---@param op integer
---@param arity integer
---@return function
local function new_function(name, op, arity)
  ---@param a perigee.Operand
  ---@param b perigee.Operand
  ---@param c perigee.Operand
  ---@param extra nil
  ---@return perigee.Array
  return function(a, b, c, extra)
    if dispatch.current then return dispatch.current(elementwise.functions[name], a, b, c, extra) end
    -- LuaJIT cannot compile a select whose index is not a constant.
    if type(extra) ~= "nil" or arity < 3 and type(c) ~= "nil" or arity < 2 and type(b) ~= "nil" then
      errors.raise("%s: takes %d operand%s; there is no output argument", name, arity, arity > 1 and "s" or "")
    end
    local result, temp = handle.new(), take()
    local scalars = temp.scalars
    local x, y, z = operand(name, scalars, 0, a), nil, nil
    if arity > 1 then y = operand(name, scalars, 1, b) end
    if arity > 2 then z = operand(name, scalars, 2, c) end
    local code = C.perix_apply(result, op, x, y, z, scalars)
    if code ~= 0 then status.recover(name, code, C.perix_apply, result, op, x, y, z, scalars) end
    give(temp)
    return result
  end
end

---@param name string
---@param op integer
---@return function
local function new_in_place_function(name, op)
  ---@param target perigee.Array
  ---@param b perigee.Operand
  ---@return perigee.Array target
  return function(target, b)
    handle.check(name, target)
    local temp = take()
    local scalars = temp.scalars
    local y = operand(name, scalars, 1, b)
    local code = C.perix_update(target, op, y, scalars)
    if code ~= 0 then status.recover(name, code, C.perix_update, target, op, y, scalars) end
    give(temp)
    return target
  end
end

local IN_PLACE = { add = true, subtract = true, multiply = true, divide = true }

for op = 0, math.huge do
  local info = C.perix_op_describe(op)
  if info == nil then break end
  local name = ffi.string(info.name)
  elementwise.functions[name] = new_function(name, op, info.arity)
  if IN_PLACE[name] then elementwise.functions[name .. "_"] = new_in_place_function(name .. "_", op) end
end

local clip = elementwise.functions.clip
local LOWEST_COMPLEX = ffi.new("complex", -math.huge, -math.huge)
local HIGHEST_COMPLEX = ffi.new("complex", math.huge, math.huge)

--- Each element, brought within the bounds. Either may be nil.
---@param array perigee.Operand
---@param low perigee.Operand?
---@param high perigee.Operand?
---@param ... nil
---@return perigee.Array
function elementwise.functions.clip(array, low, high, ...)
  local complex = is_array(array) and handle.dtype(array --[[@as perigee.Array]]).kind == "complex"
  if type(low) == "nil" then low = complex and LOWEST_COMPLEX or -math.huge end
  if type(high) == "nil" then high = complex and HIGHEST_COMPLEX or math.huge end
  return clip(array, low, high, ...)
end

local where = elementwise.functions.where

--- The core takes two numbers as float32, so for another default one of them becomes an array first.
---@param condition perigee.Operand
---@param a perigee.Operand
---@param b perigee.Operand
---@param extra nil
---@return perigee.Array
function elementwise.functions.where(condition, a, b, extra)
  local takes_default = dtype.default.size == 8 and not dispatch.current and not is_array(a) and not is_array(b)
  if takes_default and is_array(condition) and (type(a) ~= "boolean" or type(b) ~= "boolean") then
    b = where(true, b, create.zeros({}, { device = (condition --[[@as perigee.Array]]).device }))
  end
  return (where(condition, a, b, extra))
end

--- The list holds bare addresses, so the arrays come along as arguments, which keeps them alive.
---@param ... perigee.Array
---@return integer status
local function evaluate(...)
  local count, temp = select("#", ...), take()
  local list = count <= C.PERIX_MAX_OPERANDS and temp.operands or ffi.new("const peri_array *[?]", count)
  for i = 1, count do
    local array = select(i, ...)
    handle.check("eval", array)
    list[i - 1] = array
  end
  local code = C.perix_evaluate(list, count)
  give(temp)
  return code
end

--- Launches whatever is pending of the arrays, several results in one kernel where it can, and gives them back. It does
--- not wait.
---@param ... perigee.Array
---@return perigee.Array ...
function elementwise.eval(...)
  if select("#", ...) == 1 then
    local array = ...
    handle.check("eval", array)
    status.call("eval", C.perix_evaluate_one, array)
    return array
  end
  status.call("eval", evaluate, ...)
  return ...
end

return elementwise
