-- How the translator and its guards look at the host's values. A graph's tracer has a world of its own.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local reader = require("perigee.bytecode.reader")
local recording = require("perigee.recording")

---@class perigee.World
---@field prototype fun(value: any): perigee.Prototype? Nil unless the value is a Lua function of the user's.
---@field upvalue fun(fn: function, n: integer): any
---@field globals fun(fn: function): table
local world = {}

local is_array, type = handle.is, type

--- As `type`, with "array", and "boxed" for a 64-bit integer.
---@param value any
---@return string
function world.kind(value)
  local kind = type(value)
  if kind == "cdata" then return is_array(value) and "array" or args.is_boxed(value) and "boxed" or kind end
  return kind == "table" and recording.is_operand(value) and "number" or kind
end

---@param from any
---@param key any
---@return any
function world.index(from, key) return from[key] end

---@param list table
---@return integer
function world.length(list) return #list end

--- A table's highest key that is a number, and at least 0; or for a `sign` of -1 its lowest, and at most 1. It is
--- infinite if some key is a fraction.
---@param list table
---@param sign 1|-1
---@param iterator function? In place of `next`.
---@return number
function world.bound(list, sign, iterator)
  local most = math.min(sign, 0)
  for key in iterator or next, list do
    if type(key) == "number" then most = math.max(most, key % 1 == 0 and key * sign or math.huge) end
  end
  return most * sign + 0
end

world.rawget, world.metatable, world.same = rawget, debug.getmetatable, rawequal

--- A value that a guard holds, and has not read from anywhere.
---@param value any
---@return any
function world.constant(value) return value end

--- A number whose value the code is to depend on.
---@param number any
---@return any
function world.pin(number) return number end

--- Whether it is a whole number of at least `lowest`, which a 32-bit integer holds with room to spare.
---@param number any
---@param lowest number
---@return boolean
function world.is_small(number, lowest)
  return type(number) == "number" and number >= lowest and number < C.PERIX_SMALL_LIMIT and math.floor(number) == number
end

local new_getter = assert(load("local u; u = nil; return function() return u end", errors.GENERATED .. "upvalue"))

--- The files in which Perigee has Lua kernels of its own.
local OWN_KERNELS = { ["plot/kernels.lua"] = true, ["compose/kernels.lua"] = true }

--- A function's prototype, and a getter for each upvalue. Unlike debug.getupvalue, those can be compiled.
---@param fn function
---@return table
local function open(fn)
  local info, made = debug.getinfo(fn, "Su"), {}
  local is_closed = errors.is_own(info.source) and not OWN_KERNELS[info.source:match("[^/]*/[^/]*$")]
  if info.linedefined < 0 or is_closed then return made end
  made.prototype = reader.read(fn)
  for n = 1, info.nups do
    made[n] = new_getter()
    debug.upvaluejoin(made[n], 1, fn, n)
  end
  return made
end

-- A function's environment follows its header: GCfuncHeader in LuaJIT's lj_obj.h.
local REFERENCE_BYTES = ffi.abi("gc64") and 8 or 4
local Reference = ctypes.derive(("uint%d_t *"):format(8 * REFERENCE_BYTES))

--- getfenv cannot be compiled either, so it is called only when the function's reference has changed.
---@param fn function
---@param opened table
---@return table
local function globals_of(fn, opened)
  if opened.slot and opened.slot[0] == opened.address then return opened.globals end
  opened.globals, opened.slot = debug.getfenv(fn), ffi.cast(Reference, ctypes.address(fn) + 2 * REFERENCE_BYTES)
  opened.address = ffi.cast("uintptr_t", ctypes.address(opened.globals))
  return opened.globals
end

local Opened = { __mode = "k" }

---@param self table
---@param fn function
---@return table
function Opened.__index(self, fn)
  self[fn] = open(fn)
  return self[fn]
end

--- Each kernel has a world of its own. One that lasted would keep alive every function that its upvalues lead back to.
---@return perigee.World
function world.new()
  local opened = setmetatable({}, Opened)
  return setmetatable({
    prototype = function(value) return type(value) == "function" and opened[value].prototype or nil end,
    upvalue = function(fn, n) return (opened[fn][n]()) end,
    globals = function(fn) return (globals_of(fn, opened[fn])) end,
  }, { __index = world })
end

--- The number of a cdata's type, or its negative for a ctype.
---@param value any
---@return integer
function world.type_number(value)
  local id = tonumber(ctypes.typeof(value)) --[[@as integer]]
  return ctypes.is_ctype(value) and -id or id
end

return world
