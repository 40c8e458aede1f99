-- Resizes pictures and volumes by separable resampling, one dimension at a time. Samples lie at the centres of cells.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local kernels = require("perigee.compose.kernels")
local options = require("perigee.options")

local resize = {}

--- To shrink, the kernel is widened, so that every element counts.
---@param values perigee.Array
---@param d integer
---@param count integer
---@param kernel perigee.ResamplingKernel
---@param antialias boolean
---@return perigee.Array
local function resample(values, d, count, kernel, antialias)
  local extent = values:size(d)
  local span = antialias and math.max(extent, count) or count
  local places = common.range(count, values, "float64"):unsqueeze(2)
  local taps = common.range(math.ceil(2 * kernel.radius * span / count), values, "float64")
  local weights = kernel.weights(places, taps, extent, count, span)
  weights = (weights / weights:sum({ dims = 2, keepdims = true })):astype(values:real().dtype)
  local elements = kernels.elements_of(places, taps, extent, count, span, kernel.radius)
  -- Fused with this dimension's sums, each of the last one's would be made again for each tap.
  gpu.eval(values)
  gpu.eval(weights, elements)
  local shape = weights.shape
  for _ = d + 1, values._rank do shape[#shape + 1] = 1 end
  weights = weights:reshape(shape)
  -- A tap of no weight must not spread a NaN.
  return gpu.where(weights:eq(0), 0, values:take(elements, d) * weights):sum(d + 1)
end

---@class perigee.ResizeOptions
---@field dims (integer|integer[])? Those that the extents are for. By default they are the first, as a picture's are.
---@field method ("nearest"|"linear"|"cubic")?
---@field antialias boolean? True if left out.

local OPTIONS = { dims = true, method = "string", antialias = "boolean" }

--- A copy with other extents, and the same dtype. Integers are rounded, and kept within their dtype.
---@param array perigee.Array
---@param given integer|integer[]
---@param how perigee.ResizeOptions?
---@return perigee.Array
function resize.resize(array, given, how)
  common.check("resize", array, 1)
  local chosen, extents = options.check("resize", how, OPTIONS), type(given) == "table" and given or { given or false }
  local method, dims = chosen.method or "linear", common.dimensions("resize", chosen.dims, array._rank)
  if method ~= "nearest" and not kernels.RESAMPLING[method] then
    errors.raise("resize: option 'method' is \"nearest\", \"linear\" or \"cubic\", got \"%s\"", method)
  end
  if args.length("resize", "the extents", extents) > #dims or chosen.dims and #extents < #dims then
    errors.raise("resize: got %d extents for %d dimensions", #extents, #dims)
  end
  local result = method == "nearest" and array or common.working(array)
  for i, wanted in ipairs(extents) do
    local d, count = dims[i], args.integer("resize", "an extent", wanted)
    local extent = array:size(d)
    if count < 1 or extent < 1 then errors.raise("resize: cannot make %d elements of %d", count, extent) end
    if method == "nearest" then
      result = result:take(((common.range(count, array) * 2 - 1) * extent):floor_divide(2 * count) + 1, d)
    elseif count ~= extent then
      result = resample(result, d, count, kernels.RESAMPLING[method], chosen.antialias ~= false)
    end
  end
  if method ~= "nearest" and not common.is_inexact(array) then
    result = array.dtype == "bool" and result:ge(0.5) or result:round()
  end
  return result:astype(array.dtype)
end

return resize
