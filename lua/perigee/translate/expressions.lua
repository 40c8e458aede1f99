-- Spells out each node in CUDA C++.

local ffi = require("ffi")
local ranges = require("perigee.translate.ranges")

local expressions = {}

jit.off(true, true)

--- The type that holds whole numbers of a range.
---@param range perigee.Range
---@return string
local function holder_of(range)
  return ranges.within(range, ranges.INT32) and "i32" or ranges.within(range, ranges.EXACT) and "i64" or "f64"
end

--- Whether a whole number is one that float32 holds, since it is the floor of such a float or a bound on that.
---@param e perigee.Emitter
---@param node perigee.Node
---@return boolean
local function stays_float32(e, node)
  local op, a, b = node.op, node.args[1], node.args[2]
  if op == "floor" or op == "ceil" then return expressions.type_of(e, a) == "f32" end
  if op == "min" or op == "max" then return node.sort == "whole" and stays_float32(e, a) and stays_float32(e, b) end
  return node.sort == "whole" and ranges.within(node, { lo = -2 ^ 24, hi = 2 ^ 24 })
end

---@param e perigee.Emitter
---@param node perigee.Node
---@return string
function expressions.type_of(e, node)
  if node.kind == "bytes" then return node.scalar.spelt end
  if node.kind ~= "number" then return node.kind == "boolean" and "bool" or "char *" end
  if node.sort == "whole" then
    return holder_of(node) == "f64" and stays_float32(e, node) and "f32" or holder_of(node)
  end
  return (node.sort == "float" or node.is_float) and e.float or "f64"
end

local type_of = expressions.type_of

--- The type that an operation is done in.
---@param e perigee.Emitter
---@param node perigee.Node
---@return string
local function work_of(e, node)
  return node.sort == "whole" and node.work and holder_of(node.work) or type_of(e, node)
end

---@param value number|boolean
---@param type string
---@return string
function expressions.literal(value, type)
  if value == true or value == false then return tostring(value) end
  ---@cast value number
  local text
  if type == "f32" or type == "f64" then
    value = type == "f32" and ffi.new("float[1]", value)[0] or value
    if value - value ~= 0 then
      local bits = value ~= value and "0x7fc00000" or value > 0 and "0x7f800000" or "0xff800000"
      return ("%s(from_bits<f32>(%sU))"):format(type, bits)
    end
    text = (type == "f32" and "%.9g" or "%.17g"):format(value)
    text = text .. (text:find("[.e]") and "" or ".0") .. (type == "f32" and "F" or "")
  elseif type == "i32" and math.abs(value) < 2 ^ 31 then
    text = ("%.0f"):format(value + 0)
  else
    -- A path that no thread takes may have a constant that does not fit.
    return ("%s(%s)"):format(type, math.abs(value) < 2 ^ 63 and ("%.0fLL"):format(value)
      or expressions.literal(value, "f64"))
  end
  return text:find("^-") and "(" .. text .. ")" or text
end

--- Any text as a string literal.
---@param text string
---@return string
function expressions.quote(text)
  return '"' .. text:gsub('[^%w %-%.,:;=()%%]', function(byte) return ("\\%03o"):format(byte:byte()) end) .. '"'
end

--- Each gives the node's value and the type of that, if it is not the node's own; or writes a statement.
---@type table<string, fun(e: perigee.Emitter, node: perigee.Node, ...: perigee.Node): string?, string?>
local spell = {}
expressions.spell = spell

-- In float64 that stands for LuaJIT's arithmetic, the intrinsics keep a product and a sum from being contracted.
for op, forms in pairs({
  add = { "%s + %s", "__dadd_rn(%s, %s)" },
  subtract = { "%s - %s", "__dsub_rn(%s, %s)" },
  multiply = { "%s * %s", "__dmul_rn(%s, %s)" },
  divide = { "%s / %s", "%s / %s" },
  power = { "lua::power(%s, %s)", "lua::power(%s, %s)" },
}) do
  spell[op] = function(e, node, a, b)
    local work = op == "power" and node.sort == "whole" and "f64" or work_of(e, node)
    local is_exact = work == "f64" and node.sort ~= "float" and not node.is_float
    return forms[is_exact and 2 or 1]:format(e:operand(a, work), e:operand(b, work)), work
  end
