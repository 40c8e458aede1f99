-- Struct values that are packed once and passed many times: what `m:struct` gives.

local ffi = require("ffi")
local C = require("perigee.clib")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local handle = require("perigee.array.handle")
local status = require("perigee.status")
local types = require("perigee.kernel.types")

local packed_struct = {}

--- An opaque value that cannot be changed.
---@class perigee.Struct

local FRAME = {}
local POINTER_ARG_BYTES = ffi.sizeof("perix_pointer_arg") --[[@as integer]]

---@param value any
---@return perigee.Frame?
function packed_struct.frame_of(value) return type(value) == "table" and rawget(value, FRAME) or nil end

---@param frame perigee.Frame
---@return string
local function type_name(frame) return types.spell(frame.roots[1].type) end

local function refuse_field(self, key)
  local name = type_name(rawget(self, FRAME))
  errors.raise("a packed %s has no field '%s' to read or change; pack a new one", name, tostring(key))
end

local Struct = {
  __index = refuse_field,
  __newindex = refuse_field,
  __tostring = function(self) return "packed " .. type_name(rawget(self, FRAME)) end,
}

--- It takes references of its own to the arrays, so that freeing the caller's leaves it whole.
---@param name string
---@param value_type perigee.KernelType
---@param write perigee.Writer
---@param value any
---@param default_of function
---@return perigee.Struct
function packed_struct.new(name, value_type, write, value, default_of)
  local frame = frames.new("struct", { { name = name, offset = 0, type = value_type } }, false)
  frame.arrays, frame.default_of = {}, default_of
  write(frame, 0, value)
  for index, array in pairs(frame.arrays) do
    if array._storage == nil then
      frames.refuse(frame, frame.pointer_args[index].offset, nil, "the array has been freed")
    end
    local own = handle.Array() -- Not handle.new, which would let gpu.scope free it.
    status.call("struct", C.peri_array_share, own, array)
    frame.arrays[index], frame.pointer_args[index].array = own, own
  end
  return setmetatable({ [FRAME] = frame }, Struct)
end

--- Copies a packed value into another frame.
---@param frame perigee.Frame
---@param offset integer
---@param wanted perigee.KernelType
---@param source perigee.Frame
function packed_struct.write(frame, offset, wanted, source)
  if types.key(source.roots[1].type) ~= types.key(wanted) then
    local message = "expected %s, got a packed %s, which has another layout"
    frames.refuse(frame, offset, wanted, message, types.spell(wanted), type_name(source))
  end
  ffi.copy(frame.bytes + offset, source.bytes, wanted.size)
  local first = frame.count
  ffi.copy(frame.pointer_args + first, source.pointer_args, source.count * POINTER_ARG_BYTES)
  frame.count = first + source.count
  for i = 0, source.count - 1 do
    frame.pointer_args[first + i].offset = source.pointer_args[i].offset + offset
    if frame.arrays then frame.arrays[first + i] = source.arrays[i] end
  end
end

return packed_struct
