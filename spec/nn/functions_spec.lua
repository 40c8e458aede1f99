local gpu = require("perigee")
local nn = require("perigee.nn")
local pytorch = require("spec.nn.pytorch")
local support = require("spec.support")

local floats, raises = pytorch.floats, support.raises

local function empty(shape, dtype) return gpu.empty(shape, { dtype = dtype }) end
local function labels(list) return gpu.array(list, { dtype = "int64" }) end

describe("dropout", function()
  it("zeroes a share p, scales the rest, and gives the gradient the same mask", function()
    local x = floats({ 4000 }, 1):abs():add_(1)
    local g, y = gpu.grad(function(own)
      local dropped = nn.dropout(own, 0.75, { generator = gpu.generator(1) })
      return dropped:sum({}), dropped
    end)(x)
    local kept, values, results = 0, x:totable(), y:totable()
    for i, slope in ipairs(g:totable()) do
      assert(slope == 0 or slope == 4)
      assert(results[i] == slope * values[i])
      kept = kept + slope / 4
    end
    assert.near(1000, kept, 120)
  end)

  it("takes no draw when it drops nothing", function()
    local x, g = floats({ 3 }, 1), gpu.generator(1)
    assert.is_true(rawequal(x, nn.dropout(x, 0, { generator = g })))
    assert.is_true(rawequal(x, nn.dropout(x, 0.5, { generator = g, training = false })))
    assert.equal(gpu.generator(1):state(), g:state())
  end)
end)

describe("cross_entropy", function()
  it("has the right gradient for logits too large to hold their sum's logarithm", function()
    local logits = gpu.array({ { 2 ^ 60, 2 ^ 60 } }, { dtype = "float64" })
    local g = gpu.grad(nn.cross_entropy)(logits, labels({ 1 })):totable()[1]
    assert.near(-0.5, g[1], 1e-12)
    assert.near(0.5, g[2], 1e-12)
  end)
end)

describe("linear", function()
  it("gives the product's dtype whatever the bias holds, for one row as for several", function()
    for rows = 1, 2 do
      local y = nn.linear(floats({ rows, 5 }, 1, "float32"), floats({ 4, 5 }, 2, "float32"),
        floats({ 4 }, 3, "float64"))
      assert.equal("float32", y.dtype)
    end
  end)
end)

describe("perigee.nn refuses, at the caller's line,", function()
  local x, pictures, heads = empty({ 2, 3 }), empty({ 1, 4, 5, 5 }), empty({ 2, 4, 3, 8 })

  it("what is not an array of floats", function()
    raises(function() nn.relu(3) end, "relu: x: expected an array, got 3")
    raises(function() nn.silu(empty({ 2 }, "int32")) end, "silu: x must hold floats, got int32")
    raises(function() nn.layer_norm(x, { 3 }) end, "layer_norm: the weight: expected an array")
    raises(function() nn.embedding(x, labels({ 1 })) end, "embedding: the indices must be integers")
  end)

  it("shapes that do not go together", function()
    raises(function() nn.linear(x, empty({ 3, 4 })) end, "needs a weight of shape {outputs, 3}, got {3, 4}")
    raises(function() nn.linear(x, empty({ 4, 3 }), empty({ 1 })) end, "the bias must have the shape {4}, got {1}")
    raises(function() nn.rms_norm(x, empty({ 2 })) end, "the weight must have the shape {3}, got {2}")
    raises(function() nn.cross_entropy(x, labels({ 1, 2, 3 })) end, "need labels of shape {2}, got {3}")
    raises(function() nn.cross_entropy(x, empty({ 2 })) end, "labels must be integers, or probabilities")
    raises(function() nn.cross_entropy(empty({ 2, 0 }), labels({ 1, 1 })) end, "no classes")
    raises(function() nn.conv2d(pictures, empty({ 2, 3, 1, 1 })) end, "does not go with the 4 channels")
    raises(function() nn.conv2d(pictures, empty({ 2, 4, 6, 1 })) end, "a window of 6 does not fit in 5")
    raises(function() nn.conv1d(pictures, empty({ 2, 4, 1 })) end, "x must have 2 or 3 dimensions")
    raises(function() nn.max_pool2d(empty({ 1, 0, 3 }), 2, { padding = 1 }) end, "no elements")
    raises(function() nn.attention(heads, empty({ 2, 3, 3, 8 }), empty({ 2, 3, 3, 8 })) end, "must have the shapes")
    raises(function() nn.attention(heads, heads, heads, { mask = x }) end, "a mask of shape {2, 3} does not broadcast")
    raises(function() nn.rope(x) end, "the last dimension must be even")
  end)

  it("mixed dtypes in a convolution or in attention", function()
    raises(function() nn.conv2d(pictures, empty({ 2, 4, 1, 1 }, "float16")) end, "convert one with astype")
    raises(function() nn.attention(x, x, empty({ 2, 3 }, "float16")) end, "must have one dtype")
    raises(function() nn.attention(x, x, x, { mask = labels({ 1, 1 }) }) end, "the mask must be bool or floats")
  end)

  it("options that are unknown or out of range", function()
    raises(function() nn.relu(x, true) end, "argument 2")
    raises(function() nn.gelu(x, { approximate = "fast" }) end, '"none" or "tanh"')
    raises(function() nn.dropout(x, 1.5) end, "a probability from 0 to 1")
    raises(function() nn.log_softmax(x, 0) end, "log_softmax: ", "dimension")
    raises(function() nn.layer_norm(x, nil, nil, { eps = -1 }) end, "'eps' must be at least 0")
    raises(function() nn.batch_norm(x) end, "{ training = true }")
    raises(function() nn.batch_norm(x, nil, nil, nil, nil, { training = true, momentum = 2 }) end, "from 0 to 1")
    raises(function() nn.batch_norm(empty({ 1, 3 }), nil, nil, nil, nil, { training = true }) end, "more than one")
    raises(function() nn.cross_entropy(x, x, { reduction = "meen" }) end, "did you mean 'mean'?")
    raises(function() nn.cross_entropy(x, x, { label_smoothing = 2 }) end, "from 0 to 1")
    raises(function() nn.cross_entropy(x, x, { ignore_index = 1 }) end, "needs labels that are integers")
    raises(function() nn.avg_pool2d(pictures, 2, { strides = 1 }) end, "did you mean 'stride'?")
    raises(function() nn.avg_pool2d(pictures, 2, { stride = 0 }) end, "the stride must be at least 1")
    raises(function() nn.max_pool2d(pictures, 2, { padding = 2 }) end, "at most half of the window")
    raises(function() nn.rope(heads, { base = 0 }) end, "'base' must be above 0")
  end)

  it("an offset that would run along the keys or the features, or that hides every key", function()
    raises(function() nn.attention(x, x, x, { offset = 1 }) end, "goes with { causal = true }")
    raises(function() nn.attention(x, x, x, { causal = true, offset = -1 }) end, "must be at least 0")
    raises(function() nn.attention(x, x, x, { causal = true, offset = labels({ 0, 1 }) }) end, "broadcast to {1, 1}")
    raises(function() nn.rope(heads, { offset = labels({ 0, 1, 2, 3 }) }) end, "broadcast to {2, 4, 1, 1}")
  end)

  it("a label or an index that is not from 1 to the count, by the next wait", function()
    for _, bad in ipairs({ 0, -1, 4 }) do
      local logits = floats({ 2, 3 }, 1, "float64")
      raises(function() nn.cross_entropy(logits, labels({ 1, bad })):item() end, "out of range")
      raises(function() nn.embedding(labels({ 1, bad }), logits:t()):totable() end, "out of range")
    end
  end)
end)
