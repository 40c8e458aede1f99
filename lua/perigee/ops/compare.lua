-- Compares whole arrays, exactly or within a tolerance.

local args = require("perigee.array.args")
local copy = require("perigee.array.copy")
local create = require("perigee.ops.create")
local ctypes = require("perigee.ctypes")
local element = require("perigee.array.element")
local elementwise = require("perigee.ops.elementwise")
local errors = require("perigee.errors")
local fields = require("perigee.array.fields")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local scope = require("perigee.scope")
local struct_layout = require("perigee.array.struct_layout")

local compare = {}

local functions = elementwise.functions

--- An array with the values of an FFI array, a struct or a struct element. Anything else stays as it is. Tables are
--- taken for structs if the other operand has those.
---@param value any
---@param other any
---@return any
function compare.operand(value, other)
  local like = handle.is(other) and other or nil
  local layout = type(value) == "cdata" and not handle.is(value) and not ctypes.is_ctype(value)
    and ctypes.referent(value)
  if layout and (layout.fields or layout.kind == "array") then
    return copy.array(value, { device = like and like.device })
  end
  local is_struct = type(value) == "table" and like and handle.dtype(like).kind == "struct"
  return is_struct and copy.array(value, { dtype = other.dtype, device = other.device }) or value
end

--- The members of two arrays of structs, by the first one's names. Nil unless both hold structs.
---@param where string
---@param a any
---@param b any
---@return table<string, perigee.Array>?
---@return table<string, perigee.Array>?
function compare.members(where, a, b)
  if not (handle.is(a) and handle.is(b)) then return nil end
  local own, other = handle.dtype(a), handle.dtype(b)
  if own.kind ~= "struct" or other.kind ~= "struct" then return nil end
  local counterparts = struct_layout.counterparts(own.layout, other.layout)
  local first, second, renamed = fields.values(where, a), fields.values(where, b), {}
  for n, field in ipairs(own.layout.fields) do
    local twin = #own.layout.fields == #other.layout.fields and counterparts[n]
    if not twin or twin.type.length ~= field.type.length then
      errors.raise("%s: cannot compare %s with %s: %s", where, own.name, other.name,
        struct_layout.difference(own.layout, other.layout))
    end
    ---@cast twin perigee.CField
    renamed[field.name] = second[twin.name]
  end
  return first, renamed
end

--- Applies a test of numbers to two operands, or to each member of their structs.
---@param where string
---@param test fun(a: perigee.Array, b: any): boolean
---@param a any
---@param b any
---@return boolean
local function holds_throughout(where, test, a, b)
  a = compare.operand(a, b)
  handle.check(where, a)
  b = compare.operand(b, a)
  local first, second = compare.members(where, a, b)
  if not (first and second) then return test(a, b) end
  for _, name in ipairs(fields.names(a) or {}) do
    if first[name] and not holds_throughout(where, test, first[name], second[name]) then return false end
  end
  return true
end

---@param a perigee.Array
---@param b any
---@return boolean
local function are_equal(a, b)
  if not handle.is(b) then
    errors.raise("equal: expected two arrays, got %s; a:eq(b) compares each element", errors.describe(b))
  end
  handle.check("equal", b)
  if a._rank ~= b._rank then return false end
  for d = 0, a._rank - 1 do
    if a._shape[d] ~= b._shape[d] then return false end
  end
  return functions.eq(a, b):all()
end

--- Whether the two have the same shape and equal elements. A NaN equals nothing.
---@param a perigee.Array|ffi.cdata*
---@param b perigee.Array|ffi.cdata*
---@return boolean
function compare.equal(a, b) return scope.run_as("equal", holds_throughout, "equal", are_equal, a, b) end

---@class perigee.CloseOptions
---@field rtol number? 1e-5 if left out.
---@field atol number? 1e-8 if left out.
---@field equal_nan boolean? Whether a NaN is close to a NaN.

local OPTIONS = { rtol = "number", atol = "number", equal_nan = "boolean" }
local DEFAULT_RTOL, DEFAULT_ATOL = 1e-5, 1e-8

