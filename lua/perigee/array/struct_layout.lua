-- Compares the layouts of FFI types, and says which of them are arrays of numbers in all but name.

local ctypes = require("perigee.ctypes")

local struct_layout = {}

---@param field perigee.CField
---@return integer
local function first_bit(field) return 8 * field.offset + (field.bit_offset or 0) end

---@param layout perigee.CType
---@return string
local function kind_of(layout) return layout.kind == "enum" and "signed" or layout.kind end

--- The field of `other` that stands for each of `layout`'s: the one of that name, or else the one at its place, unless
--- `layout` has that name elsewhere.
---@param layout perigee.CType
---@param other perigee.CType
---@return table<integer, perigee.CField?>
function struct_layout.counterparts(layout, other)
  local by_name, by_bit, found = {}, {}, {}
  for _, field in ipairs(layout.fields) do by_name[field.name] = false end
  for _, field in ipairs(other.fields) do
    if by_name[field.name] == false then by_name[field.name] = field else by_bit[first_bit(field)] = field end
  end
  for n, field in ipairs(layout.fields) do found[n] = by_name[field.name] or by_bit[first_bit(field)] end
  return found
end

--- How two types differ, other than in alignment, `const` and what their pointers point to. Nil if they do not.
---@param layout perigee.CType
---@param other perigee.CType
---@param path string? To them, in a struct.
---@return string?
function struct_layout.difference(layout, other, path)
  if layout.id == other.id then return nil end
  local subject = path and ("the field '%s'"):format(path) or "it"
  if kind_of(layout) ~= kind_of(other) or layout.length ~= other.length
    or layout.size ~= other.size and not (layout.fields or layout.length) then
    return ("%s is %s in one and %s in the other"):format(subject, ctypes.name(layout), ctypes.name(other))
  end
  if layout.kind == "array" then
    return struct_layout.difference(layout.element, other.element, (path or "") .. "[]")
  end
  if not layout.fields then return nil end
  local counterparts = struct_layout.counterparts(layout, other)
  for n, field in ipairs(layout.fields) do
    local name, twin = (path and path .. "." or "") .. field.name, counterparts[n]
    if not twin then return ("only one has the field '%s'"):format(name) end
    if first_bit(field) ~= first_bit(twin) or field.bit_size ~= twin.bit_size then
      return ("they have the field '%s' in different places"):format(name)
    end
    local problem = struct_layout.difference(field.type, twin.type, name)
    if problem then return problem end
  end
  if #layout.fields == #other.fields and layout.size == other.size then return nil end
  return ("%s has %d fields and %s bytes in one, and %d and %s in the other"):format(subject, #layout.fields,
    layout.size,
    #other.fields, other.size)
end

local NUMBERS = { signed = true, unsigned = true, float = true, complex = true }

--- The type and the count of a struct's members, if they are several numbers of one type with no gap, as in float3.
---@param layout perigee.CType
---@return perigee.CType?
---@return integer?
function struct_layout.like_numbers(layout)
  local fields = layout.kind == "struct" and layout.fields or {}
  local first = fields[2] and fields[1].type
  if not (first and NUMBERS[first.kind]) then return nil end
  for n, field in ipairs(fields) do
    local own = field.type
    if own.kind ~= first.kind or own.size ~= first.size or field.bit_size or field.offset ~= (n - 1) * own.size then
      return nil
    end
  end
  return first, #fields
end

--- Whether a field shares bytes with another, as in a union.
---@param layout perigee.CType
---@param field perigee.CField
---@return boolean
function struct_layout.overlaps(layout, field)
  local function past(of) return first_bit(of) + (of.bit_size or (8 * (of.type.size or 0))) end
  for _, other in ipairs(layout.fields or {}) do
    if other ~= field and first_bit(other) < past(field) and first_bit(field) < past(other) then return true end
  end
  return false
end

return struct_layout
