-- gpu.graph: a function that is traced, optimised as a whole, and replayed for as long as its guards hold.

local arity = require("perigee.arity")
local clear_table = require("table.clear")
local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")
local heap = require("perigee.graph.heap")
local history = require("perigee.graph.history")
local new_table = require("table.new")
local reader = require("perigee.bytecode.reader")
local recording = require("perigee.recording")
local tracer = require("perigee.graph.tracer")

local graph = {}

local MAX_TRACES = 8
--- Each trace adds one to a graph's debt, and each replay takes some off. Past the limit it runs plainly for a while,
--- and each time for twice as long.
local MAX_DEBT, REPAID, FIRST_PAUSE = 12, 1 / 8, 64
--- A trace that fails adds one more for each so many instructions.
local COSTLY_FAILURE = 1e6

--- Calling it does what calling its function would.
---@class perigee.Graph
---@field package _fn any
---@field package _bound table The first arguments, with a count.
---@field package _site string? The line that made it.
---@field package _traces perigee.Trace[] The last one used comes first.
---@field package _spare table|false Empty registers that no call is using.
---@field package _history perigee.History
---@field package _debt number
---@field package _pause integer
---@field package _plain_calls integer How many are left of a pause.
---@field package _reason string? For that pause.
local Graph = {}
Graph.__index = Graph

--- What a graph has until its first call.
local NO_ARGUMENTS, NO_TRACES = { n = 0 }, {}

--- The registers for a call: its arguments, with their count.
---@param bound table
---@param r table An empty table to put them in.
---@param ... any
---@return table
local function gather(bound, r, ...)
  local count = select("#", ...)
  if bound.n == 0 and count <= 12 then
    r.n, r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], r[9], r[10], r[11], r[12] = count, ...
    return r
  end
  local given = { ... }
  r.n = bound.n + count
  for i = 1, bound.n do r[i] = bound[i] end
  for i = 1, count do r[bound.n + i] = given[i] end
  return r
end

--- Keeps a replay's registers for the next one, and passes its results on. New ones would cost a model with hundreds of
--- arrays about as much in page faults as all else in the call.
---@param self perigee.Graph
---@param registers table
---@param ... any
---@return any ...
local function recycle(self, registers, ...)
  clear_table(registers)
  self._spare = registers
  return ...
end

---@param self perigee.Graph
---@param kept integer
local function drop_traces(self, kept)
  while #self._traces > kept do table.remove(self._traces):free() end
end

--- A trace for these arguments, whose guards have filled the registers; or the reason why there is none.
---@param self perigee.Graph
---@param registers table
---@return perigee.Trace?
---@return string?
local function find_trace(self, registers)
  if not self._fn then errors.raise("graph: the graph has been freed") end
  if self._traces == NO_TRACES then
    self._traces, self._history, self._debt, self._pause, self._plain_calls = {}, history.new(), 0, FIRST_PAUSE, 0
  end
  local traces = self._traces
  for i = 2, #traces do
    if traces[i].guard(registers, traces[i].constants) then
      table.insert(traces, 1, table.remove(traces, i))
      return traces[1]
    end
  end
  if not reader.is_understood then return nil, "this LuaJIT's bytecode is not understood" end
  if self._plain_calls > 0 then
    self._plain_calls = self._plain_calls - 1
    return nil, self._reason
  end
  local trace, reason, wasted = tracer.trace(self._history, self._fn, registers)
  self._debt = self._debt + 1 + (wasted or 0) / COSTLY_FAILURE
  if self._debt > MAX_DEBT then
    self._reason = reason or "nearly every call has needed a new trace"
    self._debt, self._plain_calls, self._pause = MAX_DEBT - 2, self._pause, 2 * self._pause
  end
  if not trace then return nil, reason end
  drop_traces(self, self._history.grew and 0 or MAX_TRACES - 1)
  self._history.grew = false
  table.insert(traces, 1, trace)
  if trace.guard(registers, trace.constants) then return trace end
  return nil, "a finalizer has changed what it reads"
end

---@param trace perigee.Trace
---@param ... any
---@return any ...
local function admit(trace, ...)
  trace.needs_plain_call = nil
  return ...
end

---@param ... any
---@return any ...
function Graph:__call(...)
  if dispatch.current and self._fn then
    local given = gather(self._bound, {}, ...)
    recording.note_plain("it is being differentiated", self._site)
    return self._fn(unpack(given, 1, given.n))
  end
  local trace = self._traces[1] --[[@as perigee.Trace?]]
  local registers, reason = gather(self._bound, self._spare or new_table(12, 1), ...), nil
  self._spare = false
  if not (trace and trace.guard(registers, trace.constants)) then trace, reason = find_trace(self, registers) end
  if trace and trace.needs_plain_call then
    recording.note_plain("the ranks check a trace's collectives in its first call", self._site)
    return admit(trace, self._fn(unpack(registers, 1, registers.n)))
  elseif trace then
    self._debt = math.max(self._debt - REPAID, 0)
    return recycle(self, registers, trace:replay(registers, self._fn))
  end
  recording.note_plain(reason --[[@as string]], self._site)
  return self._fn(unpack(registers, 1, registers.n))
end

-- A graph inside another is a part of it.
dispatch.transparent[Graph.__call] = true
tracer.define(Graph.__call, function(tracing, inner, ...)
  local fn, bound, first = heap.get(tracing, inner, "_fn"), heap.get(tracing, inner, "_bound"), {}
  first.n = rawget(bound, "n")
  heap.pin(tracing, bound)
  for i = 1, first.n do first[i] = heap.get(tracing, bound, i) end
  local all = gather(first, {}, ...)
  return tracing:call(fn, unpack(all, 1, all.n))
end)

--- Releases the graph's memory now. Work that it has queued still runs.
function Graph:free()
  if getmetatable(self) ~= Graph then errors.raise("free: expected a graph, got %s", errors.describe(self)) end
  drop_traces(self, 0)
  self._fn, self._bound = false, NO_ARGUMENTS
end

---@return string
function Graph.__tostring() return "graph" end

arity.guard_all(Graph)

--- A graph of the function. It is traced at its first call.
---@param fn function
---@param ... any Passed to `fn`, before the arguments of each call.
---@return perigee.Graph
function graph.new(fn, ...)
  errors.check_function("graph", fn)
  local count, _, frame = select("#", ...), errors.user_level()
  return setmetatable({
    _fn = fn, _bound = count > 0 and { n = count, ... } or NO_ARGUMENTS, _traces = NO_TRACES, _spare = false,
    _site = frame and ("%s:%d"):format(frame.short_src, frame.currentline),
  }, Graph)
end

return graph
