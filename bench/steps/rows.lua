-- The rows of each whole step, called plainly and as a graph: one at each size, and one for its first call in a new
-- process.

local ffi = require("ffi")
local gpu = require("perigee")
local C = require("perigee.clib")
local arguments = require("bench.steps.arguments")
local evidence = require("bench.steps.evidence")
local goals = require("bench.goals")
local harness = require("bench.harness")

---@class bench.Step
---@field name string The same as in peers/steps.py.
---@field run fun(...: any): ...any From arrays to arrays. It also gives those that it changes in place.
---@field arguments bench.Argument[]
---@field bands? 1|2|false The dimension along which a large result is checked in part, 1 by default; or false for all.
---@field copy_floor? boolean Whether one read and one write of its first argument is all that it has to do.
---@field exempt? boolean Whether it has several in-place statements or matrix products, so that only its mean counts.
---@field by_hand? fun(...: any): fun(): any Given the arguments, a call of a hand-written kernel for the same result.

--- A way to call the steps.
---@class bench.Mode
---@field prefix string
---@field first_prefix string
---@field wrap fun(run: function): any
---@field goals table<bench.Size|"first", bench.Goal[]> That of the mean, and then that of each row.

---@type bench.Mode
local PLAIN = {
  prefix = "step-", first_prefix = "first-call-", wrap = function(run) return run end,
  goals = {
    small = { goals.small_steps_mean, goals.small_steps }, large = { goals.large_steps_mean, goals.large_steps },
    first = { goals.first_calls },
  },
}

---@type bench.Mode
local GRAPH = {
  prefix = "graph-", first_prefix = "first-graph-call-", wrap = function(run) return gpu.graph(run) end,
  goals = {
    small = { goals.small_graphs_mean, goals.small_graphs }, large = { goals.large_graphs_mean, goals.large_graphs },
    first = { goals.first_graph_calls },
  },
}

---@param ... any
---@return any[]
local function finish(...)
  gpu.eval(...)
  gpu.sync()
  return { ... }
end

---@param run function
---@param arrays any[]
---@return fun(): any[]
local function caller(run, arrays)
  return function() return finish(run(unpack(arrays))) end
end

--- A large step is queued many times before each wait, as a time loop would queue it. Otherwise the time that a library
--- takes to wake from a wait would count for as much as its kernels. peers/step_timing.py does the same.
local QUEUED_CALLS = 40
--- More than other rows take, so that a passing disturbance does not move the median.
local QUEUED_ROUNDS = 21

---@param call fun()
---@param wait fun()
---@param name string?
---@return bench.Side
local function queued(call, wait, name)
  local function run()
    for _ = 1, QUEUED_CALLS do call() end
    wait()
  end
  return { name = name, calls = QUEUED_CALLS, run = run }
end

--- It copies a clone, since an array whose address has been taken may be treated with more care.
---@param array any
---@return bench.Side
local function bare_copy(array)
  -- Loaded late, because it opens NVRTC, and a first call has to pay for that.
  local floors = require("bench.floors")
  local held = { array:clone(), array:empty_like() }
  local from, to = held[1]:unsafe_ptr(), held[2]:unsafe_ptr()
  gpu.sync()
  local function copy()
    local bytes = 4 * held[1]:numel()
    if harness.on_gpu then floors.copy(to, from, bytes) else ffi.copy(to, from, bytes) end
  end
  return queued(copy, harness.on_gpu and floors.sync or gpu.sync, "a copy")
end

---@param step bench.Step
---@param arrays any[]
---@return bench.Side
local function hand_written(step, arrays)
  local call = step.by_hand(unpack(arrays))
  local agrees = call():allclose(step.run(unpack(arrays)), { rtol = 1e-4, atol = 1e-6 })
  assert(agrees, "the hand-written kernel gives another result")
  return queued(call, gpu.sync, "by hand")
end

--- Enough for a graph to have become a CUDA graph, so that the check sees what is timed.
local CALLS_BEFORE_CHECK = 4

---@param name string
---@param step bench.Step
---@param size bench.Size
---@param mode bench.Mode
---@return bench.Row
local function checked_row(name, step, size, mode)
  local described = arguments.at_size(step.arguments, size)
  return {
    name = name,
    peer = { step = step.name, size = size, arguments = described, captured = mode == GRAPH and size == "small" },
    -- The arguments are new, because a field that has been stepped many times is too smooth to show a wrong step.
    evidence = function(request)
      local run, arrays = mode.wrap(step.run), arguments.make(step, size)
      if mode == GRAPH then
        for _ = 1, CALLS_BEFORE_CHECK do run(unpack(arrays)) end
        arrays = arguments.make(step, size)
      end
      return evidence.save(step, size, arrays, caller(run, arrays), request.folder)
    end,
  }
end

---@param step bench.Step
---@param size bench.Size
---@param mode bench.Mode
---@return bench.Row
local function steady(step, size, mode)
  local row = checked_row(("%s%s/%s"):format(mode.prefix, step.name, size), step, size, mode)
  local is_plain, is_graph = size == "large" and mode == PLAIN, size == "large" and mode == GRAPH
  local by_copy, by_hand = is_plain and step.copy_floor, is_graph and step.by_hand
  row.goals = { unpack(mode.goals[size], 1, is_plain and step.exempt and 1 or 2) }
  row.goals[#row.goals + 1] = by_copy and goals.stencils or by_hand and goals.by_hand or nil
  function row.prepare()
    local run, arrays = mode.wrap(step.run), arguments.make(step, size)
    if size == "small" then return { ours = harness.repeated(caller(run, arrays)) } end
    local floor = by_copy and bare_copy(arrays[1]) or by_hand and hand_written(step, arrays) or nil
    local ours = queued(function() gpu.eval(run(unpack(arrays))) end, gpu.sync)
    return { ours = ours, settles = true, rounds = QUEUED_ROUNDS, floors = { floor } }
  end
  return row
end

--- run.py gives this row a new process with an empty cache.
---@param step bench.Step
---@param mode bench.Mode
---@return bench.Row
local function first_call(step, mode)
  local row, arrays = checked_row(mode.first_prefix .. step.name, step, "small", mode), nil
  row.goals, row.first_call, row.unwarmed = mode.goals.first, true, true
  function row.stage()
    arrays = arguments.make(step, "small")
    assert(gpu.stats().compiles == 0, "making the arguments compiled a kernel")
    return { ready = true }
  end
  function row.measure()
    local start = C.perix_now()
    caller(mode.wrap(step.run), assert(arrays, "the arguments have not been made"))()
    local seconds, compiles = C.perix_now() - start, gpu.stats().compiles
    assert(compiles > 0, "the kernel cache was not empty")
    return { us = 1e6 * seconds, note = ("%d compiled"):format(compiles) }
  end
  return row
end

---@type bench.Step[]
local steps = {}
for _, file in ipairs({ "stencils", "statistics", "learning", "physics" }) do
  for _, step in ipairs(require("bench.steps." .. file)) do steps[#steps + 1] = step end
end

---@type bench.Row[]
local rows = {}
for _, mode in ipairs({ PLAIN, GRAPH }) do
  for _, step in ipairs(steps) do rows[#rows + 1] = steady(step, "small", mode) end
  for _, step in ipairs(steps) do rows[#rows + 1] = steady(step, "large", mode) end
end
for _, mode in ipairs({ PLAIN, GRAPH }) do
  for _, step in ipairs(steps) do rows[#rows + 1] = first_call(step, mode) end
end
return rows
