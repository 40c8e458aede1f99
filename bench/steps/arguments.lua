-- Describes the arguments of a step, for Perigee and the peers alike, and makes Perigee's.

local ffi = require("ffi")
local gpu = require("perigee")
local harness = require("bench.harness")

---@alias bench.Size "small"|"large"
---@alias bench.Sized number|{ small: number, large: number }

--- By default it is float32, and uniform from 0 to 1.
---@class bench.Argument
---@field shape bench.Sized[]
---@field low? number
---@field high? number
---@field indices? bench.Sized If set, the elements are random indices into this extent.
---@field values? bench.Sized[] If set, these are the elements.
---@field same_as? integer If set, it is the argument at this position again.
---@field whole? boolean Whether every band of the result depends on all of it (see evidence.lua).

local arguments = {}

-- Without a GPU, no extent exceeds these. The larger leaves room for the three bands of evidence.lua.
local CPU_SMALL, CPU_LARGE = 24, 48

--- An extent at each size.
---@param small number
---@param large number
---@return { small: number, large: number }
function arguments.pair(small, large) return { small = small, large = large } end

--- The same, within those limits.
---@param small integer
---@param large number
---@return { small: number, large: number }
function arguments.size(small, large)
  if harness.on_gpu then return arguments.pair(small, large) end
  return arguments.pair(math.min(small, CPU_SMALL), math.min(large, CPU_LARGE))
end

--- A copy of a description, with a plain number in place of each pair of sizes.
---@param description any
---@param size bench.Size
---@return any
function arguments.at_size(description, size)
  if type(description) ~= "table" then return description end
  if description[size] then return description[size] end
  local copy = {}
  for key, value in pairs(description) do copy[key] = arguments.at_size(value, size) end
  return copy
end

--- This compiles no kernel.
---@param argument table
---@return any
local function upload(argument)
  local count, low, high = 1, argument.low or 0, argument.high or 1
  for _, extent in ipairs(argument.shape) do count = count * extent end
  local values, indices = argument.values, argument.indices
  local buffer = ffi.new(indices and "int64_t[?]" or "float[?]", count) --[[@as any]]
  for i = 1, count do
    buffer[i - 1] = values and values[i] or indices and math.random(indices) or low + (high - low) * math.random()
  end
  return gpu.empty(argument.shape, { dtype = indices and "int64" or "float32" }):copy_from(buffer)
end

---@param argument table
---@return any
local function draw(argument)
  local low, high = argument.low or 0, argument.high or 1
  return gpu.empty(argument.shape):rand_():multiply_(high - low):add_(low)
end

--- The arrays are stored, so that no part of their making can fuse into a step. Small ones all come from the host.
---@param step bench.Step
---@param size bench.Size
---@return any[]
function arguments.make(step, size)
  local arrays = {}
  for i, argument in ipairs(arguments.at_size(step.arguments, size)) do
    local make = (size == "small" or argument.values or argument.indices) and upload or draw
    arrays[i] = arrays[argument.same_as] or make(argument)
  end
  gpu.eval(unpack(arrays))
  gpu.sync()
  return arrays
end

return arguments
