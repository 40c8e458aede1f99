-- Chooses the bins that a plot's histograms share, and counts each on its device.

local axis = require("perigee.plot.axis")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local reduce = require("perigee.plot.reduce")
local series = require("perigee.plot.series")

local histogram = {}

local MAX_BINS, FEWEST_USUAL_BINS, MOST_USUAL_BINS = 10000, 10, 60

---@param bins any[]
---@param across perigee.Axis
---@return number[]
local function listed_edges(bins, across)
  if #bins < 2 or #bins > MAX_BINS + 1 then
    errors.raise("plot: option 'bins' takes 2 to %d edges, got %d", MAX_BINS + 1, #bins)
  end
  for i = 1, #bins do
    local edge = bins[i]
    local can_show = type(edge) == "number" and edge >= across.least and edge <= across.most
    if not can_show or i > 1 and edge <= bins[i - 1] then
      errors.raise("plot: the edges in 'bins' must be rising numbers that the x axis can show, but edge %d is %s", i,
        errors.describe(edge))
    end
  end
  return bins
end

--- Even bins over the x axis's range, or else over the values. By default their number follows Rice's rule, and each
--- holds equally many whole numbers if the arrays have only those.
---@param list perigee.Series[] The histograms.
---@param bins any
---@param across perigee.Axis
---@param room integer? The most bins that there are by default.
---@return number[]
function histogram.edges(list, bins, across, room)
  room = room or MOST_USUAL_BINS
  if handle.is(bins) and bins._rank == 1 and #bins <= MAX_BINS + 1 then bins = bins:totable() end
  if type(bins) == "table" then return listed_edges(bins, across) end
  if type(bins) ~= "nil" and not (type(bins) == "number" and bins % 1 == 0 and bins >= 1 and bins <= MAX_BINS) then
    errors.raise("plot: option 'bins' takes a count from 1 to %d, or edges, got %s", MAX_BINS, errors.describe(bins))
  end
  local box, most, is_whole = { math.huge, -math.huge, math.huge, -math.huge }, 0, not across.is_log and not bins
  for _, of in ipairs(list) do
    reduce.widen(of, { 1, #of.y, across.least, across.most }, box)
    most, is_whole = math.max(most, #of.y), is_whole and handle.dtype(of.y).kind ~= "float"
  end
  if box[3] > box[4] then errors.raise("plot: there is nothing to draw, as no value is %s", across:condition()) end
  local span = axis.new("plot", "xrange", across.given, across.is_log)
  span:fit(box[3], box[4], 0)
  local edges = {}
  if is_whole and math.max(-span.low, span.high) < 2 ^ 52 then
    local first, last = math.ceil(across.given[1] or box[3]), math.floor(across.given[2] or box[4])
    local width = math.ceil(math.max(1, last - first + 1) / room)
    for edge = first - 0.5, math.max(first, last) + width, width do edges[#edges + 1] = edge end
    return edges
  end
  bins = bins or math.max(FEWEST_USUAL_BINS, math.min(math.ceil(2 * most ^ (1 / 3)), room))
  edges[1] = span.low
  for i = 1, bins - 1 do
    -- Where the bins are as narrow as the spacing of doubles, rounding would repeat an edge or let it fall.
    local edge = span:at(i / bins)
    edges[#edges + 1] = edge > edges[#edges] and edge < span.high and edge or nil
  end
  edges[#edges + 1] = span.high
  return edges
end

--- Floats are compared in their own dtype, so that a float32 0.3 is not beyond an edge at 0.3.
---@param of perigee.Series
---@param edges number[]
---@return number[]
function histogram.count(of, edges)
  local counts, dtype = {}, handle.dtype(of.y).kind == "float" and of.y.dtype or "float64"
  for i = 1, #edges - 1 do counts[i] = 0 end
  series.each_slab(of, false, function(_, values)
    for i, count in ipairs(values:astype(dtype):histogram({ bins = edges }):totable()) do
      counts[i] = counts[i] + count
    end
  end)
  return counts
end

return histogram
