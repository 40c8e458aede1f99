-- Random arrays.

local ffi = require("ffi")
local C = require("perigee.library")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local placement = require("perigee.array.placement")
local status = require("perigee.status")

local random = {}

local seed = ffi.new("uint64_t[1]", C.perix_entropy())
local draws = 0

--- Restarts the random numbers. One seed gives the same values on every device.
---@param value integer|ffi.cdata*
function random.seed(value)
  element.store("seed", dtype.by_name.uint64, seed, 0, value)
  draws = 0
end

--- Uniform values in [0, 1).
---@param shape integer|integer[]
---@param options perigee.Options?
---@return perigee.Array
function random.rand(shape, options)
  local array = placement.allocate("rand", shape, placement.read("rand", options))
  status.call("rand", C.perix_uniform, array, seed[0], draws)
  draws = draws + 1
  return array
end

return random
