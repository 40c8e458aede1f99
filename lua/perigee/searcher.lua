-- Adds the searcher through which `require` finds every perigee.* module. It keeps two promises that Lua's own do not.
--
-- A module that is first needed long after `require("perigee")` still comes from this folder, although the program may
-- have changed package.path or its working folder by then. And a module runs only once in a Lua state, although busted
-- empties package.loaded after each spec file: a second copy would have its own ctypes, scopes and anchors.

local ffi = require("ffi")

jit.off(true, true) -- This code runs once for each module, so compiling it would only slow `require`.

local PATH_MAX = 4096

-- The function is declared under a name of its own, so that it cannot clash with the program's declaration.
ffi.cdef('char *perigee_realpath(const char *, char *) __asm__("realpath");')

--- This folder as package.path spelled it. Chunk names keep that spelling, by which errors.lua knows Perigee's frames.
local chunk_prefix = debug.getinfo(1, "S").source:match("^@(.*)searcher%.lua$")
local buffer = ffi.new("char[?]", PATH_MAX)
--- This folder's absolute path, unless the modules do not come from files, as in a bundled program.
local folder = chunk_prefix and ffi.C.perigee_realpath(chunk_prefix .. ".", buffer) ~= nil and ffi.string(buffer) .. "/"

--- perigee.busted is left out because it must run again for each spec file, which gets a new luassert.
---@param name any
---@return boolean
local function is_ours(name)
  return type(name) == "string" and name:find("^perigee%.") ~= nil and name ~= "perigee.busted"
end

--- What each module returned. It starts with those that the program required ahead of `perigee` itself.
---@type table<string, any>
local modules = {}
for name, module in pairs(package.loaded) do
  if is_ours(name) and (type(module) == "table" or type(module) == "function") then modules[name] = module end
end

---@param name string
---@return function|string|nil chunk Or why there is none, as a line for the message of `require`.
local function find_chunk(name)
  if not folder then return package.preload[name] end
  local stem = name:gsub("^perigee%.", ""):gsub("%.", "/")
  local path = stem .. ".lua"
  local file, problem = io.open(folder .. path, "rb")
  if not file then
    path = stem .. "/init.lua"
    file = io.open(folder .. path, "rb")
  end
  if not file then return "\n\t" .. problem end
  local source = file:read("*a")
  file:close()
  return assert(load(source, "@" .. chunk_prefix .. path))
end

---@param name string
---@return function|string|nil loader
local function search(name)
  if not is_ours(name) then return nil end
  if modules[name] then return function() return modules[name] end end
  local chunk = find_chunk(name)
  if type(chunk) ~= "function" then return chunk end
  return function()
    local ok, result = pcall(chunk, name)
    if not ok then
      package.loaded[name] = nil -- Otherwise `require` would remember the failure, and never try again.
      error(result, 0)
    end
    modules[name] = result
    return result
  end
end

table.insert(package.loaders, 1, search)

--- `modules` says what has been loaded, which package.loaded may have forgotten.
modules["perigee.searcher"] = { modules = modules }
return modules["perigee.searcher"]
