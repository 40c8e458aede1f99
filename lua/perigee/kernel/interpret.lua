-- Has LuaJIT itself run a kernel, block by block, on the launch's own arrays. Each thread is a coroutine, which runs
-- until it ends or has to wait for others.

local bit = require("bit")
local ffi = require("ffi")
local create = require("perigee.ops.create")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local generators = require("perigee.generator")
local geometry = require("perigee.kernel.geometry")
local handle = require("perigee.array.handle")
local philox = require("perigee.kernel.philox")
local streams = require("perigee.stream")
local struct_backing = require("perigee.array.struct_backing")
local vec = require("perigee.kernel.vec")

local interpret = {}

local WARP = 32
local registry = debug.getregistry()

---@class perigee.InterpretedLaunch
---@field extent integer[]
---@field block integer[]
---@field grid integer[]
---@field generator perigee.Generator
---@field draw any Taken at the first random number.

---@class perigee.InterpretedThread
---@field launch perigee.InterpretedLaunch
---@field index integer[]
---@field in_block integer[]
---@field block integer[]
---@field lane integer
---@field arrays table<string, perigee.Array> Its block's shared ones.
---@field made table<string, integer> How many of those it has asked for at each line.
---@field uniform (fun(): number)?
---@field coroutine thread?  Nil once it has ended.
---@field waits_for string?
---@field offer any
---@field answer any
local Thread = {}
Thread.__index = Thread

---@param shape integer|integer[]
---@param dtype any
---@return perigee.Array
function Thread:shared(shape, dtype)
  local _, frame = errors.user_level()
  local line = frame and frame.source .. frame.currentline or ""
  self.made[line] = (self.made[line] or 0) + 1
  local key = self.made[line] .. line
  self.arrays[key] = self.arrays[key] or create.zeros(shape, { dtype = dtype or "float64", device = "cpu" })
  return self.arrays[key]
end

--- Waits for the block, or for the warp. The latter gives a table of what each of its lanes has offered.
---@param what string
---@param offer any
---@return any
function Thread:meet(what, offer)
  self.waits_for, self.offer = what, offer
  coroutine.yield()
  return self.answer
end

---@param condition any
---@return integer
function Thread:ballot(condition)
  local bits = 0
  for lane, holds in pairs(self:meet("ballot", not not condition)) do bits = bits + (holds and 2 ^ (lane - 1) or 0) end
  return bits
end

---@param how "at"|"down"|"up"|"xor"
---@param value number
---@param by integer
---@return number
function Thread:shuffle(how, value, by)
  local first = how == "at" and 1 or 0
  if type(value) ~= "number" then errors.raise("shuffle: expected a number, got %s", errors.describe(value)) end
  if type(by) ~= "number" or by % 1 ~= 0 or by < first or by >= first + WARP then
    errors.raise("shuffle: expected a number from %d to %d, got %s", first, first + WARP - 1, errors.describe(by))
  end
  local source = how == "at" and by or how == "xor" and bit.bxor(self.lane - 1, by) + 1
    or self.lane + (how == "down" and by or -by)
  return self:meet("shuffle", value)[source >= 1 and source <= WARP and source or self.lane]
end

--- A sum of integers wraps round.
---@param op string
---@param holder any
---@param key any
---@param value number
---@param expected number?
---@return number
function Thread.atomic(op, holder, key, value, expected)
  local backing = struct_backing.find(holder)
  if backing and backing.is_snapshot then
    struct_backing.fetch(holder, backing, 0, ctypes.referent(holder).size, ffi.cast("void *", holder))
  end
  local old, kind = holder[key], handle.is(holder) and handle.dtype(holder)
  if op == "add" then
    local wraps = kind and kind.kind ~= "float" and value % 1 == 0
    value = kind and wraps and ffi.cast(kind.ctype, 0LL + old + value) + 0LL or old + value
  end
  local replaces = op == "min" and value < old or op == "max" and value > old or op == "cas" and old == expected
  if replaces or op == "add" or op == "exchange" then holder[key] = value end
  return old
end

---@param first integer?
---@param last integer?
---@return number
function Thread:random(first, last)
  local launch, number = self.launch, 0
  if not launch.draw then
    local draw = generators.draw_state("random", launch.generator).draw
    launch.draw, draw.number = ffi.new("perix_draw", draw), draw.number + 1
  end
  for d, position in ipairs(self.index) do number = number * launch.extent[d] + position - 1 end
  self.uniform = self.uniform or philox.stream(launch.draw, number)
  if not first then return self.uniform() end
  if not last then first, last = 1, first end
  if first > last then errors.raise("random: the range from %s to %s is empty", first, last) end
  return math.floor(self.uniform() * (last - first + 1)) + first
end

