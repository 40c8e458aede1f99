-- Traces one call of a function, without running any of its work or changing anything that it can reach.

local ffi = require("ffi")
local C = require("perigee.clib")
local api = require("perigee.graph.api")
local arity = require("perigee.arity")
local code = require("perigee.code")
local compositions = require("perigee.graph.compositions")
local device = require("perigee.device")
local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local heap = require("perigee.graph.heap")
local history = require("perigee.graph.history")
local interpreter = require("perigee.graph.interpreter")
local lazy = require("perigee.lazy")
local library = require("perigee.graph.library")
local operators = require("perigee.graph.operators")
local recording = require("perigee.recording")
local stores = require("perigee.graph.stores")
local tape = require("perigee.graph.tape")
local trace = require("perigee.graph.trace")

local tracer = {}

jit.off(true, true)

--- The values in a trace are Lua's own, except that an array is a stand-in or a result of the dry recording, and that a
--- number may be traced.
---@class perigee.Tracer
---@field box any The dry recording.
---@field history perigee.History
---@field guards perigee.Code
---@field calls perigee.Call[] The tape.
---@field registers integer How many there are.
---@field arrays table<any, integer> The register of each array.
---@field inputs table<any, perigee.Array> The real array for each stand-in.
---@field stand_ins table<perigee.Array, perigee.Array>
---@field made perigee.Array[] The other arrays, in order.
---@field freed table<perigee.Array, true>
---@field kept table<perigee.Array, true>
---@field has_host_memory boolean? Whether Lua could address some input.
---@field needs_plain_call boolean? See perigee.Trace.
---@field open_loops table<table, true> The tables whose end `next` has yet to reach.
---@field outer table<any, perigee.OuterTable>
---@field outer_list perigee.OuterTable[]
---@field fresh table<any, { metatable: table?, is_list: boolean? }> The tables that it has made.
---@field closures table<any, perigee.Closure> The functions that it has made.
---@field callees table<function, perigee.Closure> Those from outside.
---@field cells table<any, perigee.Cell> The upvalues from outside.
---@field globals table<function, table>
---@field members table<any, table> For foreign.lua.
---@field hidden table<perigee.Array, true> Those that hold traced numbers, which no scope frees.
---@field pcall_depth integer How many calls of pcall it is inside.
---@field has_plain_call boolean?
---@field has_returned boolean? Only the reads of its numbers are still added to the tape.
---@field last_unwind perigee.Stores? What those share.
---@field device string? Inside with_device.
---@field dtype ("float32"|"float64")? Inside gpu.with_dtype.
---@field chunk string?
---@field line integer?
---@field instructions integer
local Tracer = {}
Tracer.__index = Tracer

--- Why a trace has ended early.
---@class perigee.TraceFailure
---@field message string
---@field site string?
---@field is_refusal boolean?
local Failure = {}

local MAX_CALLS = 200000

---@return string?
function Tracer:site() return self.line and ("%s:%d"):format(self.chunk, self.line) end

--- Ends the trace with an error for the user.
---@param format string
---@param ... any
function Tracer:refuse(format, ...)
  error(setmetatable({ message = format:format(...), site = self:site(), is_refusal = true }, Failure))
end

--- Ends the trace, and leaves this call to the function itself.
---@param format string Completes "because".
---@param ... any
---@return any
function Tracer:abandon(format, ...)
  error(setmetatable({ message = format:format(...), site = self:site() }, Failure))
end

---@return integer
function Tracer:new_register()
  self.registers = self.registers + 1
  return self.registers
end

--- Has the guards compute an expression into a new register.
---@param expression string
---@return integer
function Tracer:read(expression)
  local register = self:new_register()
  self.guards:add("r[%d] = %s", register, expression)
  self.instructions = self.instructions + code.COST_OF_LINE
  return register
end

