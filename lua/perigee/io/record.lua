-- Records: the layout of a struct in the terms that a file and the FFI share.

local ffi = require("ffi")
local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local is_utf8 = require("perigee.io.is_utf8")

local record = {}

--- A struct, or one of its members.
---@class perigee.Record
---@field name string
---@field offset integer
---@field size integer Of one element, if it has dimensions.
---@field shape integer[]
---@field members perigee.Record[]? Of a struct, in order.
---@field dtype perigee.DType? Of anything else.
---@field is_text boolean? Whether the last dimension is the length of a string of bytes.
---@field is_enum boolean?
---@field big_endian boolean?

local MAX_RANK = 8

--- The FFI has one type for char and int8_t. So for each struct type that was made for a file, this has the members
--- that the file gave as numbers, which are saved as numbers again.
---@type table<integer, table<string, true>>
record.numeric_members = {}

--- How many elements a member has.
---@param member perigee.Record
---@return integer
function record.count(member)
  local count = 1
  for _, extent in ipairs(member.shape) do count = count * extent end
  return count
end

--- What messages call a member of the struct at `path`.
---@param path string
---@param name string
---@return string
function record.join(path, name) return path == "" and name or path .. "." .. name end

---@param where string
---@param path string
---@param problem string
local function refuse(where, path, problem)
  errors.raise("%s: %s %s", where, path == "" and "the struct" or ("member '%s'"):format(path), problem)
end

---@param where string
---@param struct perigee.Record
---@param path string
local function check_names(where, struct, path)
  local seen = {}
  for _, member in ipairs(struct.members or {}) do
    local here = record.join(path, member.name)
    if not is_utf8(member.name) then refuse(where, here, "has a name that is not UTF-8") end
    if seen[member.name] then refuse(where, here, "appears twice") end
    seen[member.name] = true
    check_names(where, member, here)
  end
end

--- The struct that an item of a file holds.
---@param where string
---@param item any
---@return perigee.Record
function record.of_item(where, item)
  local stack = {}
  for i = 0, tonumber(item.member_count) - 1 do
    local stored = item.members[i]
    local name = ffi.string(item.member_names + stored.name)
    local member = { name = name, offset = stored.offset, size = stored.size, shape = {} }
    for d = 1, stored.rank do member.shape[d] = stored.shape[d - 1] end
    if stored.member_count > 0 then
      member.members = {}
      for position = stored.member_count, 1, -1 do member.members[position] = table.remove(stack) end
    else
      member.dtype, member.big_endian, member.is_text = dtype.by_id[stored.dtype], stored.big_endian, stored.is_text
      if member.is_text then member.shape[stored.rank + 1], member.size = stored.size, 1 end
    end
    stack[#stack + 1] = member
  end
  check_names(where, stack[1], "")
  return stack[1]
end

local UNSTORABLE = {
  pointer = "is a pointer, whose value means nothing in a file; store an index instead",
  reference = "is a reference, whose value means nothing in a file; store an index instead",
  union = "is a union, and a file cannot say which of its members holds the value",
}

---@param walk { where: string, members: integer }
---@param declared perigee.CType
---@param path string
---@param depth integer
---@return perigee.Record
local function describe(walk, declared, path, depth)
  local where = walk.where
  if (declared.size or 0) == 0 then refuse(where, path, "has no bytes") end
  local layout, shape = ctypes.innermost(declared)
  if UNSTORABLE[layout.kind] then refuse(where, path, UNSTORABLE[layout.kind]) end
  if #shape > MAX_RANK then refuse(where, path, ("has more than %d dimensions"):format(MAX_RANK)) end
  local self = { name = "", offset = 0, size = layout.size, shape = shape, is_enum = layout.kind == "enum" }
  if layout.kind ~= "struct" then
    self.dtype = dtype.of_layout(layout) or refuse(where, path, ("is a %d-byte number of no dtype"):format(layout.size))
    return self
  end
  if depth > C.PERIX_MAX_STRUCT_DEPTH then
    errors.raise("%s: structs in a file nest at most %d deep", where, C.PERIX_MAX_STRUCT_DEPTH)
  end
  if #layout.fields == 0 then refuse(where, path, "has no members") end
  local numeric, used = record.numeric_members[layout.id] or {}, 0
  self.members, walk.members = {}, walk.members + #layout.fields
  if walk.members > C.PERIX_MAX_STRUCT_MEMBERS then
    errors.raise("%s: a struct in a file has at most %d members in all", where, C.PERIX_MAX_STRUCT_MEMBERS)
  end
  for i, field in ipairs(layout.fields) do
    local here = record.join(path, field.name)
    if field.bit_size then refuse(where, here, "is a bit-field, which NumPy's formats cannot describe") end
    if field.offset < used then
      refuse(where, here, ("shares its bytes with '%s' in a union"):format(layout.fields[i - 1].name))
    end
    local member = describe(walk, field.type, here, depth + 1)
    member.name, member.offset = field.name, field.offset
    member.is_text = member.dtype == dtype.by_name.int8 and #member.shape > 0 and not numeric[field.name]
    self.members[i], used = member, field.offset + field.type.size
  end
  return self
end

--- The struct of a dtype. It raises, and names the member, if a file cannot hold it.
---@param where string
---@param kind perigee.DType
---@return perigee.Record
function record.of_dtype(where, kind)
  if kind.size > C.PERIX_MAX_STRUCT_BYTES then
    errors.raise("%s: a struct in a file has at most %d bytes, got %d", where, C.PERIX_MAX_STRUCT_BYTES, kind.size)
  end
  local self = describe({ where = where, members = 0 }, kind.layout, "", 1)
  check_names(where, self, "")
  return self
end

return record
