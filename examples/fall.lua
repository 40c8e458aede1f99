-- A first look: a fused array expression, and a kernel that takes a Lua table and writes straight into an FFI buffer.

local gpu = require("perigee")

local x = gpu.rand({ 1000, 512 })
print(((x - 0.5) ^ 2):exp():sum(2)) -- one kernel, no temporaries

local fall = gpu.kernel(function(v, p)
  local i = gpu.thread.index()
  if v[i][2] > -p.limit then v[i][2] = v[i][2] - p.gravity * p.dt end
end)
local buffer = require("ffi").new("float[?]", 3000)
local v = gpu.wrap(buffer, { shape = { 1000, 3 } }) -- no copy; v keeps buffer alive
fall:launch({ over = #v }, v, { dt = 0.01, gravity = 9.8, limit = 55 })
print(buffer[1]) -- the kernel wrote the buffer itself
