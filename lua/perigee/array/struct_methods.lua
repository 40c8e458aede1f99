-- Gives a proxy (see struct.lua) the methods and operators that ffi.metatype gave its real type, and a vec's if
-- it has the members of one.
--
-- Those functions may pass their arguments to C, or test their types, so they are given references to the real type.
-- Whatever they write to a snapshot is then sent on to the array.

local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local no_yield = require("perigee.no_yield")
local show = require("perigee.array.show")
local struct_backing = require("perigee.array.struct_backing")
local vec = require("perigee.kernel.vec")

local struct_methods = {}

--- Gives the struct or C array at an offset into an element. struct.lua, which requires this module, sets it.
---@type fun(parent: ffi.cdata*, backing: perigee.Backing, layout: perigee.CType, offset: integer): any
struct_methods.member_at = nil

local Bytes, cast, layout_of = ctypes.typeof("char *"), ffi.cast, ctypes.referent
local find_backing, get_backing = struct_backing.find, struct_backing.get
local HERE = debug.getinfo(1, "S").short_src

--- By whether they are const, and then by the type's number.
---@type table<boolean, table<integer, ffi.ctype*>>
local pointer_types = { [true] = {}, [false] = {} }

--- An element as a reference to its real type, which keeps nothing alive.
---@param value ffi.cdata*
---@return any
local function bare_reference(value)
  local backing, id = get_backing(value), layout_of(value).id
  local const = backing.const and not backing.is_snapshot
  local known = pointer_types[const]
  known[id] = known[id] or ctypes.derive(const and "const $ *" or "$ *", ctypes.of_id(id))
  struct_backing.prepare_access(backing, not backing.const)
  return cast(known[id], value)[0]
end

--- A reference to the real type that keeps the element's bytes alive, for code that may store it.
---@param value ffi.cdata*
---@return any
local function real_reference(value)
  local reference = bare_reference(value)
  struct_backing.of[reference] = struct_backing.for_member(value, get_backing(value), 0)
  return reference
end

--- If `value` is a reference into an element among the other arguments, gives it as a member of that element. Anything
--- else is returned unchanged.
---@param value any
---@param ... any
---@return any
local function adopt(value, ...)
  if type(value) ~= "cdata" or ctypes.describe(value).kind ~= "reference" then return value end
  local address = cast(Bytes, value)
  for i = 1, select("#", ...) do
    local given = select(i, ...)
    local backing = find_backing(given)
    local offset = backing and address - cast(Bytes, given) or -1
    if backing and offset >= 0 and offset < layout_of(given).size then
      return struct_methods.member_at(given, backing, layout_of(value), offset)
    end
  end
  return value
end

