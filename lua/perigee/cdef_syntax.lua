-- Rewrites the text of a gpu.cdef in the C that the FFI reads, with the layout that C++ gives it.

local c_text = require("perigee.c_text")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")

local blank = c_text.blank

--- Names that kernels have and the FFI lacks. It has no 16-bit floats, so a member holds the bits.
local ALIASES = {
  uint = "unsigned int", ushort = "unsigned short", ulong = "unsigned long", uchar = "unsigned char",
  __half = "uint16_t", __nv_bfloat16 = "uint16_t",
}

local INTEGERS = { int = true, unsigned = true, short = true, char = true, bool = true }

---@param text string
---@param word string
---@return boolean
local function has_word(text, word) return text:find("%f[%w_]" .. word .. "%f[^%w_]") ~= nil end

--- Leaves out what only the compiler needs: #include, #pragma once and an include guard.
---@param text string
---@return string
local function without_directives(text)
  local before, _, inner, after = text:match("^(%s*#%s*ifndef%s+([%w_]+)%s+#%s*define%s+%2[ \t]*\n)(.*)(#%s*endif%s*)$")
  if before then text = blank(before) .. inner .. blank(after) end
  return (("\n" .. text):gsub("\n[ \t]*#[ \t]*(%a*)([^\n]*)", function(directive, rest)
    if directive == "include" or directive == "pragma" and rest:find("^%s*once") then return "\n" end
    if directive == "pragma" then return nil end
    errors.raise("cdef: the FFI has no #%s; for a constant, write enum { N = 4 };", directive)
  end):sub(2))
end

