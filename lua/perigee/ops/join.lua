-- New arrays that are put together from others: concat, stack, roll and tile.
local ffi = require("ffi")

local C = require("perigee.clib")
local args = require("perigee.array.args")
local copy = require("perigee.array.copy")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local handle = require("perigee.array.handle")
local scratch = require("perigee.scratch")
local status = require("perigee.status")
local struct_layout = require("perigee.array.struct_layout")
local view = require("perigee.array.view")

local join = {}

--- The dtype that holds both.
---@param where string
---@param kind perigee.DType
---@param other perigee.DType
---@return perigee.DType
local function promote(where, kind, other)
  if kind == other or kind.kind == "struct" and not struct_layout.difference(kind.layout, other.layout) then
    return kind
  end
  if kind.kind == "struct" or other.kind == "struct" then
    errors.raise("%s: cannot join %s and %s", where, kind.name, other.name)
  end
  return dtype.by_id[C.perix_common_dtype(kind.id, other.id)]
end

---@param where string
---@param list any
---@return perigee.Array
local function first_of(where, list)
  if args.length(where, "the first argument", list) == 0 then errors.raise("%s: the list is empty", where) end
  handle.check(where .. ": entry 1", list[1])
  return list[1]
end

--- Checks that the arrays are on one device and agree in every dimension but `except`. Gives their common dtype.
---@param where string
---@param list perigee.Array[]
---@param except integer?
---@return perigee.DType
local function check_entries(where, list, except)
  local first = list[1]
  local kind = handle.dtype(first)
  for i = 2, #list do
    local array = list[i]
    if not handle.is(array) or array._storage == nil then handle.check(where .. ": entry " .. i, array) end
    local fits = array._rank == first._rank
    for d = 1, first._rank do fits = fits and (d == except or array._shape[d - 1] == first._shape[d - 1]) end
    if not fits then
      local message = "%s: entry %d has shape %s, which does not go with the first's %s"
      errors.raise(message, where, i, handle.show_shape(array), handle.show_shape(first))
    end
    status.call(where, C.perix_array_check_pair, first, array)
    kind = promote(where, kind, handle.dtype(array))
  end
  return kind
end

---@param where string
---@param list perigee.Array[]
---@param d integer
---@param stacks boolean
---@return perigee.Array
local function join_along(where, list, d, stacks)
  local kind = check_entries(where, list, not stacks and d or nil)
  if kind.kind == "struct" then
    local given = list
    list = {}
    for i, array in ipairs(given) do list[i] = copy.conform(where, array, kind) end
  end
  local temp = scratch.take()
  local addresses = #list <= C.PERIX_MAX_OPERANDS and temp.operands or ffi.new("const peri_array *[?]", #list)
  for i = 1, #list do addresses[i - 1] = list[i] end
  local result = handle.make(where, C.perix_join, addresses, #list, d - 1, stacks, kind.id)
  gc.keep_alive(list)
  scratch.give(temp)
  return result
end

--- Joins arrays end to end along a dimension (default 1).
---@param list perigee.Array[]
---@param dim integer?
---@return perigee.Array
function join.concat(list, dim)
  local first = first_of("concat", list)
  return (join_along("concat", list, args.dimension("concat", type(dim) == "nil" and 1 or dim, first._rank), false))
end

--- Joins arrays of one shape along a new dimension (default 1).
---@param list perigee.Array[]
---@param dim integer?
---@return perigee.Array
function join.stack(list, dim)
  local first = first_of("stack", list)
  return (join_along("stack", list, args.dimension("stack", type(dim) == "nil" and 1 or dim, first._rank + 1), true))
end

--- Starts the description of a periodic extension of the array that changes nothing.
---@param how any
---@param array perigee.Array
local function begin_wrap(how, array)
  how.mode, how.rank = C.PERIX_WRAP, array._rank
  ffi.copy(how.shape, array._shape, ffi.sizeof(how.shape) --[[@as integer]])
  ffi.fill(how.before, ffi.sizeof(how.before) --[[@as integer]])
end

--- Adds a shift along a dimension, which is kept as near to 0 as it can be.
---@param how any
---@param d integer
---@param shift any
local function add_shift(how, d, shift)
  if not args.is_boxed(shift) then shift = args.integer("roll", "the shift", shift) end
  local extent = tonumber(how.shape[d - 1]) --[[@as integer]]
  if extent == 0 then return end
  local rest = type(shift) == "number" and math.fmod(shift, extent) or tonumber(shift % extent)
  local total = (rest + tonumber(how.before[d - 1])) % extent
  how.before[d - 1] = 2 * total > extent and total - extent or total
end

--- Moves each element `shift` places along a dimension, or without one in row-major order, wrapping round at the end.
--- With a list of dimensions it does so along each, by one shift or by a list of them.
---@param array perigee.Array
---@param shift integer|ffi.cdata*|integer[]
---@param dim (integer|integer[])?
---@return perigee.Array
function join.roll(array, shift, dim)
  handle.check("roll", array)
  local listed = type(dim) == "table" and args.length("roll", "the dimensions", dim)
  if type(shift) == "table" and args.length("roll", "the shifts", shift) ~= listed then
    errors.raise("roll: a list of %d shifts needs a list of as many dimensions, as in roll({1, -1}, {1, 2})", #shift)
  end
  if type(dim) == "nil" and array._rank ~= 1 then
    local dense = copy.contiguous(array)
    local flat = view.reshape(dense, handle.count(array))
    local rolled = join.roll(flat, shift, 1)
    local result = view.reshape(rolled, handle.shape(array))
    for _, temporary in ipairs({ dense, flat, rolled }) do C.peri_array_release(temporary) end
    return result
  end
  local temp = scratch.take()
  local how = temp.extension
  begin_wrap(how, array)
  if type(dim) == "table" then
    for i = 1, #dim do
      add_shift(how, args.dimension("roll", dim[i], array._rank), type(shift) == "table" and shift[i] or shift)
    end
  else
    add_shift(how, args.dimension("roll", type(dim) == "nil" and 1 or dim, array._rank), shift)
  end
  local result = handle.make("roll", C.perix_extend, array, how, nil)
  scratch.give(temp)
  return result
end

--- Repeats the whole array along each dimension. The last of `repeats` goes with the last dimension.
---@param array perigee.Array
---@param repeats integer|integer[]
---@return perigee.Array
function join.tile(array, repeats)
  handle.check("tile", array)
  local temp = scratch.take()
  local counts, how = temp.shape, temp.extension
  local given = args.shape("tile", repeats, counts)
  begin_wrap(how, array)
  how.rank = math.max(given, array._rank)
  for back = 1, how.rank do
    local count = back <= given and tonumber(counts[given - back]) or 1
    local extent = back <= array._rank and handle.extent(array, array._rank + 1 - back) or 1
    if count < 0 or count * extent >= 2 ^ 53 then
      errors.raise("tile: the repeats are %s", count < 0 and "negative" or "too large for any memory")
    end
    how.shape[how.rank - back] = count * extent
  end
  local result = handle.make("tile", C.perix_extend, array, how, nil)
  scratch.give(temp)
  return result
end

return join
