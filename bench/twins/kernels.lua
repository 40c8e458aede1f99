-- The same kernels in Lua and in CUDA. The CUDA takes restricted pointers and 32-bit indices, as one would write it.

local bit = require("bit")
local gpu = require("perigee")
local harness = require("bench.harness")

local thread = gpu.thread

---@class bench.Twins
---@field name string
---@field lua function
---@field cuda string
---@field setup fun(): bench.TwinLaunch

--- `out` is the first argument of both kernels.
---@class bench.TwinLaunch
---@field out any
---@field lua any[] The configuration, and the other arguments.
---@field cuda any[]
---@field rtol number?

---@param large integer
---@param small integer Without a GPU.
---@return integer
local function size(large, small) return harness.on_gpu and large or small end

---@type bench.Twins[]
return {
  {
    name = "saxpy",
    lua = function(y, a, x)
      local i = thread.index()
      y[i] = a * x[i] + y[i]
    end,
    cuda = [[__global__ void saxpy(float *__restrict__ y, float a, const float *__restrict__ x, int n) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] = a * x[i] + y[i];
    }]],
    setup = function()
      local n = size(2 ^ 26, 1000)
      local x = gpu.rand(n)
      return { out = gpu.zeros(n), lua = { { over = n }, 0.5, x }, cuda = { { threads = n }, 0.5, x, n } }
    end,
  },

  {
    name = "stencil",
    lua = function(out, u, rate)
      local i, j = thread.index()
      if i > 1 and i < u:size(1) and j > 1 and j < u:size(2) then
        out[i][j] = u[i][j] + rate * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
      end
    end,
    cuda = [[
    __global__ void stencil(float *__restrict__ out, const float *__restrict__ u, float rate, int rows, int n) {
      const int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x, at = i * n + j;
      if (i > 0 && i < rows - 1 && j > 0 && j < n - 1)
        out[at] = u[at] + rate * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1] - 4 * u[at]);
    }]],
    setup = function()
      local n = size(8192, 40)
      local u = gpu.rand({ n, n })
      return {
        out = gpu.zeros({ n, n }), lua = { { over = u }, u, 0.1 }, cuda = { { threads = { n, n } }, u, 0.1, n, n },
      }
    end,
  },

  {
    name = "nbody",
    lua = function(out, bodies, softening)
      local i, t, tile = thread.index(), thread.in_block(), thread.shared({ 256, 4 })
      local x, y, z, ax, ay, az = bodies[i][1], bodies[i][2], bodies[i][3], 0, 0, 0
      for first = 0, #bodies - 1, 256 do
        for k = 1, 4 do tile[t][k] = bodies[first + t][k] end
        thread.barrier()
        for j = 1, 256 do
          local dx, dy, dz = tile[j][1] - x, tile[j][2] - y, tile[j][3] - z
          local inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
          local pull = tile[j][4] * inverse * inverse * inverse
          ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        end
        thread.barrier()
      end
      out[i] = { ax, ay, az }
    end,
    cuda = [[
    __global__ void nbody(float3 *__restrict__ out, const float4 *__restrict__ bodies, float softening, int n) {
      __shared__ float4 tile[256];
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      const float4 own = bodies[i];
      float ax = 0, ay = 0, az = 0;
      for (int first = 0; first < n; first += 256) {
        tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 256; j++) {
          const float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
          const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
          const float pull = tile[j].w * inverse * inverse * inverse;
          ax += dx * pull, ay += dy * pull, az += dz * pull;
        }
        __syncthreads();
      }
      out[i] = {ax, ay, az};
    }]],
    setup = function()
      local n = size(65536, 256)
      local bodies = gpu.rand({ n, 4 })
      return {
        out = gpu.zeros({ n, 3 }), rtol = 1e-3, lua = { { over = n, block = 256 }, bodies, 0.01 },
        cuda = { { threads = n, block = 256 }, bodies, 0.01, n },
      }
    end,
  },

  {
    name = "mandelbrot",
    lua = function(out, view)
      local row, column = thread.index()
      local cx, cy = view.left + (column - 1) * view.step, view.top + (row - 1) * view.step
      local x, y, count = 0, 0, 0
      while count < view.limit and x * x + y * y < 4 do x, y, count = x * x - y * y + cx, 2 * x * y + cy, count + 1 end
      out[row][column] = count
    end,
    cuda = [[struct View { float left, top, step; int limit; };
    __global__ void mandelbrot(int *__restrict__ out, View view, int rows, int columns) {
      const int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
      if (row >= rows || column >= columns) return;
      const float cx = view.left + column * view.step, cy = view.top + row * view.step;
      float x = 0, y = 0;
      int count = 0;
      for (; count < view.limit && x * x + y * y < 4; count++) {
        const float next = x * x - y * y + cx;
        y = 2 * x * y + cy, x = next;
      }
      out[row * columns + column] = count;
    }]],
    setup = function()
      local n = size(4096, 32)
      local view = { left = -2.5, top = -2, step = 4 / n, limit = 256 }
      return {
        out = gpu.zeros({ n, n }, { dtype = "int32" }), rtol = 1e-2, lua = { { over = { n, n } }, view },
        cuda = { { threads = { n, n } }, view, n, n },
      }
    end,
  },

  {
    name = "histogram",
    lua = function(counts, x, stride)
      local t, own = thread.in_block(), thread.shared(256, "int32")
      own[t] = 0
      thread.barrier()
      for i = thread.index(), #x, stride do thread.atomic_add(own, math.floor(x[i] * 256) + 1, 1) end
      thread.barrier()
      thread.atomic_add(counts, t, own[t])
    end,
    cuda = [[__global__ void histogram(int *__restrict__ counts, const float *__restrict__ x, int stride, int n) {
      __shared__ int own[256];
      own[threadIdx.x] = 0;
      __syncthreads();
      for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride)
        atomicAdd(&own[int(floorf(x[i] * 256))], 1);
      __syncthreads();
      atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
    }]],
    setup = function()
      local n, config = size(2 ^ 26, 2000), { grid = size(4096, 2), block = 256 }
      local x, stride = gpu.rand(n), 256 * config.grid
      return { out = gpu.zeros(256, { dtype = "int32" }), lua = { config, x, stride }, cuda = { config, x, stride, n } }
    end,
  },

  {
    name = "block-sum",
    lua = function(sums, x)
      local t, partial = thread.in_block(), thread.shared(256)
      partial[t] = x[thread.index()]
      local half = 128
      while half > 0 do
        thread.barrier()
        if t <= half then partial[t] = partial[t] + partial[t + half] end
        half = bit.rshift(half, 1)
      end
      if t == 1 then sums[thread.block()] = partial[1] end
    end,
    cuda = [[__global__ void block_sum(float *__restrict__ sums, const float *__restrict__ x) {
      __shared__ float partial[256];
      const int t = threadIdx.x;
      partial[t] = x[blockIdx.x * blockDim.x + t];
      for (int half = 128; half > 0; half >>= 1) {
        __syncthreads();
        if (t < half) partial[t] += partial[t + half];
      }
      if (t == 0) sums[blockIdx.x] = partial[0];
    }]],
    setup = function()
      local config = { grid = size(2 ^ 18, 4), block = 256 }
      local x = gpu.rand(256 * config.grid)
      return { out = gpu.zeros(config.grid), lua = { config, x }, cuda = { config, x } }
    end,
  },
}
