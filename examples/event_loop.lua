-- An event loop that never blocks on the GPU. Each job is a coroutine that queues a kernel and awaits it, while poll(2)
-- sleeps until a job's descriptor is readable or the next frame is due. A server would poll its sockets too.

local ffi = require("ffi")
local gpu = require("perigee")

ffi.cdef([[
  struct pollfd { int fd; short events, revents; };
  int poll(struct pollfd *list, unsigned long count, int milliseconds);
]])
local libc = ffi.C --[[@as any]]
local POLLIN, FRAME_SECONDS, THREADS = 1, 1 / 60, 256

-- Each thread adds its share of the terms of 1 + 1/4 + 1/9 + ..., which tends to pi^2 / 6.
local add_terms = gpu.kernel(function(sums, terms)
  local i, sum = gpu.thread.index(), 0
  for k = i, terms, THREADS do sum = sum + 1 / k / k end
  sums[i] = sum
end)

---@param terms integer
local function job(terms)
  -- With a stream of its own a job waits for no other, and with its result in host memory, reading it queues nothing.
  local stream, sums = gpu.stream(), gpu.empty(THREADS, { dtype = "float64", memory = "host" })
  add_terms:launch({ over = THREADS, stream = stream }, sums, terms)
  local event = gpu.event(stream)
  event:await()
  event:free()
  local total = 0
  for _, sum in ipairs(sums:totable()) do total = total + sum end
  print(("%9d terms give pi = %.8f"):format(terms, math.sqrt(6 * total)))
end

---@type { thread: thread, event: perigee.Event }[]
local waiting = {}

---@param thread thread
---@param ... any
local function resume(thread, ...)
  local _, event = assert(coroutine.resume(thread, ...))
  if event then waiting[#waiting + 1] = { thread = thread, event = event } end
end

for _, terms in ipairs({ 1e8, 1e7, 1e6 }) do resume(coroutine.create(job), terms) end

local start, frames = gpu.clock(), 0
while #waiting > 0 do
  local polled, list = waiting, ffi.new("struct pollfd[?]", #waiting) --[[@as any]]
  for i, entry in ipairs(polled) do list[i - 1] = { entry.event:fd(), POLLIN } end
  local next_frame = start + (frames + 1) * FRAME_SECONDS
  libc.poll(list, #polled, math.max(0, math.ceil(1000 * (next_frame - gpu.clock()))))

  waiting = {}
  for i, entry in ipairs(polled) do
    if list[i - 1].revents ~= 0 then resume(entry.thread) else waiting[#waiting + 1] = entry end
  end
  if gpu.clock() >= next_frame then frames = frames + 1 end -- A game would draw here.
end
print(("%d frames passed in %.3f s"):format(frames, gpu.clock() - start))
