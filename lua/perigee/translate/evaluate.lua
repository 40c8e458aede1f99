-- Runs bytecode on abstract values, once for each basic block, and inlines every call. What cannot be settled now
-- becomes nodes.

local flow = require("perigee.translate.flow")
local instructions = require("perigee.translate.instructions")
local numbers = require("perigee.translate.numbers")
local operators = require("perigee.translate.operators")
local paths = require("perigee.translate.paths")
local ranges = require("perigee.translate.ranges")
local structs = require("perigee.translate.structs")
local tables = require("perigee.translate.tables")
local values = require("perigee.translate.values")

local evaluate = {}

jit.off(true, true)

--- A call that is being inlined.
---@class perigee.Activation
---@field fn perigee.Value
---@field prototype perigee.Prototype
---@field flow perigee.Flow
---@field caller perigee.Activation?
---@field depth integer
---@field is_own boolean It is Perigee's, so messages name its caller's line.
---@field varargs integer How many there are. They lie in the slots from -1 down.
---@field extra integer How many values the last instruction with a variable number of them gave.
---@field pc integer
---@field line integer?
---@field arriving table<perigee.FlowBlock, perigee.State[]>
---@field exits perigee.State[]

local NIL, get, set = values.NIL, instructions.get, instructions.set
--- Inlining can grow exponentially.
local MAX_STEPS, MAX_DEPTH = 400000, 60
evaluate.MAX_STEPS = MAX_STEPS

--- What ipairs gives.
---@type perigee.Value
evaluate.LIST_ITERATOR = values.unusable("the iterator of ipairs can be used only by a for loop")

--- Sends a state along an edge of the block that it has come to the end of.
---@param t perigee.Translation
---@param edge perigee.FlowEdge
---@param state perigee.State?
local function go(t, edge, state)
  if not state then return end
  local own = t.activation --[[@as perigee.Activation]]
  local target, slots = own.flow.at[edge.target], state.frames[own.depth]
  for slot in pairs(slots) do
    if slot >= 0 and not target.live[slot] and not own.flow.captured[slot] then slots[slot] = nil end
  end
  own.arriving[target] = own.arriving[target] or {}
  table.insert(own.arriving[target], state)
end

--- The instructions that end a block with two edges. Each gives the states for those.
---@type table<string, fun(t: perigee.Translation, i: perigee.Instruction): perigee.State?, perigee.State?>
local branches = {}

for name, op in pairs({ ISLT = "less", ISGE = "less", ISLE = "less_equal", ISGT = "less_equal" }) do
  branches[name] = function(t, i)
    local holds = operators.apply(t, op, get(t, i.a), get(t, i.d))
    return paths.branch(t, name:find("^ISL") and holds or numbers.negation(t, holds))
  end
end

--- Keeps, in each state, only the options of a slot that the test has left possible.
---@param t perigee.Translation
---@param slot integer
---@param holds perigee.Node
---@param may_hold fun(option: perigee.Value): boolean
---@param may_fail fun(option: perigee.Value): boolean
---@return perigee.State?
---@return perigee.State?
local function branch_on_kind(t, slot, holds, may_hold, may_fail)
  local states = { paths.branch(t, holds) }
  for n, test in ipairs({ may_hold, may_fail }) do
    local slots = states[n] and states[n].frames[t.activation.depth]
    if slots then slots[slot] = values.filter(slots[slot] or NIL, test) end
  end
  return states[1], states[2]
end

---@param value perigee.Value
---@return boolean
local function is_not_nil(value) return value.kind ~= "nil" end

---@param t perigee.Translation
---@param slot integer
---@return perigee.State? is_nil
---@return perigee.State? is_not
local function branch_on_nil(t, slot)
  return branch_on_kind(t, slot, operators.rawequal(t, get(t, slot), NIL), tables.is_nil, is_not_nil)
end

for letter in ("VSNP"):gmatch(".") do
  branches["ISEQ" .. letter] = function(t, i)
    if letter == "P" and i.d == 0 then return branch_on_nil(t, i.a) end
    return paths.branch(t, operators.equal(t, get(t, i.a), instructions.OPERANDS[letter](t, i.d)))
  end
  branches["ISNE" .. letter] = function(t, i)
    local same, different = branches["ISEQ" .. letter](t, i)
    return different, same
  end
end

function branches.IST(t, i)
  local function may_hold(option) return option.kind ~= "nil" and option.value ~= false end
  local function may_fail(option) return option.kind == "nil" or option.kind == "boolean" and not option.value end
  local states = { branch_on_kind(t, i.d, values.truth(t, get(t, i.d)), may_hold, may_fail) }
  for n, state in pairs(states) do
    local slots = state.frames[t.activation.depth]
    if slots[i.d] and slots[i.d].kind == "boolean" then slots[i.d] = t:constant(n == 1) end
  end
  return states[1], states[2]
