-- gpu.plot and gpu.imshow: pictures of arrays, which gnuplot draws.

local chart = require("perigee.plot.chart")
local image = require("perigee.plot.image")
local scope = require("perigee.scope")

local plot = {}

--- Draws lines, points or histograms, in the terminal or to the PNG or SVG file that the option `path` names. It takes
--- `y`, or `x` and `y`, or a list of series, and then the options.
---@param x perigee.Values|perigee.SeriesGiven[]
---@param y (perigee.Values|perigee.PlotOptions)?
---@param given perigee.PlotOptions?
function plot.plot(x, y, given) scope.run_as("plot", chart, x, y, given) end

--- Draws a matrix in colours, or a picture with channels, in the terminal or to the file that `path` names.
---@param array perigee.Array
---@param given perigee.ImshowOptions?
function plot.imshow(array, given) scope.run_as("imshow", image, array, given) end

return plot
