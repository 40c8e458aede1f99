-- Selection by the index arrays of a list. Several are coordinates: they broadcast, and become one array of
-- positions in a dimension that stands for all of theirs.

local common = require("perigee.compose.common")
local gather = require("perigee.ops.gather")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local scope = require("perigee.scope")

local coordinates = {}

--- The row-major positions. A bad coordinate is reported by its own gather, and gives the position 0, which is skipped.
---@param array perigee.Array
---@param keys perigee.Array[]
---@param dims integer[]
---@return perigee.Array
local function positions_of(array, keys, dims)
  local positions, is_valid
  for i, key in ipairs(keys) do
    handle.check("index", key)
    local extent = handle.extent(array, dims[i])
    if key.dtype == "bool" then key = gather.indices_of(array, key, dims[i]) end
    local is_inside, own = common.check_indices(key, extent), key:astype("int64")
    own = gpu.where(own:lt(0), own + (extent + 1), own)
    positions = positions and (positions - 1) * extent + own or own
    is_valid = is_valid and is_valid:logical_and(is_inside) or is_inside
  end
  return gpu.where(is_valid, positions, 0)
end

--- The array with those dimensions next to the first of them, and its shape once they are one.
---@param array perigee.Array
---@param dims integer[]
---@return perigee.Array
---@return integer[]
local function side_by_side(array, dims)
  local order, shape, is_chosen, count = {}, {}, {}, 1
  for _, d in ipairs(dims) do is_chosen[d], count = true, count * handle.extent(array, d) end
  for d = 1, array._rank do
    for _, own in ipairs(d == dims[1] and dims or is_chosen[d] and {} or { d }) do order[#order + 1] = own end
    shape[#shape + 1] = d == dims[1] and count or not is_chosen[d] and handle.extent(array, d) or nil
  end
  return array:permute(order), shape
end

--- Whether the strides let a view join `count` dimensions from `first` on.
---@param array perigee.Array
---@param first integer
---@param count integer
---@return boolean
local function can_join(array, first, count)
  local strides, reach = array.strides, nil
  for d = first + count - 1, first, -1 do
    local extent = handle.extent(array, d)
    if extent > 1 and reach and strides[d] ~= reach then return false end
    reach = extent > 1 and strides[d] * extent or reach
  end
  return true
end

---@param array perigee.Array
---@param keys perigee.Array[]
---@param dims integer[]
---@return perigee.Array
function coordinates.get(array, keys, dims)
  if #keys == 1 then return gather.get(array, keys[1], dims[1]) end
  return scope.run_as("index", function()
    local moved, shape = side_by_side(array, dims)
    if not can_join(moved, dims[1], #dims) then moved = moved:clone() end
    return gather.get(moved:reshape(shape), positions_of(array, keys, dims), dims[1])
  end)
end

---@param array perigee.Array
---@param value any
---@param keys perigee.Array[]
---@param dims integer[]
function coordinates.set(array, value, keys, dims)
  if #keys == 1 then return gather.set(array, value, keys[1], dims[1]) end
  scope.run_as("assignment", function()
    local moved, shape = side_by_side(array, dims)
    local target = can_join(moved, dims[1], #dims) and moved or moved:clone()
    gather.set(target:reshape(shape), value, positions_of(array, keys, dims), dims[1])
    if not rawequal(target, moved) then moved:copy_from(target) end
  end)
end

return coordinates
