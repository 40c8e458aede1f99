-- Opens and closes the tape, and makes the nodes of variables, checkpoints and users' rules. It works on flat lists, in
-- which anything but an array is passed over.

local C = require("perigee.clib")
local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local intercept = require("perigee.grad.intercept")
local no_yield = require("perigee.no_yield")
local places = require("perigee.grad.places")
local plain_world = require("perigee.grad.world")
local regions = require("perigee.grad.regions")
local shapes = require("perigee.grad.shapes")
local tapes = require("perigee.grad.tape")

local engine = {}

jit.off(true, true)

---@type perigee.Tape
local tape

---@return boolean
function engine.is_open() return tape ~= nil end
jit.on(engine.is_open) -- Each layer of perigee.nn asks, in code that should be compiled.

--- The Lua number that an array stands for, if it does. Lua may branch on it.
---@param value any
---@return number?
function engine.number_of(value) return intercept.is_number(tape, value) and tape:run(gpu.item, value) or nil end

---@param leaves any[]
---@param convert fun(array: perigee.Array, place: integer): any
---@return any[]
local function map_arrays(leaves, convert)
  local made, by_array = {}, {}
  for i, leaf in ipairs(leaves) do
    if handle.is(leaf) then by_array[leaf] = by_array[leaf] or convert(leaf, i) end
    made[i] = handle.is(leaf) and by_array[leaf] or leaf
  end
  return made
end

---@param leaves any[]
---@return boolean
function engine.tracks(leaves)
  for _, leaf in ipairs(leaves) do
    if tape.places:tracked("custom_vjp", leaf) then return true end
  end
  return false
end

--- The same arrays, as constants.
---@param leaves any[]
---@param is_stop boolean? It is for stop_gradient, which gives Lua numbers where a plain call would have them.
---@return any[]
function engine.detach(leaves, is_stop)
  local where = is_stop and "stop_gradient" or "custom_vjp"
  return map_arrays(leaves, function(array)
    regions.note(tape, where, array)
    if is_stop and intercept.is_number(tape, array) then return tape:run(gpu.item, array) end
    if not tape.places:tracked(where, array) then return array end
    local frozen = is_stop and "that stop_gradient has given" or "that is an argument of custom_vjp's forward"
    return tape.places:alias(array, { frozen = frozen, is_number = intercept.is_number(tape, array) })
  end)
end

