-- Calls Perigee's own functions for a trace. Each runs on stand-ins, under a dry recording, which checks its arguments
-- and gives its results' shapes. The call then goes on the tape.

local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local foreign = require("perigee.graph.foreign")
local handle = require("perigee.array.handle")
local heap = require("perigee.graph.heap")
local index = require("perigee.array.index")
local new_table = require("table.new")
local numbers = require("perigee.graph.numbers")
local recording = require("perigee.recording")
local tape = require("perigee.graph.tape")
local textures = require("perigee.texture")

local primitives = {}

jit.off(true, true)

--- What an argument may hold besides arrays and constants. A traced number anywhere else is pinned.
--- - "operand": a traced number, which a replay patches in.
--- - "value": traced numbers and FFI objects, on which no result's shape depends. The call is then a plain one.
--- - "argument": a kernel's. A replay patches in traced numbers, and FFI objects that are copied and hold no pointer.
---@alias perigee.ArgumentKind "operand"|"value"|"argument"

---@class perigee.Primitive
---@field fn function
---@field name string
---@field kinds table<integer|"rest", perigee.ArgumentKind|false>? By position, and for those that are not listed.
---@field is_plain boolean?
---@field is_simple boolean? As in perigee.Call.
---@field model (fun(tracer: perigee.Tracer, ...: any): ...)? Gives the results in the trace, in place of `fn`.

---@class perigee.Invocation
---@field tracer perigee.Tracer
---@field name string
---@field is_plain boolean?
---@field has_number boolean? It is given a traced number.
---@field objects any[]? The FFI objects that it is given.

--- Far more than any argument has, and few enough for the stack.
local MAX_DEPTH = 100

---@param self perigee.Invocation
---@param value any
---@param kind perigee.ArgumentKind|false|nil
---@param depth integer
---@return any now What the dry run is given.
---@return any later What the tape has.
local function export(self, value, kind, depth)
  local tracer = self.tracer
  assert(not tracer.freed[value], "an array has been freed")
  if handle.is(value) then return value, tape.use(tracer.arrays[value]) end
  if numbers.is(value) and kind and not (value.is_other and depth > 0) then
    self.is_plain = self.is_plain or kind == "value" or value.is_other
    self.has_number = true
    if self.name == "array" or self.name == "full" then numbers.assume_unboxed(tracer, value, self.name) end
    if tracer.has_plain_call then tracer:check_unprotected() end
    -- No result's shape or dtype depends on the value.
    local sample = value.value or not value.is_other and 1 or value.element.dtype == "bool" or 1i
    return sample, tape.use(numbers.to_host(tracer, value), kind ~= "value")
  end
  value = numbers.pin(tracer, value, ("an argument of %s"):format(self.name))
  if type(value) == "cdata" and not heap.is_scalar(value) and not ctypes.is_ctype(value) then
    if not kind or kind == "operand" then
      tracer:refuse("%s cannot be traced with an FFI object; call it outside", self.name)
    end
    local register = foreign.source(tracer, value).register
    -- Earlier work may write an object that is in an array's memory.
    self.is_plain = self.is_plain or register ~= nil or tracer.has_host_memory
    self.objects = self.objects or {}
    table.insert(self.objects, value)
    return value, register and tape.use(register) or value
  end
  assert(not tracer.closures[value] and depth < MAX_DEPTH, "an argument cannot be copied")
  if type(value) ~= "table" then return value, value end
  if textures.is(value) then
    heap.get(tracer, value, "_format") -- Its guard fails once the texture has been freed.
    return value, heap.pin(tracer, value)
  elseif errors.is_object(value) then
    self.is_plain = self.is_plain or depth > 0 and rawget(value, "device") ~= nil -- It is a launch's stream.
    return value, heap.pin(tracer, value)
  end
  if heap.metatable(tracer, value) then tracer:abandon("%s is given a table that has a metatable", self.name) end
  local now, later = {}, {}
  local key, entry = heap.next(tracer, value, nil)
  while type(key) ~= "nil" do
    assert(type(key) == "string" or type(key) == "number", "an argument has an object for a key")
    now[key], later[key] = export(self, entry, kind ~= "operand" and kind, depth + 1)
    key, entry = heap.next(tracer, value, key)
  end
  heap.check_list(tracer, now)
  return now, tape.template(later)
end

--- A copy of an argument as a call would be given it now, with its numbers pinned.
---@param tracer perigee.Tracer
---@param name string
---@param value any
---@return any
function primitives.export(tracer, name, value) return (export({ tracer = tracer, name = name }, value, false, 0)) end

local NONE = {}

