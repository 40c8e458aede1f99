-- The kernels that reduce arrays for plots. The translator reads this file as it does users' code.

local gpu = require("perigee")

local kernels = {}

local floor, ceil, min, max, abs, huge = math.floor, math.ceil, math.min, math.max, math.abs, math.huge
local index = gpu.thread.index

--- The consecutive points that one thread of mark_extremes looks at.
local CHUNK = 256
kernels.CHUNK = CHUNK

--- How an axis maps values to cells. A kernel reads it.
---@class perigee.Scale
---@field is_log boolean
---@field start number
---@field density number
---@field count integer

--- The position in cells, from 0 at the low end. It is NaN or infinite for a value that the axis cannot show.
---@param scale perigee.Scale
---@param value number
---@return number
local function locate(scale, value)
  if scale.is_log then value = math.log(value) end
  return (value - scale.start) * scale.density
end

--- Marks the first, last, lowest and highest point of each run in one column. The points left of the picture count as
--- one column, as do those right of it, and those whose x cannot be shown.
kernels.mark_extremes = gpu.kernel(function(keep, x, y, across, up)
  local first = (index() - 1) * CHUNK + 1
  local last = min(first + CHUNK - 1, #x)
  local run, lowest, highest, low, high = -3, first, first, huge, -huge
  for i = first, last do
    local at = locate(across, x[i])
    local column = abs(at) < huge and floor(max(-1, min(at, across.count))) or -2
    if column ~= run then
      keep[max(i - 1, first)], keep[i], keep[lowest], keep[highest] = true, true, true, true
      run, low, high = column, huge, -huge
    end
    local height = y[i]
    if abs(height) < huge and (height > 0 or not up.is_log) then
      if height < low then lowest, low = i, height end
      if height > high then highest, high = i, height end
    end
  end
  keep[last], keep[lowest], keep[highest] = true, true, true
end, { name = "plot_extremes" })

--- Marks the cell of each point. With `joined` it also marks those on the way to the next point, as far as the segment
--- lies inside the picture, which is found by Liang and Barsky's clipping. Threads that meet write the same value.
kernels.mark_cells = gpu.kernel(function(cells, x, y, across, up, joined)
  local i = index()
  local u, v = locate(across, x[i]), locate(up, y[i])
  if not (abs(u) < huge and abs(v) < huge) then return end
  local following = joined and min(i + 1, #x) or i
  local du, dv = locate(across, x[following]) - u, locate(up, y[following]) - v
  if not (abs(du) < huge and abs(dv) < huge) then du, dv = 0, 0 end
  local from, to = 0, 1
  if du ~= 0 then
    local enter, leave = -u / du, (across.count - u) / du
    from, to = max(from, min(enter, leave)), min(to, max(enter, leave))
  end
  if dv ~= 0 then
    local enter, leave = -v / dv, (up.count - v) / dv
    from, to = max(from, min(enter, leave)), min(to, max(enter, leave))
  end
  if from > to then return end
  local steps = ceil(min((to - from) * max(abs(du), abs(dv)), across.count + up.count))
  for step = 0, steps do
    local share = from + (to - from) * step / max(steps, 1)
    local column, row = u + du * share, v + dv * share
    if column > -0.5 and column < across.count + 0.5 and row > -0.5 and row < up.count + 0.5 then
      cells[max(1, min(floor(column) + 1, across.count))][max(1, min(floor(row) + 1, up.count))] = true
    end
  end
end, { name = "plot_cells" })

--- Each cell gets the mean of a block of elements, which are first limited to the range. It leaves out NaN.
kernels.average = gpu.kernel(function(cells, array, rows, columns, low, high, is_log)
  local i, j, channel = index()
  local sum, count = 0, 0
  for row = (i - 1) * rows + 1, min(i * rows, array:size(1)) do
    for column = (j - 1) * columns + 1, min(j * columns, array:size(2)) do
      local value = array[row][column][channel]
      if value > 0 or value <= 0 and not is_log then
        value = max(low, min(value, high))
        sum, count = sum + (is_log and math.log(value) or value), count + 1
      end
    end
  end
  cells[i][j][channel] = sum / count
end, { name = "plot_average", float = "float64" })

return kernels
