-- The rules for Lua's library in a kernel: math, bit and the basic functions.

local bit = require("bit")
local arrays = require("perigee.translate.arrays")
local evaluate = require("perigee.translate.evaluate")
local numbers = require("perigee.translate.numbers")
local operators = require("perigee.translate.operators")
local prelude = require("perigee.translate.prelude")
local ranges = require("perigee.translate.ranges")
local tables = require("perigee.translate.tables")
local values = require("perigee.translate.values")
local vec = require("perigee.kernel.vec")

--- The value for each function that has a rule.
---@type table<function, perigee.Value>
local library = {}

jit.off(true, true)

local NIL = values.NIL

---@param fn function
---@param name string
---@param run fun(t: perigee.Translation, ...: any): ...
local function define(fn, name, run) library[fn] = { kind = "builtin", class = "builtin " .. name, run = run } end

--- Defines a function of numbers alone. LuaJIT itself computes it for constants.
---@param module table
---@param name string
---@param count integer How many arguments it needs.
---@param run fun(t: perigee.Translation, ...: perigee.Node): ...
local function define_numeric(module, name, count, run)
  local fn = module[name]
  define(fn, name, function(t, ...)
    local given, constants = { ... }, {}
    for n = 1, math.max(#given, count) do
      given[n] = values.number(t, given[n], ("argument %d of %s"):format(n, name))
      if given[n].boxed then t:refuse("%s is given a 64-bit integer; convert it with tonumber", name) end
      constants[#constants + 1] = given[n].value
    end
    if #constants < #given then return run(t, unpack(given)) end
    local results = { fn(unpack(constants)) }
    for n, result in ipairs(results) do results[n] = t:constant(result) end
    return unpack(results)
  end)
end

-- ---- math ----

for name in ("sqrt log10"):gmatch("%S+") do
  define_numeric(math, name, 1, function(t, x) return numbers.library(t, name, x) end)
end
-- No use could make these give whole numbers exactly, so they always give floats.
for name in ("exp sin cos tan asin acos atan sinh cosh tanh atan2"):gmatch("%S+") do
  local count = name == "atan2" and 2 or 1
  define_numeric(math, name, count, function(t, x, y)
    return numbers.library(t, name, numbers.to_float(t, x), count == 2 and y or nil)
  end)
end
for name in ("abs floor ceil"):gmatch("%S+") do
  define_numeric(math, name, 1, function(t, x) return numbers.unary(t, name, x) end)
end
for name in ("min max"):gmatch("%S+") do
  define_numeric(math, name, 1, function(t, result, ...)
    for _, x in ipairs({ ... }) do result = numbers.binary(t, name, result, x) end
    return result
  end)
end
for name, fn in pairs(prelude.math) do
  define_numeric(math, name, 1, function(t, x) return t:call(t.inputs:own(fn, name), x) end)
end

define_numeric(math, "pow", 2, function(t, x, y) return numbers.binary(t, "power", x, y) end)

define_numeric(math, "log", 1, function(t, x, base)
  if not base then return numbers.library(t, "log", x) end
  local scale = numbers.binary(t, "divide", t:constant(1), numbers.library(t, "log2", base))
  return numbers.binary(t, "multiply", numbers.library(t, "log2", x), scale)
end)

--- The results of these are exact, so they are no floats unless an operand is.
---@param t perigee.Translation
---@param name string
---@param a perigee.Node
---@param b perigee.Node?
---@return perigee.Node
local function exact_library(t, name, a, b)
  local node = numbers.library(t, name, numbers.need_exact(t, a), b and numbers.need_exact(t, b))
  node.is_inexact = nil
  return node
end

define_numeric(math, "fmod", 2, function(t, a, b)
  local node = exact_library(t, "fmod", a, b)
  node.sort = a.sort == "whole" and b.sort == "whole" and "whole" or node.sort
  return node
end)

define_numeric(math, "frexp", 1, function(t, x)
  return exact_library(t, "mantissa_of", x), numbers.new(t, "exponent", "whole", { lo = -1100, hi = 1100 }, { x })
end)

define_numeric(math, "ldexp", 2, function(t, x, exponent)
  return numbers.new(t, "ldexp", x.sort == "float" and "float" or "exact", ranges.ANY,
    { x, numbers.need_exact(t, exponent) })
end)

define(math.random, "math.random", function(t)
  t:refuse("math.random is the host's; use gpu.thread.random, which takes the same arguments")
end)

-- ---- bit ----

---@param t perigee.Translation
---@param x perigee.Node
---@return perigee.Node
local function to_bits(t, x)
  if x.value then return t:constant(bit.tobit(x.value)) end
  numbers.need_exact(t, x, true)
  if x.sort == "whole" and ranges.within(t:range(x), ranges.INT32) then return x end
  local node = numbers.new(t, "to_bits", "whole", ranges.INT32, { x })
  node.work = x.sort == "whole" and ranges.within(t:range(x), { lo = -2 ^ 51, hi = 2 ^ 51 }) and t:range(x)
    or ranges.ANY
  return node
end

--- The range of a result that is known not to be negative, which often serves as an index.
---@param name string
---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range?
local function range_of_bits(name, a, b)
  local shift = b.lo >= 0 and b.hi < 32 and b.lo or 0
  if name == "band" and (a.lo >= 0 or b.lo >= 0) then
    return { lo = 0, hi = math.min(a.lo >= 0 and a.hi or math.huge, b.lo >= 0 and b.hi or math.huge) }
  elseif (name == "bor" or name == "bxor") and a.lo >= 0 and b.lo >= 0 then
    return { lo = 0, hi = 2 ^ select(2, math.frexp(math.max(a.hi, b.hi))) - 1 }
  elseif (name == "rshift" or name == "arshift") and a.lo >= 0 or name == "rshift" and shift > 0 then
    return { lo = 0, hi = math.floor((a.lo >= 0 and a.hi or 2 ^ 32 - 1) / 2 ^ shift) }
  end
end

define_numeric(bit, "tobit", 1, to_bits)

for name in ("band bor bxor lshift rshift arshift rol ror bnot bswap"):gmatch("%S+") do
  local count = (name == "bnot" or name == "bswap") and 1 or 2
  local takes_any = count == 2 and name:find("^b")
  define_numeric(bit, name, takes_any and 1 or count, function(t, ...)
    local given = { ... }
    local result = to_bits(t, given[1])
    for n = 2, takes_any and #given or 2 do
      local operand = count == 2 and to_bits(t, given[n]) or result
      local range = range_of_bits(name, t:range(result), t:range(operand)) or ranges.INT32
      result = numbers.new(t, "bits", "whole", range, { result, operand })
      result.name = name
    end
    return result
  end)
end

-- ---- The basic functions ----

local TYPES = { builtin = "function", array = "cdata", ctype = "cdata", object = "table", outer = "table" }

define(type, "type", function(t, value)
  return values.map(t, value or NIL, function(option)
    if option.reason then t:refuse("%s", option.reason) end
    return t:key((option.layout or option.dimension or option.boxed) and "cdata" or TYPES[option.kind] or option.kind)
  end)
end)

define(tonumber, "tonumber", function(t, value, base)
  return values.map(t, value or NIL, function(option)
    if option.kind == "string" or option.reason or base then
      values.refuse(t, option, "tonumber cannot read %s in a kernel")
    end
    return option.boxed and numbers.copy(t, option) or option.kind == "number" and option or NIL
  end)
end)

define(select, "select", function(t, which, ...)
  local given = { ... }
  local position = which and which.text == "#" and "#" or which and which.kind == "number" and which.value
  if not position then t:refuse("select in a kernel takes '#' or a constant; index { ... } instead") end
  if (position == "#" or position < 0) and given[1] then
    local function is_missing(option) return option == values.MISSING end
    if values.filter(given[#given], is_missing) then t:refuse("select cannot count values whose number varies") end
  end
  if position == "#" then return t:constant(#given) end
  if position == 0 or position < -#given then t:refuse("select has no value number %s", position) end
  return select(position --[[@as integer]], ...)
end)

define(unpack, "unpack", function(t, list, first, last)
  local items = {}
  first = first and first.kind ~= "nil" and first or t:constant(1)
  last = last and last.kind ~= "nil" and last or tables.length(t, list or NIL)
  if not (tonumber(first.value) and tonumber(last.value)) or last.value - first.value > 250 then
    t:refuse("unpack in a kernel needs constant bounds, and at most 250 values")
  end
  for n = first.value, last.value do items[#items + 1] = tables.index(t, list or NIL, t:constant(n)) end
  return unpack(items)
end)

---@param value perigee.Value
---@return boolean
local function is_table(value)
  return (value.kind == "object" or value.kind == "outer") and not (value.layout or value.dimension)
end

define(ipairs, "ipairs", function(t, list)
  list = values.require(t, list or NIL, is_table, "ipairs takes a table, not %s; write for i = 1, #a")
  return evaluate.LIST_ITERATOR, list, t:constant(0)
end)

for name, fn in pairs({ pairs = pairs, next = next }) do
  define(fn, name, function(t) t:refuse("%s cannot be used in a kernel; use ipairs, or name the fields", name) end)
end

define(table.insert, "table.insert", function(t) t:refuse(tables.GROWS) end)

define(setmetatable, "setmetatable", function(t, object, metatable)
  if not (object and object.kind == "object" and is_table(object) and metatable) or object.is_copy then
    t:refuse("setmetatable in a kernel takes a table that has just been made")
  elseif metatable.kind ~= "nil" and not (metatable.kind == "outer" and is_table(metatable)) then
    t:refuse("a metatable must be made outside the kernel")
  end
  object.metatable = metatable.kind ~= "nil" and metatable or nil
  return object
end)

define(getmetatable, "getmetatable", function(t, value)
  return values.map(t, value or NIL, function(option)
    local metatable = is_table(option) and tables.metatable(t, option)
    if not is_table(option) and not option.op then
      values.refuse(t, option, "getmetatable cannot take %s in a kernel")
    end
    local shown = metatable and t.inputs:field(metatable, "__metatable", true) or NIL
    return shown.kind ~= "nil" and shown or metatable or NIL
  end)
end)

define(rawequal, "rawequal", function(t, a, b) return operators.rawequal(t, a or NIL, b or NIL) end)

--- A message for an error, which is put together before the launch.
---@param t perigee.Translation
---@param message perigee.Value?
---@param default string
---@return string
local function text_of(t, message, default)
  if not message or message.kind == "nil" then return default end
  if message.kind ~= "string" then
    values.refuse(t, message, "a message in a kernel must be a constant string, not %s")
  end
  return (t.inputs:pin(message):gsub("[%z\1\2]", "?"))
end

define(assert, "assert", function(t, value, ...)
  t:check(values.truth(t, value or NIL), text_of(t, ..., "an assertion failed"))
  value = values.filter(value, function(option) return option.kind ~= "nil" and option.value ~= false end) or value
  return value.kind == "boolean" and t:constant(true) or value, ...
end)

define(error, "error", function(t, message) t:check(t:constant(false), text_of(t, message, "it raised an error")) end)

--- What printf takes on a GPU, less the format.
local MAX_PRINTED = 31

---@param t perigee.Translation
---@param ... perigee.Value
local function print_values(t, ...)
  local given, parts, args = { ... }, {}, {}
  for n, value in ipairs(given) do
    if value.kind == "union" then return t:split(given, n, print_values) end
    local is_vec = is_table(value) and (tables.metatable(t, value) or NIL).host == vec.Vec
    parts[#parts + 1] = n > 1 and "\t" or nil
    for place, item in ipairs(is_vec and arrays.unpack(t, value) or { value }) do
      parts[#parts + 1] = is_vec and (place == 1 and "vec(" or ", ") or nil
      parts[#parts + 1] = item.op and item or item.kind == "nil" and "nil"
        or item.kind == "string" and t.inputs:pin(item)
        or values.refuse(t, item, "print in a kernel cannot show %s; give it the numbers")
      args[#args + 1] = item.op and item or nil
    end
    parts[#parts + 1] = is_vec and ")" or nil
  end
  if #args > MAX_PRINTED then t:refuse("print in a kernel takes at most %d numbers", MAX_PRINTED) end
  t:add({ op = "print", args = args, parts = parts, is_effect = true })
end

define(print, "print", print_values)

-- ---- What vec.lua is built on ----

define(vec.primitives.refuse, "refuse", function(t, message) t:refuse("%s", message.text) end)

define(vec.primitives.as_float, "as_float", function(t, x)
  x = values.number(t, x, "a component of a vec")
  return x.value and x or numbers.to_float(t, x)
end)

--- The member of a struct, or nil.
---@param t perigee.Translation
---@param v perigee.Value
---@param name perigee.Value
---@return perigee.Value
local function optional(t, v, name)
  v = values.require(t, v, function(option) return option.kind ~= "array" and tables.is_indexable(option) end,
    "%s is no vec")
  return values.map(t, v, function(option)
    if option.dimension then t:refuse("a row of an array is no vec; read it with vec(row, length)") end
    for _, field in ipairs(option.layout and option.layout.fields or { { name = name.text } }) do
      if field.name == name.text then return tables.index(t, option, name) end
    end
    return NIL
  end)
end

define(vec.primitives.optional, "optional", optional)

define(vec.primitives.components, "components", function(t, from, count)
  if from.kind == "union" and values.filter(from, function(option) return option.dimension end) then
    t:refuse("vec cannot read a row of an array that varies")
  end
  if not from.dimension then return unpack(arrays.unpack(t, from)) end
  local extent, items = tables.length(t, from), {}
  if count.value ~= 2 and count.value ~= 3 and count.value ~= 4 then
    t:refuse("vec: give a row's length too, as a constant: vec(row, 3)")
  end
  t:check(numbers.compare(t, "equal", extent, count), "vec is told that a row of \1 elements has \2", extent, count)
  for n = 1, count.value do items[n] = tables.index(t, from, t:constant(n)) end
  return unpack(items)
end)

return library
