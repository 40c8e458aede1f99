-- Opens and closes the tape, and makes the nodes of variables, checkpoints and users' rules. It works on flat lists, in
-- which anything but an array is passed over.

local C = require("perigee.clib")
local common = require("perigee.compose.common")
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
local tree = require("perigee.tree")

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

--- The same arrays, as constants, with Lua numbers where a plain call would have them.
---@param leaves any[]
---@param is_stop boolean? It is for stop_gradient.
---@return any[]
function engine.detach(leaves, is_stop)
  local where = is_stop and "stop_gradient" or "custom_vjp"
  return map_arrays(leaves, function(array)
    regions.note(tape, where, array)
    if intercept.is_number(tape, array) then return tape:run(gpu.item, array) end
    if not tape.places:tracked(where, array) then return array end
    local frozen = is_stop and "that stop_gradient has given" or "that is an argument of custom_vjp's forward"
    return tape.places:alias(array, { frozen = frozen })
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

---@param value any
---@param outline perigee.Outline
---@param leaves any[]
---@return boolean
local function is_unchanged(value, outline, leaves)
  if type(outline) == "number" then
    return rawequal(value, leaves[outline]) or type(value) == "number" and value ~= value
  end
  if not tape.world.is_table(value) then return false end
  local count = 0
  for _ in tape.world.next, value do count = count + 1 end
  for i, key in ipairs(outline.keys) do
    if not is_unchanged(rawget(value, key), outline.parts[i], leaves) then return false end
  end
  return count == #outline.keys
end

--- Raises if a function has changed the tables that were built for it, as its caller would not see that.
---@param where string
---@param given table
---@param outline perigee.Outline
---@param leaves any[]
function engine.check_unchanged(where, given, outline, leaves)
  if is_unchanged(given, outline, leaves) then return end
  errors.raise("%s: the function has changed a table among its arguments; return the new values instead", where)
end

--- Makes an array a result of a node.
---@param node perigee.GradNode
---@param index integer
---@param array perigee.Array
---@param place table
local function set_result(node, index, array, place)
  place.spec = shapes.spec_of(array)
  place.node = tape:result_of(node, index, place.spec)
  tape.places:set(array, place)
end

--- What a user's forward function has given, as the results of its node. Each is an array of its own, and a number
--- becomes an array that stands for it.
---@param node perigee.GradNode
---@param outputs any[] The last is the count of results.
---@param device string
---@return any[]
local function custom_results(node, outputs, device)
  local results, claimed = {}, {}
  for i, output in ipairs(outputs) do
    local is_number = i < #outputs and tape.world.is_number(output)
    if is_number then output = gpu.zeros({}, { dtype = "float64", device = device }) + output end
    if shapes.is_inexact(output) then
      local root = tape.places:of("custom_vjp", output).root
      if root.frozen or root.is_shared or claimed[root] or root.serial < node.serial then
        output = tape:run(gpu.astype, output, output.dtype)
      end
      set_result(node, i, output, { is_number = is_number })
      claimed[root], claimed[tape.places:of("custom_vjp", output)] = true, true
    end
    results[i] = output
  end
  return results
end

--- Calls a user's forward function on constants, and gives its results a node with the user's rule.
---@param leaves any[]
---@param forward fun(inputs: any[]): any[]
---@param backward fun(wanted: table, cotangents: table, outputs: any[], inputs: any[]): table
---@return any[]
function engine.custom(leaves, forward, backward)
  local inputs, boxes, device = {}, {}, nil
  for i, leaf in ipairs(leaves) do
    inputs[i] = tape.places:tracked("custom_vjp", leaf)
    device = device or inputs[i] and leaf.device
  end
  local load_inputs = save_all("custom_vjp", leaves, boxes)
  local load_outputs ---@type fun(): any[]
  local node = tape:node(inputs, nil, function(wanted, cotangents)
    local outputs = load_outputs()
    for i, output in ipairs(outputs) do
      if shapes.is_inexact(output) then cotangents[i] = cotangents[i] or shapes.zeros(output.shape, output) end
      if intercept.is_number(tape, output) then
        cotangents[i] = cotangents[i]:astype("float64")
        tape.places:of("custom_vjp", cotangents[i]).is_number = true
      end
    end
    return tape.world.run(backward, wanted, cotangents, outputs, load_inputs())
  end)
  local outputs = tape.world.run(forward, engine.detach(leaves))
  if engine.tracks(outputs) then
    errors.raise("custom_vjp: forward has used a differentiated array that is not among its arguments; pass it as one")
  end
  local results = custom_results(node, outputs, device)
  load_outputs, node.boxes = save_all("custom_vjp", results, boxes), boxes
  return results
end

--- Makes the arrays that a checkpoint's function has computed the results of its node. A view of an array from outside
--- stays one, and results that share memory are marked so.
---@param node perigee.GradNode
---@param outputs any[]
local function set_checkpoint_results(node, outputs)
  local chosen = {}
  for _, i in ipairs(tree.distinct_arrays(outputs)) do
    local old, own = tape.places:of("checkpoint", outputs[i]), tape.places:tracked("checkpoint", outputs[i])
    if own and old.root.serial > node.serial then
      tapes.inherit(node, own)
      chosen[#chosen + 1] = { index = i, old = old }
    end
  end
  for _, each in ipairs(chosen) do
    local old, root = each.old, each.old.root
    local is_shared = root.is_shared
    for _, other in ipairs(chosen) do is_shared = is_shared or other ~= each and other.old.root == root end
    set_result(node, each.index, outputs[each.index], { is_number = old.is_number, is_shared = is_shared })
  end
end

---@generic T
---@param value T
---@return T
local function same(value) return value end

--- Calls a function, and drops what it has saved. The sweep calls it again, and goes on through the new nodes.
---@param leaves any[]
---@param fn fun(inputs: any[]): any[]
---@return any[]
function engine.checkpoint(leaves, fn)
  local boxes = {}
  local first ---@type perigee.Region
  for _, leaf in ipairs(leaves) do regions.note(tape, "checkpoint", leaf) end
  local load = save_all("checkpoint", leaves, boxes)
  local function begin()
    return map_arrays(load(), function(array)
      local parent = tape.places:of("checkpoint", array)
      parent.spec = parent.spec or shapes.spec_of(array)
      return tape.places:alias(array, {
        root = parent.root, parent = parent, spec = parent.spec, view = same, adjoint = same,
        is_number = parent.is_number,
      })
    end)
  end
  local node = tape:node({}, nil, function(_, cotangents)
    local sweep = tape.sweep --[[@as perigee.Sweep]]
    for i, output in ipairs(regions.rerun(tape, first, fn, begin)) do
      local own = cotangents[i] and tape.places:node_of(tape.places:of("checkpoint", output))
      if own then sweep:add(own, cotangents[i]) end
    end
    return {}
  end)
  local outputs
  outputs, first = regions.run(tape, fn, begin)
  set_checkpoint_results(node, outputs)
  node.boxes = boxes
  tape.places:release(first.boxes)
  first.boxes, first.ordinals = {}, {}
  return outputs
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
  local is_whole = place == root or common.count(root.spec.shape) == handle.count(g)
  local is_own = root.serial > since and is_whole and not (claimed[root] or root.is_shared or root.frozen)
    and not place.is_number and handle.is_contiguous(g) and not C.perix_array_is_read_only(g)
  claimed[root] = true
  return is_own and g or g:astype(g.dtype)
end

local NUMBER_HINT = "; under grad, a sum or an element that depends on the argument is an array with no dimensions, so "
  .. "use its methods, such as sqrt, or gpu.stop_gradient for the number"

--- The argument that each leaf is in. An array that is in two arguments is two variables.
---@param outline perigee.Outline
---@param argument integer?
---@param owners integer[]
---@return integer[]
local function find_owners(outline, argument, owners)
  if type(outline) == "number" then
    owners[outline] = argument
  else
    for i, part in ipairs(outline.parts) do find_owners(part, argument or i, owners) end
  end
  return owners
end

--- The leaves with variables for their arrays, and the node of each variable by its first place.
---@param level perigee.Level
---@param leaves any[]
---@param outline perigee.Outline
---@return any[]
---@return table<integer, perigee.GradNode>
local function make_variables(level, leaves, outline)
  local where, owners, variables, nodes, made = level.where, find_owners(outline, nil, {}), {}, {}, {}
  for i, leaf in ipairs(leaves) do
    if owners[i] ~= owners[i - 1] then made = {} end
    if handle.is(leaf) and not made[leaf] then
      regions.note(tape, where, leaf)
      local spec = shapes.spec_of(leaf)
      nodes[i] = tape:node({ tape.places:tracked(where, leaf) }, spec, function(_, g) return { g } end)
      nodes[i][level] = true
      made[leaf] = tape.places:alias(leaf, { spec = spec, node = nodes[i], is_shared = true, is_variable = true })
    end
    variables[i] = handle.is(leaf) and made[leaf] or leaf
  end
  return variables, nodes
end

---@param level perigee.Level
---@param leaves any[]
---@param outline perigee.Outline
---@param fn function
---@return table gradients
---@return table results
local function differentiate(level, leaves, outline, fn)
  local where, is_variable = level.where, {}
  local variables, nodes = make_variables(level, leaves, outline)
  local storages = {}
  for i, node in pairs(nodes) do is_variable[node], storages[#storages + 1] = true, places.storage_of(variables[i]) end
  table.insert(tape.levels, level)
  local results = no_yield.pack(no_yield.pcall(where, tape.world.run, fn, variables))
  table.remove(tape.levels)
  for _, storage in ipairs(storages) do tape.places:end_variable(storage) end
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
  local gradients, claimed, by_variable = {}, {}, {}
  for i, variable in ipairs(variables) do
    local box = cotangents[nodes[i]]
    if nodes[i] then by_variable[variable] = own_copy(box and tape.places:take(box), nodes[i].spec, since, claimed) end
    gradients[i] = by_variable[variable]
  end
  restore_numbers(results, {})
  tape.world.close(leaves)
  return gradients, results
end

--- Calls a function on variables with the leaves' values, and gives the gradient of its first result by each.
---@param where string
---@param leaves any[]
---@param outline perigee.Outline With a part for each argument.
---@param fn fun(variables: any[]): ...
---@param world perigee.TapeWorld?
---@return table<integer, perigee.Array> gradients
---@return table results Packed.
function engine.differentiate(where, leaves, outline, fn, world)
  local level = { where = where }
  if tape then return differentiate(level, leaves, outline, fn) end
  tape = tapes.new(world or plain_world)
  tape.places = places.new(tape)
  dispatch.current, dispatch.watcher = intercept.handler(tape), intercept.watcher(tape)
  return errors.finally(function()
    local closing = tape
    ---@diagnostic disable-next-line: cast-local-type
    tape, dispatch.current, dispatch.watcher = nil, nil, nil
    closing.places:close()
  end, no_yield.pcall(where, differentiate, level, leaves, outline, fn))
end

return engine
