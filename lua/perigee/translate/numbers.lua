-- The nodes for operations on numbers and booleans, with their types.
--
-- A number has a range and one of three sorts:
-- - "whole": a whole number, an infinity or NaN. It is held in a machine integer if its range allows, else in float64.
-- - "exact": any number, in float64, unless precision.lua finds that it is used only as a float.
-- - "float": one that comes of a float array, a vec or a transcendental function. It has the kernel's float type, and
--   no range.

local ranges = require("perigee.translate.ranges")

local numbers = {}

jit.off(true, true)

local ANY = ranges.ANY

---@param t perigee.Translation
---@param op string
---@param sort string
---@param range perigee.Range
---@param args perigee.Node[]
---@return perigee.Node
function numbers.new(t, op, sort, range, args)
  if sort == "float" then range = ANY end
  return t:add({ kind = "number", op = op, args = args, sort = sort, lo = range.lo, hi = range.hi, nan = range.nan })
end

---@param t perigee.Translation
---@param op string
---@param ... perigee.Node
---@return perigee.Node
function numbers.boolean(t, op, ...) return t:add({ kind = "boolean", op = op, args = { ... } }) end

--- Whether the number is a machine integer on this path.
---@param t perigee.Translation
---@param x perigee.Node
---@return boolean
function numbers.is_integer(t, x) return x.sort == "whole" and ranges.within(t:range(x), ranges.EXACT) end

--- Notes that the number must have LuaJIT's value, and perhaps that it should be held in an integer.
---@param t perigee.Translation
---@param x perigee.Node
---@param as_integer boolean?
---@return perigee.Node x
function numbers.need_exact(t, x, as_integer)
  table.insert(t.exact_uses, x)
  if as_integer then table.insert(t.integer_uses, x) end
  return x
end

---@param a perigee.Node
---@param b perigee.Node
---@return string
local function sort_of(a, b)
  if a.sort == "float" or b.sort == "float" then return "float" end
  return a.sort == "whole" and b.sort == "whole" and "whole" or "exact"
end

--- Gives a node `work`, a range that covers its operands' ranges on this path and its own.
---@param t perigee.Translation
---@param node perigee.Node
---@return perigee.Node node
local function with_work(t, node)
  local work = node.lo and node or t:range(node.args[1])
  for _, x in ipairs(node.args) do work = x.sort == "whole" and ranges.hull(work, t:range(x)) or ANY end
  node.work = work
  node.is_unsigned = work.lo >= 0
  return node
end

---@type table<string, fun(a: number, b: number): number>
local FOLDS = {
  add = function(a, b) return a + b end,
  subtract = function(a, b) return a - b end,
  multiply = function(a, b) return a * b end,
  divide = function(a, b) return a / b end,
  modulo = function(a, b) return a % b end,
  power = function(a, b) return a ^ b end,
  min = math.min,
  max = math.max,
}

--- A 64-bit integer as a number. One that float64 could not tell from its neighbours is an error.
---@param t perigee.Translation
---@param long perigee.Node
---@param is_unsigned boolean?
---@return perigee.Node
function numbers.narrow(t, long, is_unsigned)
  return numbers.new(t, "narrow", "whole", { lo = is_unsigned and 0 or ranges.EXACT.lo, hi = ranges.EXACT.hi },
    { long })
end

local SAME_WHEN_BOXED = { add = true, subtract = true, multiply = true }

--- LuaJIT boxes a 64-bit member of a struct, and then does C's arithmetic on it.
---@param t perigee.Translation
---@param op string
---@param a perigee.Node
---@param b perigee.Node
---@return perigee.Node
local function boxed_arithmetic(t, op, a, b)
  if not SAME_WHEN_BOXED[op] or sort_of(a, b) ~= "whole" or a.boxed == "unsigned" or b.boxed == "unsigned" then
    t:refuse("LuaJIT does C's arithmetic on a 64-bit integer, which a kernel does not; convert it with tonumber")
  end
  local node = numbers.narrow(t, numbers.new(t, op, "whole", ANY, { a, b }))
  node.boxed = "signed"
  return node
end

--- The same value in a node of its own.
---@param t perigee.Translation
---@param x perigee.Node
---@param sort string?
---@return perigee.Node
function numbers.copy(t, x, sort) return numbers.new(t, "copy", sort or x.sort, t:range(x), { x }) end

---@param t perigee.Translation
---@param x perigee.Node
---@return perigee.Node
function numbers.to_float(t, x) return x.sort == "float" and x or numbers.copy(t, x, "float") end

---@param t perigee.Translation
---@param a perigee.Node
---@param b perigee.Node
---@return perigee.Node
local function power(t, a, b)
  if b.value == 1 then return a end
  if b.value == 2 then return numbers.binary(t, "multiply", a, a) end
  local sort, base, exponent = sort_of(a, b), t:range(a), t:range(b)
  if sort == "whole" and exponent.lo < 0 then sort = "exact" end
  local largest = ranges.is_finite(base) and not exponent.nan and math.max(-base.lo, base.hi, 1) ^ exponent.hi
  local range = sort == "whole" and largest and { lo = base.lo >= 0 and 0 or -largest, hi = largest } or ANY
  return numbers.new(t, "power", sort, range, { a, b })
