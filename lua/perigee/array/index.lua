-- Indexing: reads and assigns a[i], a[{ ... }] and a[array].
--
-- A key is parsed into one perix_slice_range for each dimension: a start, a count and a step. A count of -1 picks
-- one index.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local cfunctions = require("perigee.cfunctions")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local scratch = require("perigee.scratch")
local status = require("perigee.status")
local vec = require("perigee.kernel.vec")

local index = {}

local floor, has_keys, take, give = math.floor, cfunctions.has_more[0], scratch.take, scratch.give
local WHOLE = {}

---@param given any
---@param extent integer
---@return integer position From 1, but not yet checked.
local function position_of(given, extent)
  local position = args.integer("index", "an index", given)
  return position < 0 and position + extent + 1 or position
end

---@param what string
---@param d integer
---@param extent integer
local function out_of_range(what, d, extent)
  errors.raise("index: %s is out of range for dimension %d, which has %.0f elements, counted from 1", what, d, extent)
end

---@param cuts any
---@param range table
---@param d integer
---@param extent integer
local function cut_range(cuts, range, d, extent)
  local cut, parts = cuts[d - 1], #range
  if parts > 3 or parts == 0 and has_keys(range) then
    errors.raise("index: a range is {}, {first, last} or {first, last, step}")
  elseif parts == 0 then
    cut.start, cut.count, cut.step = 0, extent, 1
    return
  end
  local first, last = position_of(range[1], extent), position_of(range[parts == 1 and 1 or 2], extent)
  local step = parts == 3 and args.integer("index", "a step", range[3]) or 1
  if step == 0 then errors.raise("index: the step is 0") end
  local count = math.max(0, floor((last - first) / step) + 1)
  -- An empty range may stand just outside the array, as {1, 0} does.
  local slack = count == 0 and 1 or 0
  if math.min(first, last) < 1 - slack or math.max(first, last) > extent + slack then
    out_of_range(("the range {%.0f, %.0f}"):format(tonumber(range[1]), tonumber(range[2] or range[1])), d, extent)
  end
  cut.start, cut.count, cut.step = first - 1, count, step
end

--- Fills one cut. Gives the offset in bytes of the element that it picks, or NaN for a range or an array.
---@param cuts any
---@param array perigee.Array
---@param d integer
---@param given any
---@return number offset
---@return true? is_array The dimension is taken whole, for the array to select from.
local function cut_dimension(cuts, array, d, given)
  local extent = handle.extent(array, d)
  if type(given) == "table" then
    cut_range(cuts, given, d, extent)
    return 0 / 0
  elseif type(given) == "cdata" and handle.is(given) then
    cut_range(cuts, WHOLE, d, extent)
    return 0 / 0, true
  end
  local position = position_of(given, extent)
  if position < 1 or position > extent then out_of_range(errors.describe(given), d, extent) end
  cuts[d - 1].start, cuts[d - 1].count = position - 1, -1
  return (position - 1) * tonumber(array._strides[d - 1])
end

--- Calls cut_dimension, and combines its results with those of the earlier dimensions.
---@param cuts any
---@param array perigee.Array
---@param d integer
---@param given any
---@param offset number
---@param has_array true?
---@return number offset
---@return true? has_array
local function cut_next(cuts, array, d, given, offset, has_array)
  local further, is_array = cut_dimension(cuts, array, d, given)
  return offset + further, has_array or is_array
end

--- Fills the cuts for a key. Gives their number and, if they pick one element, its offset in bytes.
---@param cuts any
---@param array perigee.Array
---@param key any
---@return integer count
---@return number? offset
---@return true? has_array
local function parse(cuts, array, key)
  handle.check("index", array)
  local is_list = type(key) == "table"
  local count = is_list and #key or 1
  if count > array._rank then errors.raise("index: %d indices for an array of %d dimensions", count, array._rank) end
  if count == 0 and has_keys(key) then errors.raise("index: expected a list of indices and ranges") end
  -- An inner loop would keep the caller's loop from being compiled, so the common ranks take a path with none.
  local offset, has_array = 0, nil
  local first = key
  if is_list then first = key[1] end
  if count > 0 then offset, has_array = cut_dimension(cuts, array, 1, first) end
  if count > 1 then offset, has_array = cut_next(cuts, array, 2, key[2], offset, has_array) end
  if count > 2 then
    for d = 3, count do offset, has_array = cut_next(cuts, array, d, key[d], offset, has_array) end
  end
  return count, count == array._rank and offset == offset and offset or nil, has_array
