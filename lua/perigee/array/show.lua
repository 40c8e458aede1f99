-- Formats one number or one struct as text.

local ffi = require("ffi")
local args = require("perigee.array.args")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")

local show = {}

--- How many entries of a C array are shown.
local MAX_ENTRIES = 6

--- The format of each dtype's floats.
show.DIGITS = { float16 = "%.4g", bfloat16 = "%.3g", float32 = "%.6g", float64 = "%.12g" }
show.DIGITS.complex64, show.DIGITS.complex128 = show.DIGITS.float32, show.DIGITS.float64

---@param value any
---@param format string? For floats.
---@return string
function show.number(value, format)
  if args.is_complex(value) then
    local imaginary = show.number(value.im, format)
    return show.number(value.re, format) .. (imaginary:find("^%-") and "" or "+") .. imaginary .. "i"
  end
  if type(value) ~= "number" then return (tostring(value):gsub("U?LL$", "")) end
  return (format or value % 1 == 0 and "%.0f" or "%.6g"):format(value)
end

--- The text in a char array, if it is ASCII that can be printed or UTF-8, with only zeros after it.
---@param address ffi.cdata*
---@param layout perigee.CType
---@return string?
local function as_text(address, layout)
  local held = layout.kind == "array" and layout.length and layout.element
  local text = held and held.kind == "signed" and held.size == 1
    and ffi.string(address, layout.size):match("^(%Z*)%z*$")
  if not text or text:gsub("[\194-\244][\128-\191]+", ""):find("[^ -~]") then return nil end
  return ("%q"):format(text)
end

---@param value any
---@param names table<string, any>
---@return string?
local function enumerator_of(value, names)
  local found
  for name, number in pairs(names) do
    if tonumber(number) == tonumber(value) and not (found and found < name) then found = name end
  end
  return found
end

--- Formats `parent[key]`, which lies at `address`. A float is read from there, because the FFI cannot load every NaN.
---@param parent any
---@param key string|integer
---@param address ffi.cdata*
---@param layout perigee.CType
---@return string
function show.member(parent, key, address, layout)
  if layout.kind == "float" or layout.kind == "complex" then
    local kind = dtype.of_layout(layout)
    return kind and show.number(element.load(kind, ffi.cast(kind.pointer, address), 0), show.DIGITS[kind.name]) or "?"
  end
  local value, parts, text = parent[key], {}, as_text(address, layout)
  if text then return text end
  if layout.enumerators then return enumerator_of(value, layout.enumerators) or show.number(tonumber(value)) end
  if layout.kind == "pointer" then return tostring(ffi.cast("void *", value)):match("%w+$") end
  for i, field in ipairs(layout.fields or {}) do
    parts[i] = field.name .. " = " .. show.member(value, field.name, address + field.offset, field.type)
  end
  for i = 0, math.min(layout.length or 0, MAX_ENTRIES + 1) - 1 do
    parts[i + 1] = i == MAX_ENTRIES and "..."
      or show.member(value, i, address + i * layout.element.size, layout.element)
  end
  return (layout.fields or layout.kind == "array") and "{" .. table.concat(parts, ", ") .. "}" or show.number(value)
end

return show
