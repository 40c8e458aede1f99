-- What a function reads from the host: its arguments, upvalues and globals, and their fields. Each read adds a line to
-- the guard, which repeats it at every launch, into a register, and checks that it gives the same kind of value.

local C = require("perigee.clib")
local code = require("perigee.code")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local host = require("perigee.translate.world")
local ranges = require("perigee.translate.ranges")
local reader = require("perigee.bytecode.reader")
local thread = require("perigee.kernel.thread")
local values = require("perigee.translate.values")
local vec = require("perigee.kernel.vec")

local inputs = {}

jit.off(true, true)

--- An array of the host's, or one in shared memory.
---@class perigee.ArraySource
---@field name string
---@field register integer?
---@field bytes integer? Of a shared one.
---@field dtype perigee.DType
---@field is_wide boolean? Its extents and strides need 64 bits.
---@field data perigee.Node
---@field extents perigee.Node[]
---@field strides perigee.Node[]

---@class perigee.Inputs
---@field t perigee.Translation
---@field world perigee.World
---@field registers table The values as they are now. The world is `w`.
---@field count integer How many there are.
---@field guard perigee.Code
---@field private known table<any, perigee.Value> By expression, or for a table or a function, by itself.
---@field private builtins table<function, perigee.Value>
---@field private own_count integer
---@field private flags perigee.Node[] The booleans that the code does not depend on.
local Inputs = {}
Inputs.__index = Inputs

local gpu = debug.getregistry()["perigee.instance"]
--- The tables whose functions are taken not to change.
local LIBRARIES = {
  [gpu] = "gpu", [thread] = "gpu.thread", [math] = "math", [require("bit")] = "bit", [vec.Vec] = "vec",
}
local SMALL = C.PERIX_SMALL_LIMIT - 1

---@param t perigee.Translation
---@param registers table With the function and its arguments, their count `n`, and the world `w`.
---@param builtins table<function, perigee.Value>
---@return perigee.Inputs
function inputs.new(t, registers, builtins)
  local self = setmetatable({
    t = t, world = registers.w, registers = registers, count = registers.n, guard = code.new(), known = {},
    builtins = builtins, own_count = 0, flags = {},
  }, Inputs)
  self.guard:require("r.n == %d", registers.n)
  return self
end

--- A value of Perigee's own, or of Lua's library. What it leads to needs no guards.
---@param value any
---@param name string
---@return perigee.Value
function Inputs:own(value, name)
  local kind = type(value)
  if kind == "number" or kind == "boolean" or kind == "string" then return self.t:key(value) end
  if kind == "nil" then return values.NIL end
  if self.builtins[value] or self.known[value] then return self.builtins[value] or self.known[value] end
  self.own_count = self.own_count + 1
  local made = { kind = "outer", class = "own " .. self.own_count, host = value, name = LIBRARIES[value] or name }
  local source = kind == "function" and debug.getinfo(value, "S").source or ""
  if errors.is_own(source) and (source:find("/vec%.lua$") or source:find("/thread%.lua$")
    or source:find("/prelude%.lua$")) then
    made.kind, made.prototype, made.owner, made.cells = "function", reader.read(value), made, {}
  elseif kind ~= "table" then
    local remedy = errors.is_own(source) and "; a kernel works on single numbers, with operators and math's functions"
      or "; use math, bit and gpu.thread, and pass in what the host has to compute"
    return values.unusable(("%s cannot be used in a kernel%s"):format(name, remedy))
  end
  self.known[value] = made
  return made
end

