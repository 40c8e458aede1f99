-- Linear layers and embeddings.

local common = require("perigee.nn.common")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local dense = {}

local OPTIONS = { tf32 = "boolean" }

--- The tensor cores' fast kernels need rows of a multiple of 16 bytes. From this many rows, copying the weight pays.
local ALIGNMENT, MIN_ROWS_TO_PAD = 8, 256

--- `x:matmul(weight:t()) + bias`.
---@param x perigee.Array
---@param weight perigee.Array Of shape {outputs, inputs}.
---@param bias perigee.Array?
---@param how { tf32: boolean? }?
---@return perigee.Array
function dense.linear(x, weight, bias, how)
  common.check_floats("linear", "x", x, 1)
  common.check_floats("linear", "the weight", weight, 2, 2)
  local outputs, inputs = handle.extent(weight, 1), handle.extent(weight, 2)
  if handle.extent(x, x._rank) ~= inputs then
    errors.raise("linear: x of shape %s needs a weight of shape {outputs, %d}, got %s", handle.show_shape(x),
      x:size(-1),
      handle.show_shape(weight))
  end
  common.check_parameter("linear", "the bias", bias, { outputs })
  options.check("linear", how, OPTIONS)
  local y
  if handle.count(x) == inputs and x._dtype == weight._dtype and not os.NOGEMV then
    -- One row makes a sum that the bias, an activation and a residual all fuse with.
    y = (common.widen(x):unsqueeze(-2) * weight):sum(-1)
    return common.as(bias and y + bias or y, x)
  elseif handle.dtype(weight).half and outputs % ALIGNMENT ~= 0 and handle.count(x) >= MIN_ROWS_TO_PAD * inputs then
    local key = {}
    for d = 1, x._rank do key[d] = d < x._rank and {} or { 1, outputs } end
    y = x:matmul(weight:pad({ { 0, -outputs % ALIGNMENT }, { 0, 0 } }):t())[key]
  else
    y = x:matmul(weight:t(), how)
  end
  return bias and common.as(y + bias, y) or y
end

--- The weight's row for each index.
---@param indices perigee.Array From 1.
---@param weight perigee.Array
---@return perigee.Array
function dense.embedding(indices, weight)
  indices = common.positions("embedding", "the indices", indices)
  common.check_floats("embedding", "the weight", weight, 2, 2)
  return weight:take(indices, 1)
end

return dense
