-- Linear layers and embeddings.

local common = require("perigee.nn.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local native = require("perigee.nn.native")
local options = require("perigee.options")

local dense = {}

local OPTIONS = { tf32 = "boolean" }

--- The tensor cores' fast kernels need rows of a multiple of 16 bytes. From this many rows, copying the weight pays.
local ALIGNMENT, MIN_ROWS_TO_PAD = 8, 256

local as, reshape, store, widen = common.as, common.reshape, native.store, common.widen

local affine = gpu.custom_vjp(function(x, weight, bias, how)
  -- One row makes a sum, which the bias and an activation fuse with.
  local is_uniform = x._dtype == weight._dtype and (bias or x)._dtype == x._dtype
  if is_uniform and handle.count(x) == handle.extent(weight, 2) and handle.count(x) > 0 then
    local y = (widen(store(x)):unsqueeze(-2) * weight):sum(-1)
    return as(bias and y + bias or y, x)
  end
  local y = x:matmul(weight:t(), how)
  return bias and as(y + bias, y) or y
end, function(g, _, x, weight, bias, how)
  local count = 1
  for d = 1, x._rank - 1 do count = count * x:size(d) end
  local rows = store(reshape(g, { count, weight:size(1) }))
  return rows:matmul(weight, how):reshape(x.shape), rows:t():matmul(reshape(x, { count, weight:size(2) }), how),
    bias and store(rows:sum(1))
end)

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
  if not handle.dtype(weight).half or outputs % ALIGNMENT == 0 or handle.count(x) < MIN_ROWS_TO_PAD * inputs then
    return affine(x, weight, bias, how)
  end
  local key, margin = {}, { 0, -outputs % ALIGNMENT }
  for d = 1, x._rank do key[d] = d < x._rank and {} or { 1, outputs } end
  return affine(x, weight:pad({ margin, { 0, 0 } }), bias and bias:pad({ margin }), how)[key]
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
