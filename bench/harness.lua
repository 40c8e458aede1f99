-- Defines a benchmark row, and times it. peers/timing.py times the peers (other array libraries) by the same rules.
--
-- A row is one line of the results. Its sides are the things that are timed against each other: Perigee's code, and any
-- floors. A floor is a baseline that does the same work at the least possible cost, such as a bare driver call.

local gpu = require("perigee")
local C = require("perigee.clib")
local gc = require("perigee.gc")

---@class bench.Side
---@field run fun(): number? What is timed. A side that has to time itself gives the seconds.
---@field before? fun() Precedes each run, and is not timed.
---@field after? fun() Follows each run, and is not timed.
---@field name? string Of a floor.
---@field calls integer How many calls a run makes.
---@field elastic? boolean Whether the harness may choose `calls`.
---@field result? any What the last call gave.

---@class bench.Trial
---@field ours bench.Side
---@field floors? bench.Side[] Of several, the best counts.
---@field rounds? integer
---@field seconds? number After this long, FEWEST_ROUNDS will do.
---@field warm_up_once? boolean
---@field warm_up? number Seconds, for Lua code that is too long for its compiler to finish with in the usual time.
---@field settles? boolean Whether it drops its results as an elastic side does, and so has to let the pool settle.
---@field check? fun(): string? Runs last, and raises if a result is wrong. It may give a note for the table.

---@class bench.Row
---@field name string
---@field prepare? fun(): bench.Trial
---@field measure? fun(): bench.Figures In place of that, for a row that is timed in another process.
---@field goals? bench.Goal[]
---@field bytes? number The fewest that a step must move.
---@field steps? integer How many steps a call takes, if the figure is for one of them.
---@field peer? bench.PeerOperation|bench.PeerStep|{ network: string }|{ call: string } The same work in peers/.
---@field evidence? fun(request: { folder: string }): bench.Evidence Saves a call's arrays, for NumPy to check.
---@field first_call? boolean Whether it needs a new process with an empty kernel cache.
---@field stage? fun(): table Gets such a row ready to be measured, while other processes do the same.
---@field group? string The file of groups/ that it comes from.
---@field one_core? boolean Whether it runs on one core of the CPU back end.
---@field alone? boolean Whether it needs a process of its own: the collector's budget outlasts a row.
---@field unwarmed? boolean Whether it takes too long, and compiles too little, to be worth a run beforehand.

---@alias bench.PeerOperation { operation: string, shape: integer[], memory: string? }
---@alias bench.PeerStep { step: string, size: bench.Size, arguments: table[], captured: boolean }
---@alias bench.Figures { us: number, floors: table<string, number>?, memory: number?, peak: number?, note: string? }

local harness = {}

-- Long enough for the clock's own cost to vanish, and short enough that most samples see no interruption.
local SAMPLE_SECONDS = 0.004
local ROUNDS, FEWEST_ROUNDS, SECONDS = 7, 3, 0.15
local WARM_UP = 0.012
-- While the collector finds its pace, the memory pool grows and each new block costs a driver call. A program pays that
-- once, so sampling starts again, for up to this long, whenever a round takes more than a few blocks.
local SETTLING, NOTABLE_GROWTH = 0.6, 2 ^ 23

local current = gpu.zeros({ 0 }).device
for _, device in ipairs(gpu.devices()) do
  if device.name == current then harness.device = device end
end
harness.on_gpu = current:find("^cuda") ~= nil

