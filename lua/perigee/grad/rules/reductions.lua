-- The gradients of reductions, scans, softmax and weighted counts.

local args = require("perigee.array.args")
local gpu = require("perigee")
local shapes = require("perigee.grad.shapes")
local widen = require("perigee.compose.common").widen

---@type table<string, perigee.GradRule>
local rules = {}

local where = gpu.where

--- A term gets the cotangent and the result with their reduced dimensions kept, and options that keep them.
---@param name string
---@param reads boolean
---@param term fun(g: perigee.Array, y: any, a: any, kept: table, count: integer, how: any): perigee.Array
local function define(name, reads, term)
  local function backward(_, g, y, a, how)
    if name:find("^find") then g, y = g[1], y[1] end
    local dims, shape, count = how, {}, 1
    if type(how) == "table" then dims = how.dims or how.dim end
    local reduced = args.dimensions(name, dims, #a.shape)
    for d, extent in ipairs(a.shape) do
      shape[d], count = reduced[d] and 1 or extent, reduced[d] and count * extent or count
    end
    local kept = { dims = dims, keepdims = true }
    return { term(shapes.reshape(g, shape), reads and shapes.reshape(y, shape), a, kept, count, how) }
  end
  rules[name] = { is_reduction = true, reads_operands = reads, reads_result = reads, backward = backward }
end

define("sum", false, function(g, _, a) return g:expand(a.shape) end)
define("mean", false, function(g, _, a, _, count) return (g / count):expand(a.shape) end)

--- Half the gradient of the variance.
local function deviations(a, kept, count, how)
  a = widen(a)
  return (a - a:mean(kept)):conj() / (count - (type(how) == "table" and how.correction or 0))
end

define("var", true, function(g, _, ...) return g * deviations(...) * 2 end)
define("std", true, function(g, y, ...) return g / where(y:eq(0), 1, y) * deviations(...) end)

-- Equal extremes share the cotangent.
for name in ("min max findmin findmax"):gmatch("%S+") do
  define(name, true, function(g, y, a, kept)
    local is_extreme = a:eq(y):logical_or(a:isnan())
    g = widen(g) -- A count may not fit in a 16-bit float.
    return where(is_extreme, g / is_extreme:count_nonzero(kept):astype(g.dtype), 0)
  end)
end

-- The product of the other elements. One zero among those enters as a sum, which keeps its second derivative.
define("prod", true, function(g, _, a, kept)
  local is_zero = a:eq(0)
  local nonzero, zero = where(is_zero, 1, a), where(is_zero, a, 0)
  local other_zeros = is_zero:count_nonzero(kept) - is_zero:astype("int64")
  local rest = where(other_zeros:eq(0), 1, where(other_zeros:eq(1), zero:sum(kept) - zero, 0))
  return g * nonzero:prod(kept) / nonzero * rest
end)

---@param array perigee.Array
---@param dim integer
---@return perigee.Array
local function sums_from_the_end(array, dim) return array:flip(dim):cumsum(dim):flip(dim) end

rules.cumsum = {
  backward = function(_, g, _, a, dim) return { shapes.reshape(sums_from_the_end(g, dim or 1), a.shape) } end,
}

-- Dividing the products by an element fails at the first zero, so that one gets the products without it.
rules.cumprod = {
  reads_operands = true, reads_result = true,
  backward = function(_, g, y, given, dim)
    local a = shapes.reshape(given, y.shape)
    local is_zero = a:eq(0)
    dim = dim or 1
    local is_first = is_zero * is_zero:cumsum(dim):eq(1)
    local at_first = sums_from_the_end(g * where(is_first, 1, a):cumprod(dim), dim)
    local elsewhere = sums_from_the_end(g * y, dim) / where(is_zero, 1, a)
    return { shapes.reshape(where(is_first, at_first, elsewhere), given.shape) }
  end,
}

rules.softmax = {
  reads_result = true,
  backward = function(_, g, y, _, dim)
    g, y = widen(g), widen(y)
    return { y * (g - (g * y):sum({ dims = dim or -1, keepdims = true })) }
  end,
}

local function weights_of(_, how) return { type(how) == "table" and how.weights or nil } end

rules.bincount = { operands = weights_of, backward = function(_, g, _, a) return { g:take(a:astype("int64") + 1) } end }

rules.histogram = {
  operands = weights_of, reads_operands = true, reads_result = true,
  backward = function(_, g, y, a)
    if not g[1] then return {} end
    local edges, bins = y[2], #y[2] - 1
    local is_inside = a:ge(shapes.narrow(edges, 1, 1, 1)) * a:le(shapes.narrow(edges, 1, bins + 1, 1))
    return { where(is_inside, g[1]:take((edges:searchsorted(a, { side = "right" }) - 1):clip(1, bins)), 0) }
  end,
}

return rules
