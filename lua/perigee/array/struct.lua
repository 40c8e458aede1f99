-- Struct elements and their members, as Lua values.
--
-- The FFI reports no write to a struct, and a reference to a nested member keeps nothing alive. Where either matters,
-- the value is a proxy: a struct with the same bytes but no visible fields, whose metatype reads and writes the
-- members. ctypes.describe gives the real type for a proxy, so the rest of the library need not know of them.

local ffi = require("ffi")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local handle = require("perigee.array.handle")
local struct_backing = require("perigee.array.struct_backing")
local struct_methods = require("perigee.array.struct_methods")

local struct = {}

local Bytes, cast = ctypes.typeof("char *"), ffi.cast
local backing_of, get_backing, prepare_access = struct_backing.of, struct_backing.get, struct_backing.prepare_access

--- One member of a struct, or any one element of a C array.
---@class perigee.Member
---@field where string
---@field layout perigee.CType
---@field offset integer
---@field skip integer For a bit-field, how many bytes of its storage unit come before its first bit.
---@field size integer
---@field bits integer?
---@field is_aggregate boolean
---@field float perigee.DType?
---@field parent ffi.ctype* A pointer to the struct that has this member, or to the C array's element type.
---@field scratch ffi.ctype*

---@param layout perigee.CType
---@return boolean
local function is_aggregate(layout) return layout.fields ~= nil or layout.kind == "array" end

---@param where string
---@param parent perigee.CType
---@param layout perigee.CType
---@param field perigee.CField?
---@return perigee.Member
local function new_member(where, parent, layout, field)
  local size, bits = layout.size or 0, field and field.bit_size
  local first_bit = field and field.bit_offset or 0
  return {
    where = where,
    layout = layout,
    offset = field and field.offset or 0,
    skip = math.floor(first_bit / 8),
    size = bits and math.ceil((first_bit % 8 + bits) / 8) or size,
    bits = bits,
    is_aggregate = is_aggregate(layout),
    float = layout.kind == "float" and dtype.of_layout(layout) or nil,
    parent = ctypes.derive("$ *", ctypes.of_id(parent.id)),
    scratch = ctypes.derive(("uint64_t[%d]"):format(size / 8 + 1)),
  }
end

--- A table that calls `make` for each layout the first time that it is indexed with it.
---@param make fun(layout: perigee.CType): any
---@return table<perigee.CType, any>
local function memoize(make)
  return setmetatable({}, {
    __index = function(known, layout)
      known[layout] = make(layout)
      return known[layout]
    end,
  })
end

--- By whether the bytes are const, and then by layout: the proxy's type, and the pointer that an element or a member is
--- reached through.
---@type table<boolean, table<perigee.CType, ffi.ctype*>>, table<boolean, table<perigee.CType, ffi.ctype*>>
local proxy_types, pointer_types = {}, {}

--- A reference to the struct or C array at an address, which keeps its backing alive.
---@param backing perigee.Backing
---@param layout perigee.CType
---@param address any
---@return any
function struct.reference(backing, layout, address)
  local reference = cast(pointer_types[backing.const][layout], address)[0]
  backing_of[reference] = backing
  return reference
end

--- The struct or C array that lies `offset` bytes into an element or a member.
---@param parent ffi.cdata*
---@param backing perigee.Backing The parent's.
---@param layout perigee.CType
---@param offset integer
---@return any
local function member_at(parent, backing, layout, offset)
  return (struct.reference(struct_backing.for_member(parent, backing, offset), layout, cast(Bytes, parent) + offset))
end
struct_methods.member_at = member_at

---@param self any
---@param member perigee.Member
---@param key string|integer
---@param offset integer
---@return any
local function read(self, member, key, offset)
  local backing, float = get_backing(self), member.float
  -- The member may be a plain FFI reference, whose writes are not seen, so taking it counts as a write.
  prepare_access(backing, member.is_aggregate and not backing.const)
  if member.is_aggregate then return (member_at(self, backing, member.layout, offset)) end
  if float then return (element.load(float, cast(float.pointer, cast(Bytes, self) + offset), 0)) end
  return cast(member.parent, self)[key]
end

---@param self any
---@param member perigee.Member
---@param key string|integer
---@param offset integer
---@param value any
local function write(self, member, key, offset, value)
  local backing, layout = get_backing(self), member.layout
  if layout.const then errors.raise("%s: it is const", member.where) end
  if type(value) == "nil" and layout.kind == "pointer" then value = cast("void *", nil) end
  prepare_access(backing, true)
  if not (backing.is_snapshot or member.is_aggregate) then
    element.put(member.where, layout, member.bits, cast(member.parent, self), key, value)
    return
  end
  -- The value is converted in a scratch copy, so that one that is refused changes nothing.
  local scratch = member.scratch()
  local start, bytes = offset + member.skip, cast(Bytes, scratch) + member.skip
  if member.bits then struct_backing.fetch(self, backing, start, member.size, bytes) end
  element.put(member.where, layout, member.bits, cast(member.parent, cast(Bytes, scratch) - offset), key, value)
  struct_backing.store(self, backing, start, member.size, bytes)
  gc.keep_alive(scratch)
end

