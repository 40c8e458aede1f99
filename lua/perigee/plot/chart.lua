-- Lays out a chart of lines, points and histograms, and writes its gnuplot commands.

local axis = require("perigee.plot.axis")
local errors = require("perigee.errors")
local figure = require("perigee.plot.figure")
local histogram = require("perigee.plot.histogram")
local options = require("perigee.options")
local polyline = require("perigee.plot.polyline")
local reduce = require("perigee.plot.reduce")
local series = require("perigee.plot.series")

---@class perigee.PlotOptions: perigee.FigureOptions
---@field style perigee.Style? For the series that name none. By default "lines".
---@field labels string[]? The series' names in the legend.
---@field xrange (number?)[]? The values at the ends of the axis. Either may be nil.
---@field yrange (number?)[]?
---@field logx boolean?
---@field logy boolean?
---@field bins (integer|number[]|perigee.Array)? For histograms: how many bins, or their edges.

local OPTIONS = figure.options({
  style = "string", labels = "table", xrange = "table", yrange = "table", logx = "boolean", logy = "boolean",
  bins = true,
})

local COLORS = { "#2269b5", "#e0701a", "#2c9a5b", "#c8354a", "#8459b8", "#1aa3b0", "#a8891c", "#666666" }
--- Each time that the colours come round again, the next dash and shape of marker tell the series apart.
local SHAPES = { 7, 5, 9, 13, 11 }
local MARKS = { "o", "x", "+", "@", "%", "=", "#", "*" }
--- Without a margin, a spike at the first point would be hidden by the axis.
local MARGIN = 0.04

---@param list perigee.Series[]
---@param counts table<perigee.Series, number[]>
---@param edges number[]?
---@param axes perigee.Axis[]
local function fit_axes(list, counts, edges, axes)
  local across, up = axes[1], axes[2]
  local box = { math.huge, -math.huge, math.huge, -math.huge }
  ---@param limits number[]
  local function widen(limits)
    for _, of in ipairs(list) do
      if not counts[of] then reduce.widen(of, limits, box) end
      for i, count in ipairs(counts[of] or {}) do
        ---@cast edges -nil
        box[1], box[2] = math.min(box[1], edges[i]), math.max(box[2], edges[i + 1])
        if count >= up.least then
          box[3], box[4] = math.min(box[3], up.is_log and count / 2 or 0), math.max(box[4], count, 1)
        end
      end
    end
  end
  widen({ across.low, across.high, up.least, up.most })
  if box[3] > box[4] then widen({ across.least, across.most, up.least, up.most }) end
  if box[3] > box[4] then
    errors.raise("plot: there is nothing to draw, as no point has a %s x and a %s y", across:condition(),
      up:condition())
  end
  if edges and box[3] == 0 and (up.given[2] or 1) > 0 then up.given[1] = up.given[1] or 0 end
  across:fit(box[1], box[2], MARGIN / 2)
  up:fit(box[3], box[4], MARGIN)
end

--- One element of gnuplot's `plot` command.
---@class perigee.Layer
---@field rows string[]
---@field style string

