-- The functions that give another view of an array's elements. None of them copies; where that is needed, it raises.

local C = require("perigee.clib")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local scratch = require("perigee.scratch")

local view = {}

local Extents = ctypes.typeof(("int64_t[%d]"):format(C.PERI_MAX_RANK))

--- Calls handle.make with arguments that lie in a scratch space, and then gives that space back.
---@param temp perigee.Scratch
---@param where string
---@param f function|ffi.cdata*
---@param ... any
---@return perigee.Array
local function make(temp, where, f, ...)
  local result = handle.make(where, f, ...)
  scratch.give(temp)
  return result
end

---@param where string
---@param f function|ffi.cdata*
---@param array perigee.Array
---@param shape any
---@param extra any
---@return perigee.Array
local function with_shape(where, f, array, shape, extra)
  handle.check(where, array)
  if type(extra) ~= "nil" then errors.raise("%s: give the shape as one table, such as {2, 3}", where) end
  local temp = scratch.take()
  return make(temp, where, f, array, temp.shape, args.shape(where, shape, temp.shape))
end

--- The same elements, in row-major order, in another shape. One extent may be -1.
---@param array perigee.Array
---@param shape integer|integer[]
---@param extra nil
---@return perigee.Array
function view.reshape(array, shape, extra) return with_shape("reshape", C.perix_reshape, array, shape, extra) end

--- The array broadcast to a shape. The view cannot be written.
---@param array perigee.Array
---@param shape integer|integer[]
---@param extra nil
---@return perigee.Array
function view.expand(array, shape, extra) return with_shape("expand", C.perix_expand, array, shape, extra) end

--- Dimension i of the result is dimension order[i] of the array.
---@param array perigee.Array
---@param order integer[]
---@return perigee.Array
function view.permute(array, order)
  handle.check("permute", array)
  if args.length("permute", "the order", order) ~= array._rank then
    errors.raise("permute: the order has %d entries for %d dimensions", #order, array._rank)
  end
  local temp = scratch.take()
  for d = 1, array._rank do
    temp.shape[d - 1] = args.dimension("permute", order[d], array._rank) - 1
  end
  return make(temp, "permute", C.perix_permute, array, temp.shape)
end

--- Swaps two dimensions; with none given, reverses them all.
---@param array perigee.Array
---@param first integer?
---@param second integer?
---@return perigee.Array
function view.transpose(array, first, second)
  handle.check("transpose", array)
  local temp = scratch.take()
  local rank, order = array._rank, temp.shape
  local reverse = type(first) == "nil" and type(second) == "nil"
  for d = 0, rank - 1 do
    order[d] = reverse and rank - 1 - d or d
  end
  if not reverse then
    local a, b = args.dimension("transpose", first, rank) - 1, args.dimension("transpose", second, rank) - 1
    order[a], order[b] = b, a
  end
  return make(temp, "transpose", C.perix_permute, array, order)
end

--- The transpose of a matrix.
---@param array perigee.Array
---@return perigee.Array
function view.t(array)
  handle.check("t", array)
  if array._rank ~= 2 then errors.raise("t: expected 2 dimensions, got %d; see transpose and permute", array._rank) end
  return view.transpose(array)
end

--- Reverses one dimension, a list of them, or all.
---@param array perigee.Array
---@param dims (integer|integer[])?
---@param extra nil
---@return perigee.Array
function view.flip(array, dims, extra)
  handle.check("flip", array)
  local flipped, temp = args.dimensions("flip", dims, array._rank, extra), scratch.take()
  for d = 1, array._rank do
    local cut, extent = temp.cuts[d - 1], handle.extent(array, d)
    cut.start, cut.count, cut.step = flipped[d] and extent - 1 or 0, extent, flipped[d] and -1 or 1
  end
  return make(temp, "flip", C.perix_slice, array, temp.cuts, array._rank)
end

--- Drops the given dimensions, which have one element, or all those that do.
---@param array perigee.Array
---@param dims (integer|integer[])?
---@param extra nil
---@return perigee.Array
function view.squeeze(array, dims, extra)
  handle.check("squeeze", array)
  local dropped, shape = args.dimensions("squeeze", dims, array._rank, extra), {}
  for d, extent in ipairs(handle.shape(array)) do
    if dims and dropped[d] and extent ~= 1 then
      errors.raise("squeeze: dimension %d has %.0f elements, not 1", d, extent)
    end
    if not dropped[d] or extent ~= 1 then shape[#shape + 1] = extent end
  end
  return with_shape("squeeze", C.perix_reshape, array, shape)
end

--- Adds a dimension with one element, as dimension `d` of the result.
---@param array perigee.Array
---@param d integer
---@return perigee.Array
function view.unsqueeze(array, d)
  handle.check("unsqueeze", array)
  local shape = handle.shape(array)
  table.insert(shape, args.dimension("unsqueeze", d, #shape + 1), 1)
  return with_shape("unsqueeze", C.perix_reshape, array, shape)
end

---@class perigee.WindowOptions
---@field dims (integer|integer[])? In ascending order. By default the last, as many as there are sizes.
---@field step (integer|integer[])?

local WINDOW_OPTIONS = { dims = true, step = true }

--- Every window of these sizes. Each windowed dimension counts them, and gives a new last one for their elements.
---@param array perigee.Array
---@param size integer|integer[]
---@param how perigee.WindowOptions?
---@return perigee.Array
function view.sliding_windows(array, size, how)
  local where = "sliding_windows"
  handle.check(where, array)
  local chosen, list = options.check(where, how, WINDOW_OPTIONS), type(size) == "table" and size or { size }
  local count, before = args.length(where, "the sizes", list), 0
  local function entry(what, given, i)
    if type(given) ~= "table" then return given end
    if args.length(where, what, given) ~= count then errors.raise("%s: give as many %s as sizes", where, what) end
    return given[i]
  end
  local sizes, steps = Extents(), Extents()
  for i = 1, count do
    local d = args.dimension(where, entry("dims", chosen.dims, i) or i - count - 1, array._rank)
    local extent, step = args.integer(where, "a size", list[i]), entry("steps", chosen.step, i) or 1
    if d <= before then errors.raise("%s: give a dimension for each size, in ascending order", where) end
    if extent < 1 or extent > handle.extent(array, d) or args.integer(where, "a step", step) < 1 then
      errors.raise("%s: dimension %d has no windows of %.0f elements at steps of %s, as the shape is %s", where, d,
        extent, step, handle.show_shape(array))
    end
    before, sizes[d - 1], steps[d - 1] = d, extent, step
  end
  return handle.make(where, C.perix_windows, array, sizes, steps)
end

--- The same bytes as another dtype. If its size differs, so does the last extent.
---@param array perigee.Array
---@param wanted string|ffi.ctype*
---@return perigee.Array
function view.view(array, wanted)
  handle.check("view", array)
  return handle.make("view", C.perix_reinterpret, array, dtype.resolve("view", wanted).id)
end

return view
