-- Times expressions that the cache lacks, in turn with NVRTC on an empty kernel. Prints both medians, in microseconds.

local gpu = require("perigee")
local floors = require("bench.floors")
local harness = require("bench.harness")
local verify = require("bench.verify")

local FUNCTIONS = { "exp", "sin", "cos", "tanh", "atan", "sinh", "cosh", "abs" }
local SHAPE = { 1000, 512 }

local a, b = gpu.rand(SHAPE):eval(), gpu.rand(SHAPE):eval()
local turn, empties, result = 0, 0, nil

---@param library table
---@param x any
---@param y any
---@return any
local function expression(library, x, y) return library[FUNCTIONS[turn]](-(x * x + y * y) * 0.5) * x + y end

local compiles = gpu.stats().compiles
local ours = { calls = 1 }
function ours.run()
  turn = turn + 1
  result = expression(gpu, a, b):eval()
  gpu.sync()
end
function ours.after()
  assert(gpu.stats().compiles > compiles, "the expression was in the cache")
  verify.elements(result, function(x, y) return expression(math, x, y) end, a, b)
  compiles = gpu.stats().compiles
end

local floor = { name = "NVRTC", calls = 1 }
function floor.run()
  empties = empties + 1
  local name = "empty" .. empties
  floors.compile(('extern "C" __global__ void %s() {}'):format(name), "-arch=" .. harness.device.target, name, nil)
end

local figures = harness.measure({ ours = ours, floors = { harness.on_gpu and floor or nil },
  rounds = harness.on_gpu and #FUNCTIONS - 1 or 1, seconds = math.huge, warm_up_once = true })
print(figures.us, figures.floors and figures.floors.NVRTC)
