-- What a new process pays: for `require`, for its first result, and for an expression that has never been compiled.

local children = require("bench.children")
local goals = require("bench.goals")
local harness = require("bench.harness")
local verify = require("bench.verify")

local command, run = children.command, children.run

---@return bench.Trial
local function require_trial()
  local function timed()
    local _, seconds, loaded = run(command("require"))
    assert(loaded == "none", "require loaded " .. loaded)
    return tonumber(seconds)
  end
  return { ours = { run = timed, calls = 1 }, check = function() return "neither the driver nor NVRTC was loaded" end }
end

---@param cold boolean
---@return bench.Trial
local function first_result(cold)
  local compiles, bare
  local function ours()
    local seconds, sum
    seconds, sum, compiles = run(command("first_result", cold))
    verify.equal(sum, "2000")
    return seconds
  end
  if harness.on_gpu and not cold then
    local program = assert(package.searchpath("bare_context", (package.cpath:gsub("%?%.so", "?"))))
    bare = { name = "bare C", calls = 1, run = function() return (run(children.quoted(program))) end }
  end
  local function check()
    assert((compiles ~= "0") == cold, compiles .. " kernels were compiled")
    return cold and compiles .. " kernels compiled" or nil
  end
  local rounds = harness.on_gpu and not cold and 5 or 1
  return { ours = { run = ours, calls = 1 }, floors = { bare }, rounds = rounds, seconds = math.huge,
    warm_up_once = true, check = check }
end

---@return bench.Figures
local function compile()
  local _, ours, floor = run(command("compile", true))
  return { us = assert(tonumber(ours)), floors = tonumber(floor) and { NVRTC = tonumber(floor) } or nil }
end

---@type bench.Row[]
return {
  { name = "startup/require", goals = { goals.require }, unwarmed = true, prepare = require_trial },
  { name = "startup/warm", goals = { goals.warm_start }, unwarmed = true, prepare = function()
    return first_result(false)
  end },
  { name = "startup/cold", unwarmed = true, prepare = function() return first_result(true) end },
  { name = "startup/compile", goals = { goals.compile }, unwarmed = true, measure = compile },
}
