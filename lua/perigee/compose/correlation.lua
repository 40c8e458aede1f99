-- The sums of a filter's products with each window of a signal, of which a direct convolution is made.

local common = require("perigee.compose.common")
local gpu = require("perigee")
local handle = require("perigee.array.handle")

local correlation = {}

local RUN, WARPS, WARP = 9, 8, 32
local KERNELS = {
  float32 = ("correlate<float, %d, %d>"):format(RUN, WARPS), float64 = ("correlate<double, %d, %d>"):format(RUN, WARPS),
}

--- With fewer taps the sums are a short reduction, which fuses and shares its loads. With more, a thread's running sum
--- would lose digits.
local MIN_TAPS_FOR_KERNEL, MAX_TAPS_FOR_KERNEL = 28, 1024
--- A warp of the kernel stays within one row, so shorter rows would leave most of it idle.
local MIN_ROW_FOR_KERNEL = 64

--- Element `p` of the result is the sum over `k` of `filter[k] * signal[p + starts + k]`, with all counted from 0.
---@alias perigee.Correlate fun(signal: perigee.Array, filter: perigee.Array, starts: integer[], shape: integer[]): any

---@type perigee.Correlate
local function by_reduction(signal, filter, starts, shape)
  local margins, taps = {}, {}
  for d, start in ipairs(starts) do
    margins[d], taps[d] = { -start, start + shape[d] + filter:size(d) - 1 - signal:size(d) }, #starts + d
  end
  return (signal:pad(margins):sliding_windows(filter.shape) * filter):sum({ dims = taps })
end

---@param list integer[]
---@param absent integer
---@return table
local function in_three(list, absent)
  return { z = list[#list - 2] or absent, y = list[#list - 1] or absent, x = list[#list] }
end

local module

---@type perigee.Correlate
local by_kernel = gpu.custom_vjp(function(signal, filter, starts, shape)
  module = module or gpu.module('#include "perigee/detail/signal/correlate.cuh"\n')
  local result = gpu.empty(shape, { dtype = signal.dtype, device = signal.device })
  local warps = common.count(shape) / shape[#shape] * math.ceil(shape[#shape] / (RUN * WARP))
  module:kernel(KERNELS[signal.dtype]):launch({ grid = math.ceil(warps / WARPS), block = WARPS * WARP }, result,
    signal:contiguous(), filter:contiguous(), in_three(shape, 1), in_three(signal.shape, 1), in_three(filter.shape, 1),
    in_three(starts, 0))
  return result
end, function(g, _, signal, filter, starts)
  local mirrored = {}
  for d, start in ipairs(starts) do mirrored[d] = 1 - start - filter:size(d) end
  return correlation.correlate(g, filter:flip(), mirrored, signal.shape), by_reduction(signal, g, starts, filter.shape)
end)

--- The two arrays have one dtype, and every window overlaps the signal.
---@type perigee.Correlate
function correlation.correlate(signal, filter, starts, shape)
  local taps = filter:numel()
  local suits = KERNELS[handle.dtype(signal).name] and taps >= MIN_TAPS_FOR_KERNEL and taps <= MAX_TAPS_FOR_KERNEL
    and shape[#shape] >= MIN_ROW_FOR_KERNEL and filter:size(-1) > 1
    and signal.device == filter.device -- The reduction has the usual error for that.
  return (suits and by_kernel or by_reduction)(signal, filter, starts, shape)
end

return correlation