---@private
---@param register integer
---@param name string
---@return perigee.Value
function Inputs:import_array(register, name)
  local array = self.registers[register]
  local variant, kind = C.perix_array_variant(array), handle.dtype(array)
  if variant < 0 then self.t:refuse("the array '%s' has been freed", name) end
  self.guard:require("%s(r[%d]) == %d", self.guard:literal(C.perix_array_variant), register, variant)
  local is_wide = variant % C.PERIX_FLAT >= C.PERIX_WIDE
  local source = { name = name, register = register, dtype = kind, is_wide = is_wide, extents = {}, strides = {} }
  local function part(member, range)
    local node = { kind = range and "number" or "address", op = "view", args = {}, array = source, member = member }
    node.class, node.sort, node.lo, node.hi = node.kind, "whole", range and range.lo, range and range.hi
    return node
  end
  source.data = part("data")
  for d = 1, array._rank do
    source.extents[d] = part(("shape[%d].value"):format(d - 1), is_wide and { lo = 0, hi = 2 ^ 52 }
      or { lo = 1, hi = SMALL })
    source.strides[d] = part(("strides[%d].value"):format(d - 1), is_wide and ranges.EXACT or ranges.INT32)
    source.extents[d].axis = d
  end
  if variant % C.PERIX_DTYPE_UNIT >= C.PERIX_ADJACENT then source.strides[array._rank] = self.t:constant(kind.size) end
  self.t.has_float64 = self.t.has_float64 or kind == dtype.by_name.float64
  return { kind = "array", class = "array " .. register, array = source, dimension = 0 }
end

---@private
---@param register integer
---@param name string
---@return perigee.Value
function Inputs:import_cdata(register, name)
  local value = self.registers[register]
  local number, layout = host.type_number(value), ctypes.referent(value)
  self.guard:require("%s(r[%d]) == %d", self.guard:literal(host.type_number), register, number)
  -- The REPL puts a call of this in each loop and function, for Ctrl-C, unless it is nil.
  if rawequal(value, C.perix_interrupt_pending) then return values.NIL end
  if number < 0 then return { kind = "ctype", class = "ctype " .. layout.id, layout = layout } end
  if layout.kind == "enum" or layout.kind == "signed" or layout.kind == "unsigned" or layout.kind == "float" then
    return self:read(("%s(r[%d])"):format(self.guard:literal(tonumber), register), name, tonumber, value)
  end
  if layout.size and (layout.fields or layout.length) and ctypes.name(layout) ~= "struct perigee_host_view" then
    return { kind = "outer", class = "outer " .. register, register = register, name = name, layout = layout }
  end
  local message = "'%s' is %s, which a kernel cannot use; gpu.wrap makes an array of FFI memory"
  return values.unusable(message:format(name, errors.describe(value)))
end

--- A table or a function. One that is reached in two ways must go on being so.
---@private
---@param register integer
---@param name string
---@return perigee.Value
function Inputs:import_shared(register, name)
  local value, guard = self.registers[register], self.guard
  local prototype, earlier = self.world.prototype(value), self.known[value]
  if earlier and earlier.register then
    guard:require("r.w.same(r[%d], r[%d])", register, earlier.register)
    return earlier
  elseif LIBRARIES[value] or self.builtins[value] or type(value) == "function" and not prototype then
    guard:require("r.w.same(r[%d], %s)", register, guard:literal(value))
    return self:own(value, name)
  end
  local made = { kind = "outer", class = "outer " .. register, register = register, name = name }
  if prototype then
    guard:require("r.w.prototype(r[%d]) == %s", register, guard:literal(prototype))
    made.kind, made.prototype, made.owner, made.cells = "function", prototype, made, {}
  end
  self.known[value] = made
  return made
end

---@param value any
---@return number|false
local function unbox(value) return value < 2 ^ 53 and tonumber(value) > -2 ^ 53 and tonumber(value) or false end

