-- Plain operators on a member of an array of structs, against a kernel that is written for it.

local gpu = require("perigee")
local goals = require("bench.goals")
local harness = require("bench.harness")

local COUNT, DT, QUEUED = harness.on_gpu and 10000000 or 1000, 0.5, 10

local TYPES = "struct BenchParticle { float3 pos, vel; float mass; int id; };"
local SOURCE = TYPES .. [[
__global__ void move(BenchParticle *__restrict__ p, float dt, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float3 pos = p[i].pos, vel = p[i].vel;
  p[i].pos = make_float3(pos.x + vel.x * dt, pos.y + vel.y * dt, pos.z + vel.z * dt);
}]]

---@param name string?
---@param step function
---@return bench.Side
local function queued(name, step)
  return { name = name, calls = QUEUED, run = function()
    for _ = 1, QUEUED do step() end
    gpu.sync()
  end }
end

---@return bench.Trial
local function update()
  gpu.cdef(TYPES)
  local all, move, config = gpu.zeros(COUNT, { dtype = "BenchParticle" }), gpu.kernel(SOURCE), { threads = COUNT }
  all:field("vel"):copy_from(gpu.rand({ COUNT, 3 }))
  local ours = queued(nil, function() all:field("pos"):add_(all:field("vel") * DT) end)
  local floor = queued("CUDA", function() move:launch(config, all, DT, COUNT) end)
  return { ours = ours, floors = { floor }, check = function()
    for _, side in ipairs({ ours, floor }) do
      all:field("pos"):fill_(0)
      side.run()
      assert(all:field("pos"):allclose(all:field("vel") * (DT * QUEUED)), "the particles have moved wrongly")
    end
  end }
end

---@type bench.Row[]
return { { name = "struct-member/update", goals = { goals.member }, prepare = update } }
