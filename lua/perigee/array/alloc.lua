-- Reads the options that give a new array's dtype, memory kind and device, and allocates it.

local C = require("perigee.clib")
local args = require("perigee.array.args")
local device = require("perigee.device")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local scratch = require("perigee.scratch")
local status = require("perigee.status")

local alloc = {}

---@class perigee.Options
---@field dtype (string|ffi.ctype*)?
---@field memory ("device"|"host"|"unified")?
---@field device string?

local OPTIONS = { dtype = true, memory = "string", device = true }
local TAKES_SHAPE = { empty = true, zeros = true, ones = true, rand = true, randn = true }
local DEVICE_MEMORY = C.PERI_MEMORY_DEVICE
local make_empty = C.perix_array_empty

---@type table<string, integer>
alloc.MEMORY_KINDS = {}
for kind, name in pairs(handle.MEMORY_NAMES) do alloc.MEMORY_KINDS[name] = kind end

--- The dtype, memory kind and device that options ask for. What they leave out comes from `like`, an array or a dtype,
--- and then from the defaults.
---@param where string
---@param given perigee.Options?
---@param like (perigee.Array|perigee.DType)?
---@param allowed table<string, string|true>? The keys, for a function that has more options than these.
---@return perigee.DType
---@return integer memory
---@return integer device
function alloc.read(where, given, like, allowed)
  if type(given) == "nil" and not like then return dtype.default, DEVICE_MEMORY, device.resolve(where, nil) end
  if type(given) == "number" and TAKES_SHAPE[where] then
    errors.raise("%s: give the shape as one table, such as {2, 3}", where)
  end
  local chosen = options.check(where, given, allowed or OPTIONS)
  local kind, memory, id = dtype.default, DEVICE_MEMORY, nil
  if type(like) == "cdata" then
    handle.check(where, like)
    kind, memory, id = handle.dtype(like), C.perix_array_memory(like), C.perix_array_device(like)
  elseif like then
    kind = like --[[@as perigee.DType]]
  end
  if type(chosen.dtype) ~= "nil" then kind = dtype.resolve(where, chosen.dtype) end
  if chosen.memory then
    memory = alloc.MEMORY_KINDS[chosen.memory]
    if not memory then
      local hint = errors.suggest(chosen.memory, alloc.MEMORY_KINDS)
      errors.raise("%s: unknown memory kind '%s'%s", where, chosen.memory, hint)
    end
  end
  if not id or type(chosen.device) ~= "nil" then id = device.resolve(where, chosen.device) end
  return kind, memory, id
end

--- An uninitialised array.
---@param where string
---@param shape any
---@param kind perigee.DType
---@param memory integer
---@param id integer
---@return perigee.Array
function alloc.allocate(where, shape, kind, memory, id)
  local array, temp = handle.new(), scratch.take()
  local spec = temp.spec
  spec.rank = args.shape(where, shape, temp.shape)
  spec.dtype, spec.memory, spec.device = kind.id, memory, id
  local code = make_empty(array, spec)
  if code ~= 0 then status.recover(where, code, make_empty, array, spec) end
  scratch.give(temp)
  return array
end

--- An uninitialised array in device memory, with the dtype and the device of `like`.
---@param where string
---@param shape integer[]
---@param like perigee.Array
---@return perigee.Array
function alloc.like(where, shape, like)
  return (alloc.allocate(where, shape, handle.dtype(like), DEVICE_MEMORY, C.perix_array_device(like)))
end

--- An array that a C function makes from its spec and some further arguments.
---@param where string
---@param shape any
---@param kind perigee.DType
---@param memory integer
---@param id integer
---@param make ffi.cdata*
---@param ... any
---@return perigee.Array
function alloc.generate(where, shape, kind, memory, id, make, ...)
  local array, temp = handle.new(), scratch.take()
  local spec = temp.spec
  spec.rank = args.shape(where, shape, temp.shape)
  spec.dtype, spec.memory, spec.device = kind.id, memory, id
  status.call(where, make, array, spec, ...)
  scratch.give(temp)
  return array
end

return alloc
