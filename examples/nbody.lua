-- A star cluster under its own gravity: every body pulls on every other, and leapfrog steps keep the energy steady.

local ffi = require("ffi")
local gpu = require("perigee")

local BLOCK = 256 -- Threads in a block.
local PER_THREAD = 4 -- Bodies that a thread moves, so that one read of shared memory serves four interactions.
local BLOCKS_PER_MULTIPROCESSOR = 2
local MOST_CPU_BLOCKS = 16
local RUN_SECONDS, FEWEST_STEPS, MOST_STEPS = 2, 4, 500
local DT, SOFTENING = 0.01, 0.05

local SOURCE = [[
// A body is (x, y, z, mass). The count is a multiple of TILE.
struct Params { int count; float softening2; float kick; float drift; };

constexpr int TILE = BLOCK * PER_THREAD;

__device__ int own_index(int k) { return blockIdx.x * TILE + k * BLOCK + threadIdx.x; }

// Calls visit(k, offset, mass, 1 / distance) for each of this thread's bodies k and every body there is.
template <class Visit> __device__ void for_each_pair(const float4* bodies, Params p, Visit visit) {
  __shared__ float4 tile[TILE];
  float4 own[PER_THREAD];
  for (int k = 0; k < PER_THREAD; k++) own[k] = bodies[own_index(k)];

  for (int start = 0; start < p.count; start += TILE) {
    for (int k = 0; k < PER_THREAD; k++) tile[k * BLOCK + threadIdx.x] = bodies[start + k * BLOCK + threadIdx.x];
    __syncthreads();
#pragma unroll 8
    for (int j = 0; j < TILE; j++) {
      const float4 other = tile[j];
#pragma unroll
      for (int k = 0; k < PER_THREAD; k++) {
        const float3 d = make_float3(other.x - own[k].x, other.y - own[k].y, other.z - own[k].z);
        visit(k, d, other.w, rsqrtf(p.softening2 + d.x * d.x + d.y * d.y + d.z * d.z));
      }
    }
    __syncthreads();
  }
}

// Changes each velocity by the pull over the time p.kick, then moves the body at that velocity for p.drift.
__global__ void __launch_bounds__(BLOCK) step(const float4* bodies, float4* moved, float4* velocities, Params p) {
  float3 pull[PER_THREAD] = {};
  for_each_pair(bodies, p, [&](int k, float3 d, float mass, float inverse) {
    const float scale = mass * inverse * inverse * inverse;
    pull[k].x += scale * d.x;
    pull[k].y += scale * d.y;
    pull[k].z += scale * d.z;
  });
  for (int k = 0; k < PER_THREAD; k++) {
    const int i = own_index(k);
    const float4 b = bodies[i], old = velocities[i];
    const float4 v = make_float4(old.x + p.kick * pull[k].x, old.y + p.kick * pull[k].y, old.z + p.kick * pull[k].z, 0);
    velocities[i] = v;
    moved[i] = make_float4(b.x + p.drift * v.x, b.y + p.drift * v.y, b.z + p.drift * v.z, b.w);
  }
}

// Each body's kinetic energy, and its half of the potential energy of each pair.
__global__ void __launch_bounds__(BLOCK) energy(const float4* bodies, const float4* velocities, double* out, Params p) {
  double depth[PER_THREAD] = {};
  for_each_pair(bodies, p, [&](int k, float3, float mass, float inverse) { depth[k] += mass * inverse; });
  for (int k = 0; k < PER_THREAD; k++) {
    const int i = own_index(k);
    const float4 v = velocities[i];
    const double mass = bodies[i].w, from_others = depth[k] - mass * rsqrtf(p.softening2);
    out[i] = 0.5 * mass * (v.x * v.x + v.y * v.y + v.z * v.z - from_others);
  }
}
]]

ffi.cdef("struct timespec { long seconds, nanoseconds; }; int clock_gettime(int clock, struct timespec *out);")

