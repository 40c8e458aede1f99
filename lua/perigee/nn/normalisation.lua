-- Layer, RMS and batch normalisation, which differ only in their dimensions and in whether they subtract the mean.

local common = require("perigee.nn.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local native = require("perigee.nn.native")
local options = require("perigee.options")
local sum_broadcast = require("perigee.compose.common").sum_broadcast

local normalisation = {}

local as, check_floats, check_parameter, widen = common.as, common.check_floats, common.check_parameter, common.widen
local store = native.store

---@class perigee.Normalisation
---@field along table The options of the reductions.
---@field eps number
---@field centres boolean

--- The gradient of a parameter that has been broadcast.
---@param g perigee.Array
---@param parameter perigee.Array
---@return perigee.Array
local function summed_to(g, parameter)
  return as(sum_broadcast(g, parameter.shape):reshape(parameter.shape), parameter)
end

--- The result, the reciprocal of the deviation, and the mean if that is subtracted. One kernel computes them, and `x`
--- too if that is pending, as the sum of a residual connection is.
local normalise = gpu.custom_vjp(function(x, weight, bias, how)
  local centred = widen(x)
  local mean = how.centres and centred:mean(how.along)
  if mean then centred = centred - mean end
  local scale = (centred:square():mean(how.along) + how.eps):rsqrt()
  local y = weight and centred * scale * weight or centred * scale
  y = as(bias and y + bias or y, x)
  store(y, scale, x)
  return y, scale, mean
end, function(gs, ys, x, weight, bias, how)
  local g, scale, mean = gs[1], ys[2], ys[3]
  local count = x:numel() / math.max(scale:numel(), 1)
  local function centred() return mean and widen(x) - mean or widen(x) end
  local of_weight, of_bias = weight and summed_to(g * centred() * scale, weight), bias and summed_to(widen(g), bias)
  if weight or bias then store(of_weight or of_bias, of_bias or of_weight) end
  local of_unit = weight and widen(g) * weight or widen(g)
  local of_x = of_unit - centred() * (((of_unit * centred()):mean(how.along) + gs[2] / count) * scale * scale)
  if mean then of_x = of_x - (of_unit:mean(how.along) - gs[3] / (scale * count)) end
  return as(of_x * scale, x), of_weight, of_bias
end)

---@param where string
---@param eps number
local function check_eps(where, eps)
  if eps < 0 or eps ~= eps then errors.raise("%s: option 'eps' must be at least 0, got %s", where, eps) end
end

local EPS_OPTIONS = { eps = "number" }
local LAST = { dims = -1, keepdims = true }

--- Normalises over as many of the last dimensions as the parameters have.
---@param where string
---@param x perigee.Array
---@param weight perigee.Array?
---@param bias perigee.Array?
---@param eps number
---@return perigee.Array
local function over_last(where, x, weight, bias, eps)
  local parameter, shape, along = weight or bias, { x:size(-1) }, LAST
  if parameter and handle.is(parameter) and parameter._rank > 1 and parameter._rank <= x._rank then
    shape, along = {}, { dims = {}, keepdims = true }
    for d = 1, parameter._rank do
      along.dims[d] = x._rank - parameter._rank + d
      shape[d] = x:size(along.dims[d])
    end
  end
  check_eps(where, eps)
  check_parameter(where, "the weight", weight, shape)
  check_parameter(where, "the bias", bias, shape)
  return (normalise(x, weight, bias, { along = along, eps = eps, centres = where == "layer_norm" }))
end

---@param x perigee.Array
---@param weight perigee.Array?
---@param bias perigee.Array?
---@param how { eps: number? }?
---@return perigee.Array
function normalisation.layer_norm(x, weight, bias, how)
  check_floats("layer_norm", "x", x, 1)
  return over_last("layer_norm", x, weight, bias, options.check("layer_norm", how, EPS_OPTIONS).eps or 1e-5)
end

---@param x perigee.Array
---@param weight perigee.Array?
---@param how { eps: number? }? By default `eps` is the epsilon of the dtype that the work is done in.
---@return perigee.Array
function normalisation.rms_norm(x, weight, how)
  check_floats("rms_norm", "x", x, 1)
  local eps = options.check("rms_norm", how, EPS_OPTIONS).eps or x.dtype == "float64" and 2 ^ -52 or 2 ^ -23
  return over_last("rms_norm", x, weight, nil, eps)
end

---@class perigee.BatchNormOptions
---@field training boolean? Use the batch's statistics, and move the running ones toward them.
---@field momentum number?
---@field eps number?

local BATCH_OPTIONS = { training = "boolean", momentum = "number", eps = "number" }

--- Normalises each channel, which is dimension 2.
---@param x perigee.Array
---@param running_mean perigee.Array?
---@param running_var perigee.Array?
---@param weight perigee.Array?
---@param bias perigee.Array?
---@param how perigee.BatchNormOptions?
---@return perigee.Array
function normalisation.batch_norm(x, running_mean, running_var, weight, bias, how)
  check_floats("batch_norm", "x", x, 2)
  local chosen, channels, line, others = options.check("batch_norm", how, BATCH_OPTIONS), x:size(2), {}, {}
  for d = 1, x._rank do line[d], others[#others + 1] = d == 2 and channels or 1, d ~= 2 and d or nil end
  local function per_channel(what, parameter)
    check_parameter("batch_norm", what, parameter, { channels })
    return parameter and parameter:reshape(line)
  end
  local mean, var = per_channel("the running mean", running_mean), per_channel("the running variance", running_var)
  local eps, momentum = chosen.eps or 1e-5, chosen.momentum or 0.1
  check_eps("batch_norm", eps)
  if not (momentum >= 0 and momentum <= 1) then
    errors.raise("batch_norm: option 'momentum' is from 0 to 1, got %s", momentum)
  end
  weight, bias = per_channel("the weight", weight), per_channel("the bias", bias)
  if not mean ~= not var or not mean and not chosen.training then
    errors.raise("batch_norm: give both the running mean and variance, or neither with { training = true }")
  end
  if not chosen.training then
    local scale = (widen(gpu.stop_gradient(var)) + eps):rsqrt()
    local y = (widen(x) - gpu.stop_gradient(mean)) * (weight and scale * weight or scale)
    return as(bias and y + bias or y, x)
  end
  if x:numel() <= channels then errors.raise("batch_norm: training needs more than one value for each channel") end
  if mean then
    local values = widen(gpu.stop_gradient(x))
    mean:copy_from(widen(mean) * (1 - momentum) + values:mean({ dims = others, keepdims = true }) * momentum)
    var:copy_from(widen(var) * (1 - momentum) + values:var({ dims = others, keepdims = true,
      correction = 1 }) * momentum)
  end
  return (normalise(x, weight, bias, { along = { dims = others, keepdims = true }, eps = eps, centres = true }))
end

return normalisation
