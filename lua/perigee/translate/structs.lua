-- FFI structs in a kernel. Each is an object with a field for each member, of which only the ones in use are loaded.
--
-- As on the host, an array's element is a snapshot whose writes also go to the array. A long C array in one is too
-- large for registers, and so is read when it is indexed.

local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local memory = require("perigee.translate.memory")
local struct_layout = require("perigee.array.struct_layout")
local values = require("perigee.translate.values")

local structs = {}

jit.off(true, true)

local ADDRESS = values.ADDRESS
--- The key of all of a struct's bytes, if some are in no field. They serve to copy it.
local BYTES = "\0bytes"
local MAX_SNAPSHOT_LENGTH = 16

--- Where a struct or a member lies.
---@class perigee.Home
---@field array perigee.ArraySource
---@field address perigee.Node
---@field offset integer

---@param layout perigee.CType
---@return boolean
function structs.is_long(layout)
  return layout.kind == "array" and (layout.length or math.huge) > MAX_SNAPSHOT_LENGTH
end

--- The members of a struct, or the elements of a short C array.
---@param layout perigee.CType
---@return perigee.CField[]
local function members_of(layout)
  if layout.fields then return layout.fields end
  local members = {}
  for n = 0, structs.is_long(layout) and -1 or layout.length - 1 do
    members[n + 1] = { name = n, offset = n * layout.element.size, type = layout.element }
  end
  return members
end

---@param layout perigee.CType
---@param key any
---@return perigee.CField?
function structs.member(layout, key)
  for _, member in ipairs(members_of(layout)) do
    if member.name == key then return member end
  end
end

--- Whether a kernel can read and write the member. One that shares its bytes with another it cannot.
---@param layout perigee.CType
---@param member perigee.CField
---@return boolean
local function is_usable(layout, member)
  local own = member.type
  if struct_layout.overlaps(layout, member) then return false end
  return not member.bit_size and (own.fields or own.length or memory.scalar(own.kind, own.size)) ~= nil
end

---@param member perigee.CField
---@return string
local function why_unusable(member)
  return ("the member '%s' is a pointer, a complex number, a bit-field or part of a union, which a Lua kernel can only "
    .. "copy with its struct; use a kernel in CUDA"):format(member.name)
end

---@param home perigee.Home
---@param scalar perigee.Scalar
---@return perigee.Location
function structs.location(home, scalar)
  local alignment = ffi.alignof(home.array.dtype.ctype)
  local is_aligned = scalar.kind ~= "bytes" and alignment % scalar.size == 0 and home.offset % scalar.size == 0
  return { scalar = scalar, array = home.array, address = home.address, offset = home.offset, is_aligned = is_aligned }
end

--- Nil for a struct that lies in no array.
---@param object perigee.Value
---@param offset integer From its start.
---@return perigee.Home?
function structs.home_of(object, offset)
  return object.array and { array = object.array, address = object.fields[ADDRESS], offset = object.offset + offset }
end

---@param node perigee.Node
---@param scalar perigee.Scalar
---@return perigee.Node node
local function as_member(node, scalar)
  node.boxed = node.op == "narrow" and scalar.kind or nil
  return node
end

--- What lies at a place in an array, or else a new value that is all zeros.
---@param t perigee.Translation
---@param layout perigee.CType
---@param home perigee.Home?
---@return perigee.Value
function structs.load(t, layout, home)
  local scalar = memory.scalar(layout.kind, layout.size)
  if scalar and home then return as_member(memory.load(t, structs.location(home, scalar)), scalar) end
  if scalar then return t:constant(scalar.kind ~= "bool" and 0) end
  local object, is_opaque = { kind = "object", layout = layout, shape = layout.id, fields = {} },
    structs.is_long(layout)
  if home then
    object.array, object.offset, object.fields[ADDRESS] = home.array, home.offset, home.address
    object.shape = ("%d %s %d"):format(layout.id, home.array.register or home.array.name, home.offset)
  end
  for _, member in ipairs(members_of(layout)) do
    local usable = is_usable(layout, member)
    is_opaque = is_opaque or not usable
    object.fields[member.name] = usable and structs.load(t, member.type, structs.home_of(object, member.offset))
      or values.unusable(why_unusable(member))
  end
  if is_opaque and not home then
    t:refuse("%s cannot be made in a kernel, as it has a long array, a pointer or a union", ctypes.name(layout))
  end
  if is_opaque and home then
    object.fields[BYTES] = memory.load(t, structs.location(home, memory.bytes(layout.size)))
  end
  return object
