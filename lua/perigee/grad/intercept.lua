-- Sees each call of a public function while a gradient is being taken. It makes the call, and gives the results nodes
-- by the function's rule. A function with no rule refuses any array that depends on a variable.

local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local index = require("perigee.array.index")
local pack = require("perigee.no_yield").pack
local regions = require("perigee.grad.regions")
local rules = require("perigee.grad.rules")
local searcher = require("perigee.searcher")
local shapes = require("perigee.grad.shapes")
local storage_of = require("perigee.grad.places").storage_of

local intercept = {}

jit.off(true, true)

---@type table<function, string>
local names = { [index.get] = "index", [index.get_array] = "index", [index.set] = "assignment" }
for name, fn in pairs(gpu) do names[fn] = name end

---@param fn function
---@param object any The first argument.
---@return string?
local function name_of(fn, object)
  local translated = searcher.modules["perigee.ops.translated"]
  if names[fn] or translated and fn == translated.apply then return names[fn] or "a Lua function" end
  local class = type(object) == "table" and debug.getmetatable(object)
  for _, functions in pairs({ searcher.modules["perigee.dist"], class and class.__index or nil }) do
    for name, value in pairs(type(functions) == "table" and functions or {}) do
      if value == fn then return name end
    end
  end
end

--- Copies the tables in a value, which the program may change later, and converts everything else.
---@param tape perigee.Tape
---@param value any
---@param convert fun(leaf: any): any
---@param copies table<table, table>?
---@return any
local function copy(tape, value, convert, copies)
  if not tape.world.is_table(value) then return convert(value) end
  copies = copies or {}
  if copies[value] then return copies[value] end
  local made = {}
  copies[value] = made
  for key, entry in tape.world.next, value do made[key] = copy(tape, entry, convert, copies) end
  return made
end

--- A call, with a copy of its arguments.
---@class perigee.Intercepted
---@field tape perigee.Tape
---@field fn function
---@field name string
---@field given table Packed.
---@field arguments table The copy.
---@field arrays perigee.Array[] All that are in it.
---@field is_tracked boolean

---@param call perigee.Intercepted
---@return any ...
local function run(call) return call.tape:run(call.fn, unpack(call.given, 1, call.given.n)) end

local NO_RULE = "it has no gradient, and is given a value that depends on the differentiated argument; "
  .. "give it one with gpu.custom_vjp, or pass the value through gpu.stop_gradient"

---@param call perigee.Intercepted
---@param reason string?
local function refuse(call, reason) errors.raise("%s: %s", call.name, reason or NO_RULE) end

local INSIDE_ARGUMENT = "it has no gradient for a value in that argument, and this one depends on the differentiated "
  .. "argument; use operators or gpu.stack, or pass it through gpu.stop_gradient"

--- The arguments as a rule gets them. Only the operands of an element-wise function may stay traced numbers.
---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@param convert fun(array: perigee.Array): any
---@return table
local function settle(call, rule, convert)
  return copy(call.tape, call.arguments, function(leaf)
    if handle.is(leaf) then return convert(leaf) end
    return rule.is_elementwise and leaf or call.tape.world.pin(leaf)
  end)
end

---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@param result perigee.Array
local function add_view(call, rule, result)
  local places, fn, source = call.tape.places, call.fn == index.get and index.get_array or call.fn, call.given[1]
  local parent, arguments, world = places:of(call.name, source), call.arguments, call.tape.world
  parent.spec = parent.spec or shapes.spec_of(source)
  local spec, tape = shapes.spec_of(result), call.tape
  arguments[1] = parent.spec
  local function rest() return unpack(copy(tape, arguments, world.pin), 2, arguments.n) end
  places:set(result, {
    root = parent.root, parent = parent, spec = spec,
    view = function(whole) return (dispatch.current(fn, whole, rest())) end,
    adjoint = function(g)
      return shapes.unbroadcast(rule.backward({ true }, g, spec, parent.spec, rest())[1], parent.spec.shape)
    end,
  })
end

--- The nodes of the operands. It raises if the rule would not follow each tracked array.
---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@return table<integer, perigee.GradNode>
local function find_inputs(call, rule)
  local places, arguments, inputs, is_operand = call.tape.places, call.arguments, {}, {}
  if not (rule.backward or rule.is_constant or rule.writes) then refuse(call, rule.refusal) end
  local operands = rule.operands and rule.operands(unpack(arguments, 1, arguments.n))
  for i, operand in pairs(type(operands) == "table" and operands or arguments) do
    if handle.is(operand) then inputs[i], is_operand[operand] = places:tracked(call.name, operand), true end
  end
  for _, array in ipairs(call.arrays) do
    if not is_operand[array] and places:tracked(call.name, array) then refuse(call, INSIDE_ARGUMENT) end
  end
  return inputs