end

function branches.ISF(t, i)
  local holds, fails = branches.IST(t, i)
  return fails, holds
end

for _, name in ipairs({ "IST", "ISF" }) do
  branches[name .. "C"] = function(t, i)
    local jumps, stays = branches[name](t, i)
    local slots = jumps and jumps.frames[t.activation.depth]
    if slots then slots[i.a] = slots[i.d] end
    return jumps, stays
  end
end

--- Tests a numeric loop's counter, and sets its variable if the loop goes on.
---@param t perigee.Translation
---@param base integer
---@return perigee.State? continues
---@return perigee.State? ends
local function test_counter(t, base)
  local counter, last, step = get(t, base), get(t, base + 1), get(t, base + 2)
  local rises = numbers.compare(t, "less_equal", t:constant(0), step)
  local up = rises.value ~= false and numbers.compare(t, "less_equal", counter, last)
  local down = rises.value ~= true and numbers.compare(t, "less_equal", last, counter)
  set(t, base + 3, counter)
  return paths.branch(t, up and down and numbers.where(t, rises, up, down) or up or down --[[@as table]])
end

function branches.FORI(t, i)
  local bounds = {}
  for n, what in ipairs({ "start", "limit", "step" }) do
    local bound = values.number(t, get(t, i.a + n - 1), "a loop's " .. what)
    if bound.boxed then t:refuse("a loop's %s is a 64-bit integer; convert it with tonumber", what) end
    bounds[n] = numbers.need_exact(t, bound.sort == "float" and numbers.copy(t, bound, "exact") or bound, true)
  end
  local step = t:range(bounds[3])
  bounds[3].is_likely_positive = true
  if bounds[1].sort == "whole" and bounds[3].sort == "whole" and ranges.excludes_zero(step) then
    bounds[2] = numbers.unary(t, step.lo > 0 and "floor" or "ceil", bounds[2])
  end
  for n, bound in ipairs(bounds) do set(t, i.a + n - 1, bound) end
  local continues, ends = test_counter(t, i.a)
  return ends, continues
end

--- The counter's next value. Its range reaches the limit at once, which spares the passes that would find that out.
---@param t perigee.Translation
---@param counter perigee.Node
---@param step perigee.Node
---@param last perigee.Node
---@return perigee.Node
local function count_on(t, counter, step, last)
  local range, by, limit = t:range(counter), t:range(step), t:range(last)
  range = { lo = by.lo < 0 and math.min(limit.lo, range.lo) or range.lo, hi = range.hi, nan = range.nan }
  if by.hi > 0 then range.hi = math.max(limit.hi, range.hi) end
  local sort = counter.sort == "whole" and step.sort == "whole" and "whole" or "exact"
  local node = numbers.new(t, "add", sort, ranges.add(range, by), { counter, step })
  node.work = ranges.hull(node, ranges.hull(range, by))
  return numbers.need_exact(t, node)
end

function branches.FORL(t, i)
  set(t, i.a, count_on(t, get(t, i.a), get(t, i.a + 2), get(t, i.a + 1)))
  return test_counter(t, i.a)
end

---@param t perigee.Translation
---@param i perigee.Instruction
---@return perigee.State? continues
---@return perigee.State? ends
local function iterate_list(t, i)
  local length = tables.length(t, get(t, i.a - 2))
  local index = count_on(t, get(t, i.a - 1), t:constant(1), length)
  local continues, ends = paths.branch(t, numbers.compare(t, "less_equal", index, length))
  if not continues then return nil, ends end
  t.state = continues
  local element = tables.index(t, get(t, i.a - 2), index)
  if values.filter(element, tables.is_nil) then t:refuse("ipairs needs a list with no gaps") end
  set(t, i.a - 1, index)
  instructions.receive(t, i, index, element)
  return t.state, ends
end

function branches.ITERC(t, i)
  if get(t, i.a - 3) == evaluate.LIST_ITERATOR then return iterate_list(t, i) end
  instructions.receive(t, i, t:call(get(t, i.a - 3), get(t, i.a - 2), get(t, i.a - 1)))
  local ends, continues = branch_on_nil(t, i.a)
  local slots = continues and continues.frames[t.activation.depth]
  if slots then slots[i.a - 1] = slots[i.a] end
  return continues, ends
end
branches.ITERN = branches.ITERC

---@param t perigee.Translation
---@param i perigee.Instruction
local function leave(t, i)
  local own = t.activation --[[@as perigee.Activation]]
  local results = { instructions.results_of(t, i) } -- A tail call replaces the state.
  t.state.results = results
  instructions.close(t, 0)
  t.state.frames[own.depth] = nil
  table.insert(own.exits, t.state)