end

--- Converts a value to a type, and gives a tree of the nodes to store. Nothing is stored before all has been read.
---@param t perigee.Translation
---@param layout perigee.CType
---@param value perigee.Value
---@param fills boolean? A member that a table of names lacks is zero, as it is when a ctype is called.
---@return table
local function gather(t, layout, value, fills)
  local scalar = memory.scalar(layout.kind, layout.size)
  if scalar then return memory.fit(t, scalar, value) end
  local function is_holder(option) return option.kind == "outer" or option.kind == "object" and not option.dimension end
  value = values.require(t, value, is_holder, ctypes.name(layout):gsub("%%", "") .. " cannot be set to %s")
  local parts = {}
  parts[BYTES] = values.map(t, value, function(option)
    if option.layout and option.layout.id ~= layout.id and (layout.fields or option.layout.length ~= layout.length) then
      t:refuse("%s cannot be set to %s", ctypes.name(layout), ctypes.name(option.layout))
    end
    for key in pairs(not option.layout and option.fields or {}) do
      local known = type(key) == "number" and members_of(layout)[key] or layout.fields and structs.member(layout, key)
      if not known and option.fields[key].kind ~= "nil" then
        t:refuse("%s has no field '%s'", ctypes.name(layout), key)
      end
    end
    return option.fields and option.fields[BYTES]
  end)
  if structs.is_long(layout) and not parts[BYTES] then
    t:refuse("set the elements of %s in a loop", ctypes.name(layout))
  end
  for position, member in ipairs(members_of(layout)) do
    if is_usable(layout, member) then
      parts[member.name] = gather(t, member.type, values.map(t, value, function(option)
        local part = (option.layout or layout.fields) and t:index(option, t:key(member.name)) or values.NIL
        if part.kind == "nil" and not option.layout then part = t:index(option, t:constant(position)) end
        if part.kind ~= "nil" then return part end
        local is_named = fills and layout.fields and t:index(option, t:constant(1)).kind == "nil"
        return is_named and structs.load(t, member.type, nil) or t:refuse("the field '%s' is missing", member.name)
      end), fills)
    elseif not parts[BYTES] then
      t:refuse("%s", why_unusable(member))
    end
  end
  return parts
end

--- Stores what `gather` gave, in memory and in the snapshot. It gives the new value of the latter.
---@param t perigee.Translation
---@param layout perigee.CType
---@param home perigee.Home?
---@param old perigee.Value?
---@param parts table
---@return perigee.Value?
local function scatter(t, layout, home, old, parts)
  local scalar = memory.scalar(layout.kind, layout.size)
  if home and (scalar or parts[BYTES]) then
    memory.store(t, structs.location(home, scalar or memory.bytes(layout.size)), scalar and parts or parts[BYTES])
  end
  if scalar then return old and as_member(memory.as_stored(t, scalar, parts), scalar) end
  if old then
    structs.check_writable(t, old)
    old.fields[BYTES] = parts[BYTES]
  end
  for _, member in ipairs(members_of(layout)) do
    if parts[member.name] then
      local inner = home and { array = home.array, address = home.address, offset = home.offset + member.offset }
      local new = scatter(t, member.type, inner, old and old.fields[member.name], parts[member.name])
      if old then old.fields[member.name] = new end
    end
  end
  return old
