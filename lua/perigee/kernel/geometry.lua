-- Reads the configuration of a Lua kernel's launch. The C core lays its threads onto a grid.

local ffi = require("ffi")
local C = require("perigee.clib")
local cfunctions = require("perigee.cfunctions")
local config = require("perigee.kernel.config")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local status = require("perigee.status")

local geometry = {}

---@class perigee.LuaLaunchConfig
---@field over (integer|integer[]|perigee.Array)? One thread for each index of this shape.
---@field threads (integer|integer[]|perigee.Array)? The same.
---@field grid (integer|integer[])? In place of those, how many blocks.
---@field block (integer|integer[])? With as many sizes as the threads have dimensions.
---@field stream any?
---@field generator perigee.Generator? For gpu.thread.random.
---@field interpret boolean? Whether LuaJIT is to run the function itself.

local KEYS =
  { over = true, threads = true, grid = true, block = true, stream = true, generator = true, interpret = "boolean" }

local has_more, number, rawget, type = cfunctions.has_more, config.number, rawget, type

--- The perix_geometry that was read last. A finalizer may read another at any time, which changes the generation.
---@type any
geometry.current = ffi.new("perix_geometry")
geometry.generation = 0

local refuse = config.refuser(KEYS, "over", "shared", "a Lua kernel makes its shared memory with gpu.thread.shared")

--- An inner loop would keep the caller's loop from being compiled, so the common ranks take a path with none.
---@param where string
---@param key string
---@param value any
---@param sizes any
---@return integer rank
local function read_sizes(where, key, value, sizes)
  if type(value) ~= "table" then
    if not handle.is(value) or key ~= "over" then
      sizes[0] = number(where, key, value)
      return 1
    end
    handle.check(where, value)
    value = handle.shape(value)
  end
  local rank = #value
  if rank > C.PERI_MAX_RANK or has_more[rank](value) then
    errors.raise("%s: '%s' takes a number, or a list of at most %d", where, key, C.PERI_MAX_RANK)
  end
  sizes[0] = rank > 0 and number(where, key, value[1]) or 1
  if rank > 1 then sizes[1] = number(where, key, value[2]) end
  if rank > 2 then sizes[2] = number(where, key, value[3]) end
  if rank > 3 then
    for d = 4, rank do sizes[d - 1] = number(where, key, value[d]) end
  end
  return math.max(rank, 1)
end

--- Fills `current`, and gives its variant.
---@param where string
---@param given any
---@return integer
function geometry.read(where, given)
  if type(given) ~= "table" then refuse(where, given) end
  local over, grid, block = rawget(given, "over") or rawget(given, "threads"), rawget(given, "grid"),
    rawget(given, "block")
  local known = 1 + (block and 1 or 0) + (rawget(given, "stream") and 1 or 0) + (rawget(given, "generator") and 1 or 0)
    + (type(rawget(given, "interpret")) == "boolean" and 1 or 0)
  if not (over or grid and block) or has_more[known](given) then refuse(where, given) end
  local c, generation = geometry.current, geometry.generation + 1
  geometry.generation = generation
  local key = over and "over" or "grid"
  local rank = read_sizes(where, key, over or grid, c.given_extent)
  if block and read_sizes(where, "block", block, c.given_block) ~= rank then
    errors.raise("%s: 'block' needs as many sizes as '%s' has, which is %d", where, key, rank)
  end
  c.rank, c.counts_threads, c.has_block = rank, not grid, not not block
  if geometry.generation ~= generation then return geometry.read(where, given) end
  local code = C.perix_geometry_plan(c)
  if code ~= 0 then status.recover(where, code, C.perix_geometry_plan, c) end
  return c.variant
end

return geometry
