-- Matches a file's struct with one in memory, member by member, and works out where each byte comes from.

local ffi = require("ffi")
local errors = require("perigee.errors")
local record = require("perigee.io.record")

local struct_map = {}

local BYTES = { int8 = true, uint8 = true }

---@param member perigee.Record
---@return string
local function spell(member)
  local name = member.members and "struct" or member.is_text and "char" or member.is_enum and "enum"
    or member.dtype.name
  return #member.shape == 0 and name or ("%s[%s]"):format(name, table.concat(member.shape, "]["))
end

---@param stored perigee.Record
---@param wanted perigee.Record
---@return boolean
local function same_element(stored, wanted)
  local from, to = stored.dtype, wanted.dtype
  if not (from and to) or from == to then return from == to end
  if stored.is_text then return BYTES[to.name] == true end
  -- C leaves the sign of an enum open. A kernel's __half is a uint16_t on the host.
  return wanted.is_enum and from.kind == "unsigned" and from.size == to.size or from.half and to.name == "uint16"
end

---@param stored perigee.Record
---@param wanted perigee.Record
---@return boolean
local function same_shape(stored, wanted)
  local shape, rank = table.concat(wanted.shape, " "), #stored.shape
  if table.concat(stored.shape, " ") == shape then return true end
  -- A string of one byte serves for a char.
  return stored.is_text == true and stored.shape[rank] == 1 and table.concat(stored.shape, " ", 1, rank - 1) == shape
end

---@param struct perigee.Record
---@return table<string, integer>
local function positions(struct)
  local found = {}
  for position, member in ipairs(struct.members) do found[member.name] = position end
  return found
end

---@param stored perigee.Record
---@param wanted perigee.Record
---@param path string
---@return string?
local function difference(stored, wanted, path)
  local in_file, in_type = positions(stored), positions(wanted)
  for _, member in ipairs(wanted.members) do
    if not in_file[member.name] then
      return ("the file has no member '%s'%s"):format(record.join(path, member.name),
        errors.suggest(member.name, in_file))
    end
  end
  for _, member in ipairs(stored.members) do
    if not in_type[member.name] then return ("the dtype has no member '%s'"):format(record.join(path, member.name)) end
  end
  for position, member in ipairs(stored.members) do
    local here, other = record.join(path, member.name), wanted.members[position]
    if other.name ~= member.name then
      return ("member '%s' comes before '%s' in the file, and after it in the dtype"):format(here, other.name)
    elseif not (same_element(member, other) and same_shape(member, other)) then
      return ("member '%s' is %s in the file, and %s in the dtype"):format(here, spell(member), spell(other))
    end
    local problem = member.members and difference(member, other, here)
    if problem then return problem end
  end
  return nil
end

--- Raises unless the two have the same members in the same order. Their padding and byte order may differ.
---@param where string
---@param stored perigee.Record
---@param wanted perigee.Record
---@param name string Of the wanted type.
function struct_map.check(where, stored, wanted, name)
  local problem = difference(stored, wanted, "")
  if problem then errors.raise("%s: its structs do not match %s: %s", where, name, problem) end
end

--- Calls `visit` for each member that is no struct, in each element of any array of structs around it.
---@param stored perigee.Record
---@param wanted perigee.Record
---@param from integer
---@param to integer
---@param visit fun(member: perigee.Record, from: integer, to: integer)
local function each_leaf(stored, wanted, from, to, visit)
  if not stored.members then return visit(stored, from, to) end
  for i = 0, record.count(stored) - 1 do
    for position, member in ipairs(stored.members) do
      local other = wanted.members[position]
      each_leaf(member, other, from + i * stored.size + member.offset, to + i * wanted.size + other.offset, visit)
    end
  end
end

--- The `limits` of a perix_struct_map, or nil if the struct has neither padding nor bools.
---@param struct perigee.Record
---@return ffi.cdata*?
---@return boolean has_bools
function struct_map.limits(struct)
  local limits, covered, has_bools = ffi.new("uint8_t[?]", struct.size), 0, false
  each_leaf(struct, struct, 0, 0, function(member, _, to)
    local bytes, is_bool = member.size * record.count(member), member.dtype.kind == "bool"
    ffi.fill(limits + to, bytes, is_bool and 1 or 255)
    covered, has_bools = covered + bytes, has_bools or is_bool
  end)
  return (has_bools or covered < struct.size) and limits or nil, has_bools
end

---@param stored perigee.Record
---@param wanted perigee.Record
---@return boolean
local function same_bytes(stored, wanted)
  if stored.offset ~= wanted.offset or stored.size ~= wanted.size or stored.big_endian then return false end
  for position, member in ipairs(stored.members or {}) do
    if not same_bytes(member, wanted.members[position]) then return false end
  end
  return true
end

--- The `sources` of a perix_struct_map, for two structs that match, or nil if no byte has to move.
---@param stored perigee.Record
---@param wanted perigee.Record
---@return ffi.cdata*?
function struct_map.sources(stored, wanted)
  if same_bytes(stored, wanted) then return nil end
  local sources = ffi.new("int32_t[?]", wanted.size)
  ffi.fill(sources, 4 * wanted.size, 255)
  each_leaf(stored, wanted, 0, 0, function(member, from, to)
    local width = not member.big_endian and 1 or member.dtype.kind == "complex" and member.size / 2 or member.size
    for i = 0, member.size * record.count(member) - 1 do sources[to + i] = from + i + width - 1 - 2 * (i % width) end
  end)
  -- Padding is cleared afterwards, so it takes whatever comes next in the file, which makes for longer moves.
  for i = 0, wanted.size - 1 do
    if sources[i] < 0 then sources[i] = i > 0 and (sources[i - 1] + 1) % stored.size or 0 end
  end
  return sources
end

return struct_map
