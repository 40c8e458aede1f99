-- perigee.nn: the functions of neural networks, with PyTorch's values and layouts. Each is a composition that fuses.

local activation = require("perigee.nn.activation")
local arity = require("perigee.arity")
local convolution = require("perigee.nn.convolution")
local dense = require("perigee.nn.dense")
local dispatch = require("perigee.dispatch")
local normalisation = require("perigee.nn.normalisation")
local temporaries = require("perigee.nn.temporaries")

---@class perigee.nn
local nn = {
  relu = activation.relu,
  gelu = activation.gelu,
  silu = activation.silu,
  dropout = activation.dropout,
  log_softmax = activation.log_softmax,
  cross_entropy = require("perigee.nn.loss").cross_entropy,
  layer_norm = normalisation.layer_norm,
  rms_norm = normalisation.rms_norm,
  batch_norm = normalisation.batch_norm,
  embedding = dense.embedding,
  linear = dense.linear,
  rope = require("perigee.nn.attention").rope,
  attention = require("perigee.nn.attention").attention,
  conv1d = convolution.conv1d,
  conv2d = convolution.conv2d,
  max_pool2d = convolution.max_pool2d,
  avg_pool2d = convolution.avg_pool2d,
}

for name, layer in pairs(nn) do
  nn[name] = arity.guard(name, layer, true, temporaries.freed_after)
  dispatch.transparent[nn[name]] = true
end

return nn
