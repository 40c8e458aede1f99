-- Scaled dot-product attention, and rotary position embeddings.

local activation = require("perigee.nn.activation")
local common = require("perigee.nn.common")
local cudnn = require("perigee.nn.cudnn")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local native = require("perigee.nn.native")
local narrow = require("perigee.compose.common").narrow
local options = require("perigee.options")

local attention = {}

local as, check_floats, reshape, widen = common.as, common.check_floats, common.reshape, common.widen

---@class perigee.AttentionOptions: perigee.DrawOptions
---@field causal boolean? A query sees no key after its own position.
---@field offset (number|perigee.Array)? With `causal`, how many keys come before the first query's position.
---@field mask perigee.Array? True where a query may see a key, or else floats to add to the scores.
---@field scale number?
---@field dropout number?

local OPTIONS = {
  causal = "boolean", offset = true, mask = true, scale = "number", dropout = "number", generator = true,
}

--- The portable path takes so many queries at a time as have this many scores, but at least MIN_QUERIES.
attention.MAX_SCORES = 2 ^ 24
local MIN_QUERIES = 32

--- A range of the last dimension but one.
---@param array perigee.Array
---@param first integer
---@param last integer
---@return perigee.Array
local function rows_of(array, first, last) return narrow(array, array._rank - 1, first, last) end

--- The attention of some queries, of which the first is number `first`.
---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
---@param mask perigee.Array?
---@param first integer
---@param how perigee.AttentionOptions
---@return perigee.Array
local function attend_rows(q, k, v, mask, first, how)
  -- One query's products are sums, which read a 16-bit cache as it is.
  local count, is_single = q:size(-2), q:size(-2) == 1
  local scores = is_single and (widen(q) * k):sum(-1):unsqueeze(-2) or widen(q):matmul(widen(k):transpose(-1, -2))
  scores = scores * how.scale
  if how.causal then
    local numbering = { dtype = "int32", device = q.device }
    local ahead = gpu.range(1, k:size(-2), numbering) - gpu.range(first, first + count - 1, numbering):unsqueeze(2)
    scores = gpu.where(ahead:le(how.offset or 0), scores, -math.huge)
  end
  local weights
  if mask then
    scores = mask.dtype == "bool" and gpu.where(mask, scores, -math.huge) or as(scores + mask, scores)
    local is_blind = scores:max({ dims = -1, keepdims = true }):eq(-math.huge)
    weights = gpu.where(is_blind, 0, gpu.where(is_blind, 0, scores):softmax())
  else
    weights = scores:softmax()
  end
  if how.dropout then weights = activation.dropout(weights, how.dropout, { generator = how.generator }) end
  if is_single then return as((weights:transpose(-1, -2) * v):sum({ dims = -2, keepdims = true }), q) end
  return as(weights:matmul(widen(v)), q)
end

local attend_block = gpu.checkpoint(function(...) return gpu.scope(attend_rows, ...) end)

