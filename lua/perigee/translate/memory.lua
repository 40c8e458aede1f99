-- Reads and writes single numbers in memory, with the checks that the host makes of indices and values.

local numbers = require("perigee.translate.numbers")
local ranges = require("perigee.translate.ranges")
local values = require("perigee.translate.values")

local memory = {}

jit.off(true, true)

--- The type of an element or of a struct's member.
---@class perigee.Scalar
---@field name string For messages.
---@field spelt string In CUDA.
---@field kind "bool"|"signed"|"unsigned"|"float"|"bytes"
---@field size integer

--- Where one lies.
---@class perigee.Location
---@field scalar perigee.Scalar
---@field array perigee.ArraySource
---@field address perigee.Node
---@field offset integer
---@field is_aligned boolean

local LETTERS = { signed = "i", unsigned = "u", float = "f" }
local NAMES = { signed = "int", unsigned = "uint", float = "float" }

--- Nil if the type is no real number or boolean.
---@param kind string
---@param size integer?
---@param name string? That of a dtype.
---@return perigee.Scalar?
function memory.scalar(kind, size, name)
  if kind == "enum" then kind = "signed" end
  if kind == "bool" then return { name = "bool", spelt = "bool", kind = kind, size = 1 } end
  if not LETTERS[kind] or size > 8 then return nil end
  local spelt = name == "bfloat16" and "bf16" or LETTERS[kind] .. 8 * size
  return { name = name or NAMES[kind] .. 8 * size, spelt = spelt, kind = kind, size = size }
end

---@param size integer
---@return perigee.Scalar
function memory.bytes(size)
  return { name = "", spelt = ("lua::Bytes<%d>"):format(size), kind = "bytes", size = size }
end

---@param scalar perigee.Scalar An integer's.
---@return number lowest
---@return number past One more than the highest.
local function limits_of(scalar)
  local past = 2 ^ (scalar.kind == "bool" and 1 or 8 * scalar.size - (scalar.kind == "signed" and 1 or 0))
  return scalar.kind == "signed" and -past or 0, past
end

--- Adds a node that gives a value of the type, and gives that value as Lua sees it.
---@param t perigee.Translation
---@param scalar perigee.Scalar
---@param node table
---@return perigee.Node
function memory.receive(t, scalar, node)
  local is_long = scalar.size == 8 and (scalar.kind == "signed" or scalar.kind == "unsigned")
  node.scalar = scalar
  node.kind = scalar.kind == "bool" and "boolean" or (is_long or scalar.kind == "bytes") and "bytes" or "number"
  if scalar.kind == "float" then
    node.sort, node.lo, node.hi, node.nan = "float", ranges.ANY.lo, ranges.ANY.hi, true
    t.has_float64 = t.has_float64 or scalar.size == 8
  elseif node.kind == "number" then
    local lowest, past = limits_of(scalar)
    node.sort, node.lo, node.hi = "whole", lowest, past - 1
  end
  t:add(node)
  return is_long and numbers.narrow(t, node, scalar.kind == "unsigned") or node
end

--- The node to store for a value, which has to fit the type. A 64-bit integer that is only copied keeps all its bits.
---@param t perigee.Translation
---@param scalar perigee.Scalar
---@param value perigee.Value
---@return perigee.Node
function memory.fit(t, scalar, value)
  ---@cast value perigee.Node
  if value.kind == "bytes" then return value end
  local source = value.op == "narrow" and value.args[1]
  if source and source.scalar and source.scalar.spelt == scalar.spelt then return source end
  if scalar.kind == "bool" and not values.filter(value, function(option) return option.kind == "number" end) then
    local function is_boolean(option) return option.kind == "boolean" end
    return values.require(t, value, is_boolean, "bool cannot hold %s") --[[@as perigee.Node]]
  end
  local x = values.number(t, value, "a value for " .. scalar.name)
  if scalar.kind == "float" then
    t.has_float64 = t.has_float64 or scalar.size == 8
    return scalar.size == 8 and numbers.need_exact(t, x) or x
  end
  local lowest, past = limits_of(scalar)
  local message = ("\1 does not fit in %s"):format(scalar.name)
  numbers.need_exact(t, x)
  if x.sort ~= "whole" then t:check(numbers.compare(t, "equal", x, numbers.unary(t, "floor", x)), message, x) end
  t:check(numbers.compare(t, "less_equal", t:constant(lowest), x), message, x)
  t:check(numbers.compare(t, "less", x, t:constant(past)), message, x)
  return x
end

--- What a member of this type holds after it has been given a value that fits.
---@param t perigee.Translation
---@param scalar perigee.Scalar
---@param fitted perigee.Node
---@return perigee.Node
function memory.as_stored(t, scalar, fitted) return memory.receive(t, scalar, { op = "convert", args = { fitted } }) end

---@param t perigee.Translation
---@param at perigee.Location
---@return perigee.Node
function memory.load(t, at) return memory.receive(t, at.scalar, { op = "load", args = { at.address }, at = at }) end

---@param t perigee.Translation
---@param at perigee.Location
---@param fitted perigee.Node
function memory.store(t, at, fitted)
  t:add({ op = "store", args = { at.address, fitted }, at = at, is_effect = true })
end

--- How an index is turned into a position, which counts from 0.
---@class perigee.Indexing
---@field first number The index of the first element.
---@field wraps boolean? A negative index counts from the end.
---@field message string? For a bad index, which is "\1" of "\2". With no message, that gives the position -1.
---@field is_trusted boolean? It is not checked.

--- Whether an index is known to be good.
---@param t perigee.Translation
---@param index perigee.Node
---@param first number
---@param count number
---@return boolean
function memory.is_inside(t, index, first, count)
  return index.sort == "whole" and ranges.within(t:range(index), { lo = first, hi = first + count - 1 })
end

---@param t perigee.Translation
---@param index perigee.Node
---@param extent perigee.Node
---@param how perigee.Indexing
---@return perigee.Node
function memory.position(t, index, extent, how)
  numbers.need_exact(t, index, true)
  local known, size = t:range(index), t:range(extent)
  local is_inside = memory.is_inside(t, index, how.first, size.lo) or extent.axis and numbers.is_index(t, index, extent)
  if is_inside and not index.boxed then
    return numbers.binary(t, "subtract", index, t:constant(how.first))
  end
  local range = { lo = how.message and 0 or -1, hi = math.max(size.hi - 1, 0) }
  local node = numbers.new(t, "position", "whole", range, { index, extent })
  node.first, node.wraps, node.message, node.given = how.first, how.wraps and known.lo < 0, how.message, known
  node.is_trusted, node.is_effect = how.is_trusted, how.message and not how.is_trusted
  return node
end

---@param t perigee.Translation
---@param address perigee.Node
---@param position perigee.Node
---@param stride perigee.Node
---@return perigee.Node
function memory.advance(t, address, position, stride)
  if position.value == 0 then return address end
  return t:add({ kind = "address", op = "advance", args = { address, position, stride } })
end

return memory
