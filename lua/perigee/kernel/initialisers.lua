-- Finds the names that a member's default value is computed from. Only the source's text has them.

local c_text = require("perigee.c_text")
local source = require("perigee.kernel.source")

local initialisers = {}

--- Adds a text to a list, and then the headers that it includes by a quoted name.
---@param texts table
---@param text string
---@param folders string[]
local function gather(texts, text, folders)
  if texts[text] then return end
  texts[#texts + 1], texts[text] = text, true
  for name in text:gmatch('#%s*include%s*"([^"\n]+)"') do
    for _, folder in ipairs(folders) do
      local path = name:find("^/") and name or folder .. "/" .. name
      local header = source.read(path)
      if header then
        gather(texts, header, { path:match("^(.*)/"), unpack(folders) })
        break
      end
    end
  end
end

--- What follows the member's name in its declaration, or nil if the body does not declare it.
---@param body string
---@param member string
---@return string?
local function initialiser_in(body, member)
  for _, declaration in ipairs(c_text.declarations(body)) do
    local found, is_value
    for part in c_text.parts(declaration.is_function and "" or declaration.text) do
      if part == "," or part == ";" then
        if found then return found end
        is_value = false
      end
      is_value = is_value or part == "=" or part:find("^{")
      found = found and (is_value and found .. part or found) or not is_value and part == member and "" or nil
    end
  end
end

--- The unqualified names in a member's default. If no struct of that name declares it, then a base class or an unnamed
--- struct does, and any will do.
---@param module perigee.Module
---@param struct string?
---@param member string
---@return string[]
function initialisers.inputs(module, struct, member)
  local texts, folders, own, others = {}, {}, nil, ""
  for _, flag in ipairs(module._source.flags) do folders[#folders + 1] = flag:match("^%-I(.+)") end
  gather(texts, module._text, folders)
  struct = struct and struct:gsub("<.*", ""):match("[^:]*$")
  for _, text in ipairs(texts) do
    text = text:find(member, 1, true) and c_text.plain(text):gsub("%f[%w_]class%f[^%w_]", "struct") or ""
    for heading, at in text:gmatch("%f[%w_]struct%f[^%w_]([^;{}]*)(){") do
      local body, alias = text:match("^(%b{})%s*([%w_]*)", at)
      local found = body and initialiser_in(body:sub(2, -2), member)
      if found and (alias == struct or heading:match("^[^:]*"):match("([%w_]+)%s*$") == struct) then own = found end
      others = others .. " " .. (found or "")
    end
  end
  local names, text = {}, (own or others):gsub("this%s*%->", " "):gsub('"[^"]*"', " ")
  for name in text:gsub("%->", "."):gsub("::", "."):gsub("%.%s*[%w_]+", " "):gmatch("%f[%w_][%a_][%w_]*") do
    names[#names + 1] = name
  end
  return names
end

return initialisers
