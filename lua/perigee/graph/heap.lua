-- The tables that a trace reaches. What it reads of those from outside becomes guards. What it writes is kept beside
-- them, so that tracing changes nothing, and becomes the stores that follow each replay.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local handle = require("perigee.array.handle")
local history = require("perigee.graph.history")
local numbers = require("perigee.graph.numbers")

local heap = {}

jit.off(true)

--- A table from outside. Each of `entries` is a list of one value, which may be nil.
---@class perigee.OuterTable
---@field table table
---@field expression string
---@field path perigee.Path
---@field varies boolean Whether a replay may find another table in its place.
---@field entries table<any, any[]> What has been read or written, by the key as the trace has it.
---@field written any[] Keys, in order.
---@field is_written table<any, true>
---@field has_written_number boolean? As a key.
---@field metatable any[]?
---@field length integer?
---@field has_counted_keys boolean?

---@param a any
---@param b ffi.cdata*
---@return boolean
local function is_same_scalar(a, b) return type(a) == "cdata" and ffi.istype(b, a) and a == b end

--- Whether it is cdata that cannot change.
---@param value any
---@return boolean
function heap.is_scalar(value) return type(value) == "cdata" and (args.is_boxed(value) or args.is_complex(value)) end

---@param tracer perigee.Tracer
---@param array perigee.Array
---@param expression string
---@return perigee.Array
local function import_array(tracer, array, expression)
  local guards, stand_in = tracer.guards, tracer.stand_ins[array]
  if stand_in then
    guards:require("rawequal(%s, r[%d])", expression, tracer.arrays[stand_in])
    return stand_in
  end
  handle.check("graph", array)
  local register, wanted = tracer:read(expression), ffi.new("perix_array_type")
  C.perix_array_get_type(wanted, array)
  local test = "%s(%s, r[%d]) and %s(r[%d], %s)"
  guards:require(test, guards:literal(ffi.istype), guards:literal(handle.Array), register,
    guards:literal(C.perix_array_has_type), register, guards:literal(wanted))
  stand_in = tracer:stand_in(array, register)
  tracer.stand_ins[array], tracer.inputs[stand_in] = stand_in, array
  tracer.has_host_memory = tracer.has_host_memory or array.memory ~= "device"
  return stand_in
end

