-- A finished trace. Its tape is cut into segments, which are recorded and replayed, and the plain calls between them.

local ffi = require("ffi")
local C = require("perigee.clib")
local epilogues = require("perigee.graph.epilogues")
local segment = require("perigee.graph.segment")

local trace = {}

---@class perigee.Trace
---@field guard fun(registers: table, constants: any[]): boolean Fills the registers, and says whether it applies.
---@field constants any[]
---@field needs_plain_call boolean? It has collectives, whose check of the order of `pairs` needs the function's own
--- stack. So it is not replayed until the function has once returned.
---@field private store fun(registers: table, constants: any[]): boolean
---@field private arena any The perix_arena, which all its segments share.
---@field private segments perigee.Segment[]
---@field private first_result integer
---@field private last_result integer
local Trace = {}
Trace.__index = Trace

--- Finds the last call that needs each array of the tape's own. One that outlives the trace has none.
---@param calls perigee.Call[]
---@param arrays table<integer, perigee.Array>
---@param live table<integer, true>
---@return table<integer, number>
local function find_last_uses(calls, arrays, live)
  local last = {}
  for i, call in ipairs(calls) do
    for _, use in ipairs(call.uses) do last[use.register] = last[use.register] and i end
    for _, register in pairs(call.results) do last[register] = arrays[register] and i or nil end
  end
  for register, i in pairs(last) do
    if live[register] then last[register] = math.huge else table.insert(calls[i].last_uses, register) end
  end
  return last
end

---@param tracer perigee.Tracer
---@param stores perigee.Stores
---@return perigee.Trace
function trace.new(tracer, stores)
  local arrays, segments, first = {}, {}, 1
  for array, register in pairs(tracer.arrays) do arrays[register] = array end
  local calls = epilogues.join(tracer.calls, arrays, stores.live)
  local last_uses = find_last_uses(calls, arrays, stores.live)
  local arena = ffi.gc(ffi.new("perix_arena"), C.perix_arena_release)
  for i, call in ipairs(calls) do
    if i == #calls or call.is_plain ~= calls[i + 1].is_plain then
      segments[#segments + 1], first = segment.new(calls, first, i, last_uses, arena), i + 1
    end
  end
  return setmetatable({
    guard = tracer.guards:compile(),
    constants = tracer.guards.constants,
    needs_plain_call = tracer.needs_plain_call,
    store = stores.code:compile(),
    arena = arena,
    segments = segments,
    first_result = stores.first_result,
    last_result = stores.last_result,
  }, Trace)
end

--- Does what the function would, once the guard has passed. If the first segment cannot be replayed, as when a number
--- would be refused, nothing has happened yet, and the function itself is called.
---@param registers table
---@param fn any
---@return any ...
function Trace:replay(registers, fn)
  local segments = self.segments
  if segments[1] and not segments[1]:run(registers) then return fn(unpack(registers, 1, registers.n)) end
  for i = 2, #segments do
    if not segments[i]:run(registers) then segments[i]:play(registers) end
  end
  self.store(registers, self.constants)
  local first, last = self.first_result, self.last_result
  if first == last then return registers[first] end -- The JIT cannot compile `unpack`.
  if first < last then return unpack(registers, first, last) end
end

function Trace:free()
  for _, each in ipairs(self.segments) do each:free() end
  C.perix_arena_release(self.arena)
end

return trace
