-- Finds the names that could finish a line. It only reads tables, so none of the user's code runs.

local handle = require("perigee.array.handle")
local complete_path = require("perigee.cli.complete_path")
local errors = require("perigee.errors")
local help_index = require("perigee.help_index")
local session = require("perigee.cli.session")
local tokenize = require("perigee.cli.tokens")

local KEYWORDS = "and break do else elseif end false for function goto if in local nil not or repeat return then true "
  .. "until while"
--- A chain of __index tables may be a cycle.
local MAX_ANCESTORS = 16
--- Stands for the result of a call, which is most often an array.
local UNKNOWN = {}

--- The tables in which a value's fields are looked for, nearest first.
---@param value any
---@return table[]
local function tables_of(value)
  local found = {}
  for _ = 1, MAX_ANCESTORS do
    if type(value) == "table" then found[#found + 1] = value end
    local meta = debug.getmetatable(value)
    value = meta and rawget(meta, "__index")
    if type(value) ~= "table" then break end
  end
  return found
end

---@param value any
---@param key any
---@return any
local function field(value, key)
  if rawequal(value, UNKNOWN) or type(key) == "number" and handle.is(value) then return UNKNOWN end
  for _, holder in ipairs(tables_of(value)) do
    local found = rawget(holder, key)
    if type(found) ~= "nil" then return found end
  end
end

--- The value of the expression that ends with token `i`.
---@param tokens perigee.Token[]
---@param i integer
---@return any
local function resolve(tokens, i)
  local token, before = tokens[i], i > 1 and tokens[i - 1].text
  if not token then return nil end
  if token.kind == "name" then
    if before == "." then return field(resolve(tokens, i - 2), token.text) end
    if session.locals[token.text] then return field(session.environment, token.text) end
    local global = field(_G, token.text)
    if type(global) == "nil" then return session.defaults[token.text] end
    return global
  end
  if token.text == "]" and i > 3 and tokens[i - 2].text == "[" then
    local key = tonumber(before) or tokens[i - 1].kind == "string" and tokens[i - 1].text:sub(2, -2)
    if key then return field(resolve(tokens, i - 3), key) end
  end
  return (token.text == ")" or token.text == "]") and UNKNOWN or nil
end

---@param value any
---@param separator string
---@param add fun(name: any)
local function add_members(value, separator, add)
  if rawequal(value, UNKNOWN) or handle.is(value) then
    for _, row in ipairs(help_index.rows) do add(row.name:match(separator == ":" and "^a:(.*)" or "^a[.:](.*)")) end
    return
  end
  for _, holder in ipairs(tables_of(value)) do
    for name, member in next, holder do
      if separator == "." or errors.is_callable(member) then add(name) end
    end
  end
end

---@param source string The entry, up to the cursor.
---@return string[] names Sorted.
---@return string typed The start that they share with the source's end.
return function(source)
  local tokens = tokenize(source)
  local last, typed = tokens[#tokens], ""
  if last and last.open and last.text:find("^['\"]") then return complete_path(last.text) end
  if last and last.last == #source then
    if last.kind == "name" then
      typed = table.remove(tokens).text
    elseif last.kind ~= "symbol" then
      return {}, ""
    end
  end

  local names, seen = {}, {}
  ---@param name any
  local function add(name)
    if type(name) ~= "string" or seen[name] or name:sub(1, #typed) ~= typed then return end
    if not name:find(typed == "" and "^%a[%w_]*$" or "^[%w_\128-\255]+$") then return end
    names[#names + 1], seen[name] = name, true
  end

  local separator = tokens[#tokens] and tokens[#tokens].text
  if separator == "." or separator == ":" then
    add_members(resolve(tokens, #tokens - 1), separator, add)
  else
    add_members(_G, ".", add)
    add_members(session.locals, ".", add)
    add_members(session.defaults, ".", add)
    for keyword in KEYWORDS:gmatch("%S+") do add(keyword) end
  end
  table.sort(names)
  return names, typed
end
