-- Finds the gravity and the drag of some pendulums from noisy measurements of their angles, by differentiating through
-- the time steps of a simulation.

local gpu, optim = require("perigee"), require("perigee.optim")

local PENDULUMS, DT, STEPS_BETWEEN, MEASUREMENTS, NOISE = 256, 0.02, 5, 12, 0.02
local GRAVITY, DRAG = 9.81, 0.4
local ITERATIONS, RATE, REPORT_EVERY = 150, 0.1, 25

--- Goes from one measurement to the next, by the semi-implicit Euler method. As a checkpoint it keeps nothing for the
--- gradient, which takes the steps again, so memory grows with the measurements and not with the steps.
local advance = gpu.checkpoint(function(gravity, drag, angle, speed)
  for _ = 1, STEPS_BETWEEN do
    speed = speed - (gravity * angle:sin() + drag * speed) * DT
    angle = angle + speed * DT
  end
  return angle, speed
end)

local released = gpu.linspace(0.2, 2.5, PENDULUMS):eval()

--- Each pendulum's angle at each measurement.
---@param gravity perigee.Array|number
---@param drag perigee.Array|number
---@return perigee.Array
local function simulate(gravity, drag)
  local angles, angle, speed = {}, released, gpu.zeros(PENDULUMS)
  for i = 1, MEASUREMENTS do
    angle, speed = advance(gravity, drag, angle, speed)
    angles[i] = angle
  end
  return gpu.stack(angles)
end

gpu.seed(1)
local measured = (simulate(gpu.array(GRAVITY), gpu.array(DRAG)) + NOISE * gpu.randn({ MEASUREMENTS, PENDULUMS })):eval()

-- Fitting the logarithms keeps both positive, and lets one rate suit both.
local logs = { gravity = gpu.array(math.log(5)), drag = gpu.array(math.log(1.5)) }
local optimiser = optim.adamw(logs, { rate = RATE, betas = { 0.8, 0.99 }, weight_decay = 0 })
local error_and_gradients = gpu.value_and_grad(function(guess)
  return (simulate(guess.gravity:exp(), guess.drag:exp()) - measured):square():mean()
end)

-- The simulation, its gradient and the update are traced once and replayed.
local improve = gpu.graph(function()
  local squared_error, gradients = error_and_gradients(logs)
  optimiser:step(gradients)
  return squared_error
end)

for done = 1, ITERATIONS do
  local squared_error = improve()
  if done % REPORT_EVERY == 0 then
    print(("%5d  gravity %.3f  drag %.3f  miss %.4f"):format(done, math.exp(logs.gravity:item()),
      math.exp(logs.drag:item()), math.sqrt(squared_error)))
    io.flush()
  end
end
print(("truth  gravity %.3f  drag %.3f  noise %.3f"):format(GRAVITY, DRAG, NOISE))
