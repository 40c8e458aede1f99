-- Traces the Lua functions that become CUDA. They are translated with the trace's values, so each upvalue and field
-- that they read gets the graph's guards, and each number and array that they take goes on the tape.

local builds = require("perigee.translate.builds")
local cells = require("perigee.graph.cells")
local errors = require("perigee.errors")
local geometry = require("perigee.kernel.geometry")
local handle = require("perigee.array.handle")
local heap = require("perigee.graph.heap")
local interpreter = require("perigee.graph.interpreter")
local lua_kernel = require("perigee.kernel.lua_kernel")
local numbers = require("perigee.graph.numbers")
local operator = require("perigee.ops.operator")
local operators = require("perigee.graph.operators")
local primitives = require("perigee.graph.primitives")
local translated = require("perigee.ops.translated")
local worlds = require("perigee.translate.world")

local kernels = {}

jit.off(true, true)

---@param tracer perigee.Tracer
---@return perigee.World
local function world_of(tracer)
  local host = worlds.new()
  local function closure_of(fn)
    tracer.callees[fn] = tracer.callees[fn] or not tracer.closures[fn] and interpreter.closure_of(tracer, fn) or nil
    return tracer.closures[fn] or tracer.callees[fn]
  end
  return setmetatable({
    kind = function(value)
      if numbers.is(value) and not numbers.is_number(value) then numbers.pin(tracer, value, "a Lua kernel") end
      assert(not tracer.freed[value], "an array has been freed")
      return numbers.is(value) and "number" or host.kind(value)
    end,
    index = function(from, key) return operators.index(tracer, from, key) end,
    rawget = function(from, key) return (heap.get(tracer, from, key)) end,
    length = function(list) return heap.length(tracer, list) end,
    bound = function(list, sign)
      return host.bound(list, sign, function(of, key) return heap.next(tracer, of, key) end)
    end,
    metatable = function(of) return heap.metatable(tracer, of) end,
    same = function(a, b) return heap.identical(tracer, a, b) end,
    constant = function(value) return heap.import_constant(tracer, value) end,
    pin = function(value) return numbers.pin(tracer, value, "a Lua function that is translated") end,
    prototype = function(fn) return tracer.closures[fn] and tracer.closures[fn].prototype or host.prototype(fn) end,
    upvalue = function(fn, n) return cells.get(tracer, closure_of(fn).cells[n - 1]) end,
    globals = function(fn) return heap.globals(tracer, closure_of(fn).owner) end,
  }, { __index = host })
end

---@param tracer perigee.Tracer
---@param kernel perigee.LuaKernel
---@param config any
---@param ... any
local function launch(tracer, kernel, config, ...)
  local now = primitives.export(tracer, "launch", config)
  local variant = geometry.read(kernel.name, now)
  if now.interpret then tracer:abandon("a kernel is launched with interpret = true") end
  local build, registers = lua_kernel.prepare(heap.pin(tracer, kernel), world_of(tracer), variant, ...)
  local function submit(given, ...) lua_kernel.submit(build, given, builds.fill(build, ...)) end
  local primitive = { fn = submit, name = "launch", kinds = { false, rest = "argument" } }
  primitives.call(tracer, primitive, config, builds.leaves_of(build, registers))
end

---@param tracer perigee.Tracer
---@param build perigee.FunctionBuild
---@param ... any
---@return perigee.Array
local function apply(tracer, build, ...)
  local function fn(...) return translated.apply(build, ...) end
  return primitives.call(tracer, { fn = fn, name = build.name, kinds = { rest = "operand" }, is_simple = true }, ...)
end

--- The rule for a function, if it launches a Lua kernel or has come of gpu.elementwise with a Lua function.
---@param fn function
---@return perigee.Rule?
function kernels.rule_for(fn)
  local definition = translated.defined[fn]
  if fn == translated.apply then return apply end
  if debug.getinfo(fn, "S").source == errors.GENERATED .. "lua launch" then return launch end
  return definition and function(tracer, ...)
    local build, registers = translated.prepare(definition, world_of(tracer), ...)
    if not build.op then tracer:abandon("'%s' uses whole arrays, textures or print; make it a kernel", build.name) end
    return tracer:call(translated.apply, build, builds.leaves_of(build, registers))
  end
end

--- A Lua function as the operator of a reduction or a scan.
---@param tracer perigee.Tracer
---@param where string
---@param array any
---@param fn function
---@return perigee.Operator
function kernels.operator(tracer, where, array, fn)
  handle.check(where, array)
  return operator.resolve(where, fn, array, world_of(tracer))
end

return kernels
