-- The Lua objects for streams and events.

local ffi = require("ffi")
local C = require("perigee.clib")
local arity = require("perigee.arity")
local ctypes = require("perigee.ctypes")
local device = require("perigee.device")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local no_yield = require("perigee.no_yield")
local options = require("perigee.options")
local status = require("perigee.status")

local stream = {}

local Flag = ctypes.typeof("bool[1]")

--- A queue of work on one device. Perigee orders work across streams by itself.
---@class perigee.Stream
---@field device string
local Stream = {}
Stream.__index = Stream

--- A point in a stream.
---@class perigee.Event
---@field device string
local Event = {}
Event.__index = Event

--- For each object, a one-element C array that holds its pointer and releases it when collected.
---@type table<table, any>
local boxes = setmetatable({}, { __mode = "k" })

---@param box any
local function release_stream(box)
  C.peri_stream_release(box[0])
  box[0] = nil
end

---@param box any
local function release_event(box)
  C.perix_event_release(box[0])
  box[0] = nil
end

---@param where string
---@param value any
---@param class table
---@return ffi.cdata*
local function unbox(where, value, class)
  local box = getmetatable(value) == class and boxes[value]
  if box and box[0] == nil and class == Event then errors.raise("%s: the event has been freed", where) end
  if not box or box[0] == nil then
    errors.raise("%s: expected %s, got %s", where, class == Stream and "a stream" or "an event", errors.describe(value))
  end
  return box[0]
end

--- The C pointer of a stream object. A stream that has been released stays safe to queue on.
---@param where string
---@param value any
---@return ffi.cdata*
function stream.pointer(where, value) return unbox(where, value, Stream) end

---@param value any
---@return boolean
function stream.is(value) return getmetatable(value) == Stream end

--- Calls C with an event's pointer first.
---@param where string
---@param event any
---@param f function|ffi.cdata*
---@param ... any
local function call_on(where, event, f, ...)
  status.call(where, f, unbox(where, event, Event), ...)
  gc.keep_alive(event)
end

--- Calls a C function whose first parameter takes a new reference to a stream, and gives that stream.
---@param where string
---@param open function|ffi.cdata*
---@param ... any
---@return perigee.Stream
function stream.make(where, open, ...)
  local box = ffi.gc(ffi.new("peri_stream *[1]"), release_stream)
  status.call(where, open, box, ...)
  local self = setmetatable({ device = device.name(C.perix_stream_device(box[0])) }, Stream)
  boxes[self] = box
  return self
end

--- This thread's current stream on a device.
---@param where string
---@param id integer
---@return perigee.Stream
function stream.current(where, id) return stream.make(where, C.peri_stream_get, id) end

local STREAM_OPTIONS = { device = true, unsafe_handle = true }

--- A new stream, or with `unsafe_handle` the host program's own CUstream, which must outlive the work queued on it.
---@param given { device: string?, unsafe_handle: ffi.cdata*|lightuserdata? }?
---@return perigee.Stream
function stream.new(given)
  local chosen = options.check("stream", given, STREAM_OPTIONS)
  local handle = chosen.unsafe_handle
  local adopt = type(handle) ~= "nil"
  if adopt and not (type(handle) == "userdata" or type(handle) == "cdata" and pcall(ffi.new, "void *", handle)) then
    errors.raise("stream: option 'unsafe_handle' takes a pointer, got %s", errors.describe(handle))
  end
  local id = device.resolve("stream", chosen.device)
  if adopt then return stream.make("stream", C.peri_stream_adopt, id, handle) end
  return stream.make("stream", C.peri_stream_create, id)
end

--- Calls `fn` with the stream current on its device, and that device current, and gives `fn`'s results. Both belong
--- to the thread, so `fn` cannot yield.
---@param on perigee.Stream
---@param fn function
---@param ... any Passed to `fn`.
---@return any ...
function stream.with(on, fn, ...)
  local id = C.perix_stream_device(stream.pointer("with_stream", on))
  errors.check_function("with_stream", fn)
  local before, device_before = stream.current("with_stream", id), device.current("with_stream")
  local function restore()
    C.peri_stream_set(boxes[before][0])
    C.peri_device_set(device_before)
  end
  status.call("with_stream", C.peri_stream_set, boxes[on][0])
  C.peri_device_set(id)
  return errors.finally(restore, no_yield.pcall("with_stream", fn, ...))
end

--- Records an event after the work queued so far on a stream.
---@param on perigee.Stream? The current stream if left out.
---@return perigee.Event
function stream.event(on)
  if type(on) == "nil" then on = stream.current("event", device.resolve("event", nil)) end
  local box = ffi.gc(ffi.new("perix_event *[1]"), release_event)
  status.call("event", C.perix_event_record, box, stream.pointer("event", on))
  local self = setmetatable({ device = on.device }, Event)
  boxes[self] = box
  return self
end

--- Waits for the stream's work.
function Stream:sync() status.call("sync", C.peri_stream_sync, stream.pointer("sync", self)) end

--- Whether the stream has no work left. Does not wait.
---@return boolean
function Stream:done()
  local done = Flag()
  status.call("done", C.perix_stream_done, stream.pointer("done", self), done)
  return done[0]
end

--- Makes the stream's later work wait for an event.
---@param event perigee.Event
function Stream:wait(event) call_on("wait", event, C.perix_event_precede, stream.pointer("wait", self)) end

--- The CUstream, for other libraries. It is valid while this object is alive.
---@return ffi.cdata*
function Stream:unsafe_handle()
  local handle = ffi.new("void *[1]")
  status.call("unsafe_handle", C.peri_stream_native, stream.pointer("unsafe_handle", self), handle)
  return handle[0]
end

--- Waits until the stream has reached the event.
function Event:sync() call_on("sync", self, C.perix_event_sync) end

--- Whether the stream has reached the event. Does not wait.
---@return boolean
function Event:done()
  local done = Flag()
  call_on("done", self, C.perix_event_done, done)
  return done[0]
end

--- Yields the event from this coroutine, again at each resume, until the stream has reached it. Then it raises what
--- `sync` would.
function Event:await()
  unbox("await", self, Event)
  if not no_yield.is_yieldable() then
    errors.raise("await: this code cannot yield, as it is outside a coroutine or inside a call such as with_stream; "
      .. "e:sync() waits without yielding")
  end
  local done = Flag()
  call_on("await", self, C.perix_event_done, done)
  while not done[0] do
    coroutine.yield(self)
    call_on("await", self, C.perix_event_done, done)
  end
  call_on("await", self, C.perix_event_sync)
end

--- A file descriptor that becomes readable once the event is reached, or its device faults or is reset. The event owns
--- it, and closes it when it is freed or collected.
---@return integer
function Event:fd()
  local descriptor = ffi.new("int32_t[1]")
  call_on("fd", self, C.perix_event_descriptor, descriptor)
  return descriptor[0]
end

--- Releases the event and closes its descriptor now. A second call does nothing.
function Event:free()
  if not (getmetatable(self) == Event and boxes[self]) then unbox("free", self, Event) end
  release_event(boxes[self])
end

--- The seconds on the device from this event to a later one. Waits for both.
---@param later perigee.Event
---@return number
function Event:elapsed(later)
  local seconds = ffi.new("double[1]")
  call_on("elapsed", self, C.perix_event_seconds, unbox("elapsed", later, Event), seconds)
  gc.keep_alive(later)
  return seconds[0]
end

---@return string
function Stream:__tostring() return "stream on " .. self.device end

---@return string
function Event:__tostring() return "event on " .. self.device end

arity.guard_all(Stream)
arity.guard_all(Event)

return stream
