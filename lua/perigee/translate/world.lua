-- How the translator and its guards look at the host's values. A graph's tracer has a world of its own.

local C = require("perigee.clib")
local args = require("perigee.array.args")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local reader = require("perigee.bytecode.reader")
local recording = require("perigee.recording")

---@class perigee.World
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

world.rawget, world.metatable, world.same, world.globals = rawget, debug.getmetatable, rawequal, debug.getfenv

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

--- For each function, its prototype and a getter for each upvalue. Unlike debug.getupvalue, those can be compiled. The
--- values are weak too, because an upvalue may lead back to the function.
---@type table<function, table>
local opened = setmetatable({}, { __mode = "kv" })

---@param fn function
---@return table
local function open(fn)
  local info, made = debug.getinfo(fn, "Su"), {}
  if info.linedefined >= 0 and not errors.is_own(info.source) then
    made.prototype = reader.read(fn)
    for n = 1, info.nups do
      made[n] = new_getter()
      debug.upvaluejoin(made[n], 1, fn, n)
    end
  end
  opened[fn] = made
  return made
end
jit.off(open)

--- Nil unless the value is a Lua function of the user's.
---@param value any
---@return perigee.Prototype?
function world.prototype(value)
  if type(value) == "function" then return (opened[value] or open(value)).prototype end
end

---@param fn function
---@param n integer
---@return any
function world.upvalue(fn, n) return ((opened[fn] or open(fn))[n]()) end

--- The number of a cdata's type, or its negative for a ctype.
---@param value any
---@return integer
function world.type_number(value)
  local id = tonumber(ctypes.typeof(value)) --[[@as integer]]
  return ctypes.is_ctype(value) and -id or id
end

return world
