-- Writers for numbers, booleans and enums. They refuse a value that does not fit the parameter's type.

local bit = require("bit")
local ffi = require("ffi")
local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local handle = require("perigee.array.handle")
local recording = require("perigee.recording")
local types = require("perigee.kernel.types")

local scalar = {}

local cast, istype, abs, floor, type = ffi.cast, ffi.istype, math.abs, math.floor, type
local Int64, Uint64 = ctypes.typeof("int64_t"), ctypes.typeof("uint64_t")

--- The host's type for a scalar's bits.
---@param wanted perigee.KernelType
---@return string
function scalar.host_type(wanted)
  if wanted.kind == "bool" then return "bool" end
  if wanted.kind == "float" then return wanted.size == 4 and "float" or "double" end
  return ("%sint%d_t"):format(wanted.signed and "" or "u", 8 * wanted.size)
end

---@param wanted perigee.KernelType
---@return ffi.ctype*
local function pointer_to(wanted) return ctypes.derive(scalar.host_type(wanted) .. " *") end

local INTEGRAL = { signed = true, unsigned = true, enum = true }
local FLOAT64 = dtype.by_name.float64

--- A Lua number or a boxed 64-bit integer, or nil if the value is not numeric.
---@param value any
---@return any
function scalar.numeric(value)
  if type(value) == "number" then return value end
  if type(value) ~= "cdata" or ctypes.is_ctype(value) then return nil end
  if istype(Int64, value) or istype(Uint64, value) then return value end
  local kind = ctypes.describe(value).kind
  if kind ~= "float" then return INTEGRAL[kind] and tonumber(value) or nil end
  local cell = FLOAT64.cell() -- tonumber would take a NaN's payload for a Lua object.
  cell[0] = value
  return (element.load(FLOAT64, cell, 0))
end

--- The element of an array with no dimensions, for which it waits. Any other value stays as it is.
---@param value any
---@return any
local function element_of(value)
  if not handle.is(value) or value._rank > 0 or value._storage == nil then return value end
  if dispatch.watcher then dispatch.watcher.launch("launch", value, false) end
  if recording.current then
    recording.current.is_plain = true
    return handle.dtype(value).kind == "bool" or 1
  end
  return value:item()
end

--- Makes the function that gives the integer for a value, or raises.
---@param wanted perigee.KernelType
---@return fun(frame: perigee.Frame, offset: integer, value: any): any
local function integer_reader(wanted)
  local width = wanted.kind == "bool" and 1 or wanted.bit_size or 8 * wanted.size
  local magnitude = wanted.signed and width - 1 or width
  local lowest, past = wanted.signed and -2 ^ magnitude or 0, 2 ^ magnitude
  local lowest_boxed, highest_boxed = Int64(lowest), 2ULL ^ magnitude - 1
  local names = wanted.enumerators or wanted.kind == "bool" and { [true] = 1, [false] = 0 } or {}

  local function refuse(frame, offset, value)
    local name = types.spell(wanted) .. (wanted.bit_size and " : " .. wanted.bit_size or "")
    if wanted.enumerators and type(value) == "string" then
      frames.refuse(frame, offset, wanted, "%s has no enumerator '%s'%s", name, value, errors.suggest(value, names))
    end
    local range = ("%s to %s"):format(lowest_boxed, highest_boxed):gsub("U?LL", "")
    local expected = wanted.kind == "bool" and "a boolean" or ("an integer from %s (%s)"):format(range, name)
    local alternative = wanted.enumerators and "an enumerator's name or " or ""
    frames.refuse(frame, offset, wanted, "expected %s%s, got %s", alternative, expected, errors.describe(value))
  end

  return function(frame, offset, given)
    local value = given
    if type(value) ~= "number" then
      given = element_of(given)
      value = names[given] or scalar.numeric(given)
    end
    if type(value) == "number" then
      if value >= lowest and value < past and floor(value) == value then return value end
    elseif value and (value < 0 and value >= lowest_boxed or value >= 0 and value <= highest_boxed) then
      return value
    end
    refuse(frame, offset, given)
  end