end

--- The arrays in a list, and the dimensions of the slice that they select from.
---@param key table
---@return perigee.Array[]
---@return integer[]
local function arrays_in(key)
  local arrays, dims, d = {}, {}, 1
  for i = 1, #key do
    if handle.is(key[i]) then arrays[#arrays + 1], dims[#dims + 1] = key[i], d end
    d = (handle.is(key[i]) or type(key[i]) == "table") and d + 1 or d
  end
  return arrays, dims
end

--- The view that the parsed key selects. Gives the scratch space back.
---@param temp perigee.Scratch
---@param array perigee.Array
---@param count integer
---@return perigee.Array
local function slice(temp, array, count)
  local view = handle.new()
  local code = C.perix_slice(view, array, temp.cuts, count)
  if code ~= 0 then status.recover("index", code, C.perix_slice, view, array, temp.cuts, count) end
  give(temp)
  return view
end

--- Room for one element.
---@param temp perigee.Scratch
---@param kind perigee.DType
---@return ffi.cdata*
local function cell_for(temp, kind)
  return kind.kind == "struct" and kind.cell() or ffi.cast(kind.pointer, temp.word)
end

--- The element `offset` bytes after the first. Gives the scratch space back.
---@param where string
---@param temp perigee.Scratch
---@param array perigee.Array
---@param offset number
---@return any
local function read(where, temp, array, offset)
  local kind = handle.dtype(array)
  local cell = cell_for(temp, kind)
  local out = kind.kind == "struct" and ffi.cast("void *", cell) or cell -- A const member makes the cell const.
  local code = C.perix_element_get(array, offset, out)
  if code ~= 0 then status.recover(where, code, C.perix_element_get, array, offset, out) end
  local value
  if kind.kind == "struct" then
    value = lazy.require("perigee.array.struct").of_array(where, array, offset, cell)
  else
    value = element.load(kind, cell, 0)
  end
  give(temp)
  return value
end

---@param where string
---@param array perigee.Array
---@return any
function index.first(where, array) return (read(where, take(), array, 0)) end

---@param array perigee.Array
---@param key any
---@return any
function index.get(array, key)
  if type(key) == "cdata" and handle.is(key) then return lazy.require("perigee.ops.gather").get(array, key) end
  local temp = take()
  local count, offset, has_array = parse(temp.cuts, array, key)
  if offset then return (read("index", temp, array, offset)) end
  local view = slice(temp, array, count)
  if not has_array then return view end
  local selected = lazy.require("perigee.ops.coordinates").get(view, arrays_in(key))
  C.peri_array_release(view)
  return selected
end

--- The same, except that a number comes as a new array with no dimensions, and so without a wait.
---@param array perigee.Array
---@param key any
---@return any result
---@return true? is_element
function index.get_array(array, key)
  if handle.is(key) or handle.dtype(array).kind == "struct" then return (index.get(array, key)) end
  local temp = take()
  local count, offset = parse(temp.cuts, array, key)
  if not offset then
    give(temp)
    return (index.get(array, key))
  end
  local view = slice(temp, array, count)
  local copy = handle.make("index", C.perix_convert, view, array._dtype)
  C.peri_array_release(view)
  return copy, true
end

---@param array perigee.Array
---@param key any
---@param value any
function index.set(array, key, value)
  if type(key) == "cdata" and handle.is(key) then return lazy.require("perigee.ops.gather").set(array, value, key) end
  local temp = take()
  local count, offset, has_array = parse(temp.cuts, array, key)
  if offset and not handle.is(value) then
    local kind = handle.dtype(array)
    local cell = cell_for(temp, kind)
    element.store("assignment", kind, cell, 0, value)
    status.call("assignment", C.perix_element_set, array, offset, cell)
    give(temp)
    return
  end
  local view = slice(temp, array, count)
  if getmetatable(value) == vec.Vec and handle.dtype(array).kind ~= "struct" then
    value = { value.x, value.y, value.z, value.w }
  end
  if has_array then
    lazy.require("perigee.ops.coordinates").set(view, value, arrays_in(key))
  else
    lazy.require("perigee.array.copy").assign("assignment", view, value)
  end
  C.peri_array_release(view)
end

return index
