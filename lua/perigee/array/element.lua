-- Converts single values between Lua and C memory. Unlike the FFI's own conversions, it refuses what does not fit.

local ffi = require("ffi")
local C = require("perigee.library")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local dtypes = require("perigee.dtype")
local errors = require("perigee.errors")

local element = {}

local floor = math.floor
local EXACT_LIMIT = 2 ^ 53

---@param value any
---@param signed boolean
---@param bits integer
---@return boolean
local function fits_integer(value, signed, bits)
  local limit = 2 ^ (signed and bits - 1 or bits)
  if type(value) == "number" then
    return floor(value) == value and value < limit and value >= (signed and -limit or 0)
  end
  local boxed, unsigned = args.is_boxed(value)
  if not boxed then return false end
  if not unsigned and value < 0 then return signed and value >= -limit end
  return limit == 2 ^ 64 or ffi.cast("uint64_t", value) < limit
end

---@param layout perigee.CType
---@param bits integer?
---@param value any
---@return boolean
local function fits_scalar(layout, bits, value)
  local kind = layout.kind
  if kind == "complex" and args.is_complex(value) then return true end
  if kind == "float" or kind == "complex" then return type(value) == "number" or (args.is_boxed(value)) end
  if kind == "bool" then return type(value) == "boolean" or type(value) == "number" and (value == 0 or value == 1) end
  return kind ~= "pointer" and fits_integer(value, kind ~= "unsigned", bits or (8 * layout.size))
end

local put

---@param where string
---@param layout perigee.CType
---@param target any A reference to the struct.
---@param value table
local function put_fields(where, layout, target, value)
  local known, given = {}, 0
  for position, field in ipairs(layout.fields) do
    known[field.name], known[position] = true, true
  end
  for key in pairs(value) do
    if not known[key] then
      errors.raise("%s: there is no field '%s'%s", where, tostring(key), errors.suggest(key, known))
    end
    given = given + 1
  end
  local covered = 0
  for position, field in ipairs(layout.fields) do
    local part = value[field.name]
    if type(part) == "nil" then part = value[position] end
    if type(part) ~= "nil" then
      put(where .. ": field '" .. field.name .. "'", field.type, field.bit_size, target, field.name, part)
      covered = covered + 1
    elseif layout.kind ~= "union" then
      errors.raise("%s: field '%s' is missing", where, field.name)
    end
  end
  if covered ~= given or layout.kind == "union" and given ~= 1 then
    errors.raise("%s: give each field of a struct once, and one field of a union", where)
  end
end

---@param where string
---@param layout perigee.CType
---@param bits integer? Of a bit-field.
---@param parent any
---@param key integer|string
---@param value any
function put(where, layout, bits, parent, key, value)
  if layout.fields and type(value) == "table" then
    put_fields(where, layout, parent[key], value)
  elseif layout.kind == "array" and layout.length and type(value) == "table" then
    if args.length(where, "the value", value) ~= layout.length then
      errors.raise("%s: expected %d values, got %d", where, layout.length, #value)
    end
    for i = 1, layout.length do
      put(where, layout.element, nil, parent[key], i - 1, value[i])
    end
  elseif layout.fields or layout.kind == "array" and layout.length then
    local given = type(value) == "cdata" and not ctypes.is_ctype(value) and ctypes.describe(value)
    if not given or (given.kind == "reference" and given.element or given).id ~= layout.id then
      errors.raise(
        "%s: expected a table or %s, got %s",
        where,
        tostring(ctypes.of_id(layout.id)),
        errors.describe(value)
      )
    end
    ffi.copy(parent[key], value, layout.size)
  elseif fits_scalar(layout, bits, value) or layout.kind == "pointer" and type(value) == "cdata" then
    parent[key] = value
  else
    errors.raise(
      "%s: %s does not fit in %s",
      where,
      errors.describe(value),
      tostring(ctypes.of_id(layout.id)):sub(7, -2)
    )
  end
end

--- pointer[index] = value.
---@param where string
---@param dtype perigee.DType
---@param pointer any
---@param index integer
---@param value any
function element.store(where, dtype, pointer, index, value)
  if dtype.kind == "struct" then
    local whole = dtype.cell() -- So that a bad field leaves the element as it was.
    put(where, dtype.layout, nil, whole, 0, value)
    ffi.copy(pointer + index, whole, dtype.size)
  elseif dtype.half and (type(value) == "number" or args.is_boxed(value)) then
    pointer[index] = C.perix_half_encode(dtype.id, value)
  elseif not dtype.half and fits_scalar(dtype.layout, nil, value) then
    pointer[index] = value
  else
    local hint = args.is_complex(value) and '; it needs a complex dtype, such as "complex64"' or ""
    errors.raise("%s: %s does not fit in %s%s", where, errors.describe(value), dtype.name, hint)
  end
end

local band = require("bit").band

--- Volatile, or compiled code would take the words for unrelated to the floats that it stores.
local Words = ctypes.typeof("const volatile uint32_t *")

--- LuaJIT keeps its other types in the payloads of negative NaNs, so loading such a float would forge an object.
--- So would negating a positive one, such as the NaN that a GPU makes.
---@param dtype perigee.DType
---@param pointer any
---@param index integer
---@return boolean
local function is_nan(dtype, pointer, index)
  local words = ffi.cast(Words, pointer)
  if dtype.size == 4 then return band(words[index], 0x7fffffff) > 0x7f800000 end
  return band(words[2 * index + 1], 0x7fffffff) > 0x7ff00000
end

local PARTS = { [8] = dtypes.by_name.float32, [16] = dtypes.by_name.float64 }
local COMPLEX128 = dtypes.by_name.complex128

--- The real and imaginary parts of pointer[index].
---@param dtype perigee.DType
---@param pointer any
---@param index integer
---@return number
---@return number
local function load_parts(dtype, pointer, index)
  local part = PARTS[dtype.size]
  local parts = ffi.cast(part.pointer, pointer)
  return element.load(part, parts, 2 * index), (element.load(part, parts, 2 * index + 1))
end

local complex_cell = COMPLEX128.cell()

--- The two parts of a complex cdata, whatever NaNs it holds.
---@param value ffi.cdata*
---@return number
---@return number
function element.parts(value)
  complex_cell[0] = value
  return load_parts(COMPLEX128, complex_cell, 0)
end
jit.off(element.parts) -- Compiled code would load the parts as numbers.

--- pointer[index] as a value of its own: a 64-bit integer is a number where that is exact, and a struct is a copy.
---@param dtype perigee.DType
---@param pointer any
---@param index integer
---@return any
function element.load(dtype, pointer, index)
  if dtype.half then return C.perix_half_decode(dtype.id, pointer[index]) end
  if dtype.kind == "float" and is_nan(dtype, pointer, index) then return 0 / 0 end
  if dtype.kind == "complex" then return COMPLEX128.ctype(load_parts(dtype, pointer, index)) end
  local value = pointer[index]
  if type(value) ~= "cdata" then return value end
  if dtype.kind == "struct" then return ffi.new(dtype.ctype, value) end
  local exact = value <= EXACT_LIMIT and (dtype.kind == "unsigned" or value >= -EXACT_LIMIT)
  return exact and tonumber(value) or value
end

return element
