-- gpu.cdef: one text that declares types both to the FFI and to kernels.

local ffi = require("ffi")
local as_c = require("perigee.cdef_syntax")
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

--- Declares types to the FFI. Kernels get them with `#include <perigee/cdef.h>`.
---@param text string
---@return string text
function cdef.declare(text)
  if type(text) ~= "string" then errors.raise("cdef: expected C declarations, got %s", errors.describe(text)) end
  if text:find("%z") then errors.raise("cdef: the text has a NUL byte; if it is UTF-16, save it as UTF-8") end
  local lines = text:gsub("^\239\187\191", ""):gsub("\r\n?", "\n")
  if texts[lines] then return text end
  local plain = as_c(lines)
  for name in plain:gmatch("[%w_]+") do declare_vector("cdef", name) end
  local ok, problem = pcall(ffi.cdef, plain)
  if not ok then
    errors.raise("cdef: %s%s", tostring(problem):gsub("^[^\n]-:%d+: ", ""), tostring(problem):find(" near ")
      and "; the FFI reads C, and a module's m:ctype gives a type that needs more of C++" or "")
  end
  texts[#texts + 1], texts[lines] = lines, true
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
