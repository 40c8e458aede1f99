-- A row for each array operation at each size and in each kind of memory, and the copy whose bandwidth they aim for.

local ffi = require("ffi")
local gpu = require("perigee")
local floors = require("bench.floors")
local goals = require("bench.goals")
local harness = require("bench.harness")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

---@class bench.Operation
---@field name string
---@field prepare fun(input: bench.Input): function, function Gives the call, and a check of its result.
---@field arrays? number How many arrays of the input's floats it must read or write.
---@field extra_bytes? number What else it must move, for each element.
---@field waits? boolean Whether its result needs neither `eval` nor `sync`.
---@field no_kernel? boolean Whether it is left out of the targets for rows that run kernels.
---@field bound? bench.Goal Its share of a copy's bandwidth.
---@field large_goals? bench.Goal[] In place of the usual ones.
---@field small_goals? bench.Goal[] Likewise.
---@field keeps_kind? boolean Whether it makes its result in the input's kind of memory.
---@field general? boolean Whether it also runs on the awkward inputs.
---@field one_core? boolean Whether it also runs on the CPU back end.

local FLOAT_BYTES = { float16 = 2, float32 = 4, float64 = 8 }
-- Where a few percent decide a target, the samples must span several collections.
local CONTESTED_ROUNDS = harness.on_gpu and 25 or 3

---@return bench.Trial
local function bare_copy()
  local source, target = inputs.floats(inputs.large), inputs.floats(inputs.large)
  local from, to, bytes = source:unsafe_ptr(), target:unsafe_ptr(), 4 * source:numel()
  local side = harness.repeated(function()
    if not harness.on_gpu then return ffi.copy(to, from, bytes) end
    floors.copy(to, from, bytes)
    floors.sync()
  end)
  return { ours = side, rounds = 25, check = function()
    verify.copied(target, source)
    return "not Perigee's: a bare copy"
  end }
end

--- Frees each result at the next call. Left to the collector, they would pin gigabytes of the host's memory.
---@param call fun(): any
---@return fun(): any
local function freeing(call)
  local result = call()
  return function()
    result:free()
    result = call()
    return result
  end
end

---@type bench.Operation
local construct = { name = "construct", waits = true, no_kernel = true, keeps_kind = true, prepare = function(input)
  local shape, options = input.shape, input.memory and { memory = input.memory }
  return function() return gpu.empty(shape, options) end, function(result) verify.shape(result, shape) end
end }
construct.small_goals = { goals.handles }

---@type bench.Operation[]
local operations = {
  construct,
  { name = "slice", waits = true, no_kernel = true, small_goals = { goals.handles }, prepare = function(input)
    local a = inputs.floats(input)
    return function() return a[{ { 11, 50 }, { 2, 20 } }] end, function(result)
      verify.shape(result, { 40, 19 })
      verify.equal(result[{ 1, 1 }], a[{ 11, 2 }])
    end
  end },
}
for _, file in ipairs({ "elementwise", "reductions", "selection" }) do
  for _, operation in ipairs(require("bench.operations." .. file)) do operations[#operations + 1] = operation end
end

---@type bench.Row[]
local rows = { { name = "bandwidth/copy", bytes = 8 * inputs.count(inputs.large), prepare = bare_copy } }

---@param operation bench.Operation
---@param input bench.Input
---@param row_goals bench.Goal[]?
---@return bench.Row
local function add(operation, input, row_goals)
  local function prepare()
    local call, check = operation.prepare(input)
    if input.memory and operation.keeps_kind then call = freeing(call) end
    local side = harness.repeated(operation.waits and call or function()
      local result = call():eval()
      gpu.sync()
      return result
    end)
    local rounds = (input == inputs.small or input == inputs.large) and CONTESTED_ROUNDS or nil
    return { ours = side, rounds = rounds, check = function() check(side.result) end }
  end
  local each = (operation.arrays or 0) * FLOAT_BYTES[input.dtype or "float32"] + (operation.extra_bytes or 0)
  local bytes = each > 0 and each * inputs.count(input) or nil
  rows[#rows + 1] = { name = operation.name .. "/" .. input.name, bytes = bytes, goals = row_goals, prepare = prepare }
  return rows[#rows]
end

---@param operation bench.Operation
---@param input bench.Input
---@return bench.Goal[]?
local function goals_of(operation, input)
  if input == inputs.small then
    return operation.small_goals or not operation.no_kernel and { goals.small_mean, goals.small } or nil
  elseif input == inputs.large then
    if operation.no_kernel then return nil end
    return operation.large_goals or { goals.large_mean, goals.large, operation.bound }
  end
end

for _, input in ipairs({ inputs.small, inputs.unified, inputs.host, inputs.large }) do
  for _, operation in ipairs(operations) do
    local row = add(operation, input, goals_of(operation, input))
    row.peer, row.alone = inputs.for_peers(input, operation.name), operation == construct and not input.memory
  end
end

for _, input in ipairs(inputs.AWKWARD) do
  for _, operation in ipairs(operations) do
    if operation.general then
      local goal = { row = operation.name .. "/large" }
      for key, value in pairs(goals[input.name]) do goal[key] = value end
      add(operation, input, { goal })
    end
  end
end

for _, operation in ipairs(operations) do
  if operation.one_core then
    local row = add(operation, inputs.cpu, { goals.one_core })
    row.peer, row.one_core = inputs.for_peers(inputs.cpu, operation.name), true
  end
end

return rows