---@param given perigee.CloseOptions?
---@return number rtol
---@return number atol
---@return boolean? equal_nan
function compare.tolerances(given)
  local chosen = options.check("allclose", given, OPTIONS)
  local rtol, atol = chosen.rtol or DEFAULT_RTOL, chosen.atol or DEFAULT_ATOL
  if rtol < 0 or atol < 0 or rtol ~= rtol or atol ~= atol then
    errors.raise("allclose: a tolerance must be 0 or more, got rtol %s and atol %s", rtol, atol)
  end
  return rtol, atol, chosen.equal_nan
end

--- A float64 holds every integer below this, and every 64-bit integer whose LOW_BITS are all zero.
local EXACT_LIMIT, LOW_BITS = 2 ^ 53, 2 ^ 11 - 1

---@param kind perigee.DType
---@return boolean
local function is_inexact(kind) return kind.kind == "float" or kind.kind == "complex" end

--- The array as floats, in which a difference cannot wrap round. A 64-bit integer is split into two float64 terms whose
--- sum is exact. The copies are only expressions, unless the memory can change unseen; then they let the rest fuse.
---@param array perigee.Array
---@return perigee.Array high
---@return perigee.Array? low Nil if `high` alone is exact.
local function as_floats(array)
  handle.check("allclose", array)
  local kind = handle.dtype(array)
  if kind.kind == "struct" then errors.raise("allclose: cannot compute with an array of %s", kind.name) end
  if is_inexact(kind) then return array:astype(kind.name) end
  if kind.size < 8 then return array:astype("float64") end
  local low = functions.where(array:astype("float64"):abs():lt(EXACT_LIMIT), 0, array:bitwise_and(LOW_BITS))
  return (array - low):astype("float64"), low:astype("float64")
end

--- Broadcasts a number to the array's shape. As with operators it takes the array's dtype, unless it is too large.
---@param number number|ffi.cdata*
---@param array perigee.Array
---@return perigee.Array
local function as_array(number, array)
  if args.is_boxed(number) then number = tonumber(number) --[[@as number]] end
  local kind = handle.dtype(array)
  if type(number) == "number" and not pcall(element.store, "allclose", kind, kind.cell(), 0, number) then
    array = array:astype(kind.kind == "complex" and "complex128" or "float64")
  end
  return functions.where(true, number, array)
end

--- as_floats for the second operand, which may be a Lua value.
---@param b perigee.Operand
---@param a perigee.Array
---@param a_floats perigee.Array
---@return perigee.Array high
---@return perigee.Array? low
local function second_as_floats(b, a, a_floats)
  local boxed, unsigned = args.is_boxed(b)
  if boxed and not is_inexact(handle.dtype(a)) then
    b = create.full({}, b, { dtype = unsigned and "uint64" or "int64", device = a.device })
  elseif boxed or type(b) == "number" or args.is_complex(b) then
    return as_array(b --[[@as number]], a_floats)
  end
  return as_floats(b --[[@as perigee.Array]])
end

--- For each element after broadcasting, whether |a - b| <= atol + rtol * |b|. An infinity is close only to itself.
---@param a perigee.Array
---@param b perigee.Operand
---@param rtol number
---@param atol number
---@param equal_nan boolean?
---@return perigee.Array
local function are_close(a, b, rtol, atol, equal_nan)
  local x, x_low = as_floats(a)
  local y, y_low = second_as_floats(b, a, x)
  local difference, same = x - y, x:eq(y)
  if x_low or y_low then
    local rest = (x_low or 0) - (y_low or 0) --[[@as perigee.Array]]
    difference, same = difference + rest, same:logical_and(rest:eq(0))
  end
  local near = difference:abs():le(y:abs() * rtol + atol):logical_and(y:isfinite()):logical_or(same)
  return equal_nan and near:logical_or(x:isnan():logical_and(y:isnan())) or near
end

---@param a perigee.Array
---@param b perigee.Operand
---@param given perigee.CloseOptions?
---@return perigee.Array
function compare.isclose(a, b, given)
  return scope.run_as("isclose", function() return are_close(a, b, compare.tolerances(given)) end)
end

--- Whether all elements are close.
---@param a perigee.Array
---@param b perigee.Operand
---@param given perigee.CloseOptions?
---@return boolean
function compare.allclose(a, b, given)
  local rtol, atol, equal_nan = compare.tolerances(given)
  return scope.run_as("allclose", holds_throughout, "allclose", function(actual, expected)
    return are_close(actual, expected, rtol, atol, equal_nan):all()
  end, a, b)
end

return compare
