-- The heat equation on a square with cold edges: first with plain operators, then the same step as a graph.
-- Usage: perigee examples/heat.lua [POINTS [STEPS]]

local gpu = require("perigee")

local on_gpu = gpu.zeros(0).device:find("^cuda")
local n = math.max(3, math.floor(tonumber(arg[1]) or on_gpu and 512 or 128))
local STEPS_IN_GRAPH = 20
local steps = math.ceil((tonumber(arg[2]) or on_gpu and 10000 or 1000) / STEPS_IN_GRAPH) * STEPS_IN_GRAPH
local RATE = 0.2

local inner, before, after = { 2, -2 }, { 1, -3 }, { 3, -1 }

--- One explicit step, which is one kernel.
---@param u perigee.Array
---@param into perigee.Array
local function step(u, into)
  local centre = u[{ inner, inner }]
  local around = u[{ before, inner }] + u[{ after, inner }] + u[{ inner, before }] + u[{ inner, after }]
  into[{ inner, inner }] = centre + RATE * (around - 4 * centre)
end

-- A sine wave keeps its shape under this scheme, and shrinks by a known factor at each step.
local WAVES = 4
local wave = gpu.linspace(0, WAVES * math.pi, n, { dtype = "float64" }):sin()
local start = (wave:unsqueeze(2) * wave):astype("float32")
local decay = (1 - 8 * RATE * math.sin(WAVES * math.pi / (2 * (n - 1))) ^ 2) ^ steps

---@param name string
---@param prepare fun(advance: function): function Gives what takes STEPS_IN_GRAPH steps.
---@return perigee.Array
local function solve(name, prepare)
  local u, spare = start:clone(), start:clone()
  local advance = prepare(function()
    for _ = 1, STEPS_IN_GRAPH / 2 do
      step(u, spare)
      step(spare, u)
    end
  end)
  advance() -- Compiles.
  u:copy_from(start)
  local began = gpu.event()
  for _ = 1, steps / STEPS_IN_GRAPH do advance() end
  local seconds = began:elapsed(gpu.event())
  local off = math.sqrt(((u - start * decay) ^ 2):sum() / u:numel())
  print(("%-10s %8.2f us a step, error %.1e"):format(name, 1e6 * seconds / steps, off))
  assert(off < 1e-4, "the result is not the known solution")
  return u
end

print(("%d x %d points for %d steps on %s; the wave shrinks to %.4f"):format(n, n, steps, start.device, decay))
local plain = solve("operators", function(advance) return advance end)
local replayed = solve("graph", gpu.graph)
assert(plain:ne(replayed):sum() == 0, "the graph gave another result")
print("both agree with the known solution, and with each other")
