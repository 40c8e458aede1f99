-- Real networks with random weights: GPT-2 small, ResNet-18 and a small classifier. peers/networks.py has the same for
-- PyTorch. Each row has a process of its own, so that its peak memory is its own.

local gpu = require("perigee")
local goals = require("bench.goals")
local gpt2 = require("examples.gpt2.model")
local harness = require("bench.harness")
local nn = require("perigee.nn")
local optim = require("perigee.optim")
local resnet = require("examples.resnet.model")

--- The CPU gets shapes that only show that the rows run.
local GPT2 = harness.on_gpu and { layers = 12, width = 768, words = 50257, context = 1024, batch = 8, length = 512 }
  or { layers = 1, width = 64, words = 50, context = 16, batch = 2, length = 8 }
local PICTURES = harness.on_gpu and { 32, 3, 224, 224 } or { 1, 3, 32, 32 }

--- Each is drawn in its own dtype, so that making the weights takes no more memory than they do.
---@param shape integer[]
---@param dtype string?
---@param scale number?
---@return perigee.Array
local function normal(shape, dtype, scale) return gpu.randn(shape, { dtype = dtype }):multiply_(scale or 0.02) end

---@param dtype string
---@return gpt2.Weights
local function gpt2_weights(dtype)
  local width = GPT2.width
  local function linear(outputs, inputs)
    return { weight = normal({ outputs, inputs }, dtype), bias = normal({ outputs }, dtype) }
  end
  local function norm() return { weight = normal({ width }, dtype):add_(1), bias = normal({ width }, dtype) } end
  local w = {
    wte = normal({ GPT2.words, width }, dtype), wpe = normal({ GPT2.context, width }, dtype), ln_f = norm(), h = {},
  }
  for i = 1, GPT2.layers do
    w.h[i] = {
      ln_1 = norm(), attention = linear(3 * width, width), projection = linear(width, width),
      ln_2 = norm(), up = linear(4 * width, width), down = linear(width, 4 * width),
    }
  end
  return w
end

--- Times a call and its wait, and then checks it.
---@param call fun(): any
---@param check fun()
---@return bench.Figures
local function measure(call, check)
  local function run()
    call():free()
    gpu.sync()
  end
  for _ = 1, 6 do run() end
  local figures = harness.measure({ ours = harness.repeated(run), rounds = 21, seconds = 0.5, warm_up = 0.5 })
  figures.peak = gpu.stats().peak_bytes
  check()
  return figures
end

--- Each call takes the next position, round the middle of the cache.
---@param wrap fun(fn: function): any
---@return bench.Figures
local function decode(wrap)
  local w, half = gpt2_weights("float16"), GPT2.context / 2
  local caches, tokens = gpt2.caches(w, 1, GPT2.context), gpu.randint(1, GPT2.words, { 1, 4 })
  local token, calls = tokens[{ {}, { 1, 1 } }], 0
  local step = wrap(function(own, past) return gpt2.next_logits(w, own, caches, past):eval() end)
  return measure(function()
    calls = calls + 1
    return step(token, half + calls % 8)
  end, function()
    local last
    for i = 1, 4 do last = step(tokens[{ {}, { i, i } }]:clone(), i - 1) end
    assert(last:allclose(gpt2.next_logits(w, tokens), { atol = 0.02 }), "the cache gives other logits")
  end)
end

---@param w table
---@param loss function
---@param optimiser perigee.Optimiser
---@param x perigee.Array
---@param y perigee.Array
---@return bench.Figures
local function train(w, loss, optimiser, x, y)
  local step = gpu.graph(function(...)
    local value, gradients = gpu.value_and_grad(loss)(w, ...)
    optimiser:step(gradients)
    return value
  end)
  local first = step(x, y):item()
  return measure(function() return step(x, y) end, function()
    assert(loss(w, x, y):item() < first, "the loss has not fallen")
  end)
end

---@return bench.Figures
local function train_gpt2()
  local w, shape = gpt2_weights("bfloat16"), { GPT2.batch, GPT2.length }
  local adam = optim.adamw(w, { rate = 1e-4 })
  return train(w, gpt2.loss, adam, gpu.randint(1, GPT2.words, shape), gpu.randint(1, GPT2.words, shape))
end

---@return bench.Figures
local function train_classifier()
  local w = { a = normal({ 256, 784 }), b = normal({ 256 }), c = normal({ 10, 256 }), d = normal({ 10 }) }
  local function loss(own, x, y)
    return nn.cross_entropy(nn.linear(nn.relu(nn.linear(x, own.a, own.b)), own.c, own.d), y)
  end
  return train(w, loss, optim.sgd(w, { rate = 1e-3 }), normal({ 128, 784 }, nil, 1), gpu.randint(1, 10, 128))
end

---@param tf32 boolean
---@return bench.Figures
local function classify(tf32)
  local w, x = resnet.random(), normal(PICTURES, nil, 1)
  local forward = gpu.graph(function(pictures) return resnet.forward(w, pictures, { tf32 = tf32 }) end)
  return measure(function() return forward(x) end, function()
    local expected = resnet.forward(w, x[{ { 1, 1 } }])
    assert((forward(x)[{ { 1, 1 } }] - expected):abs():max() < 0.02 * expected:abs():max(),
      "the batch gives other logits")
  end)
end

local function plainly(fn) return fn end

---@type bench.Row[]
local rows = {}

---@param name string
---@param own bench.Goal[]
---@param figures fun(): bench.Figures
local function define(name, own, figures)
  rows[#rows + 1] = {
    name = "network/" .. name, goals = own, peer = harness.on_gpu and { network = name } or nil, measure = figures,
    alone = true, unwarmed = not harness.on_gpu,
  }
end

define("decode-graph", { goals.decode_graph, goals.network_memory }, function() return decode(gpu.graph) end)
define("decode", { goals.decode }, function() return decode(plainly) end)
define("train", { goals.train, goals.network_memory }, train_gpt2)
define("train-default", {}, train_gpt2)
define("classifier", { goals.classifier }, train_classifier)
define("classifier-captured", {}, train_classifier)
define("resnet", { goals.resnet }, function() return classify(false) end)
define("resnet-tf32", { goals.resnet }, function() return classify(true) end)

return rows