--- The value that is in a register.
---@param register integer
---@param name string
---@return perigee.Value
function Inputs:import(register, name)
  local kind, guard = self.world.kind(self.registers[register]), self.guard
  guard:require('r.w.kind(r[%d]) == "%s"', register, kind)
  if kind == "array" then return self:import_array(register, name) end
  if kind == "cdata" then return self:import_cdata(register, name) end
  if kind == "table" and name == "assert" then return self.builtins[assert] end -- busted's, which is callable.
  if kind == "table" or kind == "function" then return self:import_shared(register, name) end
  if kind == "nil" then return { kind = "nil", class = "nil", name = name } end
  if kind == "string" then
    return { kind = "string", class = "outer " .. register, register = register, name = name }
  end
  local node = { kind = kind, class = kind, op = "parameter", args = {}, register = register, name = name }
  if kind == "boxed" then
    local given = self.registers[register]
    if not unbox(given) then return values.unusable(("'%s' is %s, which is past 2^53"):format(name, given)) end
    node = self:read(("%s(r[%d])"):format(guard:literal(unbox), register), name, unbox, given)
    node.sort, node.lo, node.hi, node.nan = "whole", ranges.EXACT.lo, ranges.EXACT.hi, nil
    node.boxed = tostring(given):find("U") and "unsigned" or "signed"
    guard:require("%s(r[%d]) == %d", guard:literal(host.type_number), register, host.type_number(given))
  elseif kind == "number" then
    node.sort, node.lo, node.hi, node.nan = "exact", -math.huge, math.huge, true
  elseif kind == "boolean" then
    table.insert(self.flags, node)
  else
    return values.unusable(("'%s' is a %s, which a kernel cannot use"):format(name, kind))
  end
  return node
end

---@private
---@param expression string For the guard.
---@param name string
---@param get function Gives the same now.
---@param ... any
---@return perigee.Value
function Inputs:read(expression, name, get, ...)
  if self.known[expression] then return self.known[expression] end
  local ok, value = pcall(get, ...)
  if not ok and type(value) == "string" then self.t:refuse("reading '%s' raises an error: %s", name, value) end
  if not ok then error(value, 0) end
  local register = self.count + 1
  self.count, self.registers[register] = register, value
  self.guard:add("r[%d] = %s", register, expression)
  self.known[expression] = self:import(register, name)
  return self.known[expression]
end

--- Applies a function of the world's to a table, a struct or a function of the host's.
---@param verb string
---@param of perigee.Value
---@param key (string|number)?
---@param name string
---@return perigee.Value
function Inputs:apply(verb, of, key, name)
  local guard, world = self.guard, self.world
  local spelt = type(key) == "number" and key == key and math.abs(key) < math.huge and ("%.17g"):format(key)
  local subject = of.register and ("r[%d]"):format(of.register) or ("r.w.constant(%s)"):format(guard:literal(of.host))
  local expression = ("r.w.%s(%s, %s)"):format(verb, subject, spelt or guard:literal(key))
  return self:read(expression, name, world[verb], of.host and world.constant(of.host) or self.registers[of.register],
    key)
end

--- Whether a library's field is as the library made it.
---@private
---@param from table
---@param key any
---@return boolean
function Inputs:is_original(from, key)
  local value = rawget(from, key)
  if from == math and (key == "pi" or key == "huge") or LIBRARIES[value] or self.builtins[value] then return true end
  return type(value) == "function" and not self.world.prototype(value)
end

--- from[key], with its __index followed on the host, unless it is raw.
---@param from perigee.Value
---@param key string|number
---@param is_raw boolean?
---@return perigee.Value
function Inputs:field(from, key, is_raw)
  local name = type(key) == "string" and (from.name == "" and key or from.name .. "." .. key)
    or ("%s[%s]"):format(from.name, key)
  local library = from.host
  if library and not from.is_users and (library == vec.Vec or not LIBRARIES[library]
    or self:is_original(library, key)) then
    return self:own(rawget(library, key), name)
  end
  local value = self:apply((is_raw or library and not from.is_users) and "rawget" or "index", from, key, name)
  local holder = library or self.registers[from.register]
  if value.kind == "nil" and value.name and not value.hint and type(holder) == "table" then
    value.hint = errors.suggest(key, holder):match("^; did you mean.*") or ""
  end
  return value
end

