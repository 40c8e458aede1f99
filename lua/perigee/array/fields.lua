-- The members of an array of structs, as arrays.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local scratch = require("perigee.scratch")
local struct_layout = require("perigee.array.struct_layout")

local fields = {}

---@param where string
---@param array perigee.Array
---@param offset integer
---@param kind perigee.DType
---@param shape integer[]
---@return perigee.Array
local function view_at(where, array, offset, kind, shape)
  local temp = scratch.take()
  local view = handle.make(where, C.perix_field, array, offset, kind.id, temp.shape,
    args.shape(where, shape, temp.shape))
  scratch.give(temp)
  return view
end

---@param array perigee.Array
---@param name string
---@param rest string The path that is still to follow.
---@return perigee.Array
local function step(array, name, rest)
  local struct, members = handle.dtype(array), {}
  if struct.kind ~= "struct" then
    errors.raise('field: expected an array of structs for \'%s\', got one of %s; a member of a member is field("a.%s")',
      name, struct.name, name)
  end
  for _, member in ipairs(struct.layout.fields) do members[member.name] = member end
  local member = members[name] --[[@as perigee.CField]]
  if not member then errors.raise("field: %s has no field '%s'%s", struct.name, name, errors.suggest(name, members)) end
  local layout, shape = ctypes.innermost(member.type)
  local number, count = struct_layout.like_numbers(layout)
  if number and rest == "" then layout, shape[#shape + 1] = number, count end
  local kind = not member.bit_size and dtype.of_layout(layout)
    or errors.raise("field: no dtype can view '%s', which is a %s", name, member.bit_size and "bit-field"
      or layout.kind)
  return view_at("field", array, member.offset, kind --[[@as perigee.DType]], shape)
end

--- The name that a path starts with. A member from a file may have dots in its own.
---@param array perigee.Array
---@param path string
---@return string
local function first_name(array, path)
  local found = path:match("^[^.]*")
  for _, name in ipairs(found ~= path and fields.names(array) or {}) do
    if #name > #found and (path .. "."):sub(1, #name + 1) == name .. "." then found = name end
  end
  return found
end

--- One member of each struct, such as "mass" or "position.x". A C array adds its dimensions, and a struct of like
--- numbers adds one.
---@param array perigee.Array
---@param path string
---@return perigee.Array
function fields.field(array, path)
  handle.check("field", array)
  if type(path) ~= "string" then errors.raise("field: expected a member's name, got %s", errors.describe(path)) end
  local view, rest = array, "." .. path
  while rest ~= "" do
    local outer, name = view, first_name(view, rest:sub(2))
    rest = rest:sub(#name + 2)
    view = step(outer, name, rest)
    if not rawequal(outer, array) then C.peri_array_release(outer) end
  end
  return view
end

--- The names of the members, in order. Nil for an array of numbers.
---@param array perigee.Array
---@return string[]?
function fields.names(array)
  local names, list = {}, handle.dtype(array).layout.fields
  for n, member in ipairs(list or {}) do names[n] = member.name end
  return list and names
end

---@param where string
---@param array perigee.Array
---@param member perigee.CField
---@return perigee.Array
local function bit_field(where, array, member)
  local bytes = view_at(where, array, member.offset, dtype.by_name.uint8, { member.type.size })
  local unit = bytes:clone():view(("uint%d"):format(8 * member.type.size)):squeeze(-1):astype("int64")
  local value = (unit / 2 ^ member.bit_offset):floor():astype("int64") % 2 ^ member.bit_size
  if member.type.kind == "bool" then return value:ne(0) end
  local half = 2 ^ (member.bit_size - 1)
  return member.type.kind == "signed" and (value + half) % (2 * half) - half or value
end

--- The value of every member, by name, for a comparison. A member that a dtype cannot hold, such as a pointer, or that
--- shares its bytes with another, gives its bytes. It makes temporary arrays, so it needs a scope.
---@param where string
---@param array perigee.Array
---@return table<string, perigee.Array>
function fields.values(where, array)
  local found, own = {}, handle.dtype(array).layout
  for _, member in ipairs(own.fields) do
    local layout, shape = ctypes.innermost(member.type)
    local kind = not struct_layout.overlaps(own, member) and dtype.of_layout(layout)
    if member.bit_size then
      found[member.name] = bit_field(where, array, member)
    elseif (member.type.size or 0) > 0 then
      local alignment = kind and ffi.alignof(kind.ctype) or 1
      local is_aligned = ffi.alignof(ctypes.of_id(own.id)) % alignment == 0 and member.offset % alignment == 0
      if not (kind and is_aligned) then shape[#shape + 1] = layout.size end
      local view = view_at(where, array, member.offset, is_aligned and kind or dtype.by_name.uint8, shape)
      found[member.name] = kind and not is_aligned and view:clone():view(kind.shown):squeeze(-1) or view
    end
  end
  return found
end

return fields
