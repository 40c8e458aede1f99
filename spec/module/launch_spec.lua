local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")

local ONE = { threads = 1 }

local SOURCE = [[
__global__ void shape(int* out) {
  if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z) return;
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
}
__global__ void last_shared(int* out, int n) {
  extern __shared__ int words[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) words[i] = i;
  __syncthreads();
  if (threadIdx.x == 0) *out = words[n - 1];
}
__global__ void set(float* x, float value) { x[threadIdx.x] = value; }
__global__ void slow_set(float* x, float value) {
  for (volatile int i = 0; i < 1000000;) i = i + 1;
  *x = value;
}
__global__ void copy(float* to, const float* from) { *to = *from; }
__global__ void slow_indirect(float** table) {
  for (volatile int i = 0; i < 1000000;) i = i + 1;
  **table = 5;
}
struct Step { float dt; float3 gravity; int n; float* x; bool on; };
__global__ void step(Step p, perigee::view<float, 1> v) {}
]]

describe("a launch", function()
  local m

  setup(function() m = gpu.module(SOURCE) end)

  local function shape_of(config)
    local out = gpu.zeros({ 6 }, { dtype = "int32" })
    m:kernel("shape"):launch(config, out)
    return out:totable()
  end

  it("notices each change from its kernel's last configuration", function()
    assert.same({ 4, 1, 1, 2, 1, 1 }, shape_of({ grid = 4, block = 2 }))
    assert.same({ 2, 1, 1, 2, 1, 1 }, shape_of({ threads = 4, block = 2 }))
    assert.same({ 1, 1, 1, 4, 1, 1 }, shape_of({ threads = 4 }))
    local sizes = { 1, 1, 1, 1, 1, 1 }
    for changed = 0, 6 do
      if changed > 0 then sizes[changed] = 2 end
      assert.same(sizes, shape_of({ grid = { unpack(sizes, 1, 3) }, block = { unpack(sizes, 4, 6) } }))
    end
    for _ = 1, 2 do
      assert.is_false((pcall(shape_of, { grid = { 2, 2, 2 }, block = { 2, 2, 2 }, shared = 2 ^ 30 })))
    end
  end)

  local function refuses(config, ...)
    local kernel, out, parts = m:kernel("shape"), gpu.zeros({ 6 }, { dtype = "int32" }) + 1, { ... }
    local launches = support.growth("launches", function()
      support.raises(function() kernel:launch(config, out) end, "shape: ", unpack(parts))
    end)
    assert.equal(0, launches)
  end

  it("rounds threads up to whole blocks", function()
    assert.same({ 4, 1, 1, 256, 1, 1 }, shape_of({ threads = 1000 }))
    assert.same({ 1, 1, 1, 5, 1, 1 }, shape_of({ threads = 5LL }))
    assert.same({ 4, 7, 1, 32, 8, 1 }, shape_of({ threads = { 100, 50 } }))
    assert.same({ 8, 1, 1, 128, 2, 1 }, shape_of({ threads = { 1000, 2 } }))
    assert.same({ 1, 1, 2, 1, 1, 64 }, shape_of({ threads = { 1, 1, 100 } }))
    assert.same({ 2, 3, 1, 64, 1, 1 }, shape_of({ threads = { 65, 3 }, block = 64 }))
  end)

  it("takes a grid and a block", function()
    assert.same({ 2, 3, 4, 5, 6, 7 }, shape_of({ grid = { 2, 3, 4 }, block = { 5, 6, 7 } }))
  end)

  it("of no threads runs nothing, but checks its arguments", function()
    local set, x = m:kernel("set"), gpu.zeros({ 1 }):eval()
    local launches = support.growth("launches", function()
      set:launch({ threads = 0 }, gpu.empty({ 0, 3 }), 1)
      set:launch({ threads = { 3, 0 } }, x, 1)
      set:launch({ grid = 0, block = 1 }, x, 1)
    end)
    assert.same({ 0, 0 }, { launches, x[1] })
    support.raises(function() set:launch({ threads = 0 }, x, "one") end, "argument 2")
  end)

  it("refuses a configuration that is malformed", function()
    refuses(3, "expected a configuration")
    refuses({ thread = 1 }, "unknown option 'thread'; did you mean 'threads'?")
    refuses({ threads = 1, block = 1, blocks = 1 }, "unknown option 'blocks'")
    refuses({ threads = 1, shared = false }, "'shared' cannot be false")
    refuses({ grid = 1 }, "either 'threads', or 'grid' with 'block'")
    refuses({ threads = 1, grid = 1, block = 1 }, "either 'threads'")
    refuses({ threads = "8" }, "'threads' takes numbers")
    for _, list in ipairs({ {}, { 1, 1, 1, 1 }, { x = 1 }, { 1, y = 2 }, { 1, nil, 1 } }) do
      refuses({ threads = list }, "a list of one to three")
    end
    for _, count in ipairs({ -1, 1.5, 0 / 0, 1 / 0 }) do refuses({ threads = count }, "takes whole numbers") end
    refuses({ grid = 1, block = 0 }, "'block' takes whole numbers of at least 1")
    refuses({ threads = 1, stream = 1 }, "stream")
    refuses({ threads = 1, uses = { 1 } }, "uses[1]: expected an array")
    refuses({ threads = 1, uses = { x = gpu.zeros({ 1 }) } }, "'uses' takes a list")
    refuses({ threads = 1, uses = gpu.zeros({ 1 }) }, "'uses' takes a table")
  end)

  it("refuses sizes beyond the device's limits", function()
    refuses({ grid = 1, block = 2048 }, "2048 threads along x")
    refuses({ grid = 1, block = { 64, 64 } }, "4096 threads but this kernel can have at most 1024")
    refuses({ grid = { 1, 65536 }, block = 1 }, "65536 blocks along y but the device allows 65535")
    refuses({ threads = 2 ^ 50 }, "blocks along x")
    refuses({ threads = 1, shared = 2 ^ 32 }, "'shared' asks for 4294967296 bytes")
  end)

  it("keeps within a kernel's launch bounds #gpu", function()
    local k = gpu.kernel("__global__ void __launch_bounds__(64) bounded(int* out) { *out = blockDim.x; }")
    local out = gpu.zeros({ 1 }, { dtype = "int32" })
    k:launch({ threads = 1000 }, out)
    assert.equal(64, out[1])
    support.raises(function() k:launch({ grid = 1, block = 128 }, out) end, "at most 64")
  end)

  it("has dynamic shared memory above 48 KB", function()
    local out = gpu.zeros({ 1 }, { dtype = "int32" })
    m:kernel("last_shared"):launch({ grid = 1, block = 32, shared = 60000 }, out, 15000)
    assert.equal(14999, out[1])
  end)

  it("leaves an earlier expression with the values from before its write", function()
    local x = gpu.array({ 1, 2 })
    local y = x + 1
    m:kernel("set"):launch({ threads = 2 }, x, 0)
    assert.same({ { 0, 0 }, { 2, 3 } }, { x:totable(), y:totable() })
  end)

  it("is ordered after the writes of other streams, and before their reads", function()
    local x, y = gpu.zeros({ 1 }), gpu.zeros({ 1 })
    m:kernel("slow_set"):launch({ threads = 1, stream = gpu.stream() }, x, 3)
    m:kernel("copy"):launch({ threads = 1, stream = gpu.stream() }, y, x)
    m:kernel("set"):launch(ONE, x, 4)
    assert.same({ 3, 4 }, { y[1], x[1] })
  end)

  it("orders the arrays in `uses` too, however many", function()
    local uses = {}
    for i = 1, 100 do uses[i] = gpu.zeros({ 1 }) end
    local table = gpu.array({ ffi.cast("uint64_t", uses[100]:unsafe_ptr()) }, { dtype = "uint64" })
    m:kernel("slow_indirect"):launch({ threads = 1, stream = gpu.stream(), uses = uses }, table)
    assert.equal(5, uses[100][1])
  end)

  it("does not keep its arrays alive afterwards", function()
    support.settle()
    local growth = support.growth("live_bytes", function()
      for _ = 1, 300 do m:kernel("set"):launch(ONE, gpu.empty({ 1000 }), 1) end
      pcall(m:kernel("set").launch, m:kernel("set"), ONE, gpu.empty({ 1000 }), "refused")
      support.settle()
    end)
    assert.equal(0, growth)
  end)

  it("is right when a finalizer launches the same kernel meanwhile", function()
    local set, rows, spare = m:kernel("set"), gpu.zeros({ 2000, 1 }), gpu.zeros({ 1 })
    local function interrupt() set:launch(ONE, spare, -1) end
    local pause = collectgarbage("setpause", 100)
    for i = 1, #rows do
      ffi.gc(ffi.new("char[64]"), interrupt)
      set:launch(ONE, rows[i], ffi.new("int", i))
    end
    collectgarbage("setpause", pause)
    for i, row in ipairs(rows:totable()) do assert.equal(i, row[1]) end
  end)

  it("collects and tries again when a pending argument finds no memory", function()
    local output, code = support.run(
      [[
      local add = gpu.kernel("struct In { const float* x; }; __global__ void add(float* sum, In in) { *sum += *in.x; }")
      local sum, x = gpu.zeros({ 1 }), gpu.zeros({ 2 ^ 20 })
      for i = 1, 30 do add:launch({ threads = 1 }, sum, { x + i }) end
      io.write(sum[1])]],
      { PERIGEE_MEMORY_LIMIT = "16M" }
    )
    assert.same({ "465", 0 }, { output, code })
  end)

  it("is compiled whole by the JIT, and allocates nothing", function()
    local program = ([[
      local step, x = gpu.module(%q):kernel("step"), gpu.zeros({ 4 })
      local config, p = { threads = { 1, 1 }, shared = 0 }, { dt = 1, gravity = { 0, 1, 0 }, n = 4, x = x, on = true }
      local function run() for i = 1, 2000 do p.n = i; step:launch(config, p, x) end end
      run()
      collectgarbage("stop")
      local before = collectgarbage("count")
      run()
      io.write(math.floor((collectgarbage("count") - before) * 1024 / 2000))]]):format(SOURCE)
    -- LuaJIT's heuristics are partly random: in one process of forty it compiles the loop late, or not whole.
    local output, code
    for _ = 1, 5 do
      output, code = support.run(program)
      assert.equal(0, code, output)
      if output == "0" then break end
    end
    assert.equal("0", output)
  end)

  it("runs on the device of its stream, else of its arrays, and again after a reset", function()
    local output, code = support.run(
      [[
      local m = gpu.module("__device__ int runs; __global__ void add(float* x, const float* y) { *x += *y; runs++; }")
      local add, one = m:kernel("add"), { threads = 1 }
      local here, there = gpu.ones({ 1 }), gpu.ones({ 1 }, { device = "cpu:1" })
      add:launch(one, there, there)
      local stream = gpu.stream({ device = "cpu:1" })
      gpu.with_device("cpu:1", function() print(there[1], m:global("runs"):item()) end)
      print(m:global("runs"):item())
      print(select(2, pcall(add.launch, add, one, here, there)))
      print(select(2, pcall(add.launch, add, { threads = 1, stream = stream }, here, here)))
      gpu.reset_device("cpu:1")
      print(select(2, pcall(add.launch, add, one, there, there)))
      there = gpu.ones({ 1 }, { device = "cpu:1" })
      add:launch(one, there, there)
      print("after", there[1])]],
      { PERIGEE_CPU_DEVICES = "2" }
    )
    assert.equal(0, code, output)
    for _, part in ipairs({
      "2\t1\n0\n",
      "argument 2 (y): the array is on cpu:1 but the kernel runs on " .. support.device .. "; move it with to",
      "argument 1 (x): the array is on " .. support.device .. " but the kernel runs on cpu:1",
      "has been reset",
      "after\t2",
    }) do
      assert.truthy(output:find(part, 1, true), output)
    end
  end)
end)