end

---@param t perigee.Translation
---@param op string A key of FOLDS.
---@param a perigee.Node
---@param b perigee.Node
---@return perigee.Node
function numbers.binary(t, op, a, b)
  if a.boxed or b.boxed then return boxed_arithmetic(t, op, a, b) end
  if a.value and b.value then return t:constant(FOLDS[op](a.value, b.value)) end
  if op == "power" then return power(t, a, b) end
  local sort, range = sort_of(a, b), ranges[op](t:range(a), t:range(b))
  if op == "modulo" and sort ~= "float" then
    numbers.need_exact(t, a)
    numbers.need_exact(t, b).is_likely_positive = true
    range = sort == "whole" and range
  end
  local node = numbers.new(t, op, op == "divide" and sort == "whole" and "exact" or sort, range or ANY, { a, b })
  return with_work(t, node)
end

--- The floor of a quotient of machine integers is an integer division.
---@param t perigee.Translation
---@param x perigee.Node
---@return boolean
local function is_integer_quotient(t, x)
  local a, b = x.args[1], x.args[2]
  return x.op == "divide" and numbers.is_integer(t, a) and numbers.is_integer(t, b) and ranges.excludes_zero(t:range(b))
end

---@param t perigee.Translation
---@param op "negate"|"abs"|"floor"|"ceil"
---@param x perigee.Node
---@return perigee.Node
function numbers.unary(t, op, x)
  if x.boxed then return numbers.binary(t, op == "negate" and "subtract" or op, t:constant(0), x) end
  if x.value then return t:constant(op == "negate" and -x.value or math[op](x.value)) end
  local rounds, range = op == "floor" or op == "ceil", ranges[op](t:range(x))
  if rounds and x.sort == "whole" then return x end
  if op == "floor" and is_integer_quotient(t, x) then
    range = ranges.floor(ranges.divide(t:range(x.args[1]), t:range(x.args[2])))
    return with_work(t, numbers.new(t, "floor_divide", "whole", range, x.args))
  end
  if rounds then numbers.need_exact(t, x) end
  return with_work(t, numbers.new(t, op, rounds and "whole" or x.sort, range, { x }))
end

--- A function of CUDA's library, whose result is a float unless its use needs more.
---@param t perigee.Translation
---@param name string
---@param a perigee.Node
---@param b perigee.Node?
---@return perigee.Node
function numbers.library(t, name, a, b)
  local node = numbers.new(t, "library", sort_of(a, b or a) == "float" and "float" or "exact", ANY, { a, b })
  node.name, node.is_inexact = name, true
  return node
end

--- Whether float32 holds every value of the number, or it has none that must be kept.
---@param x perigee.Node
---@return boolean
function numbers.suits_float(x)
  return x.sort ~= "whole" or x.value ~= nil and (math.abs(x.value) <= 2 ^ 24 or math.abs(x.value) == math.huge)
end

--- The type of a variable that may hold any of these nodes.
---@param nodes perigee.Node[]
---@param bounds perigee.Range[]
---@return table
function numbers.common_type(nodes, bounds)
  local made = { kind = nodes[1].kind, class = nodes[1].kind, size = nodes[1].size }
  if made.kind ~= "number" then return made end
  local range, sorts, has_variable = bounds[1], {}, false
  for n, node in ipairs(nodes) do
    range, sorts[node.sort], made.boxed = ranges.hull(range, bounds[n]), true, made.boxed or node.boxed
    has_variable = has_variable or node.sort ~= "float" and not (node.value and numbers.suits_float(node))
  end
  made.sort = sorts.float and not has_variable and "float" or (sorts.float or sorts.exact) and "exact" or "whole"
  made.lo, made.hi, made.nan = range.lo, range.hi, range.nan
  return made
end

