-- Loads the floors' C library on a GPU. Each function of floors.h is here without its prefix, and raises if it fails.

local ffi = require("ffi")
local harness = require("bench.harness")

---@type table<string, function>
local floors = {}
if not harness.on_gpu then return floors end

local file = assert(io.open(assert(package.searchpath("bench.floors", (package.path:gsub("%.lua", ".h"))))))
local header = file:read("*a"):gsub("\n#[^\n]*", "")
file:close()
ffi.cdef(header)

local library = ffi.load((assert(package.searchpath("libfloors", package.cpath))))
for name in header:gmatch("floors_([%w_]+)%(") do
  local f = library["floors_" .. name]
  floors[name] = function(...)
    local problem = f(...)
    if problem ~= nil then error(("floors.%s: %s"):format(name, ffi.string(problem)), 2) end
  end
end

floors.open()
return floors
