-- Keeps what has been made of each function, with the guards that say which values it suits. Closures of the same code
-- share these, and none holds a user's value.

local errors = require("perigee.errors")
local lazy = require("perigee.lazy")
local reader = require("perigee.bytecode.reader")

local builds = {}

---@class perigee.Build
---@field guard fun(registers: table, constants: any[]): boolean Fills the registers, and says whether it applies.
---@field constants any[]
---@field leaves integer[] The registers whose values the code is given.

--- A function's builds for one set of options. The last one used comes first.
---@alias perigee.BuildList perigee.Build[]

local MAX_BUILDS, MAX_LISTS = 32, 256
--- The most parameters that are given names.
local MAX_FIXED = 24

---@type table<perigee.Prototype, table<string, perigee.BuildList>>
local lists, list_count = {}, 0

--- Raises unless the value is a function that can be translated.
---@param where string
---@param fn any
---@param world perigee.World
---@param key string Tells the options apart.
---@return perigee.BuildList
function builds.of(where, fn, world, key)
  if not reader.is_understood then
    errors.raise("%s: the bytecode of %s is not understood, so Lua cannot be translated; write it in CUDA", where,
      jit.version)
  end
  local prototype = world.prototype(fn) or fn
  if not lists[prototype] then
    if list_count == MAX_LISTS then lists, list_count = {}, 0 end
    lists[prototype], list_count = {}, list_count + 1
  end
  lists[prototype][key] = lists[prototype][key] or {}
  return lists[prototype][key]
end

--- The registers that a guard starts from.
---@param world perigee.World
---@param ... any The function and its arguments.
---@return table
function builds.gather(world, ...) return { w = world, n = select("#", ...), ... } end

--- The same for a hot path, where the JIT cannot compile every use of `...`. It gives the text of so many parameters,
--- and of statements that put them in a table `r`, with `world` and `fn`.
---@param count number
---@return string parameters The last is `extra`, unless there is no end to them.
---@return string statements
function builds.gathering(count)
  if count > MAX_FIXED then
    return "...", "local extra; r.w, r.n = world, select('#', fn, ...); for n = 1, r.n do r[n] = select(n, fn, ...) end"
  end
  local parameters, stores = "", ("r.w, r.n, r[1] = world, %d, fn;"):format(count + 1)
  for n = 1, count do
    parameters, stores = ("%sv%d, "):format(parameters, n), ("%s r[%d] = v%d;"):format(stores, n + 1, n)
  end
  return parameters .. "extra", stores
end

---@param list perigee.BuildList
---@param registers table
---@param make fun(registers: table, detail: any): perigee.Build
---@param detail any
---@return perigee.Build
local function search(list, registers, make, detail)
  local position = 2
  while list[position] and not list[position].guard(registers, list[position].constants) do position = position + 1 end
  local build = list[position] and table.remove(list, position) or make(registers, detail)
  table.insert(list, 1, build)
  list[MAX_BUILDS + 1] = nil
  return build
end
jit.off(search)

--- The build that suits the registers, which it fills.
---@param list perigee.BuildList
---@param registers table
---@param make fun(registers: table, detail: any): perigee.Build
---@param detail any
---@return any
function builds.find(list, registers, make, detail)
  local last = list[1]
  if last and last.guard(registers, last.constants) then return last end
  return (search(list, registers, make, detail))
end

--- Translates the function in the first register.
---@param registers table
---@param options perigee.TranslationOptions
---@return perigee.Translated
function builds.translate(registers, options) return lazy.require("perigee.translate").run(registers, options) end

--- The values that a build's code is given.
---@param build perigee.Build
---@param registers table
---@return any ...
function builds.leaves_of(build, registers)
  local leaves = {}
  for place, register in ipairs(build.leaves) do leaves[place] = registers[register] end
  return unpack(leaves, 1, #build.leaves)
end

--- Registers that hold those values.
---@param build perigee.Build
---@param ... any
---@return table
function builds.fill(build, ...)
  local registers, leaves = {}, { ... }
  for place, register in ipairs(build.leaves) do registers[register] = leaves[place] end
  return registers
end

--- Completes a build with the guard of its translation.
---@param build table
---@param translated perigee.Translated
---@return any build
function builds.seal(build, translated)
  build.guard, build.constants = translated.guard:compile(), translated.guard.constants
  return build
end

return builds
