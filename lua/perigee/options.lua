-- Checks the table of options that a function takes last.

local errors = require("perigee.errors")

local options = {}

local NONE = {}

local SYNONYMS = { dim = "dims", dims = "dim" }

--- A copy of the options, in which the key has its other name.
---@param where string
---@param given table
---@param key string
---@return table
local function renamed(where, given, key)
  if type(given[SYNONYMS[key]]) ~= "nil" then errors.raise("%s: give 'dim' or 'dims', but not both", where) end
  local copy = {}
  for own, value in pairs(given) do copy[own == key and SYNONYMS[key] or own] = value end
  return copy
end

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
    if not wanted and allowed[SYNONYMS[key]] then
      return options.check(where, renamed(where, given, key), allowed)
    elseif not wanted then
      errors.raise("%s: unknown option '%s'%s", where, tostring(key), errors.suggest(key, allowed))
    elseif wanted ~= true and type(value) ~= wanted then
      errors.raise("%s: option '%s' takes a %s, got %s", where, key, wanted, errors.describe(value))
    end
  end
  return given
end

return options
