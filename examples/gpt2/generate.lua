-- Continues a prompt with GPT-2, and prints each token as it comes. README.md says how to get the model.
-- Usage: perigee examples/gpt2/generate.lua FOLDER PROMPT [OPTION...]

package.path = arg[0]:gsub("[^/]*$", "") .. "?.lua;" .. package.path
local command, gpu, model, weights = require("command"), require("perigee"), require("model"), require("weights")

local on_gpu = gpu.zeros(0).device:find("^cuda")
local chosen = command.parse({ "folder", "prompt" }, {
  { "tokens", "count", 60, "The most tokens to add" },
  { "temperature", "number", 0.8, "Higher is more varied, and 0 always takes the likeliest token" },
  { "top-k", "count", 40, "Draws among this many of the likeliest tokens" },
  { "seed", "whole", nil, "Makes the draws repeatable" },
  { "checkpoint", "text", nil, "Takes the weights from this file of finetune.lua" },
  { "dtype", "text", on_gpu and "float16" or "float32", "The precision of the weights" },
})

local tokeniser = command.try(require("tokeniser").load, chosen.folder)
local prompt = command.try(tokeniser.encode, tokeniser, chosen.prompt)
if #prompt == 0 then prompt = { tokeniser.end_of_text } end
local w = command.try(chosen.checkpoint and weights.load_tuned or weights.load, chosen.checkpoint or chosen.folder,
  chosen.dtype, #tokeniser.pieces)
if #prompt + chosen.tokens > #w.wpe then
  command.fail("The model has room for %d tokens, but the prompt has %d and --tokens is %d", #w.wpe, #prompt,
    chosen.tokens)
end
if chosen.seed then gpu.seed(chosen.seed) end

local caches = model.caches(w, 1, #prompt + chosen.tokens)

--- Adds tokens to the caches, and draws the next one.
---@param tokens perigee.Array Of shape {1, length}.
---@param past integer How many the caches hold.
---@return perigee.Array token Of shape {1, 1}.
local function advance(tokens, past)
  local logits = model.next_logits(w, tokens, caches, past):astype("float32")
  if chosen.temperature == 0 then return logits:argmax({ dims = 2, keepdims = true }) end
  local best, candidates = logits:topk(math.min(chosen["top-k"], #w.wte))
  return candidates:take_along((best / chosen.temperature):softmax(2):multinomial(), 2)
end

-- The caches keep their shape and `past` is only a number, so one graph serves every position.
local step = gpu.graph(advance)

io.write(chosen.prompt)
local token = advance(gpu.array({ prompt }, { dtype = "int64" }), 0)
for count = 1, chosen.tokens do
  local number = token:item()
  if number == tokeniser.end_of_text then break end
  io.write(tokeniser.pieces[number])
  io.flush()
  if count < chosen.tokens then token = step(token, #prompt + count - 1) end
end
io.write("\n")