end

---@param wanted perigee.KernelType
---@return perigee.Writer
local function bit_field_writer(wanted)
  local read = integer_reader(wanted)
  return function(frame, offset, value)
    if recording.current then recording.current.has_bit_field = true end
    local bits = read(frame, offset, value)
    bits = (bits < 0 and Int64(bits) or Uint64(bits)) --[[@as any]]
    local at, shift, left = offset, wanted.bit_offset, wanted.bit_size
    while left > 0 do
      local taken = math.min(8 - shift, left)
      local mask = bit.lshift(bit.lshift(1, taken) - 1, shift)
      local part = tonumber(bit.band(bit.lshift(bits, shift), mask)) --[[@as integer]]
      frame.bytes[at] = bit.bor(bit.band(frame.bytes[at], bit.bnot(mask)), part)
      at, shift, left, bits = at + 1, 0, left - taken, bit.rshift(bits, taken)
    end
  end
end

--- The number that a graph's operand has now. Each replay will write its own.
---@param frame perigee.Frame
---@param offset integer
---@param wanted perigee.KernelType
---@param operand table
---@return number
local function trace(frame, offset, wanted, operand)
  recording.trace_argument(frame.bytes + offset, wanted.size, wanted.writer, operand)
  return operand.number
end

--- For integers, booleans and enums.
---@param wanted perigee.KernelType
---@return perigee.Writer
function scalar.integer_writer(wanted)
  if wanted.bit_size then return bit_field_writer(wanted) end
  local read = integer_reader(wanted)
  local pointer = wanted.kind == "bool" and ctypes.derive("uint8_t *") or pointer_to(wanted)
  return function(frame, offset, value)
    if type(value) == "table" and recording.is_operand(value) then value = trace(frame, offset, wanted, value) end
    cast(pointer, frame.bytes + offset)[0] = read(frame, offset, value)
  end
end

local HALVES = { float16 = C.PERI_FLOAT16, bfloat16 = C.PERI_BFLOAT16 }

-- The least magnitude that rounds to infinity, which is half a step above the largest finite value.
local OVERFLOWS = { float16 = 2 ^ 16 - 2 ^ 4, bfloat16 = 2 ^ 128 - 2 ^ 119, float = 2 ^ 128 - 2 ^ 103 }

--- Converts a boxed number to the Lua number that equals it, or raises.
---@param frame perigee.Frame
---@param offset integer
---@param wanted perigee.KernelType
---@param given any
---@return number
local function unbox(frame, offset, wanted, given)
  given = element_of(given)
  local value = scalar.numeric(given)
  if type(value) == "number" then return value end
  if not value then
    frames.refuse(frame, offset, wanted, "expected a number (%s), got %s", types.spell(wanted), errors.describe(given))
  end
  local number = tonumber(value) --[[@as number]]
  if number >= (istype(Int64, value) and 2 ^ 63 or 2 ^ 64) or value ~= number then
    local message = "%s cannot hold %s exactly; make the parameter a 64-bit integer, or round it with tonumber"
    frames.refuse(frame, offset, wanted, message, types.spell(wanted), tostring(value))
  end
  return number
end

---@param wanted perigee.KernelType
---@return perigee.Writer
function scalar.float_writer(wanted)
  local pointer, half = pointer_to(wanted), HALVES[wanted.kind]
  local overflow = wanted.size < 8 and OVERFLOWS[wanted.kind]
  return function(frame, offset, value)
    if type(value) ~= "number" then
      value = (recording.is_operand(value) and trace or unbox)(frame, offset, wanted, value)
    end
    if overflow and abs(value) >= overflow and abs(value) < math.huge then
      local message = "%s does not fit in %s; use a wider type, or pass math.huge for infinity"
      frames.refuse(frame, offset, wanted, message, errors.describe(value), types.spell(wanted))
    end
    cast(pointer, frame.bytes + offset)[0] = half and C.perix_half_encode(half, value) or value
  end
end

return scalar
