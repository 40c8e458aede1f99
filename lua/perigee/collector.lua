-- Runs Lua's collector on behalf of the device memory that it cannot see.

local C = require("perigee.library")
local anchors = require("perigee.anchors")

local collector = {}

--- Array memory, as the core weighs it, may grow by this much between collections,
local LEAST_BUDGET = 256 * 2 ^ 20
--- and by more while they take over this share of the time and leave the device with nothing to do,
local TIME_SHARE = 0.05
--- but never by more than this share of the smallest device in use.
local DEVICE_SHARE = 0.5

local counters = C.perix_counters_get()
local budget = LEAST_BUDGET
local most_budget = math.huge
local threshold = budget
local last_end = C.perix_now()

--- Seconds spent in the collections that were run from here.
collector.seconds = 0

--- Frees the arrays that are unreachable, and lets go of the owners that only they kept.
function collector.collect()
  threshold = math.huge -- A finalizer may make arrays.
  local start = C.perix_now()
  collectgarbage()
  if anchors.count > 0 then anchors.settle() end
  local finish = C.perix_now()
  local share = (finish - start) / (finish - last_end)
  if share > TIME_SHARE and not C.perix_busy() then
    budget = budget * math.min(share / TIME_SHARE, 2)
  elseif share < TIME_SHARE / 4 then
    budget = budget / 2
  end
  budget = math.max(LEAST_BUDGET, math.min(budget, most_budget))
  collector.seconds = collector.seconds + finish - start
  last_end = finish
  threshold = counters.pressure + budget
end

--- Called before each new array.
function collector.pace()
  local live = counters.pressure
  if live > threshold then
    collector.collect()
  elseif live + budget < threshold then
    threshold = live + budget
  end
end

--- A use of `value` that no optimisation removes. Without one, LuaJIT may finalize an object while a pointer or
--- reference taken from it is still in use.
---@param value any
function collector.keep_alive(value) return value end
jit.off(collector.keep_alive)

--- Tells of a device that has come into use.
---@param memory_bytes number
function collector.note_device(memory_bytes) most_budget = math.min(most_budget, memory_bytes * DEVICE_SHARE) end

--- Frees all that can be freed. An owner that is let go may itself be an array, hence the second collection.
---@return integer status
function collector.reclaim()
  collector.collect()
  C.perix_drain()
  anchors.drain()
  collector.collect()
  local code = C.perix_reclaim()
  anchors.drain()
  return code
end

--- What to try when memory runs out, cheapest first. The core has already waited and trimmed its pool.
collector.LADDER = { collector.collect, collector.reclaim }

return collector
