-- Reduces a series on its device to what a picture of a given size can show.
--
-- A line keeps the first, last, lowest and highest point of each run of points in one column of pixels, which is the M4
-- aggregation. What that does not shrink, such as a cloud of points or an orbit, is rasterised.

local gpu = require("perigee")
local kernels = require("perigee.plot.kernels")
local series = require("perigee.plot.series")

local reduce = {}

local ceil, min, max, huge = math.ceil, math.min, math.max, math.huge

--- A series with no more points than this is drawn as it is, and needs no kernel.
local FEW_POINTS = 10000
--- A line may keep this many points for each column, before it is rasterised.
local POINTS_PER_COLUMN = 16

--- The points to draw. A NaN breaks a line.
---@class perigee.Points
---@field x number[]
---@field y number[]

---@param axis perigee.Axis
---@param count integer
---@return perigee.Scale
local function scale_of(axis, count)
  local start = axis:forward(axis.low)
  return { is_log = axis.is_log, start = start, density = count / (axis:forward(axis.high) - start), count = count }
end

---@param array perigee.Array
---@return number[]
local function to_list(array)
  local list = array:totable()
  for i, value in ipairs(list) do list[i] = value == true and 1 or value and tonumber(value) or 0 end
  return list
end

--- A small series is read once, and kept.
---@type table<perigee.Series, perigee.Points>
local on_host = setmetatable({}, { __mode = "k" })

--- All the points, if they are few.
---@param of perigee.Series
---@return perigee.Points?
local function few_points(of)
  if #of.y > FEW_POINTS or on_host[of] then return on_host[of] end
  local x = of.x and to_list(of.x) or {}
  for i = #x + 1, #of.y do x[i] = i end
  on_host[of] = { x = x, y = to_list(of.y) }
  return on_host[of]
end

--- Widens `box` to hold the points that lie inside `limits`. Both are { least x, most x, least y, most y }.
---@param of perigee.Series
---@param limits number[]
---@param box number[]
function reduce.widen(of, limits, box)
  local function include(left, right, bottom, top)
    box[1], box[2], box[3], box[4] = min(box[1], left), max(box[2], right), min(box[3], bottom), max(box[4], top)
  end
  local points = few_points(of)
  if points then
    for i, x in ipairs(points.x) do
      local y = points.y[i]
      if x >= limits[1] and x <= limits[2] and y >= limits[3] and y <= limits[4] then include(x, x, y, y) end
    end
    return
  end
  series.each_slab(of, false, function(x, y)
    local inside = x:ge(limits[1]):logical_and(x:le(limits[2])):logical_and(y:ge(limits[3]))
      :logical_and(y:le(limits[4])):eval()
    include(inside:where(x, huge):min(), inside:where(x, -huge):max(), inside:where(y, huge):min(),
      inside:where(y, -huge):max())
  end)
end

--- The centres of the cells that the series touches. For a line, each run of them in a column becomes a stroke.
---@param of perigee.Series
---@param axes perigee.Axis[]
---@param counts integer[]
---@return perigee.Points
local function rasterise(of, axes, counts)
  local across, up, joined = scale_of(axes[1], counts[1]), scale_of(axes[2], counts[2]), of.style == "lines"
  local cells = gpu.zeros(counts, { dtype = "bool", device = of.y.device })
  series.each_slab(of, true, function(x, y)
    kernels.mark_cells:launch({ over = #x }, cells, x, y, across, up, joined)
  end)
  local xs, ys = {}, {}
  for i, column in ipairs(cells:totable()) do
    local x = axes[1]:at((i - 0.5) / counts[1])
    local function emit(row) xs[#xs + 1], ys[#ys + 1] = x, axes[2]:at(row / counts[2]) end
    for j, is_marked in ipairs(column) do
      if is_marked and not joined then emit(j - 0.5) end
      if is_marked and joined and not column[j - 1] then emit(j - 0.75) end
      if is_marked and joined and not column[j + 1] then
        emit(j - 0.25)
        emit(0 / 0)
      end
    end
  end
  return { x = xs, y = ys }
end

--- The points of a line that decide how it looks, or nil if they are too many.
---@param of perigee.Series
---@param axes perigee.Axis[]
---@param columns integer
---@return perigee.Points?
local function extremes(of, axes, columns)
  local across, up = scale_of(axes[1], columns), scale_of(axes[2], 1)
  local function shrink(x, y)
    repeat
      local before, keep = #x, gpu.zeros(#x, { dtype = "bool", device = x.device })
      kernels.mark_extremes:launch({ over = ceil(#x / kernels.CHUNK) }, keep, x, y, across, up)
      x, y = x[keep], y[keep]
    until #x > before / 2
    return x, y
  end
  local points, room = { x = {}, y = {} }, max(FEW_POINTS, POINTS_PER_COLUMN * columns)
  series.each_slab(of, false, function(x, y)
    if room < 0 then return end
    x, y = shrink(x, y)
    room = room - #x + 8 -- A slab's two ends split a column's run.
    for name, values in pairs(room >= 0 and { x = x, y = y } or {}) do
      for _, value in ipairs(values:totable()) do table.insert(points[name], value) end
    end
  end)
  return room >= 0 and points or nil
end

--- The points that stand for the series in a picture.
---@param of perigee.Series
---@param axes perigee.Axis[] Those of x and y, with their ranges set.
---@param counts integer[] The cells along each.
---@return perigee.Points
function reduce.points(of, axes, counts)
  return few_points(of) or of.style == "lines" and extremes(of, axes, counts[1]) or rasterise(of, axes, counts)
end

return reduce
