-- gpu.grad and its kin: they take tables apart and put them together, and leave the lists of arrays to engine.lua.

local args = require("perigee.array.args")
local engine = require("perigee.grad.engine")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local tree = require("perigee.tree")

local grad = {}

---@class perigee.GradOptions
---@field wrt (integer|integer[])? The argument to differentiate by, or a list of them. It is the first if left out.

local OPTIONS = { wrt = true }

---@param ... any
---@return table
local function pack(...) return { n = select("#", ...), ... } end

--- Flattens some arguments, each of which keeps its number as its key.
---@param where string
---@param given table
---@param positions integer[]
---@return any[] leaves
---@return perigee.Outline
local function flatten_arguments(where, given, positions)
  local chosen = {}
  for _, position in ipairs(positions) do chosen["argument" .. position] = given[position] end
  return tree.flatten(where, chosen)
end

---@param outline perigee.Outline
---@param place integer
---@return string
local function name_of(outline, place)
  return (tree.paths(outline)[place]:gsub("^argument(%d+)%.", "argument %1, at "):gsub("^argument(%d+)%[",
    "argument %1, at ["):gsub("^argument(%d+)", "argument %1"))
end

---@param where string
---@param wrt any
---@return integer[]
local function read_positions(where, wrt)
  local list, positions, seen = type(wrt) == "table" and wrt or { wrt }, {}, {}
  for i = 1, args.length(where, "'wrt'", list) do
    positions[i] = args.integer(where, "'wrt'", list[i])
    if positions[i] < 1 or seen[positions[i]] then
      errors.raise("%s: 'wrt' takes different arguments' numbers, from 1, got %d", where, positions[i])
    end
    seen[positions[i]] = true
  end
  if #positions == 0 then errors.raise("%s: 'wrt' is empty", where) end
  return positions
end

--- Raises unless each argument has arrays, and those are all of floats.
---@param where string
---@param given table
---@param positions integer[]
---@param leaves any[]
---@param outline perigee.Outline
local function check_variables(where, given, positions, leaves, outline)
  for _, position in ipairs(positions) do
    if type(given[position]) ~= "table" and not handle.is(given[position]) then
      errors.raise("%s: argument %d must be an array or a table of arrays, got %s", where, position,
        errors.describe(given[position]))
    end
  end
  local has_array = false
  for place, leaf in ipairs(leaves) do
    if handle.is(leaf) then
      has_array = true
      if not handle.is_float(leaf) then
        handle.check(where .. ": " .. name_of(outline, place), leaf)
        errors.raise("%s: %s: cannot differentiate by an array of %s; use floats, or pass it in another argument",
          where, name_of(outline, place), handle.dtype(leaf).name)
      end
    end
  end
  if not has_array then errors.raise("%s: there is no array in the argument to differentiate by", where) end
end

---@param where string
---@param fn function
---@param how perigee.GradOptions?
---@return fun(...: any): ...
local function differentiator(where, fn, how)
  errors.check_function(where, fn)
  local wrt = options.check(where, how, OPTIONS).wrt
  local positions, is_list = read_positions(where, type(wrt) == "nil" and 1 or wrt), type(wrt) == "table"
  return function(...)
    local given = pack(...)
    local leaves, outline = flatten_arguments(where, given, positions)
    check_variables(where, given, positions, leaves, outline)
    local gradients, results = engine.differentiate(where, leaves, outline, function(variables)
      local rebuilt = tree.build(outline, variables, true)
      for _, position in ipairs(positions) do given[position] = rebuilt["argument" .. position] end
      return fn(unpack(given, 1, given.n))
    end)
    local built, list = tree.build(outline, gradients), {}
    for i, position in ipairs(positions) do list[i] = built["argument" .. position] end
    local gradient = is_list and list or list[1]
    if where == "grad" then return gradient, unpack(results, 2, results.n) end
    return results[1], gradient, unpack(results, 2, results.n)
  end
end

--- A function that gives the gradient of `fn`'s scalar result, and then its further results.
---@param fn function
---@param how perigee.GradOptions?
---@return fun(...: any): ...
function grad.grad(fn, how) return differentiator("grad", fn, how) end

