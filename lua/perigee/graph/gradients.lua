-- Traces gradients. The tape runs natively, and each call that it makes of a public function goes to the tracer, so a
-- sweep is recorded like any other code.

local engine = require("perigee.grad.engine")
local errors = require("perigee.errors")
local generators = require("perigee.generator")
local heap = require("perigee.graph.heap")
local numbers = require("perigee.graph.numbers")
local primitives = require("perigee.graph.primitives")
local storage_of = require("perigee.grad.places").storage_of
local stores = require("perigee.graph.stores")

jit.off(true, true)

---@param value any
---@return boolean
local function is_table(value) return type(value) == "table" and not (numbers.is(value) or errors.is_object(value)) end

--- Makes the tables that native code has built the trace's own.
---@param tracer perigee.Tracer
---@param ... any
---@return any ...
local function adopt(tracer, ...)
  local given = { ... }
  for i = 1, select("#", ...) do
    local value = given[i]
    if is_table(value) and not tracer.outer[value] and not tracer.fresh[value] then
      heap.adopt(tracer, value)
      for _, entry in next, value do adopt(tracer, entry) end
    end
  end
  return ...
end

--- Whether no other input shares the storage of one that is written.
---@param r table A replay's registers.
---@param written integer[]
---@param others integer[]
---@return boolean
local function are_apart(r, written, others)
  local seen = {}
  for _, registers in ipairs({ written, others }) do
    for _, register in ipairs(registers) do
      if seen[storage_of(r[register])] then return false end
      seen[storage_of(r[register])] = registers == written
    end
  end
  return true
end

--- A trace's inputs have stand-ins that never overlap, so it holds only while a plain tape would see no overlap either.
---@param tracer perigee.Tracer
---@param storages table<number, true> Those that have been written.
local function guard_aliases(tracer, storages)
  local written, others, now, guards = {}, {}, {}, tracer.guards
  for stand_in, input in pairs(tracer.inputs) do
    now[tracer.arrays[stand_in]] = input
    table.insert(storages[storage_of(stand_in)] and written or others, tracer.arrays[stand_in])
  end
  if not written[1] then return end
  if not are_apart(now, written, others) then tracer:abandon("a gradient is taken through a write to shared memory") end
  guards:require("%s(r, %s, %s)", guards:literal(are_apart), guards:literal(written), guards:literal(others))
end

local SKIP = { fn = generators.skip, name = "checkpoint" }

---@param tracer perigee.Tracer
---@return perigee.TapeWorld
local function world_of(tracer)
  local written, revived = {}, {}
  local function same(value) return value end
  return {
    run = function(fn, ...)
      if fn == generators.skip then
        return primitives.call(tracer, SKIP, heap.import_constant(tracer, (...)), select(2, ...))
      end
      return tracer:call(fn, adopt(tracer, ...))
    end,
    next = function(of, key)
      if tracer.outer[of] then return heap.next(tracer, of, key) end
      return next(of, key)
    end,
    set = function(into, key, value) heap.set(tracer, adopt(tracer, into), key, value) end,
    is_table = is_table,
    is_number = numbers.is_number,
    pin = function(value) return numbers.pin(tracer, value, "a gradient's position or size") end,
    scope = function(fn, ...) return fn(...) end,
    hold = same,
    release = same,
    fetch = function(array)
      revived[array], tracer.freed[array] = revived[array] or tracer.freed[array], nil
      return array
    end,
    before_write = function(array) written[storage_of(array)] = true end,
    before_launch = function() tracer:abandon("a kernel writes to an array that a gradient has saved") end,
    close = function(leaves)
      stores.require_distinct_inputs(tracer, leaves)
      guard_aliases(tracer, written)
      for array in pairs(revived) do tracer.freed[array] = tracer.inputs[array] and true or nil end
    end,
  }
end

--- The rules for the engine's functions, which the interpreted part of gpu.grad calls.
---@type table<function, perigee.Rule>
local rules = {}

for _, fn in pairs(engine) do
  rules[fn] = function(tracer, ...) return adopt(tracer, fn(...)) end
end

rules[engine.differentiate] = function(tracer, where, leaves, outline, fn)
  return adopt(tracer, engine.differentiate(where, leaves, outline, fn, world_of(tracer)))
end

return rules