---@param on perigee.Figure
---@param of perigee.Series
---@param axes perigee.Axis[]
---@param index integer
---@return perigee.Layer named
---@return perigee.Layer? lone
local function point_layers(on, of, axes, index)
  -- A cell is a pixel or less for a line, and half a small marker for points.
  local cell = on.is_text and 0.5 or of.style == "points" and 2 or 1
  local counts = { math.ceil(on.width / cell), math.ceil(on.height / cell) }
  local rows, lone = polyline.rows(reduce.points(of, axes, counts), axes)
  local round = of.color and 1 or math.floor((index - 1) / #COLORS) % #SHAPES + 1
  ---@param size number
  ---@return string
  local function marks(size)
    if on.is_text then return ("points pointtype '%s'"):format(MARKS[(index - 1) % #MARKS + 1]) end
    return ("points pointtype %d pointsize %g"):format(SHAPES[round], size)
  end
  if of.style == "points" then
    return { rows = rows, style = marks(#of.y > 5000 and 0.3 or #of.y > 300 and 0.5 or 0.9) }
  end
  local style = ("lines linetype %d dashtype %d linewidth %g"):format(index, round, #of.y > 2000 and 1.2 or 2)
  return { rows = rows, style = style }, lone[1] and { rows = lone, style = marks(0.6) }
end

--- A terminal cannot fill a box, so there the bars are an outline.
---@param on perigee.Figure
---@param counts number[]
---@param edges number[]
---@param up perigee.Axis
---@param index integer
---@return perigee.Layer
local function bar_layer(on, counts, edges, up, index)
  local rows, base = {}, up.is_log and up.low or 0
  for i, count in ipairs(counts) do
    local left, right, top = edges[i], edges[i + 1], math.max(count, base)
    if on.is_text then
      rows[i] = ("%.17g %.17g\n%.17g %.17g"):format(left, top, right, top)
    elseif top > base then
      rows[#rows + 1] = ("%.17g %.17g %.17g %.17g %.17g %.17g"):format(left, top, left, right, base, top)
    end
  end
  if not on.is_text then return { rows = rows, style = "boxxyerror" } end
  table.insert(rows, 1, ("%.17g %.17g"):format(edges[1], base))
  rows[#rows + 1] = ("%.17g %.17g"):format(edges[#edges], base)
  return { rows = rows, style = ("lines linetype %d"):format(index) }
end

---@param on perigee.Figure
---@param layers perigee.Layer[]
local function write_plot(on, layers)
  on:add("set border 3")
  on:add("set clip two") -- A segment is drawn even if both its ends are outside the picture.
  on:add("set key below center samplen 2 %s", on.is_text and "width 2" or "Left reverse width 1 height 1")
  if not on.is_text then
    on:add("set grid back linetype 1 linewidth 1 linecolor rgb '#e6e6e6'")
    on:add("set style fill transparent solid 0.55 border")
  end
  local elements = {}
  for i, layer in ipairs(layers) do elements[i] = (layer.rows[1] and "'-'" or "keyentry") .. " with " .. layer.style end
  on:add("plot %s, NaN notitle", table.concat(elements, ", "))
  for _, layer in ipairs(layers) do
    if layer.rows[1] then on:add_data(table.concat(layer.rows, "\n") .. "\ne\n") end
  end
end

---@param x any
---@param y any
---@param given any
return function(x, y, given)
  local has_x = series.is_values(y) or type(given) ~= "nil"
  if not has_x then y, given = nil, y end
  local chosen = options.check("plot", given, OPTIONS)
  local on = figure.new("plot", chosen)
  local across = axis.new("plot", "xrange", chosen.xrange, chosen.logx)
  local up = axis.new("plot", "yrange", chosen.yrange, chosen.logy)
  local list, binned, counts, edges = series.read(x, y, has_x, chosen), {}, {}, nil
  for _, of in ipairs(list) do binned[#binned + 1] = of.style == "histogram" and of or nil end
  if binned[1] then
    edges = histogram.edges(binned, chosen.bins, across, on.is_text and math.floor(on.width / 4) or nil)
    for _, of in ipairs(binned) do counts[of] = histogram.count(of, edges) end
  elseif type(chosen.bins) ~= "nil" then
    errors.raise("plot: option 'bins' is for histograms; add style = \"histogram\"")
  end
  fit_axes(list, counts, edges, { across, up })

  local layers = {}
  for i, of in ipairs(list) do
    local named, lone
    if edges and counts[of] then
      named = bar_layer(on, counts[of], edges, up, i)
    else
      named, lone = point_layers(on, of, { across, up }, i)
    end
    local color = on.has_colors and (" linecolor rgb '%s'"):format(of.color or COLORS[(i - 1) % #COLORS + 1]) or ""
    named.style = named.style .. color .. (of.label and " title " .. on:quote("a label", of.label) or " notitle")
    layers[#layers + 1] = named
    layers[#layers + 1] = lone and { rows = lone.rows, style = lone.style .. color .. " notitle" }
  end
  across:write(on, "x")
  up:write(on, "y", #binned == #list)
  write_plot(on, layers)
  on:draw()
end
