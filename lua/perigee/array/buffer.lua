-- Works out what a cdata or string holds, how far it reaches, and whether it keeps its own memory alive.

local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local struct_backing = require("perigee.array.struct_backing")
local struct_layout = require("perigee.array.struct_layout")

local buffer = {}

---@class perigee.Buffer
---@field data ffi.cdata* Keeps nothing alive.
---@field dtype perigee.DType? Nil for untyped memory.
---@field shape integer[]? Nil behind a pointer.
---@field bytes integer? Nil behind a pointer.
---@field owns boolean Whether the value keeps its memory alive.
---@field read_only boolean

---@param where string
---@param layout perigee.CType
---@param shape integer[] Grows by the extents of nested C arrays.
---@return perigee.DType?
---@return boolean const
local function innermost(where, layout, shape)
  local held, lengths = ctypes.innermost(layout)
  for _, length in ipairs(lengths) do shape[#shape + 1] = length end
  local found = dtype.of_layout(held)
  if not found and held.size then errors.raise("%s: no dtype holds elements of %s", where, ctypes.name(held)) end
  return found, layout.const
end

--- Describes a cdata, string or userdata as a buffer, or gives nil if the value is not one.
---@param where string
---@param value any
---@return perigee.Buffer?
function buffer.describe(where, value)
  if type(value) == "string" then
    local data = ffi.cast("char *", value)
    return {
      data = data,
      dtype = dtype.by_name.uint8,
      shape = { #value },
      bytes = #value,
      owns = true,
      read_only = true,
    }
  end
  if type(value) == "userdata" then return { data = ffi.cast("char *", value), owns = false, read_only = false } end
  if type(value) ~= "cdata" or ctypes.is_ctype(value) then return nil end
  local outer = ctypes.describe(value)
  local layout = outer.kind == "reference" and outer.element or outer
  if not (layout.fields or layout.kind == "array" or layout.kind == "pointer") then return nil end
  -- Unlike other references, a struct element's members keep their memory alive.
  local owns = layout == outer and layout.kind ~= "pointer" or struct_backing.of[value] ~= nil
  local bytes = owns and ffi.sizeof(value) or layout.kind ~= "pointer" and layout.size or nil
  local shape, item = {}, layout
  if not layout.fields then
    item = layout.element --[[@as perigee.CType]]
    shape[1] = bytes and (item.size or 0) > 0 and bytes / item.size or 0
  end
  local found, const = innermost(where, item, shape)
  return {
    data = ffi.cast("char *", value),
    dtype = found,
    shape = bytes and shape or nil,
    bytes = bytes,
    owns = owns,
    read_only = const or layout.kind ~= "pointer" and layout.const,
  }
end

--- Whether memory of the buffer's type may be read as `wanted`: bytes may hold anything, uint16 may hold
--- a 16-bit float, and a struct may hold another of its layout.
---@param self perigee.Buffer
---@param wanted perigee.DType
---@return boolean
function buffer.can_hold(self, wanted)
  local own = self.dtype
  return not own or own == wanted or own.size == 1 and own.kind ~= "bool" or wanted.half and own.name == "uint16"
    or own.kind == "struct" and not struct_layout.difference(own.layout, wanted.layout)
end

--- Checks that `owner` can keep the buffer alive. If the owner is the memory itself, says which bytes around the
--- buffer's start belong to it.
---@param where string
---@param self perigee.Buffer
---@param owner any
---@return integer? before
---@return integer? after
function buffer.check_owner(where, self, owner)
  local kind = type(owner)
  local layout = kind == "cdata" and ctypes.describe(owner) or nil
  if kind == "nil" then
    errors.raise(
      "%s: a pointer, or a reference into a larger object, keeps nothing alive; name its owner with { owner = object }",
      where
    )
  elseif kind ~= "string" and kind ~= "userdata" and not layout or ctypes.is_ctype(owner) then
    errors.raise("%s: the owner must be a cdata, userdata or string, got %s", where, errors.describe(owner))
  elseif kind == "userdata" and not debug.getfenv(owner) then
    errors.raise("%s: the owner is a light userdata, which keeps nothing alive", where)
  elseif layout and layout.kind == "reference" then
    errors.raise(
      "%s: the owner is itself a reference, and keeps nothing alive; name the object that it is part of",
      where
    )
  end
  if layout and not (layout.kind == "array" or layout.fields) or kind == "userdata" then return nil, nil end
  local before = self.data - ffi.cast("char *", owner)
  local after = (kind == "string" and #owner or ffi.sizeof(owner)) - before
  if before >= 0 and after >= 0 then return before, after end
  -- A struct, or an array of pointers, may be a handle to memory elsewhere.
  local element = layout and layout.element
  if layout and not (element and dtype.of_layout(element) and not element.fields) then return nil, nil end
  errors.raise("%s: the pointer does not point into its owner", where)
end

return buffer