---@param layout perigee.CType
---@return table
local function struct_metatable(layout)
  local members, meta = {}, struct_methods.forwarders(layout)
  for _, field in ipairs(layout.fields) do
    members[field.name] = new_member(("field '%s'"):format(field.name), layout, field.type, field)
  end

  ---@param key any
  local function refuse(key)
    local name = type(key) == "string" and "'" .. key .. "'" or errors.describe(key)
    errors.raise("%s has no field %s%s", ctypes.name(layout), name, errors.suggest(key, members))
  end

  function meta.__index(self, key)
    local member = members[key]
    if member then return (read(self, member, key, member.offset)) end
    return (struct_methods.index(self, key, refuse))
  end

  function meta.__newindex(self, key, value)
    local member = members[key]
    if not member then return struct_methods.newindex(self, key, value, refuse) end
    write(self, member, key, member.offset, value)
  end

  return meta
end

---@param layout perigee.CType
---@return table
local function array_metatable(layout)
  local held, length = layout.element --[[@as perigee.CType]], layout.length or 0
  local member = new_member(ctypes.name(layout), held, held)
  local meta = { __tostring = struct_methods.show, __len = function() return length end }

  ---@param key any
  ---@return integer
  local function check(key)
    local i = args.integer(member.where, "the index", key)
    if i < 0 or i >= length then
      errors.raise("%s: index %.0f is out of range; a C array counts from 0", member.where, i)
    end
    return i
  end

  function meta.__index(self, key)
    local i = check(key)
    return (read(self, member, i, i * member.size))
  end

  function meta.__newindex(self, key, value)
    local i = check(key)
    write(self, member, i, i * member.size, value)
  end

  function meta.__add()
    errors.raise("%s: this member has no pointer arithmetic; index it, or take its address with ffi.cast", member.where)
  end
  meta.__sub = meta.__add
  return meta
end

--- Whether some member of a struct, or the element of a C array, passes a test.
---@param layout perigee.CType
---@param test fun(layout: perigee.CType): boolean
---@return boolean
local function has_member(layout, test)
  for _, field in ipairs(layout.fields or { { type = layout.element } }) do
    if test(field.type) then return true end
  end
  return false
end

--- Whether a member of this type could be left pointing into freed memory by a plain FFI reference to its parent.
---@param layout perigee.CType
---@return boolean
local function can_dangle(layout) return is_aggregate(layout) or layout.kind == "pointer" end

for _, const in ipairs({ true, false }) do
  proxy_types[const] = memoize(function(layout)
    local metatable = layout.fields and struct_metatable(layout) or array_metatable(layout)
    return ffi.metatype(ctypes.new_proxy(layout, const), metatable)
  end)
  pointer_types[const] = memoize(function(layout)
    -- ffi.string accepts no proxy, so a char array is always the FFI's own, and is const where a write to it would miss
    -- the array. LuaJIT has one type for char and int8_t.
    if layout.kind == "array" and layout.element.kind == "signed" and layout.element.size == 1 then
      local qualifier = (const or layout.element.const) and "const" or ""
      return ctypes.derive(("%s char (*)[%d]"):format(qualifier, layout.size or 0))
    end
    local needs_proxy = const or not layout.size or has_member(layout, can_dangle)
    return ctypes.derive("$ *", needs_proxy and proxy_types[const][layout] or ctypes.of_id(layout.id))
  end)
end

--- A new value of a type, with the bytes at an address.
---@param ctype ffi.ctype*
---@param address any
---@param size integer
---@return ffi.cdata*
local function duplicate(ctype, address, size)
  local copy = ffi.new(ctype)
  ffi.copy(cast(Bytes, copy), address, size)
  return copy
end

--- What a[i] gives: a snapshot whose writes also go to the array.
---@param where string
---@param array perigee.Array
---@param offset number
---@param cell any Holds the element at that offset.
---@return any
function struct.of_array(where, array, offset, cell)
  local kind = handle.dtype(array)
  local snapshot = duplicate(proxy_types[true][kind.layout], cell, kind.size)
  struct_backing.attach(where, snapshot, array, offset)
  return snapshot
end

local has_aggregates = memoize(function(layout) return has_member(layout, is_aggregate) end)

--- A copy that belongs to no array. It is a plain FFI struct, unless a member taken from it could outlive it. It has no
--- finalizer, because the original still owns whatever the type's __gc would release.
---@param kind perigee.DType
---@param address any
---@return any
function struct.copy(kind, address)
  if has_aggregates[kind.layout] then return (duplicate(proxy_types[false][kind.layout], address, kind.size)) end
  return (ffi.gc(duplicate(kind.ctype, address, kind.size), nil))
end

--- A plain FFI copy of a struct element, or of a struct or C array inside one.
---@param value ffi.cdata*
---@return ffi.cdata*
function struct.tostruct(value)
  local layout = type(value) == "cdata" and not ctypes.is_ctype(value) and ctypes.referent(value)
  if not (layout and is_aggregate(layout) and layout.size) or handle.is(value) then
    errors.raise("tostruct: expected a struct element, such as a[1], got %s", errors.describe(value))
  end
  ---@cast layout perigee.CType
  if backing_of[value] then prepare_access(backing_of[value], false) end
  local copy = duplicate(ctypes.of_id(layout.id), value, layout.size)
  return layout.fields and ffi.gc(copy, nil) or copy
end

return struct
