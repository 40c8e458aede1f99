-- The user's operator of a reduction or a scan: a CUDA expression, or a Lua function.

local ffi = require("ffi")
local errors = require("perigee.errors")
local lazy = require("perigee.lazy")
local snippet = require("perigee.ops.snippet")

local operator = {}

---@class perigee.Operator
---@field c any The perix_operator.
---@field texts string[]? What that points to.
---@field dtype string? What the elements are converted to.
local Operator = { __tostring = function() return "operator" end }

--- Those whose text has passed the check. This grows no faster than their kernels, which also stay loaded.
---@type table<string, perigee.Operator>
local expressions = {}

---@param where string
---@param given any What the user gave, or what this function made of that.
---@param array perigee.Array
---@param world perigee.World? In which to read a function's upvalues.
---@return perigee.Operator
function operator.resolve(where, given, array, world)
  if getmetatable(given) == Operator then return given end
  if type(given) == "function" then
    world = world or lazy.require("perigee.translate.world").new()
    return setmetatable(lazy.require("perigee.ops.translated").operator(where, world, given, array), Operator)
  end
  if type(given) ~= "string" or not given:find("%S") then
    local message = '%s: expected a function of two elements, or a CUDA expression in a and b, such as "a + b", got %s'
    errors.raise(message, where, errors.describe(given))
  end
  if not expressions[given] then
    snippet.check(where, given)
    expressions[given] = { c = ffi.new("perix_operator", given) }
  end
  return expressions[given]
end

return operator
