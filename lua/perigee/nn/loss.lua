-- The cross-entropy loss.

local activation = require("perigee.nn.activation")
local args = require("perigee.array.args")
local common = require("perigee.nn.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local loss = {}

local as, widen = common.as, common.widen

---@class perigee.CrossEntropyOptions
---@field dim integer? That of the classes: 2 if left out, or 1 for a vector.
---@field reduction ("mean"|"sum"|"none")?
---@field ignore_index integer? A label that counts for nothing: -100 if left out.
---@field label_smoothing number?

local OPTIONS = { dim = true, reduction = "string", ignore_index = "number", label_smoothing = "number" }
local REDUCTIONS = { mean = true, sum = true, none = true }

--- Each row's loss, and the last two results of `shift`, which large logits would lose if they were added. The largest
--- counts as a constant. The gradient is one pass over the logits.
local negative_log_likelihood = gpu.custom_vjp(function(logits, labels, dim)
  local _, log_sum, largest = activation.shift(logits, { dims = dim, keepdims = true })
  return log_sum - (widen(logits:take_along(labels, dim)) - largest), log_sum, largest
end, function(g, y, logits, labels, dim)
  local line = {}
  for d = 1, logits._rank do line[d] = d == dim and logits:size(dim) or 1 end
  local is_label = gpu.range(1, line[dim], { dtype = "int32", device = logits.device }):reshape(line):eq(labels)
  return as((widen(logits) - y[3] - y[2]):exp() * (g[1] + g[2]) - gpu.where(is_label, g[1], 0), logits)
end)

--- The loss of each row, and how many rows count.
---@param logits perigee.Array
---@param given perigee.Array
---@param dim integer
---@param chosen perigee.CrossEntropyOptions
---@return perigee.Array losses
---@return perigee.Array count
local function of_labels(logits, given, dim, chosen)
  local labels, shape = common.positions("cross_entropy", "the labels", given), logits.shape
  table.remove(shape, dim)
  if not handle.has_shape(labels, shape) then
    errors.raise("cross_entropy: logits of shape %s with their classes along dimension %d need labels of shape {%s}, "
      .. "got %s; the option 'dim' names another", handle.show_shape(logits), dim, table.concat(shape, ", "),
      handle.show_shape(labels))
  end
  local ignored = args.integer("cross_entropy", "option 'ignore_index'", chosen.ignore_index or -100)
  local counts, smoothing = given:ne(ignored), chosen.label_smoothing or 0
  local losses, log_sum, largest = negative_log_likelihood(logits, gpu.where(counts, labels, 1):unsqueeze(dim), dim)
  if smoothing > 0 then
    local mean = (widen(logits) - largest):mean({ dims = dim, keepdims = true })
    losses = losses * (1 - smoothing) + (log_sum - mean) * smoothing
  end
  return gpu.where(counts, losses:squeeze(dim), 0), counts:astype(losses.dtype):sum({})
end

---@param logits perigee.Array
---@param probabilities perigee.Array
---@param dim integer
---@param smoothing number
---@return perigee.Array
local function of_probabilities(logits, probabilities, dim, smoothing)
  if not handle.has_shape(probabilities, logits.shape) then
    errors.raise("cross_entropy: labels must be integers, or probabilities of the logits' shape %s, got floats of "
      .. "shape %s", handle.show_shape(logits), handle.show_shape(probabilities))
  end
  local weights = widen(probabilities) * (1 - smoothing) + smoothing / logits:size(dim)
  return (weights * activation.log_softmax(widen(logits), dim)):negative():sum(dim) --[[@as perigee.Array]]
end

--- The mean negative log-probability of the labels, as an array with no dimensions. For 16-bit logits it is float32.
---@param logits perigee.Array
---@param labels perigee.Array Classes from 1, or a probability for each class.
---@param how perigee.CrossEntropyOptions?
---@return perigee.Array
function loss.cross_entropy(logits, labels, how)
  common.check_floats("cross_entropy", "the logits", logits, 1)
  local chosen = options.check("cross_entropy", how, OPTIONS)
  local dim = args.dimension("cross_entropy", chosen.dim or math.min(2, logits._rank), logits._rank)
  local reduction, smoothing = chosen.reduction or "mean", chosen.label_smoothing or 0
  if not REDUCTIONS[reduction] then
    errors.raise("cross_entropy: unknown reduction '%s'%s", reduction, errors.suggest(reduction, REDUCTIONS))
  end
  if not (smoothing >= 0 and smoothing <= 1) then
    errors.raise("cross_entropy: option 'label_smoothing' is from 0 to 1, got %s", smoothing)
  end
  if logits:size(dim) == 0 then errors.raise("cross_entropy: the logits have no classes") end
  local losses, count
  if handle.is_float(labels) then
    if chosen.ignore_index then errors.raise("cross_entropy: option 'ignore_index' needs labels that are integers") end
    losses = of_probabilities(logits, labels, dim, smoothing)
  else
    losses, count = of_labels(logits, labels, dim, chosen)
  end
  if reduction == "none" then return losses end
  return reduction == "sum" and losses:sum({}) or losses:sum({}) / (count or losses:numel())
end

return loss
