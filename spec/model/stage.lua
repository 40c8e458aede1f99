-- The globals of a generated program: its kernels, streams, self-poisoning buffers and checks.

local ffi = require("ffi")
local gpu = require("perigee")

local POISON_BYTE, POISON = 0x5a, 0x5a5a5a5a
local STALL_CYCLES = 2e6

local kernels = gpu.module([[
  __global__ void mix(perigee::view<int, 3> target, perigee::view<const int, 3> source, int run) {
    int k = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y, j = blockIdx.z;
    if (k < run) target(i, j, k) = 3u * target(i, j, k) + source(i, j, k);
  }
  __global__ void stall(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) continue;
  }]])
local mix, stall = kernels:kernel("mix"), kernels:kernel("stall")

-- Aligned, so that wraps need no kernels of their own.
local BUFFER = "int32_t __attribute__((aligned(16)))[?]"

local function fail(format, ...) error(format:format(...), 3) end

-- Gives the globals, and a function that checks, once all is collected, what became of the buffers.
return function(devices, run)
  local stage = { gpu = gpu, RUN = run, v = {}, streams = {} }
  local made, graves = 0, {}
  for _, device in ipairs(devices) do
    stage.streams[device] = { gpu.stream({ device = device }), gpu.stream({ device = device }) }
  end

  -- A finalized buffer is poisoned, which shows a late read, and kept, which shows a late write.
  local function bury(buffer)
    ffi.fill(buffer, ffi.sizeof(buffer), POISON_BYTE)
    graves[#graves + 1] = buffer
  end

  function stage.poke(flat, cell, value)
    for at = (cell - 1) * run, cell * run - 1 do flat[at] = value end
  end

  function stage.buffer(cells, first)
    local buffer = ffi.gc(ffi.new(BUFFER, cells * run), bury)
    for cell = 1, cells do stage.poke(buffer, cell, first + cell - 1) end
    made = made + 1
    return buffer
  end

  function stage.mix(stream, target, source)
    local grid = { math.ceil(run / 256), target:size(1), target:size(2) }
    mix:launch({ grid = grid, block = 256, stream = stream }, target, source, run)
  end

  -- The CPU's streams have delays injected instead.
  function stage.stall()
    if gpu.empty(0).device:find("^cuda") then stall:launch({ threads = 1 }, STALL_CYCLES) end
  end

  -- The first collection finds the arrays, stats lets go of their owners, and the second finalizes those.
  function stage.collect()
    collectgarbage()
    gpu.stats()
    collectgarbage()
  end

  -- Looks at some elements of each run, among them both ends.
  local stride = run > 64 and (run - 1) / 63 or 1
  function stage.check_flat(flat, expected)
    for cell, value in ipairs(expected) do
      for sample = 0, math.min(run, 64) - 1 do
        local found = flat[(cell - 1) * run + math.floor(sample * stride + 0.5)]
        if found ~= value then fail("wrong value: cell %d holds %d, not %d", cell, found, value) end
      end
    end
  end

  function stage.check(array, expected)
    return stage.check_flat(array:copy_to(ffi.new(BUFFER, #expected * run)), expected)
  end

  function stage.check_elements(array, expected)
    local columns = array:size(2)
    for cell, value in ipairs(expected) do
      local found = array[{ math.ceil(cell / columns), (cell - 1) % columns + 1, run }]
      if found ~= value then fail("wrong value: cell %d ends in %d, not %d", cell, found, value) end
    end
  end

  function stage.check_sum(array, expected)
    local found, total = array:sum(), 0
    for _, value in ipairs(expected) do total = total + value * run end
    if found ~= total then fail("wrong value: the sum is %s, not %.0f", tostring(found), total) end
  end

  return stage, function()
    assert(#graves == made, "a buffer has not been let go")
    for _, buffer in ipairs(graves) do
      for at = run - 1, ffi.sizeof(buffer) / 4 - 1, run do
        assert(buffer[at] == POISON, "wrong value: a buffer was written after it had been finalized")
      end
    end
  end
end
