-- One recording of a segment, and the code that replays it. That is generated, since the JIT compiles straight-line
-- code whole, where it gives up on a path through several short loops.

local ffi = require("ffi")
local C = require("perigee.clib")
local code = require("perigee.code")
local generators = require("perigee.generator")
local handle = require("perigee.array.handle")
local status = require("perigee.status")

local plan = {}

---@class perigee.Plan
---@field package box any
---@field package arena any
---@field package values any The operands, and then the draws' seeds and numbers and the kernels' traced arguments.
---@field package bytes any Those of `values`, so that the plan can stand for a frame.
---@field package inputs any
---@field package outputs any
---@field package constants any[]
---@field package load fun(registers: table, constants: any[]): boolean Fills those three, unless a value does not suit.
---@field package finish fun(registers: table, constants: any[]): boolean
local Plan = {}
Plan.__index = Plan

--- The outputs are made first, so that no finalizer can use the lists between their filling and the call.
---@package
---@param out perigee.Code
---@param ports perigee.Ports
---@param made perigee.Recording
function Plan:write_load(out, ports, made)
  local values = out:literal(self.values)
  for _, register in ipairs(ports.outputs) do out:add("r[%d] = %s()", register, out:literal(handle.new)) end
  for i, register in ipairs(ports.operands) do
    out:require('type(r[%d]) == "number"', register) -- An integer from an array is boxed if no double holds it.
    out:add("%s[%d].number = r[%d]", values, i - 1, register)
  end
  for _, draws in ipairs(made.draws) do
    local source, first = out:literal(draws.source), draws.first
    out:add("%s[%d].bits = %s.seed", values, first, source)
    out:add("%s[%d].bits = %s.number - %d", values, first + 1, source, generators.RECORDED_BIAS)
  end
  -- A plain launch says what is wrong with an argument.
  for _, each in ipairs(made.arguments) do
    local value = each.place and ("r[%d]"):format(ports.operands[each.place + 1]) or out:literal(each.object)
    local write, frame = out:literal(each.write), out:literal(self)
    out:require("%s(%s, %s, %d, %s)", out:literal(pcall), write, frame, 8 * each.first, value)
  end
  for list, registers in pairs({ [self.inputs] = ports.inputs, [self.outputs] = ports.outputs }) do
    for i, register in ipairs(registers) do out:add("%s[%d] = r[%d]", out:literal(list), i - 1, register) end
  end
end

---@param box any A finished recording.
---@param arena any The trace's perix_arena.
---@param ports perigee.Ports
---@param made perigee.Recording
---@return perigee.Plan
function plan.new(box, arena, ports, made)
  local values, load = ffi.new("perix_graph_value[?]", made.values), code.new()
  local finish = code.new(load)
  local self = setmetatable({
    box = box, arena = arena, values = values, bytes = ffi.cast("uint8_t *", values), constants = load.constants,
    inputs = ffi.new("const peri_array *[?]", #ports.inputs), outputs = ffi.new("peri_array *[?]", #ports.outputs),
  }, Plan)
  self:write_load(load, ports, made)
  for _, draws in ipairs(made.draws) do
    local source, taken = finish:literal(draws.source), ffi.cast("int64_t", draws.draw.number - draws.start)
    finish:add("%s.number = %s.number + %s", source, source, tostring(taken))
  end
  for _, register in ipairs(ports.spent) do finish:add("%s(r[%d])", finish:literal(C.peri_array_release), register) end
  self.load, self.finish = load:compile(), finish:compile()
  return self
end

---@package
---@param registers table
---@return integer status
function Plan:attempt(registers)
  if not self.load(registers, self.constants) then return C.PERI_UNAVAILABLE end
  return (C.perix_graph_run(self.box, self.arena, self.inputs, self.values, self.outputs))
end

--- False if it does not suit these arrays and numbers.
---@param registers table
---@return boolean
function Plan:replay(registers)
  local outcome = self:attempt(registers)
  if outcome == C.PERI_UNAVAILABLE then return false end
  if outcome ~= 0 then status.recover("graph", outcome, self.attempt, self, registers) end
  return self.finish(registers, self.constants)
end

--- Work that has been queued still runs.
function Plan:free() C.perix_graph_release(self.box) end

return plan
