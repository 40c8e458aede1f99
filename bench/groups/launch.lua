-- The host's time for a launch, an operator and a wait, against the driver's own calls from C.

local ffi = require("ffi")
local gpu = require("perigee")
local floors = require("bench.floors")
local goals = require("bench.goals")
local harness = require("bench.harness")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

-- A batch is far shorter than the driver's queue, and the wait for it is not timed. So no launch waits for the GPU.
local BATCH = 200
local ROUNDS = harness.on_gpu and 200 or 5
local SECONDS = 0.5
local FIELDS = { "x", "y", "scale", "shift", "n" }
local N, SCALE, SHIFT = 32, 0.5, 0.25

local PARAMS = "{ const float *x; double *y; float scale; float shift; int n; }"
local NESTED = "{ struct " .. PARAMS .. " p; struct { float x, y, z, drag; } wind; struct { int a, b, c; } steps; }"
local SOURCE = "struct Params " .. PARAMS .. "; struct Nested " .. NESTED .. [[;
extern "C" __global__ void with_nested(Nested s) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < s.p.n) s.p.y[i] += s.p.x[i] * double(s.p.scale) + s.p.shift * s.wind.drag * s.steps.c;
}
extern "C" __global__ void with_arguments(const float *x, double *y, float scale, float shift, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += x[i] * double(scale) + shift;
}
extern "C" __global__ void with_struct(Params p) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < p.n) p.y[i] += p.x[i] * double(p.scale) + p.shift;
}]]

--- One side's arrays, and a count of its batches, from which the right result follows.
---@return { x: any, y: any, batches: integer }
local function new_state()
  return { x = gpu.rand({ N }):eval(), y = gpu.zeros({ N }, { dtype = "float64" }):eval(), batches = 0 }
end

---@param state { x: any, y: any, batches: integer }
local function check(state)
  local x, y = state.x:totable(), state.y:totable()
  for i = 1, N do
    local expected = state.batches * BATCH * (x[i] * SCALE + SHIFT)
    assert(math.abs(y[i] - expected) <= 1e-9 * expected, "a launch was lost, or got the wrong arguments")
  end
end

---@param name string The kernel's.
---@param state { x: any, y: any, batches: integer }
---@param fields string[] The members of Params that the kernel takes one by one, or none if it takes the struct.
---@param wait boolean? Whether to wait for each launch.
---@return bench.Side
local function bare_side(name, state, fields, wait)
  local handle = ffi.new("void *[1]") --[[@as any]]
  floors.compile(SOURCE, "-arch=" .. harness.device.target, name, handle)
  local plain = { state.x:unsafe_ptr(), state.y:unsafe_ptr(), SCALE, SHIFT, N }
  local params = name == "with_nested" and ffi.new("struct " .. NESTED, plain, { 0, 0, 0, 1 }, { 0, 0, 1 })
    or ffi.new("struct " .. PARAMS, plain)
  local arguments = ffi.new("void *[?]", #fields + 1, params) --[[@as any]]
  for i, field in ipairs(fields) do
    arguments[i - 1] = ffi.cast("char *", params) + ffi.offsetof(params, field)
  end
  return {
    name = "driver",
    params = params, -- `arguments` points into it.
    calls = BATCH,
    run = function() floors.launch(handle[0], 1, N, arguments, BATCH, wait or false) end,
    after = function()
      floors.sync()
      state.batches = state.batches + 1
    end,
  }
end

---@param name string The kernel's.
---@param fields string[] As for bare_side.
---@param launch_batch fun(kernel: any, x: any, y: any)
---@param wait boolean? As for bare_side.
---@return bench.Trial
local function trial(name, fields, launch_batch, wait)
  local kernel = gpu.module(SOURCE):kernel(name)
  local ours, bare = new_state(), new_state()
  return {
    rounds = ROUNDS,
    seconds = SECONDS,
    ours = {
      calls = BATCH,
      run = function() launch_batch(kernel, ours.x, ours.y) end,
      after = function()
        gpu.sync()
        ours.batches = ours.batches + 1
      end,
    },
    floors = { harness.on_gpu and bare_side(name, bare, fields, wait) or nil },
    check = function()
      check(ours)
      check(bare)
    end,
  }
end

--- The results are left to the collector.
---@return bench.Trial
local function add()
  local a, b = inputs.floats(inputs.small), inputs.floats(inputs.small)
  local bare, result = new_state(), nil
  local function run()
    for _ = 1, BATCH do result = (a + b):eval() end
  end
  return {
    rounds = ROUNDS,
    seconds = SECONDS,
    ours = { calls = BATCH, run = run, after = gpu.sync },
    floors = { harness.on_gpu and bare_side("with_arguments", bare, FIELDS) or nil },
    check = function()
      verify.elements(result, function(x, y) return x + y end, a, b)
      check(bare)
    end,
  }
end

--- A wait with nothing to wait for.
---@param name string
---@param wait fun(stream: any)
---@return bench.Row
local function idle_wait(name, wait)
  local function prepare()
    local stream = gpu.stream()
    local function check_wait()
      local busy = gpu.with_stream(stream, inputs.floats, inputs.large)
      wait(stream)
      assert(stream:done(), "the wait ended before the work")
      busy:free()
    end
    local floor = harness.on_gpu and harness.repeated(floors.sync, "driver") or nil
    return { ours = harness.repeated(function() wait(stream) end), floors = { floor }, check = check_wait }
  end
  return { name = "sync/" .. name, peer = { operation = "sync-" .. name, shape = { 1, 1 } }, prepare = prepare }
end

--- A tiny kernel, and the wait for it: the least that any row with a kernel can take.
---@return bench.Trial
local function round_trip()
  local waiting = trial("with_arguments", FIELDS, function(kernel, x, y)
    for _ = 1, BATCH do
      kernel:launch({ grid = 1, block = N }, x, y, SCALE, SHIFT, N)
      gpu.sync()
    end
  end, true)
  waiting.rounds = nil
  return waiting
end

-- The tables are written out in each call, as a user would write them.
---@type bench.Row[]
return {
  {
    name = "launch/arguments",
    goals = { goals.launch },
    peer = { operation = "launch", shape = { N, 1 } },
    prepare = function()
      return trial("with_arguments", FIELDS, function(kernel, x, y)
        for _ = 1, BATCH do kernel:launch({ grid = 1, block = N }, x, y, SCALE, SHIFT, N) end
      end)
    end,
  },
  {
    name = "launch/struct",
    goals = { goals.struct },
    prepare = function()
      return trial("with_struct", {}, function(kernel, x, y)
        for _ = 1, BATCH do
          kernel:launch({ grid = 1, block = N }, { x = x, y = y, scale = SCALE, shift = SHIFT, n = N })
        end
      end)
    end,
  },
  {
    name = "launch/nested",
    goals = { goals.nested },
    prepare = function()
      return trial("with_nested", {}, function(kernel, x, y)
        for _ = 1, BATCH do
          kernel:launch({ grid = 1, block = N }, {
            p = { x = x, y = y, scale = SCALE, shift = SHIFT, n = N },
            wind = { x = 0, y = 0, z = 0, drag = 1 },
            steps = { a = 0, b = 0, c = 1 },
          })
        end
      end)
    end,
  },
  {
    name = "launch/add",
    goals = { goals.host_time },
    peer = inputs.for_peers(inputs.small, "launch-add"),
    alone = true,
    prepare = add,
  },
  idle_wait("stream", function(stream) stream:sync() end),
  idle_wait("device", function() gpu.sync() end),
  { name = "sync/after-launch", prepare = round_trip },
}
