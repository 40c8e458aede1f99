-- Reads a launch's configuration into its frame. The C core checks the numbers against the device.

local C = require("perigee.clib")
local cfunctions = require("perigee.cfunctions")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local scalar = require("perigee.kernel.marshal.scalar")
local streams = require("perigee.stream")
local textures = require("perigee.texture")

local config = {}

local has_more, rawget, type = cfunctions.has_more, rawget, type

local KEYS = {
  threads = true, grid = true, block = true, shared = true, stream = true, uses = "table", cooperative = "boolean",
}

--- Makes the function that says what is wrong with a configuration.
---@param keys table<string, string|true> As options.check takes them.
---@param count_key string The one that counts threads.
---@param foreign_key string One that only the other kind of kernel takes.
---@param advice string What to say of that.
---@return fun(where: string, given: any)
function config.refuser(keys, count_key, foreign_key, advice)
  return function(where, given)
    if type(given) ~= "table" then
      errors.raise("%s: expected a configuration such as { %s = n } first, got %s", where, count_key,
        errors.describe(given))
    end
    if rawget(given, foreign_key) then errors.raise("%s: %s", where, advice) end
    options.check(where, given, keys)
    for key, value in next, given do
      if rawequal(value, false) and keys[key] ~= "boolean" then errors.raise("%s: '%s' cannot be false", where, key) end
    end
    errors.raise("%s: the configuration takes either '%s', or 'grid' with 'block'", where, count_key)
  end
end

local refuse = config.refuser(KEYS, "threads", "over",
  "'over' is for kernels in Lua; give 'threads', which is rounded up, and test the index")

---@param where string
---@param key string
---@param value any
---@return number
local function number(where, key, value)
  if type(value) == "number" then return value end
  local boxed = scalar.numeric(value)
  if not boxed then errors.raise("%s: '%s' takes numbers, got %s", where, key, errors.describe(value)) end
  return tonumber(boxed) --[[@as number]]
end
config.number = number

---@param where string
---@param key string
---@param value any
---@return number x
---@return number y
---@return number z
local function read_extents(where, key, value)
  if type(value) ~= "table" then return number(where, key, value), 1, 1 end
  local x, y, z = rawget(value, 1), rawget(value, 2), rawget(value, 3)
  if not x or z and not y or has_more[z and 3 or y and 2 or 1](value) then
    errors.raise("%s: '%s' takes a number, or a list of one to three with x first", where, key)
  end
  return number(where, key, x), number(where, key, y or 1), number(where, key, z or 1)
end

--- Returns the list `uses`, if there is one. It goes to `add_uses` after the arguments have been marshalled.
---@param frame perigee.Frame
---@param given any
---@return table?
function config.read(frame, given)
  local where, c = frame.where, frame.c
  if type(given) ~= "table" then refuse(where, given) end
  local threads, grid, block = rawget(given, "threads"), rawget(given, "grid"), rawget(given, "block")
  local shared, stream, uses = rawget(given, "shared"), rawget(given, "stream"), rawget(given, "uses")
  if not (threads or grid and block) or threads and grid or uses and type(uses) ~= "table" then refuse(where, given) end
  local known = 1 + (block and 1 or 0) + (shared and 1 or 0) + (stream and 1 or 0) + (uses and 1 or 0)
  local cooperative = rawget(given, "cooperative")
  if has_more[type(cooperative) == "boolean" and known + 1 or known](given) then refuse(where, given) end

  local x, y, z = read_extents(where, threads and "threads" or "grid", threads or grid)
  c.extent[0], c.extent[1], c.extent[2] = x, y, z
  if block then
    x, y, z = read_extents(where, "block", block)
    c.block[0], c.block[1], c.block[2] = x, y, z
  end
  c.counts_threads, c.has_block, c.is_cooperative = not grid, not not block, cooperative == true
  c.shared_bytes = shared and number(where, "shared", shared) or 0
  c.stream = stream and streams.pointer(where, stream)
  return uses
end

---@param frame perigee.Frame
---@param uses table
function config.add_uses(frame, uses)
  local length = #uses
  if frame.count + length > frame.capacity then frames.reserve(frame, frame.count + length) end
  for position = 1, length do
    local array, form = rawget(uses, position), C.PERIX_USE
    if textures.is(array) then array, form = array._array, C.PERIX_TEXTURE end
    if not handle.is(array) then
      frames.refuse(frame, -position, nil, "expected an array, got %s", errors.describe(array))
    end
    frames.add_pointer_arg(frame, -position, form, 1, false).array = array
  end
  for key in next, uses do
    if type(key) ~= "number" or key < 1 or key > length or key % 1 ~= 0 then
      errors.raise("%s: 'uses' takes a list, with no gap and no other key", frame.where)
    end
  end
end

return config
