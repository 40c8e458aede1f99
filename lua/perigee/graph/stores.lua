-- Generates the code that follows a replay. It builds the tables that the function made and that outlive it, repeats
-- its stores to upvalues and to tables from outside, and leaves its results in registers.

local code = require("perigee.code")
local heap = require("perigee.graph.heap")
local methods = require("perigee.array.metatable")
local numbers = require("perigee.graph.numbers")

local stores = {}

jit.off(true, true)

---@class perigee.Stores
---@field code perigee.Code
---@field live table<integer, true> The registers of the arrays that it needs.
---@field first_result integer?
---@field last_result integer?
---@field package tracer perigee.Tracer?
---@field package is_early boolean? The function has not returned, so the tape must not wait for its numbers.
---@field package built table<any, integer> The register of each table or number that the code makes.
---@field package to_fill table[]

---@param self perigee.Stores
---@param number perigee.TracedNumber
---@return string
local function spell_number(self, number)
  local tracer, out = self.tracer --[[@as perigee.Tracer]], self.code
  if number.register or not self.is_early then return ("r[%d]"):format(numbers.to_host(tracer, number)) end
  local function is_done(other) return other.register or self.built[other] end
  for _, each in ipairs(numbers.in_order(number, is_done)) do
    local operands, element = {}, tracer.arrays[each.element]
    for i, operand in ipairs(each.operands or {}) do
      operands[i] = type(operand) == "number" and out:literal(operand) or ("r[%d]"):format(is_done(operand))
    end
    if element then operands[1], self.live[element] = ("r[%d]"):format(element), true end
    self.built[each], tracer.instructions = tracer:new_register(), tracer.instructions + code.COST_OF_LINE
    local fn = out:literal(element and methods.item or each.op.fn)
    out:add("r[%d] = %s(%s)", self.built[each], fn, table.concat(operands, ", "))
  end
  return ("r[%d]"):format(self.built[number])
end

---@param self perigee.Stores
---@param value any
---@return string
local function spell(self, value)
  local tracer, built = self.tracer --[[@as perigee.Tracer]], self.built
  tracer.instructions = tracer.instructions + code.COST_OF_LINE
  if numbers.is(value) then return spell_number(self, value) end
  if tracer.closures[value] then
    if self.is_early then tracer:abandon("it stores a function that it has made") end
    tracer:refuse("a function that is made inside cannot be returned or stored; define it outside")
  end
  if tracer.fresh[value] and not built[value] then
    heap.check_list(tracer, value)
    built[value], self.to_fill[#self.to_fill + 1] = tracer:new_register(), value
    self.code:add("r[%d] = {}", built[value])
  end
  local register = built[value] or tracer.arrays[value]
  if tracer.arrays[value] then self.live[register] = true end
  local known = tracer.outer[value] or tracer.members[value]
  return register and ("r[%d]"):format(register) or known and known.expression or self.code:literal(value)
end

---@param self perigee.Stores
---@param tracer perigee.Tracer
---@return perigee.Stores
local function repeat_stores(self, tracer)
  local out, built = self.code, self.built
  for _, outer in ipairs(tracer.outer_list) do
    for _, key in ipairs(outer.written) do
      out:add("rawset(%s, %s, %s)", outer.expression, spell(self, key), spell(self, outer.entries[key][1]))
    end
  end
  for _, cell in pairs(tracer.cells) do
    if cell.written then out:add("%s(%s)", out:literal(cell.set), spell(self, cell.home[1])) end
  end
  for _, made in ipairs(self.to_fill) do
    for key, value in next, made do out:add("r[%d][%s] = %s", built[made], spell(self, key), spell(self, value)) end
    local metatable = tracer.fresh[made].metatable
    if metatable then out:add("setmetatable(r[%d], %s)", built[made], spell(self, metatable)) end
  end
  for method, arrays in pairs({ [methods.keep] = tracer.kept, [methods.free] = tracer.freed }) do
    for array in pairs(arrays) do
      tracer.instructions = tracer.instructions + 1
      local outlives = tracer.inputs[array] or self.live[tracer.arrays[array]]
      if outlives and (method == methods.free or not tracer.freed[array]) then
        out:add("%s(%s)", out:literal(method), spell(self, array))
      end
    end
  end
  self.tracer, self.built, self.to_fill = nil, {}, {}
  return self
end

---@param tracer perigee.Tracer
---@param is_early boolean
---@return perigee.Stores
local function begin(tracer, is_early)
  return { tracer = tracer, is_early = is_early, code = code.new(tracer.guards), live = {}, built = {}, to_fill = {} }
end

--- The stores so far, for a replay that ends in an error here.
---@param tracer perigee.Tracer
---@return perigee.Stores
function stores.so_far(tracer) return repeat_stores(begin(tracer, true), tracer) end

---@param tracer perigee.Tracer
---@param expressions string[]
local function require_distinct(tracer, expressions)
  local seen = #expressions > 1 and tracer:read("{}")
  for _, own in ipairs(seen and expressions or {}) do
    tracer.guards:add("if r[%d][%s] then return false end r[%d][%s] = true", seen, own, seen, own)
  end
end

--- Guards that the different inputs among some values are different arrays at a replay too.
---@param tracer perigee.Tracer
---@param values any[]
function stores.require_distinct_inputs(tracer, values)
  local inputs, seen = {}, {}
  for _, value in ipairs(values) do
    if tracer.inputs[value] and not seen[value] then
      inputs[#inputs + 1], seen[value] = ("r[%d]"):format(tracer.arrays[value]), true
    end
  end
  require_distinct(tracer, inputs)
end

--- A replay must not find one table where the trace wrote to one of two, nor one array where it freed one of two.
---@param tracer perigee.Tracer
local function guard_aliases(tracer)
  local guards, constant, varying, is_written = tracer.guards, {}, {}, false
  for _, outer in ipairs(tracer.outer_list) do
    if outer.varies then varying[#varying + 1] = outer.expression else constant[outer.table] = true end
    is_written = is_written or #outer.written > 0
  end
  for _, own in ipairs(is_written and varying or {}) do guards:require("not %s[%s]", guards:literal(constant), own) end
  if is_written then require_distinct(tracer, varying) end
  local inputs, is_freed = {}, false
  for input in pairs(tracer.inputs) do
    inputs[#inputs + 1], is_freed = input, is_freed or tracer.freed[input]
  end
  if is_freed then stores.require_distinct_inputs(tracer, inputs) end
end

--- All the stores, once the function has returned.
---@param tracer perigee.Tracer
---@param ... any Its results.
---@return perigee.Stores
function stores.generate(tracer, ...)
  local self, results, count = begin(tracer, false), { ... }, select("#", ...)
  tracer.has_returned = true
  self.first_result, self.last_result = tracer.registers + 1, tracer.registers + count
  tracer.registers = self.last_result
  for i = 1, count do self.code:add("r[%d] = %s", self.first_result + i - 1, spell(self, results[i])) end
  guard_aliases(tracer)
  repeat_stores(self, tracer)
  -- The last reads have no uses for their unwinding, as each would list them all.
  for register in pairs(tracer.last_unwind and tracer.last_unwind.live or {}) do self.live[register] = true end
  return self
end

return stores
