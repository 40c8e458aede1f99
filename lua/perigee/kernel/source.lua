-- Works out what `gpu.module` was given: source, a file or precompiled code, and the compiler's options.

local errors = require("perigee.errors")
local options = require("perigee.options")

local source = {}

---@class perigee.ModuleOptions
---@field defines table<string, string|number|boolean>?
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
  for position, word in pairs(list) do
    if type(position) ~= "number" or type(word) ~= "string" or not word:find("^%Z+$") then
      errors.raise("%s: option '%s' takes a string or a list of them, got %s", where, key, errors.describe(word))
    end
  end
  return list
end

---@param where string
---@param name any
---@param value any
---@return string?
local function macro_text(where, name, value)
  if type(name) ~= "string" or not name:find("^[%a_][%w_]*$") then
    errors.raise("%s: option 'defines' takes macro names as keys, got %s", where, errors.describe(name))
  end
  if type(value) == "boolean" then return value and "1" or nil end
  if type(value) == "number" and math.abs(value) < math.huge then
    return (value % 1 == 0 and math.abs(value) < 2 ^ 63 and "%.0f" or "%.17g"):format(value)
  end
  if type(value) ~= "string" or value:find("[%z\r\n]") or value:find("\\$") then
    local words = "%s: the define %s takes a finite number, a boolean or one line of text, got %s"
    errors.raise(words, where, name, errors.describe(value))
  end
  return value
end

--- As a -D option, a name such as T would break NVRTC's own header, which comes before the source.
---@param where string
---@param defines table
---@return string
local function write_defines(where, defines)
  local lines = {}
  for name, value in pairs(defines) do
    local text = macro_text(where, name, value)
    if text and name ~= "NDEBUG" then lines[#lines + 1] = ("#define %s %s\n"):format(name, text) end
  end
  table.sort(lines) -- They are part of the cache's key.
  return #lines > 0 and table.concat(lines) .. "#line 1\n" or ""
end

---@param where string
---@param given perigee.ModuleOptions
---@param path string?
---@return string[]
local function list_flags(where, given, path)
  local flags = {}
  if given.defines and given.defines.NDEBUG then flags[1] = "-DNDEBUG" end -- That header is where assert comes from.
  if given.check_bounds then flags[#flags + 1] = "-DPERIGEE_CHECK_BOUNDS" end
  if path then flags[#flags + 1] = "-I" .. (path:match("^(.*)/") or ".") .. "/" end
  for _, folder in ipairs(word_list(where, "include", given.include)) do flags[#flags + 1] = "-I" .. folder end
  for _, flag in ipairs(word_list(where, "flags", given.flags)) do flags[#flags + 1] = flag end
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

--- A cubin, a fat binary, or PTX.
---@param text string
---@return boolean
local function is_precompiled(text)
  local magic = text:sub(1, 4)
  return magic == "\127ELF" or magic == "\80\237\85\186" or ("\n" .. text):find("\n[ \t]*%.version%s+%d") ~= nil
end

--- Gives each function that the signature declares an empty body, so that the compiler describes it.
---@param signature string
---@return string
local function define_declared(signature)
  local text = (signature .. "\n;"):gsub("%f[%w_]__global__%f[^%w_]", "")
  return (text:gsub("%f[%w_](void%s+[%w_]+%s*%b())(%s*);", "__global__ %1%2 {}"))
end

---@param where string
---@param given any Source, precompiled code, or the path of either.
---@param choices any
---@return perigee.Source
function source.resolve(where, given, choices)
  if type(given) ~= "string" then
    errors.raise("%s: expected CUDA source or the path of a file, got %s", where, errors.describe(given))
  end
  choices = options.check(where, choices, OPTIONS)
  local text, path = given, not given:find("[%z\n{;]") and given or nil
  if path then
    local contents, problem = source.read(path)
    text = contents or errors.raise("%s: cannot read %s", where, problem) --[[@as string]]
  end
  local image = is_precompiled(text) and text or nil
  if image and not choices.signature then
    errors.raise("%s: PTX or a cubin needs the option 'signature', such as \"void step(float* x, int n)\"", where)
  elseif choices.signature and not image then
    errors.raise("%s: the option 'signature' is for PTX or a cubin; source code declares its own kernels", where)
  end
  text = image and define_declared(choices.signature) or text:gsub("^\239\187\191", "")
  if text:find("%z") then errors.raise("%s: %s has a NUL byte, so it is not source code", where, path or "the text") end
  return {
    text = text,
    defines = write_defines(where, choices.defines or {}),
    file_name = image and "<signature>" or path or source.INLINE_NAME,
    flags = list_flags(where, choices, path),
    image = image,
    inline = not (path or image),
  }
end

return source
