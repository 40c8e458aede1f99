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
    errors.raise("put_along_: the indices must be integers in %d dimensions, as the array has, got %s of shape %s", rank,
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
  local extents, indices = gpu.broadcast_shapes(shape or false), {}
  local count, rest = common.count(extents), given
  if handle.is(given) then
    -- The gather checks the positions, and stores no array of that size.
    rest = common.range(count, given --[[@as perigee.Array]]):take(given) - 1
  else
    local position = args.integer("unravel_index", "a position", given)
    rest = position < 0 and position + count or position - 1
    if rest < 0 or rest >= count then
      errors.raise("unravel_index: position %d is out of range for %d elements, counted from 1", position, count)
    end
  end
  for d = #extents, 1, -1 do
    local extent = math.max(extents[d], 1)
    table.insert(indices, 1, rest % extent + 1)
    rest = type(rest) == "number" and math.floor(rest / extent) or rest:floor_divide(extent)
  end
  return unpack(indices)
end

return positions
