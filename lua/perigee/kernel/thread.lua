-- gpu.thread: what a kernel in Lua can ask of its thread. The translator has a rule for each function that calls
-- `running`, and inlines the others. Called by LuaJIT, they work for the thread that interpret.lua is running.

local errors = require("perigee.errors")
local vec = require("perigee.kernel.vec")

---@class perigee.Thread
local thread = {}

local registry = debug.getregistry()

---@param name string
---@return perigee.InterpretedThread
local function running(name)
  if not registry["perigee.thread"] then
    errors.raise("gpu.thread.%s works only in a kernel that has been launched; to have LuaJIT run one, add "
      .. "interpret = true to the launch's configuration", name)
  end
  return registry["perigee.thread"]
end

--- The thread's place among all the threads: one index for each dimension, from 1.
---@return integer ...
function thread.index() return unpack(running("index").index) end

--- Its place in its block.
---@return integer ...
function thread.in_block() return unpack(running("in_block").in_block) end

--- Its block's place in the grid.
---@return integer ...
function thread.block() return unpack(running("block").block) end

--- How many threads a block has along each dimension.
---@return integer ...
function thread.block_size() return unpack(running("block_size").launch.block) end

--- How many blocks the grid has along each dimension.
---@return integer ...
function thread.grid_size() return unpack(running("grid_size").launch.grid) end

--- Its place in its warp, from 1 to 32.
---@return integer
function thread.lane() return running("lane").lane end

--- An array of zeros that the threads of a block share.
---@param shape integer|integer[]
---@param dtype (string|ffi.ctype*)? The kernel's float type if left out.
---@return perigee.Array
function thread.shared(shape, dtype) return running("shared"):shared(shape, dtype) end

--- Waits until each thread of the block has come here, or has ended.
function thread.barrier() running("barrier"):meet("barrier") end

--- Adds to `a[key]` as one step, and gives the old value.
---@param a any An array, a row, or an element that is a struct.
---@param key any
---@param value number
---@return number
function thread.atomic_add(a, key, value) return running("atomic_add").atomic("add", a, key, value) end

--- Lowers `a[key]` to the value as one step, and gives the old value.
---@param a any
---@param key any
---@param value number
---@return number
function thread.atomic_min(a, key, value) return running("atomic_min").atomic("min", a, key, value) end

--- Raises `a[key]` to the value as one step, and gives the old value.
---@param a any
---@param key any
---@param value number
---@return number
function thread.atomic_max(a, key, value) return running("atomic_max").atomic("max", a, key, value) end

--- Sets `a[key]` as one step, and gives the old value.
---@param a any
---@param key any
---@param value number
---@return number
function thread.atomic_exchange(a, key, value) return running("atomic_exchange").atomic("exchange", a, key, value) end

--- Sets `a[key]` if it equals `expected`, as one step, and gives the old value.
---@param a any
---@param key any
---@param expected number
---@param value number
---@return number
function thread.atomic_cas(a, key, expected, value)
  return running("atomic_cas").atomic("cas", a, key, value, expected)
end

--- The value that a lane of the warp gives, or nil if it has no thread.
---@param value number
---@param lane integer
---@return number
function thread.shuffle(value, lane) return running("shuffle"):shuffle("at", value, lane) end

--- The same for the lane that is so many places higher. Past the warp's end it is the thread's own value.
---@param value number
---@param distance integer
---@return number
function thread.shuffle_down(value, distance) return running("shuffle_down"):shuffle("down", value, distance) end

--- The same for the lane that is so many places lower.
---@param value number
---@param distance integer
---@return number
function thread.shuffle_up(value, distance) return running("shuffle_up"):shuffle("up", value, distance) end

--- The same for the lane whose number, counted from 0, differs in these bits.
---@param value number
---@param bits integer
---@return number
function thread.shuffle_xor(value, bits) return running("shuffle_xor"):shuffle("xor", value, bits) end

--- A number with a bit for each lane of the warp whose condition holds. The lowest is that of lane 1.
---@param condition any
---@return integer
function thread.ballot(condition) return running("ballot"):ballot(condition) end

--- Whether the condition holds in any thread of the warp.
---@param condition any
---@return boolean
function thread.any(condition) return thread.ballot(condition) ~= 0 end

--- Whether it holds in all of them.
---@param condition any
---@return boolean
function thread.all(condition) return thread.ballot(not condition) == 0 end

--- As math.random, from the launch's generator. Each thread has a stream of its own.
---@param first integer?
---@param last integer?
---@return number
function thread.random(first, last) return running("random"):random(first, last) end

--- A normal random number, with mean 0 and variance 1, by the Box-Muller transform.
---@return number
function thread.normal()
  return math.sqrt(-2 * math.log(1 - thread.random())) * math.cos(2 * math.pi * thread.random())
end

thread.vec, thread.dot, thread.cross = vec.new, vec.methods.dot, vec.methods.cross
thread.length, thread.normalize = vec.methods.length, vec.methods.normalize

return thread
