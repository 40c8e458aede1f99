-- Work that stays queued for a while, so that a missing wait or a freed buffer shows as a wrong value.

local ffi = require("ffi")
local gpu = require("perigee")

local slow = {}

-- clock64 counts nanoseconds on the CPU, and about twice as fast on a GPU.
slow.module = gpu.module([[
__device__ void linger(long long ticks) {
  for (const long long start = clock64(); clock64() - start < ticks;) __nanosleep(20000);
}
__global__ void hold(const volatile int* gate, long long ticks) {
  for (const long long start = clock64(); !*gate && clock64() - start < ticks;) __nanosleep(20000);
}
__global__ void pause(long long ticks) { linger(ticks); }
__global__ void copy(float* to, const float* from, int n, long long ticks) {
  linger(ticks);
  for (int i = threadIdx.x; i < n; i += blockDim.x) to[i] = from[i];
}
__global__ void fill(float* to, float value, int n, long long ticks) {
  linger(ticks);
  for (int i = threadIdx.x; i < n; i += blockDim.x) to[i] = value;
}
struct Pair { const float* from; float* to; };
__global__ void pass(Pair pair) { *pair.to = *pair.from; }
]])

-- Apart, because the kernels of a module with variables are ordered among themselves, which would hide a missing wait.
slow.stateful = gpu.module([[
__device__ const float* remembered;
__device__ int counter = 7;
__global__ void recall(float* to) { *to = *remembered + counter; }
]])

local TICKS = 20e6
-- A hold gives up in the end, because a driver may wait for it where Perigee would not.
local HOLD_TICKS = 2e9

local function launch(name, stream, ...)
  slow.module:kernel(name):launch({ grid = 1, block = 1, stream = stream }, ...)
end

-- Each of these starts late, unless `ticks` is 0.
function slow.pause(stream) launch("pause", stream, TICKS) end
function slow.copy(stream, to, from, ticks) launch("copy", stream, to, from, to:numel(), ticks or TICKS) end
function slow.fill(stream, to, value, ticks) launch("fill", stream, to, value, to:numel(), ticks or TICKS) end

-- Holds the stream's later work back, and gives the function that lets it go on.
function slow.hold(stream, ticks)
  local gate = gpu.zeros(1, { dtype = "int32", memory = "host", device = stream.device })
  local word = ffi.cast("volatile int32_t *", gate:unsafe_ptr())
  -- A GPU loads a kernel at its first launch, and waits for running kernels to do so.
  local nothing = gpu.empty(0, { device = stream.device })
  slow.copy(stream, nothing, nothing, 0)
  slow.fill(stream, nothing, 0, 0)
  launch("hold", stream, gate, ticks or HOLD_TICKS)
  return function()
    word[0] = 1
    return gate
  end
end

return slow
