-- Checks the table of options that a function takes last.

local errors = require("perigee.errors")

local options = {}

local NONE = {}

--- Gives the table back, or an empty one for nil. An unknown key, or a value of the wrong type, is an error.
---@param where string The function's name, for messages.
---@param given any
---@param allowed table<string, string|true> For each key the Lua type that it takes, or true for any.
---@return table<string, any>
function options.check(where, given, allowed)
  if type(given) == "nil" then return NONE end
  if type(given) ~= "table" then
    errors.raise("%s: expected a table of options, got %s", where, errors.describe(given))
  end
  for key, value in pairs(given) do
    local wanted = allowed[key]
    if not wanted then
      errors.raise("%s: unknown option '%s'%s", where, tostring(key), errors.suggest(key, allowed))
    elseif wanted ~= true and type(value) ~= wanted then
      errors.raise("%s: option '%s' takes a %s, got %s", where, key, wanted, errors.describe(value))
    end
  end
  return given
end

return options
