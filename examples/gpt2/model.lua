-- GPT-2, as plain functions over a table of weights.

local gpu, nn = require("perigee"), require("perigee.nn")

local model = {}

local HEAD_SIZE, TANH = 64, { approximate = "tanh" }

---@alias gpt2.Layer { weight: perigee.Array, bias: perigee.Array }
---@alias gpt2.Weights { wte: perigee.Array, wpe: perigee.Array, ln_f: gpt2.Layer, h: table<string, gpt2.Layer>[] }

---@param x perigee.Array
---@param layer gpt2.Layer
local function norm(x, layer) return nn.layer_norm(x, layer.weight, layer.bias) end

---@param x perigee.Array
---@param layer gpt2.Layer
local function linear(x, layer) return nn.linear(x, layer.weight, layer.bias) end

--- Self-attention. With a cache, `x` goes on from `past` earlier tokens, whose keys and values that holds.
---@param x perigee.Array Of shape {batch, length, width}.
---@param block table<string, gpt2.Layer>
---@param cache perigee.Array?
---@param positions perigee.Array
---@param past integer?
local function attend(x, block, cache, positions, past)
  local batch, length = x:size(1), x:size(2)
  local all = linear(x, block.attention):reshape({ batch, length, 3, -1, HEAD_SIZE }):permute({ 3, 1, 4, 2, 5 })
  local keys_and_values = cache or all[{ { 2, 3 } }]
  if cache then cache[{ {}, {}, {}, positions }] = all[{ { 2, 3 } }] end
  local heads = nn.attention(all[1], keys_and_values[1], keys_and_values[2], { causal = true, offset = past })
  return linear(heads:transpose(2, 3):contiguous():reshape(x.shape), block.projection)
end

--- The last layer's output for each token.
---@param w gpt2.Weights
---@param tokens perigee.Array Of shape {batch, length}, from 1.
---@param caches perigee.Array[]? From `model.caches`.
---@param past integer? How many tokens they hold.
function model.forward(w, tokens, caches, past)
  local positions = gpu.range(1, tokens:size(2)) + (past or 0)
  local x = nn.embedding(tokens, w.wte) + nn.embedding(positions, w.wpe)
  for i, block in ipairs(w.h) do
    x = x + attend(norm(x, block.ln_1), block, caches and caches[i], positions, past)
    x = x + linear(nn.gelu(linear(norm(x, block.ln_2), block.up), TANH), block.down)
  end
  return norm(x, w.ln_f)
end

--- The logits of the token after the last one.
---@param w gpt2.Weights
---@param tokens perigee.Array
---@param caches perigee.Array[]?
---@param past integer?
function model.next_logits(w, tokens, caches, past)
  return nn.linear(model.forward(w, tokens, caches, past)[{ {}, -1 }], w.wte)
end

--- The mean loss of predicting `targets`, which are the tokens one place on.
---@param w gpt2.Weights
---@param tokens perigee.Array
---@param targets perigee.Array
function model.loss(w, tokens, targets)
  return nn.cross_entropy(nn.linear(model.forward(w, tokens), w.wte), targets, { dim = -1 })
end

--- Room for each layer's keys and values of so many tokens.
---@param w gpt2.Weights
---@param batch integer
---@param length integer
function model.caches(w, batch, length)
  local caches, shape = {}, { 2, batch, w.wte:size(2) / HEAD_SIZE, length, HEAD_SIZE }
  for i = 1, #w.h do caches[i] = gpu.zeros(shape, { dtype = w.wte.dtype }) end
  return caches
end

return model
