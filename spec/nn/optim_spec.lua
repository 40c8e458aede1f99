local gpu = require("perigee")
local optim = require("perigee.optim")
local pytorch = require("spec.nn.pytorch")
local runs = require("spec.nn.pytorch_cases").optimisers
local support = require("spec.support")

local floats, raises = pytorch.floats, support.raises

-- The steps of `run` in pytorch_cases.py. For 16-bit weights it gives their master copies.
local function train(run, dtype, as_graph)
  local weights, norms = { floats({ 3, 4 }, 1, dtype), floats({ 4 }, 2, dtype) }, {}
  local optimiser = optim[run.name](weights, run.options)
  local function step(gradients)
    local norm = run.limit and optim.clip_grad_norm_(gradients, run.limit)
    optimiser:step(gradients)
    return norm
  end
  step = as_graph and gpu.graph(step) or step
  local text = gpu.explain(function()
    for i = 1, 5 do
      optimiser.rate = 0.125 / i
      norms[i] = step({ floats({ 3, 4 }, 10 * i, dtype), floats({ 4 }, 10 * i + 1, dtype) })
    end
  end)
  assert.is_nil(text:match("ran plainly[^\n]*"))
  local precise = optimiser.state.master or weights
  for i, norm in ipairs(norms) do norms[i] = norm:item() end
  return { precise[1], precise[2], run.limit and gpu.array(norms, { dtype = "float64" }) }, weights
end

describe("perigee.optim takes PyTorch's steps at a changing rate, for", function()
  for _, run in ipairs(runs) do
    it(run.title, function() pytorch.compare(run.expected, train(run, "float64"), pytorch.TOLERANCE.float64) end)

    it(run.title .. ", in a graph" .. (run.limit and "" or " #gpu"), function()
      pytorch.compare(run.expected, train(run, "float64", true), pytorch.TOLERANCE.float64)
    end)

    it(run.title .. ", in float32 copies of 16-bit weights" .. (run.title == "sgd" and "" or " #gpu"), function()
      local masters, weights = train(run, "bfloat16")
      -- Clipping rounds the gradients again.
      pytorch.compare(run.expected, masters, run.limit and 1e-3 or pytorch.TOLERANCE.float32)
      assert.same(masters[2]:astype("bfloat16"):totable(), weights[2]:totable())
    end)
  end
end)

describe("an optimiser", function()
  local function pair(a, b, dtype) return gpu.array({ a, b }, { dtype = dtype or "float64" }) end

  it("counts and updates a tied weight once", function()
    local w, g = pair(1, 2), pair(3, 4)
    local gradients = { a = g, b = { g } }
    assert.equal(5, optim.clip_grad_norm_(gradients, 100):item())
    optim.sgd({ a = w, b = { w } }, { rate = 1 }):step(gradients)
    assert.same({ -2, -2 }, w:totable())
  end)

  it("refuses two gradients for a tied weight, and a tie that has been undone", function()
    local w = pair(1, 2)
    local weights = { a = w, b = w }
    local optimiser = optim.sgd(weights, { rate = 1 })
    raises(function() optimiser:step({ a = pair(1, 2), b = pair(1, 2) }) end, "gradients.a and gradients.b must be one")
    raises(function() optimiser:step({}) end, "gradients.a must be an array")
    weights.b = pair(1, 2)
    raises(function() optimiser:step({ a = w, b = w }) end, "weights.b is not the array")
  end)

  it("refuses weights that share elements, but not separate parts of one array", function()
    local w, buffer = gpu.empty({ 2, 2 }), gpu.buffer("float", 2)
    raises(function() optim.sgd({ a = w, b = w:t() }) end, "weights.a and weights.b share memory")
    raises(function() optim.sgd({ gpu.wrap(buffer), gpu.wrap(buffer) }) end, "share memory")
    optim.sgd({ w[1], w[2] })
    optim.sgd({ w:t()[1], w:t()[2] })
  end)

  it("goes on from a 16-bit weight that the program has changed, and not from its master copy", function()
    local w = pair(1, 1, "bfloat16")
    local optimiser = optim.sgd(w, { rate = 2 ^ -12 })
    optimiser:step(pair(1, 1, "bfloat16"))
    w[2] = 3
    optimiser:step(pair(1, 1, "bfloat16"))
    assert.same({ 1 - 2 ^ -11, 3 - 2 ^ -12 }, optimiser.state.master:totable())
    assert.same({ 1, 3 }, w:totable())
  end)

  it("asks `decays` about each weight, by its path", function()
    local paths = {}
    optim.sgd({ layers = { { bias = pair(1, 2) } }, top = pair(1, 2) }, {
      decays = function(path) paths[#paths + 1] = path end,
    })
    assert.same({ "layers[1].bias", "top" }, paths)
  end)

  it("refuses bad weights and options", function()
    local w = pair(1, 2)
    raises(function() optim.sgd({}) end, "there is no array in the weights")
    raises(function() optim.sgd({ a = { pair(1, 2, "int32") } }) end, "weights.a[1] must hold floats, got int32")
    raises(function() optim.adamw(w, { lr = 1 }) end, "unknown option 'lr'", "rate")
    raises(function() optim.adamw(w, { rate = -1 }) end, "'rate' must be at least 0")
    raises(function() optim.adamw(w, { betas = { 0.9 } }) end, "a list of two")
    raises(function() optim.adamw(w, { betas = { 0.9, 1 } }) end, "below 1")
    raises(function() optim.sgd(w, { nesterov = true }) end, "needs a momentum")
    raises(function() optim.clip_grad_norm_(w, 0) end, "the limit must be a number above 0")
  end)

  it("refuses gradients that do not match, and changes nothing", function()
    local weights, g = { a = pair(1, 2), b = { pair(3, 4) } }, pair(1, 1)
    local optimiser = optim.adamw(weights)
    raises(function() optimiser:step({ a = g }) end, "gradients.b[1] must be an array of shape {2}, got nil")
    raises(function() optimiser:step({ a = g, b = { gpu.empty(1) } }) end, "gradients.b[1]", "got {1}")
    raises(function() optimiser:step({ a = g, b = { pair(1, 1, "int32") } }) end, "gradients.b[1] must hold floats")
    raises(function() optimiser:step({ a = g, b = { g }, c = g }) end, "an entry too many, 'c'")
    raises(function() optimiser.step({ a = g, b = { g } }) end, "call it with a colon")
    assert.same({ 1, 2 }, weights.a:totable())
    assert.equal(0, optimiser.state.steps:item())
  end)

  it("refuses to step after an assignment that would have no effect", function()
    local g = { pair(1, 1) }
    local function after(change)
      local weights = { pair(1, 2) }
      local optimiser = optim.sgd(weights)
      change(optimiser, weights)
      return function() optimiser:step(g) end
    end
    raises(after(function(_, weights) weights[1] = pair(0, 0) end), "weights[1] is not the array")
    raises(after(function(optimiser) optimiser.lr = 1 end), "has no option 'lr'")
    raises(after(function(optimiser) optimiser.state = {} end), "call optimiser:set_state(state)")
    raises(after(function(optimiser) optimiser.momentum = 0.9 end), "when the optimiser is made")
  end)

  it("refuses the state of another method, and one that has been narrowed", function()
    local w = pair(1, 2)
    local optimiser, narrow = optim.adamw(w), optim.adamw(pair(1, 2, "float32"))
    raises(function() optimiser:set_state(optim.sgd(w).state) end, "state.mean must be an array")
    raises(function() optimiser:set_state(narrow.state) end, "state.mean must hold float64, got float32")
  end)
end)