end

---@param t perigee.Translation
---@param block perigee.FlowBlock
---@param states perigee.State[]
---@param headers table<perigee.FlowBlock, perigee.State>
local function run_block(t, block, states, headers)
  local own, context = t.activation --[[@as perigee.Activation]], t.context
  local code = own.prototype.code
  paths.merge(t, states)
  if block.is_header then headers[block] = paths.enter_loop(t, t:place("loop " .. block.first)) end
  for pc = block.first, block.last do
    local i, exit = code[pc], pc == block.last and flow.exit_at(code, pc)
    own.pc, own.line, t.steps = pc, (exit or i).line or own.line, t.steps + 1
    if t.steps > MAX_STEPS then t:refuse("the kernel is too large once its calls are inlined; use loops") end
    if exit then return leave(t, exit) end
    if branches[i.name] then
      local first, second = branches[i.name](t, i)
      go(t, block.edges[1], first)
      return go(t, block.edges[2], second)
    end
    (instructions.run[i.name] or t:refuse("the instruction %s is not known", i.name))(t, i)
    t.context = context
  end
  go(t, block.edges[1], t.state)
end

--- One sweep will do, unless a goto is the only way into a loop. The blocks after its header then run a second time.
---@param t perigee.Translation
local function run_blocks(t)
  local own, headers = t.activation --[[@as perigee.Activation]], {}
  own.arriving[own.flow.order[1]] = { t.state }
  repeat
    for _, block in ipairs(own.flow.order) do
      local states = not headers[block] and own.arriving[block]
      if states then
        own.arriving[block] = nil
        t:follow(run_block, t, block, states, headers)
      end
    end
    local is_done = true
    for block in pairs(own.arriving) do is_done = is_done and headers[block] ~= nil end
  until is_done
  for _, block in ipairs(own.flow.order) do
    if own.arriving[block] then
      local was_stable = t.is_stable
      paths.close_loop(t, t:place("loop " .. block.first), headers[block], own.arriving[block])
      own.line = own.prototype.code[block.first].line
      if was_stable and not t.is_stable then t.unsettled = t:site() end
    end
  end
end

---@param t perigee.Translation
---@param fn perigee.Value
---@param ... perigee.Value
---@return perigee.Value ...
local function inline(t, fn, ...)
  local caller, context, prototype, slots, given = t.activation, t.context, fn.prototype, {}, { ... }
  if #t.state.frames >= MAX_DEPTH then
    t.steps = math.huge -- Every other path ends too.
    t:refuse("a kernel cannot recurse unless constants end that within %d calls; write a loop, with a local table for "
      .. "a stack if it needs one", MAX_DEPTH)
  end
  local varargs = prototype.is_vararg and math.max(#given - prototype.parameters, 0) or 0
  for n = 1, prototype.parameters do slots[n - 1] = given[n] end
  for n = 1, varargs do slots[-n] = given[prototype.parameters + n] end
  table.insert(t.state.frames, slots)
  ---@type perigee.Activation
  local own = {
    fn = fn, prototype = prototype, flow = flow.of(prototype), caller = caller, depth = #t.state.frames, extra = 0,
    is_own = fn.owner.host ~= nil, varargs = varargs, pc = 0, arriving = {}, exits = {},
  }
  t.activation, t.context = own, t:place(("%d %s"):format(caller and caller.pc or 0, fn.class))
  run_blocks(t)
  t.activation, t.context = caller, context
  paths.merge(t, own.exits)
  return paths.take_results(t)
end

---@param value perigee.Value
---@return boolean
local function may_be_callable(value)
  return value.prototype or value.run or value.kind == "ctype" or tables.is_indexable(value)
end

--- Any object that the caller holds is out of date afterwards.
---@param t perigee.Translation
---@param fn perigee.Value
---@param ... perigee.Value
---@return perigee.Value ...
function evaluate.call(t, fn, ...)
  fn = values.require(t, fn, may_be_callable, "cannot call %s")
  if fn.kind == "union" then return paths.split(t, { fn, ... }, 1, evaluate.call) end
  if fn.run then return fn.run(t, ...) end
  if fn.prototype then return inline(t, fn, ...) end
  local handler = tables.metamethod(t, fn, fn.kind == "ctype" and "__new" or "__call")
  if handler.kind ~= "nil" then return evaluate.call(t, handler, fn, ...) end
  return fn.kind == "ctype" and structs.construct(t, fn.layout, ...) or values.refuse(t, fn, "cannot call %s")
end

return evaluate
