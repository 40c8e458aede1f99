-- Lua's arithmetic and comparisons, with their metamethods.

local numbers = require("perigee.translate.numbers")
local tables = require("perigee.translate.tables")
local values = require("perigee.translate.values")

local operators = {}

jit.off(true, true)

local EVENTS = {
  add = "__add", subtract = "__sub", multiply = "__mul", divide = "__div", modulo = "__mod", power = "__pow",
  negate = "__unm", less = "__lt", less_equal = "__le",
}

---@param value perigee.Value
---@return boolean
local function is_operand(value) return value.kind == "number" or tables.is_indexable(value) end

---@param value perigee.Value
---@return boolean
local function is_number(value) return value.kind == "number" end

--- LuaJIT converts what it compares with a 64-bit integer to that type, so the kernel checks that this changes nothing.
---@param t perigee.Translation
---@param op "less"|"less_equal"|"equal"
---@param a perigee.Node
---@param b perigee.Node
---@return perigee.Node
local function compare_numbers(t, op, a, b)
  local lowest = (a.boxed == "unsigned" or b.boxed == "unsigned") and 0 or -2 ^ 63
  for _, x in ipairs((a.boxed or b.boxed) and { a, b } or {}) do
    local message = "LuaJIT would change \1 to compare it with a 64-bit integer; convert the latter with tonumber"
    t:check(numbers.compare(t, "less_equal", t:constant(lowest), x), message, x)
    t:check(numbers.compare(t, "less", x, t:constant(2 ^ 63)), message, x)
    if x.sort ~= "whole" then
      t:check(numbers.compare(t, "equal", numbers.unary(t, "floor", numbers.copy(t, x)), x), message, x)
    end
  end
  return numbers.compare(t, op, a, b)
end

--- The second operand of "negate" is the first again.
---@param t perigee.Translation
---@param op string A key of EVENTS.
---@param a perigee.Value
---@param b perigee.Value
---@return any
function operators.apply(t, op, a, b)
  local is_comparison = op == "less" or op == "less_equal"
  local refusal = is_comparison and "cannot compare %s" or "cannot do arithmetic on %s"
  a, b = values.require(t, a, is_operand, refusal), values.require(t, b, is_operand, refusal)
  if is_number(a) and is_number(b) then
    if op == "negate" then return numbers.unary(t, op, a) end
    return (is_comparison and compare_numbers or numbers.binary)(t, op, a, b)
  end
  for position, operand in ipairs({ a, b }) do
    local handler = tables.metamethod(t, operand, EVENTS[op])
    if handler.kind == "union" or operand.kind == "union" and values.filter(operand, is_number) then
      return (t:split({ a, b }, position, function(_, x, y) return operators.apply(t, op, x, y) end))
    elseif handler.kind ~= "nil" then
      local result = t:call(handler, a, b) or values.NIL
      return is_comparison and values.truth(t, result) or result
    end
  end
  if op == "less_equal" and tables.metamethod(t, a, "__lt").kind ~= "nil" then
    return numbers.negation(t, operators.apply(t, "less", b, a))
  end
  local other = is_number(a) and b or a
  return values.refuse(t, other, refusal .. (other.dimension and " in a kernel; index it, as in a[i]" or ""))
end

---@param t perigee.Translation
---@param a perigee.Value
---@param b perigee.Value
---@return perigee.Node
local function are_same(t, a, b)
  if a.reason or b.reason then return t:refuse("%s", a.reason or b.reason) end
  if a.kind ~= b.kind or a.kind == "nil" then return t:constant(a.kind == b.kind) end
  if a.kind == "number" then return compare_numbers(t, "equal", a, b) end
  if a.kind == "boolean" then
    return b.value ~= nil and (b.value and a or numbers.negation(t, a)) or numbers.boolean(t, "same", a, b)
  end
  if a.kind == "string" and (a.register or b.register) then
    t:refuse("a kernel has no strings, so it cannot compare '%s'; pass a number or a boolean", a.name or b.name)
  end
  if a.layout or b.layout or a.dimension or b.dimension or a.is_copy or b.is_copy then
    t:refuse("a kernel cannot tell whether these are the same object; compare their numbers")
  end
  return t:constant(a == b or a.kind ~= "object" and t.inputs:same(a, b))
end

---@param t perigee.Translation
---@param a perigee.Value
---@param b perigee.Value
---@return perigee.Node
function operators.rawequal(t, a, b)
  return values.map(t, a, function(x) return values.map(t, b, function(y) return are_same(t, x, y) end) end)
end

---@param t perigee.Translation
---@param a perigee.Value
---@param b perigee.Value
---@return perigee.Node
function operators.equal(t, a, b)
  local are_tables = values.filter(a, tables.is_indexable) and values.filter(b, tables.is_indexable)
  local handler = are_tables and tables.metamethod(t, a, "__eq") or values.NIL
  if handler.kind == "nil" then return operators.rawequal(t, a, b) end
  for position, operand in ipairs({ a, b }) do
    if operand.kind == "union" then return (t:split({ a, b }, position, operators.equal)) --[[@as perigee.Node]] end
  end
  local applies = a.layout or a ~= b and t.inputs:same(handler, tables.metamethod(t, b, "__eq"))
  return applies and values.truth(t, t:call(handler, a, b) or values.NIL) or operators.rawequal(t, a, b)
end

return operators
