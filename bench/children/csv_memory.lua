-- Loads the CSV file that is given into host memory. Prints the seconds, and then the growth of the process's peak
-- memory over the result's size.

local gpu = require("perigee")
local C = require("perigee.clib")

---@param field string
---@return number
local function bytes_of(field)
  local file = assert(io.open("/proc/self/status"))
  local kib = file:read("*a"):match(field .. ":%s*(%d+)")
  file:close()
  return 1024 * kib
end

gpu.empty({ 1 }, { memory = "host" }):free()
local before, start = bytes_of("VmRSS"), C.perix_now()
local matrix = gpu.load(arg[1], { memory = "host" })
print(C.perix_now() - start, (bytes_of("VmHWM") - before) / (8 * matrix:numel()))
