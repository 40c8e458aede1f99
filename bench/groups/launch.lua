-- The host's time for one launch, against cuLaunchKernel from C with the same kernel and arguments.

local ffi = require("ffi")
local gpu = require("perigee")
local floors = require("bench.floors")
local harness = require("bench.harness")

-- A batch is far shorter than the driver's queue, and the wait for it is not timed. So no launch waits for the GPU.
local BATCH = 200
local ROUNDS = harness.on_gpu and 500 or 20
local N, SCALE, SHIFT = 32, 0.5, 0.25

local PARAMS = "{ const float *x; double *y; float scale; float shift; int n; }"
local SOURCE = "struct Params " .. PARAMS .. [[;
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
---@return bench.Side
local function bare_side(name, state, fields)
  local handle = ffi.new("void *[1]") --[[@as any]]
  floors.compile(SOURCE, "-arch=" .. harness.device.target, name, handle)
  local params = ffi.new("struct " .. PARAMS, state.x:unsafe_ptr(), state.y:unsafe_ptr(), SCALE, SHIFT, N)
  local arguments = ffi.new("void *[?]", #fields + 1, params) --[[@as any]]
  for i, field in ipairs(fields) do
    arguments[i - 1] = ffi.cast("char *", params) + ffi.offsetof(params, field)
  end
  return {
    params = params, -- `arguments` points into it.
    amount = BATCH,
    run = function() floors.launch(handle[0], 1, N, arguments, BATCH) end,
    after = function()
      floors.sync()
      state.batches = state.batches + 1
    end,
  }
end

---@param name string The kernel's.
---@param fields string[] As for bare_side.
---@param launch_batch fun(kernel: any, x: any, y: any)
---@return bench.Trial
local function trial(name, fields, launch_batch)
  local kernel = gpu.module(SOURCE):kernel(name)
  local ours, bare = new_state(), new_state()
  return {
    rounds = ROUNDS,
    ours = {
      amount = BATCH,
      run = function() launch_batch(kernel, ours.x, ours.y) end,
      after = function()
        gpu.sync()
        ours.batches = ours.batches + 1
      end,
    },
    floor = harness.on_gpu and bare_side(name, bare, fields) or nil,
    check = function()
      check(ours)
      check(bare)
    end,
  }
end

-- The tables are written out in each call, as a user would write them.
---@type bench.Row[]
return {
  {
    name = "arguments",
    unit = "us",
    target = 1.15,
    prepare = function()
      return trial("with_arguments", { "x", "y", "scale", "shift", "n" }, function(kernel, x, y)
        for _ = 1, BATCH do kernel:launch({ grid = 1, block = N }, x, y, SCALE, SHIFT, N) end
      end)
    end,
  },
  {
    name = "struct",
    unit = "us",
    target = 1.3,
    prepare = function()
      return trial("with_struct", {}, function(kernel, x, y)
        for _ = 1, BATCH do
          kernel:launch({ grid = 1, block = N }, { x = x, y = y, scale = SCALE, shift = SHIFT, n = N })
        end
      end)
    end,
  },
}
