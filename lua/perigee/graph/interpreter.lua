-- Interprets bytecode for the tracer. It keeps the slots, the upvalues and the control flow, and leaves each operation
-- on values to operators.lua and heap.lua.

local cells = require("perigee.graph.cells")
local errors = require("perigee.errors")
local heap = require("perigee.graph.heap")
local new_table = require("table.new")
local numbers = require("perigee.graph.numbers")
local operators = require("perigee.graph.operators")
local reader = require("perigee.bytecode.reader")

local interpreter = {}

jit.off(true, true)

---@class perigee.Closure
---@field prototype perigee.Prototype
---@field cells table<integer, perigee.Cell> From 0.
---@field owner function The function from outside whose globals it has.
---@field is_own boolean It is Perigee's, so its lines are not the user's.
---@field native function? In place of those, an iterator over constants that Lua's library has made.

---@class perigee.TracedFrame
---@field tracer perigee.Tracer
---@field closure perigee.Closure
---@field objects table<integer, any>
---@field numbers table<integer, number>
---@field varargs table?
---@field open table<integer, perigee.Cell> The cells of its slots that closures have captured.
---@field extra integer How many values the last instruction with a variable number of them gave.

--- Each takes the frame, its slots and the instruction. It gives true to skip the jump that follows, or the number of
--- the next instruction, or nothing to go on.
---@type table<string, fun(f: perigee.TracedFrame, s: table<integer, any>, i: perigee.Instruction): ...>
local run = {}

local PRIMITIVES = { [1] = false, [2] = true }

for name, wanted in pairs({ ISLT = true, ISGE = false }) do
  run[name] = function(f, s, i) return operators.compare(f.tracer, "<", s[i.a], s[i.d]) ~= wanted end
end
for name, wanted in pairs({ ISLE = true, ISGT = false }) do
  run[name] = function(f, s, i) return operators.compare(f.tracer, "<=", s[i.a], s[i.d]) ~= wanted end
end

--- The last letter of many an instruction's name says what its operand is.
---@type table<string, fun(f: perigee.TracedFrame, s: table<integer, any>, operand: integer): any>
local OPERANDS = {
  V = function(_, s, operand) return s[operand] end,
  S = function(f, _, operand) return f.objects[operand] end,
  N = function(f, _, operand) return f.numbers[operand] end,
  P = function(_, _, operand) return PRIMITIVES[operand] end,
  B = function(_, _, operand) return operand end,
}

for letter in ("VSNP"):gmatch(".") do
  local get = OPERANDS[letter]
  run["ISEQ" .. letter] = function(f, s, i) return not operators.equal(f.tracer, s[i.a], get(f, s, i.d)) end
  run["ISNE" .. letter] = function(f, s, i) return operators.equal(f.tracer, s[i.a], get(f, s, i.d)) end
  run["USET" .. letter] = function(f, s, i) cells.set(f.closure.cells[i.a], get(f, s, i.d)) end
end

for letter in ("VSB"):gmatch(".") do
  local get = OPERANDS[letter]
  run["TGET" .. letter] = function(f, s, i) s[i.a] = operators.index(f.tracer, s[i.b], get(f, s, i.c)) end
  run["TSET" .. letter] = function(f, s, i) operators.assign(f.tracer, s[i.b], get(f, s, i.c), s[i.a]) end
end

for name, symbol in pairs({ ADD = "+", SUB = "-", MUL = "*", DIV = "/", MOD = "%" }) do
  run[name .. "VN"] = function(f, s, i) s[i.a] = operators.arithmetic(f.tracer, symbol, s[i.b], f.numbers[i.c]) end
  run[name .. "NV"] = function(f, s, i) s[i.a] = operators.arithmetic(f.tracer, symbol, f.numbers[i.c], s[i.b]) end
  run[name .. "VV"] = function(f, s, i) s[i.a] = operators.arithmetic(f.tracer, symbol, s[i.b], s[i.c]) end
end

for name, wanted in pairs({ IST = true, ISF = false }) do
  run[name] = function(f, s, i) return numbers.truth(f.tracer, s[i.d]) ~= wanted end
  run[name .. "C"] = function(f, s, i)
    if numbers.truth(f.tracer, s[i.d]) ~= wanted then return true end
    s[i.a] = s[i.d]
  end
