-- Functions that look values up, or that work with their positions.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")

local positions = {}

--- Whether each element is among the values, by a binary search of them.
---@param array perigee.Array
---@param values perigee.Array|table
---@return perigee.Array
function positions.isin(array, values)
  common.check("isin", array)
  local wanted = common.array(values, array, array.dtype ~= "bool" and not common.is_inexact(array)
    and (array.dtype == "uint64" and "uint64" or "int64") or array.dtype)
  if wanted:numel() == 0 then return array:zeros_like({ dtype = "bool", memory = "device" }) end
  local sorted = common.reshape(wanted, { wanted:numel() }):sort()
  return sorted:take(sorted:searchsorted(array):minimum(#sorted)):eq(array)
end

--- Writes where `take_along` would read.
---@param array perigee.Array
---@param indices perigee.Array|table
---@param values any They broadcast to the shape of that result.
---@param dim integer
---@return perigee.Array array
function positions.put_along_(array, indices, values, dim)
  common.check("put_along_", array, 1)
  local d, rank, key = args.dimension("put_along_", dim, array._rank), array._rank, {}
  local own = common.array(indices, array, "int64")
  if own._rank ~= rank or own.dtype == "bool" then
    errors.raise("put_along_: the indices must be integers in %d dimensions, as the array has, got %s of shape %s",
      rank,
      own.dtype, handle.show_shape(own))
  end
  for i = 1, rank do key[i] = i == d and own or common.along(common.range(array:size(i), array), i, rank) end
  array[key] = values
  return array
end

--- The index along each dimension, for row-major positions in a shape. A number gives numbers.
---@param given perigee.Array|integer
---@param shape integer[]
---@return any ...
function positions.unravel_index(given, shape)
  local extents, indices, is_array = gpu.broadcast_shapes(shape or false), {}, handle.is(given)
  local count = common.count(extents)
  local rest = is_array and given or args.integer("unravel_index", "a position", given) --[[@as any]]
  if #extents == 0 or count == 0 or count > 2 ^ 53 then
    errors.raise("unravel_index: expected a shape of 1 to 2^53 elements, got {%s}", table.concat(extents, ", "))
  elseif is_array and not gpu.isdtype(rest, "integral") then
    errors.raise("unravel_index: the positions must be integers, got %s", handle.dtype(rest).name)
  elseif not is_array and (rest == 0 or math.abs(rest) > count) then
    errors.raise("unravel_index: position %d is out of range for %d elements, counted from 1", rest, count)
  end
  rest = is_array and gpu.where(rest:lt(0), rest:astype("int64") + count, rest:astype("int64") - 1)
    or rest < 0 and rest + count or rest - 1
  for d = #extents, 2, -1 do
    table.insert(indices, 1, rest % extents[d] + 1)
    rest = is_array and rest:floor_divide(extents[d]) or math.floor(rest / extents[d])
  end
  if not is_array then return rest + 1, unpack(indices) end
  -- A bad position has a bad first index, which a gather reports.
  local first = gpu.maximum(rest + 1, 0)
  return first * common.check_indices(first, extents[1]), unpack(indices)
end

return positions
