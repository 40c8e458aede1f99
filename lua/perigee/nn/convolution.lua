-- Convolutions and pooling. Without cuDNN a convolution is im2col: a gather of each window, and a matrix product.

local args = require("perigee.array.args")
local common = require("perigee.nn.common")
local cudnn = require("perigee.nn.cudnn")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local convolution = {}

local as, check_floats, reshape, widen = common.as, common.check_floats, common.reshape, common.widen

--- Each list has the rows and then the columns.
---@class perigee.Windows
---@field size integer[]
---@field stride integer[]
---@field padding integer[]
---@field dilation integer[]
---@field count integer[] How many windows there are.
---@field groups integer?
---@field tf32 boolean?

---@param where string
---@param what string
---@param given any
---@param rank integer How many the caller has. With 1, the rows get the least value.
---@param least integer
---@return integer[]
local function read_pair(where, what, given, rank, least)
  local pair = { least }
  if type(given) == "table" and args.length(where, what, given) ~= rank then
    errors.raise("%s: %s must be a number or a list of %d, got %d", where, what, rank, #given)
  end
  for d = 1, rank do
    pair[d + 2 - rank] = args.integer(where, what, type(given) == "table" and given[d] or given)
    if pair[d + 2 - rank] < least then errors.raise("%s: %s must be at least %d", where, what, least) end
  end
  return pair
end

---@param where string
---@param x perigee.Array Of four dimensions.
---@param size integer[]
---@param chosen table
---@param rank integer
---@param stride (integer|integer[])? The default.
---@return perigee.Windows
local function read_windows(where, x, size, chosen, rank, stride)
  local how = {
    size = size, stride = read_pair(where, "the stride", chosen.stride or stride, rank, 1), count = {},
    padding = read_pair(where, "the padding", chosen.padding or 0, rank, 0),
    dilation = read_pair(where, "the dilation", chosen.dilation or 1, rank, 1),
  }
  for d = 1, 2 do
    local span, room = how.dilation[d] * (size[d] - 1) + 1, x:size(2 + d) + 2 * how.padding[d]
    if x:size(2 + d) == 0 then errors.raise("%s: x has no elements for a window to cover", where) end
    if span > room then
      errors.raise("%s: a window of %d does not fit in %d elements with their padding", where, span, room)
    end
    how.count[d] = math.floor((room - span) / how.stride[d]) + 1
  end
  return how
end

---@param x perigee.Array
---@param how perigee.Windows
---@param value number?
---@return perigee.Array
local function padded(x, how, value)
  local rows, columns = how.padding[1], how.padding[2]
  return x:pad({ { 0, 0 }, { 0, 0 }, { rows, rows }, { columns, columns } }, { value = value })
end

--- For each place in a window, and each window, its position in a padded picture.
---@param shape integer[] Before the padding.
---@param how perigee.Windows
---@param device string
---@return perigee.Array
local function window_positions(shape, how, device)
  local function line(count, step, place)
    local own = { 1, 1, 1, 1 }
    own[place] = count
    return gpu.range(0, (count - 1) * step, step, { dtype = "int32", device = device }):reshape(own)
  end
  local rows = line(how.size[1], how.dilation[1], 1) + line(how.count[1], how.stride[1], 3)
  local columns = line(how.size[2], how.dilation[2], 2) + line(how.count[2], how.stride[2], 4)
  return (rows * (shape[4] + 2 * how.padding[2]) + columns + 1):reshape({ how.size[1] * how.size[2], -1 })
end

--- An array of shape {batch, channels, places in a window, windows}.
---@param x perigee.Array
---@param how perigee.Windows
---@param value number? Of the padding.
---@return perigee.Array
local function unfold(x, how, value)
  local whole = padded(x, how, value)
  local flat = whole:reshape({ x:size(1), x:size(2), whole:size(3) * whole:size(4) })
  return flat:take(window_positions(x.shape, how, x.device), 3)
end

--- The adjoint of `unfold`.
---@param columns perigee.Array
---@param shape integer[]
---@param how perigee.Windows
---@return perigee.Array
local function fold(columns, shape, how)
  local top, left = how.padding[1], how.padding[2]
  local rows, width = shape[3] + 2 * top, shape[4] + 2 * left
  local whole = gpu.zeros({ shape[1], shape[2], rows * width }, { dtype = columns.dtype, device = columns.device })
  whole:index_add_(window_positions(shape, how, columns.device), columns, 3)
  return whole:reshape({ shape[1], shape[2], rows, width })[{ {}, {}, { top + 1, rows - top },
    { left + 1, width - left } }]
end

--- An array whose channels are split into groups, and whose other dimensions make a matrix for each.
---@param array perigee.Array
---@param dim integer That of the channels.
---@param rows integer
---@param how perigee.Windows
---@return perigee.Array
local function grouped(array, dim, rows, how)
  local shape, columns = dim == 2 and { array:size(1), how.groups, rows } or { how.groups, rows }, 1
  for d = dim, array._rank do columns = columns * array:size(d) end
  shape[#shape + 1] = columns / how.groups / rows
  return reshape(array, shape)
end

-- A convolution is bilinear, so it and its two adjoints have each other for their gradients.
local convolve, convolve_input, convolve_weight

convolve = gpu.custom_vjp(function(x, w, how)
  local y = cudnn.convolve(x, w, how)
  if y then return y end
  local filters = grouped(w, 1, w:size(1) / how.groups, how)
  return filters:matmul(grouped(unfold(x, how), 2, filters:size(3), how), { tf32 = how.tf32 })
    :reshape({ x:size(1), w:size(1), how.count[1], how.count[2] })
end, function(g, _, x, w, how) return convolve_input(g, w, x.shape, how), convolve_weight(g, x, w.shape, how) end)

convolve_input = gpu.custom_vjp(function(g, w, shape, how)
  local x = cudnn.convolve_input(g, w, shape, how)
  if x then return x end
  local outputs = w:size(1) / how.groups
  local columns = grouped(w, 1, outputs, how):transpose(2, 3):matmul(grouped(g, 2, outputs, how), { tf32 = how.tf32 })
  return fold(columns:reshape({ shape[1], shape[2], how.size[1] * how.size[2], columns:size(4) }), shape, how)
end, function(h, _, g, w, _, how) return convolve(h, w, how), convolve_weight(g, h, w.shape, how) end)

convolve_weight = gpu.custom_vjp(function(g, x, shape, how)
  local w = cudnn.convolve_weight(g, x, shape, how)
  if w then return w end
  local columns = grouped(unfold(x, how), 2, shape[2] * shape[3] * shape[4], how):transpose(3, 4)
  local each = widen(grouped(g, 2, shape[1] / how.groups, how)):matmul(columns, { tf32 = how.tf32 })
  return as(each:sum(1), x):reshape(shape)
end, function(h, _, g, x, _, how) return convolve(x, h, how), convolve_input(g, h, x.shape, how) end)

---@class perigee.ConvolutionOptions
---@field stride (integer|integer[])?
---@field padding (integer|integer[])? Of zeros, on both sides.
---@field dilation (integer|integer[])?
---@field groups integer?
---@field tf32 boolean? As for matmul.

local OPTIONS = { stride = true, padding = true, dilation = true, groups = true, tf32 = "boolean" }

---@param where string
---@param rank integer
---@return function
local function convolution_of(where, rank)
  ---@param x perigee.Array
  ---@param weight perigee.Array
  ---@param bias perigee.Array?
  ---@param given perigee.ConvolutionOptions?
  ---@return perigee.Array
  return function(x, weight, bias, given)
    check_floats(where, "x", x, rank + 1, rank + 2)
    check_floats(where, "the weight", weight, rank + 2, rank + 2)
    common.check_parameter(where, "the bias", bias, { weight:size(1) })
    local chosen, is_batch = options.check(where, given, OPTIONS), x._rank == rank + 2
    local groups = args.integer(where, "the number of groups", chosen.groups or 1)
    if groups < 1 or x:size(-rank - 1) ~= groups * weight:size(2) or weight:size(1) % groups ~= 0
      or weight:numel() == 0 then
      errors.raise("%s: a weight of shape %s in %d group%s does not go with the %d channels of x, whose shape is %s",
        where, handle.show_shape(weight), groups, groups == 1 and "" or "s", x:size(-rank - 1), handle.show_shape(x))
    end
    if x._dtype ~= weight._dtype then
      errors.raise("%s: x holds %s and the weight %s; convert one with astype", where, x.dtype, weight.dtype)
    end
    if not is_batch then x = x:unsqueeze(1) end
    if rank == 1 then x, weight = x:unsqueeze(3), weight:unsqueeze(3) end
    local how = read_windows(where, x, { weight:size(3), weight:size(4) }, chosen, rank, 1)
    how.groups, how.tf32 = groups, chosen.tf32 == true
    local y = convolve(x, weight, how)
    if bias then y = as(y + bias:reshape({ -1, 1, 1 }), y) end
    if rank == 1 then y = y:squeeze(3) end
    return is_batch and y or y:squeeze(1)
  end
end

convolution.conv1d, convolution.conv2d = convolution_of("conv1d", 1), convolution_of("conv2d", 2)

---@class perigee.PoolOptions
---@field stride (integer|integer[])? The window's size if left out.
---@field padding (integer|integer[])?

local POOL_OPTIONS = { stride = true, padding = true }

--- A window of up to this many elements is a stencil of slices, which is faster than a gather.
local MAX_STENCIL = 16

--- Each window's elements, combined.
---@param x perigee.Array
---@param how perigee.Windows
---@param value number Of the padding.
---@param combine function
---@param reduce function The same, as a reduction.
---@return perigee.Array
local function pool(x, how, value, combine, reduce)
  if how.size[1] * how.size[2] > MAX_STENCIL then
    return reduce(unfold(x, how, value), 3):reshape({ x:size(1), x:size(2), how.count[1], how.count[2] })
  end
  local whole, result = padded(x, how, value), nil
  local function range(d, first) return { first, first + (how.count[d] - 1) * how.stride[d], how.stride[d] } end
  for row = 1, how.size[1] do
    for column = 1, how.size[2] do
      local part = whole[{ {}, {}, range(1, row), range(2, column) }]
      result = result and combine(result, part) or part
    end
  end
  return result
end

-- The first of a window's largest elements gets its gradient.
local largest = gpu.custom_vjp(function(x, how) return pool(x, how, -math.huge, gpu.maximum, gpu.max) end,
  function(g, _, x, how)
    if how.padding[1] + how.padding[2] > 0 then
      -- An element of -inf must beat the padding, or its gradient would be lost there.
      x = gpu.stop_gradient(x)
      x = gpu.where(x:eq(-math.huge), x:nextafter(0), x)
    end
    local first = unfold(x, how, -math.huge):argmax({ dims = 3, keepdims = true })
    local places = gpu.range(1, how.size[1] * how.size[2], { device = x.device }):unsqueeze(2)
    return fold(gpu.where(first:eq(places), reshape(g, first.shape), 0), x.shape, how)
  end)

local average = gpu.custom_vjp(function(x, how)
  return as(pool(widen(x), how, 0, gpu.add, gpu.sum) / (how.size[1] * how.size[2]), x)
end, function(g, _, x, how)
  local count, windows = how.size[1] * how.size[2], how.count[1] * how.count[2]
  return fold(reshape(g / count, { g:size(1), g:size(2), 1, windows }), x.shape, how)
end)

---@param where string
---@param fn function
---@return fun(x: perigee.Array, size: integer|integer[], how: perigee.PoolOptions?): perigee.Array
local function pooling_of(where, fn)
  return function(x, size, given)
    check_floats(where, "x", x, 3, 4)
    local batch = x._rank == 4 and x or x:unsqueeze(1)
    size = read_pair(where, "the window's size", size, 2, 1)
    local how = read_windows(where, batch, size, options.check(where, given, POOL_OPTIONS), 2, size)
    if 2 * how.padding[1] > size[1] or 2 * how.padding[2] > size[2] then
      errors.raise("%s: the padding must be at most half of the window", where)
    end
    return x._rank == 4 and fn(batch, how) or fn(batch, how):squeeze(1)
  end
end

convolution.max_pool2d, convolution.avg_pool2d = pooling_of("max_pool2d", largest), pooling_of("avg_pool2d", average)

return convolution