--- A function that gives `fn`'s scalar result, its gradient, and then its further results.
---@param fn function
---@param how perigee.GradOptions?
---@return fun(...: any): ...
function grad.value_and_grad(fn, how) return differentiator("value_and_grad", fn, how) end

--- The same values, as constants to every gradient that is being taken.
---@generic T
---@param value T An array, a number, or nested tables of them.
---@return T
function grad.stop_gradient(value)
  if not engine.is_open() or type(value) == "nil" then return value end
  local leaves, outline = tree.flatten("stop_gradient", value)
  return tree.build(outline, engine.detach(leaves, true), true)
end

--- Calls a function on packed arguments that have other leaves, and flattens its results, whose count is the last leaf.
---@param where string
---@param fn function
---@param outline perigee.Outline
---@param leaves any[]
---@return any[] leaves
---@return perigee.Outline
local function call_with(where, fn, outline, leaves)
  local given = tree.build(outline, leaves, true)
  local results = pack(fn(unpack(given, 1, given.n)))
  engine.check_unchanged(where, given, outline, leaves)
  return tree.flatten(where, results)
end

--- A function that does what `fn` does, but keeps none of its temporaries for a gradient, which calls it again.
---@generic F: function
---@param fn F
---@return F
function grad.checkpoint(fn)
  errors.check_function("checkpoint", fn)
  return function(...)
    if not engine.is_open() then return fn(...) end
    local leaves, outline = tree.flatten("checkpoint", pack(...))
    local shape
    local outputs = engine.checkpoint(leaves, function(inputs)
      local made
      made, shape = call_with("checkpoint", fn, outline, inputs)
      return made
    end)
    local results = tree.build(shape, outputs, true)
    return unpack(results, 1, results.n)
  end
end

--- The gradients that a user's `backward` has given, as a list with one for each leaf of the arguments.
---@param gradients table Packed.
---@param outline perigee.Outline Of the packed arguments.
---@param inputs any[]
---@param wanted table<integer, boolean>
---@return table<integer, perigee.Array>
local function match_gradients(gradients, outline, inputs, wanted)
  gradients.n = nil
  local found, kept = tree.match("custom_vjp", outline, gradients, "backward's results"), {}
  for place, input in ipairs(inputs) do
    local gradient = found[place]
    if wanted[place] and type(gradient) == "number" and input._rank == 0 then
      gradient = input:zeros_like() + gradient
    end
    if wanted[place] and not (handle.is(gradient) and handle.has_shape(gradient, input.shape)) then
      local got = handle.is(gradient) and handle.show_shape(gradient) or errors.describe(gradient)
      errors.raise("custom_vjp: %s must be an array of shape %s, as that argument is, got %s",
        tree.paths(outline, "backward's results")[place], handle.show_shape(input), got)
    end
    kept[place] = wanted[place] and gradient or false
  end
  return kept
end

--- A function that does what `forward` does, and whose gradient `backward` gives. That is called as
--- `backward(g, y, ...)`, with the gradient of the result, the result and the arguments, and gives a gradient for each
--- argument. If there are several results, `g` and `y` are lists.
---@generic F: function
---@param forward F
---@param backward function
---@return F
function grad.custom_vjp(forward, backward)
  errors.check_function("custom_vjp", forward)
  errors.check_function("custom_vjp", backward)
  local function with_rule(...)
    local leaves, outline = tree.flatten("custom_vjp", pack(...))
    if not engine.tracks(leaves) then return forward(...) end
    local shape
    local outputs = engine.custom(leaves, function(inputs)
      local made
      made, shape = call_with("custom_vjp", forward, outline, inputs)
      return made
    end, function(wanted, cotangents, ys, inputs)
      local g, y, given = tree.build(shape, cotangents), tree.build(shape, ys, true), tree.build(outline, inputs, true)
      if y.n == 1 then g, y = g[1], y[1] end
      return match_gradients(pack(backward(g, y, unpack(given, 1, given.n))), outline, inputs, wanted)
    end)
    local results = tree.build(shape, outputs, true)
    return unpack(results, 1, results.n)
  end
  -- This one makes no closure, so the JIT compiles a plain call.
  return function(...) return (engine.is_open() and with_rule or forward)(...) end
end

return grad
