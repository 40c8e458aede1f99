-- gpu.scope: frees the arrays that a function made as soon as it returns.

local C = require("perigee.clib")
local anchors = require("perigee.anchors")
local errors = require("perigee.errors")

local scope = {}

local WEAK_KEYS = { __mode = "k" }

---@class perigee.Scope
---@field made table<perigee.Array, true> Weak, so that a long loop's garbage can still be collected.
---@field outer perigee.Scope?

--- The innermost scope of each coroutine, so that one that yields inside a scope takes no arrays from the others.
---@type table<thread|table, perigee.Scope?>
local innermost = setmetatable({}, WEAK_KEYS)

---@return thread|table
local function running() return coroutine.running() or scope end

--- How many scopes are open, in all coroutines.
scope.open = 0

---@param array perigee.Array
function scope.track(array)
  local current = innermost[running()]
  if current then current.made[array] = true end
end

--- The arrays that a:keep() has marked. There is one table for all, as an array's scope may be another coroutine's.
---@type table<perigee.Array, true>
local kept = setmetatable({}, WEAK_KEYS)

---@param array perigee.Array
function scope.forget(array)
  if scope.open > 0 then kept[array] = true end
end

--- The tables and the cdata in `results`, however deep.
---@param results table
---@param step fun(of: table, key: any): any, any Goes through a table, as `next` does.
---@return table<any, true>
function scope.reachable(results, step)
  local seen, to_visit = {}, { results }
  ---@param value any
  local function visit(value)
    if type(value) == "table" and not seen[value] then to_visit[#to_visit + 1] = value end
    if type(value) == "table" or type(value) == "cdata" then seen[value] = true end
  end
  while #to_visit > 0 do
    for key, value in step, table.remove(to_visit) do
      visit(key)
      visit(value)
    end
  end
  return seen
end

--- Hands the arrays in `results` on to the outer scope.
---@param self perigee.Scope
---@param results table
local function hand_on_results(self, results)
  for value in pairs(scope.reachable(results, next)) do
    if self.made[value] then
      self.made[value] = nil
      scope.track(value)
    end
  end
end

--- Calls `fn` and gives its results. Every array made meanwhile is then freed, after an error too, except those in the
--- results (also inside tables) and those marked with `a:keep()`.
---@param fn function
---@param ... any Passed to `fn`.
---@return any ...
function scope.run(fn, ...)
  errors.check_function("scope", fn)
  local thread = running()
  ---@type perigee.Scope
  local self = { made = setmetatable({}, WEAK_KEYS), outer = innermost[thread] }
  local function close(...)
    innermost[thread], scope.open = self.outer, scope.open - 1
    hand_on_results(self, { ... })
    local wrapped = false
    for array in pairs(self.made) do
      if not kept[array] then
        wrapped = wrapped or C.perix_array_is_wrap(array)
        C.peri_array_release(array)
      end
    end
    if wrapped then anchors.release_finished() end
  end
  innermost[thread], scope.open = self, scope.open + 1
  return errors.finally(close, pcall(fn, ...))
end

---@param where string
---@param ok boolean
---@param ... any
---@return any ...
local function report_as(where, ok, ...)
  if ok then return ... end
  local problem = ...
  if type(problem) == "string" then problem = problem:gsub("^(.-:%d+: )[%w_]+: ", "%1" .. where .. ": ") end
  error(problem, 0)
end

--- scope.run for a public function that is built from other public functions. An error from one of those is reported
--- under the name `where`, which is the one that the user called.
---@param where string
---@param fn function
---@param ... any
---@return any ...
function scope.run_as(where, fn, ...) return report_as(where, pcall(scope.run, fn, ...)) end

return scope
