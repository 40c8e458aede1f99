-- Loads GPT-2's weights as model.lua wants them, from the public file or from a checkpoint of finetune.lua.

local gpu = require("perigee")

local weights = {}

--- A block's layers: the name in model.lua, the name in the file, and the inputs and outputs in widths of the model.
local LAYERS = {
  { "ln_1", "ln_1" }, { "attention", "attn.c_attn", 1, 3 }, { "projection", "attn.c_proj", 1, 1 },
  { "ln_2", "ln_2" }, { "up", "mlp.c_fc", 1, 4 }, { "down", "mlp.c_proj", 4, 1 },
}

---@param path string
---@param w gpt2.Weights
---@param vocabulary integer
---@return gpt2.Weights
local function check_vocabulary(path, w, vocabulary)
  if #w.wte == vocabulary then return w end
  error(("%s has %d tokens, but merges.txt gives %d; take both from one model"):format(path, #w.wte, vocabulary), 0)
end

--- Reads a folder's model.safetensors, of any of GPT-2's sizes.
---@param folder string
---@param dtype string
---@param vocabulary integer How many tokens the tokeniser has.
---@return gpt2.Weights
function weights.load(folder, dtype, vocabulary)
  local path = folder .. "/model.safetensors"
  local file, problem = io.open(path)
  if not file then error(problem .. "; examples/gpt2/README.md says how to download it", 0) end
  file:close()
  local stored = gpu.load(path, { float = dtype })
  local prefix = stored["transformer.wte.weight"] and "transformer." or ""

  ---@param name string
  ---@param shape integer[]?
  ---@return perigee.Array
  local function take(name, shape)
    local array = stored[prefix .. name] or error(("%s is not GPT-2: it has no '%s'"):format(path, name), 0)
    local got, wanted = table.concat(array.shape, ", "), table.concat(shape or array.shape, ", ")
    if got ~= wanted then error(("%s is not GPT-2: '%s' is {%s}, and not {%s}"):format(path, name, got, wanted), 0) end
    stored[prefix .. name] = nil
    return array
  end

  local wte = take("wte.weight")
  local width = wte:size(-1)

  ---@param name string
  ---@param inputs integer? A layer norm has none.
  ---@param outputs integer?
  ---@return gpt2.Layer
  local function layer(name, inputs, outputs)
    local bias = take(name .. ".bias", { (outputs or 1) * width })
    if not inputs then return { weight = take(name .. ".weight", { width }), bias = bias } end
    -- The file has {inputs, outputs}, where nn.linear takes the transpose.
    local matrix = take(name .. ".weight", { inputs * width, outputs * width })
    local weight = matrix:t():clone():eval()
    matrix:free()
    return { weight = weight, bias = bias }
  end

  local w = { wte = wte, wpe = take("wpe.weight"), ln_f = layer("ln_f"), h = {} }
  repeat
    local block = {}
    for _, each in ipairs(LAYERS) do block[each[1]] = layer(("h.%d.%s"):format(#w.h, each[2]), each[3], each[4]) end
    w.h[#w.h + 1] = block
  until not stored[("%sh.%d.ln_1.weight"):format(prefix, #w.h)]
  for _, unused in pairs(stored) do unused:free() end
  return check_vocabulary(path, w, vocabulary)
end

--- Reads the weights of a checkpoint, and not its optimiser's state.
---@param path string
---@param dtype string
---@param vocabulary integer
---@return gpt2.Weights
function weights.load_tuned(path, dtype, vocabulary)
  local w = gpu.load(path, { names = { "weights" }, float = dtype }).weights
  if type(w) ~= "table" or not w.wte then error(path .. " is not a checkpoint of finetune.lua", 0) end
  return check_vocabulary(path, w, vocabulary)
end

return weights
