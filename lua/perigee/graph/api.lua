-- How each of Perigee's public functions is traced.

local arity = require("perigee.arity")
local compositions = require("perigee.graph.compositions")
local create = require("perigee.ops.create")
local device = require("perigee.device")
local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local elementwise = require("perigee.ops.elementwise")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local heap = require("perigee.graph.heap")
local index = require("perigee.array.index")
local methods = require("perigee.array.metatable")
local numbers = require("perigee.graph.numbers")
local operators = require("perigee.graph.operators")
local primitives = require("perigee.graph.primitives")
local reduce = require("perigee.ops.reduce")
local scope = require("perigee.scope")
local searcher = require("perigee.searcher")
local textures = require("perigee.texture")

local api = {}

jit.off(true, true)

local gpu = debug.getregistry()["perigee.instance"]

---@type table<function, perigee.Rule>
local rules = {}
api.rules = rules

---@param primitive perigee.Primitive
---@return perigee.Rule
local function rule_for(primitive)
  return function(tracer, ...) return primitives.call(tracer, primitive, ...) end
end

---@param names string
---@param make fun(name: string, fn: function): perigee.Rule
local function define(names, make)
  for name in names:gmatch("%S+") do rules[gpu[name]] = make(name, gpu[name]) end
end

local OPERANDS = { rest = "operand" }

---@param kinds table?
---@return fun(name: string, fn: function): perigee.Rule
local function taking(kinds)
  return function(name, fn) return rule_for({ fn = fn, name = name, kinds = kinds, is_simple = kinds == OPERANDS }) end
end

for _, functions in ipairs({ methods, create }) do
  for name, fn in pairs(functions) do
    if not dispatch.transparent[fn] then define(name, taking(elementwise.functions[name] and OPERANDS)) end
  end
end
define("asarray concat stack rand randn randint fftfreq rfftfreq", taking(nil))
define("copy_from fill_ full full_like roll", taking({ [2] = "value" }))
define("array", taking({ "value" }))
define("linspace randint", taking({ "value", "value" }))
define("randint_", taking({ false, "value", "value" }))
define("index_add_ index_max_ index_min_ pad", taking({ [3] = "value" }))

define("size numel", function(name, fn)
  return function(tracer, array, d, surplus) return fn(array, numbers.pin(tracer, d, name), surplus) end
end)

define("copy_to", function(name, fn)
  local between_arrays = rule_for({ fn = fn, name = name })
  return function(tracer, array, target, ...)
    if handle.is(target) and select("#", ...) == 0 then return between_arrays(tracer, array, target) end
    tracer:refuse("copy_to is traced only between arrays, with no options; call it before or after the graph")
  end
end)

define("buffer cdef clock event explain export from_dlpack help host import imshow load plot pointer_info profile "
  .. "reclaim reset_device save stats to_dlpack tostring unsafe_ptr with_data", function(name)
  return function(tracer) tracer:refuse("%s cannot be traced; call it before or after the graph", name) end
end)

---@return nil
local function no_results() end

define("seed sync", function(name, fn)
  return rule_for({ fn = fn, name = name, kinds = { "value" }, is_plain = true, model = no_results })
end)

-- ---- Values ----

rules[index.get], rules[index.get_array], rules[index.set] = primitives.index, primitives.select, primitives.assign

local REDUCTIONS = "sum prod min max mean var std any all count_nonzero argmin argmax findmin findmax reduce"

for name in REDUCTIONS:gmatch("%S+") do
  local whole, place = rules[gpu[name]], name == "reduce" and 4 or 2
  local function to_arrays(array, code, identity)
    if name == "reduce" then return gpu.reduce(array, code, identity, reduce.TO_VALUE) end
    return gpu[name](array, reduce.TO_VALUE)
  end
  local primitive = { fn = to_arrays, name = name }
  rules[gpu[name]] = function(tracer, ...)
    local how, surplus = select(place, ...)
    if type(how) ~= "nil" or type(surplus) ~= "nil" then return whole(tracer, ...) end
    local value, position = primitives.call(tracer, primitive, ...)
    if position then return numbers.of_element(tracer, value), numbers.of_element(tracer, position) end
    return numbers.of_element(tracer, value)
  end
end

for _, name in ipairs({ "reduce", "accumulate" }) do
  local usual = rules[gpu[name]]
  rules[gpu[name]] = function(tracer, array, given, ...)
    if type(given) == "function" then given = require("perigee.graph.kernels").operator(tracer, name, array, given) end
    return usual(tracer, array, given, ...)
  end