--- As pcall, with real references for the elements among the arguments.
---@param fn any
---@param ... any
---@return table outcome
local function call(fn, ...)
  local given, before = no_yield.pack(...), {}
  for i = 1, given.n do
    local backing = find_backing(given[i])
    if backing then
      before[i] = backing.is_snapshot and ffi.string(given[i], layout_of(given[i]).size)
      given[i] = real_reference(given[i])
    end
  end
  local outcome = no_yield.pack(pcall(fn, unpack(given, 1, given.n)))
  for i = 1, given.n do
    local after = before[i] and ffi.string(given[i], #before[i])
    if after and after ~= before[i] then
      ffi.copy(cast(Bytes, given[i]), before[i], #after) -- The array may refuse the write.
      struct_backing.store(given[i], get_backing(given[i]), 0, #after, after)
    end
  end
  for i = 2, outcome.n do outcome[i] = adopt(outcome[i], ...) end
  return outcome
end

--- Gives a call's results, or raises its error. An error at one of this file's lines comes from the FFI rather than
--- from the user's function, so `refuse` words it.
---@param outcome table
---@param refuse function
---@param key any
---@return any ...
local function finish(outcome, refuse, key)
  if outcome[1] then return unpack(outcome, 2, outcome.n) end
  if type(outcome[2]) == "string" and outcome[2]:sub(1, #HERE) == HERE then refuse(key, outcome[2]) end
  error(outcome[2], 0)
end

--- Whether every snapshot among the arguments equals what its array holds now.
---@param ... any
---@return boolean
local function are_current(...)
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    local backing = find_backing(value)
    if backing and not struct_backing.is_current(value, backing, layout_of(value).size) then return false end
  end
  return true
end

---@param key any
---@param problem string
local function refuse_arguments(key, problem) errors.raise("%s: %s", tostring(key), problem:match(":%d+: (.*)")) end

---@param fn any
---@param ... any
---@return any ...
local function apply(fn, ...) return fn(...) end

---@param self any
---@param key any
---@return any
local function index(self, key) return self[key] end

---@param self any
---@param ... any A method's results.
---@return any ...
local function adopt_results(self, ...)
  if select("#", ...) == 0 then return end
  return adopt((...), self), adopt_results(self, select(2, ...))
end

--- The wrapper of each method that has been looked up.
---@type table<any, function>
local wrappers = setmetatable({}, { __mode = "kv" })

---@param method function|ffi.cdata*
---@param key any
---@return function
local function new_wrapper(method, key)
  local is_lua = type(method) == "function"
  wrappers[method] = function(self, ...)
    local backing = find_backing(self)
    -- This path can be compiled, and is the one that a loop over a host view takes.
    if is_lua and backing and not backing.is_snapshot and select("#", ...) < 2 and not find_backing((...)) then
      return adopt_results(self, method(real_reference(self), ...))
    end
    -- Writes are found by comparing bytes, which would miss a write of the value that a stale snapshot already has. So
    -- a stale snapshot is passed as the proxy, which sees each write.
    if is_lua and not are_current(self, ...) then return method(self, ...) end
    return finish(call(apply, method, self, ...), refuse_arguments, key)
  end
  return wrappers[method]
end

--- self[key], for a key that is no field.
---@param self any
---@param key any
---@param refuse fun(key: any)
---@return any
function struct_methods.index(self, key, refuse)
  local ok, found = pcall(index, bare_reference(self), key)
  if not ok and vec.methods[key] and vec.suits(layout_of(self)) then return vec.methods[key] end
  if not ok then finish({ false, found }, refuse, key) end
  if type(found) == "function" or type(found) == "cdata" and tostring(found):find("^cdata<.*%(%)>") then
    return wrappers[found] or new_wrapper(found, key)
  end
  return (adopt(found, self))
end

---@param self any
---@param key any
---@param value any
---@param refuse fun(key: any)
function struct_methods.newindex(self, key, value, refuse)
  finish(call(function(real, new) real[key] = new end, self, value), refuse, key)
end

--- An element's members, as an array of structs prints them.
---@param self any
---@return string
function struct_methods.show(self)
  struct_backing.prepare_access(get_backing(self), false)
  return (show.member({ self }, 1, cast(Bytes, self), layout_of(self)))
end

---@type table<string, { [1]: string, [2]: function }>
local OPERATORS = {
  __add = { "+", function(a, b) return a + b end },
  __sub = { "-", function(a, b) return a - b end },
  __mul = { "*", function(a, b) return a * b end },
  __div = { "/", function(a, b) return a / b end },
  __mod = { "%", function(a, b) return a % b end },
  __pow = { "^", function(a, b) return a ^ b end },
  __unm = { "-", function(a) return -a end },
  __len = { "#", function(a) return #a end },
  __concat = { "..", function(a, b) return a .. b end },
  __eq = { "==", function(a, b) return a == b end },
  __lt = { "<", function(a, b) return a < b end },
  __le = { "<=", function(a, b) return a <= b end },
  __call = { "()", apply },
  __pairs = { "pairs", function(a) return pairs(a) end },
  __ipairs = { "ipairs", function(a) return ipairs(a) end },
}

---@param symbol string
local function refuse_operator(symbol) errors.raise("the struct's type has no %s for these operands", symbol) end

--- The metamethods of a struct's proxy, other than __index and __newindex.
---@param layout perigee.CType
---@return table
function struct_methods.forwarders(layout)
  local meta, real = {}, ctypes.of_id(layout.id)

  -- Calling ffi.typeof(element) constructs the real type.
  local function construct(...) return (real(...)) end
  function meta.__new(_, ...) return finish(call(construct, ...), refuse_arguments, ctypes.name(layout)) end

  for name, operator in pairs(OPERATORS) do
    meta[name] = name ~= "__eq" and vec.suits(layout) and not rawget(ctypes.metatype(layout) or {}, name)
      and vec.Vec[name]
      or function(...) return finish(call(operator[2], ...), refuse_operator, operator[1]) end
  end

  function meta.__tostring(self)
    local text = tostring(bare_reference(self))
    return text:find("^cdata<") and struct_methods.show(self) or text
  end

  return meta
end

return struct_methods
