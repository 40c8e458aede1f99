-- Works out what `gpu.module` was given: source, a file or precompiled code, and the compiler's options.

local errors = require("perigee.errors")
local macros = require("perigee.kernel.macros")
local options = require("perigee.options")

local source = {}

---@class perigee.ModuleOptions
---@field defines table<string, string|integer|boolean|ffi.cdata*>?
---@field include (string|string[])? Folders to look for headers in.
---@field flags (string|string[])? NVRTC's options, one word each.
---@field check_bounds boolean? Whether perigee::view checks its indices.
---@field signature string? C declarations of what precompiled code holds.

---@class perigee.Source
---@field text string
---@field defines string What goes before the text.
---@field file_name string
---@field flags string[]
---@field image string? Precompiled code, which `text` only declares.
---@field inline boolean Whether the text was written in Lua.

local OPTIONS = { defines = "table", include = true, flags = true, check_bounds = "boolean", signature = "string" }

--- What diagnostics call text that is not from a file.
source.INLINE_NAME = "<source>"

---@param where string
---@param key string
---@param given any
---@return string[]
local function word_list(where, key, given)
  if type(given) == "nil" then return {} end
  local list = type(given) == "table" and given or { given }
  local count = 0
  for _ in pairs(list) do
    count = count + 1
    local word = list[count] -- A gap or a key that is no position leaves one of these nil.
    if type(word) ~= "string" or not word:find("^%Z+$") then
      errors.raise("%s: option '%s' takes a string or a list of them, got %s", where, key, errors.describe(word))
    end
  end
  return list
end

---@param where string
---@param given perigee.ModuleOptions
---@param path string?
---@return string[]
local function list_flags(where, given, path)
  local flags = {}
  -- NVRTC's own header defines assert, so this must come first.
  if given.defines and given.defines.NDEBUG then flags[1] = "-DNDEBUG" end
  if given.check_bounds then flags[#flags + 1] = "-DPERIGEE_CHECK_BOUNDS" end
  if path then flags[#flags + 1] = "-I" .. (path:match("^(.*)/") or ".") .. "/" end
  for _, folder in ipairs(word_list(where, "include", given.include)) do flags[#flags + 1] = "-I" .. folder end
  for _, flag in ipairs(word_list(where, "flags", given.flags)) do
    macros.check_flag(where, flag)
    flags[#flags + 1] = flag
  end
  return flags
end

--- The contents of a file, or nil and the reason.
---@param path string
---@return string?
---@return string?
function source.read(path)
  local file, problem = io.open(path, "rb")
  if not file then return nil, problem end
  local text, reason = file:read("*a")
  file:close()
  return text, reason and path .. ": " .. reason
end

--- Where the first token starts, past blanks and comments.
---@param text string
---@return integer
local function first_token(text)
  local at = 1
  while true do
    local after = text:match("^%s+()", at) or text:match("^//[^\n]*()", at) or text:match("^/%*.-%*/()", at)
    if not after then return at end
    at = after
  end
end

--- A cubin, a fat binary, or PTX, which must begin with its .version directive.
---@param text string
---@return boolean
local function is_precompiled(text)
  local magic = text:sub(1, 4)
  return magic == "\127ELF" or magic == "\80\237\85\186" or text:find("^%.version%s", first_token(text)) ~= nil
end

--- What diagnostics and __FILE__ call a file. Some bytes break a compiler there even when escaped: a carriage return
--- does g++, and a quotation mark or bad UTF-8 does NVRTC. As in a listing by ls, each becomes a question mark.
---@param path string
---@return string
local function printable(path)
  return (path:gsub('[%c"\\]', "?"):gsub("[\128-\255][\128-\191]*", function(character)
    local lead = character:byte()
    local length = lead >= 0xC2 and lead <= 0xF4 and (lead < 0xE0 and 2 or lead < 0xF0 and 3 or 4)
    return #character == length and character or "?"
  end))
end

--- Gives each function that the signature declares an empty body, so that the compiler emits its debug information.
---@param signature string
---@return string
local function define_declared(signature)
  local text = (signature .. "\n;"):gsub("%f[%w_]__global__%f[^%w_]", "")
  return (text:gsub("%f[%w_](void%s+[" .. macros.NAME_BYTES .. "]+%s*%b())(%s*);", "__global__ %1%2 {}"))
end

---@param where string
---@param given any Source, precompiled code, or the path of either.
---@param given_options any
---@return perigee.Source
function source.resolve(where, given, given_options)
  if type(given) ~= "string" then
    errors.raise("%s: expected %sCUDA source or the path of a file, got %s", where,
      where == "kernel" and "a Lua function, " or "", errors.describe(given))
  end
  given_options = options.check(where, given_options, OPTIONS)
  local contents, problem = nil, nil
  if not given:find("%z") then contents, problem = source.read(given) end
  if not contents and not given:find("[%z\n{;]") then errors.raise("%s: cannot read %s", where, problem) end
  local text, path = (contents or given):gsub("^\239\187\191", ""), contents and given
  local image = is_precompiled(text) and text or nil
  if image and not given_options.signature then
    errors.raise("%s: PTX or a cubin needs the option 'signature', such as \"void step(float* x, int n)\"", where)
  elseif given_options.signature and not image then
    errors.raise("%s: the option 'signature' is for PTX or a cubin; source code declares its own kernels", where)
  end
  text = image and define_declared(given_options.signature) or text
  if text:find("%z") then
    errors.raise("%s: %s has a NUL byte, so it is not source code; if it is UTF-16, save it as UTF-8", where,
      path or "the text")
  end
  return {
    text = text,
    defines = macros.lines(where, given_options.defines or {}),
    file_name = image and "<signature>" or path and printable(path) or source.INLINE_NAME,
    flags = list_flags(where, given_options, path),
    image = image,
    inline = not (path or image),
  }
end

return source
