-- What a tape needs of its surroundings. These are the plain ones; graph/gradients.lua has those of a trace.

local C = require("perigee.clib")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local scope = require("perigee.scope")
local status = require("perigee.status")

---@class perigee.TapeWorld
---@field run fun(fn: function, ...: any): ... Calls a public function, or a user's.
---@field next fun(of: table, key: any): any, any
---@field set fun(into: table, key: any, value: any)
---@field is_table fun(value: any): boolean Whether it is a table of the program's, and not an object of Perigee's.
---@field is_number fun(value: any): boolean
---@field pin fun(value: any): any Makes a traced number a constant.
---@field scope fun(fn: function, ...: any) Calls a function, and frees the arrays that it makes.
---@field hold fun(array: perigee.Array): perigee.Array A handle that the program cannot free.
---@field fetch fun(held: perigee.Array): perigee.Array A handle to those values, for a rule.
---@field release fun(held: perigee.Array)
---@field before_write fun(array: perigee.Array) Told of each write to an array from outside.
---@field before_launch fun() Told before a saved value is copied in the middle of a launch.
---@field close fun(variables: perigee.Array[]) Told once a gradient by these has been taken.
local world = { next = next, set = rawset, release = C.peri_array_release, scope = scope.run }

function world.run(fn, ...) return fn(...) end
function world.is_table(value) return type(value) == "table" and not errors.is_object(value) end
function world.is_number(value) return type(value) == "number" end
function world.pin(value) return value end
function world.fetch(held) return handle.share("grad", held) end

function world.hold(array)
  local own = handle.Array() -- Not handle.new, which would let gpu.scope free it.
  status.call("grad", C.peri_array_share, own, array)
  return own
end

local function ignore() end
world.before_write, world.before_launch, world.close = ignore, ignore, ignore

return world
