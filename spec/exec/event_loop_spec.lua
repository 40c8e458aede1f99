local ffi = require("ffi")
local gpu = require("perigee")
local slow = require("spec.support.slow")
local support = require("spec.support")

local READABLE = [[
  require("ffi").cdef('int event_poll(void *, unsigned long, int) __asm__("poll");')
  local function readable(descriptor, seconds)
    local entry = require("ffi").new("int[2]", descriptor, 1)
    return require("ffi").C.event_poll(entry, 1, 1000 * seconds) == 1 and entry[1] == 0x10001
  end
]]
local readable = assert(load(READABLE .. "return readable"))()
ffi.cdef('int event_fcntl(int, int, ...) __asm__("fcntl");')

local F_GETFD, FD_CLOEXEC, PATIENCE = 1, 1, 60
local HOLD_TICKS = 60e9

-- An event that is not reached until the function is called.
local function held_event()
  local stream = gpu.stream()
  local release = slow.hold(stream, HOLD_TICKS)
  return gpu.event(stream), release
end

describe("e:await", function()
  it("yields the event at each resume until it is reached", function()
    local event, release = held_event()
    local task = coroutine.wrap(function() event:await() return "done" end)
    assert.equal(event, task())
    assert.equal(event, task())
    release()
    event:sync()
    assert.equal("done", task())
  end)

  it("is an error where it cannot yield, even if the event is reached", function()
    local event = gpu.event()
    event:sync()
    support.raises(function() event:await() end, "await: this code cannot yield")
    coroutine.wrap(function()
      support.raises(function() gpu.with_stream(gpu.stream(), function() event:await() end) end, "cannot yield")
    end)()
  end)
end)

describe("e:fd", function()
  it("becomes readable when its own event is reached, and stays so", function()
    local event, release = held_event()
    local descriptor, other = event:fd(), gpu.event(gpu.stream())
    assert.same({ descriptor, FD_CLOEXEC }, { event:fd(), ffi.C.event_fcntl(descriptor, F_GETFD) })
    assert.is_true(readable(other:fd(), PATIENCE))
    assert.is_false(readable(descriptor, 0.01))
    release()
    assert.same({ true, true, true }, { readable(descriptor, PATIENCE), event:done(), readable(descriptor, 0) })
  end)

  it("is closed when a pending event is freed or collected, and its number is then left alone", function()
    local stream = gpu.stream()
    local release = slow.hold(stream, HOLD_TICKS)
    local freed, last = gpu.event(stream), gpu.event(stream)
    local closed = { freed:fd(), gpu.event(stream):fd() }
    last:fd()
    freed:free()
    freed:free()
    support.raises(function() freed:fd() end, "fd: the event has been freed")
    collectgarbage()
    collectgarbage()
    for _, descriptor in ipairs(closed) do assert.equal(-1, ffi.C.event_fcntl(descriptor, F_GETFD)) end
    local file = assert(io.tmpfile())
    release()
    assert.is_true(readable(last:fd(), PATIENCE))
    assert.equal(0, file:seek("end"))
    file:close()
  end)

  it("collects garbage when descriptors run out, and is an error if that does not help", function()
    local output = support.run([[local kept = { gpu.event() }
      ffi.cdef("int setrlimit(int, const void *);"); ffi.C.setrlimit(7, ffi.new("long[2]", 64, 64))
      collectgarbage("stop")
      for _ = 1, 500 do gpu.event():fd() end
      print(pcall(function() for i = 1, 100 do kept[i] = gpu.event(); kept[i]:fd() end end))]])
    assert.matches("^false.*fd: cannot make a descriptor: Too many open files", output)
  end)

  it("becomes readable after a fault or a reset, which await then raises #cpu", function()
    local output, status = support.run(READABLE .. [[
      local slow, stream = require("spec.support.slow"), gpu.stream()
      local trap = gpu.module("__global__ void fail() { __trap(); }"):kernel("fail")
      local release = slow.hold(stream, 60e9)
      trap:launch({ grid = 1, block = 1, stream = stream })
      local event, late = gpu.event(stream), gpu.event(stream)
      local task = coroutine.create(function() event:await() end)
      coroutine.resume(task)
      print(readable(event:fd(), 0))
      release()
      print(readable(event:fd(), 60), coroutine.resume(task))
      gpu.reset_device()
      print(readable(late:fd(), 0), pcall(late.done, late))]])
    assert.equal(0, status, output)
    assert.matches("^false\ntrue\tfalse\t[^\n]*await: [^\n]*faulted.*\ntrue\tfalse\t[^\n]*has been reset", output)
  end)
end)

describe("gpu.clock", function()
  it("counts the seconds in which the process sleeps", function()
    local before = gpu.clock()
    readable(-1, 0.02)
    assert.is_true(gpu.clock() - before >= 0.019)
  end)
end)
