-- A small language model with dropout, bfloat16 weights and a tied embedding, which AdamW trains under gpu.graph.

local gpu = require("perigee")
local nn = require("perigee.nn")
local optim = require("perigee.optim")

local WORDS, WIDTH, BATCH = 11, 8, 16

local function loss_of(weights, words)
  local x = nn.dropout(nn.embedding(words, weights.embedding), 0.25)
  return nn.cross_entropy(nn.linear(nn.relu(x + weights.bias), weights.head), words % WORDS + 1)
end

-- Trains up to step `last`, from the checkpoint `from` or else from the start. It saves all that it has to `to`.
return function(from, last, to)
  local saved = from and gpu.load(from)
  if not saved then gpu.seed(5) end
  local weights = saved and saved.weights or {
    embedding = gpu.randn({ WORDS, WIDTH }, { dtype = "bfloat16" }),
    bias = gpu.randn(WIDTH, { dtype = "bfloat16" }),
  }
  weights.head = weights.embedding
  local optimiser, losses = optim.adamw(weights), saved and saved.losses or {}
  if saved then
    optimiser:set_state(saved.optimiser)
    gpu.default_generator():set_state(saved.generator)
  end
  local step = gpu.graph(function()
    local loss, gradients = gpu.value_and_grad(loss_of)(weights, gpu.randint(1, WORDS, BATCH))
    optim.clip_grad_norm_(gradients, 1)
    optimiser:step(gradients)
    return loss
  end)
  local text = gpu.explain(function()
    for i = #losses + 1, last do
      optimiser.rate = 0.2 * 0.97 ^ i
      losses[i] = step():item()
    end
  end)
  assert(not text:find("ran plainly"), text:match("ran plainly[^\n]*"))
  local generator = gpu.default_generator():state()
  gpu.save(to, { weights = weights, optimiser = optimiser.state, generator = generator, losses = losses })
  return losses
end
