-- Joins small arrays into buckets, since each message costs a latency whatever its size.

local C = require("perigee.clib")
local alloc = require("perigee.array.alloc")
local copy = require("perigee.array.copy")
local handle = require("perigee.array.handle")
local status = require("perigee.status")

local buckets = {}

--- This bounds the memory that a bucket takes. An array of over half of it gains too little to be worth two copies.
local MAX_BYTES = 2 ^ 25
--- Narrower elements are widened for the transfer.
local MIN_ELEMENT_BYTES = 4

--- The leaves, with each number as an array.
---@param leaves (perigee.Array|number)[]
---@return perigee.Array[]
function buckets.as_arrays(leaves)
  local arrays = {}
  for place, leaf in ipairs(leaves) do
    arrays[place] = type(leaf) == "number" and copy.array(leaf, { dtype = "float64" }) or leaf
  end
  return arrays
end

--- The places of each bucket's arrays, by next-fit for each dtype and device. Ranks with like arrays get the same plan.
---@param arrays perigee.Array[]
---@param skipped table<integer, any> The places to leave out.
---@return integer[][]
function buckets.plan(arrays, skipped)
  local plan, open, filled = {}, {}, {}
  for place, array in ipairs(arrays) do
    if not skipped[place] then
      local dtype = handle.dtype(array)
      local sort, bytes = dtype.name .. array.device, handle.count(array) * math.max(dtype.size, MIN_ELEMENT_BYTES)
      if bytes > MAX_BYTES / 2 then
        plan[#plan + 1] = { place }
      elseif open[sort] and filled[sort] + bytes <= MAX_BYTES then
        table.insert(open[sort], place)
        filled[sort] = filled[sort] + bytes
      else
        open[sort], filled[sort] = { place }, bytes
        plan[#plan + 1] = open[sort]
      end
    end
  end
  return plan
end

--- A vector with a copy of the arrays at these places, and a view of each one's part of it in that array's shape.
---@param where string
---@param arrays perigee.Array[]
---@param places integer[]
---@return perigee.Array joined
---@return perigee.Array[] parts
function buckets.join(where, arrays, places)
  local total, used, parts = 0, 0, {}
  for _, place in ipairs(places) do total = total + handle.count(arrays[place]) end
  local joined = alloc.like(where, { total }, arrays[places[1]])
  for i, place in ipairs(places) do
    local array, count = arrays[place], handle.count(arrays[place])
    parts[i], used = joined[{ { used + 1, used + count } }]:reshape(handle.shape(array)), used + count
    status.call(where, C.peri_array_copy, parts[i], array)
  end
  return joined, parts
end

return buckets
