-- The instructions that do not end a basic block, on abstract values.

local args = require("perigee.array.args")
local numbers = require("perigee.translate.numbers")
local operators = require("perigee.translate.operators")
local ranges = require("perigee.translate.ranges")
local reader = require("perigee.bytecode.reader")
local tables = require("perigee.translate.tables")
local values = require("perigee.translate.values")

local instructions = {}

jit.off(true, true)

local NIL = values.NIL

--- A call may replace the state, so no handler keeps the slots.
---@param t perigee.Translation
---@param slot integer
---@return any
local function get(t, slot) return t.state.frames[t.activation.depth][slot] or NIL end

---@param t perigee.Translation
---@param slot integer
---@param value perigee.Value?
local function set(t, slot, value) t.state.frames[t.activation.depth][slot] = value end

instructions.get, instructions.set = get, set

--- The last letter of many an instruction's name says what its operand is.
---@type table<string, fun(t: perigee.Translation, operand: integer): perigee.Value>
local OPERANDS = {
  V = get,
  S = function(t, operand) return t:key(t.activation.prototype.objects[operand]) end,
  N = function(t, operand) return t:constant(t.activation.prototype.numbers[operand]) end,
  P = function(t, operand) return operand == 0 and NIL or t:constant(operand == 2) end,
  B = function(t, operand) return t:constant(operand) end,
}
instructions.OPERANDS = OPERANDS

---@type table<string, fun(t: perigee.Translation, i: perigee.Instruction)>
local run = {}
instructions.run = run

for letter in ("VSB"):gmatch(".") do
  local operand = OPERANDS[letter]
  run["TGET" .. letter] = function(t, i) set(t, i.a, tables.index(t, get(t, i.b), operand(t, i.c))) end
  run["TSET" .. letter] = function(t, i) tables.assign(t, get(t, i.b), operand(t, i.c), get(t, i.a)) end
end

for name, op in pairs({ ADD = "add", SUB = "subtract", MUL = "multiply", DIV = "divide", MOD = "modulo" }) do
  run[name .. "VN"] = function(t, i) set(t, i.a, operators.apply(t, op, get(t, i.b), OPERANDS.N(t, i.c))) end
  run[name .. "NV"] = function(t, i) set(t, i.a, operators.apply(t, op, OPERANDS.N(t, i.c), get(t, i.b))) end
  run[name .. "VV"] = function(t, i) set(t, i.a, operators.apply(t, op, get(t, i.b), get(t, i.c))) end
end

function run.POW(t, i) set(t, i.a, operators.apply(t, "power", get(t, i.b), get(t, i.c))) end
function run.UNM(t, i) set(t, i.a, operators.apply(t, "negate", get(t, i.d), get(t, i.d))) end
function run.NOT(t, i) set(t, i.a, numbers.negation(t, values.truth(t, get(t, i.d)))) end
function run.LEN(t, i) set(t, i.a, tables.length(t, get(t, i.d))) end
function run.MOV(t, i) set(t, i.a, get(t, i.d)) end
function run.KSTR(t, i) set(t, i.a, OPERANDS.S(t, i.d)) end
function run.KSHORT(t, i) set(t, i.a, t:constant(i.d < 2 ^ 15 and i.d or i.d - 2 ^ 16)) end
function run.KNUM(t, i) set(t, i.a, OPERANDS.N(t, i.d)) end
function run.KPRI(t, i) set(t, i.a, OPERANDS.P(t, i.d)) end
function run.JMP() end
run.LOOP, run.ISNEXT = run.JMP, run.JMP

function run.KNIL(t, i)
  for slot = i.a, i.d do set(t, slot, nil) end
end

function run.CAT(t) t:refuse("a kernel has no strings, so it cannot use '..'; give print several arguments") end

function run.KCDATA(t, i)
  local value = t.activation.prototype.objects[i.d]
  local is_boxed, is_unsigned = args.is_boxed(value)
  local number = is_boxed and tonumber(value)
  if not (number and math.abs(number) <= ranges.EXACT.hi) then
    t:refuse("a kernel has no complex numbers, and no integers past 2^53 such as %s; use 32 bits at a time", value)
  end
  local node = numbers.copy(t, t:constant(number --[[@as number]]))
  node.boxed = is_unsigned and "unsigned" or "signed"
  set(t, i.a, node)
end

function run.TNEW(t, i) set(t, i.a, { kind = "object", fields = {} }) end

function run.TDUP(t, i)
  local fields = {}
  for key, value in pairs(t.activation.prototype.objects[i.d]) do
    if type(key) == "boolean" then t:refuse("a key in a kernel must be a number or a name") end
    fields[key] = t:key(value)
  end
  set(t, i.a, { kind = "object", fields = fields })
end

-- The constant is 2^52 plus the first index.
function run.TSETM(t, i)
  local fields, first = get(t, i.a - 1).fields, t.activation.prototype.numbers[i.d] % 2 ^ 32
  for n = 0, t.activation.extra - 1 do fields[first + n] = get(t, i.a + n) end
