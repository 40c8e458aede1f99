-- Lua's operators on the values of a trace, with their metamethods. Where Lua would raise an error these do too, and
-- the graph then calls its function plainly, which raises the real one.

local foreign = require("perigee.graph.foreign")
local handle = require("perigee.array.handle")
local heap = require("perigee.graph.heap")
local index = require("perigee.array.index")
local methods = require("perigee.array.metatable")
local numbers = require("perigee.graph.numbers")
local primitives = require("perigee.graph.primitives")

local operators = {}

jit.off(true, true)

--- Whether LuaJIT was built to follow Lua 5.2, where tables have __len and __pairs.
operators.FOLLOWS_5_2 = #setmetatable({}, { __len = function() return 1 end }) == 1

local EVENTS = { ["+"] = "__add", ["-"] = "__sub", ["*"] = "__mul", ["/"] = "__div", ["%"] = "__mod", ["^"] = "__pow" }
local ON_ARRAYS = {
  ["+"] = methods.add, ["-"] = methods.subtract, ["*"] = methods.multiply, ["/"] = methods.divide,
  ["%"] = methods.remainder, ["^"] = methods.pow,
}

---@param value any
---@return boolean
function operators.is_table(value) return type(value) == "table" and not numbers.is(value) end

local is_table = operators.is_table

---@param tracer perigee.Tracer
---@param value any
---@param event string
---@return any
function operators.metamethod(tracer, value, event)
  local metatable = is_table(value) and heap.metatable(tracer, value)
  if not metatable then return nil end
  return (heap.get(tracer, metatable, event))
end

local metamethod = operators.metamethod

--- The value as one on which Lua's own operators and libraries have no effects, and always give the same.
---@param tracer perigee.Tracer
---@param value any
---@param use string
---@return any
function operators.constant(tracer, value, use)
  local pinned = numbers.pin(tracer, value, use)
  local kind = type(pinned)
  if handle.is(pinned) then tracer:refuse("%s would need an array's values; do that before or after the call", use) end
  if kind == "userdata" or kind == "cdata" and not heap.is_scalar(pinned) then
    tracer:refuse("%s cannot be traced for %s; do that before the call", use, kind)
  end
  if kind == "table" or kind == "function" then tracer:abandon("%s is given a %s", use, kind) end
  return pinned
end

local constant = operators.constant

---@param tracer perigee.Tracer
---@param symbol string
---@param a any
---@param b any
---@return any
function operators.arithmetic(tracer, symbol, a, b)
  local op = numbers.OPERATORS[symbol]
  if type(a) == "number" and type(b) == "number" then return op.fn(a, b) end
  if numbers.is_number(a) and numbers.is_number(b) then return numbers.apply(tracer, op, a, b) end
  local handler = metamethod(tracer, a, EVENTS[symbol])
    or (handle.is(a) or handle.is(b)) and ON_ARRAYS[symbol]
    or metamethod(tracer, b, EVENTS[symbol])
  if handler then return (tracer:call(handler, a, b)) end
  if numbers.is(a) and heap.is_scalar(b) or heap.is_scalar(a) and numbers.is(b) then
    tracer:abandon("it computes with a boxed number and one that changes")
  end
  return op.fn(constant(tracer, a, "arithmetic"), constant(tracer, b, "arithmetic"))
end

---@param tracer perigee.Tracer
---@param a any
---@return any
function operators.negate(tracer, a)
  if handle.is(a) then return (tracer:call(methods.negative, a)) end
  if numbers.is(a) and numbers.is_number(a) then return numbers.apply(tracer, numbers.OPERATORS.negate, a) end
  local handler = metamethod(tracer, a, "__unm")
  if handler then return (tracer:call(handler, a, a)) end
  return -constant(tracer, a, "arithmetic")
end

---@param tracer perigee.Tracer
---@param a any
---@param b any
---@return any
function operators.concatenate(tracer, a, b)
  local handler = metamethod(tracer, a, "__concat") or metamethod(tracer, b, "__concat")
  if handler then return (tracer:call(handler, a, b)) end
  return constant(tracer, a, "a string") .. constant(tracer, b, "a string")
end

---@param tracer perigee.Tracer
---@param a any
---@return any
function operators.length(tracer, a)
  local handler = operators.FOLLOWS_5_2 and metamethod(tracer, a, "__len")
  if handler then return (tracer:call(handler, a, a)) end
  if is_table(a) then return heap.length(tracer, a) end
  return handle.is(a) and #a or #constant(tracer, a, "a length")
