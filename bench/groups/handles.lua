-- The host's time to make an array or a slice, with its share of collecting them, against CuPy and PyTorch.

local gpu = require("perigee")
local peers = require("bench.peers")

local CALLS, ROUNDS = 20000, 15

---@param name string
---@param shape integer[] Of what is made.
---@param prepare fun(): function
---@return bench.Row
local function row(name, shape, prepare)
  local function trial()
    local run = prepare()
    local function check() assert(table.concat(run().shape, " ") == table.concat(shape, " "), "the shape is wrong") end
    return { ours = { run = run, amount = CALLS }, peers = peers.times(name), rounds = ROUNDS, check = check }
  end
  return { name = name, unit = "us", target = 1 / 3, prepare = trial }
end

return {
  row("construct", { 1000, 512 }, function()
    return function()
      local made
      for _ = 1, CALLS do made = gpu.empty({ 1000, 512 }) end
      return made
    end
  end),
  row("slice", { 490, 99 }, function()
    local matrix = gpu.rand({ 1000, 512 })
    return function()
      local made
      for _ = 1, CALLS do made = matrix[{ { 11, 500 }, { 2, 100 } }] end
      return made
    end
  end),
}
