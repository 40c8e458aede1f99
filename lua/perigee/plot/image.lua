-- Draws a matrix or a picture: it is averaged down on its device, coloured on the host, and framed by gnuplot.

local ffi = require("ffi")
local C = require("perigee.clib")
local axis = require("perigee.plot.axis")
local colormaps = require("perigee.io.colormaps")
local errors = require("perigee.errors")
local figure = require("perigee.plot.figure")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local kernels = require("perigee.plot.kernels")
local options = require("perigee.options")

---@class perigee.ImshowOptions: perigee.FigureOptions
---@field colormap ("sequential"|"diverging"|"gray"|perigee.Array)?
---@field range (number?)[]? The values at the two ends of the scale.
---@field log boolean? Whether the colours' scale is logarithmic.
---@field label string? For the colour bar.
---@field extent number[]? The coordinates of the left, right, bottom and top edges.

local OPTIONS =
  figure.options({ colormap = true, range = "table", log = "boolean", label = "string", extent = "table" })

local floor, ceil, min, max, huge, number = math.floor, math.ceil, math.min, math.max, math.huge, figure.number

local LEVELS = 256
--- The share of a figure's width and height that the picture can count on.
local ROOM = 0.7
--- A picture that is longer than this many times its breadth fills the frame, and its elements are not square.
local MAX_ASPECT = 6
--- The share of the width that gnuplot gives the colour bar and the gap before it, and the width of a digit.
local BAR_SHARE, CHARACTER_PIXELS = 0.07, 9
--- A terminal without colours shows these, from the low end of the scale to the high.
local SHADES = ".:-=+*#%@"
local FULL_SCALE = { uint8 = 255, uint16 = 65535, bool = 1 }
--- The dtypes of which a kernel cannot read every element as a number.
local AS_NUMBERS = { bool = "uint8", int64 = "float64", uint64 = "float64" }

--- The array with a dimension for its channels.
---@param array any
---@return perigee.Array
local function with_channels(array)
  handle.check("imshow", array)
  local kind, channels = handle.dtype(array), array._rank == 3 and array:size(3) or array._rank == 2 and 1 or 0
  if kind.kind == "complex" or kind.kind == "struct" then
    errors.raise("imshow: expected real numbers, got %s; show %s", kind.name,
      kind.kind == "complex" and "a:abs(), a:real() or a:imag()" or "one of its fields")
  elseif channels < 1 or channels > 4 or array:numel() == 0 then
    errors.raise("imshow: expected shape {height, width}, or {height, width, channels} with 1 to 4 channels, got %s",
      handle.show_shape(array))
  end
  array = AS_NUMBERS[kind.name] and array:astype(AS_NUMBERS[kind.name]) or array
  return array._rank == 2 and array:unsqueeze(3) or array
end

--- The least and greatest values that the scale can show.
---@param array perigee.Array
---@param scale perigee.Axis
---@return number low
---@return number high
local function limits_of(array, scale)
  local values = array:astype("float64")
  local is_valid = values:ge(scale.least):logical_and(values:le(scale.most))
  return is_valid:where(values, huge):min(), is_valid:where(values, -huge):max()
end

--- The scale of a matrix's colours.
---@param array perigee.Array
---@param chosen perigee.ImshowOptions
---@return perigee.Axis
local function matrix_scale(array, chosen)
  local scale = axis.new("imshow", "range", chosen.range, chosen.log)
  if scale.given[1] and scale.given[2] then return scale end
  local low, high = limits_of(array, scale)
  if low > high then errors.raise("imshow: there is nothing to draw, as no value is %s", scale:condition()) end
  if chosen.colormap == "diverging" and not chosen.log then
    -- The pale middle stands for 0, so an open end mirrors the other.
    local reach = scale.given[2] or scale.given[1] and -scale.given[1] or max(high, -low)
    if reach > 0 then low, high = -reach, reach end
  end
  scale:fit(low, high, 0)
  return scale
end

--- The scale of a picture's channels, by the rules of gpu.save.
---@param array perigee.Array
---@param dtype string
---@param chosen perigee.ImshowOptions
---@return perigee.Axis
local function channel_scale(array, dtype, chosen)
  for _, name in ipairs({ "colormap", "log", "label" }) do
    if chosen[name] then errors.raise("imshow: option '%s' is for a matrix, and this picture has channels", name) end
  end
  local scale, is_float = axis.new("imshow", "range", chosen.range, false), dtype:find("float")
  if not chosen.range and not FULL_SCALE[dtype] then
    if not is_float then errors.raise("imshow: %s channels need the option 'range', or astype(\"uint8\")", dtype) end
    local low, high = limits_of(array, scale)
    if low < -1 or high > 2 then
      errors.raise("imshow: float channels go from 0 to 1, but these go from %g to %g; give the option 'range'",
        low, high)
    end
  end
  scale:fit(0, FULL_SCALE[dtype] or 1, 0)
  return scale
