-- The gradients of what only moves elements: views, copies, gathers, joins, sorts and writes.

local common = require("perigee.compose.common")
local dispatch = require("perigee.dispatch")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local index = require("perigee.array.index")
local shapes = require("perigee.grad.shapes")

---@type table<string, perigee.GradRule>
local rules = {}

local axis, narrow, scatter = shapes.axis, shapes.narrow, shapes.scatter

---@param names string
---@param adjoint fun(g: perigee.Array, a: perigee.Spec, ...: any): perigee.Array
local function define(names, adjoint)
  for name in names:gmatch("%S+") do
    rules[name] = { backward = function(_, g, _, ...) return { adjoint(g, ...) } end }
  end
end

define("array asarray astype clone contiguous expand to", function(g) return g end)
define("reshape squeeze unsqueeze", function(g, a) return shapes.reshape(g, a.shape) end)
define("t", function(g) return g:t() end)
define("transpose", function(g, _, first, second) return g:transpose(first, second) end)
define("flip", function(g, _, dims) return g:flip(dims) end)
define("fftshift", function(g, _, dims) return g:ifftshift(dims) end)
define("ifftshift", function(g, _, dims) return g:fftshift(dims) end)

define("permute", function(g, _, order)
  local inverse = {}
  for d, source in ipairs(order) do inverse[axis(source, #order)] = d end
  return g:permute(inverse)
end)

define("roll", function(g, _, shift, dim)
  local back = {}
  for i, each in ipairs(type(shift) == "table" and shift or {}) do back[i] = -each end
  return g:roll(type(shift) == "table" and back or -shift, dim)
end)

define("tile", function(g, a)
  local rank = #g.shape
  for d = 1, rank do
    local shape, extent = g.shape, a.shape[d + #a.shape - rank] or 1
    if shape[d] ~= extent then
      local outer = common.count({ unpack(shape, 1, d - 1) })
      local split = { outer, shape[d] / extent, extent, common.count({ unpack(shape, d + 1) }) }
      shape[d] = extent
      g = shapes.reshape(g, split):sum(2):reshape(shape)
    end
  end
  return g
end)

define("pad", function(g, a, widths, how)
  for d, extent in ipairs(a.shape) do
    local pair, shape = type(widths) == "table" and widths[d] or { widths, widths }, g.shape
    if not how or (how.mode or "constant") == "constant" or shape[d] == extent then
      g = narrow(g, d, tonumber(pair[1]) + 1, extent)
    else
      shape[d] = extent
      g = scatter(g, gpu.range(1, extent, { device = g.device }):pad({ pair }, how), shape, d)
    end
  end
  return g
end)

for name, stacks in pairs({ concat = false, stack = true }) do
  rules[name] = {
    operands = function(list) return list end,
    backward = function(wanted, g, _, list, dim)
      local d, first, parts = axis(dim or 1, #g.shape), 1, {}
      for i, part in ipairs(list) do
        local extent = stacks and 1 or part.shape[d]
        parts[i], first = wanted[i] and shapes.reshape(narrow(g, d, first, extent), part.shape), first + extent
      end
      return parts
    end,
  }
end

-- ---- Gathers ----

define("sliding_windows", function(g, a, ...)
  return scatter(g, shapes.positions(a):sliding_windows(...), a.shape)
end)

define("take", function(g, a, indices, dim) return scatter(g, indices, a.shape, dim) end)

--- With one index for each line, a comparison is faster than a scatter, and fuses.
---@param g perigee.Array
---@param a perigee.Spec
---@param indices any
---@param dim integer
---@return perigee.Array
local function untake_along(g, a, indices, dim)
  local d = axis(dim, #a.shape)
  if not handle.is(indices) or indices:size(d) ~= 1 then
    return scatter(g, shapes.positions(a):take_along(indices, dim), a.shape)
  end
  local shape, extent, wanted = {}, a.shape[d], indices:astype("int64")
  for i = 1, #a.shape do shape[i] = i == d and extent or 1 end
  local line = shapes.positions({ shape = shape, device = a.device, dtype = a.dtype })
  return gpu.where(line:eq(gpu.where(wanted:lt(0), wanted + (extent + 1), wanted)), g, 0)
end

define("take_along", untake_along)

---@param how any
---@return integer
local function sorted_dim(how) return type(how) == "table" and (how.dim or how.dims or -1) or how or -1 end

rules.sort = {
  reads_operands = true,
  backward = function(_, g, _, a, how)
    return { g:take_along(a:argsort(how):argsort(sorted_dim(how)), sorted_dim(how)) }
  end,
}
rules.topk = { backward = function(_, g, y, a, _, how) return { untake_along(g[1], a, y[2], sorted_dim(how)) } end }
rules.unique = {
  reads_operands = true,
  backward = function(_, g, _, a)
    return { scatter(handle.is(g) and g or g[1], (select(2, a:unique({ index = true }))), a.shape) }
  end,
}

-- ---- Indexing ----

---@param key any
---@return integer
local function count_arrays(key)
  local count = 0
  for _, entry in ipairs(type(key) == "table" and key or { key }) do count = count + (handle.is(entry) and 1 or 0) end
  return count
end

--- The adjoint of a slice. Without steps it is a margin of zeros, which fuses.
---@param g perigee.Array
---@param shape integer[]
---@param key table
---@return perigee.Array
local function unslice(g, shape, key)
  local widths, counts, is_plain = {}, {}, handle.count(g) > 0
  for d, extent in ipairs(shape) do
    local range = type(key[d]) == "table" and key[d] or { key[d] }
    local first, last = axis(range[1] or 1, extent), axis(range[2] or range[1] or extent, extent)
    widths[d], counts[d], is_plain = { first - 1, extent - last }, last - first + 1, is_plain and (range[3] or 1) == 1
  end
  if is_plain and common.count(counts) == common.count(shape) then return shapes.reshape(g, shape) end
  if is_plain then return shapes.reshape(g, counts):pad(widths) end
  local whole = shapes.zeros(shape, g)
  whole[key] = g
  return whole
end

---@param g perigee.Array
---@param a perigee.Spec
---@param given any
---@return perigee.Array
local function unindex(g, a, given)
  if handle.is(given) and given.dtype == "bool" then
    local whole = shapes.zeros(a.shape, g)
    whole[given] = g
    return whole
  end
  local key, d = type(given) == "table" and given or { given }, 1
  if count_arrays(key) > 1 then return scatter(g, shapes.positions(a)[key], a.shape) end
  for place, entry in ipairs(key) do
    if handle.is(entry) then
      local indices, shape = entry.dtype == "bool" and entry:nonzero() or entry, g.shape
      for _ = 1, #indices.shape do table.remove(shape, d) end
      table.insert(shape, d, a.shape[place])
      g, key = scatter(g, indices, shape, d), { unpack(key) }
      key[place] = {}
    end
    d = type(entry) == "table" and d + 1 or d
  end
  return unslice(g, a.shape, key)
end

define("index", unindex)

-- ---- Writes ----

rules.copy_from = { writes = true, backward = function(_, g) return { false, g } end }

rules.index_add_ = {
  writes = true,
  backward = function(wanted, g, _, _, indices, _, dim)
    return { g, false, wanted[3] and g:take(indices, type(dim) ~= "table" and dim or 1) }
  end,
}

--- The old element and the values that equal the result share its cotangent.
for _, name in ipairs({ "index_min_", "index_max_" }) do
  local function backward(_, g, _, a, indices, value, dim)
    local d, old, values = dim or 1, gpu.stop_gradient(a), gpu.stop_gradient(value)
    local result = gpu[name](old:astype(old.dtype), indices, values, d)
    local offered = handle.is(values) and values:astype(a.dtype)
      or gpu.array(values, { dtype = a.dtype, device = a.device })
    local stays, wins = old:eq(result), result:take(indices, d):eq(offered)
    local share = g / stays:astype("int32"):index_add_(indices, wins:astype("int32"), d):maximum(1)
    return { gpu.where(stays, share, 0), false, gpu.where(wins, share:take(indices, d), 0) }
  end
  rules[name] = { writes = true, reads_operands = true, backward = backward }
end

---@param array perigee.Array
---@param key any
---@return perigee.Array
local function pick(array, key) return (dispatch.call(index.get_array, array, key)) end

--- Where an index is repeated, only the last value was stored.
---@param g perigee.Array
---@param key any
---@param value perigee.Spec
---@return perigee.Array
local function cotangent_of_stored(g, key, value)
  if handle.is(key) and key.dtype == "bool" and #value.shape <= #g.shape - #key.shape then
    local shape = key.shape
    for d = #shape + 1, #g.shape do shape[d] = 1 end
    return gpu.where(shapes.reshape(key, shape), g, 0)
  end
  local stored = pick(g, key)
  if count_arrays(key) == 0 then return stored end
  local order, last = shapes.positions(stored), g:zeros_like({ dtype = "int64" })
  last[key] = order
  return gpu.where(pick(last, key):eq(order), stored, 0)
end

rules.assignment = {
  writes = true,
  backward = function(wanted, g, _, a, key, value)
    local kept
    if wanted[1] and count_arrays(key) > 0 then
      kept = g:astype(g.dtype)
      kept[key] = 0
    elseif wanted[1] then
      local stored = pick(g, key)
      local is_whole = handle.count(stored) == handle.count(g)
      kept = not is_whole and gpu.where(unindex(stored:ones_like({ dtype = "bool" }), a, key), 0, g)
    end
    return { kept, false, wanted[3] and cotangent_of_stored(g, key, value) }
  end,
}

return rules
