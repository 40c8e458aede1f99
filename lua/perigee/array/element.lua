-- Converts single values between Lua and C memory. Unlike the FFI, it refuses a value that does not fit its type.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local dtypes = require("perigee.dtype")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local struct_layout = require("perigee.array.struct_layout")

local element = {}

local abs, floor, huge = math.abs, math.floor, math.huge
local EXACT_LIMIT, FLOAT32_WHOLE_LIMIT = 2 ^ 53, 2 ^ 24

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

--- A binary floating-point format. `overflow` is the least magnitude that rounds to infinity, which is half a step
--- above the largest finite value, and `precision` is the number of bits in the significand.
---@alias perigee.FloatFormat { overflow: number, precision: integer }

local FLOAT32 = { overflow = 2 ^ 128 - 2 ^ 103, precision = 24 }
local FLOAT64 = { overflow = huge, precision = 53 }
local HALF_FORMATS = {
  float16 = { overflow = 2 ^ 16 - 2 ^ 4, precision = 11 },
  bfloat16 = { overflow = 2 ^ 128 - 2 ^ 119, precision = 8 },
}

--- A Lua number may be rounded, though not to infinity. A boxed integer must be held exactly, as must an element that
--- is copied from an array of integers.
---@param value any
---@param format perigee.FloatFormat
---@return boolean
local function fits_float(value, format)
  if type(value) == "number" then return abs(value) < format.overflow or value - value ~= 0 end
  local number = args.exact_number(value)
  return number ~= nil and abs(number) < format.overflow and math.frexp(number) * 2 ^ format.precision % 1 == 0
end

---@param layout perigee.CType
---@param bits integer?
---@param value any
---@return boolean
local function fits_scalar(layout, bits, value)
  local kind = layout.kind
  if kind == "float" then return (fits_float(value, layout.size == 4 and FLOAT32 or FLOAT64)) end
  if kind == "complex" then
    local real, imaginary, format = value, 0, layout.size == 8 and FLOAT32 or FLOAT64
    if args.is_complex(value) then real, imaginary = element.parts(value) end
    return fits_float(real, format) and fits_float(imaginary, format)
  end
  if kind == "bool" then return type(value) == "boolean" or type(value) == "number" and (value == 0 or value == 1) end
  return (fits_integer(value, kind ~= "unsigned", bits or (8 * layout.size)))
end

---@param parent any
---@param key integer|string
---@param value any
local function assign(parent, key, value) parent[key] = value end

--- Only a bare pointer is accepted. The FFI would also store the address of an array, of a struct, or of memory that a
--- finalizer frees, and would keep none of them alive.
---@param where string
---@param layout perigee.CType
---@param parent any
---@param key integer|string
---@param value any
local function put_pointer(where, layout, parent, key, value)
  if type(value) ~= "cdata" or ctypes.is_ctype(value) or ctypes.describe(value).kind ~= "pointer" then
    errors.raise(
      "%s: expected a pointer, got %s. A struct in an array keeps nothing alive, so store an offset in it and pass "
        .. "the array to the kernel",
      where,
      errors.describe(value)
    )
  elseif ctypes.has_finalizer(value) then
    errors.raise(
      "%s: the pointer has a finalizer, and a struct in an array keeps nothing alive. Keep the pointer yourself for as "
        .. "long as the struct is used, and store ffi.new('void *', pointer)",
      where
    )
  elseif not pcall(assign, parent, key, value) then
    errors.raise("%s: expected %s, got %s", where, ctypes.name(layout), errors.describe(value))
  end
end