--- Wall time in seconds, once the device has finished its work.
---@return number
local function time_when_idle()
  local CLOCK_MONOTONIC = 1
  local now = ffi.new("struct timespec") --[[@as any]]
  gpu.sync()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, now)
  return tonumber(now.seconds) + 1e-9 * tonumber(now.nanoseconds)
end

---@return number
local function normal()
  return math.sqrt(-2 * math.log(1 - math.random())) * math.cos(2 * math.pi * math.random())
end

--- A Plummer sphere of mass 1, close to equilibrium: `count` bodies and then their velocities, four floats each.
---@param count integer
---@return ffi.cdata*
local function make_cluster(count)
  local buffer = ffi.new("float[?]", 2 * count * 4) --[[@as any]]
  math.randomseed(1)
  for i = 0, count - 1 do
    local mass_within = 0.001 + 0.98 * math.random()
    local radius = (mass_within ^ (-2 / 3) - 1) ^ -0.5
    local direction = { normal(), normal(), normal() }
    local length = math.sqrt(direction[1] ^ 2 + direction[2] ^ 2 + direction[3] ^ 2)
    local dispersion = (6 * math.sqrt(1 + radius ^ 2)) ^ -0.5
    for axis = 0, 2 do
      buffer[4 * i + axis] = radius * direction[axis + 1] / length
      buffer[4 * (count + i) + axis] = dispersion * normal()
    end
    buffer[4 * i + 3] = 1 / count
  end
  return buffer
end

local name, device = gpu.zeros({ 0 }).device, {}
for _, candidate in ipairs(gpu.devices()) do
  if candidate.name == name then device = candidate end
end
local blocks = BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors
if name:find("^cpu") then blocks = math.min(blocks, MOST_CPU_BLOCKS) end
local count = blocks * BLOCK * PER_THREAD
local shape = { grid = blocks, block = BLOCK }

-- No distance is subnormal, and flushing those to zero makes rsqrtf one instruction.
local module = gpu.module(SOURCE, { defines = { BLOCK = BLOCK, PER_THREAD = PER_THREAD }, flags = { "--ftz=true" } })
local step_kernel, energy_kernel = module:kernel("step"), module:kernel("energy")

local initial = gpu.wrap(make_cluster(count), { shape = { 2, count, 4 } })
local bodies = gpu.array(initial[1], { memory = "device" })
local velocities = gpu.array(initial[2], { memory = "device" })
local moved = gpu.empty({ count, 4 })

---@param kick number
---@param drift number
local function step(kick, drift)
  local params = { count = count, softening2 = SOFTENING ^ 2, kick = kick, drift = drift }
  step_kernel:launch(shape, bodies, moved, velocities, params)
  bodies, moved = moved, bodies
end

---@return number
local function total_energy()
  local each = gpu.empty({ count }, { dtype = "float64" })
  local params = { count = count, softening2 = SOFTENING ^ 2, kick = 0, drift = 0 }
  energy_kernel:launch(shape, bodies, velocities, each, params)
  return each:sum()
end

local energy_before = total_energy()

-- Leapfrog: velocities run half a step ahead of positions, from the first kick until the last.
step(DT / 2, DT)
local start = time_when_idle()
step(DT, DT)
local one_step = time_when_idle() - start
local steps = math.max(FEWEST_STEPS, math.min(MOST_STEPS, math.floor(RUN_SECONDS / one_step)))
for _ = 2, steps do step(DT, DT) end
local seconds = time_when_idle() - start
step(DT / 2, 0)

local energy_after = total_energy()

print(("device        %s (%s)"):format(name, device.model))
print(("bodies        %d, for %d steps in %.2f s"):format(count, steps, seconds))
print(("speed         %.3f billion interactions per second"):format(count ^ 2 * steps / seconds / 1e9))
print(("energy        %.6f, then %.6f"):format(energy_before, energy_after))
print(("energy drift  %.1e"):format(math.abs(energy_after / energy_before - 1)))
