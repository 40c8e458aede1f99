-- Reads the arguments of gpu.plot as a list of series, and gives their values a slab at a time.

local args = require("perigee.array.args")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local series = {}

---@alias perigee.Values perigee.Array|number[]
---@alias perigee.Style "lines"|"points"|"histogram"

--- Its list part is `y`, or `x` and `y`.
---@class perigee.SeriesGiven
---@field [integer] perigee.Values
---@field label string? Its name in the legend.
---@field style perigee.Style?
---@field color string? As "#rrggbb".

---@class perigee.Series
---@field x perigee.Array? Without it, the positions from 1.
---@field y perigee.Array
---@field label string?
---@field style perigee.Style
---@field color string?

local MAX_SERIES = 100
--- The elements that are converted to float64 at a time, which bounds the memory that a plot takes.
local SLAB = 2 ^ 23
local STYLES = { lines = true, points = true, histogram = true }
local SERIES_OPTIONS = { true, true, label = "string", style = "string", color = "string" }
local FLOAT64 = { dtype = "float64" }

---@param value any
---@return boolean
local function is_number(value) return type(value) == "number" or args.is_boxed(value) end

--- Whether the argument is to be drawn, and is not the options.
---@param value any
---@return boolean
function series.is_values(value) return type(value) ~= "nil" and (type(value) ~= "table" or type(value[1]) ~= "nil") end

---@param name string
---@param value any
---@return perigee.Array
local function to_array(name, value)
  if type(value) == "table" and (is_number(value[1]) or next(value) == nil) then return gpu.array(value, FLOAT64) end
  if type(value) == "table" and type(value[1]) == "string" then
    errors.raise("plot: expected numbers for %s, got a list of text that starts with %s", name,
      errors.describe(value[1]))
  elseif not handle.is(value) then
    errors.raise("plot: expected an array or a list of numbers for %s, got %s", name, errors.describe(value))
  end
  handle.check("plot", value)
  local kind = handle.dtype(value)
  if kind.kind == "complex" or kind.kind == "struct" then
    errors.raise("plot: expected real numbers for %s, got %s; plot %s", name, kind.name,
      kind.kind == "complex" and "a:abs(), a:real() or a:imag()" or "one of its fields")
  end
  return value
end

--- Adds one series, or one for each column of a matrix.
---@param list perigee.Series[]
---@param given perigee.SeriesGiven
---@param has_x boolean
---@param style string
local function add(list, given, has_x, style)
  style = given.style or style
  if not STYLES[style] then errors.raise("plot: unknown style '%s'%s", style, errors.suggest(style, STYLES)) end
  if given.color and not given.color:find("^#%x%x%x%x%x%x$") then
    errors.raise('plot: expected a color such as "#1f77b4", got %s', errors.describe(given.color))
  end
  local x, y = has_x and to_array("x", given[1]) or nil, to_array("y", given[has_x and 2 or 1])
  if style == "histogram" then
    if x then errors.raise("plot: a histogram takes one array of values, and no x") end
    y = y:reshape({ y:numel() })
  end
  if y._rank ~= 1 and y._rank ~= 2 then
    errors.raise("plot: expected 1 or 2 dimensions for y, got shape %s", handle.show_shape(y))
  end
  local columns = y._rank == 2 and y:size(2) or 1
  if x and x._rank == 2 and x:size(2) == 1 and #x == #y then x = x:squeeze(2) end
  if x and (x._rank ~= 1 or #x ~= #y) then
    errors.raise("plot: expected shape {%d} for x, as y has shape %s, got %s", #y, handle.show_shape(y),
      handle.show_shape(x))
  end
  if #list + columns > MAX_SERIES then
    errors.raise("plot: there are more than %d series, as each column of a matrix is one; plot a:t() or use imshow",
      MAX_SERIES)
  end
  if x and x.device ~= y.device then x = x:to(y.device) end
  for i = 1, columns do
    local column = y._rank == 2 and y:t()[i] or y
    list[#list + 1] = { x = x, y = column, style = style, label = given.label, color = given.color }
  end
end

---@param x any The first argument.
---@param y any The second, if `has_x`.
---@param has_x boolean
---@param chosen perigee.PlotOptions
---@return perigee.Series[]
function series.read(x, y, has_x, chosen)
  local list, style = {}, chosen.style or "lines"
  if has_x or type(x) ~= "table" or type(x[1]) == "nil" or type(x[1]) == "string" or is_number(x[1]) then
    add(list, { x, y }, has_x, style)
  else
    for key in pairs(x) do
      if type(key) ~= "number" or key > #x then
        errors.raise("plot: a list of series has no key '%s'; write { { x, y, label = ... } }, then the options",
          tostring(key))
      end
    end
    for i = 1, #x do
      local is_entry = type(x[i]) == "table" and not is_number(x[i][1]) and type(x[i][1]) ~= "string"
      local entry = is_entry and x[i] or { x[i] }
      add(list, options.check(("plot: series %d"):format(i), entry, SERIES_OPTIONS), type(entry[2]) ~= "nil", style)
    end
  end
  local labels = chosen.labels
  if not labels then return list end
  if #labels ~= #list then errors.raise("plot: there are %d series, but %d labels", #list, #labels) end
  for i = 1, #list do
    list[i].label = type(labels[i]) == "string" and labels[i]
      or errors.raise("plot: expected a string for label %d, got %s", i, errors.describe(labels[i]))
  end
  return list
end

--- Calls `visit` with each slab of the series as float64 arrays, and frees what it makes.
--- With `overlap`, each slab also has the first point of the next, so that no segment of a line is lost.
---@param of perigee.Series
---@param overlap boolean
---@param visit fun(x: perigee.Array, y: perigee.Array)
function series.each_slab(of, overlap, visit)
  local like = { dtype = "float64", device = of.y.device }
  for first = 1, #of.y, SLAB do
    local last = math.min(#of.y, first + SLAB - (overlap and 0 or 1))
    gpu.scope(function()
      local function slab(array) return array[{ { first, last } }]:astype("float64") end
      visit(of.x and slab(of.x) or gpu.range(first, last, 1, like), slab(of.y))
    end)
  end
end

return series