---@param array perigee.Array
---@return integer register
function Tracer:add_array(array)
  self.arrays[array], self.made[#self.made + 1] = self:new_register(), array
  return self.arrays[array]
end

---@param array perigee.Array A real one.
---@param register integer?
---@return perigee.Array
function Tracer:stand_in(array, register)
  local stand_in = handle.Array()
  local out, given = ffi.new("peri_array *[1]", { stand_in }), ffi.new("const peri_array *[1]", { array })
  recording.check(C.perix_graph_add_inputs(self.box, out, given, 1))
  self.arrays[stand_in] = register
  return stand_in
end

---@param name string
---@param fn function
---@return function
local function on_device(name, fn)
  return function(...) return device.with(name, fn, ...) end
end

---@param name "float32"|"float64"
---@param fn function
---@return function
local function in_dtype(name, fn)
  return function(...) return dtype.with_default(name, fn, ...) end
end

--- For a step whose error would come only at a replay, where the function could not catch it.
function Tracer:check_unprotected()
  if self.pcall_depth > 0 then self:abandon("a step that may fail is inside pcall") end
end

---@param fn function
---@param arguments table
---@param results table<integer, integer>
---@param is_plain boolean
---@return perigee.Call
function Tracer:append(fn, arguments, results, is_plain)
  if #self.calls == MAX_CALLS then self:abandon("it makes over %d calls", MAX_CALLS) end
  if is_plain then self:check_unprotected() end
  local unwind = is_plain and (self.last_unwind or stores.so_far(self)) or nil
  if self.dtype then fn = in_dtype(self.dtype, fn) end
  ---@type perigee.Call
  local call = {
    fn = self.device and on_device(self.device, fn) or fn, arguments = arguments, results = results, site = self:site(),
    uses = tape.list_uses(arguments, not self.has_returned and unwind or nil), last_uses = {}, is_plain = is_plain,
    unwind = unwind, writes = false, allocates = false, is_simple = false,
  }
  self.calls[#self.calls + 1], self.has_plain_call = call, self.has_plain_call or is_plain
  if self.has_returned then self.last_unwind = unwind end
  return call
end

--- Really calls a function, in the middle of the trace.
---@param fn function
---@param ... any
---@return any ...
function Tracer:outside(fn, ...)
  C.perix_graph_pause(self.box, true)
  return errors.finally(function() C.perix_graph_pause(self.box, false) end, pcall(fn, ...))
end

---@param fn any
---@return string
local function name_of(fn)
  for module_name, module in pairs(package.loaded) do
    for name, value in next, type(module) == "table" and module or {} do
      if rawequal(value, fn) and type(name) == "string" then
        return module_name == "_G" and name or module_name .. "." .. name
      end
    end
  end
  return "a C function"
end

--- Calls a function of Perigee's that has no rule in api.lua.
---@private
---@param fn function
---@param ... any
---@return any ...
function Tracer:call_own(fn, ...)
  if not dispatch.transparent[fn] then
    if dispatch.current then return dispatch.current(fn, ...) end
  elseif lazy.resolvers[fn] or arity.guarded[fn] then
    local target = arity.guarded[fn] or self:outside(lazy.resolvers[fn])
    arity.check("a function", 0, select(math.min(arity.of(target), select("#", ...)) + 1, ...))
    if compositions.is_interpreted(debug.getinfo(target, "S").source) then return self:call(target, ...) end
  end
  return api.call(self, fn, ...)
end

---@param fn any
---@param ... any
---@return any ...
function Tracer:call(fn, ...)
  local rule, closure = api.rules[fn], self.closures[fn] or self.callees[fn]
  if rule and dispatch.current and not dispatch.transparent[fn] then return dispatch.current(fn, ...) end
  rule = rule or library[fn]
  if rule then return rule(self, ...) end
  if closure and closure.native then return closure.native() end
  if closure then return interpreter.call(self, closure, ...) end
  if operators.is_table(fn) then
    return self:call(assert(operators.metamethod(self, fn, "__call"), "a table is called"), fn, ...)
  end
  assert(type(fn) == "function" or type(fn) == "cdata" or type(fn) == "userdata", "what is called is no function")
  local info = type(fn) == "function" and debug.getinfo(fn, "S")
  if not info or info.linedefined < 0 then
    if info and library[tostring(fn)] then return library[tostring(fn)](self, ...) end
    local remedy = fn == math.random and "use gpu.rand, or pass the number in" or "call it before or after the graph"
    self:refuse("%s cannot be traced, as a replay would not repeat what it does; %s", name_of(fn), remedy)
  end
  ---@cast info debuginfo
  if errors.is_own(info.source) then
    local internal = compositions.rule_for(fn)
    if internal then return internal(self, ...) end
    if not compositions.is_interpreted(info.source) then return self:call_own(fn, ...) end
  end
  self.callees[fn] = interpreter.closure_of(self, fn)
  return interpreter.call(self, self.callees[fn], ...)
end

---@param self perigee.Tracer
---@param fn any
---@param arguments table With a count, `n`, which is also the first register.
---@return perigee.Trace
local function run(self, fn, arguments)
  local given, guards = {}, self.guards
  guards:require("r.n == %d", arguments.n)
  guards:require("%s('graph') == %d", guards:literal(device.current), device.current("graph"))
  guards:require("%s.default.id == %d", guards:literal(dtype), dtype.default.id)
  for i = 1, arguments.n do
    given[i] = heap.import(self, arguments[i], ("r[%d]"):format(i), history.child(self.history.root, i))
  end
  local callee = heap.import_constant(self, fn)
  return trace.new(self, stores.generate(self, self:call(callee, unpack(given, 1, arguments.n))))
end

--- Gives a trace, or the reason why this call has to be a plain one. What cannot be traced is an error.
---@param known perigee.History
---@param fn any
---@param arguments table With a count, `n`.
---@return perigee.Trace? trace
---@return string? reason
---@return integer? wasted The instructions that it took to find that reason.
function tracer.trace(known, fn, arguments)
  local self = setmetatable({
    box = recording.new_box(), history = known, guards = code.new(), registers = arguments.n, instructions = 0,
    calls = {}, arrays = {}, inputs = {}, stand_ins = {}, made = {}, freed = {}, kept = {}, outer = {}, outer_list = {},
    fresh = {}, closures = {}, callees = {}, cells = {}, globals = {}, members = {}, open_loops = {}, hidden = {},
    pcall_depth = 0,
  }, Tracer)
  local ok, outcome = recording.run(self.box, true, run, self, fn, arguments)
  for array in pairs(self.arrays) do C.peri_array_release(array) end
  if ok then return outcome end
  if outcome == "interrupted" then error(outcome, 0) end
  ---@type perigee.TraceFailure
  local failure = getmetatable(outcome) == Failure and outcome
    or { message = "it raises an error: " .. tostring(outcome):gsub("^.-:%d+: ", ""), site = self:site() }
  if not failure.is_refusal then
    return nil, failure.message .. (failure.site and ", at " .. failure.site or ""), self.instructions
  end
  if not failure.site then errors.raise("graph: %s", failure.message) end
  error(("%s: graph: %s"):format(failure.site, failure.message), 0)
end

--- Makes the tracer follow calls of a function of Perigee's into others.
---@param fn function
---@param rule perigee.Rule
function tracer.define(fn, rule) api.rules[fn] = rule end

return tracer