end

local divide = spell.divide

-- Lua has no other way to ask for the GPU's fast reciprocal square root.
function spell.divide(e, node, a, b)
  local is_root = a.value == 1 and b.name == "sqrt" and type_of(e, node) == "f32" and type_of(e, b) == "f32"
  if is_root then return ("::rsqrtf(%s)"):format(e:operand(b.args[1], "f32")) end
  return divide(e, node, a, b)
end

for op, symbol in pairs({ modulo = "%", floor_divide = "/" }) do
  spell[op] = function(e, node, a, b)
    local work = node.sort == "whole" and work_of(e, node) or "f64"
    if work == "f64" or not node.is_unsigned then
      return ("lua::%s(%s, %s)"):format(op, e:operand(a, work), e:operand(b, work)), work
    end
    work = work:gsub("i", "u")
    return ("%s %s %s"):format(e:operand(a, work), symbol, e:operand(b, work)), work
  end
end

for op, symbol in pairs({ min = "<", max = ">" }) do
  spell[op] = function(e, node, a, b)
    local work = work_of(e, node) == "f64" and stays_float32(e, node) and "f32" or work_of(e, node)
    local x, y = e:operand(a, work), e:operand(b, work)
    return ("%s %s %s ? %s : %s"):format(x, symbol, y, x, y), work
  end
end

function spell.negate(e, node, a) return "-" .. e:operand(a, work_of(e, node)), work_of(e, node) end

--- The name of a function of CUDA's library, for a float type.
---@param name string
---@param type string
---@return string
local function library_name(name, type)
  return name:find("_") and "lua::" .. name or "::" .. name .. (type == "f32" and "f" or "")
end

function spell.abs(e, node, a)
  local work = work_of(e, node)
  local x = e:operand(a, work)
  return work:find("f") and ("%s(%s)"):format(library_name("fabs", work), x) or ("%s < 0 ? -%s : %s"):format(x, x, x),
    work
end

for _, op in ipairs({ "floor", "ceil" }) do
  spell[op] = function(e, _, a)
    return ("%s(%s)"):format(library_name(op, type_of(e, a)), e:operand(a)), type_of(e, a)
  end
end

function spell.library(e, node, a, b)
  local work = node.sort == "whole" and "f64" or type_of(e, node)
  return ("%s(%s%s)"):format(library_name(node.name, work), e:operand(a, work), b and ", " .. e:operand(b, work) or ""),
    work
end

function spell.exponent(e, _, a) return ("lua::exponent_of(%s)"):format(e:operand(a, "f64")) end

function spell.ldexp(e, node, a, b)
  local work = type_of(e, node)
  return ("%s(%s, __double2int_rz(%s))"):format(library_name("ldexp", work), e:operand(a, work), e:operand(b, "f64"))
end

function spell.copy(e, node, a) return e:operand(a, type_of(e, node)) end

-- A tangent of zero stays zero, also where the derivative is infinite, as that of sqrt(max(x, 0)) would be.
function spell.chain(e, node, tangent, factor)
  local work = type_of(e, node)
  return ("%s == 0 ? %s(0) : %s * %s"):format(e:operand(tangent, work), work, e:operand(tangent, work),
    e:operand(factor, work))
end

function spell.exceeds(e, node, a, b)
  return ("%s > %s"):format(e:operand(a, type_of(e, node)), e:operand(b, type_of(e, node))), "bool"
end

function spell.to_bits(e, node, a) return ("lua::to_bits(%s)"):format(e:operand(a, holder_of(node.work))) end

local BITS = {
  band = "A & B", bor = "A | B", bxor = "A ^ B", bnot = "~A", bswap = "i32(__byte_perm(A, 0, 0x0123))",
  lshift = "i32(u32(A) << (B & 31))", rshift = "i32(u32(A) >> (B & 31))", arshift = "A >> (B & 31)",
  rol = "lua::rotate_left(A, B)", ror = "lua::rotate_left(A, 32 - (B & 31))",
}

