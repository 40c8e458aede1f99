-- A first look: a fused array expression, and a kernel that takes a Lua table and writes straight into an FFI buffer.

local gpu = require("perigee")

local x = gpu.rand({ 1000, 512 })
print(((x - 0.5) ^ 2):exp():sum(2)) -- one kernel, no temporaries

local fall = gpu.kernel([[
  struct Params { float dt; float3 gravity; int n; };
  __global__ void fall(float3* v, Params p) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < p.n) v[i].y += p.gravity.y * p.dt;
  }]])
local buffer = require("ffi").new("float[?]", 3000)
local v = gpu.wrap(buffer, { shape = { 1000, 3 } }) -- no copy; v keeps buffer alive
fall:launch({ threads = 1000 }, v, { dt = 0.01, gravity = { 0, -9.8, 0 }, n = 1000 })
print(buffer[1]) -- the kernel wrote the buffer itself
