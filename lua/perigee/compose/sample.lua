-- Draws from discrete distributions: positions by their weights, permutations, and elements of an array.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local kernels = require("perigee.compose.kernels")
local options = require("perigee.options")

local sample = {}

---@class perigee.MultinomialOptions: perigee.DrawOptions
---@field replacement boolean? Whether a position may be drawn again.

local OPTIONS = { replacement = "boolean", generator = true }

--- The position of each draw among the running sums of its row, by bisection.
---@param sums perigee.Array
---@param draws perigee.Array
---@return perigee.Array
local function bisect(sums, draws)
  if sums._rank == 1 then return sums:searchsorted(draws, { side = "right" }) end
  local before, count, step = draws:zeros_like({ dtype = "int64" }), sums:size(-1), 1
  while 2 * step < count do step = 2 * step end
  while step >= 1 do
    local further = (before + step):minimum(count)
    before, step = gpu.where(sums:take_along(further, -1):le(draws), further, before), step / 2
  end
  return (before + 1):minimum(count)
end

--- Positions along the last dimension, drawn in proportion to the weights. Without replacement this is the exponential
--- race, in which the least of `E / weight` wins; with it, inverse transform sampling.
---@param weights perigee.Array
---@param count integer? How many for each row: 1 if left out.
---@param how perigee.MultinomialOptions?
---@return perigee.Array
---@overload fun(weights: perigee.Array, how: perigee.MultinomialOptions): perigee.Array
function sample.multinomial(weights, count, how)
  if type(count) == "table" and type(how) == "nil" then count, how = nil, count end
  handle.check("multinomial", weights)
  local chosen, shape, kind = options.check("multinomial", how, OPTIONS), weights.shape, handle.dtype(weights).kind
  count = args.integer("multinomial", "the count", type(count) == "nil" and 1 or count)
  if #shape == 0 or shape[#shape] == 0 or kind == "complex" or kind == "struct" then
    errors.raise("multinomial: expected rows of real weights, got %s of shape %s", handle.dtype(weights).name,
      handle.show_shape(weights))
  end
  if count < 1 or count > shape[#shape] and not chosen.replacement then
    errors.raise("multinomial: cannot draw %d of %d%s", count, shape[#shape],
      count > 1 and " without { replacement = true }" or "")
  end
  local rows = { dims = -1, keepdims = true }
  local drawing = { dtype = "float64", device = weights.device, generator = chosen.generator }
  weights = gpu.stop_gradient(weights):astype("float64")
  local has_no_negative, largest = weights:min(rows):ge(0), weights:max(rows)
  if chosen.replacement then
    -- In fixed point the running sums are exact, so they never fall, and a weight of 0 adds nothing to them. The unit
    -- is a share of the total, so rounding up adds at most 2^-62 to a chance, however long the row.
    local relative = weights / largest
    local total = relative:sum(rows) -- It is NaN if the largest weight is 0 or is not finite.
    local is_valid = has_no_negative * total:isfinite()
    local units = gpu.where(is_valid, relative / total * 2 ^ 62, 1)
    local sums = kernels.with_valid_weights(units:ceil(), is_valid):cumsum(-1):astype("float64")
    shape[#shape] = count
    return bisect(sums / sums:max(rows), gpu.rand(shape, drawing))
  end
  local is_valid = has_no_negative * largest:isfinite() * weights:count_nonzero(rows):ge(count)
  local times = gpu.rand(shape, drawing):log():negative()
  local speeds = gpu.where(weights:gt(0), weights:log() - times:log():minimum(1e3), -math.huge)
  return kernels.with_valid_weights(count == 1 and speeds:argmax(rows) or select(2, speeds:topk(count)), is_valid)
end

local PERMUTATION_OPTIONS = { generator = true, device = true }

--- The numbers from 1 to `count` in a random order, which is that of a sort of random keys.
---@param count integer
---@param how { generator: perigee.Generator?, device: string? }?
---@return perigee.Array
function sample.randperm(count, how)
  local chosen = options.check("randperm", how, PERMUTATION_OPTIONS)
  local drawing = { dtype = "uint32", device = chosen.device, generator = chosen.generator }
  local keys = gpu.randint(0, 2 ^ 32 - 1, { args.integer("randperm", "the count", count) }, drawing)
  local sorted, order = keys:topk(#keys)
  if #keys > 1 then kernels.shuffle_ties:launch({ over = #keys, generator = chosen.generator }, sorted, order) end
  return order
end

---@class perigee.ChoiceOptions: perigee.DrawOptions
---@field replacement boolean? True if left out.
---@field weights (perigee.Array|number[])? They need not add up to 1.

local CHOICE_OPTIONS = { replacement = "boolean", weights = true, generator = true }

--- Random rows of an array, or random numbers from 1 to a count. The shape takes the place of the first dimension.
---@param source perigee.Array|integer
---@param given integer|integer[]
---@param how perigee.ChoiceOptions?
---@return perigee.Array
function sample.choice(source, given, how)
  local is_array = handle.is(source)
  local array = is_array and source or gpu.empty(0) --[[@as perigee.Array]]
  common.check("choice", array, 1)
  local size = is_array and #array or args.integer("choice", "the count", source)
  local chosen = options.check("choice", how, CHOICE_OPTIONS)
  local shape = gpu.broadcast_shapes(type(given) == "table" and given or { given or false })
  local count, is_replaced = common.count(shape), chosen.replacement ~= false
  if count > size and (size <= 0 or not is_replaced) then
    errors.raise("choice: cannot draw %d of %d%s", count, size, is_replaced and "" or " without replacement")
  end
  local drawing = { device = array.device, generator = chosen.generator }
  local picks
  if chosen.weights and count > 0 then
    local weights = common.array(chosen.weights, array, "float64")
    if not handle.has_shape(weights, { size }) then
      errors.raise("choice: expected %d weights, got the shape %s", size, handle.show_shape(weights))
    end
    picks = sample.multinomial(weights, count, { replacement = is_replaced, generator = chosen.generator })
  elseif is_replaced then
    picks = gpu.randint(1, math.max(size, 1), count, drawing)
  else
    picks = common.narrow(sample.randperm(size, drawing), 1, 1, count):clone()
  end
  return is_array and array:take(picks:reshape(shape), 1) or common.as(picks, "int64"):reshape(shape)
end

return sample
