-- Calls a function so that it cannot yield. The current device, stream and recording belong to the OS thread, so a
-- function that yielded while they were changed would pass them on to other coroutines.

local errors = require("perigee.errors")

local no_yield = {}

--- Each barrier takes C stack, and LuaJIT does not check that for overflow. Lua 5.1 stops at this depth too.
local MAX_BARRIERS = 200
local barriers = 0

---@type fun(): boolean
local is_yieldable = rawget(coroutine, "isyieldable")
no_yield.is_yieldable = is_yieldable

---@param ... any
---@return table
function no_yield.pack(...) return { n = select("#", ...), ... } end

--- Calls `fn` behind a yield barrier. No yield can cross a call from C, so table.sort calls it as its comparison.
---@param where string
---@param fn function
---@param ... any
---@return boolean ok
---@return any ...
local function behind_barrier(where, fn, ...)
  if barriers == MAX_BARRIERS then
    return pcall(errors.raise, "%s: calls nest through more than %d coroutines", where, MAX_BARRIERS)
  end
  local arguments, outcome = no_yield.pack(...), nil
  local function once() outcome = outcome or no_yield.pack(pcall(fn, unpack(arguments, 1, arguments.n))) end
  barriers = barriers + 1
  local entered, problem = pcall(table.sort, { 1, 2 }, once)
  barriers = barriers - 1
  if not entered then return false, problem end
  ---@cast outcome table
  if not outcome[1] and type(outcome[2]) == "string" and outcome[2]:find("yield across C%-call boundary$") then
    return pcall(errors.raise, "%s: the function cannot yield, as it would affect other coroutines' work", where)
  end
  return unpack(outcome, 1, outcome.n)
end

--- Like pcall, but a yield in `fn` is an error. A coroutine needs only one barrier, so recursion takes no C stack.
---@param where string
---@param fn function
---@param ... any
---@return boolean ok
---@return any ...
function no_yield.pcall(where, fn, ...)
  if is_yieldable() then return behind_barrier(where, fn, ...) end
  return pcall(fn, ...)
end

return no_yield
