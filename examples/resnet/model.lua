-- ResNet-18 for inference, as a plain function over a table of arrays that has the names of timm and torchvision.

local gpu, nn = require("perigee"), require("perigee.nn")

local model = {}

local WIDTHS, BLOCKS, CLASSES = { 64, 128, 256, 512 }, 2, 1000

--- The shape of each array that `model.forward` reads, by name.
---@return table<string, integer[]>
function model.shapes()
  local shapes, inputs = { ["fc.weight"] = { CLASSES, WIDTHS[#WIDTHS] }, ["fc.bias"] = { CLASSES } }, WIDTHS[1]
  local function add(convolution, norm, shape)
    shapes[convolution .. ".weight"] = shape
    for _, name in ipairs({ ".weight", ".bias", ".running_mean", ".running_var" }) do
      shapes[norm .. name] = { shape[1] }
    end
  end
  add("conv1", "bn1", { inputs, 3, 7, 7 })
  for stage, width in ipairs(WIDTHS) do
    for block = 0, BLOCKS - 1 do
      local at = ("layer%d.%d."):format(stage, block)
      add(at .. "conv1", at .. "bn1", { width, inputs, 3, 3 })
      add(at .. "conv2", at .. "bn2", { width, width, 3, 3 })
      if inputs ~= width then add(at .. "downsample.0", at .. "downsample.1", { width, inputs, 1, 1 }) end
      inputs = width
    end
  end
  return shapes
end

--- Random weights of those shapes, scaled so that the activations stay in float16's range.
---@param dtype string?
---@return table<string, perigee.Array>
function model.random(dtype)
  local w = {}
  for name, shape in pairs(model.shapes()) do
    local values = #shape == 1 and gpu.rand(shape) + 0.5 or gpu.randn(shape)
    w[name] = (values / math.sqrt(values:numel() / shape[1])):astype(dtype or "float32"):eval()
  end
  return w
end

--- The same values, with each pixel's channels side by side in memory. The copy fuses with the work that makes them.
---@param x perigee.Array
---@return perigee.Array
local function channels_last(x) return x:permute({ 1, 3, 4, 2 }):contiguous():permute({ 1, 4, 2, 3 }) end

--- The logits of each picture, of shape {batch, 1000}.
---@param w table<string, perigee.Array>
---@param pictures perigee.Array Of shape {batch, 3, height, width}, normalised, and of the weights' dtype.
---@param how { tf32: boolean? }? Whether float32 may be multiplied in TF32.
---@return perigee.Array
function model.forward(w, pictures, how)
  local tf32 = how and how.tf32 or false
  -- Tensor cores are faster on channels-last memory, and nn.conv2d keeps the layout that it is given.
  local uses_tensor_cores = tf32 or pictures.dtype == "float16" or pictures.dtype == "bfloat16"
  local function laid_out(x) return uses_tensor_cores and channels_last(x) or x end

  local function convolve(x, convolution, norm, stride)
    local weight = w[convolution .. ".weight"]
    local y = nn.conv2d(x, weight, nil, { stride = stride, padding = (weight:size(3) - 1) / 2, tf32 = tf32 })
    return nn.batch_norm(y, w[norm .. ".running_mean"], w[norm .. ".running_var"], w[norm .. ".weight"],
      w[norm .. ".bias"])
  end

  local x = nn.relu(convolve(laid_out(pictures), "conv1", "bn1", 2))
  x = laid_out(nn.max_pool2d(x, 3, { stride = 2, padding = 1 }))
  for stage = 1, #WIDTHS do
    for block = 0, BLOCKS - 1 do
      local at, stride = ("layer%d.%d."):format(stage, block), stage > 1 and block == 0 and 2 or 1
      local y = laid_out(nn.relu(convolve(x, at .. "conv1", at .. "bn1", stride)))
      local shortcut = stride == 1 and x or convolve(x, at .. "downsample.0", at .. "downsample.1", stride)
      x = laid_out(nn.relu(convolve(y, at .. "conv2", at .. "bn2", 1) + shortcut))
    end
  end
  return nn.linear(x:mean({ dims = { 3, 4 } }), w["fc.weight"], w["fc.bias"], { tf32 = tf32 })
end

return model