--- Saves the arrays of a list, and gives a function that gives the list again.
---@param where string
---@param leaves any[]
---@param boxes perigee.Box[]
---@return fun(): any[]
local function save_all(where, leaves, boxes)
  local others, own = {}, {}
  for i, leaf in ipairs(leaves) do
    own[i] = handle.is(leaf) and tape.places:save(where, leaf) or nil
    others[i], boxes[#boxes + 1] = not own[i] and leaf, own[i]
  end
  return function()
    local loaded = {}
    for i, other in ipairs(others) do loaded[i] = own[i] and tape.places:load(own[i]) or other end
    return loaded
  end
end

--- The arrays as the results of a node. One that is not new is copied, so that no write reaches two nodes' values.
---@param where string
---@param node perigee.GradNode
---@param outputs any[]
---@param chosen fun(array: perigee.Array): any
---@return any[]
local function results_of(where, node, outputs, chosen)
  local claimed = {}
  return map_arrays(outputs, function(array, i)
    if not chosen(array) then return array end
    local old = tape.places:of(where, array)
    local is_own = not (old.root.frozen or old.root.is_shared or claimed[old.root]) and old.root.serial > node.serial
    claimed[old.root] = true
    local spec = shapes.spec_of(array)
    local place = { spec = spec, node = tape:result_of(node, i, spec), is_number = old.is_number }
    if not is_own then array = tape:run(gpu.astype, array, array.dtype) end
    tape.places:set(array, place)
    return array
  end)
end

--- Calls a user's forward function on constants, and gives its results a node with the user's rule.
---@param leaves any[]
---@param forward fun(inputs: any[]): any[]
---@param backward fun(wanted: table, cotangents: table, outputs: any[], inputs: any[]): table
---@return any[]
function engine.custom(leaves, forward, backward)
  local inputs, boxes = {}, {}
  for i, leaf in ipairs(leaves) do inputs[i] = tape.places:tracked("custom_vjp", leaf) end
  local load_inputs, load_outputs = save_all("custom_vjp", leaves, boxes), nil
  local node = tape:node(inputs, nil, function(wanted, cotangents)
    local outputs = load_outputs()
    for i, output in ipairs(outputs) do
      if shapes.is_inexact(output) then cotangents[i] = cotangents[i] or shapes.zeros(output.shape, output) end
    end
    return tape.world.run(backward, wanted, cotangents, outputs, load_inputs())
  end)
  local outputs = tape.world.run(forward, engine.detach(leaves))
  if engine.tracks(outputs) then
    errors.raise("custom_vjp: forward has used a differentiated array that is not among its arguments; pass it as one")
  end
  local results = results_of("custom_vjp", node, outputs, shapes.is_inexact)
  load_outputs, node.boxes = save_all("custom_vjp", results, boxes), boxes
  return results
end

--- Calls a function, and drops what it has saved. The sweep calls it again, and goes on through the new nodes.
---@param leaves any[]
---@param fn fun(inputs: any[]): any[]
---@return any[]
function engine.checkpoint(leaves, fn)
  local boxes, first = {}, nil
  for _, leaf in ipairs(leaves) do regions.note(tape, "checkpoint", leaf) end
  local load = save_all("checkpoint", leaves, boxes)
  local function begin()
    return map_arrays(load(), function(array)
      local place = tape.places:of("checkpoint", array)
      return tape.places:alias(array, {
        node = tape.places:node_of(place), is_number = place.is_number,
        frozen = "that is an argument of a checkpoint's function, which is called twice",
      })
    end)
  end
  local node = tape:node({}, nil, function(_, cotangents)
    local sweep = tape.sweep --[[@as perigee.Sweep]]
    table.insert(tape.levels, sweep.level)
    local outputs = errors.finally(function() table.remove(tape.levels) end, pcall(regions.rerun, tape, first, fn, begin))
    for i, output in ipairs(outputs) do
      local own = cotangents[i] and tape.places:node_of(tape.places:of("checkpoint", output))
      if own then sweep:add(own, cotangents[i]) end
    end
    return {}
  end)
  local outputs
  outputs, first = regions.run(tape, fn, begin)
  for _, output in ipairs(outputs) do tapes.inherit(node, tape.places:tracked("checkpoint", output) or {}) end
  local results = results_of("checkpoint", node, outputs, function(array)
    return tape.places:tracked("checkpoint", array)
  end)
  node.boxes = boxes
  tape.places:release(first.boxes)
  first.boxes = {}
  return results
end

--- Puts Lua numbers in place of the arrays that stand for them, unless an outer gradient still needs those.
---@param results table
---@param seen table<table, true>
local function restore_numbers(results, seen)
  seen[results] = true
  for key, value in tape.world.next, results do
    if tape.world.is_table(value) and not seen[value] then
      restore_numbers(value, seen)
    elseif intercept.is_number(tape, value) and value._storage ~= nil and not tape.places:tracked("grad", value) then
      tape.world.set(results, key, tape:run(gpu.item, value))
    end
  end
end

---@param where string
---@param value any
local function check_result(where, value)
  if tape.world.is_number(value) then return end
  if handle.is(value) then handle.check(where, value) end
  if handle.is(value) and handle.is_float(value) and handle.count(value) == 1 then return end
  local got = handle.is(value) and ("an array of %s with shape %s"):format(handle.dtype(value).name,
    handle.show_shape(value))
  errors.raise("%s: the function must give one real number first, got %s%s", where, got or errors.describe(value),
    got and "; reduce it, as sum() does" or "")
end

--- A gradient as the caller gets it: an array that can be written, and shares its elements with no other.
---@param g perigee.Array?
---@param spec perigee.Spec
---@param since integer
---@param claimed table<perigee.Place, true>
---@return perigee.Array
local function own_copy(g, spec, since, claimed)
  if not g then return shapes.zeros(spec.shape, spec) end
  local place = tape.places:of("grad", g)
  local root = place.root
  local is_whole = place == root or shapes.count(root.spec.shape) == handle.count(g)
  local is_own = root.serial > since and is_whole and not (claimed[root] or root.is_shared or root.frozen)
    and not place.is_number and handle.is_contiguous(g) and not C.perix_array_is_read_only(g)
  claimed[root] = true
  return is_own and g or g:astype(g.dtype)
end

local NUMBER_HINT = "; under grad, a sum or an element that depends on the argument is an array with no dimensions, so "
  .. "use its methods, such as sqrt, or gpu.stop_gradient for the number"

---@param level perigee.Level
---@param leaves any[]
---@param fn function
---@return table gradients
---@return table results
local function differentiate(level, leaves, fn)
  local where, nodes, is_variable = level.where, {}, {}
  local variables = map_arrays(leaves, function(array)
    regions.note(tape, where, array)
    local spec = shapes.spec_of(array)
    local node = tape:node({ tape.places:tracked(where, array) }, spec, function(_, g) return { g } end)
    node[level], nodes[array], is_variable[node] = true, node, true
    return tape.places:alias(array, { spec = spec, node = node, is_shared = true, is_variable = true })
  end)
  table.insert(tape.levels, level)
  local results = no_yield.pack(no_yield.pcall(where, tape.world.run, fn, variables))
  table.remove(tape.levels)
  if not results[1] then
    local problem = results[2]
    error(type(problem) == "string" and problem:find("number expected, got cdata") and problem .. NUMBER_HINT
      or problem, 0)
  end
  results = no_yield.pack(unpack(results, 2, results.n))
  local value, since = results[1], tape:tick()
  check_result(where, value)
  local last = handle.is(value) and tape.places:node_of(tape.places:of(where, value))
  local cotangents = last and tape:backward(level, is_variable, last, gpu.ones_like(value, { memory = "device" })) or {}
  local claimed = {}
  local gradients = map_arrays(leaves, function(array)
    local box = cotangents[nodes[array]]
    return own_copy(box and tape.places:take(box), nodes[array].spec, since, claimed)
  end)
  for i, leaf in ipairs(leaves) do gradients[i] = handle.is(leaf) and gradients[i] or nil end
  restore_numbers(results, {})
  tape.world.close(leaves)
  return gradients, results
end

--- Calls a function on variables with the leaves' values, and gives the gradient of its first result by each.
---@param where string
---@param leaves any[]
---@param fn fun(variables: any[]): ...
---@param world perigee.TapeWorld?
---@return table<integer, perigee.Array> gradients
---@return table results Packed.
function engine.differentiate(where, leaves, fn, world)
  local level = { where = where }
  if tape then return differentiate(level, leaves, fn) end
  tape = tapes.new(world or plain_world)
  tape.places = places.new(tape)
  dispatch.current, dispatch.watcher = intercept.handler(tape), intercept.watcher(tape)
  return errors.finally(function()
    local closing = tape
    ---@diagnostic disable-next-line: cast-local-type
    tape, dispatch.current, dispatch.watcher = nil, nil, nil
    closing.places:close()
  end, no_yield.pcall(where, differentiate, level, leaves, fn))
end

return engine