--- What a string stands for: an enumerator, or the bytes of a char array. Any other stays as it is.
---@param where string
---@param layout perigee.CType
---@param text string
---@return any
local function from_text(where, layout, text)
  local names, held = layout.enumerators, layout.kind == "array" and layout.length and layout.element
  if names then
    return names[text] or errors.raise("%s: there is no enumerator '%s'%s", where, text, errors.suggest(text, names))
  end
  if not held or held.size ~= 1 or held.kind ~= "signed" and held.kind ~= "unsigned" then return text end
  if #text > layout.size then errors.raise("%s: %d bytes do not fit in %s", where, #text, ctypes.name(layout)) end
  -- The FFI copies one closing zero, and leaves the bytes after it uninitialised.
  return ffi.new(ctypes.of_id(layout.id), text .. ("\0"):rep(layout.size - #text))
end

--- The values of an array that is given for a member, which are then checked as any others are.
---@param where string
---@param layout perigee.CType
---@param array perigee.Array
---@return any
local function from_array(where, layout, array)
  handle.check(where, array)
  if handle.count(array) > (layout.size or 0) or array._rank > 0 and not (layout.fields or layout.length) then
    errors.raise("%s: an array of shape {%s} does not fit in %s", where, table.concat(handle.shape(array), ", "),
      ctypes.name(layout))
  end
  return array:totable()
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

--- Assigns `parent[key] = value`, after checking that the value fits `layout`.
---@param where string
---@param layout perigee.CType
---@param bits integer? The width of a bit-field.
---@param parent any
---@param key integer|string
---@param value any
function put(where, layout, bits, parent, key, value)
  if type(value) == "string" then value = from_text(where, layout, value) end
  if layout.kind ~= "pointer" and handle.is(value) then value = from_array(where, layout, value) end
  if layout.const and not layout.fields then
    errors.raise("%s: it is const, so give the whole struct as an FFI value rather than as a table", where)
  elseif layout.fields and type(value) == "table" then
    put_fields(where, layout, parent[key], value)
  elseif layout.kind == "array" and layout.length and type(value) == "table" then
    if args.length(where, "the value", value) ~= layout.length then
      errors.raise("%s: expected %d values, got %d", where, layout.length, #value)
    end
    for i = 1, layout.length do
      put(where, layout.element, nil, parent[key], i - 1, value[i])
    end
  elseif layout.fields or layout.kind == "array" and layout.length then
    local given = type(value) == "cdata" and not ctypes.is_ctype(value) and ctypes.referent(value)
    local problem = given and given.id ~= layout.id and struct_layout.difference(layout, given)
    if problem or not given then
      errors.raise("%s: expected a table or %s, got %s%s", where, ctypes.name(layout), errors.describe(value),
        given and given.kind == layout.kind and ": " .. problem or "")
    end
    ffi.copy(parent[key], value, layout.size)
  elseif layout.kind == "pointer" then
    put_pointer(where, layout, parent, key, value)
  elseif fits_scalar(layout, bits, value) then
    parent[key] = value
  else
    local name = bits and ("a %d-bit field of %s"):format(bits, ctypes.name(layout)) or ctypes.name(layout)
    errors.raise("%s: %s does not fit in %s", where, errors.describe(value), name)
  end
end
element.put = put

--- Assigns `pointer[index] = value`, after checking that the value fits the dtype.
---@param where string
---@param dtype perigee.DType
---@param pointer any
---@param index integer
---@param value any
function element.store(where, dtype, pointer, index, value)
  if dtype.kind == "struct" and type(value) == "table" then
    local cell = dtype.cell() -- A bad field must leave the element as it was.
    put(where, dtype.layout, nil, cell, 0, value)
    ffi.copy(pointer + index, cell, dtype.size)
  elseif dtype.kind == "struct" or dtype.layout.enumerators then
    put(where, dtype.layout, nil, pointer, index, value)
  elseif dtype.half and fits_float(value, HALF_FORMATS[dtype.name]) then
    pointer[index] = C.perix_half_encode(dtype.id, value)
  elseif not dtype.half and fits_scalar(dtype.layout, nil, value) then
    pointer[index] = value
  else
    local needs_complex = args.is_complex(value) and dtype.kind ~= "complex"
    local hint = needs_complex and '; it needs a complex dtype, such as "complex64"' or ""
    errors.raise("%s: %s does not fit in %s%s", where, errors.describe(value), dtype.name, hint)
  end
end

--- Whether a value is, or has a part that is, a whole number that would lose digits in float32, as a time stamp or an
--- id would.
---@param value any
---@return boolean
function element.loses_digits(value)
  if type(value) == "number" then
    return abs(value) > FLOAT32_WHOLE_LIMIT and not C.perix_keeps_digits(value, C.PERI_FLOAT32)
  elseif args.is_complex(value) then
    local real, imaginary = element.parts(value)
    return element.loses_digits(real) or element.loses_digits(imaginary)
  end
  return args.is_boxed(value) and not fits_float(value, FLOAT32)
end

--- Refuses such a value. This is for one that goes into float32 or complex64 only because the call gave no dtype.
---@param where string
---@param value any
function element.check_digits(where, value)
  if not element.loses_digits(value) then return end
  if args.is_complex(value) then
    local real, imaginary = element.parts(value)
    value = element.loses_digits(real) and real or imaginary
  end
  errors.raise(
    '%s: %s has more digits than the default dtype keeps; give a wider one, such as { dtype = "int64" } or "float64"%s',
    where,
    errors.describe(value),
    args.is_boxed(value) and "" or ', or { dtype = "float32" } to round it'
  )
end

local band = require("bit").band

--- This is volatile, or compiled code would assume that the words do not alias the floats that it stores.
local Words = ctypes.typeof("const volatile uint32_t *")

--- Tests the bits without loading the float. LuaJIT encodes its other types in the payloads of negative NaNs (NaN
--- boxing), so loading one would forge an object. So would negating a positive NaN, such as the one that a GPU makes.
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

--- The two parts of a complex cdata, whatever NaNs it holds.
---@param value ffi.cdata*
---@return number
---@return number
function element.parts(value)
  local cell = COMPLEX128.cell()
  cell[0] = value
  local real, imaginary = load_parts(COMPLEX128, cell, 0)
  cell[0] = 0 -- The parts are read through a pointer, which does not keep the cell alive.
  return real, imaginary
end
jit.off(element.parts) -- Compiled code would load the parts as numbers.

--- pointer[index] as a Lua value. A 64-bit integer becomes a number where that is exact, and a struct is copied.
---@param dtype perigee.DType
---@param pointer any
---@param index integer
---@return any
function element.load(dtype, pointer, index)
  if dtype.half then return C.perix_half_decode(dtype.id, pointer[index]) end
  if dtype.kind == "float" and is_nan(dtype, pointer, index) then return 0 / 0 end
  if dtype.kind == "complex" then return COMPLEX128.ctype(load_parts(dtype, pointer, index)) end
  if dtype.kind == "struct" then return lazy.require("perigee.array.struct").copy(dtype, pointer + index) end
  local value = pointer[index]
  if type(value) ~= "cdata" then return value end
  local exact = value <= EXACT_LIMIT and (dtype.kind == "unsigned" or value >= -EXACT_LIMIT)
  return exact and tonumber(value) or value
end

return element
