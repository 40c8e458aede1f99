-- Defers loading a module until its first use. Parsing all of them would triple the time of `require("perigee")`.
--
-- .luarc.json tells lua-language-server to treat these functions as `require`, so it knows the types of what they give.

local arity = require("perigee.arity")
local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")

local lazy = {}

---@type table<string, any>
local loaded = {}

--- `require` for use inside a function. A failure is raised at the user's line, and later calls can be compiled.
---@param name string
---@return any module
function lazy.require(name)
  if not loaded[name] then
    local ok, result = pcall(require, name)
    if not ok then errors.raise("cannot load %s: %s", name, result) end
    loaded[name] = result
  end
  return loaded[name]
end

--- For each stub, a function that loads its module and gives the function that the stub calls.
---@type table<function, fun(): function>
lazy.resolvers = {}

--- The name by which users call a stub, which may differ from the name in its module.
---@param stub function
---@return string?
local function public_name(stub)
  for name, value in pairs(debug.getregistry()["perigee.instance"]) do
    if rawequal(value, stub) then return name end
  end
end

---@param name string
---@param key string
---@param is_composition boolean?
---@return function
local function new_stub(name, key, is_composition)
  local target, limit
  local function resolve() return lazy.require(name)[key] end
  local function stub(...)
    if dispatch.current and not dispatch.transparent[stub] then return dispatch.current(stub, ...) end
    if not target then
      local found = resolve()
      target, limit = found, arity.of(found)
    end
    if select("#", ...) > limit then arity.check(public_name(stub) or key, limit, select(limit + 1, ...)) end
    if is_composition then return lazy.require("perigee.scope").run_as(key, target, ...) end
    return target(...)
  end
  lazy.resolvers[stub] = resolve
  return stub
end
jit.off(new_stub) -- This does not apply to the stubs themselves.

--- A proxy for a module of public functions. Each field is a stub, which loads the module when it is first called, and
--- refuses surplus arguments.
---@param name string
---@return any
function lazy.stubs(name)
  return setmetatable({}, { __index = function(_, key) return new_stub(name, key) end })
end

--- The same for a module of compositions: functions that only call public ones. A graph interprets them as it does
--- users' code, and they need no rules for their gradients. Their temporaries are freed, and their steps' errors get
--- their name, unless they call users' functions.
---@param name string
---@param calls_users boolean?
---@return any
function lazy.compositions(name, calls_users)
  return setmetatable({}, {
    __index = function(_, key)
      local stub = new_stub(name, key, not calls_users)
      dispatch.transparent[stub] = true
      return stub
    end,
  })
end

--- Puts the stubs of some compositions into a table.
---@param target table
---@param names table<string, string> For each module of compose/, its functions, with spaces between them.
function lazy.add_compositions(target, names)
  for module, own in pairs(names) do
    local stubs = lazy.compositions("perigee.compose." .. module)
    for name in own:gmatch("%S+") do target[name] = stubs[name] end
  end
end

return lazy
