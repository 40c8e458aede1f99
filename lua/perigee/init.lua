-- Perigee: a GPU array runtime for LuaJIT. This file lists the public names.

-- Types and anchors cannot be made twice, so a reload, as under busted, gets the first instance.
local registry = debug.getregistry()
if registry["perigee.instance"] then return registry["perigee.instance"] end

local ffi = require("ffi")
local C = require("perigee.library")
local adapt = require("perigee.array.adapt")
local create = require("perigee.array.create")
local custom = require("perigee.array.custom")
local device = require("perigee.device")
local graph = require("perigee.graph")
local join = require("perigee.array.join")
local kernel = require("perigee.kernel")
local methods = require("perigee.array.meta")
local move = require("perigee.array.move")
local random = require("perigee.array.random")
local runtime = require("perigee.runtime")
local scope = require("perigee.scope")
local stream = require("perigee.stream")
local wrap = require("perigee.array.wrap")

---@class perigee
---@field [string] any
local gpu = {
  _VERSION = ffi.string(C.peri_version()),

  array = move.array,
  concat = join.concat,
  stack = join.stack,
  wrap = wrap.wrap,
  unsafe_wrap = wrap.unsafe_wrap,

  elementwise = custom.define,
  kernel = kernel.kernel,
  module = kernel.module,
  null = kernel.null,

  devices = device.list,
  set_device = device.set,
  with_device = device.with,
  stream = stream.new,
  with_stream = stream.with,
  event = stream.event,
  scope = scope.run,
  graph = graph.record,
  explain = graph.explain,
}

for _, group in ipairs({ adapt, create, methods, random, runtime }) do
  for name, fn in pairs(group) do gpu[name] = fn end
end

registry["perigee.instance"] = gpu
return gpu
