-- Paces Lua's garbage collector by the array memory that it cannot see.
--
-- To Lua an array is a small object, so gigabytes of dead arrays would not start a collection. The core therefore
-- counts the bytes behind arrays as `pressure`, with the host's RAM weighted more. A collection is due once the
-- pressure has grown by a budget. The budget rises while collections slow the program down, and falls when they do not.

local C = require("perigee.clib")
local anchors = require("perigee.anchors")
local recording = require("perigee.recording")

local gc = {}

local MIN_BUDGET = 256 * 2 ^ 20
--- The budget never exceeds this share of the memory of the smallest device in use.
local MAX_DEVICE_SHARE = 0.5
--- Collections may take this share of the time before they count as slowing the program down.
local MAX_TIME_SHARE = 0.05

--- Between collections, pending results are looked at once they alone have come to hold this much more memory.
local MIN_ORPHANED, ORPHANED_SHARE = 2 ^ 18, 1 / 8

local counters = C.perix_counters_get()
local budget, max_budget = MIN_BUDGET, math.huge
--- The pressure above which the next collection is due.
local threshold = budget
local last_collection_end = C.perix_now()

--- Seconds spent in the collections that were run from here. The benchmarks read it.
gc.seconds = 0

--- False after the program has stopped the collector.
---@return boolean
local function is_running()
  ---@diagnostic disable-next-line: param-type-mismatch
  return collectgarbage("isrunning") == true
end

--- Runs the collector to the end of its current cycle. This traverses the heap once, where a full collection does so
--- twice, but it misses recent garbage if the cycle was already far along.
local function finish_cycle()
  repeat until collectgarbage("step", 2 ^ 20)
end

--- Finishes the current cycle, and runs a second one if that freed less than half of the budget.
local function free_half_budget()
  local goal = counters.pressure - budget / 2
  finish_cycle()
  if counters.pressure > goal then finish_cycle() end
end

--- Scales the budget within its limits, and makes the next collection due that far above the present pressure.
---@param factor number
local function scale_budget(factor)
  budget = math.max(MIN_BUDGET, math.min(budget * factor, max_budget))
  threshold = counters.pressure + budget
end

--- How the budget should change after a collection. One that ends while the device is still busy has delayed nothing.
---@param time_share number The share of the time since the previous collection that this one took.
---@return number factor
local function budget_factor(time_share)
  if time_share > MAX_TIME_SHARE and not C.perix_busy() then return math.min(time_share / MAX_TIME_SHARE, 2) end
  return time_share < MAX_TIME_SHARE / 4 and 0.5 or 1
end

--- Runs Lua's collector in the given way, and sets when it is next due.
---@param collect function
local function run(collect)
  threshold = math.huge -- A finalizer may make arrays, which must not start another collection.
  local start, was_running = C.perix_now(), is_running()
  collect()
  if not was_running then collectgarbage("stop") end -- Any collection restarts a stopped collector.
  -- Unpinning wrapped memory costs the same however seldom it is done, so its time does not count towards the budget.
  local collect_seconds = C.perix_now() - start
  if anchors.count > 0 then anchors.release_finished() end
  if counters.orphaned > 0 then C.perix_limit_orphans() end
  local finish = C.perix_now()
  scale_budget(budget_factor(collect_seconds / (finish - last_collection_end)))
  gc.seconds = gc.seconds + finish - start
  last_collection_end = finish
end

--- Frees unreachable arrays, and releases the owners that only they kept alive. A stopped collector stays stopped.
function gc.collect() run(collectgarbage) end

--- Called before each new array, to collect if that is due. If arrays have been freed, the threshold follows them down.
function gc.pace()
  local pressure = counters.pressure
  if pressure > threshold and not recording.current then
    run(free_half_budget)
  elseif pressure + budget < threshold then
    threshold = pressure + budget
  end
  if counters.orphaned > MIN_ORPHANED + counters.live_bytes * ORPHANED_SHARE then C.perix_limit_orphans() end
end

local MIN_GROWTH_TO_FILL_WAIT = 8 * 2 ^ 20
local pressure_at_last_wait = 0

--- Called before a wait for the device, to collect in time that the host would spend idle. Dead arrays are then found
--- sooner, so a loop cycles through fewer blocks of the memory pool.
function gc.before_wait()
  local pressure = counters.pressure
  if pressure > threshold and C.perix_busy() then
    run(free_half_budget)
    if C.perix_busy() then scale_budget(0.5) end -- That collection cost nothing, so they may come more often.
  elseif pressure > pressure_at_last_wait and is_running() then
    -- One step takes about as long as the wait for the shortest kernel. After large results, steps fill the whole wait.
    local fills_wait = pressure > pressure_at_last_wait + MIN_GROWTH_TO_FILL_WAIT
    repeat until collectgarbage("step") or not (fills_wait and C.perix_busy())
  end
  pressure_at_last_wait = counters.pressure
end

--- Counts as a use of `value` that no optimisation removes. Without one, LuaJIT may finalize an object while a
--- pointer or reference taken from it is still in use.
---@param value any
function gc.keep_alive(value) return value end
jit.off(gc.keep_alive)

--- Caps the budget for a device that has come into use.
---@param memory_bytes number
function gc.note_device(memory_bytes) max_budget = math.min(max_budget, memory_bytes * MAX_DEVICE_SHARE) end

--- Frees all that can be freed. A released owner may itself hold an array, which is why it collects twice.
---@return integer status
function gc.reclaim()
  gc.collect()
  C.perix_drain()
  anchors.drain()
  gc.collect()
  local code = C.perix_reclaim()
  anchors.drain()
  return code
end

local function collect_and_compute()
  gc.collect()
  C.perix_make_room()
end

--- What to try when memory runs out, cheapest first. The core has already waited and trimmed its memory pool.
gc.RECOVERY_STEPS = { collect_and_compute, gc.reclaim }

return gc
