-- Random arrays, new or filled in place.

local ffi = require("ffi")
local C = require("perigee.clib")
local alloc = require("perigee.array.alloc")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local generators = require("perigee.generator")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local status = require("perigee.status")

local random = {}

---@class perigee.DrawOptions
---@field generator perigee.Generator? The one that gpu.seed restarts, if left out.

---@class perigee.RandomOptions: perigee.Options, perigee.DrawOptions

local IN_PLACE_OPTIONS = { generator = true }
local NEW_OPTIONS = { dtype = true, memory = "string", device = true, generator = true }
local INTEGER_KINDS = { signed = true, unsigned = true, bool = true }
local INT64, Bounds = dtype.by_name.int64, ctypes.typeof("uint64_t[2]")

local default = generators.default

---@param where string
---@param array perigee.Array
---@param given perigee.DrawOptions?
---@param f ffi.cdata*
---@param ... any
---@return perigee.Array array
local function fill(where, array, given, f, ...)
  local generator = default
  if given and type(given.generator) ~= "nil" then generator = given.generator --[[@as perigee.Generator]] end
  if not generators.is(generator) then
    errors.raise("%s: option 'generator' takes what gpu.generator gives, got %s", where, errors.describe(generator))
  end
  local draw = generators.draw_state(where, generator).draw
  status.call(where, f, array, draw, ...)
  draw.number = draw.number + 1
  return array
end

---@param where string
---@param shape any
---@param given any
---@return perigee.Array
local function allocate(where, shape, given)
  return alloc.allocate(where, shape, alloc.read(where, given, nil, NEW_OPTIONS))
end

---@param where string
---@param array any
---@param given any
---@return perigee.Array array
local function target(where, array, given)
  handle.check(where, array)
  options.check(where, given, IN_PLACE_OPTIONS)
  return array
end

---@param where string
---@param kind perigee.DType
---@param low any
---@param high any
---@return ffi.cdata*
local function read_bounds(where, kind, low, high)
  if not INTEGER_KINDS[kind.kind] then errors.raise("%s: expected an integer dtype, got %s", where, kind.name) end
  local bounds = Bounds()
  local pair = ffi.cast(kind.pointer, bounds)
  element.store(where, kind, pair, 0, low)
  element.store(where, kind, pair, 1, high)
  if kind.kind == "bool" and pair[0] and not pair[1] or kind.kind ~= "bool" and pair[0] > pair[1] then
    errors.raise("%s: the range from %s to %s is empty", where, tostring(low), tostring(high))
  end
  return bounds
end

random.generator = generators.new

--- The generator of the calls that name none.
---@return perigee.Generator
function random.default_generator() return default end

--- Restarts the random numbers of the calls that name no generator.
---@param value integer|ffi.cdata*
function random.seed(value) default:seed(value) end

--- Uniform values in [0, 1).
---@param shape integer|integer[]
---@param given perigee.RandomOptions?
---@return perigee.Array
function random.rand(shape, given) return fill("rand", allocate("rand", shape, given), given, C.perix_uniform) end

--- Normal values with mean 0 and variance 1.
---@param shape integer|integer[]
---@param given perigee.RandomOptions?
---@return perigee.Array
function random.randn(shape, given) return fill("randn", allocate("randn", shape, given), given, C.perix_normal) end

--- Integers from `low` to `high`, inclusive. They are int64 unless the options say otherwise.
---@param low integer|ffi.cdata*
---@param high integer|ffi.cdata*
---@param shape integer|integer[]
---@param given perigee.RandomOptions?
---@return perigee.Array
function random.randint(low, high, shape, given)
  local kind, memory, id = alloc.read("randint", given, INT64, NEW_OPTIONS)
  local bounds = read_bounds("randint", kind, low, high)
  return fill("randint", alloc.allocate("randint", shape, kind, memory, id), given, C.perix_choose, bounds)
end

---@param array perigee.Array
---@param given perigee.DrawOptions?
---@return perigee.Array array
function random.rand_(array, given) return fill("rand_", target("rand_", array, given), given, C.perix_uniform) end

---@param array perigee.Array
---@param given perigee.DrawOptions?
---@return perigee.Array array
function random.randn_(array, given) return fill("randn_", target("randn_", array, given), given, C.perix_normal) end

---@param array perigee.Array
---@param low integer|ffi.cdata*
---@param high integer|ffi.cdata*
---@param given perigee.DrawOptions?
---@return perigee.Array array
function random.randint_(array, low, high, given)
  local bounds = read_bounds("randint_", handle.dtype(target("randint_", array, given)), low, high)
  return fill("randint_", array, given, C.perix_choose, bounds)
end

return random