--- Puts a call that has run on stand-ins on the tape, and gives its results. What the recording has refused is raised
--- at the user's line.
---@param self perigee.Invocation
---@param primitive perigee.Primitive
---@param arguments table For the tape.
---@param ok boolean
---@param ... any
---@return any ...
local function conclude(self, primitive, arguments, ok, ...)
  local tracer, registers = self.tracer, {}
  if not ok and C.perix_graph_refused(tracer.box) then
    tracer:refuse("%s: %s", primitive.name, (tostring((...)):gsub("^.-:%d+: ", ""):gsub("^[%w_]+: ", "")))
  end
  if not ok then error((...), 0) end
  for i = 1, select("#", ...) do
    local result = select(i, ...)
    if handle.is(result) and not tracer.arrays[result] then registers[i] = tracer:add_array(result) end
    assert(type(result) ~= "table" or tracer.outer[result], "a function of Perigee's has given a table")
  end
  local is_plain = C.perix_graph_reached_outside(tracer.box) or self.is_plain == true
  is_plain = is_plain or recording.current.is_plain or recording.current.has_bit_field and self.has_number or false
  recording.current.is_plain, recording.current.has_bit_field = nil, nil
  for _, object in ipairs(self.objects or NONE) do is_plain = is_plain or not recording.current.copied[object] end
  local call = tracer:append(primitive.fn, arguments, registers, is_plain)
  -- A call that gives no new array is made for its effect.
  call.writes, call.allocates = next(registers) == nil, C.perix_graph_reserved(tracer.box)
  call.is_simple = primitive.is_simple
  return ...
end

---@param tracer perigee.Tracer
---@param primitive perigee.Primitive
---@param ... any
---@return any ...
function primitives.call(tracer, primitive, ...)
  ---@type perigee.Invocation
  local self = { tracer = tracer, name = primitive.name, is_plain = primitive.is_plain }
  local now, kinds, count = { ... }, primitive.kinds or NONE, select("#", ...)
  local later = new_table(count, 1)
  later.n = count
  for i = 1, count do
    local kind = kinds[i]
    if kind == nil then kind = kinds.rest end
    now[i], later[i] = export(self, now[i], kind, 0)
  end
  if self.objects then recording.current.copied = {} end
  if not primitive.model then return conclude(self, primitive, later, pcall(primitive.fn, unpack(now, 1, count))) end
  return conclude(self, primitive, later, true, primitive.model(tracer, unpack(now, 1, count)))
end

--- A key whose traced positions leave the result's shape as it is in the trace.
---@param tracer perigee.Tracer
---@param key any
local function guard_extents(tracer, key)
  if type(key) ~= "table" or numbers.is(key) then return end
  for d = 1, heap.length(tracer, key) do
    local range = heap.get(tracer, key, d)
    if type(range) == "table" and not numbers.is(range) then
      local first, last = heap.get(tracer, range, 1), heap.get(tracer, range, 2)
      numbers.pin(tracer, heap.get(tracer, range, 3), "a step")
      if last and (numbers.is(first) or numbers.is(last)) then
        numbers.pin(tracer, numbers.apply(tracer, numbers.OPERATORS["-"], last, first), "the length of a range")
        numbers.compare(tracer, "<", first, 0)
        numbers.compare(tracer, "<", last, 0)
      end
    end
  end
end

local GET = { fn = index.get_array, name = "index", kinds = { [2] = "value" } }
local SET = { fn = index.set, name = "assignment", kinds = { rest = "value" } }

--- What index.get_array gives.
---@param tracer perigee.Tracer
---@param array perigee.Array
---@param key any
---@return perigee.Array result
---@return true? is_element
function primitives.select(tracer, array, key)
  guard_extents(tracer, key)
  return primitives.call(tracer, GET, array, key)
end

---@param tracer perigee.Tracer
---@param array perigee.Array
---@param key any
---@return any
function primitives.index(tracer, array, key)
  if type(key) == "string" then
    local value = array[key]
    assert(type(value) == "function" or not tracer.freed[array], "an array has been freed")
    return type(value) == "table" and heap.adopt(tracer, value) or value
  end
  local result, is_element = primitives.select(tracer, array, key)
  return is_element and numbers.of_element(tracer, result) or result
end

---@param tracer perigee.Tracer
---@param array perigee.Array
---@param key any
---@param value any
function primitives.assign(tracer, array, key, value)
  assert(type(key) ~= "string", "an array is given a field")
  guard_extents(tracer, key)
  local stays = numbers.is_on_device(value) and handle.dtype(array).kind == "float" and not handle.is(key)
  if stays then value = numbers.to_device(tracer, value) end
  primitives.call(tracer, SET, array, key, value)
end

return primitives