end

--- The node of an operation that has been given tracked arrays, with the values that its rule reads.
---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@param inputs table<integer, perigee.GradNode>
---@param results any[]
---@return perigee.GradNode
local function record(call, rule, inputs, results)
  local tape, name, boxes, is_box = call.tape, call.name, {}, {}
  local function keep(array, is_read)
    if not is_read and shapes.is_inexact(array) then return shapes.spec_of(array) end
    local box = tape.places:save(name, array)
    local function load() return tape.places:load(box) end
    boxes[#boxes + 1], is_box[load] = box, true
    return load
  end
  local saved, ys = settle(call, rule, function(array) return keep(array, rule.reads_operands) end), {}
  local node = tape:node(inputs, #results == 1 and shapes.spec_of(results[1]) or nil, function(wanted, g)
    local function unbox(leaf) return is_box[leaf] and leaf() or leaf end
    local given, y = copy(tape, saved, unbox), copy(tape, ys, unbox)
    return rule.backward(wanted, g, #y == 1 and y[1] or y, unpack(given, 1, given.n))
  end)
  for i, result in ipairs(results) do ys[i] = keep(result, rule.reads_result) end
  node.boxes = boxes
  return node
end

--- Makes a call that writes to no array, and gives its results their places.
---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@return any ...
local function apply(call, rule)
  local inputs = call.is_tracked and find_inputs(call, rule)
  local tape, results, source = call.tape, pack(run(call)), call.given[1]
  local places, made, is_inexact = tape.places, {}, false
  for _, result in ipairs(results) do
    if handle.is(result) and not rawequal(result, source) then
      local is_alias = handle.is(source) and storage_of(source) == storage_of(result)
      if is_alias and rule.backward then
        add_view(call, rule, result)
      else
        if is_alias then places:of(call.name, source).root.is_shared = true end
        made[#made + 1], is_inexact = result, is_inexact or shapes.is_inexact(result)
        places:set(result, { is_shared = is_alias or call.name == "import" })
      end
    end
  end
  if inputs and rule.backward and is_inexact then
    local node = record(call, rule, inputs, made)
    for i, result in ipairs(made) do
      places:of(call.name, result).node = #made == 1 and node
        or shapes.is_inexact(result) and tape:result_of(node, i, shapes.spec_of(result)) or nil
    end
  end
  return unpack(results, 1, results.n)
end

-- ---- Arrays that stand for Lua numbers ----

---@param tape perigee.Tape
---@param value any
---@return boolean
function intercept.is_number(tape, value)
  return handle.is(value) and tape.places:of("grad", value).is_number == true
end

--- Marks an array with no dimensions as standing for the number that a plain call would give.
---@param tape perigee.Tape
---@param array perigee.Array
---@return perigee.Array
local function as_number(tape, array)
  tape.places:of("grad", array).is_number = true
  return array
end

---@param array perigee.Array
---@return perigee.Array
local function widened(array) return array:astype(shapes.is_complex(array) and "complex128" or "float64") end

--- Such an array takes the dtype of the other operands, as a number would.
---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@return any
local function apply_elementwise(call, rule)
  local tape, given, kind, has_number = call.tape, call.given, nil, false
  for i = 1, given.n do
    local is_number = intercept.is_number(tape, given[i])
    has_number = has_number or is_number
    if not is_number and handle.is(given[i]) and not (call.name == "where" and i == 1) then
      local own = dtype.float_of(handle.dtype(given[i]))
      kind = kind and kind.size >= own.size and kind or own
    end
  end
  if not has_number or not kind then
    local result = apply(call, rule)
    return has_number and result._rank == 0 and shapes.is_inexact(result) and as_number(tape, result) or result
  end
  local work = (kind.half or kind.name == "complex64") and "float32"
    or kind.kind == "complex" and "float64" or kind.name
  for i = 1, given.n do
    if intercept.is_number(tape, given[i]) then
      local narrow = work == "float32" and "complex64" or "complex128"
      given[i] = given[i]:astype(shapes.is_complex(given[i]) and narrow or work)
    end
  end
  local result = dispatch.current(call.fn, unpack(given, 1, given.n))
  return kind.half and result.dtype == "float32" and result:astype(kind.name) or result
end

---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@return any ...
local function apply_reduction(call, rule)
  if not call.is_tracked or call.given.n > 1 then return apply(call, rule) end
  local value, position = call.fn(widened(call.given[1]), {})
  if position then return as_number(call.tape, value), position:item() end
  return as_number(call.tape, value)
end

---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@return any
local function apply_index(call, rule)
  if not call.is_tracked or call.fn == index.get_array then return apply(call, rule) end
  call.fn = index.get_array
  local result, is_element = apply(call, rule)
  return is_element and as_number(call.tape, widened(result)) or result
end

-- ---- Writes ----

--- The rule gives the cotangents of the target's old values and of the other arguments.
---@param call perigee.Intercepted
---@param rule perigee.GradRule
---@return any ...
local function write(call, rule)
  local places, target = call.tape.places, call.given[1]
  if not handle.is(target) then return run(call) end
  if call.is_tracked and not shapes.is_inexact(target) then
    refuse(call, "the gradient cannot follow a value into an array that is not of floats; use astype or floor first")
  end
  local inputs = call.is_tracked and find_inputs(call, rule)
  if inputs and not rule.backward and inputs[2] then refuse(call, INSIDE_ARGUMENT) end
  local node = inputs and rule.backward and record(call, rule, inputs, { target }) or nil
  places:before_write(call.name, target)
  local results = pack(run(call))
  if call.is_tracked then places:assign(call.name, target, node) end
  return unpack(results, 1, results.n)
end

---@type table<string, fun(call: perigee.Intercepted, rule: perigee.GradRule): ...>
local SPECIAL = { index = apply_index }

for name in ("add subtract multiply divide"):gmatch("%S+") do
  SPECIAL[name .. "_"] = function(call, rule)
    if not call.is_tracked or call.given.n ~= 2 then return write(call, rule) end
    return call.given[1]:copy_from(gpu[name](call.given[1], call.given[2]))
  end
end

for _, name in ipairs({ "det", "slogdet" }) do
  SPECIAL[name] = function(call, rule)
    if not call.is_tracked or call.given.n > 1 or call.given[1]._rank > 2 then return apply(call, rule) end
    local results = { call.fn(call.given[1], {}) }
    for i, result in ipairs(results) do results[i] = as_number(call.tape, widened(result)) end
    return unpack(results)
  end
end

function SPECIAL.fill_(call, rule)
  if intercept.is_number(call.tape, call.given[2]) then return call.given[1]:copy_from(call.given[2]) end
  return write(call, rule)
end

function SPECIAL.copy_to(call, rule)
  local source, target, how = unpack(call.given, 1, 3)
  if handle.is(target) then return target:copy_from(source, how) end
  return apply(call, rule)
end

function SPECIAL.with_data(call) refuse(call, "it cannot be called while a gradient is being taken") end

function SPECIAL.seed(call)
  if call.tape.has_repeated_draws then refuse(call, "a checkpoint has yet to repeat its draws; call it before") end
  return run(call)
end
SPECIAL.set_state = SPECIAL.seed

--- Besides those whose names end in an underscore, these let something write to their arrays.
local HANDS_OUT = { export = true, to_dlpack = true, unsafe_ptr = true }

--- The function for dispatch.current.
---@param tape perigee.Tape
---@return fun(fn: function, ...: any): ...
function intercept.handler(tape)
  return function(fn, ...)
    local given, name, arrays = pack(...), name_of(fn, ...), {}
    while given.n > 0 and type(given[given.n]) == "nil" do given.n = given.n - 1 end
    ---@type perigee.Intercepted
    local call = {
      tape = tape, fn = fn, name = name or "a function in CUDA", given = given, arrays = arrays, is_tracked = false,
      arguments = { n = given.n },
    }
    local function note(leaf)
      arrays[#arrays + 1] = handle.is(leaf) and leaf._storage ~= nil and leaf or nil
      regions.note(tape, call.name, leaf)
      return leaf
    end
    for i = 1, given.n do call.arguments[i] = copy(tape, given[i], note) end
    for _, array in ipairs(arrays) do
      if tape.places:tracked(call.name, array) then call.is_tracked = true end
    end
    local rule = rules[call.name] or {}
    local special = SPECIAL[call.name] or rule.writes and write or rule.is_elementwise and apply_elementwise
      or rule.is_reduction and apply_reduction
    if special and (names[fn] or not rule.writes) then return special(call, rule) end
    if special then rule = {} end
    if HANDS_OUT[call.name] or call.name:find("_$") then
      for _, array in ipairs(call.is_tracked and {} or arrays) do
        tape.places:before_write(call.name, array).root.is_shared = true
      end
    end
    return apply(call, rule)
  end
end

--- What dispatch.watcher is meanwhile.
---@param tape perigee.Tape
---@return perigee.Watcher
function intercept.watcher(tape)
  return {
    launch = function(where, pointer, writes)
      local array = tape.places:at(pointer)
      if tape.places:tracked(where, array) then refuse({ name = where } --[[@as any]]) end
      if writes then tape.places:before_write(where, array, true) end
      regions.note(tape, where, array)
    end,
    draw = function(generator) regions.note_draw(tape, generator) end,
  }
end

return intercept
