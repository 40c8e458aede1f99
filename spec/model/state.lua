-- What one of several Lua states does while the others run. It ends with arrays alive and work queued.

local ffi = require("ffi")
local gpu = require("perigee")
local generate = require("spec.model.generate")
local set_stage = require("spec.model.stage")

local number = ...
local STAGED = 1200000

local devices = { gpu.empty(0).device }
devices[2] = devices[1] == "cpu:0" and "cpu:1" or "cpu:0"

local stage = set_stage(devices, number % 2 == 0 and 16 or 8192)
setfenv(assert(loadstring(table.concat(generate(number, devices), "\n"), "=program")), stage)()
gpu.set_device(devices[1])

local source, target = ffi.new("int32_t[?]", STAGED, number), ffi.new("int32_t[?]", STAGED)
local large = gpu.array(source)
if number % 3 == 0 then gpu.reclaim() end
local function download() large:copy_to(target) end
local function check(rows)
  assert(#rows == 1 and rows[1].calls == 1 and rows[1].seconds > 0, "a profile saw other threads' work")
end
if number % 2 == 0 then download() else gpu.profile(download, { report = check }) end
for at = 0, STAGED - 1, 1000 do assert(target[at] == number, "a large copy went wrong") end

gpu.with_stream(gpu.stream(), function()
  stage.stall()
  large:copy_from(source, { async = true })
  gpu.wrap(target, { async = true }):copy_from(large)
end)
