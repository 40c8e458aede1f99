-- The calls that concern the runtime as a whole: waiting, reclaiming, resetting, counting, timing and finding memory.

local ffi = require("ffi")
local C = require("perigee.clib")
local anchors = require("perigee.anchors")
local ctypes = require("perigee.ctypes")
local device = require("perigee.device")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local handle = require("perigee.array.handle")
local status = require("perigee.status")

local runtime = {}

local counters = C.perix_counters_get()

--- Waits for all the work on every device. It launches pending reductions and movements, but not element-wise results.
function runtime.sync()
  gc.before_wait()
  local code = C.peri_sync()
  anchors.drain()
  if code ~= 0 then status.recover("sync", code, C.peri_sync) end
end

--- Collects garbage, waits for all work and gives unused memory back to the driver.
function runtime.reclaim()
  status.call("reclaim", C.perix_launch_held)
  status.call("reclaim", gc.reclaim)
end

--- Frees a device's memory, except what other libraries still point into, and clears a fault. Its arrays, streams and
--- events raise from then on. If a kernel met an error, such as a bad index, that no call has raised, this raises it.
---@param name string? The current device if left out.
function runtime.reset_device(name)
  local id = type(name) == "nil" and device.current("reset_device") or device.resolve("reset_device", name)
  local code = C.perix_device_reset(id)
  if code == C.PERI_UNAVAILABLE then
    gc.collect() -- What points into the device's memory may be garbage.
    code = C.perix_device_reset(id)
  end
  anchors.drain() -- The reset is complete even when it reports a kernel's error.
  if code ~= 0 then status.recover("reset_device", code, C.perix_device_reset, id) end
  anchors.drain()
end

--- Seconds on a wall clock that never goes back, from an arbitrary start. It does not wait for the device.
---@return number
function runtime.clock() return (C.perix_now()) end

---@class perigee.Stats
---@field launches number Kernels launched.
---@field compiles number Kernels and modules that the disk cache lacked.
---@field copied_bytes number Bytes moved by copies that took no kernel.
---@field live_bytes number Bytes in arrays that Perigee allocated and that have not been freed or collected.
---@field peak_bytes number The most that `live_bytes` has been.
---@field reserved_bytes number Bytes that the memory pools hold, in use or not.
---@field anchors number Owners of wrapped memory that this Lua state is keeping alive.

--- Counts for the whole process.
---@return perigee.Stats
function runtime.stats()
  if anchors.count > 0 then anchors.release_finished() end
  return {
    launches = counters.launches,
    compiles = counters.compiles,
    copied_bytes = counters.copied_bytes,
    live_bytes = counters.live_bytes,
    peak_bytes = counters.peak_bytes,
    reserved_bytes = counters.reserved_bytes,
    anchors = anchors.count,
  }
end

local ADDRESSES = { pointer = true, reference = true, array = true }

--- The device and kind of the memory at an address, or nil if no device can reach it.
---@param pointer ffi.cdata*|lightuserdata
---@return { device: string, memory: string }?
function runtime.pointer_info(pointer)
  local is_address = type(pointer) == "cdata"
    and not ctypes.is_ctype(pointer)
    and ADDRESSES[ctypes.describe(pointer).kind]
  if not is_address and type(pointer) ~= "userdata" then
    errors.raise("pointer_info: expected a pointer, got %s", errors.describe(pointer))
  end
  device.resolve("pointer_info", nil)
  local found = ffi.new("int32_t[2]")
  local code = C.perix_pointer_info(ffi.cast("const void *", pointer), found, found + 1)
  if code == C.PERI_INVALID then return nil end
  if code ~= 0 then errors.raise("pointer_info: %s", ffi.string(C.peri_last_error())) end
  local id, kind = found[0], found[1]
  return { device = device.name(id), memory = handle.MEMORY_NAMES[kind] }
end

return runtime