end

--- The handler that two tables have in common.
---@param tracer perigee.Tracer
---@param a any
---@param b any
---@param event string
---@return any
local function shared_handler(tracer, a, b, event)
  local handler = metamethod(tracer, a, event)
  return handler and rawequal(handler, metamethod(tracer, b, event)) and handler
end

---@param tracer perigee.Tracer
---@param symbol "<"|"<="
---@param a any
---@param b any
---@return boolean
function operators.compare(tracer, symbol, a, b)
  if (numbers.is(a) or numbers.is(b)) and numbers.is_number(a) and numbers.is_number(b) then
    return numbers.compare(tracer, symbol, a, b)
  end
  local handler = shared_handler(tracer, a, b, symbol == "<" and "__lt" or "__le")
  if handler then return numbers.truth(tracer, (tracer:call(handler, a, b))) end
  assert(not handle.is(a) and not handle.is(b), "arrays are compared")
  a, b = constant(tracer, a, "a comparison"), constant(tracer, b, "a comparison")
  if symbol == "<" then return a < b end
  return a <= b
end

--- Whether the two are one value, as rawequal says.
---@param tracer perigee.Tracer
---@param a any
---@param b any
---@return boolean
function operators.identical(tracer, a, b)
  if not numbers.is(a) and not numbers.is(b) then return heap.identical(tracer, a, b) end
  if type(a) == "nil" or type(b) == "nil" then return false end
  numbers.truth(tracer, a)
  numbers.truth(tracer, b)
  return numbers.is_number(a) and numbers.is_number(b) and numbers.compare(tracer, "==", a, b)
end

---@param tracer perigee.Tracer
---@param a any
---@param b any
---@return boolean
function operators.equal(tracer, a, b)
  if type(a) == "cdata" or type(b) == "cdata" then
    local other = handle.is(a) and b or a
    if handle.is(a) or handle.is(b) then
      assert(rawequal(a, b) or type(other) ~= "cdata" and not numbers.is_number(other), "an array is compared")
      return rawequal(a, b)
    end
    if type(a) == "nil" or type(b) == "nil" then return a == b end
    return constant(tracer, a, "a comparison") == constant(tracer, b, "a comparison")
  end
  if operators.identical(tracer, a, b) then return true end
  local handler = is_table(b) and shared_handler(tracer, a, b, "__eq")
  return handler and numbers.truth(tracer, (tracer:call(handler, a, b))) or false
end

---@param tracer perigee.Tracer
---@param from any
---@param key any
---@return any
function operators.index(tracer, from, key)
  if handle.is(from) and type(key) == "string" then return primitives.index(tracer, from, key) end
  if handle.is(from) then return (tracer:call(index.get, from, key)) end
  if type(from) == "cdata" and not heap.is_scalar(from) then return foreign.index(tracer, from, key) end
  if type(from) == "string" then
    return operators.index(tracer, heap.get(tracer, heap.import_constant(tracer, getmetatable("")), "__index"), key)
  end
  if not is_table(from) then return constant(tracer, from, "indexing")[constant(tracer, key, "an index")] end
  local value = heap.get(tracer, from, key)
  if type(value) ~= "nil" then return value end
  local handler = metamethod(tracer, from, "__index")
  if type(handler) == "function" then return (tracer:call(handler, from, key)) end
  if type(handler) ~= "nil" then return (operators.index(tracer, handler, key)) end
end

---@param tracer perigee.Tracer
---@param into any
---@param key any
---@param value any
function operators.assign(tracer, into, key, value)
  if handle.is(into) then return tracer:call(index.set, into, key, value) end
  if type(into) == "cdata" or type(into) == "userdata" then
    tracer:refuse("a write to FFI memory cannot be repeated; write to an array or a table, or do it outside the call")
  end
  assert(is_table(into), "something that is not a table is indexed")
  local handler = metamethod(tracer, into, "__newindex")
  if type(handler) == "nil" or type(heap.get(tracer, into, key)) ~= "nil" then
    heap.set(tracer, into, key, value)
  elseif type(handler) == "function" then
    tracer:call(handler, into, key, value)
  else
    operators.assign(tracer, handler, key, value)
  end
end

return operators
