-- The floor for work that is bound by memory: a copy of a large array within the device.

local ffi = require("ffi")
local gpu = require("perigee")
local floors = require("bench.floors")
local harness = require("bench.harness")

local bandwidth = {}

--- The size of a large float32 array, far beyond the caches.
bandwidth.BYTES = harness.on_gpu and 2 ^ 30 or 2 ^ 24
bandwidth.COUNT = bandwidth.BYTES / 4

--- The copy has arrays of its own, because one whose pointer has been handed out no longer fuses.
---@return bench.Side floor
---@return fun() check
function bandwidth.copy()
  local source, target = gpu.rand({ bandwidth.COUNT }), gpu.zeros({ bandwidth.COUNT })
  local from, to = source:unsafe_ptr(), target:unsafe_ptr()
  local function run()
    if not harness.on_gpu then return ffi.copy(to, from, bandwidth.BYTES) end
    floors.copy(to, from, bandwidth.BYTES)
    floors.sync()
  end
  local function check()
    assert(((source - target) ^ 2):sum() == 0, "the floor's copy is wrong")
    source:free()
    target:free()
  end
  return { run = run, amount = 2 * bandwidth.BYTES }, check
end

return bandwidth