function spell.bits(e, node, a, b)
  return (BITS[node.name]:gsub("[AB]", { A = e:operand(a, "i32"), B = e:operand(b, "i32") }))
end

-- A float is compared with a number that has been rounded to its type, unless that could change a whole number.
for op, symbol in pairs({ less = "<", less_equal = "<=", equal = "==" }) do
  spell[op] = function(e, node, a, b)
    local work = holder_of(node.work)
    if work == "f64" and stays_float32(e, a) and stays_float32(e, b) then work = "f32" end
    for x, other in pairs({ [a] = b, [b] = a }) do
      local keeps = other.sort ~= "whole" or math.abs(other.value or 0) == math.huge
        or other.lo >= -2 ^ 24 and other.hi <= 2 ^ 24
      if (x.sort == "float" or x.is_float) and keeps then work = e.float end
    end
    return ("%s %s %s"):format(e:operand(a, work), symbol, e:operand(b, work))
  end
end

function spell.same(e, _, a, b) return ("%s == %s"):format(e:operand(a), e:operand(b)) end
spell["not"] = function(e, _, a) return "!" .. e:operand(a) end

function spell.select(e, node, selector)
  local text, type = "", type_of(e, node)
  for n = 1, #node.keys - 1 do
    text = text .. ("%s == %d ? %s : "):format(e:operand(selector), node.keys[n], e:operand(node.args[n + 1], type))
  end
  return text .. e:operand(node.args[#node.args], type)
end

-- ---- Checks ----

function spell.check(e, node, condition, first, second)
  e:fail_unless(e:operand(condition), node, node.message, first, second)
end

function spell.narrow(e, node, long)
  local x, limit = e:operand(long), ("%.0fLL"):format(ranges.EXACT.hi)
  local test = ("%s <= %s"):format(x, limit) .. (node.lo < 0 and (" && %s >= -%s"):format(x, limit) or "")
  e:fail_unless(test, node, "an integer near \1 is past 2^53, where numbers skip some; use a kernel in CUDA", long)
  return x, type_of(e, long)
end

--- An index that is held in a float as an integer, with the test that it is one. The conversion saturates, so one that
--- is far out of range stays so. That of the usual floor(x) + 1 needs no float64.
---@param e perigee.Emitter
---@param index perigee.Node
---@param work "i32"|"i64"
---@return string
---@return string? test
local function truncate(e, index, work)
  local base, offset = index, 0
  if index.op == "add" and index.sort == "whole" and math.abs(index.args[2].value or math.huge) < 2 ^ 24 then
    base, offset = index.args[1], index.args[2].value
  end
  if work == "i32" and base.sort == "whole" and type_of(e, base) == "f32" then
    local x = e:operand(base)
    return ("i32(__float2int_rz(%s) + u32(%d))"):format(x, offset), ("%s == %s"):format(x, x)
  end
  local x = e:operand(index, "f64")
  return ("__double2%s_rz(%s)"):format(work == "i32" and "int" or "ll", x),
    index.sort ~= "whole" and ("%s == ::floor(%s)"):format(x, x) or nil
end

function spell.position(e, node, index, extent)
  local given = index.sort == "whole" and holder_of(node.given) or "f64"
  local work = (given == "i64" and not node.is_trusted or type_of(e, extent) == "i64") and "i64" or "i32"
  local x, count, tests = e:operand(index, work), e:operand(extent, work), {}
  if given == "f64" then x, tests[1] = truncate(e, index, work) end
  local unsigned = work:gsub("i", "u")
  local from = ("%s(%s)"):format(unsigned, expressions.literal(node.first, work))
  local position = ("%s(%s) - %s"):format(unsigned, x,
    node.wraps and ("(%s < 0 ? -%s(%s) : %s)"):format(x, unsigned, count, from) or from)
  if node.is_trusted then return position, unsigned end
  tests[#tests + 1] = ("%s < %s(%s)"):format(position, unsigned, count)
  local test = table.concat(tests, " && ")
  if not node.message then return ("%s ? %s(%s) : -1"):format(test, work, position), work end
  e:fail_unless(test, node, node.message, index, extent)
  return position, unsigned
end

-- ---- Memory ----

function spell.advance(e, _, address, position, stride)
  local offset = position.hi * (stride.value or math.huge) < 2 ^ 31 and "%s * %s" or "i64(%s) * %s"
  return e:operand(address) .. " + " .. offset:format(e:operand(position), e:operand(stride))
end

---@param e perigee.Emitter
---@param node perigee.Node
---@return string
local function address_of(e, node)
  return e:operand(node.args[1]) .. (node.at.offset > 0 and (" + %d"):format(node.at.offset) or "")
end

--- A number that is known to fit, as the type of an element.
---@param e perigee.Emitter
---@param x perigee.Node
---@param scalar perigee.Scalar
---@return string
local function stored(e, x, scalar)
  if scalar.kind == "float" and scalar.size == 2 then
    return ("cast<%s>(%s)"):format(scalar.spelt, e:operand(x, x.sort == "whole" and "f64" or nil))
  end
  return e:operand(x, scalar.spelt)
end

---@param text string
---@param scalar perigee.Scalar
---@return string
---@return string type
local function widened(text, scalar)
  if scalar.kind == "float" and scalar.size == 2 then return ("widen(%s)"):format(text), "f32" end
  return text, scalar.spelt
end

function spell.load(e, node)
  return widened(("lua::load<%s, %s>(%s)"):format(node.scalar.spelt, node.at.is_aligned, address_of(e, node)),
    node.scalar)
end

function spell.convert(e, node, x) return widened(stored(e, x, node.scalar), node.scalar) end

function spell.store(e, node, _, x)
  local at = node.at
  e:line("lua::store<%s, %s>(%s, %s);", at.scalar.spelt, at.is_aligned, address_of(e, node), stored(e, x, at.scalar))
end

function spell.atomic(e, node)
  local operands = { address_of(e, node) }
  for n = 2, #node.args do operands[n] = stored(e, node.args[n], node.scalar) end
  return ("lua::%s<%s>(%s)"):format(node.name, node.scalar.spelt, table.concat(operands, ", ")), node.scalar.spelt
end

function spell.element(e, node) return e.interface:leaf(node, node.scalar.spelt) end

function spell.result(e, node, x) e:line("return %s;", (widened(stored(e, x, node.scalar), node.scalar))) end

-- ---- Textures ----

function spell.sample(e, node, texture)
  local operands = { e:operand(texture) }
  for n = 2, #node.args do operands[n] = e:operand(node.args[n], "f32") end
  return ("tex%dD<%s>(%s)"):format(#operands - 1, node.scalar.spelt, table.concat(operands, ", "))
end

function spell.channel(e, node, texel) return e:operand(texel) .. "." .. node.name, node.scalar.spelt end

-- ---- Threads ----

function spell.barrier(e) e:line("__syncthreads();") end
function spell.ballot(e, _, condition)
  return ("__ballot_sync(lua::ALL_LANES, %s)"):format(e:operand(condition)), "u32"
end
function spell.random(e, node) return ("random.uniform<%s>()"):format(type_of(e, node)) end

function spell.shuffle(e, node, x, by)
  local intrinsic = node.name:gsub("shuffle", "__shfl") .. "_sync"
  return ("%s(lua::ALL_LANES, %s, %s)"):format(intrinsic, e:operand(x, type_of(e, node)), e:operand(by, "i32"))
end

function spell.has_thread(e, node, lanes, by)
  return ("lua::has_thread(%s, lua::source_of_%s(%s))"):format(e:operand(lanes, "u32"), node.name, e:operand(by, "i32"))
end

function spell.print(e, node)
  local format, arguments = "", {}
  for _, part in ipairs(node.parts) do
    if type(part) == "string" then
      format = format .. part:gsub("%%", "%%%%"):gsub("%z", "?")
    elseif part.kind == "boolean" then
      format, arguments[#arguments + 1] = format .. "%s", (', %s ? "true" : "false"'):format(e:operand(part))
    else
      format, arguments[#arguments + 1] = format .. "%.14g", (", lua::printable(%s)"):format(e:operand(part, "f64"))
    end
  end
  e:line("printf(%s%s);", expressions.quote(format .. "\n"), table.concat(arguments))
end

return expressions
