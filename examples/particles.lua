-- A fountain of particles, which fall, bounce and slow down. They are FFI structs, and the kernels are Lua functions.
-- Usage: particles.lua [COUNT [STEPS [CHECKPOINT.npz]]]    it goes on from the checkpoint if there is one, and saves it

local gpu = require("perigee")

local thread, vec = gpu.thread, gpu.thread.vec

gpu.cdef("struct Particle { float3 position, velocity; float mass; int bounces; };")

local count, steps, checkpoint = tonumber(arg[1]) or 20000, tonumber(arg[2]) or 400, arg[3]
local world = { gravity = vec(0, -9.8, 0), drag = 0.02, restitution = 0.6, dt = 0.01 }
local saved = checkpoint and io.open(checkpoint) and gpu.load(checkpoint, { dtype = "Particle" })
local particles = saved and saved.particles or gpu.empty(count, { dtype = "Particle" })

local spray = gpu.kernel(function(speed)
  local direction = vec(0.2 * thread.normal(), 1, 0.2 * thread.normal()):normalize()
  particles[thread.index()] = {
    position = vec(0, 1, 0), velocity = direction * speed, mass = 0.5 + thread.random(), bounces = 0,
  }
end)

-- One step of the semi-implicit Euler method.
local move = gpu.kernel(function()
  local p = particles[thread.index()]
  p.velocity = p.velocity + (world.gravity - p.velocity * (world.drag * p.velocity:length() / p.mass)) * world.dt
  p.position = p.position + p.velocity * world.dt
  if p.position.y < 0 then
    p.position.y, p.velocity.y = -p.position.y * world.restitution, -p.velocity.y * world.restitution
    p.bounces = p.bounces + 1
  end
end)

local measure = gpu.kernel(function(energies)
  local i = thread.index()
  local p = particles[i]
  energies[i] = p.mass * (p.velocity:dot(p.velocity) / 2 - world.gravity:dot(p.position))
end)

local energies, first = gpu.empty(#particles), saved and saved.step or 0
gpu.seed(1)
if not saved then spray:launch({ over = particles }, 8) end
print("  time   mean energy   bounces")
for step = first, steps do
  if step > first then move:launch({ over = particles }) end
  if step % 100 == 0 or step == steps then
    measure:launch({ over = particles }, energies)
    print(("%6.2f  %12.3f  %8.2f"):format(step * world.dt, energies:mean(), particles:field("bounces"):mean()))
  end
end
if checkpoint then gpu.save(checkpoint, { particles = particles, step = math.max(first, steps) }) end