--- The number of elements, which the guard then checks.
---@param list perigee.Value
---@return integer
function Inputs:length(list)
  if list.host and not list.is_users then return #list.host end
  return self:pin(self:apply("length", list, nil, "#" .. list.name))
end

--- The lowest and the highest index, which the guard then checks.
---@param list perigee.Value
---@return number
---@return number
function Inputs:bounds(list)
  if list.host and not list.is_users then return 1, #list.host end
  return self:pin(self:apply("bound", list, -1, list.name)), self:pin(self:apply("bound", list, 1, list.name))
end

--- Nil if it has none.
---@param of perigee.Value A table, or any struct.
---@return perigee.Value?
function Inputs:metatable(of)
  if of.layout then
    local found = ctypes.metatype(of.layout)
    return found and { kind = "outer", host = found, is_users = true, name = ctypes.name(of.layout) }
  end
  local found = of.register and self:apply("metatable", of, nil, ("getmetatable(%s)"):format(of.name))
  return found and found.kind ~= "nil" and found or nil
end

---@param fn perigee.Value A function of the host's.
---@param n integer
---@return perigee.Value
function Inputs:upvalue(fn, n)
  local name, value = debug.getupvalue(fn.host or self.registers[fn.register], n)
  if fn.host then return self:own(value, name) end
  return self:apply("upvalue", fn, n, name and name:match("^[%a_].*") or "upvalue " .. n)
end

---@param fn perigee.Value
---@param name string
---@return perigee.Value
function Inputs:global(fn, name)
  if fn.host then return self:own(debug.getfenv(fn.host)[name], name) end
  return self:field(self:apply("globals", fn, nil, ""), name)
end

--- Makes the code depend on the value of a number, an extent, a boolean or a string of the host's, and gives it.
---@param value perigee.Value
---@return any
function Inputs:pin(value)
  if value.value or value.text then return value.value or value.text end
  local guard, register = self.guard, value.register or value.array.register
  local given = self.registers[register]
  local now = value.axis and handle.extent(given, value.axis) or self.world.pin(given)
  local expression = value.axis and ("%s(r[%d], %d)"):format(guard:literal(handle.extent), register, value.axis)
  guard:require("%s == %s", expression or ("r.w.pin(r[%d])"):format(register), guard:literal(now))
  if value.kind == "string" then
    value.text = now
    return now
  end
  value.nan = nil
  for name, part in pairs(self.t:constant(now)) do value[name] = part end
  return now
end

--- Makes the code depend on each boolean of the host's that it has read. False if it already does.
---@return boolean
function Inputs:pin_flags()
  local flags = self.flags
  for _, flag in ipairs(flags) do self:pin(flag) end
  self.flags = {}
  return flags[1] ~= nil
end

--- Has a number argument that is used as an integer passed as one, if it is one now. False if that changes nothing.
---@param node perigee.Node
---@return boolean
function Inputs:prefer_integer(node)
  if node.op ~= "parameter" or node.sort == "whole" or node.is_judged then return false end
  local lowest = node.is_likely_positive and 1 or -SMALL
  local is_small = self.world.is_small(self.registers[node.register], lowest)
  self.guard:require("r.w.is_small(r[%d], %d) == %s", node.register, lowest, tostring(is_small))
  node.is_judged = true
  if is_small then node.sort, node.lo, node.hi, node.nan = "whole", lowest, SMALL, nil end
  return is_small
end

--- Whether two tables or functions of the host's are the same.
---@param a perigee.Value
---@param b perigee.Value
---@return boolean
function Inputs:same(a, b)
  if a.class == b.class then return true end
  local key = a.register and b.register and ("r.w.same(r[%d], r[%d])"):format(a.register, b.register)
  if key and not self.known[key] then
    self.known[key] = a
    self.guard:require("not %s", key)
    return self.world.same(self.registers[a.register], self.registers[b.register]) -- A graph needs to hear of it too.
  end
  return false
end

return inputs