---@param text string A declaration of members.
---@return string
local function without_defaults(text)
  local parts, is_default = {}, false
  for part in c_text.parts(text) do
    is_default = part ~= "," and part ~= ";" and (is_default or part == "=" or part:find("^{") ~= nil)
    parts[#parts + 1] = is_default and blank(part) or part
  end
  return table.concat(parts)
end

local rewrite_scope

--- A declaration that defines a struct, a union or an enum.
---@param declaration perigee.Declaration
---@param keyword string
---@param is_member boolean
---@param tags string[] Receives a typedef for each tag, which in C++ is a type's name too.
---@return string text
---@return boolean takes_room
local function rewrite_definition(declaration, keyword, is_member, tags)
  local before, body, after = declaration.text:match("^(.-)(%b{})(.*)$")
  local name = declaration.head:match(keyword .. "%s+([%a_][%w_]*)")
  local base = declaration.head:match(":%s*(.-)%s*$")
  if base and keyword == "enum" and (base == "int" or base == "int32_t") then
    before = before:gsub(":.*", blank)
  elseif base and keyword == "enum" and name and after:find("^%s*;") then
    -- The FFI's enums all have 32 bits.
    tags[#tags + 1] = ("typedef %s %s; "):format(base, name)
    return blank(before) .. "enum " .. body .. after, false
  elseif base then
    errors.raise("cdef: the FFI cannot derive %s from %s; make that a member, or use the module's m:ctype",
      name or "a type", base)
  end
  if name then tags[#tags + 1] = ("typedef %s %s %s; "):format(keyword, name, name) end
  if keyword ~= "enum" then
    local members, takes_room = rewrite_scope(body:sub(2, -2), true, tags)
    body = "{" .. members .. (takes_room and "}" or " char : 8; }") -- In C++ an empty struct has one byte.
  end
  if not is_member then return before .. body .. after, false end
  if after:find("^%s*;") and (name or keyword == "enum") then
    -- This only declares a type, but the FFI would take it for an anonymous member.
    return ("static const int __perigee_%d = sizeof(%s%s)%s"):format(#tags, before, body, after), false
  end
  return before .. body .. without_defaults(after), true
end

---@param declaration perigee.Declaration
---@param is_member boolean
---@param tags string[]
---@return string text
---@return boolean takes_room
local function rewrite(declaration, is_member, tags)
  local text, head = declaration.text, declaration.head
  if is_member and has_word(head, "virtual") then
    errors.raise("cdef: a struct with virtual functions cannot be shared with the FFI")
  end
  local is_prototype = not (is_member or text:find("}$") or text:find("__device__") or text:find("__global__")
    or has_word(head, "static_assert"))
  if declaration.is_function and not is_prototype or head:find("^%s*%l+%s*:$") or head:find("^%s*;?$") then
    return blank(text), false
  end
  local before, inner = text:match('^(%s*extern%s*"C"%s*){(.*)}%s*;?$')
  if before then return blank(before) .. rewrite_scope(inner, false, tags), false end
  for _, keyword in ipairs(text:find("%b{}") and { "struct", "union", "enum" } or {}) do
    if (head .. ":"):find("%f[%w_]" .. keyword .. "%f[^%w_]%s*[%w_]*%s*:") then
      return rewrite_definition(declaration, keyword, is_member, tags)
    end
  end
  local space, alias, meaning = text:match("^(%s*)using%s+([%w_]+)%s*=(.*);$")
  if alias and not is_member then return ("%stypedef %s %s;"):format(space, meaning, alias), false end
  if has_word(head, "static") or not is_member and has_word(head, "const") and head:find("=") then
    -- The FFI's only constants are small integers, and only those can size an array.
    local last_type = head:match("([%w_]+)%s+[%w_]+%s*=") or ""
    if not (INTEGERS[last_type] or last_type:find("^u?int%d+_t$") or last_type == "size_t") or last_type:find("64") then
      return blank(text), false
    end
    return (has_word(head, "static") and "" or "static ") .. text:gsub("%f[%w_]size_t", "unsigned", 1), false
  end
  if not is_member or head:find("^%s*#") then return text, false end
  return without_defaults(text), true
end

---@param text string
---@param is_member boolean Whether it is a struct's body.
---@param tags string[]
---@return string text
---@return boolean takes_room
function rewrite_scope(text, is_member, tags)
  local parts, takes_room, constants = {}, false, {}
  local function substitute(expression) return (expression:gsub("[%w_]+", constants)) end
  for n, declaration in ipairs(c_text.declarations(text)) do
    local part, has_data = rewrite(declaration, is_member, tags)
    -- The FFI does not look among a struct's own constants for the size of an array.
    part = part:gsub("%b[]", substitute):gsub("^%s*static[^={]*=[^;]*", function(constant)
      local before, name, value = constant:match("^(.-([%w_]+)%s*=)(.*)$")
      constants[name] = is_member and "(" .. substitute(value):gsub("\n", " ") .. ")" or nil
      return is_member and before .. substitute(value) or nil
    end)
    parts[n], takes_room = part, takes_room or has_data
  end
  return table.concat(parts), takes_room
end

--- `alignas` takes a number or a type.
---@param argument string With its parentheses.
---@return string
local function aligned(argument)
  local is_type = pcall(ctypes.typeof, argument:sub(2, -2))
  return ("__attribute__((aligned(%s%s)))"):format(is_type and "__alignof__" or "", argument)
end

---@param text string
---@return string
return function(text)
  text = without_directives(c_text.plain(text)):gsub("%f[%w_]std%s*::", " ")
    :gsub("[%w_]+", { constexpr = "const", class = "struct" })
    :gsub("%f[%w_]enum(%s+)struct%f[^%w_]", "enum%1")
    :gsub("%f[%w_]__align__%s*(%b())", aligned):gsub("%f[%w_]alignas%s*(%b())", aligned)
    :gsub('%f[%w_](extern%s*"C"%s*%b{})', "%1;")
  local tags = {}
  text = rewrite_scope(text, false, tags)
  for name, meaning in pairs(ALIASES) do
    if has_word(text, name) and not text:find("typedef[^;{]*%f[%w_]" .. name .. "%s*;") then
      table.insert(tags, 1, ("typedef %s %s; "):format(meaning, name))
    end
  end
  return table.concat(tags) .. text
end