end

run.POW = function(f, s, i) s[i.a] = operators.arithmetic(f.tracer, "^", s[i.b], s[i.c]) end
run.UNM = function(f, s, i) s[i.a] = operators.negate(f.tracer, s[i.d]) end
run.NOT = function(f, s, i) s[i.a] = not numbers.truth(f.tracer, s[i.d]) end
run.LEN = function(f, s, i) s[i.a] = operators.length(f.tracer, s[i.d]) end
run.MOV = function(_, s, i) s[i.a] = s[i.d] end

run.CAT = function(f, s, i)
  local joined = s[i.c]
  for slot = i.c - 1, i.b, -1 do joined = operators.concatenate(f.tracer, s[slot], joined) end
  s[i.a] = joined
end

run.KSTR = function(f, s, i) s[i.a] = f.objects[i.d] end
run.KCDATA = run.KSTR
run.KSHORT = function(_, s, i) s[i.a] = i.d < 2 ^ 15 and i.d or i.d - 2 ^ 16 end
run.KNUM = function(f, s, i) s[i.a] = f.numbers[i.d] end
run.KPRI = function(_, s, i) s[i.a] = PRIMITIVES[i.d] end
run.KNIL = function(_, s, i)
  for slot = i.a, i.d do s[slot] = nil end
end

run.UGET = function(f, s, i) s[i.a] = cells.get(f.tracer, f.closure.cells[i.d]) end

run.UCLO = function(f, s, i)
  for slot, cell in pairs(f.open) do
    if slot >= i.a then cell.home, cell.key, f.open[slot] = { s[slot] }, 1, nil end
  end
  return i.target
end

run.FNEW = function(f, s, i)
  ---@type perigee.Closure
  local closure = { prototype = f.objects[i.d], cells = {}, owner = f.closure.owner, is_own = f.closure.is_own }
  for n, upvalue in ipairs(closure.prototype.upvalues) do
    local index = upvalue.index
    if upvalue.is_slot then f.open[index] = f.open[index] or { home = s, key = index } end
    closure.cells[n - 1] = (upvalue.is_slot and f.open or f.closure.cells)[index]
  end
  local function identity() return closure end
  s[i.a], f.tracer.closures[identity] = identity, closure
end

-- The sizes of a table's two parts decide the order of its keys. A dumped template has lost them, so it gets room for
-- some entries of the list that are not constant.
run.TNEW = function(f, s, i)
  local hash_bits = math.floor(i.d / 2 ^ 11)
  s[i.a] = heap.adopt(f.tracer, new_table(math.max(i.d % 2 ^ 11 - 1, 0), hash_bits > 0 and 2 ^ hash_bits or 0))
end

