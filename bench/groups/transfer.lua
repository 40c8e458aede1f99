-- Copies up from the host and down to it, against the driver's own copy between the same buffers.

local ffi = require("ffi")
local gpu = require("perigee")
local floors = require("bench.floors")
local goals = require("bench.goals")
local harness = require("bench.harness")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

---@param input bench.Input
---@param pinned boolean
---@param upload boolean
---@return bench.Trial
local function trial(input, pinned, upload)
  local count = inputs.count(input)
  local values, array = inputs.floats(input), inputs.floats(input)
  ---@type any
  local on_host = pinned and gpu.empty(input.shape, { memory = "host" }) or ffi.new("float[?]", count)
  local function ours()
    if upload then array:copy_from(on_host) else array:copy_to(on_host) end
    gpu.sync()
  end
  local function check()
    -- The floor has moved the same values, so these are new ones.
    values:rand_():copy_to(upload and on_host or array)
    ours()
    if not upload then array:fill_(0):copy_from(on_host) end
    verify.copied(array, values)
  end
  values:copy_to(on_host)
  local rivals = {}
  if harness.on_gpu and not input.memory then
    local host_address, address = pinned and on_host:unsafe_ptr() or on_host, array:unsafe_ptr()
    rivals[1] = harness.repeated(function()
      floors.copy(upload and address or host_address, upload and host_address or address, 4 * count)
      floors.sync()
    end, "driver")
  end
  return { ours = harness.repeated(ours), floors = rivals, warm_up_once = input == inputs.large, check = check }
end

---@type bench.Row[]
local rows = {}

---@param input bench.Input
---@param pinned boolean
local function add(input, pinned)
  local large = input == inputs.large
  for _, direction in ipairs({ "upload", "download" }) do
    local operation = direction .. (pinned and "-pinned" or "")
    rows[#rows + 1] = {
      name = operation .. "/" .. input.name,
      bytes = 4 * inputs.count(input),
      goals = large and { pinned and goals.pinned or goals.pageable } or nil,
      peer = inputs.for_peers(input, operation),
      unwarmed = large,
      prepare = function() return trial(input, pinned, direction == "upload") end,
    }
  end
end

for _, input in ipairs({ inputs.small, inputs.large, inputs.unified, inputs.host }) do
  add(input, false)
  if not input.memory then add(input, true) end
end
return rows
