-- Convolution and attention by cuDNN. Each function gives nothing if the device is not a GPU, if cuDNN is missing or
-- broken, or if it has no deterministic engine for the problem. The caller then takes its portable path.

local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local handle = require("perigee.array.handle")
local status = require("perigee.status")

local cudnn = {}

--- Each list has the height's number and then the width's.
---@class perigee.Convolution
---@field stride integer[]
---@field padding integer[]
---@field dilation integer[]
---@field groups integer
---@field tf32 boolean? Whether float32 operands may be rounded to 10 bits of fraction.

---@class perigee.Attention
---@field scale number
---@field causal boolean? Whether query i sees only the keys up to i.

---@type any
local Convolution = ctypes.typeof("perix_convolution")

---@param where string
---@param f function|ffi.cdata*
---@param a perigee.Array
---@param b perigee.Array
---@param how perigee.Convolution
---@param shape integer[]? A gradient's.
---@return perigee.Array?
local function convolution(where, f, a, b, how, shape)
  local c = Convolution()
  c.stride[0], c.stride[1] = how.stride[1], how.stride[2]
  c.padding[0], c.padding[1] = how.padding[1], how.padding[2]
  c.dilation[0], c.dilation[1] = how.dilation[1], how.dilation[2]
  c.groups, c.tf32 = how.groups, how.tf32 == true
  if shape then c.shape[0], c.shape[1], c.shape[2], c.shape[3] = shape[1], shape[2], shape[3], shape[4] end
  local result = handle.make(where, f, a, b, c)
  if result._storage ~= nil then return result end
end

--- The cross-correlation of `x`, {N, C, H, W}, with `w`, {K, C / groups, R, S}. It is channels-last if `x` is, and
--- otherwise row-major. A `w` that lies the other way is copied at each call.
---@param x perigee.Array
---@param w perigee.Array
---@param how perigee.Convolution
---@return perigee.Array?
function cudnn.convolve(x, w, how) return convolution("convolve", C.perix_convolve, x, w, how) end

--- The gradient of `x`, given that of the result. It is channels-last if `g` is.
---@param g perigee.Array
---@param w perigee.Array
---@param x_shape integer[]
---@param how perigee.Convolution
---@return perigee.Array?
function cudnn.convolve_input(g, w, x_shape, how)
  return convolution("convolve_input", C.perix_convolve_input, g, w, how, x_shape)
end

--- The gradient of `w`, given that of the result. It is channels-last if `x` is.
---@param g perigee.Array
---@param x perigee.Array
---@param w_shape integer[]
---@param how perigee.Convolution
---@return perigee.Array?
function cudnn.convolve_weight(g, x, w_shape, how)
  return convolution("convolve_weight", C.perix_convolve_weight, g, x, how, w_shape)
end

--- Attention for 16-bit floats. `q` is {B, H, Lq, D}, and `k` and `v` are {B, Hkv, Lk, D}, where Hkv divides H.
---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
---@param how perigee.Attention
---@return perigee.Array? out It has the shape of `q`, and lies in memory as {B, Lq, H, D}.
---@return perigee.Array? stats The log-sum-exp of each row of scaled scores, as float32 {B, H, Lq, 1}.
function cudnn.attend(q, k, v, how)
  local out, stats = handle.new(), handle.new()
  status.call("attend", C.perix_attend, out, stats, q, k, v, how.scale, how.causal == true)
  if out._storage ~= nil then return out, stats end
end

--- The gradients of `q`, `k` and `v`, given that of `out`. Each lies in memory as {B, L, H, D}. It may give nothing
--- where `attend` has given results.
---@param g perigee.Array
---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
---@param out perigee.Array
---@param stats perigee.Array
---@param how perigee.Attention
---@return perigee.Array? dq
---@return perigee.Array? dk
---@return perigee.Array? dv
function cudnn.attend_backward(g, q, k, v, out, stats, how)
  local dq, dk, dv = handle.new(), handle.new(), handle.new()
  local causal = how.causal == true
  status.call("attend_backward", C.perix_attend_backward, dq, dk, dv, g, q, k, v, out, stats, how.scale, causal)
  if dq._storage ~= nil then return dq, dk, dv end
end

return cudnn
