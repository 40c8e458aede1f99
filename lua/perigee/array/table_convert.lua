-- Converts nested Lua tables to arrays and back.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local cfunctions = require("perigee.cfunctions")
local new_table = require("table.new")
local status = require("perigee.status")

local table_convert = {}

--- The largest size that ffi.new allocates.
local BUFFER_LIMIT = 2 ^ 31 - 256

---@param where string
---@param kind perigee.DType
---@param count integer
---@return ffi.cdata*
local function new_buffer(where, kind, count)
  if count * kind.size > BUFFER_LIMIT then
    errors.raise("%s: %.0f elements are too many for a Lua table", where, count)
  end
  return kind.buffer(count)
end

--- The length of LuaJIT's longest list, and the number of empty tables that fill BUFFER_LIMIT bytes.
local MAX_ENTRIES, MAX_TABLES = 2 ^ 27, 2 ^ 25

--- The number of elements. An empty array can still need any number of tables, so their number is limited too.
---@param where string
---@param shape integer[]
---@return integer
local function count_elements(where, shape)
  local count, levels = 1, 0
  for _, extent in ipairs(shape) do
    levels = levels + count
    if levels > MAX_TABLES or count > 0 and extent > MAX_ENTRIES then
      local message = "%s: the shape {%s} is too large for Lua tables, whose limits are 2^25 of them and 2^27 entries"
      errors.raise(message, where, table.concat(shape, ", "))
    end
    count = count * extent
  end
  return count
end

--- Whether a value is a level of nesting. A table with named fields is one struct.
---@param value any
---@return boolean
function table_convert.is_level(value)
  return type(value) == "table" and (type(value[1]) ~= "nil" or not cfunctions.has_more[0](value))
end

--- The shape of nested tables, going by their first entries, and the first element.
---@param where string
---@param value any
---@return integer[]
---@return any
function table_convert.measure(where, value)
  local shape = {}
  while table_convert.is_level(value) do
    if #shape == C.PERI_MAX_RANK then errors.raise("%s: the tables nest more than %d deep", where, C.PERI_MAX_RANK) end
    shape[#shape + 1], value = #value, value[1]
  end
  return shape, value
end

--- Takes from a measured shape the levels that belong to a struct whose fields are given by position.
---@param shape integer[]
---@param first any The first value that is no level.
---@param layout perigee.CType
function table_convert.drop_struct_levels(shape, first, layout)
  if type(first) ~= "number" and type(first) ~= "boolean" and type(first) ~= "string" and not args.is_boxed(first) then
    return
  end
  local levels = 0
  while layout.length or layout.fields and layout.fields[1] do
    if type(first) == "string" and layout.length and layout.element.size == 1 and not layout.element.enumerators then
      break
    end
    levels, layout = levels + 1, layout.element or layout.fields[1].type
  end
  for _ = 1, levels <= #shape and levels or 0 do shape[#shape] = nil end
end

--- The dtype that an element's type implies, or nil if that is the default.
---@param value any
---@return perigee.DType?
function table_convert.dtype_of(value)
  if type(value) == "boolean" then return dtype.by_name.bool end
  if type(value) ~= "cdata" or ctypes.is_ctype(value) or handle.is(value) then return nil end
  if args.is_complex(value) then return dtype.by_name[dtype.default.size == 4 and "complex64" or "complex128"] end
  return dtype.of_layout(ctypes.referent(value))
end

--- Whether new elements are float32 or complex64 only because nothing says otherwise.
---@param kind perigee.DType The dtype that the options and the first element gave.
---@param given perigee.Options?
---@return boolean
function table_convert.is_default(kind, given)
  return (kind.name == "float32" or kind.name == "complex64") and (not given or type(given.dtype) == "nil")
end

--- Whether nested tables hold a number with a fraction that is too large for float32 to keep any of it. The whole
--- numbers beside it are then taken for computed floats that happen to be whole, rather than for ids or time stamps.
---@param value any
---@param shape integer[]
---@param d integer The dimension that `value` stands for.
---@return boolean
local function has_large_fraction(value, shape, d)
  if type(value) == "number" then return math.abs(value) >= 2 ^ 24 and math.floor(value) ~= value end
  if args.is_complex(value) then
    local real, imaginary = element.parts(value)
    return has_large_fraction(real, shape, d) or has_large_fraction(imaginary, shape, d)
  end
  for i = 1, type(value) == "table" and shape[d] or 0 do
    if has_large_fraction(value[i], shape, d + 1) then return true end
  end
  return false
end

--- The elements of nested tables of the given shape, checked and in row-major order.
---@param where string
---@param value any
---@param shape integer[]
---@param kind perigee.DType
---@param by_default boolean? Whether nobody chose the dtype.
---@return ffi.cdata* buffer
function table_convert.flatten(where, value, shape, kind, by_default)
  local flat, at = new_buffer(where, kind, count_elements(where, shape)), 0
  local store, loses_digits = element.store, element.loses_digits
  ---@param level any
  ---@param d integer
  local function visit(level, d)
    if type(level) ~= "table" or args.length(where, "each level of nesting", level) ~= shape[d] then
      local got = type(level) == "table" and #level or errors.describe(level)
      errors.raise("%s: the tables are ragged: expected %d entries in dimension %d, got %s", where, shape[d], d, got)
    end
    if d < #shape then
      for i = 1, shape[d] do
        visit(level[i], d + 1)
      end
      return
    end
    for i = 1, shape[d] do
      if by_default and loses_digits(level[i]) then
        if not has_large_fraction(value, shape, 1) then element.check_digits(where, level[i]) end
        by_default = false
      end
      store(where, kind, flat, at + i - 1, level[i])
    end
    at = at + shape[d]
  end
  if #shape == 0 then
    if by_default then element.check_digits(where, value) end
    store(where, kind, flat, 0, value)
  else
    visit(value, 1)
  end
  return flat
end

--- An array's elements as nested tables, or its only element if it has no dimensions.
---@param where string
---@param array perigee.Array
---@return any
function table_convert.read(where, array)
  handle.check(where, array)
  local kind, shape = handle.dtype(array), handle.shape(array)
  local flat, at, load = new_buffer(where, kind, count_elements(where, shape)), 0, element.load
  -- A struct with a const member makes the buffer const.
  status.call(where, C.peri_array_read, array, ffi.cast("void *", flat), ffi.sizeof(flat))
  ---@param d integer
  ---@return table
  local function nest(d)
    local level = new_table(shape[d], 0)
    if d < #shape then
      for i = 1, shape[d] do
        level[i] = nest(d + 1)
      end
      return level
    end
    for i = 1, shape[d] do
      level[i] = load(kind, flat, at + i - 1)
    end
    at = at + shape[d]
    return level
  end
  if #shape == 0 then return (load(kind, flat, 0)) end
  return nest(1)
end

return table_convert
