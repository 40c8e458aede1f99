-- Kernels in Lua, against the same ones in CUDA: their time on the device, the host's time, and the first launch.

local gpu = require("perigee")
local children = require("bench.children")
local goals = require("bench.goals")
local harness = require("bench.harness")
local twins = require("bench.twins.kernels")

local QUEUED_LAUNCHES = 10

---@param name string?
---@param kernel any
---@param out any
---@param given any[]
---@return bench.Side
local function queued(name, kernel, out, given)
  return { name = name, calls = QUEUED_LAUNCHES, run = function()
    for _ = 1, QUEUED_LAUNCHES do kernel:launch(given[1], out, unpack(given, 2)) end
    gpu.sync()
  end }
end

--- Both sides write to one array, so that they differ in nothing but their code.
---@param twin bench.Twins
---@param checks boolean
---@return bench.Trial
local function on_device(twin, checks)
  local launch = twin.setup()
  local ours = queued(nil, gpu.kernel(twin.lua, { check_bounds = checks }), launch.out, launch.lua)
  local floor = queued("CUDA", gpu.kernel(twin.cuda), launch.out, launch.cuda)
  local function result_of(side)
    launch.out:fill_(0)
    side.run()
    return launch.out:astype("float64")
  end
  return { ours = ours, floors = { floor }, check = function()
    local got, expected = result_of(ours), result_of(floor)
    local scale = expected:abs():sum()
    assert(scale > 0 and (got - expected):abs():sum() <= (launch.rtol or 1e-6) * scale, "the two kernels disagree")
  end }
end

-- As in launch.lua, a batch is far shorter than the driver's queue, and the wait for it is not timed.
local BATCH, N = 200, 32

local SOURCE = [[
struct Params { float scale, shift; };
__global__ void accumulate(float *y, const float *x, Params p, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += floorf(x[i] * p.scale + p.shift);
}]]

---@return bench.Trial
local function on_host()
  local in_cuda, in_lua = gpu.kernel(SOURCE), gpu.kernel(function(y, x, p)
    local i = gpu.thread.index()
    y[i] = y[i] + math.floor(x[i] * p.scale + p.shift)
  end)
  local x, y, z, batches = gpu.ones(N):eval(), gpu.zeros(N):eval(), gpu.zeros(N):eval(), 0
  local function ours()
    for _ = 1, BATCH do in_lua:launch({ over = N }, y, x, { scale = 0.5, shift = 0.75 }) end
    batches = batches + 1
  end
  local function floor()
    for _ = 1, BATCH do in_cuda:launch({ threads = N }, z, x, { scale = 0.5, shift = 0.75 }, N) end
  end
  return {
    rounds = harness.on_gpu and 200 or 5, seconds = 0.5, ours = { calls = BATCH, run = ours, after = gpu.sync },
    floors = { { name = "CUDA", calls = BATCH, run = floor, after = gpu.sync } },
    check = function() assert(y:eq(BATCH * batches):all(), "a launch was lost") end,
  }
end

--- Each side has a process of its own, so that it pays for loading its part of Perigee.
---@param number integer
---@return bench.Figures
local function first_launch(number)
  local times = {}
  for _, language in ipairs({ "lua", "cuda" }) do
    local _, microseconds = children.run(("%s %d %s"):format(children.command("first_launch", true), number, language))
    times[language] = assert(tonumber(microseconds))
  end
  return { us = times.lua, floors = { CUDA = times.cuda } }
end

---@type bench.Row[]
local rows = {}
for _, twin in ipairs(twins) do
  for _, checks in ipairs({ false, true }) do
    rows[#rows + 1] = {
      name = ("lua-%s/%s"):format(twin.name, checks and "checked" or "unchecked"),
      goals = { checks and goals.lua_checked or goals.lua_unchecked },
      prepare = function() return on_device(twin, checks) end,
    }
  end
end
rows[#rows + 1] = { name = "lua-launch/host", goals = { goals.lua_launch }, prepare = on_host }
for number, twin in ipairs(twins) do
  rows[#rows + 1] = (harness.on_gpu or number == 1) and {
    name = ("lua-%s/first"):format(twin.name), goals = { goals.lua_first }, unwarmed = true,
    measure = function() return first_launch(number) end,
  } or nil
end
return rows
