-- Adds assert.allclose and assert.has_no.leaks to busted's luassert, teaches assert.same about arrays, has each spec
-- wait for its kernels, and gives the `perigee` module.
--
-- busted runs this file again for each spec file, so it keeps no state.

local luassert = require("luassert")
local say = require("say")
local gpu = require("perigee")
local closeness = require("perigee.testing.closeness")
local lazy = require("perigee.lazy")

local MESSAGE = "assertion.perigee"
say:set(MESSAGE, "%s")

--- Calls `fn` on a stack with no luassert frame for an error to blame, and raises that error at the spec's line.
---@param level integer As luassert gives it to an assertion.
---@param fn function
---@param ... any
---@return any ...
local function blaming_spec(level, fn, ...)
  local ok, first, second = coroutine.resume(coroutine.create(fn), ...)
  if not ok then error(first, level + 2) end
  return first, second
end

--- Leaves the text for luassert to show if the assertion fails, after the spec's own message.
---@param state table
---@param arguments table
---@param text string
---@param message any
local function set_message(state, arguments, text, message)
  if type(message) ~= "nil" then state.failure_message = message end
  arguments[1], arguments[2], arguments[3], arguments[4] = text, nil, nil, nil
  arguments.n, arguments.nofmt = 1, { true }
end

---@param state table
---@param arguments table
---@param level integer
---@return boolean
local function allclose(state, arguments, level)
  local given, message = arguments[3], arguments[4]
  if type(given) == "string" and type(message) == "nil" then given, message = nil, given end
  local close, text = blaming_spec(level, closeness.allclose, arguments[1], arguments[2], given)
  set_message(state, arguments, text, message)
  return close
end

---@param state table
---@param arguments table
---@param level integer
---@return boolean
local function leaks(state, arguments, level)
  local module = lazy.require("perigee.testing.leaks")
  blaming_spec(level, module.check, arguments[1])
  local leaked, text = module.find(arguments[1])
  set_message(state, arguments, text, arguments[2])
  return leaked
end

local SAME = require("luassert.namespaces").assertion.same
local plain_same, positive, negative = SAME.callback, SAME.positive_message, SAME.negative_message

---@param state table
---@param arguments table
---@param level integer
---@return boolean
function SAME.callback(state, arguments, level)
  local has_array = closeness.holds_array(arguments[1], {}) or closeness.holds_array(arguments[2], {})
  SAME.positive_message, SAME.negative_message = has_array and MESSAGE or positive, has_array and MESSAGE or negative
  if not has_array then return plain_same(state, arguments, level) end
  local same, text = blaming_spec(level, closeness.same, arguments[2], arguments[1])
  set_message(state, arguments, text, arguments[3])
  return same
end

if package.loaded.busted then require("perigee.testing.settle").subscribe(package.loaded.busted) end
luassert:register("assertion", "allclose", allclose, MESSAGE, MESSAGE)
luassert:register("assertion", "leaks", leaks, MESSAGE, MESSAGE)

return gpu
