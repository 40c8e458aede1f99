-- Times a row's two sides in turn, and prints the table.

local gpu = require("perigee")
local C = require("perigee.library")

---@class bench.Side
---@field run fun() What is timed.
---@field before? fun() Precedes each run, and is not timed.
---@field after? fun() Follows each run, and is not timed.
---@field name? string Of a floor that is one of several.
---@field amount number How many calls a run makes, or how many bytes it must move.

---@class bench.Trial
---@field ours bench.Side
---@field floor? bench.Side
---@field floors? bench.Side[] Several, of which the best counts.
---@field peers? table<string, number> Microseconds that other processes measured in this run. The best counts.
---@field rounds integer
---@field check fun(): string? Runs last, and raises if a result is wrong. It may give a note for the table.

---@class bench.Row
---@field name string
---@field unit "us"|"GB/s" Microseconds a call, or bytes a second.
---@field target number For ours over the floor: the most in "us", and the least in "GB/s".
---@field slack? number Microseconds allowed on top of the target.
---@field prepare fun(): bench.Trial

local harness = {}

local WARM_UP_SHARE = 0.2
local LINE = "%-30s %13s %13s %6s %8s  %-7s %s"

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

---@param side bench.Side
---@return number seconds
local function time(side)
  if side.before then side.before() end
  local start = C.perix_now()
  side.run()
  local seconds = C.perix_now() - start
  if side.after then side.after() end
  return seconds
end

--- The sides take turns, and swap places each round, so that neither drift nor going first favours one.
---@param sides bench.Side[]
---@param rounds integer
---@param unit string
---@return number[] medians
local function measure(sides, rounds, unit)
  local samples = {}
  for i = 1, #sides do samples[i] = {} end
  for round = 1 - math.ceil(rounds * WARM_UP_SHARE), rounds do
    for turn = 1, #sides do
      local i = (round + turn) % #sides + 1
      local seconds = time(sides[i])
      if round > 0 then samples[i][round] = seconds / sides[i].amount end
    end
  end
  local medians = {}
  for i = 1, #sides do medians[i] = unit == "us" and 1e6 * median(samples[i]) or 1e-9 / median(samples[i]) end
  return medians
end

---@param row bench.Row
---@return string line
local function run(row)
  local trial = row.prepare()
  gpu.sync()
  local sides = { trial.ours, unpack(trial.floors or { trial.floor }) }
  local figures, is_time = measure(sides, trial.rounds, row.unit), row.unit == "us"
  local ours, rivals = figures[1], trial.peers or {}
  for i = 2, #sides do rivals[sides[i].name or ""] = figures[i] end
  local best, floor = "", nil
  for name, figure in pairs(rivals) do
    if not floor or (figure < floor) == is_time then best, floor = name, figure end
  end
  local note = trial.check() or best

  local figure = (is_time and "%.3f " or "%.1f ") .. row.unit
  local ratio = floor and ours / floor
  local target, verdict = "-", "-"
  if harness.on_gpu and floor then
    target = (is_time and "<= %.2f" or ">= %.2f"):format(row.target)
    local bound = floor * row.target + (row.slack or 0)
    verdict = (is_time and ours <= bound or not is_time and ours >= bound) and "met" or "missed"
  end
  return LINE:format(row.name, figure:format(ours), floor and figure:format(floor) or "-",
    ratio and ("%.3f"):format(ratio) or "-", target, verdict, note)
end

--- Runs the rows and prints a line for each. One that fails does not stop the rest.
---@param rows bench.Row[]
---@return boolean all_correct
function harness.report(rows)
  print(("%s: %s"):format(current, harness.device.model))
  if not harness.on_gpu then print("No GPU is in use: the sizes are small, and the targets do not apply.") end
  print((LINE:format("row", "ours", "floor", "ratio", "target", "", ""):gsub(" +$", "")))
  local all_correct = true
  for _, row in ipairs(rows) do
    local ok, line = pcall(run, row)
    print(ok and (line:gsub(" +$", "")) or ("%-30s FAILED: %s"):format(row.name, line))
    io.stdout:flush()
    all_correct = all_correct and ok
    gpu.reclaim()
  end
  return all_correct
end

return harness