--- The option that goes with the selector's value, which is one of the keys.
---@param t perigee.Translation
---@param selector perigee.Node
---@param keys integer[] In rising order.
---@param options perigee.Node[]
---@return perigee.Node
function numbers.select(t, selector, keys, options)
  local range, args, kept, bounds = t:range(selector), {}, {}, {}
  local all_same, offset = true, type(options[1].value) == "number" and options[1].value - keys[1]
  for n, key in ipairs(keys) do
    if key >= range.lo and key <= range.hi then
      table.insert(args, options[n])
      kept[#args], bounds[#args], all_same = key, t:range(options[n]), all_same and options[n] == args[1]
      offset = offset and options[n].sort == "whole" and options[n].value == key + offset and offset
    end
  end
  if all_same then return args[1] or options[1] end
  if offset and math.abs(offset) < 2 ^ 31 then return numbers.binary(t, "add", selector, t:constant(offset)) end
  local node = numbers.common_type(args, bounds)
  table.insert(args, 1, selector)
  node.op, node.args, node.keys = "select", args, kept
  return t:add(node)
end

--- `a` if the condition holds, and else `b`.
---@param t perigee.Translation
---@param condition perigee.Node
---@param a perigee.Node
---@param b perigee.Node
---@return perigee.Node
function numbers.where(t, condition, a, b)
  if condition.value ~= nil or a == b then return condition.value and a or b end
  return numbers.select(t, numbers.new(t, "copy", "whole", { lo = 0, hi = 1 }, { condition }), { 0, 1 }, { b, a })
end

---@param t perigee.Translation
---@param x perigee.Node
---@return perigee.Node
function numbers.negation(t, x)
  if x.value ~= nil then return t:constant(not x.value) end
  return x.op == "not" and x.args[1] or numbers.boolean(t, "not", x)
end

--- The outcome of a comparison, if the ranges settle it.
---@param op string
---@param a perigee.Range
---@param b perigee.Range
---@return boolean?
local function outcome(op, a, b)
  if a.lo > b.hi or op == "less" and a.lo >= b.hi or op == "equal" and a.hi < b.lo then return false end
  if a.nan or b.nan then return nil end
  if op == "equal" then return a.lo == a.hi and b.lo == b.hi or nil end
  return a.hi < b.lo or op == "less_equal" and a.hi <= b.lo or nil
end

---@param t perigee.Translation
---@param op "less"|"less_equal"|"equal"
---@param a perigee.Node
---@param b perigee.Node
---@return perigee.Node
function numbers.compare(t, op, a, b)
  for x, other in pairs({ [a] = b, [b] = a }) do
    if other.sort ~= "float" and (op == "equal" or not numbers.suits_float(other)) then
      numbers.need_exact(t, x, other.sort == "whole" and (other.op == "phi" or (other.args[1] or other).op == "phi"))
    end
  end
  local known = outcome(op, t:range(a), t:range(b))
  if known ~= nil then return t:constant(known) end
  return with_work(t, numbers.boolean(t, op, a, b))
end

--- The number as a base and a small whole offset.
---@param x perigee.Node
---@return perigee.Node
---@return number
local function split_offset(x)
  local by = (x.op == "add" or x.op == "subtract") and x.sort == "whole" and x.args[2].value
  if not by or math.abs(by) > 2 ^ 31 then return x, 0 end
  local base, offset = split_offset(x.args[1])
  return base, x.op == "add" and offset + by or offset - by
end

--- What stands among the facts for the difference between two numbers, so that a test can spare the check of an index.
---@param x perigee.Node
---@param extent perigee.Node
---@return perigee.Range
local function difference(x, extent)
  x.differences = x.differences or {}
  x.differences[extent] = x.differences[extent] or { lo = -math.huge, hi = math.huge }
  return x.differences[extent]
end

--- Whether the tests on this path have shown that a number is a whole one from 1 to an array's extent.
---@param t perigee.Translation
---@param x perigee.Node
---@param extent perigee.Node
---@return boolean
function numbers.is_index(t, x, extent)
  if x.sort ~= "whole" or not ranges.within(t:range(x), { lo = 1, hi = 2 ^ 52 }) then return false end
  local base, offset = split_offset(x)
  return offset + (base == extent and 0 or t:range(difference(base, extent)).hi) <= 0
end

--- Narrows the range of `x` to what lies below `bound`, or with a `sign` of -1, above it.
---@param state perigee.State
---@param x perigee.Node
---@param bound perigee.Node
---@param sign 1|-1
---@param is_strict boolean
---@param is_ordered boolean Whether the test has shown that neither is NaN.
local function limit(state, x, bound, sign, is_strict, is_ordered)
  local own, other = state.facts[x] or x, state.facts[bound] or bound
  if x.value or x.sort == "float" or bound.sort ~= "whole" or other.nan and not is_ordered then return end
  local gap = is_strict and x.sort == "whole" and 1 or 0
  local fact = { lo = own.lo, hi = own.hi, nan = own.nan and not is_ordered }
  if sign > 0 then fact.hi = math.min(own.hi, other.hi - gap) else fact.lo = math.max(own.lo, other.lo + gap) end
  if fact.lo <= fact.hi then state.facts[x] = fact end
  local extent, beyond = split_offset(bound)
  if sign > 0 and extent.axis and x.sort == "whole" and ranges.within(own, { lo = -2 ^ 52, hi = 2 ^ 52 }) then
    local base, offset = split_offset(x)
    local key = difference(base, extent)
    state.facts[key] = { lo = -math.huge, hi = math.min(beyond - offset - gap, (state.facts[key] or key).hi) }
  end
end

--- Adds to a state's facts what follows from the outcome of a test.
---@param state perigee.State
---@param test perigee.Node
---@param holds boolean
function numbers.assume(state, test, holds)
  local op, a, b = test.op, test.args[1], test.args[2]
  if op == "less" or op == "less_equal" then
    if not holds then a, b = b, a end
    limit(state, a, b, 1, (op == "less") == holds, holds)
    limit(state, b, a, -1, (op == "less") == holds, holds)
  elseif op == "equal" and a.kind == "number" and b.value then
    local range = state.facts[a] or a
    if holds or range.hi == b.value then limit(state, a, b, 1, not holds, holds) end
    if holds or range.lo == b.value then limit(state, a, b, -1, not holds, holds) end
  end
end

return numbers