end

local ITEM = { name = "item", fn = function(array) return (index.get_array(array:reshape({}), {})) end }

rules[gpu.item] = function(tracer, array)
  return numbers.of_element(tracer, (primitives.call(tracer, ITEM, array)))
end

local SMALLEST_FLOAT32, LARGEST_FLOAT32 = 2 ^ -126, 2 ^ 128 - 2 ^ 104

--- Arithmetic between a float array and a float64 array of one element, which rounds as a Lua number would. That is to
--- float32 unless the number lies beyond its range. The sum, product or quotient of two float32 has the same bits if it
--- is computed in float64 first.
---@param name string
---@param array perigee.Array
---@param number perigee.Array
---@param comes_first boolean
---@return perigee.Array
local function with_number(name, array, number, comes_first)
  local size, wide = number:abs(), array.dtype == "float64"
  local fits = size:ge(SMALLEST_FLOAT32):logical_and(size:le(LARGEST_FLOAT32))
  if not wide then number = gpu.where(fits, number:astype("float32"):astype("float64"), number) end
  local result = comes_first and gpu[name](number, array) or gpu[name](array, number)
  return wide and result or result:astype("float32"):astype(array.dtype)
end

local WITH_NUMBER = { fn = with_number, name = "arithmetic" }

for name in ("add subtract multiply divide add_ subtract_ multiply_ divide_"):gmatch("%S+") do
  local usual, plain_name, in_place = rules[gpu[name]], name:match("%a+"), name:find("_")
  rules[gpu[name]] = function(tracer, ...)
    local a, b, surplus = ...
    local array, number = a, b
    if not in_place and handle.is(b) then array, number = b, a end
    local suits = handle.is(array) and handle.dtype(array).kind == "float" and type(surplus) == "nil"
    suits = suits and numbers.is_on_device(number)
    if not suits then return usual(tracer, ...) end
    local result =
      primitives.call(tracer, WITH_NUMBER, plain_name, array, numbers.to_device(tracer, number), rawequal(number, a))
    return in_place and tracer:call(gpu.copy_from, array, result) and array or result
  end
end

-- ---- Factorisations ----

local FACTORISATIONS = "cholesky det eig eigh eigvals eigvalsh inv lu qr slogdet solve solve_triangular svd svdvals"

