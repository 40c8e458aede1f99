-- Perigee: a GPU array runtime for LuaJIT. This file lists the public names.

-- FFI types and anchors cannot be made twice, so a second `require`, as under busted, gets the first instance.
local registry = debug.getregistry()
if registry["perigee.instance"] then return registry["perigee.instance"] end

require("perigee.searcher")

local ffi = require("ffi")
local C = require("perigee.clib")
local arity = require("perigee.arity")
local create = require("perigee.ops.create")
local device = require("perigee.device")
local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local lazy = require("perigee.lazy")
local methods = require("perigee.array.metatable")
local null = require("perigee.kernel.null")
local runtime = require("perigee.runtime")
local scope = require("perigee.scope")
local thread = require("perigee.kernel.thread")

jit.off(true) -- The loops of this chunk run once, so compiling them would only slow `require`.

local adapt = lazy.stubs("perigee.array.adapt")
local cdef = lazy.stubs("perigee.cdef")
local copy = lazy.stubs("perigee.array.copy")
local custom = lazy.stubs("perigee.ops.custom")
local explain = lazy.stubs("perigee.explain")
local fft = lazy.stubs("perigee.ops.fft")
local grad = lazy.compositions("perigee.grad", true)
local graph = lazy.stubs("perigee.graph")
local help = lazy.stubs("perigee.help")
local interop = lazy.stubs("perigee.interop")
local join = lazy.stubs("perigee.ops.join")
local kernel = lazy.stubs("perigee.kernel")
local loading = lazy.stubs("perigee.io.load")
local plot = lazy.stubs("perigee.plot")
local profile = lazy.stubs("perigee.profile")
local random = lazy.stubs("perigee.ops.random")
local saving = lazy.stubs("perigee.io.save")
local stream = lazy.stubs("perigee.stream")
local struct = lazy.stubs("perigee.array.struct")
local texture = lazy.stubs("perigee.texture")
local wrap = lazy.stubs("perigee.array.wrap")

---@class perigee
---@field [string] any
local gpu = {
  _VERSION = ffi.string(C.peri_version()),

  array = copy.array,
  asarray = adapt.asarray,
  adapt = adapt.adapt,
  tostruct = struct.tostruct,
  concat = join.concat,
  stack = join.stack,
  cdef = cdef.declare,
  buffer = wrap.new_buffer,
  wrap = wrap.wrap,
  unsafe_wrap = wrap.unsafe_wrap,
  load = loading.load,
  save = saving.save,
  plot = plot.plot,
  imshow = plot.imshow,
  from_dlpack = interop.from_dlpack,
  export = interop.export,
  import = interop.import,

  generator = random.generator,
  default_generator = random.default_generator,
  seed = random.seed,
  rand = random.rand,
  randn = random.randn,
  randint = random.randint,
  fftfreq = fft.fftfreq,
  rfftfreq = fft.rfftfreq,

  elementwise = custom.define,
  kernel = kernel.kernel,
  module = kernel.module,
  texture = texture.new,
  null = null,
  thread = thread,

  grad = grad.grad,
  value_and_grad = grad.value_and_grad,
  stop_gradient = grad.stop_gradient,
  checkpoint = grad.checkpoint,
  custom_vjp = grad.custom_vjp,

  devices = arity.guard("devices", device.list),
  set_device = arity.guard("set_device", device.set),
  with_device = device.with,
  set_dtype = arity.guard("set_dtype", dtype.set_default),
  with_dtype = dtype.with_default,
  stream = stream.new,
  with_stream = stream.with,
  event = stream.event,
  scope = scope.run,
  graph = graph.new,
  explain = explain.kernels,
  profile = profile.run,
  annotate = profile.annotate,
  help = help.show,
}

lazy.add_compositions(gpu, {
  dtypes = "can_cast finfo iinfo isdtype result_type",
  einsum = "einsum",
  sample = "randperm",
  shaping = "broadcast_arrays broadcast_shapes meshgrid",
  signals = "bartlett blackman hamming hann kaiser",
})
for name, fn in pairs(create) do gpu[name] = arity.guard(name, fn, true) end
for name, fn in pairs(runtime) do gpu[name] = arity.guard(name, fn) end
for name, fn in pairs(methods) do gpu[name] = fn end
for name in ("annotate eval explain graph profile scope with_device with_dtype with_stream"):gmatch("%S+") do
  dispatch.transparent[gpu[name]] = true
end

-- Any other unknown name is nil, so that a program can ask whether this release has a function.
setmetatable(gpu, {
  __index = function(_, name)
    local hint = dtype.by_name[name] and ('; write the string "%s"'):format(name)
      or lazy.require("perigee.name_hints").counterpart(name)
    if hint then errors.raise("there is no gpu.%s%s", name, hint) end
  end,
})

registry["perigee.instance"] = gpu
return gpu
