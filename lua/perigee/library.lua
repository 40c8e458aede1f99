-- Finds and loads libperigee, once for each Lua state, and declares its functions.

local ffi = require("ffi")

local VERSION = "0.1.0"

local registry = debug.getregistry()
if registry["perigee.library"] then return registry["perigee.library"] end

---@return string
local function locate()
  local installed, tried = package.searchpath("libperigee", package.cpath)
  if installed then return installed end
  local checkout = debug.getinfo(1, "S").source:match("^@(.-)lua/perigee/library%.lua$")
  local built = checkout and package.searchpath("libperigee", checkout .. "build/release/?.so")
  return built or error("perigee: libperigee.so is not built; run `make` in the checkout. Tried:" .. tried, 0)
end

local path = locate()
---@type table<string, any>
local C = ffi.load(path:find("/", 1, true) and path or "./" .. path) --[[@as any]]
ffi.cdef("const char *perix_cdef(void);")
ffi.cdef(ffi.string(C.perix_cdef()))

local found = ffi.string(C.peri_version())
if found ~= VERSION then
  error(("perigee: the Lua modules are version %s but %s is version %s; rebuild it"):format(VERSION, path, found), 0)
end

registry["perigee.library"] = C
return C