--- The point with this row-major number, from 0, as indices from 1.
---@param number integer
---@param sizes integer[]
---@return integer[]
local function unravel(number, sizes)
  local point = {}
  for d = #sizes, 1, -1 do point[d], number = number % sizes[d] + 1, math.floor(number / sizes[d]) end
  return point
end

---@param sizes integer[]
---@return integer
local function product(sizes)
  local count = 1
  for _, size in ipairs(sizes) do count = count * size end
  return count
end

---@param threads perigee.InterpretedThread[]
local function resume(threads)
  for _, thread in ipairs(threads) do
    local outer = registry["perigee.thread"]
    thread.waits_for, registry["perigee.thread"] = nil, thread
    local ok, problem = coroutine.resume(thread.coroutine)
    registry["perigee.thread"] = outer
    if not ok then error(problem, 0) end
    if not thread.waits_for and coroutine.status(thread.coroutine) ~= "dead" then
      errors.raise("a kernel cannot yield")
    end
  end
end

--- Runs a warp's threads until each has ended or is at a barrier, and gives those that are.
---@param warp perigee.InterpretedThread[]
---@return perigee.InterpretedThread[]
local function run_warp(warp)
  while true do
    resume(warp)
    local waiting, offers = {}, {}
    for _, thread in ipairs(warp) do
      waiting[#waiting + 1], offers[thread.lane], thread.answer = thread.waits_for and thread or nil, nil, offers
      if thread.waits_for then offers[thread.lane] = thread.offer end
      if thread.waits_for and thread.waits_for ~= waiting[1].waits_for then
        errors.raise("some threads of a warp wait in %s and others in %s, which would hang a GPU", waiting[1].waits_for,
          thread.waits_for)
      end
    end
    if not waiting[1] or waiting[1].waits_for == "barrier" then return waiting end
    warp = waiting
  end
end

---@param launch perigee.InterpretedLaunch
---@param block integer[]
---@param body function
local function run_block(launch, block, body)
  local warps, arrays = {}, {}
  for number = 0, product(launch.block) - 1 do
    local in_block, index, is_inside, place = unravel(number, launch.block), {}, true, math.floor(number / WARP) + 1
    for d, position in ipairs(in_block) do
      index[d] = (block[d] - 1) * launch.block[d] + position
      is_inside = is_inside and index[d] <= launch.extent[d]
    end
    warps[place] = warps[place] or {}
    warps[place][#warps[place] + 1] = is_inside and setmetatable({
      launch = launch, index = index, in_block = in_block, block = block, lane = number % WARP + 1, arrays = arrays,
      made = {}, coroutine = coroutine.create(body),
    }, Thread) or nil
  end
  repeat
    local has_waiting = false
    for n, warp in ipairs(warps) do
      warps[n] = run_warp(warp)
      has_waiting = has_waiting or warps[n][1] ~= nil
    end
  until not has_waiting
end

--- An argument in which each FFI struct is an array's element, whose members such as { x, y, z } are vecs.
---@param value any
---@param seen table<table, table>
---@return any
local function with_vecs(value, seen)
  local layout = type(value) == "cdata" and not handle.is(value) and not ctypes.is_ctype(value)
    and ctypes.referent(value)
  if layout and layout.kind == "struct" and layout.size then
    local holder = create.empty(1, { dtype = ctypes.of_id(layout.id), device = "cpu" })
    holder[1] = value
    return holder[1]
  end
  if type(value) ~= "table" or seen[value] or getmetatable(value) == vec.Vec then return seen[value] or value end
  local copy, differs = {}, false
  seen[value] = value
  for key, part in next, value do
    copy[key] = with_vecs(part, seen)
    differs = differs or type(part) ~= "number" and not rawequal(copy[key], part)
  end
  seen[value] = differs and debug.setmetatable(copy, debug.getmetatable(value)) and copy or value
  return seen[value]
end

---@param where string
---@param fn function
---@param config perigee.LuaLaunchConfig It has just been read.
---@param ... any
function interpret.run(where, fn, config, ...)
  local launch = { extent = {}, block = {}, grid = {}, generator = config.generator or generators.default }
  for _, name in ipairs({ "extent", "block", "grid" }) do
    for d = 1, geometry.current.rank do launch[name][d] = tonumber(geometry.current[name][d - 1]) end
  end
  if config.stream then streams.pointer(where, config.stream) end
  if not generators.is(launch.generator) then
    errors.raise("%s: 'generator' takes what gpu.generator gives, got %s", where, errors.describe(launch.generator))
  end
  local given, count = with_vecs({ ... }, {}), select("#", ...)
  local function body() fn(unpack(given, 1, count)) end
  for number = 0, product(launch.grid) - 1 do run_block(launch, unravel(number, launch.grid), body) end
end

return interpret
