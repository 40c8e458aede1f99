-- Launches whose blocks all run at once, and what a kernel says of its needs.

local gpu = require("perigee")
local raises = require("spec.support").raises

local module = gpu.module([[
  #include <cooperative_groups.h>
  // Each round takes its values from the next block, so it is right only if all blocks have finished the last.
  __global__ void rotate(volatile int *a, volatile int *b, int rounds) {
    const auto grid = cooperative_groups::this_grid();
    const int i = grid.thread_rank(), n = grid.size();
    for (int round = 0; round < rounds; round++) {
      (round % 2 ? a : b)[i] = (round % 2 ? b : a)[(i + blockDim.x) % n] + 1;
      grid.sync();
    }
  }
  __global__ void __launch_bounds__(128) tiled(float *out) {
    __shared__ float tile[100];
    tile[threadIdx.x % 100] = out[1];
    __syncthreads();
    out[0] = tile[int(out[2])];
  }]])

describe("a cooperative launch", function()
  local rotate = module:kernel("rotate")

  it("lets blocks wait for each other, in a graph too", function()
    local a = gpu.range(1, 7 * 32, 1, { dtype = "int32" }):clone()
    local expected, b = a:clone(), a:zeros_like()
    local function step(rounds) rotate:launch({ grid = 7, block = 32, cooperative = true }, a, b, rounds) end
    local graph = gpu.graph(step)
    for n, call in ipairs({ step, graph, graph, graph, graph }) do
      call(2 * n)
      expected = expected:roll(-2 * n * 32) + 2 * n
      assert.is_true(a:equal(expected))
    end
  end)

  it("takes as many blocks as the device runs at once, and no more", function()
    local most = rotate:occupancy({ block = 64 })
    local a, b = gpu.zeros(64 * most, { dtype = "int32" }), gpu.zeros(64 * most, { dtype = "int32" })
    rotate:launch({ grid = most, block = 64, cooperative = true }, a, b, 4)
    assert.equal(4 * #a, a:sum())
    raises(function() rotate:launch({ grid = most + 1, block = 64, cooperative = true }, a, b, 4) end,
      ("can run %d of them at once"):format(most))
    raises(function() rotate:launch({ grid = 1, block = 64, cooperative = 1 }, a, b, 4) end, "'cooperative'")
    rotate:launch({ grid = most + 1, block = 64, cooperative = false }, a, b, 0)
  end)
end)

describe("a kernel's attributes", function()
  it("give its shared memory, its largest block and its occupancy", function()
    local tiled = module:kernel("tiled")
    local attributes = tiled.attributes
    assert.same({ 400, 128 }, { attributes.shared_bytes, attributes.max_threads })
    assert.equal(gpu.zeros(1).device:find("^cuda") ~= nil, attributes.registers > 0)
    assert.is_true(attributes.occupancy > 0 and attributes.occupancy <= 1)
    assert.equal(attributes.occupancy, select(2, tiled:occupancy()))
    raises(function() tiled:occupancy({ block = 256 }) end, "at most 128")
    raises(function() tiled:occupancy({ blok = 32 }) end, "did you mean 'block'")
  end)

  it("show what dynamic shared memory costs #gpu", function()
    local tiled = module:kernel("tiled")
    assert.is_true(tiled:occupancy({ shared = 60000 }) < tiled:occupancy())
  end)
end)
