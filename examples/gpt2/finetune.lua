-- Fine-tunes GPT-2 on a text file. If the checkpoint exists it goes on from there, exactly as if it had never stopped.
-- Usage: perigee examples/gpt2/finetune.lua FOLDER TEXT CHECKPOINT [OPTION...]

package.path = arg[0]:gsub("[^/]*$", "") .. "?.lua;" .. package.path
local command, model, weights = require("command"), require("model"), require("weights")
local ffi, gpu, optim = require("ffi"), require("perigee"), require("perigee.optim")

local WARM_UP_STEPS, MAX_NORM, WEIGHT_DECAY = 10, 1, 0.1
local SETTINGS = { "batch", "length", "rate", "seed", "dtype" }

local on_gpu = gpu.zeros(0).device:find("^cuda")
local chosen = command.parse({ "folder", "text", "checkpoint" }, {
  { "steps", "count", 200, "Stops after this step, counting those of the checkpoint" },
  { "batch", "count", on_gpu and 8 or 1, "The passages in each step" },
  { "length", "count", on_gpu and 512 or 64, "The tokens in each passage" },
  { "rate", "number", 1e-4, "The learning rate, after a warm-up" },
  { "seed", "whole", 1, "Decides which passages are drawn" },
  { "save-every", "count", 100, "The steps between checkpoints. The last step is saved too" },
  { "dtype", "text", on_gpu and "bfloat16" or "float32", "The precision of the weights" },
})
-- Small gradients vanish in float16 unless the loss is scaled.
if chosen.dtype == "float16" then command.fail("--dtype=float16 has too little range to train in; use bfloat16") end

local tokeniser = command.try(require("tokeniser").load, chosen.folder)
local text = command.try(function()
  local contents = assert(io.open(chosen.text, "rb")):read("*a") or error(chosen.text .. " is not a file")
  return gpu.array(tokeniser:encode(contents), { dtype = "int64" })
end)
if #text <= chosen.length then
  command.fail("%s has %d tokens, too few for --length=%d", chosen.text, #text, chosen.length)
end

local settings = ("a text of %d tokens whose sum is %d"):format(#text, text:sum())
for _, name in ipairs(SETTINGS) do settings = ("%s --%s=%s"):format(settings, name, chosen[name]) end

local saved = io.open(chosen.checkpoint) and command.try(gpu.load, chosen.checkpoint)
if saved and not (type(saved) == "table" and saved.settings) then
  command.fail("%s is not a checkpoint of finetune.lua; name a new file", chosen.checkpoint)
elseif saved and saved.settings ~= settings then
  command.fail("%s was trained with\n  %s\nbut this run has\n  %s\nGive the same, or name a new file",
    chosen.checkpoint, saved.settings, settings)
elseif not saved then
  -- A path that cannot be written should not cost a run of training.
  command.try(function() assert(io.open(chosen.checkpoint, "w")):close() end)
  os.remove(chosen.checkpoint)
end

local w = saved and saved.weights or command.try(weights.load, chosen.folder, chosen.dtype, #tokeniser.pieces)
if chosen.length > #w.wpe then command.fail("--length is at most %d for this model, got %d", #w.wpe, chosen.length) end

-- For bfloat16 weights the optimiser keeps float32 copies, in which small updates add up.
local optimiser = optim.adamw(w, {
  weight_decay = WEIGHT_DECAY, decays = function(_, weight) return #weight.shape == 2 end,
})
local generator, done = gpu.generator(chosen.seed), saved and saved.step or 0
if saved then
  optimiser:set_state(saved.optimiser)
  generator:set_state(saved.generator)
  saved.optimiser = nil
  collectgarbage()
end

local loss_and_gradients = gpu.value_and_grad(model.loss)
local step = gpu.graph(function()
  local starts = gpu.randint(1, #text - chosen.length, { chosen.batch, 1 }, { generator = generator })
  local places = starts + gpu.range(0, chosen.length - 1)
  local loss, gradients = loss_and_gradients(w, text[places], text[places + 1])
  local norm = optim.clip_grad_norm_(gradients, MAX_NORM)
  optimiser:step(gradients)
  return loss, norm
end)

-- os.clock counts the processor's time, and not the time spent waiting for a GPU.
ffi.cdef("int clock_gettime(int clock, long time[2]); int isatty(int descriptor);")
local function seconds()
  local MONOTONIC, time = 1, ffi.new("long[2]") --[[@as any]]
  ffi.C.clock_gettime(MONOTONIC, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

print(("%d tokens, in %s on %s%s"):format(#text, chosen.dtype, text.device, saved and ", from step " .. done or ""))
local line_end = ffi.C.isatty(1) == 1 and "\r" or "\n"
for number = done + 1, chosen.steps do
  local began = seconds()
  optimiser.rate = chosen.rate * math.min(1, number / WARM_UP_STEPS)
  local loss, norm = step()
  loss, norm = loss:item(), norm:item()
  if norm ~= norm or norm == math.huge then command.fail("\nStep %d diverged; try a lower --rate", number) end
  io.write(("step %4d of %d  loss %7.4f  gradient %7.2f  %7.0f tokens/s"):format(number, chosen.steps, loss, norm,
    chosen.batch * chosen.length / (seconds() - began)))
  if number % chosen["save-every"] == 0 or number == chosen.steps then
    gpu.save(chosen.checkpoint, {
      weights = w, optimiser = optimiser.state, generator = generator:state(), step = number, settings = settings,
    }, { format = "safetensors" })
    io.write("  saved\n")
  else
    io.write(line_end)
  end
  io.flush()
end