end

---@param t perigee.Translation
---@param object perigee.Value
function structs.check_writable(t, object)
  if not object.is_copy then return end
  t:refuse("this table or struct has two names on some paths and not on others, or is in a list that is set at an "
    .. "index that varies, so it cannot be changed; make a new one")
end

--- Brings a snapshot up to date.
---@param t perigee.Translation
---@param object perigee.Value
---@param fresh perigee.Value?
function structs.reload(t, object, fresh)
  structs.check_writable(t, object)
  for key, field in pairs((fresh or structs.load(t, object.layout, structs.home_of(object, 0))).fields) do
    if field.fields then structs.reload(t, object.fields[key], field) else object.fields[key] = field end
  end
end

--- Writes a whole element, or a member that is in no snapshot.
---@param t perigee.Translation
---@param layout perigee.CType
---@param home perigee.Home
---@param value perigee.Value
function structs.store(t, layout, home, value) scatter(t, layout, home, nil, gather(t, layout, value)) end

---@param t perigee.Translation
---@param object perigee.Value
---@param member perigee.CField
---@param value perigee.Value
function structs.set(t, object, member, value)
  if not is_usable(object.layout, member) then t:refuse("%s", why_unusable(member)) end
  if member.type.const then t:refuse("the member '%s' is const", member.name) end
  structs.check_writable(t, object)
  local parts, home = gather(t, member.type, value), structs.home_of(object, member.offset)
  object.fields[member.name] = scatter(t, member.type, home, object.fields[member.name], parts)
end

---@param t perigee.Translation
---@param layout perigee.CType A C array's.
---@param key perigee.Value
---@return perigee.Node
function structs.position(t, layout, key)
  local how = { first = 0, message = "index \1 is out of range for a C array of \2 elements, counted from 0" }
  how.is_trusted = not t.options.checks
  return memory.position(t, values.number(t, key, "an index"), t:constant(layout.length), how)
end

--- Where an element of a C array lies.
---@param t perigee.Translation
---@param object perigee.Value
---@param key perigee.Value
---@return perigee.Home
function structs.element_of(t, object, key)
  local home, layout = structs.home_of(object, 0) --[[@as perigee.Home]], object.layout
  home.address = memory.advance(t, home.address, structs.position(t, layout, key), t:constant(layout.element.size))
  return home
end

--- Writes an element of a long C array.
---@param t perigee.Translation
---@param object perigee.Value
---@param key perigee.Value
---@param value perigee.Value
function structs.set_element(t, object, key, value)
  structs.store(t, object.layout.element, structs.element_of(t, object, key), value)
  object.fields[BYTES] = structs.load(t, object.layout, structs.home_of(object, 0)).fields[BYTES]
end

--- What calling a struct's ctype gives.
---@param t perigee.Translation
---@param layout perigee.CType
---@param ... perigee.Value
---@return perigee.Value
function structs.construct(t, layout, ...)
  if layout.kind ~= "struct" then t:refuse("only the ctype of a struct can be called in a kernel") end
  local object, first = structs.load(t, layout, nil), ...
  local is_whole = select("#", ...) == 1 and not first.op and (not first.layout or first.layout.id == layout.id)
  if is_whole then return scatter(t, layout, nil, object, gather(t, layout, first, true)) --[[@as perigee.Value]] end
  for position, value in ipairs({ ... }) do
    structs.set(t, object, layout.fields[position] or t:refuse("too many values for %s", ctypes.name(layout)), value)
  end
  return object
end

---@param t perigee.Translation
---@param layout perigee.CType
---@param key any
---@return any
function structs.refuse_key(t, layout, key)
  local names = {}
  for _, member in ipairs(layout.fields or {}) do names[member.name] = true end
  return t:refuse("%s has no field '%s'%s", ctypes.name(layout), key, errors.suggest(key, names))
end

return structs
