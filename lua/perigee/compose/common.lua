-- What the compositions share: checks, and short forms of slicing and converting.

local args = require("perigee.array.args")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local common = {}

--- Raises unless the value is an array with at least so many dimensions.
---@param where string
---@param array any
---@param least integer?
function common.check(where, array, least)
  handle.check(where, array)
  if array._rank < (least or 0) then
    errors.raise("%s: expected at least %d dimension%s, got the shape %s", where, least, least == 1 and "" or "s",
      handle.show_shape(array))
  end
end

--- The same, for one of real numbers or bools.
---@param where string
---@param array any
---@param least integer?
function common.check_real(where, array, least)
  common.check(where, array, least)
  local kind = handle.dtype(array)
  if kind.kind == "complex" or kind.kind == "struct" then
    errors.raise("%s: expected real numbers, got %s", where, kind.name)
  end
end

--- The options of a function that also takes just a dimension in their place.
---@param where string
---@param how any
---@param allowed table<string, string|true>
---@return table<string, any>
function common.read_how(where, how, allowed)
  if type(how) ~= "table" then how = { [allowed.dims and "dims" or "dim"] = how } end
  return options.check(where, how, allowed)
end

--- A dimension, or the default if none is given.
---@param where string
---@param given any
---@param default integer
---@param rank integer
---@return integer
function common.dimension(where, given, default, rank)
  return args.dimension(where, type(given) == "nil" and default or given, rank)
end

--- One dimension or a list of them, as a list in the order given. Nil stands for all.
---@param where string
---@param given any
---@param rank integer
---@return integer[] list
---@return table<integer, true> set
function common.dimensions(where, given, rank)
  local set, list = args.dimensions(where, given, rank), {}
  if type(given) == "nil" then
    for d = 1, rank do list[d] = d end
  else
    for i, d in ipairs(type(given) == "table" and given or { given }) do list[i] = args.dimension(where, d, rank) end
  end
  return list, set
end

---@param shape integer[]
---@return integer
function common.count(shape)
  local count = 1
  for _, extent in ipairs(shape) do count = count * extent end
  return count
end

--- A range of one dimension, which may be empty.
---@param array perigee.Array
---@param d integer
---@param first integer
---@param last integer
---@return perigee.Array
function common.narrow(array, d, first, last)
  local key = {}
  for i = 1, d do key[i] = i < d and {} or first <= last and { first, last } or { 1, 0 } end
  return array[key]
end

--- `reshape` for any strides.
---@param array perigee.Array
---@param shape integer[]
---@return perigee.Array
function common.reshape(array, shape)
  return (handle.is_contiguous(array) and array or array:astype(array.dtype)):reshape(shape)
end

--- Sums over the dimensions that an array of this shape was broadcast along, and keeps each of them.
---@param array perigee.Array
---@param shape integer[]
---@return perigee.Array
function common.sum_broadcast(array, shape)
  local own, dims = array.shape, {}
  for d, extent in ipairs(own) do
    if extent ~= 1 and (shape[d + #shape - #own] or 1) == 1 then dims[#dims + 1] = d end
  end
  return dims[1] and array:sum({ dims = dims, keepdims = true }) or array
end

--- A vector as dimension `d` of `rank`, for broadcasting.
---@param vector perigee.Array
---@param d integer
---@param rank integer
---@return perigee.Array
function common.along(vector, d, rank)
  local shape = {}
  for i = 1, rank do shape[i] = i == d and #vector or 1 end
  return vector:reshape(shape)
end

--- The numbers from 1 to `count`, on an array's device.
---@param count integer
---@param like perigee.Array
---@param dtype string?
---@return perigee.Array
function common.range(count, like, dtype) return gpu.range(1, count, { dtype = dtype, device = like.device }) end

--- An array as it is, or one that is made from Lua values on another's device.
---@param value any
---@param like perigee.Array
---@param dtype (string|ffi.ctype*)?
---@return perigee.Array
function common.array(value, like, dtype)
  return handle.is(value) and value or gpu.array(value, { dtype = dtype, device = like.device })
end

---@param array perigee.Array
---@return boolean
function common.is_inexact(array)
  return handle.dtype(array).kind == "float" or handle.dtype(array).kind == "complex"
end

--- The dtype that the array takes where a float is needed.
---@param array perigee.Array
---@return string
function common.float_of(array)
  return common.is_inexact(array) and handle.dtype(array).name or handle.dtype(array).size <= 2 and "float32"
    or "float64"
end

--- The dtype of Lua values that go with the array. Beside integers they keep the digits of the default float.
---@param array perigee.Array
---@return string
function common.float_for_lists(array)
  local own = common.float_of(array)
  return common.is_inexact(array) and own or gpu.result_type(own, gpu.empty(0))
end

--- 1 for each index that is in range, from either end, and 0 for one that is not, which is reported as in a gather.
---@param indices perigee.Array
---@param extent integer
---@return perigee.Array
function common.check_indices(indices, extent)
  return gpu.ones(1, { dtype = "int64", device = indices.device }):expand(extent):take(indices, 1)
end

---@param array perigee.Array
---@param dtype string|ffi.ctype*
---@return perigee.Array
function common.as(array, dtype) return array.dtype == dtype and array or array:astype(dtype) end

--- The array in float32 if it has 16-bit floats. The copy fuses, so a function is rounded only once, at its end.
---@param array perigee.Array
---@return perigee.Array
function common.widen(array) return handle.dtype(array).half and array:astype("float32") or array end

--- The array as floats of at least 32 bits, so that a function of 16-bit ones is rounded only at its end.
---@param array perigee.Array
---@return perigee.Array
function common.working(array)
  return common.as(array, handle.dtype(array).half and "float32" or common.float_of(array))
end

--- The array in double precision.
---@param array perigee.Array
---@return perigee.Array
function common.precise(array)
  return common.as(array, handle.dtype(array).kind == "complex" and "complex128" or "float64")
end

--- The Lua value of an array with no dimensions. Unlike `item`, a sum can be differentiated.
---@param array perigee.Array
---@return any
function common.value(array)
  if common.is_inexact(array) then return array:sum() end
  return array:item()
end

return common
