-- Trains a network on several ranks at once. Each has a copy of the weights and takes a share of every batch, and the
-- sum of their gradients keeps the copies equal. The network learns to tell three interleaved spirals apart.
-- Usage: mpirun -n 4 perigee examples/train_ranks.lua [STEPS]

local dist = require("perigee.dist")
local gpu, nn, optim = require("perigee"), require("perigee.nn"), require("perigee.optim")

local WIDTHS, BATCH, REPORTS = { 2, 64, 64, 3 }, 512, 5
local rank, size = dist.rank(), dist.size()
local steps = math.max(1, math.floor(tonumber(arg[1]) or 300))

---@param format string
---@param ... any
local function say(format, ...)
  if rank ~= 0 then return end
  print(format:format(...))
  io.stdout:flush()
end

--- This rank's share of a new batch. All ranks draw the same one, so the result does not depend on their number.
---@return perigee.Array points
---@return perigee.Array arms The spiral of each.
local function next_share()
  local own = { { 1 + math.floor(BATCH * rank / size), math.floor(BATCH * (rank + 1) / size) } }
  local arms, radii = gpu.randint(1, 3, { BATCH })[own], gpu.rand({ BATCH, 1 })[own] * 2 + 0.2
  local angles = arms:astype("float32"):unsqueeze(2) * (2 * math.pi / 3) + 3 * radii
  return radii * (angles + gpu.array({ math.pi / 2, 0 })):sin(), arms
end

gpu.seed(1)
local layers = {}
for i = 1, #WIDTHS - 1 do
  local inputs, outputs = WIDTHS[i], WIDTHS[i + 1]
  layers[i] = { weight = gpu.randn({ outputs, inputs }) * math.sqrt(2 / inputs), bias = gpu.zeros(outputs) }
end
-- A CPU and a GPU round normal random numbers differently, so every rank starts from rank 0's.
dist.broadcast_(layers)

-- Each rank's part of the whole batch's mean loss, so that the parts add up even if the shares are uneven.
local loss_and_gradients = gpu.value_and_grad(function(w, x, arms)
  for i, layer in ipairs(w) do x = nn.linear(i > 1 and nn.relu(x) or x, layer.weight, layer.bias) end
  return nn.cross_entropy(x, arms, { reduction = "sum" }) / BATCH
end)
local optimiser = optim.sgd(layers, { rate = 0.1, momentum = 0.9 })

say("batches of %d on %d rank%s", BATCH, size, size == 1 and "" or "s")
for step = 1, steps do
  local loss, gradients = loss_and_gradients(layers, next_share())
  dist.all_reduce_({ loss = loss, gradients = gradients }) -- The whole table is one message.
  optimiser:step(gradients)
  if step % math.ceil(steps / REPORTS) == 0 or step == steps then
    say("step %d of %d: loss %.6f", step, steps, loss:item())
  end
end

for i, first in ipairs(dist.broadcast(layers)) do
  assert(first.weight:equal(layers[i].weight) and first.bias:equal(layers[i].bias), "the ranks have drifted apart")
end
say("every rank has the same weights")
