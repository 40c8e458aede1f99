-- Convolution, and the windows that taper a signal.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local correlation = require("perigee.compose.correlation")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local signals = {}

--- From this many elements in the filter, three Fourier transforms are less work than the sums.
local MIN_TAPS_FOR_FFT = 512
local MAX_RANK = 3

--- The least length from this one on that has no prime factor above 5, which the transforms do fastest.
---@param least integer
---@return integer
local function fast_length(least)
  local best, fives = math.huge, 1
  while fives < 5 * least do
    local odd = fives
    while odd < 3 * least do
      local length = odd
      while length < least do length = 2 * length end
      best, odd = math.min(best, length), 3 * odd
    end
    fives = 5 * fives
  end
  return best
end

--- Part of the full convolution, as the sum of each window times the reversed filter.
---@param signal perigee.Array
---@param filter perigee.Array
---@param part integer[][] Its first and last index along each dimension.
---@return perigee.Array
local function by_sums(signal, filter, part)
  local starts, shape = {}, {}
  for d, range in ipairs(part) do starts[d], shape[d] = range[1] - filter:size(d), range[2] - range[1] + 1 end
  return correlation.correlate(signal, filter:flip(), starts, shape)
end

--- The same, by the convolution theorem.
---@param signal perigee.Array
---@param filter perigee.Array
---@param part integer[][]
---@return perigee.Array
local function by_transforms(signal, filter, part)
  local how, prefix = { s = {} }, handle.dtype(signal).kind == "complex" and "" or "r"
  for d = 1, #part do how.s[d] = fast_length(signal:size(d) + filter:size(d) - 1) end
  local forward, backward = gpu[prefix .. "fftn"], gpu["i" .. prefix .. "fftn"]
  return backward(forward(signal, how) * forward(filter, how), how)[part]:astype(signal.dtype)
end

---@class perigee.ConvolveOptions
---@field mode ("full"|"same"|"valid")?
---@field method ("direct"|"fft")?

local OPTIONS = { mode = "string", method = "string" }

--- The first and the last index of the full convolution that a mode keeps, along each dimension.
---@param signal perigee.Array
---@param filter perigee.Array
---@param mode string
---@return integer[][]
local function part_for(signal, filter, mode)
  local part = {}
  for d, length in ipairs(signal.shape) do
    local taps = filter:size(d)
    local centre = math.floor((taps - 1) / 2)
    part[d] = mode == "full" and { 1, length + taps - 1 } or mode == "same" and { centre + 1, centre + length }
      or mode == "valid" and { taps, length }
      or errors.raise("convolve: option 'mode' is \"full\", \"same\" or \"valid\", got \"%s\"", mode)
    if part[d][1] > part[d][2] then
      errors.raise("convolve: a filter of shape %s fits nowhere inside %s", handle.show_shape(filter),
        handle.show_shape(signal))
    end
  end
  return part
end

--- The convolution of two arrays with the same 1 to 3 dimensions. Beyond its ends the signal is 0.
---@param signal perigee.Array
---@param given perigee.Array|table
---@param how perigee.ConvolveOptions?
---@return perigee.Array
function signals.convolve(signal, given, how)
  common.check("convolve", signal, 1)
  local chosen = options.check("convolve", how, OPTIONS)
  local filter = common.array(given, signal, common.float_for_lists(signal))
  if filter._rank ~= signal._rank or filter._rank > MAX_RANK or signal:numel() * filter:numel() == 0 then
    errors.raise("convolve: expected two arrays with elements in the same 1 to %d dimensions, got the shapes %s and %s",
      MAX_RANK, handle.show_shape(signal), handle.show_shape(filter))
  end
  local dtype, part = gpu.result_type(signal, filter), part_for(signal, filter, chosen.mode or "full")
  local is_whole = not gpu.isdtype(dtype, { "real floating", "complex floating" })
  local method = chosen.method or not is_whole and filter:numel() >= MIN_TAPS_FOR_FFT and "fft" or "direct"
  if method ~= "direct" and (method ~= "fft" or is_whole) then
    errors.raise("convolve: option 'method' is \"direct\", or for floats \"fft\", got \"%s\" for %s", method, dtype)
  end
  local work = is_whole and (dtype == "uint64" and dtype or "int64") or gpu.result_type(dtype, "float32")
  local result = (method == "fft" and by_transforms or by_sums)(common.as(signal, work), common.as(filter, work), part)
  return is_whole and result or common.as(result, dtype)
end

-- ---- Windows ----

--- The modified Bessel function of order 0, by its power series, whose terms are all positive.
---@param x any An array or a number.
---@param largest number Of `x`.
---@return any
local function bessel_i0(x, largest)
  local quarter, sum = x * x * 0.25, 1
  for k = math.ceil(largest * 0.75) + 16, 1, -1 do sum = sum * quarter / (k * k) + 1 end
  return sum
end

local MAX_BETA = 100

--- Each is a function of the place in the window, from -1 to 1.
---@type table<string, fun(x: perigee.Array, beta: number): perigee.Array>
local WINDOWS = {
  bartlett = function(x) return 1 - x:abs() end,
  blackman = function(x) return (x * math.pi):cos() * 0.5 + (x * (2 * math.pi)):cos() * 0.08 + 0.42 end,
  hamming = function(x) return (x * math.pi):cos() * 0.46 + 0.54 end,
  hann = function(x) return (x * math.pi):cos() * 0.5 + 0.5 end,
  kaiser = function(x, beta) return bessel_i0((1 - x * x):sqrt() * beta, beta) / bessel_i0(beta, beta) end,
}

---@class perigee.TaperOptions
---@field periodic boolean? For a spectrum: a window that is one longer, without its last element.
---@field dtype string?
---@field device string?

local WINDOW_OPTIONS = { periodic = "boolean", dtype = true, device = true }

---@param name string
---@param length integer
---@param how perigee.TaperOptions?
---@param beta number?
---@return perigee.Array
local function window(name, length, how, beta)
  local chosen, count = options.check(name, how, WINDOW_OPTIONS), args.integer(name, "the length", length)
  local like = gpu.empty(0, { dtype = chosen.dtype, device = chosen.device })
  if count < 0 or not handle.is_float(like) then
    errors.raise("%s: expected a length from 0 up and a float dtype, got %d and %s", name, count,
      handle.dtype(like).name)
  end
  local span = count == 1 and 0 or chosen.periodic and count or count - 1
  local places = (common.range(count, like, "float64") * 2 - (span + 2)) / math.max(span, 1)
  return WINDOWS[name](places, beta or 0):astype(like.dtype)
end

for _, name in ipairs({ "bartlett", "blackman", "hamming", "hann" }) do
  ---@param length integer
  ---@param how perigee.TaperOptions?
  ---@return perigee.Array
  signals[name] = function(length, how) return window(name, length, how) end
end

---@param length integer
---@param beta number
---@param how perigee.TaperOptions?
---@return perigee.Array
function signals.kaiser(length, beta, how)
  if type(beta) ~= "number" or not (beta >= 0 and beta <= MAX_BETA) then
    errors.raise("kaiser: expected a beta from 0 to %d, got %s", MAX_BETA, errors.describe(beta))
  end
  return window("kaiser", length, how, beta)
end

return signals