run.TDUP = function(f, s, i)
  s[i.a] = heap.adopt(f.tracer, new_table(#f.objects[i.d] + 8, 0))
  for key, value in pairs(f.objects[i.d]) do s[i.a][key] = value end
end

-- The constant is 2^52 plus the first index.
run.TSETM = function(f, s, i)
  local list, first = s[i.a - 1], f.numbers[i.d] % 2 ^ 32
  for n = 0, f.extra - 1 do list[first + n] = s[i.a + n] end
end

run.GGET = function(f, s, i)
  s[i.a] = operators.index(f.tracer, heap.globals(f.tracer, f.closure.owner), f.objects[i.d])
end

run.GSET = function(f, s, i)
  operators.assign(f.tracer, heap.globals(f.tracer, f.closure.owner), f.objects[i.d], s[i.a])
end

--- Puts values in the slots from `a` on: one fewer than `b` of them, or all if that is 0.
---@param f perigee.TracedFrame
---@param s table<integer, any>
---@param i perigee.Instruction
---@param ... any
local function receive(f, s, i, ...)
  if i.b == 2 then
    s[i.a] = ...
    return
  end
  local values = { ... }
  if i.b == 0 then f.extra = select("#", ...) end
  for n = 1, i.b == 0 and f.extra or i.b - 1 do s[i.a + n - 1] = values[n] end
end

---@param f perigee.TracedFrame
---@param s table<integer, any>
---@param base integer
---@param count integer
---@return any ...
local function call(f, s, base, count)
  local first = base + reader.frame_slots
  return f.tracer:call(s[base], unpack(s, first, first + count - 1))
end

run.CALL = function(f, s, i) receive(f, s, i, call(f, s, i.a, i.c - 1)) end
run.CALLM = function(f, s, i) receive(f, s, i, call(f, s, i.a, i.c + f.extra)) end
run.VARG = function(f, s, i) receive(f, s, i, unpack(f.varargs, 1, f.varargs.n)) end
run.ITERC = function(f, s, i) receive(f, s, i, f.tracer:call(s[i.a - 3], s[i.a - 2], s[i.a - 1])) end
run.ITERN = run.ITERC

run.ITERL = function(_, s, i)
  if type(s[i.a]) == "nil" then return end
  s[i.a - 1] = s[i.a]
  return i.target
end

--- Whether a numeric loop goes on. If so, this sets its variable.
---@param s table<integer, any>
---@param base integer
---@return boolean
local function continues(s, base)
  local index, last, step = s[base], s[base + 1], s[base + 2]
  s[base + 3] = index
  if step < 0 or 1 / step < 0 then return index >= last end
  return index <= last
end

run.FORI = function(f, s, i)
  for slot = i.a, i.a + 2 do
    local bound = numbers.pin(f.tracer, s[slot], "the bound of a loop")
    s[slot] = assert(type(bound) ~= "cdata" and tonumber(bound), "a loop's bound is not a number")
  end
  if not continues(s, i.a) then return i.target end
end

run.FORL = function(_, s, i)
  s[i.a] = s[i.a] + s[i.a + 2]
  if continues(s, i.a) then return i.target end
end

run.JMP = function(_, _, i) return i.target end
run.ISNEXT = run.JMP
run.LOOP = function() end

--- The instructions that end a function. Each gives its results.
---@type table<string, fun(f: perigee.TracedFrame, s: table<integer, any>, i: perigee.Instruction): ...>
local finish = {
  RET0 = function() end,
  RET1 = function(_, s, i) return s[i.a] end,
  RET = function(_, s, i) return unpack(s, i.a, i.a + i.d - 2) end,
  RETM = function(f, s, i) return unpack(s, i.a, i.a + i.d + f.extra - 1) end,
  CALLT = function(f, s, i) return call(f, s, i.a, i.d - 1) end,
  CALLMT = function(f, s, i) return call(f, s, i.a, i.d + f.extra) end,
}

--- Beyond this a trace would take longer than any replay could save.
local MAX_INSTRUCTIONS = 2e7

---@param tracer perigee.Tracer
---@param closure perigee.Closure
---@param ... any
---@return any ...
function interpreter.call(tracer, closure, ...)
  local prototype, given, slots = closure.prototype, { ... }, {}
  ---@type perigee.TracedFrame
  local frame = {
    tracer = tracer, closure = closure, objects = prototype.objects, numbers = prototype.numbers, open = {}, extra = 0,
  }
  for n = 1, prototype.parameters do slots[n - 1] = given[n] end
  if prototype.is_vararg then
    frame.varargs = { n = select("#", ...) - prototype.parameters, select(prototype.parameters + 1, ...) }
  end
  local code, pc = prototype.code, 1
  while true do
    local instruction = code[pc]
    if not closure.is_own then tracer.chunk, tracer.line = prototype.chunk, instruction.line end
    tracer.instructions = tracer.instructions + 1
    if tracer.instructions > MAX_INSTRUCTIONS then tracer:abandon("it does too much work in Lua") end
    local handler = run[instruction.name]
    if not handler then
      local last = finish[instruction.name] or tracer:abandon("the instruction %s is not known", instruction.name)
      return last(frame, slots, instruction)
    end
    local outcome = handler(frame, slots, instruction)
    pc = outcome == true and pc + 2 or outcome --[[@as integer]] or pc + 1
  end
end

--- A function from outside the trace, as a closure whose upvalues are read and written through guards and stores.
---@param tracer perigee.Tracer
---@param fn function
---@return perigee.Closure
function interpreter.closure_of(tracer, fn)
  local prototype, shared = reader.read(fn), {}
  for n = 1, #prototype.upvalues do shared[n - 1] = cells.outer(tracer, fn, n) end
  return { prototype = prototype, cells = shared, owner = fn, is_own = errors.is_own(debug.getinfo(fn, "S").source) }
end

return interpreter