--- They wait for the device, so they cannot be recorded. Real ones of identity matrices give their results' shapes.
define(FACTORISATIONS, function(name, fn)
  local function on_identities(...)
    local given = { ... }
    for i, array in ipairs(given) do
      if handle.is(array) then
        local shape, options = array.shape, { dtype = array.dtype, device = array.device }
        given[i] = i > 1 and gpu.zeros(shape, options)
          or gpu.eye(shape[#shape - 1], shape[#shape], options):expand(shape)
      end
    end
    return { fn(unpack(given, 1, select("#", ...))) }
  end
  local function model(tracer, ...)
    local results = tracer:outside(gpu.scope, on_identities, ...)
    for i, result in ipairs(results) do
      results[i] = tracer:stand_in(result)
      result:free()
    end
    return unpack(results)
  end
  return rule_for({ fn = fn, name = name, is_plain = true, model = model })
end)

-- One matrix and no options give Lua values.
define("det slogdet", function(_, fn)
  local to_arrays = rules[fn]
  return function(tracer, a, how, ...)
    if type(how) ~= "nil" or not handle.is(a) or a._rank > 2 then return to_arrays(tracer, a, how, ...) end
    local results = { to_arrays(tracer, a, heap.adopt(tracer, {}), ...) }
    for i, result in ipairs(results) do results[i] = rules[gpu.item](tracer, result) end
    return unpack(results)
  end
end)

-- ---- Lifetimes and contexts ----

-- The graph decides what is worth storing.
rules[gpu.eval] = function(_, ...)
  for i = 1, select("#", ...) do handle.check("eval", (select(i, ...))) end
  return ...
end

rules[gpu.free] = function(tracer, array)
  assert(handle.is(array), "an array was expected")
  tracer.freed[array] = true
end

rules[gpu.keep] = function(tracer, array)
  handle.check("keep", array)
  tracer.kept[array] = true
  return array
end

--- Frees the arrays that were made from `first` on, except those in the results and those that are kept.
---@param tracer perigee.Tracer
---@param first integer
---@param ... any
---@return any ...
local function close_scope(tracer, first, ...)
  local reached = scope.reachable(heap.adopt(tracer, { ... }), function(of, key)
    if operators.is_table(of) then return heap.next(tracer, of, key) end
  end)
  for i = first, #tracer.made do
    local array = tracer.made[i]
    if not (reached[array] or tracer.kept[array] or tracer.hidden[array]) then tracer.freed[array] = true end
  end
  return ...
end

rules[gpu.scope] = function(tracer, fn, ...) return close_scope(tracer, #tracer.made + 1, tracer:call(fn, ...)) end

rules[gpu.annotate] = function(tracer, name, fn, ...)
  assert(type(name) == "string", "a name was expected")
  return tracer:call(fn, ...)
end

rules[gpu.with_device] = function(tracer, name, fn, ...)
  local before = tracer.device
  tracer.device = assert(type(name) == "string" and name, "a name was expected")
  return errors.finally(function() tracer.device = before end, pcall(device.with, name, tracer.call, tracer, fn, ...))
end

rules[gpu.with_dtype] = function(tracer, name, fn, ...)
  local before = tracer.dtype
  tracer.dtype = name
  return errors.finally(function() tracer.dtype = before end,
    pcall(dtype.with_default, name, tracer.call, tracer, fn, ...))
end

-- A graph's work is all queued on the stream that is current when it is called.
rules[gpu.with_stream] = function(tracer, stream, ...)
  require("perigee.stream").pointer("with_stream", heap.pin(tracer, stream))
  return rules[gpu.with_device](tracer, stream.device, ...)
end

-- ---- Objects ----

rules[gpu.default_generator] = function(tracer) return heap.import_constant(tracer, gpu.default_generator()) end

rules[textures.methods.copy_from] = rule_for({
  fn = textures.methods.copy_from, name = "copy_from", kinds = { [2] = "value" }, is_plain = true,
  model = function(_, texture) return texture end,
})

local LAUNCH_KINDS = { false, false, rest = "argument" }

--- The name under which the function is a method of the object.
---@param fn function
---@param object any
---@return string?
local function method_name(fn, object)
  local class = type(object) == "table" and debug.getmetatable(object)
  for name, method in pairs(class and type(class.__index) == "table" and class.__index or {}) do
    if method == fn then return name end
  end
end

--- Traces a function of Perigee's that has no rule, as it was made at run time or belongs to an object. What sets
--- something up, such as compiling a kernel, is left to a plain call, after which the program usually keeps the result.
---@param tracer perigee.Tracer
---@param fn function
---@param ... any
---@return any ...
function api.call(tracer, fn, ...)
  local source, object = debug.getinfo(arity.guarded[fn] or fn, "S").source, ...
  local generated, name = source:match("^" .. errors.GENERATED .. "(.*)"), method_name(fn, object)
  local rule = searcher.modules["perigee.translate.builds"] and require("perigee.graph.kernels").rule_for(fn)
  if rule then return rule(tracer, ...) end
  if compositions.is_native(source) then
    return primitives.call(tracer, { fn = fn, name = "nn", kinds = { [5] = "operand" } }, ...)
  end
  if generated == "elementwise" or generated == "launch" then
    local kinds = generated == "launch" and LAUNCH_KINDS or OPERANDS
    return primitives.call(tracer, { fn = fn, name = generated, kinds = kinds }, ...)
  elseif name == "seed" or name == "set_state" or name == "sync" then
    local function model() return name ~= "sync" and object or nil end
    local primitive = { fn = fn, name = name, kinds = { [2] = "value" }, is_plain = true, model = model }
    return primitives.call(tracer, primitive, ...)
  elseif name == "kernel" then
    local wanted = operators.constant(tracer, select(2, ...), "a kernel's name")
    return heap.import_constant(tracer, tracer:outside(fn, heap.pin(tracer, object), wanted, select(3, ...)))
  end
  local dist = searcher.modules["perigee.dist"] or package.loaded["perigee.dist"]
  for public, value in pairs(type(dist) == "table" and dist or {}) do
    if value == fn and (public == "rank" or public == "size") then return fn(...) end
    if value == fn then return require("perigee.graph.collectives").call(tracer, dist, public, ...) end
  end
  for public, value in pairs(gpu) do name = value == fn and public or name end
  tracer:abandon("it calls %s", name or "a function that sets something up")
end

return api
