-- The array object: the C struct itself, with a finalizer. Its methods and operators are in metatable.lua.

local ffi = require("ffi")
local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local scope = require("perigee.scope")
local status = require("perigee.status")

local handle = {}

--- An n-dimensional view of storage on a device.
---@class perigee.Array
---@field shape integer[]
---@field strides integer[] In bytes.
---@field nbytes integer
---@field fields string[]?
---@field dtype string|ffi.ctype*
---@field memory "device"|"host"|"unified"
---@field device string
---@field _storage ffi.cdata*
---@field _dtype integer
---@field _rank integer
---@field _shape any
---@field _strides any
---@field [integer|table|perigee.Array] any
---@field [any] any
---@operator add(perigee.Operand): perigee.Array
---@operator sub(perigee.Operand): perigee.Array
---@operator mul(perigee.Operand): perigee.Array
---@operator div(perigee.Operand): perigee.Array
---@operator mod(perigee.Operand): perigee.Array
---@operator pow(perigee.Operand): perigee.Array
---@operator unm: perigee.Array
---@operator len: integer
---@operator concat(any): string

---@type any
local Array = ctypes.typeof("peri_array")
handle.Array = Array

handle.MEMORY_NAMES =
  { [C.PERI_MEMORY_DEVICE] = "device", [C.PERI_MEMORY_HOST] = "host", [C.PERI_MEMORY_UNIFIED] = "unified" }

local istype, pace = ffi.istype, gc.pace

--- Where new handles come from while a layer of perigee.nn runs.
---@type perigee.HandlePool?
handle.pool = nil

--- An array with no storage yet, for C to fill in.
---@return perigee.Array
function handle.new()
  pace()
  local array = handle.pool and handle.pool.take()
  if array then return array end
  array = Array()
  if scope.open > 0 then scope.track(array) end
  return array
end

--- Calls a C function whose first parameter is a new array, and gives that array.
---@param where string
---@param f function|ffi.cdata*
---@param ... any
---@return perigee.Array
function handle.make(where, f, ...)
  local array = handle.new()
  status.call(where, f, array, ...)
  return array
end

---@param value any
---@return boolean
function handle.is(value) return (istype(Array, value)) end

--- Raises unless the value is an array that has not been freed.
---@param where string
---@param value any
function handle.check(where, value)
  if not istype(Array, value) then errors.raise("%s: expected an array, got %s", where, errors.describe(value)) end
  if value._storage == nil then errors.raise("%s: the array has been freed", where) end
end

--- A second handle to the same elements, which is freed apart from the first.
---@param where string
---@param array perigee.Array
---@return perigee.Array
function handle.share(where, array) return handle.make(where, C.peri_array_share, array) end

---@param array perigee.Array
---@return perigee.DType
function handle.dtype(array) return dtype.by_id[array._dtype] end

---@param array perigee.Array
---@param d integer From 1.
---@return integer
function handle.extent(array, d)
  return (tonumber(array._shape[d - 1])) --[[@as integer]]
end

---@param array perigee.Array
---@return integer[]
function handle.shape(array)
  local shape = {}
  for d = 1, array._rank do
    shape[d] = handle.extent(array, d)
  end
  return shape
end

---@param array perigee.Array
---@return integer
function handle.count(array)
  local count = 1
  for d = 1, array._rank do
    count = count * handle.extent(array, d)
  end
  return count
end

--- Whether the value is an array of real floats that has not been freed.
---@param value any
---@return boolean
function handle.is_float(value)
  return handle.is(value) and value._storage ~= nil and handle.dtype(value).kind == "float"
end

---@param array perigee.Array
---@param shape integer[]
---@return boolean
function handle.has_shape(array, shape)
  if #shape == 1 then return array._rank == 1 and handle.extent(array, 1) == shape[1] end
  for d, extent in ipairs(shape) do
    if d > array._rank or handle.extent(array, d) ~= extent then return false end
  end
  return array._rank == #shape
end

---@param array perigee.Array
---@return boolean
function handle.is_contiguous(array) return C.perix_array_is_contiguous(array) end

--- The shape as a message shows it.
---@param array perigee.Array
---@return string
function handle.show_shape(array) return "{" .. table.concat(handle.shape(array), ", ") .. "}" end

return handle
