-- Makes the FFI type that has the layout of a kernel's type.

local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local layout = require("perigee.kernel.layout")
local scalar = require("perigee.kernel.marshal.scalar")
local types = require("perigee.kernel.types")

local declare = {}

-- The widest storage unit of a bit-field that the FFI supports, in bytes.
local WIDEST_UNIT = 4

--- LuaJIT never frees a type, so each layout is declared once.
---@type table<string, ffi.ctype*>
local records = {}

--- Unnamed bit-fields, which initialisers skip.
---@param from integer
---@param to integer
---@return string
local function padding(from, to)
  local parts = {}
  while from < to do
    local bits = math.min(8 - from % 8, to - from)
    parts[#parts + 1], from = ("uint8_t :%d;"):format(bits), from + bits
  end
  return table.concat(parts)
end

--- The FFI type of a bit-field's storage unit. The FFI cannot reach a bit-field that is wider, or straddles two units.
---@param where string
---@param field perigee.KernelField
---@return ffi.ctype*
local function bit_field_unit(where, field)
  local field_type = field.type
  local size = math.min(field_type.size, WIDEST_UNIT)
  if 8 * (field.offset % size) + field_type.bit_offset + field_type.bit_size > 8 * size then
    errors.raise("%s: the FFI cannot reach the bit-field '%s'; pass a table instead", where, field.name)
  end
  local unit = { kind = field_type.kind, size = size, signed = field_type.signed }
  return ctypes.derive(scalar.host_type(unit --[[@as any]]))
end

--- Members follow C's own rules, with padding and packing added where those would put them elsewhere.
---@param where string
---@param record perigee.KernelType
---@return string declaration
---@return any[] parameters What stands for each `$`.
local function write_record(where, record)
  local alignment, parts, parameters, used = types.alignment(record), {}, {}, 0
  for _, field in ipairs(record.fields) do
    local field_type = field.type
    local place, width = 8 * field.offset + (field_type.bit_offset or 0), field_type.bit_size
    local unit = width and bit_field_unit(where, field) or declare.ctype(where, field_type)
    local natural = ffi.alignof(unit) --[[@as integer]]
    local packed = natural > alignment or not width and field.offset % natural ~= 0
    local step = width and 1 or packed and 8 or 8 * natural
    if math.ceil(used / step) * step < place then parts[#parts + 1] = padding(used, place) end
    parts[#parts + 1] = (field.name and "$ $" or "$") .. (width and " :" .. width or "")
    parts[#parts + 1] = packed and "__attribute__((packed));" or ";"
    parameters[#parameters + 1] = unit
    parameters[#parameters + 1] = field.name
    used = math.max(used, place + (width or (8 * field_type.size)))
  end
  if record.kind == "struct" and math.ceil(used / 8 / alignment) * alignment < record.size then
    parts[#parts + 1] = padding(used, 8 * record.size)
  end
  return ("%s { %s } __attribute__((aligned(%d)))"):format(record.kind, table.concat(parts, " "), alignment), parameters
end

--- An enum is declared as an integer, since the FFI's enumerators are global. Its description gets their names.
---@param host perigee.CType
---@param wanted perigee.KernelType
---@return perigee.CType
local function with_enumerators(host, wanted)
  local element = wanted.kind == "array" and with_enumerators(host.element, wanted.element) or host.element
  if element == host.element and not wanted.enumerators then return host end
  local named = { enumerators = wanted.enumerators, element = element }
  for key, value in pairs(host) do named[key] = named[key] or value end
  return named
end

---@param where string
---@param record perigee.KernelType
---@return ffi.ctype*
local function declare_record(where, record)
  local text, parameters = write_record(where, record)
  local ok, made = pcall(function() return (ctypes.typeof(text, unpack(parameters))) end)
  local problem = not ok and made or layout.difference(record, ctypes.describe(made))
  if problem then
    errors.raise("%s: the FFI cannot lay out %s (%s); pass a table instead", where, types.spell(record), problem)
  end
  made = ctypes.of_id(ctypes.describe(made).id)
  local own = ctypes.describe(made).fields --[[@as table]]
  for n, field in ipairs(types.named_fields(record)) do own[n].type = with_enumerators(own[n].type, field.type) end
  if record.name then ctypes.set_name(made, record.name) end
  return made
end

--- Tells apart the records of one layout whose enums differ.
---@param wanted perigee.KernelType
---@return string
local function enumerators_in(wanted)
  if wanted.kind == "array" then return enumerators_in(wanted.element) end
  local parts = {}
  for name, value in pairs(wanted.enumerators or {}) do parts[#parts + 1] = ("%s=%s"):format(name, value) end
  table.sort(parts)
  for _, field in ipairs(wanted.fields or {}) do parts[#parts + 1] = enumerators_in(field.type) end
  return "(" .. table.concat(parts, " ") .. ")"
end

--- Pointers to structs become `void *`, and the 16-bit floats their bits.
---@param where string
---@param wanted perigee.KernelType
---@return ffi.ctype*
function declare.ctype(where, wanted)
  local kind = wanted.kind
  if kind == "void" or kind == "unsupported" then
    errors.raise("%s: the FFI has no type for %s", where, types.spell(wanted))
  end
  if kind == "array" then return ctypes.derive("$[" .. wanted.length .. "]", declare.ctype(where, wanted.element)) end
  if kind == "pointer" then
    local target = wanted.element
    local typed = target.size > 0 and not (target.fields or target.element or target.kind == "unsupported")
    return ctypes.derive((wanted.const and "const " or "") .. (typed and scalar.host_type(target) or "void") .. " *")
  end
  if not wanted.fields then return ctypes.derive(scalar.host_type(wanted)) end
  local key = types.key(wanted) .. enumerators_in(wanted)
  records[key] = records[key] or declare_record(where, wanted)
  return records[key]
end

return declare
