-- Says which of Perigee's own Lua a trace interprets as it does users' code, and has the rules for the few internal
-- functions that such code calls.

local cfunctions = require("perigee.cfunctions")
local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local heap = require("perigee.graph.heap")
local native = require("perigee.nn.native")
local numbers = require("perigee.graph.numbers")
local primitives = require("perigee.graph.primitives")
local searcher = require("perigee.searcher")
local stores = require("perigee.graph.stores")
local tree = require("perigee.tree")

local compositions = {}

jit.off(true, true)

--- The REPL's globals are a table with handlers of its own, and a vec is a plain table.
local INTERPRETED = {
  "array/args", "cli/session", "compose/[%a_]+", "grad/init", "kernel/vec", "nn/%a+", "optim", "options",
  "sparse/%a+", "tree",
}

--- Whether a chunk has the primitives of perigee.nn.
---@param source string
---@return boolean
function compositions.is_native(source)
  return (source:find("/nn/cudnn%.lua$") or source:find("/nn/native%.lua$")) ~= nil
end

---@param source string A chunk's name.
---@return boolean
function compositions.is_interpreted(source)
  if compositions.is_native(source) then return false end
  for _, pattern in ipairs(INTERPRETED) do
    if source:find("/" .. pattern .. "%.lua$") then return true end
  end
  return false
end

---@type table<function, perigee.Rule>
local rules = {}

for _, fn in ipairs({ errors.check_function, handle.count, handle.extent, handle.is, handle.is_contiguous,
  handle.is_float, tree.find_overlap }) do
  rules[fn] = function(_, ...) return fn(...) end
end

rules[dispatch.is_diverted] = function() return true end
rules[errors.is_object] = function(_, value) return not numbers.is(value) and errors.is_object(value) end
rules[handle.dtype] = function(tracer, array) return heap.import_constant(tracer, handle.dtype(array)) end

rules[handle.check] = function(tracer, where, array)
  assert(not tracer.freed[array], "an array has been freed")
  handle.check(where, array)
end

rules[handle.has_shape] = function(tracer, array, shape)
  local extents = {}
  for d = 1, heap.length(tracer, shape) do extents[d] = numbers.pin(tracer, heap.get(tracer, shape, d), "a shape") end
  return handle.has_shape(array, extents)
end

-- The order of `next` does not matter here, so the guards need only find each key, and no more.
rules[tree.sorted_keys] = function(tracer, where, branch)
  local outer, entries = tracer.outer[branch], {}
  if not outer or outer.written[1] then
    for key in function(_, last) return heap.next(tracer, branch, last) end do entries[key] = true end
    return heap.adopt(tracer, tree.sorted_keys(where, entries))
  end
  local keys = tree.sorted_keys(where, branch)
  for _, key in ipairs(keys) do heap.get(tracer, branch, key) end
  if not outer.has_counted_keys then
    tracer.guards:require("not %s(%s)", tracer.guards:literal(cfunctions.has_more[#keys]), outer.expression)
  end
  outer.has_counted_keys = true
  return heap.adopt(tracer, keys)
end

-- As a table's key, an input would tie the trace to that very array.
rules[tree.distinct_arrays] = function(tracer, leaves)
  stores.require_distinct_inputs(tracer, leaves)
  return heap.adopt(tracer, tree.distinct_arrays(leaves))
end

-- It keeps no bias from joining a product, and nothing is computed ahead of it to make room.
rules[native.store] = function(tracer, ...)
  dispatch.bypass(primitives.call, tracer, { fn = native.store, name = "eval", is_simple = true }, ...)
  local call = tracer.calls[#tracer.calls]
  call.writes, call.allocates = false, false
  return ...
end

---@param fn function
---@return perigee.Rule?
function compositions.rule_for(fn)
  return rules[fn] or searcher.modules["perigee.grad.engine"] and require("perigee.graph.gradients")[fn] or nil
end

return compositions
