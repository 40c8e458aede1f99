-- Finite differences and linear interpolation.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local differences = {}

local narrow = common.narrow

---@param array perigee.Array
---@param d integer
---@return perigee.Array
local function steps_of(array, d)
  local later, earlier = narrow(array, d, 2, array:size(d)), narrow(array, d, 1, array:size(d) - 1)
  return array.dtype == "bool" and later:ne(earlier) or later - earlier
end

local DIFF_OPTIONS = { dim = true, n = "number" }

--- Each element less the one before it, `n` times over.
---@param array perigee.Array
---@param how (integer|{ dim: integer?, n: integer? })? The last dimension if left out.
---@return perigee.Array
function differences.diff(array, how)
  common.check("diff", array, 1)
  local chosen = common.read_how("diff", how, DIFF_OPTIONS)
  local d, order = common.dimension("diff", chosen.dim, -1, array._rank), args.integer("diff", "'n'", chosen.n or 1)
  if order < 0 then errors.raise("diff: option 'n' must be at least 0, got %d", order) end
  if order == 0 or array:size(d) == 0 then return array:astype(array.dtype) end
  for _ = 1, math.min(order, array:size(d)) do array = steps_of(array, d) end
  return array
end

--- Central differences, which are of second order for any spacing, and one-sided ones at the ends.
---@param values perigee.Array
---@param d integer
---@param spacing any A number, or the coordinates.
---@return perigee.Array
local function derivative(values, d, spacing)
  local count, rank, margins = values:size(d), values._rank, {}
  if count < 2 then errors.raise("gradient: dimension %d needs at least 2 elements, and has %d", d, count) end
  for i = 1, rank do margins[i] = i == d and { 1, 1 } or { 0, 0 } end
  local real = values:real().dtype
  if type(spacing) == "number" then
    local padded, place = values:pad(margins, { mode = "edge" }), common.along(common.range(count, values), d, rank)
    local is_inside = place:gt(1):logical_and(place:lt(count))
    return (narrow(padded, d, 3, count + 2) - narrow(padded, d, 1, count)) / ((is_inside:astype(real) + 1) * spacing)
  end
  if not (handle.is(spacing) and handle.has_shape(spacing, { count })) then
    errors.raise("gradient: the spacing of dimension %d is a number, or an array of its %d coordinates", d, count)
  end
  -- Integers are subtracted before they are rounded, as time stamps need.
  local gaps = steps_of(common.is_inexact(spacing) and common.working(spacing) or spacing:astype("int64"), 1)
  gaps = common.along(gaps:astype(real), d, rank)
  local slopes = (steps_of(values, d) / gaps):pad(margins, { mode = "edge" })
  gaps = gaps:pad(margins, { mode = "edge" })
  local before, after = narrow(gaps, d, 1, count), narrow(gaps, d, 2, count + 1)
  return (narrow(slopes, d, 1, count) * after + narrow(slopes, d, 2, count + 1) * before) / (before + after)
end

local GRADIENT_OPTIONS = { dims = true, spacing = true }

--- The derivative of sampled values along each dimension.
---@param array perigee.Array
---@param how (integer|{ dims: (integer|integer[])?, spacing: any })? A list of spacings has one for each dimension.
---@return perigee.Array ...
function differences.gradient(array, how)
  common.check("gradient", array, 1)
  local chosen, results = common.read_how("gradient", how, GRADIENT_OPTIONS), {}
  local dims, spacing = common.dimensions("gradient", chosen.dims, array._rank), chosen.spacing or 1
  if type(spacing) == "table" and args.length("gradient", "'spacing'", spacing) ~= #dims then
    errors.raise("gradient: a list of spacings needs one for each of %d dimensions; coordinates go in an array", #dims)
  end
  for i, d in ipairs(dims) do
    local own = type(spacing) == "table" and spacing[i] or spacing
    results[i] = common.as(derivative(common.working(array), d, own), common.float_of(array))
  end
  return unpack(results)
end

local INTERP_OPTIONS = { left = "number", right = "number" }

--- The piecewise linear function through some points, at each element of `x`.
---@param x perigee.Array
---@param xs perigee.Array|number[] Ascending.
---@param ys perigee.Array|number[]
---@param how { left: number?, right: number? }? The values beyond the ends, which by default go on level.
---@return perigee.Array
function differences.interp(x, xs, ys, how)
  common.check_real("interp", x)
  local chosen, own = options.check("interp", how, INTERP_OPTIONS), common.float_for_lists(x)
  local knots, heights = common.array(xs, x, own), common.array(ys, x, own)
  common.check_real("interp", knots)
  if knots._rank ~= 1 or #knots == 0 or not handle.has_shape(heights, knots.shape) then
    errors.raise("interp: the points need two vectors of one length, got the shapes %s and %s",
      handle.show_shape(knots),
      handle.show_shape(heights))
  end
  local dtype, count = gpu.result_type(own, common.float_of(knots), common.float_of(heights)), #knots
  -- Integers are subtracted before they are rounded, as time stamps need.
  local is_whole = not common.is_inexact(x) and not common.is_inexact(knots)
  local work = is_whole and gpu.result_type(x, knots, "int64")
    or gpu.result_type(own, common.float_of(knots), "float32")
  x, knots, heights = common.as(x, work), common.as(knots, work), common.as(heights, gpu.result_type(dtype, work))
  local after = knots:searchsorted(x, { side = "right" })
  local low, high = (after - 1):maximum(1), after:minimum(count)
  local x0, y0, y1, is_level = knots:take(low), heights:take(low), heights:take(high), low:eq(high)
  local y = y0 + (y1 - y0) * (gpu.where(is_level, 0, x - x0) / gpu.where(is_level, 1, knots:take(high) - x0))
  -- A height that is not finite fills the spans beside it, but leaves the other points alone.
  y = gpu.where(y:eq(y), y, gpu.where(is_level:logical_or(x:eq(x0)), y0, y0 + y1))
  if not is_whole then y = gpu.where(x:eq(x), y, 0 / 0) end
  if chosen.left then y = gpu.where(after:eq(1), chosen.left, y) end
  if chosen.right then y = gpu.where(after:gt(count):logical_and(x:gt(x0)), chosen.right, y) end
  return common.as(y, dtype)
end

return differences
