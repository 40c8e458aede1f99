-- Refuses surplus arguments, which Lua would drop in silence. A guard wraps a function, and allows as many
-- arguments as it has parameters. A function that ends in `...` gets no guard, and must check its own arguments.

local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")

local arity = {}

---@param fn function
---@return number
function arity.of(fn)
  local info = debug.getinfo(fn, "u")
  return info.isvararg and math.huge or info.nparams
end

--- Raises unless every argument after the first `limit` is nil.
---@param name string
---@param limit integer
---@param ... any The arguments after those.
function arity.check(name, limit, ...)
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    if type(value) ~= "nil" then
      local message = '%s: argument %d, %s, is one too many; gpu.help("%s") shows what it takes'
      errors.raise(message, name, limit + i, errors.describe(value), name)
    end
  end
end

--- The position of the last argument that is not nil, or 8 for any past the fourth. It is a constant when compiled.
---@return integer
local function count(a, b, c, d, e, f, g, h)
  if type(e) ~= "nil" or type(f) ~= "nil" or type(g) ~= "nil" or type(h) ~= "nil" then return 8 end
  return type(d) ~= "nil" and 4 or type(c) ~= "nil" and 3 or type(b) ~= "nil" and 2 or type(a) ~= "nil" and 1 or 0
end

--- The function behind each guard.
---@type table<function, function>
arity.guarded = {}

--- A guard has fixed parameters, because LuaJIT cannot compile a return into a function that takes `...`.
---@param name string
---@param fn function
---@param one_result boolean? True if `fn` has one result. That saves a tail call, of which a trace may hold only 15.
---@param wrap (fun(fn: function): function)? Makes what a call runs in place of `fn`. A trace still sees `fn`.
---@return function
function arity.guard(name, fn, one_result, wrap)
  local limit, body = arity.of(fn), wrap and wrap(fn) or fn
  if limit == math.huge then return fn end
  local function guard(a, b, c, d, e, f, g, h)
    if dispatch.current and not dispatch.transparent[guard] then
      return dispatch.current(guard, a, b, c, d, e, f, g, h)
    end
    if count(a, b, c, d, e, f, g, h) > limit then
      arity.check(name, limit, select(limit + 1, a, b, c, d, e, f, g, h))
    end
    if one_result then return (body(a, b, c, d, e, f, g, h)) end
    return body(a, b, c, d, e, f, g, h)
  end
  arity.guarded[guard] = fn
  return guard
end

--- Replaces each function of a module or a class by its guard, except those whose names start with an underscore.
---@generic T: table
---@param functions T
---@return T functions
function arity.guard_all(functions)
  for name, fn in pairs(functions) do
    if type(fn) == "function" and name:sub(1, 1) ~= "_" then functions[name] = arity.guard(name, fn) end
  end
  return functions
end

--- The same for compositions, as lazy.compositions describes them.
---@generic T: table
---@param functions T
---@return T functions
function arity.guard_compositions(functions)
  for _, fn in pairs(arity.guard_all(functions)) do
    if type(fn) == "function" then dispatch.transparent[fn] = true end
  end
  return functions
end

return arity
