-- The host's time to make an array or a slice, with its share of collecting them, against CuPy and PyTorch.

local gpu = require("perigee")
local peers = require("bench.peers")

local CALLS, ROUNDS = 20000, 15

---@param name string
---@param prepare fun(): (fun(): any), integer[]
---@return bench.Row
local function row(name, prepare)
  local function trial()
    local run, shape = prepare()
    local function check() assert(table.concat(run().shape, " ") == table.concat(shape, " "), "the shape is wrong") end
    return { ours = { run = run, amount = CALLS }, peers = peers.times(name), rounds = ROUNDS, check = check }
  end
  return { name = name, unit = "us", target = 1 / 3, prepare = trial }
end

return {
  row("construct", function()
    return function()
      local made
      for _ = 1, CALLS do made = gpu.empty({ 1000, 512 }) end
      return made
    end, { 1000, 512 }
  end),
  row("slice", function()
    local matrix = gpu.rand({ 1000, 512 })
    return function()
      local made
      for _ = 1, CALLS do made = matrix[{ { 11, 500 }, { 2, 100 } }] end
      return made
    end, { 490, 99 }
  end),
}
