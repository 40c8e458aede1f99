-- Prints the seconds that `require` takes, and then the first of NVIDIA's libraries that it loaded, or "none".

local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long[2]);")

---@return number
local function now()
  local time = ffi.new("long[2]") --[[@as any]]
  ffi.C.clock_gettime(1, time) -- CLOCK_MONOTONIC
  return tonumber(time[0]) + 1e-9 * tonumber(time[1])
end

local start = now()
require("perigee")
local seconds = now() - start
local maps = assert(io.open("/proc/self/maps")):read("*a")
print(seconds, maps:match("libcuda%.so") or maps:match("libnvrtc") or "none")
