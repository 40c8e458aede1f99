-- Large copies between the host and the device, against the driver's own copy between the same buffers.

local ffi = require("ffi")
local gpu = require("perigee")
local bandwidth = require("bench.bandwidth")
local floors = require("bench.floors")
local harness = require("bench.harness")

local BYTES, COUNT = bandwidth.BYTES, bandwidth.COUNT

---@param pinned boolean
---@param upload boolean
---@return bench.Trial
local function trial(pinned, upload)
  local values, on_device = gpu.rand(COUNT), gpu.empty(COUNT)
  ---@type any
  local on_host = pinned and gpu.empty(COUNT, { memory = "host" }) or ffi.new("float[?]", COUNT)
  values:copy_to(upload and on_host or on_device)
  local host_address, device_address = pinned and on_host:unsafe_ptr() or on_host, on_device:unsafe_ptr()
  local function ours()
    if upload then on_device:copy_from(on_host) else on_device:copy_to(on_host) end
    gpu.sync()
  end
  local function driver()
    floors.copy(upload and device_address or host_address, upload and host_address or device_address, BYTES)
    floors.sync()
  end
  local function check()
    gpu.zeros(COUNT):copy_to(upload and on_device or on_host)
    ours()
    local arrived = upload and on_device or gpu.array(on_host, { memory = "device" })
    assert(arrived:ne(values):sum() == 0, "the copy is wrong")
  end
  return {
    ours = { run = ours, amount = BYTES },
    floor = harness.on_gpu and { run = driver, amount = BYTES } or nil,
    rounds = pinned and 15 or 5,
    check = check,
  }
end

---@type bench.Row[]
return {
  { name = "pageable-up", unit = "GB/s", target = 3, prepare = function() return trial(false, true) end },
  { name = "pageable-down", unit = "GB/s", target = 3, prepare = function() return trial(false, false) end },
  { name = "pinned-up", unit = "GB/s", target = 0.95, prepare = function() return trial(true, true) end },
  { name = "pinned-down", unit = "GB/s", target = 0.95, prepare = function() return trial(true, false) end },
}
