-- gpu.cdef: one text that declares types both to the FFI and to kernels.

local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")

local cdef = {}

--- The texts so far, in order and as a set.
local texts = {}

local SCALARS = {
  char = "signed char", uchar = "unsigned char", short = "short", ushort = "unsigned short", int = "int",
  uint = "unsigned int", long = "long", ulong = "unsigned long", longlong = "long long",
  ulonglong = "unsigned long long", float = "float", double = "double",
}

--- The type that a typedef or a tag names, if it is complete.
---@param name string
---@return ffi.ctype*?
local function look_up(name)
  local ok, found = pcall(ctypes.typeof, name)
  if not ok then ok, found = pcall(ctypes.typeof, "struct " .. name) end
  return ok and ffi.sizeof(found) and found or nil
end

--- Declares one of CUDA's vector types, unless the name is none of theirs.
---@param where string
---@param name string
local function declare_vector(where, name)
  local stem, digit = name:gsub("^dim3$", "uint3"):match("^(%l+)([1-4])$")
  if not SCALARS[stem] then return end
  local count, size = tonumber(digit), ffi.sizeof(SCALARS[stem])
  local alignment, earlier = count % 2 == 1 and size or math.min(count * size, 16), look_up(name)
  if not earlier then
    ffi.cdef(("typedef struct __attribute__((aligned(%d))) %s { %s %s; } %s;"):format(alignment, name, SCALARS[stem],
      ("x, y, z, w"):sub(1, 3 * count - 2), name))
  elseif ffi.sizeof(earlier) ~= count * size or ffi.alignof(earlier) ~= alignment then
    errors.raise("%s: the FFI already has a %s, without CUDA's size of %d and alignment of %d; leave that one out",
      where,
      name, count * size, alignment)
  end
end

--- Only the line breaks stay, so that the FFI's messages have the right lines.
---@param text string
---@return string
local function blank(text) return " " .. text:gsub("[^\n]", "") end

---@param text string
---@return string
local function without_comments(text)
  local parts, at = {}, 1
  while true do
    local first = text:find("/[/*]", at)
    local last = first and select(2, text:find(text:sub(first + 1, first + 1) == "/" and "[^\n]*" or ".-%*/",
      first + 2))
    if not (first and last) then return table.concat(parts) .. text:sub(at) end
    parts[#parts + 1], at = text:sub(at, first - 1) .. blank(text:sub(first, last)), last + 1
  end
end

--- A struct's members, less what only C++ has: methods and default values.
---@param body string Between the braces.
---@return string
local function plain_members(body)
  body = body:gsub("[^;{}]-__device__[^;{}]*%b{}", blank):gsub("[^;{}]-__device__[^;{}]*;", blank)
  local parts, at = {}, 1
  while at <= #body do
    -- Brackets hide the commas and semicolons inside them.
    local group = body:match("^%b{}", at) or body:match("^%b()", at) or body:match("^%b[]", at)
    parts[#parts + 1] = group or body:match("^[%w_]+", at) or body:match("^%s+", at) or body:sub(at, at)
    at = at + #parts[#parts]
  end
  local first, is_default = nil, false
  for n, part in ipairs(parts) do
    first = first or part:find("^[%w_]") and part or nil
    local is_record = first == "struct" or first == "union"
    is_default = part ~= "," and part ~= ";" and first ~= "static"
      and (is_default or part == "=" or part:find("^{") and not is_record and first ~= "enum")
    if is_default then
      parts[n] = blank(part)
    elseif is_record and part:find("^{") then
      parts[n] = "{" .. plain_members(part:sub(2, -2)) .. "}"
    end
    if part == ";" then first = nil end
  end
  return table.concat(parts)
end

--- The text in the C that the FFI reads.
---@param text string
---@return string
local function as_c(text)
  text = ("\n" .. without_comments(text)):gsub("\n[ \t]*#[ \t]*(%a*)([^\n]*)", function(directive, rest)
    if directive == "include" or directive == "pragma" and rest:find("^%s*once") then return "\n" end
    if directive == "pragma" then return nil end
    errors.raise("cdef: the FFI has no #%s; for a constant, write enum { N = 4 };", directive)
  end):sub(2)
  text = text:gsub("%f[%w_]__align__%s*(%b())", "__attribute__((aligned%1))")
    :gsub("%f[%w_]alignas%s*(%b())", "__attribute__((aligned%1))"):gsub("%f[%w_]constexpr%f[^%w_]", "const")
  -- In C++ a tag is a type's name too.
  local typedefs = {}
  for keyword, heading in text:gsub("__attribute__%s*%b()", ""):gmatch("%f[%w_](%l+)%s+([%a_][%w_]*)%s*{") do
    if keyword == "struct" or keyword == "union" or keyword == "enum" then
      typedefs[#typedefs + 1] = ("typedef %s %s %s; "):format(keyword, heading, heading)
    end
  end
  return table.concat(typedefs) .. text:gsub("([^;{}]*)(%b{})", function(heading, body)
    if not (heading:find("%f[%w_]struct%f[^%w_]") or heading:find("%f[%w_]union%f[^%w_]")) then return nil end
    return heading .. "{" .. plain_members(body:sub(2, -2)) .. "}"
  end)
end

--- Declares types to the FFI. Kernels get them with `#include <perigee/cdef.h>`.
---@param text string
---@return string text
function cdef.declare(text)
  if type(text) ~= "string" or text:find("%z") then
    errors.raise("cdef: expected C declarations, got %s", errors.describe(text))
  end
  if texts[text] then return text end
  local plain = as_c(text)
  for name in plain:gmatch("[%w_]+") do declare_vector("cdef", name) end
  local ok, problem = pcall(ffi.cdef, plain)
  if not ok then errors.raise("cdef: %s", (tostring(problem):gsub("^[^\n]-:%d+: ", ""))) end
  texts[#texts + 1], texts[text] = text, true
  return text
end

--- The type that has this name in the FFI or among CUDA's vector types, if any.
---@param where string
---@param name string
---@return ffi.ctype*?
function cdef.named(where, name)
  local bare = name:match("^struct ([%a_][%w_]*)$") or name:match("^[%a_][%w_]*$")
  if bare and not look_up(bare) then declare_vector(where, bare) end
  return bare and look_up(bare)
end

--- A kernel's source, with the texts so far in place of the first line that includes them.
---@param source string
---@param file_name string
---@return string
function cdef.expand(source, file_name)
  local line, is_included = 0, false
  return (source:gsub("[^\n]*\n?", function(text)
    line = line + 1
    if not text:find("^%s*#%s*include%s*[<\"]perigee/cdef%.h[>\"]") then return nil end
    if is_included then return "\n" end
    is_included = true
    local all = table.concat(texts, "\n"):gsub("#%s*pragma%s+once", "")
    return ('#line 1 "perigee/cdef.h"\n%s\n#line %d "%s"\n'):format(all, line + 1, file_name)
  end))
end

return cdef
