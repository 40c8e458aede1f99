-- gpu.elementwise: turns a Lua function or a CUDA expression into a function that broadcasts and fuses like a built-in.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local elementwise = require("perigee.ops.elementwise")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local options = require("perigee.options")
local scratch = require("perigee.scratch")
local snippet = require("perigee.ops.snippet")
local status = require("perigee.status")

local custom = {}

---@class perigee.ElementwiseOptions
---@field dtype (string|ffi.ctype*)? Of the result.
---@field name string? For error messages.

local OPTIONS = { dtype = true, name = "string" }

--- The expression shares its source file with others, so it must not reach outside its own parentheses.
---@param code any
local function check_code(code)
  if type(code) ~= "string" or not code:find("%S") then
    errors.raise("elementwise: expected a function, or a CUDA expression as a string, got %s", errors.describe(code))
  end
  snippet.check("elementwise", code)
end

---@param names any
---@return string
local function declare(names)
  local declarations, seen = {}, {}
  for i = 1, args.length("elementwise", "the list of operands' names", names) do
    local name = names[i]
    if type(name) ~= "string" or not name:find("^[%a_][%w_]*$") then
      errors.raise("elementwise: the name of operand %d must be an identifier, got %s", i, errors.describe(name))
    elseif seen[name] or name == "T" then
      errors.raise("elementwise: the name '%s' is %s", name, seen[name] and "given twice" or "taken by the type")
    end
    declarations[i], seen[name] = "T " .. name, true
  end
  return table.concat(declarations, ", ")
end

--- The function is written out for its number of operands, because a loop over them would keep its caller from being
--- compiled. Passing the arrays to the retry keeps them alive while the list holds their bare addresses.
local TEMPLATE = [[
local name, op, new, operand, take, give, C, recover, refuse, dispatch = ...
local function apply(result, temp, NAMES) return (C.perix_apply_list(result, op, temp.operands, temp.scalars)) end
local function made(NAMES, extra)
  if dispatch.current then return dispatch.current(made, NAMES, extra) end
  if type(extra) ~= "nil" then refuse() end
  local result, temp = new(), take()
  local operands, scalars = temp.operands, temp.scalars
  STORES
  local code = C.perix_apply_list(result, op, operands, scalars)
  if code ~= 0 then recover(name, code, apply, result, temp, NAMES) end
  give(temp)
  return result
end
return made]]

---@type table<integer, function>
local makers = {}

---@param arity integer
---@return function
local function maker(arity)
  if makers[arity] then return makers[arity] end
  local names, stores = {}, {}
  for i = 1, arity do
    names[i], stores[i] = "x" .. i, ("operands[%d] = operand(name, scalars, %d, x%d)"):format(i - 1, i - 1, i)
  end
  local code = TEMPLATE:gsub("%u%u+", { NAMES = table.concat(names, ", "), STORES = table.concat(stores, "\n") })
  makers[arity] = assert(load(code, errors.GENERATED .. "elementwise"))
  return makers[arity]
end

--- A function of arrays and numbers that computes `code` for each element. It is compiled at its first call with each
--- dtype, and that is where a compile error is raised.
---@param code string A CUDA expression.
---@param names string[] What it calls its operands.
---@param given perigee.ElementwiseOptions?
---@return fun(...: perigee.Operand): perigee.Array
---@overload fun(fn: function, given: perigee.ElementwiseOptions?): fun(...: perigee.Operand): perigee.Array
function custom.define(code, names, given)
  if type(code) == "function" then
    if type(given) ~= "nil" then
      errors.raise("elementwise: a function names its own operands, and takes only options")
    end
    local chosen = options.check("elementwise", names, OPTIONS)
    local result = type(chosen.dtype) ~= "nil" and dtype.resolve("elementwise", chosen.dtype) or nil
    return lazy.require("perigee.ops.translated").define(code, chosen.name or "elementwise", result)
  end
  check_code(code)
  local parameters, arity = declare(names), #names
  local chosen = options.check("elementwise", given, OPTIONS)
  local result = type(chosen.dtype) == "nil" and C.PERIX_PROMOTED or dtype.resolve("elementwise", chosen.dtype).id
  local op_cell = ffi.new("int32_t[1]")
  status.call("elementwise", C.perix_op_define, code, parameters, arity, result, op_cell)
  local op, name, listed = op_cell[0], chosen.name or "elementwise", table.concat(names, ", ")
  local function refuse() errors.raise("%s: takes only the operands %s; there is no output argument", name, listed) end
  return maker(arity)(name, op, handle.new, elementwise.operand, scratch.take, scratch.give, C, status.recover, refuse,
    dispatch)
end

return custom
