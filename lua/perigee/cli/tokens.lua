-- Splits Lua source, which may be unfinished, into tokens.

---@class perigee.Token
---@field kind "name"|"number"|"string"|"comment"|"symbol" A keyword counts as a name.
---@field text string
---@field first integer
---@field last integer
---@field open boolean Whether it is a string or a comment that more text would go on with.

---@param source string
---@param at integer The opening quote.
---@return integer?
local function closing_quote(source, at)
  local quote = source:sub(at, at)
  local found = source:find("[\\" .. quote .. "]", at + 1)
  while found and source:sub(found, found) ~= quote do
    found = source:find("[\\" .. quote .. "]", found + 2)
  end
  return found
end

---@param source string
---@param at integer
---@return string kind
---@return integer? last Nil if the source ends first.
local function scan(source, at)
  ---@param pattern string
  ---@return integer?
  local function reach(pattern) return (select(2, source:find(pattern, at))) end

  local comment = reach("^%-%-")
  local level = source:match("^%[(=*)%[", comment and comment + 1 or at)
  if level then return comment and "comment" or "string", reach("%]" .. level .. "%]") end
  if comment then return "comment", reach("\n") end
  if reach("^['\"]") then return "string", closing_quote(source, at) end
  if reach("^%.?%d") then return "number", reach("^[%w.]+") end
  local name = reach("^[%w_\128-\255]+")
  if name then return "name", name end
  return "symbol", reach("^%.%.%.?") or reach("^::") or reach("^[=~<>]=") or at
end

--- Comments are left out, but for one that is open.
---@param source string
---@return perigee.Token[]
return function(source)
  local tokens, at = {}, source:find("%S")
  while at do
    local kind, found = scan(source, at)
    local last = found or #source
    if kind ~= "comment" or not found then
      tokens[#tokens + 1] = { kind = kind, text = source:sub(at, last), first = at, last = last, open = not found }
    end
    at = source:find("%S", last + 1)
  end
  return tokens
end
