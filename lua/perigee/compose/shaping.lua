-- Functions that rearrange, cut up or repeat an array.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local shaping = {}

--- A view in which some dimensions have other places. The rest keep their order.
---@param array perigee.Array
---@param source integer|integer[]
---@param destination integer|integer[]
---@return perigee.Array
function shaping.moveaxis(array, source, destination)
  common.check("moveaxis", array)
  local from, is_moved = common.dimensions("moveaxis", source or false, array._rank)
  local to, order, d = common.dimensions("moveaxis", destination or false, array._rank), {}, 1
  if #from ~= #to then errors.raise("moveaxis: %d dimensions cannot go to %d places", #from, #to) end
  local source_of = {}
  for i, place in ipairs(to) do source_of[place] = from[i] end
  for place = 1, array._rank do
    while is_moved[d] do d = d + 1 end
    order[place] = source_of[place] or d
    d = source_of[place] and d or d + 1
  end
  return array:permute(order)
end

---@param array perigee.Array
---@return perigee.Array
function shaping.matrix_transpose(array)
  common.check("matrix_transpose", array, 2)
  return array:transpose(-1, -2)
end

--- The shape that arrays of these shapes broadcast to.
---@param ... integer[]
---@return integer[]
function shaping.broadcast_shapes(...)
  local shapes, rank, result = { ... }, 0, {}
  for i = 1, select("#", ...) do rank = math.max(rank, args.length("broadcast_shapes", "a shape", shapes[i])) end
  for d = 1, rank do
    result[d] = 1
    for _, shape in ipairs(shapes) do
      local extent = d + #shape > rank and args.integer("broadcast_shapes", "an extent", shape[d + #shape - rank]) or 1
      if extent < 0 then errors.raise("broadcast_shapes: an extent is negative: %d", extent) end
      if extent ~= 1 and result[d] ~= 1 and extent ~= result[d] then
        errors.raise("broadcast_shapes: the extents %d and %d do not broadcast, in dimension %d", result[d], extent, d)
      end
      result[d] = extent == 1 and result[d] or extent
    end
  end
  return result
end

---@param ... perigee.Array
---@return perigee.Array ...
function shaping.broadcast_arrays(...)
  local arrays, shapes = { ... }, {}
  for i = 1, select("#", ...) do
    common.check("broadcast_arrays", arrays[i])
    shapes[i] = arrays[i].shape
  end
  local shape = shaping.broadcast_shapes(unpack(shapes))
  for i, array in ipairs(arrays) do arrays[i] = array:expand(shape) end
  return unpack(arrays)
end

local GRID_OPTIONS = { indexing = "string" }

--- For each vector, a view of it along its own dimension of their grid. The last argument may be options.
---@param ... perigee.Array|{ indexing: ("xy"|"ij")? }
---@return perigee.Array ...
function shaping.meshgrid(...)
  local vectors, count = { ... }, select("#", ...)
  local has_options = type(vectors[count]) == "table"
  local indexing = options.check("meshgrid", has_options and vectors[count] or nil, GRID_OPTIONS).indexing or "xy"
  if indexing ~= "xy" and indexing ~= "ij" then
    errors.raise("meshgrid: option 'indexing' is \"xy\" or \"ij\", got \"%s\"", indexing)
  end
  local rank, lines = has_options and count - 1 or count, {}
  for i = 1, rank do
    local vector = vectors[i] --[[@as perigee.Array]]
    common.check("meshgrid", vector)
    if vector._rank ~= 1 then
      errors.raise("meshgrid: expected vectors, got the shape %s", handle.show_shape(vector))
    end
    lines[i] = common.along(vector, indexing == "xy" and rank > 1 and i <= 2 and 3 - i or i, rank)
  end
  return shaping.broadcast_arrays(unpack(lines))
end

--- A list of views: so many equal parts, or those between cuts, each of which comes after that element.
---@param array perigee.Array
---@param cuts integer|integer[]
---@param dim integer? The first if left out.
---@return perigee.Array[]
function shaping.split(array, cuts, dim)
  common.check("split", array, 1)
  local d, parts, before = common.dimension("split", dim, 1, array._rank), {}, 0
  local extent, is_list = array:size(d), type(cuts) == "table"
  local count = is_list and args.length("split", "the cuts", cuts) + 1 or args.integer("split", "the count", cuts)
  if not is_list and (count < 1 or extent % count ~= 0 or count > math.max(extent, 1)) then
    errors.raise("split: %d elements do not make %d equal parts; give a list of cuts", extent, count)
  end
  for i = 1, count do
    local last = i == count and extent or is_list and args.integer("split", "a cut", cuts[i]) or i * extent / count
    last = last < 0 and last + extent or last
    if last < before or last > extent then
      errors.raise("split: the cuts must ascend from 0 to %d, but number %d is at %d", extent, i, last)
    end
    parts[i], before = common.narrow(array, d, before + 1, last), last
  end
  return parts
end

--- A list of views, with one for each index of a dimension, which they lack.
---@param array perigee.Array
---@param dim integer? The first if left out.
---@return perigee.Array[]
function shaping.unstack(array, dim)
  common.check("unstack", array, 1)
  local d, parts = common.dimension("unstack", dim, 1, array._rank), {}
  for i = 1, array:size(d) do parts[i] = common.narrow(array, d, i, i):squeeze(d) end
  return parts
end

--- Each slice along a dimension so many times, or each as often as its own count. Without one, the array is flat.
---@param array perigee.Array
---@param counts integer|integer[]|perigee.Array
---@param dim integer?
---@return perigee.Array
function shaping.repeat_each(array, counts, dim)
  common.check("repeat_each", array)
  if type(dim) == "nil" then array = common.reshape(array, { array:numel() }) end
  local d = common.dimension("repeat_each", dim, 1, array._rank)
  local extent = array:size(d)
  if type(counts) ~= "table" and not handle.is(counts) then
    local count = args.integer("repeat_each", "the count", counts)
    if count < 0 then errors.raise("repeat_each: the count is negative: %d", count) end
    local shape, slices = array.shape, 1
    for i = 1, d do slices = slices * shape[i] end
    local inner = slices > 0 and array:numel() / slices or 0
    shape[d] = extent * count
    local repeated = common.reshape(array, { slices, 1, inner }):expand({ slices, count, inner })
    return repeated:astype(array.dtype):reshape(shape)
  end
  local own = common.array(counts, array, "int64")
  if common.is_inexact(own) or not handle.has_shape(own, { extent }) then
    errors.raise("repeat_each: expected %d integers as counts, got %s of shape %s", extent, own.dtype,
      handle.show_shape(own))
  end
  own = own:astype("int64")
  if own:lt(0):any() then errors.raise("repeat_each: a count is negative: %s", own:min()) end
  return array:take(own:cumsum():searchsorted(common.range(own:sum(), array)), d)
end

return shaping
