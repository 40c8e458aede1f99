-- The control flow of a function's bytecode: its basic blocks in reverse postorder, and the slots that are live where
-- each begins.

local reader = require("perigee.bytecode.reader")

local flow = {}

jit.off(true, true)

--- A test and the jump after it count as one instruction, and so do an iterator's call and the loop's jump.
---@class perigee.FlowBlock
---@field first integer
---@field last integer
---@field edges perigee.FlowEdge[] Of two, the first is the jump.
---@field live table<integer, true>
---@field is_header boolean? Some edge leads back to it.

---@class perigee.FlowEdge
---@field target integer
---@field sets integer[] The slots that are set only on this edge.

---@class perigee.Flow
---@field order perigee.FlowBlock[]
---@field at table<integer, perigee.FlowBlock>
---@field captured table<integer, true> The slots that closures capture, which count as live everywhere.
---@field in_loop table<integer, true> By instruction.

---@param first integer
---@param last integer
---@return integer[]
local function span(first, last)
  local slots = {}
  for slot = first, last do slots[#slots + 1] = slot end
  return slots
end

--- For each instruction, the operands that name a slot which it reads. Those after ">" name one that it sets.
---@type table<string, string>
local OPERANDS = {}
for operands, names in pairs({
  ad = "ISLT ISGE ISLE ISGT ISEQV ISNEV",
  a = "ISEQS ISNES ISEQN ISNEN ISEQP ISNEP GSET RET1",
  d = "IST ISF ISTC ISFC USETV",
  ["d>a"] = "MOV NOT UNM LEN",
  ["b>a"] = "ADDVN SUBVN MULVN DIVVN MODVN ADDNV SUBNV MULNV DIVNV MODNV TGETS TGETB",
  ["bc>a"] = "ADDVV SUBVV MULVV DIVVV MODVV POW TGETV CAT",
  [">a"] = "KSTR KCDATA KSHORT KNUM KPRI UGET FNEW TNEW TDUP GGET",
  abc = "TSETV",
  ab = "TSETS TSETB",
}) do
  for name in names:gmatch("%S+") do OPERANDS[name] = operands end
end

---@param i perigee.Instruction
---@param count integer
---@return integer[]
local function called(i, count)
  local first = i.a + reader.frame_slots
  return { i.a, unpack(span(first, first + count - 1)) }
end

--- A variable number of values comes from the instruction just before, and so is never live across blocks.
---@param i perigee.Instruction
---@param top integer The last slot.
---@return integer[] reads
---@return integer[] sets
local function slots_of(i, top)
  local name, reads, sets = i.name, {}, {}
  if name == "CALL" or name == "CALLM" then return called(i, name == "CALL" and i.c - 1 or i.c), span(i.a, top) end
  if name == "CALLT" or name == "CALLMT" then return called(i, name == "CALLT" and i.d - 1 or i.d), sets end
  if name == "RET" or name == "RETM" then return span(i.a, i.a + i.d - (name == "RET" and 2 or 1)), sets end
  if name == "VARG" then return reads, span(i.a, i.b == 0 and top or i.a + i.b - 2) end
  if name == "KNIL" then return reads, span(i.a, i.d) end
  if name == "TSETM" then return { i.a - 1 }, sets end
  if name == "FORI" or name == "FORL" then return span(i.a, i.a + 2), sets end
  if name == "ITERC" or name == "ITERN" then return span(i.a - 3, i.a - 1), span(i.a, top) end
  local list = reads
  for letter in (OPERANDS[name] or ""):gmatch(".") do
    if letter == ">" then list = sets else list[#list + 1] = i[letter] end
  end
  return reads, sets
end

--- The instruction that ends the function at this place, if one does. It may come after one that closes the upvalues.
---@param code perigee.Instruction[]
---@param pc integer
---@return perigee.Instruction?
function flow.exit_at(code, pc)
  local i = code[code[pc].name == "UCLO" and code[pc].target or pc]
  return (i.name:find("^RET") or i.name:find("^CALLM?T")) and i or nil
end

--- Nil for an instruction that only goes on to the next.
---@param code perigee.Instruction[]
---@param pc integer
---@return perigee.FlowEdge[]?
local function edges_of(code, pc)
  local i, following = code[pc], code[pc + 1]
  local name = i.name
  local function edge(target, ...) return { target = target, sets = { ... } } end
  if flow.exit_at(code, pc) then return {} end
  if name == "JMP" or name == "ISNEXT" or name == "UCLO" then return { edge(i.target) } end
  if name == "FORI" then return { edge(i.target), edge(pc + 1, i.a + 3) } end
  if name == "FORL" then return { edge(i.target, i.a + 3), edge(pc + 1) } end
  if name == "ITERC" or name == "ITERN" then return { edge(following.target), edge(pc + 2) } end
  if not (name:find("^IS") and OPERANDS[name]) then return nil end
  return { edge(following.name == "JMP" and following.target or pc + 1, name:find("C$") and i.a or nil), edge(pc + 2) }
end

---@param code perigee.Instruction[]
---@return table<integer, perigee.FlowBlock>
---@return table<integer, true> in_loop
local function find_blocks(code)
  local starts, edges, in_loop, blocks = { true }, {}, {}, {}
  for pc = 1, #code do
    edges[pc] = edges_of(code, pc)
    for _, edge in ipairs(edges[pc] or {}) do
      starts[edge.target] = true
      for inside = edge.target, pc do in_loop[inside] = true end
    end
  end
  for first in pairs(starts) do
    local last = first
    while not (edges[last] or starts[last + 1]) do last = last + 1 end
    blocks[first] = { first = first, last = last, edges = edges[last] or { { target = last + 1, sets = {} } } }
  end
  return blocks, in_loop
end

--- The usual backward analysis, repeated until nothing changes.
---@param self perigee.Flow
---@param prototype perigee.Prototype
local function find_live_slots(self, prototype)
  for _, block in ipairs(self.order) do block.live = {} end
  repeat
    local changed = false
    for n = #self.order, 1, -1 do
      local block, live = self.order[n], {}
      for _, edge in ipairs(block.edges) do
        for slot in pairs(self.at[edge.target].live) do live[slot] = live[slot] or slot ~= edge.sets[1] or nil end
      end
      for pc = block.last, block.first, -1 do
        local reads, sets = slots_of(flow.exit_at(prototype.code, pc) or prototype.code[pc], prototype.slots)
        for _, slot in ipairs(sets) do live[slot] = nil end
        for _, slot in ipairs(reads) do live[slot] = true end
      end
      for slot in pairs(live) do changed = changed or not block.live[slot] end
      block.live = live
    end
  until not changed
end

---@param prototype perigee.Prototype
---@return perigee.Flow
local function analyse(prototype)
  local blocks, in_loop = find_blocks(prototype.code)
  local self, postorder, is_open = { order = {}, at = blocks, captured = {}, in_loop = in_loop }, {}, {}
  local function visit(block)
    is_open[block] = true
    for _, edge in ipairs(block.edges) do
      local target = blocks[edge.target]
      if is_open[target] then target.is_header = true elseif is_open[target] == nil then visit(target) end
    end
    is_open[block], postorder[#postorder + 1] = false, block
  end
  visit(blocks[1])
  for n = #postorder, 1, -1 do self.order[#self.order + 1] = postorder[n] end
  for _, i in ipairs(prototype.code) do
    for _, upvalue in ipairs(i.name == "FNEW" and prototype.objects[i.d].upvalues or {}) do
      if upvalue.is_slot then self.captured[upvalue.index] = true end
    end
  end
  find_live_slots(self, prototype)
  return self
end

---@type table<perigee.Prototype, perigee.Flow>
local known = setmetatable({}, { __mode = "k" })

---@param prototype perigee.Prototype
---@return perigee.Flow
function flow.of(prototype)
  known[prototype] = known[prototype] or analyse(prototype)
  return known[prototype]
end

return flow