---@param tracer perigee.Tracer
---@param value table
---@param expression string
---@param path perigee.Path
local function import_table(tracer, value, expression, path)
  local guards, known = tracer.guards, tracer.outer[value]
  local varies = history.varies(tracer.history, path, value)
  local own = known and known.expression or varies and ("r[%d]"):format(tracer:read(expression))
    or guards:literal(value)
  if varies and not known then
    guards:require('type(%s) == "table"', own)
  elseif expression ~= own then
    guards:require("rawequal(%s, %s)", expression, own)
  end
  if known then return end
  known = {
    table = value, expression = own, path = path, varies = varies, entries = {}, written = {}, is_written = {},
  }
  tracer.outer[value], tracer.outer_list[#tracer.outer_list + 1] = known, known
end

local AGGREGATES = { struct = true, array = true, reference = true }

---@param value any
---@param ctype ffi.ctype*
---@return boolean
local function has_ctype(value, ctype)
  return type(value) == "cdata" and not ctypes.is_ctype(value) and ffi.typeof(value) == ctype
end

---@param tracer perigee.Tracer
---@param value ffi.cdata*
---@param expression string
---@param path perigee.Path
local function import_aggregate(tracer, value, expression, path)
  local guards, known = tracer.guards, tracer.members[value]
  local register = history.varies(tracer.history, path, value) and not known and tracer:read(expression) or nil
  local own = known and known.expression or register and ("r[%d]"):format(register) or guards:literal(value)
  if register then
    guards:require("%s(%s, %s)", guards:literal(has_ctype), own, guards:literal(ffi.typeof(value)))
  else
    guards:require("rawequal(%s, %s)", expression, own)
  end
  tracer.members[value] = known or { expression = own, path = path, register = register }
end

--- Takes a value from outside into the trace, with the guards that a replay needs of it.
---@param tracer perigee.Tracer
---@param value any
---@param expression string How the guards get it.
---@param path perigee.Path
---@return any
function heap.import(tracer, value, expression, path)
  local guards = tracer.guards
  if handle.is(value) then return import_array(tracer, value, expression) end
  if type(value) == "table" then
    import_table(tracer, value, expression, path)
  elseif type(value) == "cdata" and not ctypes.is_ctype(value) and AGGREGATES[ctypes.describe(value).kind] then
    import_aggregate(tracer, value, expression, path)
  elseif type(value) ~= "number" then
    local test = heap.is_scalar(value) and guards:literal(is_same_scalar) or "rawequal"
    guards:require("%s(%s, %s)", test, expression, guards:literal(value))
  elseif history.varies(tracer.history, path, value) then
    local register = tracer:read(expression)
    guards:require('type(r[%d]) == "number"', register)
    return numbers.known(value, register)
  else
    numbers.guard(tracer, expression, value)
  end
  return value
end

--- The same for an object that every replay has too.
---@param tracer perigee.Tracer
---@param value any
---@return any
function heap.import_constant(tracer, value)
  if type(value) ~= "table" and not handle.is(value) then return value end
  return heap.import(tracer, value, tracer.guards:literal(value), history.child(tracer.history.root, value))
end

--- Marks a table as the trace's own.
---@param tracer perigee.Tracer
---@param made table
---@return table
function heap.adopt(tracer, made)
  tracer.fresh[made] = {}
  return made
end

--- For a use that depends on which object this is. It gives the object outside the trace, or nil if the trace made it.
---@param tracer perigee.Tracer
---@param value any
---@return any
function heap.pin(tracer, value)
  local guards, known, input = tracer.guards, tracer.outer[value], tracer.inputs[value]
  known = known or tracer.members[value] --[[@as any]]
  if known and known.expression ~= guards:literal(value) then
    guards:require("rawequal(%s, %s)", known.expression, guards:literal(value))
  end
  if input then guards:require("rawequal(r[%d], %s)", tracer.arrays[value], guards:literal(input)) end
  if input then return input end
  if not (tracer.fresh[value] or tracer.arrays[value] or tracer.closures[value]) then return value end
end

---@param tracer perigee.Tracer
---@param a any
---@param b any
---@return boolean
function heap.identical(tracer, a, b)
  if rawequal(a, b) then return true end
  local x, y = tracer.outer[a], tracer.outer[b]
  if x and y and (x.varies or y.varies) then
    tracer.guards:require("not rawequal(%s, %s)", x.expression, y.expression)
  end
  if tracer.members[a] and tracer.members[b] then
    tracer.guards:require("not rawequal(%s, %s)", tracer.members[a].expression, tracer.members[b].expression)
  end
  if tracer.inputs[a] and tracer.inputs[b] then
    tracer.guards:require("not rawequal(r[%d], r[%d])", tracer.arrays[a], tracer.arrays[b])
  end
  return false
end

---@param tracer perigee.Tracer
---@param key any
---@return any key
---@return any outside
local function settle_key(tracer, key)
  if type(key) == "string" then return key, key end
  key = numbers.pin(tracer, key, "a table's key")
  return key, heap.pin(tracer, key)
end

---@param tracer perigee.Tracer
---@param from table
---@param given any
---@return any
function heap.get(tracer, from, given)
  local outer = tracer.outer[from]
  if outer and not outer.has_written_number and numbers.is(given) and given.value then
    local expression = ("rawget(%s, r[%d])"):format(outer.expression, given.register)
    return heap.import(tracer, rawget(from, given.value), expression, history.any_child(outer.path))
  end
  local key, outside = settle_key(tracer, given)
  if not outer then return rawget(assert(tracer.fresh[from] and from), key) end
  local entry = outer.entries[key]
  if entry then return entry[1] end
  if type(outside) == "nil" or type(key) == "number" and key ~= key then return nil end
  local expression = ("rawget(%s, %s)"):format(outer.expression, tracer.guards:literal(outside))
  outer.entries[key] = { heap.import(tracer, rawget(from, outside), expression, history.child(outer.path, outside)) }
  return outer.entries[key][1]
end

---@param tracer perigee.Tracer
---@param into table
---@param given any
---@param value any
function heap.set(tracer, into, given, value)
  local outer, key = tracer.outer[into], settle_key(tracer, given)
  if not outer then
    local own = assert(tracer.fresh[into])
    if own.is_list and type(key) == "number" then
      local was_there = type(into[key]) ~= "nil"
      own.is_list = type(value) == "nil" and key == #into or type(value) ~= "nil" and (was_there or key == #into + 1)
    end
    rawset(into, key, value)
    return
  end
  outer.entries[key], outer.has_written_number = { value }, outer.has_written_number or type(key) == "number"
  if outer.is_written[key] then return end
  outer.written[#outer.written + 1] = key
  outer.is_written[key] = true
end

---@param tracer perigee.Tracer
---@param of table
---@return table?
function heap.metatable(tracer, of)
  local outer = tracer.outer[of]
  if not outer then return tracer.fresh[of].metatable end
  local expression, path = ("getmetatable(%s)"):format(outer.expression), history.child(outer.path, heap)
  outer.metatable = outer.metatable or { heap.import(tracer, debug.getmetatable(of), expression, path) }
  return outer.metatable[1]
end

--- Only a LuaJIT whose tables have __len has rawlen.
local raw_length = rawget(_G, "rawlen") or function(of) return #of end

---@param key any
---@return boolean
local function is_index(key) return type(key) == "number" and key >= 1 and key % 1 == 0 end

local HOLES = "it makes a list that has holes"

--- The length of a list with holes depends on how it lies in memory, so a copy may have another.
---@param tracer perigee.Tracer
---@param of table One of the trace's own.
---@return true
function heap.check_list(tracer, of)
  local count = 0
  for key in next, of do count = count + (is_index(key) and 1 or 0) end
  while count > 0 and type(of[count]) ~= "nil" do count = count - 1 end
  return count == 0 or tracer:abandon(HOLES)
end

--- The length of a table, whatever its metatable says.
---@param tracer perigee.Tracer
---@param of table
---@return integer
function heap.length(tracer, of)
  local outer, own = tracer.outer[of], tracer.fresh[of]
  if not outer then
    own.is_list = own.is_list or heap.check_list(tracer, of)
    return #of
  end
  if not outer.length then
    outer.length = raw_length(of)
    tracer.guards:require("%s(%s) == %d", tracer.guards:literal(raw_length), outer.expression, outer.length)
  end
  local length = outer.length --[[@as integer]]
  while #outer.written > 0 and type(heap.get(tracer, of, length + 1)) ~= "nil" do length = length + 1 end
  while length > 0 and outer.is_written[length] and type(outer.entries[length][1]) == "nil" do length = length - 1 end
  for _, key in ipairs(outer.written) do
    if is_index(key) and (key <= length) == (type(outer.entries[key][1]) == "nil") then tracer:abandon(HOLES) end
  end
  return length
end

--- `next`. Where a key would come in a table from outside is not known until it has really been added.
---@param tracer perigee.Tracer
---@param of table
---@param given any
---@return any key
---@return any value
function heap.next(tracer, of, given)
  local outer, guards, key, outside = tracer.outer[of], tracer.guards, settle_key(tracer, given)
  if not outer then return next(assert(tracer.fresh[of] and of), key) end
  for _, written in ipairs(type(key) == "nil" and outer.written or {}) do
    local is_added = type(outer.entries[written][1]) ~= "nil" and type(rawget(of, heap.pin(tracer, written))) == "nil"
    if is_added then tracer:abandon("it adds a key to a table, and then goes through that table") end
  end
  while true do
    local following = next(of, outside)
    guards:require("rawequal((next(%s, %s)), %s)", outer.expression, guards:literal(outside), guards:literal(following))
    if type(following) == "nil" then return nil end
    key, outside = heap.import_constant(tracer, following), following
    local value = heap.get(tracer, of, key)
    if type(value) ~= "nil" then return key, value end
  end
end

---@param tracer perigee.Tracer
---@param fn function
---@return table
function heap.globals(tracer, fn)
  local guards = tracer.guards
  local expression = ("%s(%s)"):format(guards:literal(debug.getfenv), guards:literal(fn))
  tracer.globals[fn] = tracer.globals[fn]
    or heap.import(tracer, debug.getfenv(fn), expression, history.child(tracer.history.root, fn))
  return tracer.globals[fn]
end

return heap