end

--- The colours of a scale from its low end on, as 0xRRGGBB.
---@param colormap any
---@return integer[]
local function palette_of(colormap)
  local which, bytes, count = colormaps.read("imshow", type(colormap) == "nil" and "sequential" or colormap)
  local colors = {}
  for i = 0, (count or LEVELS) - 1 do
    colors[i + 1] = bytes and bytes[3 * i] * 65536 + bytes[3 * i + 1] * 256 + bytes[3 * i + 2]
      or C.perix_colormap_at(which, i / (LEVELS - 1))
  end
  return colors
end

--- A picture at the size at which it is drawn.
---@class perigee.Raster
---@field height integer
---@field width integer
---@field rows integer The array's rows in one cell.
---@field columns integer
--- The colour, opacity and brightness of a cell, which counts from 0. The opacity is 0 where there is no value.
---@field at fun(i: integer, j: integer): integer, integer, number

---@param on perigee.Figure
---@param array perigee.Array
---@param scale perigee.Axis
---@param palette integer[]?
---@param is_square boolean
---@return perigee.Raster
local function rasterise(on, array, scale, palette, is_square)
  local height, width, channels = unpack(array.shape)
  local rows, columns = ceil(height / floor(ROOM * on.height)), ceil(width / floor(ROOM * on.width))
  if is_square and not on.is_text then rows, columns = max(rows, columns), max(rows, columns) end
  height, width = ceil(height / rows), ceil(width / columns)
  local cells = gpu.empty({ height, width, channels }, { dtype = "float64", device = array.device })
  kernels.average:launch({ over = cells }, cells, array, rows, columns, scale.low, scale.high, scale.is_log)
  local values = cells:reshape({ cells:numel() }):totable()
  local low, high = scale:forward(scale.low), scale:forward(scale.high)
  if scale.is_reversed then low, high = high, low end
  ---@param position integer
  ---@return number
  local function share(position)
    local exact = (values[position] - low) / (high - low)
    return exact < 0 and 0 or exact > 1 and 1 or exact -- A mean can round to just beyond the range. NaN stays.
  end
  local function at(i, j)
    local first, step = (i * width + j) * channels + 1, channels > 2 and 1 or 0
    local red, green, blue = share(first), share(first + step), share(first + 2 * step)
    local opacity, brightness = channels % 2 == 0 and share(first + channels - 1) or 1, (red + green + blue) / 3
    if brightness ~= brightness or opacity ~= opacity then return 0xffffff, 0, 0 end
    local color = palette and palette[floor(red * (#palette - 1) + 0.5) + 1]
      or floor(255 * red + 0.5) * 65536 + floor(255 * green + 0.5) * 256 + floor(255 * blue + 0.5)
    return color, floor(255 * opacity + 0.5), brightness
  end
  return { height = height, width = width, rows = rows, columns = columns, at = at }
end

--- Viewers blur an image that they enlarge, so each cell is repeated to about its size on the page. The last cells may
--- reach beyond the frame, which cuts them off.
---@param on perigee.Figure
---@param raster perigee.Raster
---@param origin number[] The top left corner.
---@param cell number[] The signed width and height of a cell.
local function write_pixels(on, raster, origin, cell)
  local across, down = max(2, floor(on.width / raster.width)), max(2, floor(on.height / raster.height))
  local width, height = raster.width * across, raster.height * down
  local row, rows = ffi.new("uint8_t[?]", 4 * width), {} --[[@as any]]
  for i = 0, raster.height - 1 do
    for j = 0, raster.width - 1 do
      local color, opacity = raster.at(i, j)
      local red, green, blue = floor(color / 65536), floor(color / 256) % 256, color % 256
      for k = 4 * j * across, 4 * (j + 1) * across - 1, 4 do
        row[k], row[k + 1], row[k + 2], row[k + 3] = red, green, blue, opacity
      end
    end
    rows[i + 1] = ffi.string(row, 4 * width):rep(down)
  end
  local dx, dy = cell[1] / across, cell[2] / down
  on:add("plot '-' binary array=(%d,%d) format='%%uchar' %s %s dx=%s dy=%s origin=(%s,%s) with rgbalpha notitle, "
    .. "NaN linecolor palette notitle", width, height, dx < 0 and "flipx" or "", dy < 0 and "flipy" or "",
    number(math.abs(dx)), number(math.abs(dy)), number(origin[1] + min(dx / 2, (width - 0.5) * dx)),
    number(origin[2] + min(dy / 2, (height - 0.5) * dy)))
  on:add_data(table.concat(rows))
end

--- gnuplot's dumb terminal has no images, so a character is put at more places than the frame has, each from its cell.
---@param on perigee.Figure
---@param raster perigee.Raster
---@param edges number[] Left, right, bottom and top.
---@param shape integer[] The array's.
local function write_characters(on, raster, edges, shape)
  local rows, width, height = {}, 2 * on.width, 2 * on.height
  for i = 0.5, height do
    for j = 0.5, width do
      local color, opacity, brightness =
        raster.at(floor(i / height * shape[1] / raster.rows), floor(j / width * shape[2] / raster.columns))
      local shade = min(floor(brightness * #SHADES) + 1, #SHADES)
      rows[#rows + 1] = opacity > 0 and ('%.17g %.17g "%s" %d'):format(edges[1] + (edges[2] - edges[1]) * j / width,
        edges[4] + (edges[3] - edges[4]) * i / height, on.has_colors and "█" or SHADES:sub(shade, shade), color) or nil
    end
  end
  if not rows[1] then return on:add("plot NaN notitle") end
  on:add("plot '-' using 1:2:3:4 with labels textcolor rgb variable notitle")
  on:add_data(table.concat(rows, "\n") .. "\ne\n")
end

--- The colour bar, or in a terminal a line that says the same.
---@param on perigee.Figure
---@param scale perigee.Axis
---@param palette integer[]
---@param label string?
local function write_legend(on, scale, palette, label)
  if on.is_text then
    local low, high = scale.low, scale.high
    if scale.is_reversed then low, high = high, low end
    local ends = (on.has_colors and " from %.7g to %.7g" or " from %.7g (.) to %.7g (@)"):format(low, high)
    return on:add("set x2label %s . %s", on:quote("option 'label'", label or ""), on:quote("the range", ends))
  end
  -- The bar's values always rise, so a reversed scale reverses its colours.
  local stops = {}
  for i = 0, LEVELS - 1 do
    local share = (scale.is_reversed and LEVELS - 1 - i or i) / (LEVELS - 1)
    stops[i + 1] = ("%d '#%06x'"):format(i, palette[floor(share * (#palette - 1) + 0.5) + 1])
  end
  on:add("set palette defined (%s)", table.concat(stops, ", "))
  on:add("set colorbox noborder")
  scale.is_reversed = false
  -- gnuplot's own margin has room for only four digits, and would cut the rest off.
  local characters = BAR_SHARE * on.width / CHARACTER_PIXELS + scale:write(on, "cb") + (label and 4 or 2)
  on:add("set rmargin %g", min(characters, 0.4 * on.width / CHARACTER_PIXELS))
  if label then on:add("set cblabel %s offset 1", on:quote("option 'label'", label)) end
end

--- The coordinates of the left, right, bottom and top edges. By default an element's centre has its indices.
---@param extent any[]?
---@param shape integer[]
---@return number[]
local function edges_of(extent, shape)
  for i = 1, extent and 4 or 0 do
    ---@cast extent -nil
    if #extent ~= 4 or type(extent[i]) ~= "number" or extent[i] * 0 ~= 0 then
      errors.raise("imshow: option 'extent' takes { left, right, bottom, top }, as finite numbers")
    end
  end
  return extent or { 0.5, shape[2] + 0.5, shape[1] + 0.5, 0.5 }
end

---@param given_array any
---@param given any
return function(given_array, given)
  local array, chosen = with_channels(given_array), options.check("imshow", given, OPTIONS)
  local on, shape = figure.new("imshow", chosen), array.shape
  local edges, palette = edges_of(chosen.extent, shape), shape[3] == 1 and palette_of(chosen.colormap) or nil
  local across = axis.new("imshow", "extent", { edges[1], edges[2] }, false)
  local up = axis.new("imshow", "extent", { edges[3], edges[4] }, false)
  local scale = palette and matrix_scale(array, chosen) or channel_scale(array, given_array.dtype, chosen)
  local aspect = math.abs((edges[4] - edges[3]) / (edges[2] - edges[1]))
  local is_square = aspect <= MAX_ASPECT and aspect >= 1 / MAX_ASPECT
    and math.abs(aspect * shape[2] / shape[1] - 1) < 0.05
  local raster = rasterise(on, array, scale, palette, is_square)

  -- A character is twice as high as it is wide.
  local stretch = is_square and on.width / on.height / (on.is_text and 2 or 1) * aspect or 1
  across:write(on, "x", not chosen.extent, min(1, 1 / stretch))
  up:write(on, "y", not chosen.extent, min(1, stretch))
  if is_square then on:add("set size ratio -1") end
  if palette then write_legend(on, scale, palette, chosen.label) else on:add("unset colorbox\nset cbrange [0:1]") end
  if on.is_text then
    write_characters(on, raster, edges, shape)
  else
    write_pixels(on, raster, { edges[1], edges[4] },
      { (edges[2] - edges[1]) / shape[2] * raster.columns, (edges[3] - edges[4]) / shape[1] * raster.rows })
  end
  on:draw()
end
