-- Takes C++ declarations apart, as far as that can be done without knowing their types.

local c_text = {}

--- Only the line breaks stay, so that later messages have the right lines.
---@param text string
---@return string
function c_text.blank(text) return " " .. text:gsub("[^\n]", "") end

--- Where the comment, literal or word that starts at `at` ends. A number may have apostrophes between its digits.
---@param text string
---@param at integer
---@return integer
local function token_end(text, at)
  local quote = text:match("^['\"]", at)
  if not (quote or text:find("^//", at)) then
    return text:match("^/%*.-%*()/", at) or (text:match("^%d[%w_']*()", at) or text:match("^.[%w_]*()", at)) - 1
  end
  repeat
    at = text:find("[\\\n" .. (quote or "") .. "]", at + 1) or #text + 1
    local is_escape = text:find("^\\", at)
    if is_escape then at = at + (text:find("^\\\r\n", at) and 2 or 1) end
  until not is_escape
  return text:sub(at, at) == quote and at or at - 1
end

--- The text without comments, and with no bracket or separator inside a literal.
---@param text string
---@return string
function c_text.plain(text)
  local parts, at = {}, 1
  for first in function() return (text:find("[/'\"%w_]", at)) end do
    local last = token_end(text, first)
    local token = text:sub(first, last)
    if token:find("^/[/*]") then
      token = c_text.blank(token)
    elseif token:find("^['\"]") then
      token = token:gsub("[][(){};,=]", function(mark) return ("\\%03o"):format(mark:byte()) end)
    elseif token:find("^%d") then
      token = token:gsub("'", "")
    end
    parts[#parts + 1], at = text:sub(at, first - 1) .. token, last + 1
  end
  return table.concat(parts) .. text:sub(at)
end

---@class perigee.Declaration
---@field text string
---@field head string What comes before the first braces, with attributes and an access label taken out.
---@field is_function boolean

local ATTRIBUTES = { __attribute__ = true, __align__ = true, alignas = true, __declspec = true }

--- Splits plain text into words, spaces, single marks, and brackets with all that they hold.
---@param text string
---@return fun(): string?
function c_text.parts(text)
  local at = 1
  return function()
    local part = text:match("^%b{}", at) or text:match("^%b()", at) or text:match("^%b[]", at)
      or text:match("^[%w_]+", at) or text:match("^%s+", at) or text:match("^#[^\n]*", at) or text:match("^.", at)
    at = at + #(part or "")
    return part
  end
end

--- The declarations of a file or of a struct's body. A directive and an access label each count as one.
---@param text string Plain.
---@return perigee.Declaration[]
function c_text.declarations(text)
  local list, parts, head, previous, nature = {}, {}, {}, "", nil
  local is_past_head, has_initialisers = false, false
  local function finish()
    list[#list + 1] = { text = table.concat(parts), head = table.concat(head), is_function = nature == "function" }
    parts, head, previous, nature, is_past_head, has_initialisers = {}, {}, "", nil, false, false
  end
  for part in c_text.parts(text) do
    local mark = part:sub(1, 1)
    local is_attribute = ATTRIBUTES[part] or mark == "(" and ATTRIBUTES[previous]
    parts[#parts + 1], is_past_head = part, is_past_head or mark == "{"
    if not (is_past_head or is_attribute) then head[#head + 1] = part end
    if part == "operator" or mark == "(" and not is_attribute and not part:find("^%(%s*[*&]") then
      nature = nature or "function"
    elseif part == "=" or mark == "{" or part:find("^%(%s*[*&]") or part == "typedef" or part == ":" then
      nature = nature or part ~= ":" and "data" or nil
    end
    has_initialisers = has_initialisers or part == ":" and previous:find("^%(") ~= nil
    -- In `P() : x{1} {}`, the first braces are not the body.
    local is_body = mark == "{" and nature == "function" and not (has_initialisers and previous:find("^[%w_]"))
    local is_label = part == ":" and (previous == "public" or previous == "private" or previous == "protected")
    if part == ";" or is_body or is_label or mark == "#" and previous == "" then
      finish()
    elseif not part:find("^%s") then
      previous = part
    end
  end
  finish()
  return list
end

return c_text