---@param values number[]
---@return number
local function median(values)
  table.sort(values)
  return (values[math.floor((#values + 1) / 2)] + values[math.ceil((#values + 1) / 2)]) / 2
end

--- A single median would leave out garbage collections, which are rare and long. So this takes one median of the
--- samples with a collection and one of those without, and weights them by their counts.
---@param samples table<boolean, number[]>
---@return number
local function typical(samples)
  local sum, count = 0, 0
  for _, values in pairs(samples) do
    if #values > 0 then sum, count = sum + #values * median(values), count + #values end
  end
  return sum / count
end

---@param side bench.Side
---@return number seconds For one call.
---@return boolean collected Whether Perigee ran the collector meanwhile.
local function time(side)
  if side.before then side.before() end
  local before, start = gc.seconds, C.perix_now()
  local seconds = side.run() or C.perix_now() - start
  local collected = gc.seconds > before
  if side.after then side.after() end
  return seconds / side.calls, collected
end

--- Runs the sides until Lua's compiler has seen them, and chooses how many calls make one sample.
---@param sides bench.Side[]
---@param trial bench.Trial
local function warm_up(sides, trial)
  local began, length = C.perix_now(), trial.warm_up or WARM_UP
  for _, side in ipairs(sides) do time(side) end
  if trial.warm_up_once or C.perix_now() - began > length and not sides[1].elastic then return end
  began = C.perix_now()
  repeat
    for _, side in ipairs(sides) do
      local seconds = time(side)
      if side.elastic then side.calls = math.ceil(SAMPLE_SECONDS / seconds) end
    end
  until C.perix_now() - began > length * #sides
end

--- The sides take turns, and swap places each round, so that neither drift nor going first favours one.
---@param sides bench.Side[]
---@param trial bench.Trial
---@param may_retry boolean Whether to give up, for another try, if the memory pool grows.
---@return number[]? microseconds
---@return boolean grew
local function sample(sides, trial, may_retry)
  local samples = {}
  for i = 1, #sides do samples[i] = { [false] = {}, [true] = {} } end
  local deadline, grew = C.perix_now() + (trial.seconds or SECONDS), false
  for round = 1, trial.rounds or ROUNDS do
    local reserved = gpu.stats().reserved_bytes
    for turn = 1, #sides do
      local i = (round + turn) % #sides + 1
      local seconds, collected = time(sides[i])
      table.insert(samples[i][collected], seconds)
    end
    grew = grew or gpu.stats().reserved_bytes > reserved + NOTABLE_GROWTH
    if grew and may_retry then return nil, true end
    if round >= FEWEST_ROUNDS and C.perix_now() > deadline then break end
  end
  local microseconds = {}
  for i = 1, #sides do microseconds[i] = 1e6 * typical(samples[i]) end
  return microseconds, grew
end

--- A side that makes as many calls as fill a sample, and drops each result as a program's loop would.
---@param call fun(): any
---@param name string?
---@return bench.Side
function harness.repeated(call, name)
  local side = { name = name, calls = 1, elastic = true }
  -- Loaded anew for each side, so that the compiler specialises the loop for that side alone.
  local loop = "local call, side = ...; return function() for _ = 1, side.calls do side.result = call() end end"
  side.run = assert(loadstring(loop))(call, side)
  return side
end

--- Runs and checks a row once, which leaves its kernels in the cache.
---@param row bench.Row
---@return table
function harness.warm(row)
  if row.measure then return row.measure() end
  local trial = row.prepare()
  for _, side in ipairs({ trial.ours, unpack(trial.floors or {}) }) do time(side) end
  return { note = trial.check and trial.check() or "" }
end

---@param trial bench.Trial
---@return bench.Figures
function harness.measure(trial)
  local sides = { trial.ours, unpack(trial.floors or {}) }
  gpu.sync()
  warm_up(sides, trial)
  local settled_by = C.perix_now() + ((trial.ours.elastic or trial.settles) and SETTLING or 0)
  local microseconds, grew
  repeat microseconds, grew = sample(sides, trial, C.perix_now() < settled_by) until microseconds
  ---@cast microseconds number[]
  local floors = #sides > 1 and {} or nil
  for i = 2, #sides do floors[sides[i].name] = microseconds[i] end
  local note = trial.check and trial.check()
  return { us = microseconds[1], floors = floors, note = note or grew and "the pool was still growing" or nil }
end

---@param row bench.Row
---@return bench.Figures
function harness.time(row) return row.measure and row.measure() or harness.measure(row.prepare()) end

return harness