--- Goes through the queries in blocks, each a checkpoint, so that only one block's scores are ever kept.
---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
---@param mask perigee.Array?
---@param how perigee.AttentionOptions
---@return perigee.Array
local function attend_blocks(q, k, v, mask, how)
  local count, blocks = q:size(-2), {}
  if count <= 1 then return attend_rows(q, k, v, mask, 1, how) end
  local per_query = math.max(1, q:numel() / count / q:size(-1) * k:size(-2))
  local step = math.max(MIN_QUERIES, math.floor(attention.MAX_SCORES / per_query))
  if count <= step then return attend_block(q, k, v, mask, 1, how) end
  for first = 1, count, step do
    local last = math.min(count, first + step - 1)
    local own_mask = mask and mask._rank > 1 and mask:size(-2) > 1 and rows_of(mask, first, last) or mask
    blocks[#blocks + 1] = attend_block(rows_of(q, first, last), k, v, own_mask, first, how)
  end
  return gpu.concat(blocks, -2)
end

--- With fewer heads of keys than of queries, each group of queries gets a dimension for the keys to broadcast along.
---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
---@param mask perigee.Array?
---@param how perigee.AttentionOptions
---@return perigee.Array
local function attend_portably(q, k, v, mask, how)
  if q._rank < 3 or k:size(-3) == q:size(-3) then return attend_blocks(q, k, v, mask, how) end
  local function grouped(array)
    local shape = array.shape
    local groups = math.min(shape[#shape - 2], k:size(-3))
    shape[#shape - 2] = shape[#shape - 2] / groups
    table.insert(shape, #shape - 2, groups)
    return array:reshape(shape)
  end
  local shape = q.shape
  shape[#shape] = v:size(-1)
  if handle.is(how.offset) and how.offset._rank > 2 then how.offset = grouped(how.offset) end
  return attend_blocks(grouped(q), grouped(k), grouped(v), mask and (mask._rank > 2 and grouped(mask) or mask), how)
    :reshape(shape)
end

--- The gradients by the portable path, for a result that a kernel has given.
---@param g perigee.Array
---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
---@param how perigee.AttentionOptions
---@return perigee.Array ...
local function portable_gradients(g, q, k, v, how)
  local function projected(own) return (widen(attend_portably(own[1], own[2], own[3], nil, how)) * g):sum({}) end
  -- Two of them may be one array, and each needs its own term.
  return unpack((gpu.grad(projected)({ q:reshape(q.shape), k:reshape(k.shape), v:reshape(v.shape) })))
end

--- cuDNN's result and its statistics, or nothing.
local attend_by_library = gpu.custom_vjp(function(q, k, v, how) return cudnn.attend(q, k, v, how) end,
  function(g, y, q, k, v, how)
    local of_q, of_k, of_v = cudnn.attend_backward(g[1], q, k, v, y[1], y[2], how)
    if of_q then return of_q, of_k, of_v end
    return portable_gradients(g[1], q, k, v, how)
  end)

local attend_query = gpu.custom_vjp(function(q, k, v, how)
  return native.attend_query(q, k, v, how.scale, how.causal and (how.offset or 0) or math.huge)
end, function(g, _, ...) return portable_gradients(g, ...) end)

---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
local function check_shapes(q, k, v)
  local rank = q._rank
  local fits = k._rank == rank and v._rank == rank and k:size(-1) == q:size(-1) and k:size(-2) > 0
    and q:size(-1) > 0
  for d = 1, fits and rank - 1 or 0 do
    local own, keys = handle.extent(q, d), handle.extent(k, d)
    local is_grouped = d == rank - 2 and own > keys and own % keys == 0
    fits = fits and keys == handle.extent(v, d) and (d == rank - 1 or own == keys or is_grouped)
  end
  if not fits then
    errors.raise("attention: q, k and v must have the shapes {..., heads, queries, size}, {..., heads, keys, size} and "
      .. "{..., heads, keys, values}, got %s, %s and %s", handle.show_shape(q), handle.show_shape(k),
      handle.show_shape(v))
  end
  if k._dtype ~= q._dtype or v._dtype ~= q._dtype then
    errors.raise("attention: q, k and v must have one dtype, got %s, %s and %s", q.dtype, k.dtype, v.dtype)
  end
end

---@param where string
---@param what string
---@param array perigee.Array
---@param shape integer[]
local function check_broadcasts(where, what, array, shape)
  for back = 1, array._rank do
    if back > #shape or array:size(-back) ~= 1 and array:size(-back) ~= shape[#shape + 1 - back] then
      errors.raise("%s: %s of shape %s does not broadcast to {%s}", where, what, handle.show_shape(array),
        table.concat(shape, ", "))
    end
  end
end

--- Raises unless the offset is a number, or an array with one for each matrix of `x`.
---@param where string
---@param offset any
---@param x perigee.Array
local function check_offset(where, offset, x)
  if handle.is(offset) then
    local shape = x.shape
    shape[#shape - 1], shape[#shape] = 1, 1
    check_broadcasts(where, "an offset", offset, shape)
  elseif type(offset) ~= "number" then
    errors.raise("%s: option 'offset' takes a number or an array, got %s", where, errors.describe(offset))
  end
end

---@param mask any
---@param q perigee.Array
---@param k perigee.Array
local function check_mask(mask, q, k)
  handle.check("attention: the mask", mask)
  if mask.dtype ~= "bool" and not handle.is_float(mask) then
    errors.raise("attention: the mask must be bool or floats, got %s; write mask:ne(0)", handle.dtype(mask).name)
  end
  local shape = q.shape
  shape[#shape] = k:size(-2)
  check_broadcasts("attention", "a mask", mask, shape)
end

--- `softmax(q:matmul(k') * scale):matmul(v)`, in memory that grows with the length and not with its square.
---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
---@param given perigee.AttentionOptions?
---@return perigee.Array
function attention.attention(q, k, v, given)
  check_floats("attention", "q", q, 2)
  check_floats("attention", "k", k, 2)
  check_floats("attention", "v", v, 2)
  check_shapes(q, k, v)
  local chosen = options.check("attention", given, OPTIONS)
  local mask, offset = chosen.mask, chosen.offset
  local how = { scale = chosen.scale or (1 / math.sqrt(q:size(-1))), causal = chosen.causal == true }
  if type(mask) ~= "nil" then check_mask(mask, q, k) end
  if type(offset) ~= "nil" then
    if not how.causal then errors.raise("attention: option 'offset' goes with { causal = true }") end
    check_offset("attention", offset, q)
    if type(offset) == "number" and offset < 0 then errors.raise("attention: option 'offset' must be at least 0") end
  end
  how.offset = offset
  if q._rank == 4 and handle.extent(v, 4) == handle.extent(q, 4) and not mask and (chosen.dropout or 0) == 0 then
    local is_single = handle.extent(q, 3) == 1
    local result = is_single and attend_query(q, k, v, how)
      or not (is_single or offset) and attend_by_library(q, k, v, how)
    if result then return result end
  end
  how.dropout, how.generator = chosen.dropout, chosen.generator
  return attend_portably(q, k, v, mask, how)
end

---@class perigee.RopeOptions
---@field offset (number|perigee.Array)? How many positions come before the first row. An array has one for each matrix.
---@field base number? 10,000 if left out.
---@field interleaved boolean? The pairs are neighbours, and not one from each half.

local ROPE_OPTIONS = { offset = true, base = "number", interleaved = "boolean" }

--- Turns pairs of the last dimension's elements by angles that grow along the dimension before it.
---@param x perigee.Array
---@param given perigee.RopeOptions?
---@return perigee.Array
function attention.rope(x, given)
  check_floats("rope", "x", x, 2)
  local chosen, shape, half = options.check("rope", given, ROPE_OPTIONS), x.shape, x:size(-1) / 2
  if half % 1 ~= 0 then
    errors.raise("rope: the last dimension must be even, got the shape %s", handle.show_shape(x))
  end
  if type(chosen.offset) ~= "nil" then check_offset("rope", chosen.offset, x) end
  local base = chosen.base or 10000
  if base <= 0 then errors.raise("rope: option 'base' must be above 0, got %s", base) end
  local exact, wide = { dtype = "float64", device = x.device }, widen(x)
  local frequencies = base ^ (gpu.range(0, half - 1, exact) / -half)
  local angles = (gpu.range(0, x:size(-2) - 1, exact):unsqueeze(2) + (chosen.offset or 0)) * frequencies
  local cos, sin, firsts, seconds = as(angles:cos(), wide), as(angles:sin(), wide), {}, {}
  for d = 1, #shape - 1 do firsts[d], seconds[d] = {}, {} end
  firsts[#shape] = chosen.interleaved and { 1, -1, 2 } or { 1, half }
  seconds[#shape] = chosen.interleaved and { 2, -1, 2 } or { half + 1, -1 }
  local a, b = wide[firsts], wide[seconds]
  local turned = gpu.stack({ a * cos - b * sin, a * sin + b * cos }, chosen.interleaved and -1 or -2)
  return as(reshape(turned, shape), x)
end

return attention