end

-- ---- Variables of enclosing functions ----

function run.GGET(t, i)
  set(t, i.a, t.inputs:global(t.activation.fn.owner, t.activation.prototype.objects[i.d]))
end

function run.GSET(t, i)
  t:refuse("a kernel cannot set the global '%s'; declare it local, or write to an array",
    t.activation.prototype.objects[i.d])
end

--- A cell is a slot of a call that is under way, or an upvalue of the function's `owner`, which is the host's.
---@param fn perigee.Value
---@param index integer
---@return { depth: integer?, slot: integer?, n: integer? }
local function cell_of(fn, index) return fn.cells[index] or { n = index + 1 } end

function run.UGET(t, i)
  local fn = t.activation.fn
  local cell = cell_of(fn, i.d)
  set(t, i.a, cell.n and t.inputs:upvalue(fn.owner, cell.n) or t.state.frames[cell.depth][cell.slot])
end

for letter in ("VSNP"):gmatch(".") do
  run["USET" .. letter] = function(t, i)
    local cell = cell_of(t.activation.fn, i.a)
    if cell.n then
      t:refuse("a kernel cannot set a variable of the host's; write to an array, with atomic_add for a total")
    end
    t.state.frames[cell.depth][cell.slot] = OPERANDS[letter](t, i.d)
  end
end

function run.FNEW(t, i)
  local own = t.activation --[[@as perigee.Activation]]
  local place = t:place("function " .. own.pc)
  if not place.fn then
    local fn = { kind = "function", prototype = own.prototype.objects[i.d], owner = own.fn.owner, cells = {} }
    fn.class, fn.site = "closure " .. t:class_id(tostring(place)), t:site()
    for n, upvalue in ipairs(fn.prototype.upvalues) do
      fn.cells[n - 1] = upvalue.is_slot and { depth = own.depth, slot = upvalue.index }
        or cell_of(own.fn, upvalue.index)
    end
    place.fn = fn
  end
  set(t, i.a, place.fn)
end

--- The slots from `first` on go out of scope, and any closure that has captured one can no longer be called.
---@param t perigee.Translation
---@param first integer
function instructions.close(t, first)
  local own, seen = t.activation --[[@as perigee.Activation]], {}
  if not next(own.flow.captured) then return end
  local function visit(list)
    seen[list] = true
    for key, value in pairs(list) do
      for _, cell in pairs(value.cells or {}) do
        if cell.depth == own.depth and cell.slot >= first then
          list[key] = values.unusable(("the function made at %s outlives the variables that it uses; pass those to it "
            .. "as arguments"):format(value.site))
        end
      end
      local inner = value.fields or value.options
      if inner and not seen[inner] then visit(inner) end
    end
  end
  for _, slots in ipairs(t.state.frames) do visit(slots) end
  visit(t.state.results)
end

function run.UCLO(t, i) instructions.close(t, i.a) end

-- ---- Calls ----

--- Puts values in the slots from `a` on: one fewer than `b` of them, or all if that is 0.
---@param t perigee.Translation
---@param i perigee.Instruction
---@param ... perigee.Value
function instructions.receive(t, i, ...)
  local given = { ... }
  if i.b == 0 then t.activation.extra = #given end
  for n = 1, i.b == 0 and #given or i.b - 1 do
    set(t, i.a + n - 1, (i.b == 0 or given[n] ~= values.MISSING) and given[n] or nil)
  end
end

---@param t perigee.Translation
---@param first integer
---@param count integer
---@param step integer?
---@return perigee.Value ...
local function slots_from(t, first, count, step)
  local list = {}
  for n = 1, count do list[n] = get(t, first + (n - 1) * (step or 1)) end
  return unpack(list)
end

--- The slots from the function's on are dead during the call.
---@param t perigee.Translation
---@param base integer
---@param count integer
---@return perigee.Value ...
local function call(t, base, count)
  local given, slots = { get(t, base), slots_from(t, base + reader.frame_slots, count) },
    t.state.frames[t.activation.depth]
  for slot in pairs(slots) do
    if slot >= base then slots[slot] = nil end
  end
  return t:call(unpack(given))
end

function run.CALL(t, i) instructions.receive(t, i, call(t, i.a, i.c - 1)) end
function run.CALLM(t, i) instructions.receive(t, i, call(t, i.a, i.c + t.activation.extra)) end
function run.VARG(t, i) instructions.receive(t, i, slots_from(t, -1, t.activation.varargs, -1)) end

--- What an instruction that ends a function gives.
---@param t perigee.Translation
---@param i perigee.Instruction
---@return perigee.Value ...
function instructions.results_of(t, i)
  local count = i.name:find("M") and i.d + t.activation.extra or i.d - 1
  if i.name:find("^CALL") then return call(t, i.a, count) end
  return slots_from(t, i.a, count)
end

return instructions
