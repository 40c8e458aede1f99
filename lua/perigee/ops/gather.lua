-- Selection by mask and by index array: gather, scatter and stream compaction.

local C = require("perigee.clib")
local alloc = require("perigee.array.alloc")
local args = require("perigee.array.args")
local copy = require("perigee.array.copy")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local scratch = require("perigee.scratch")
local status = require("perigee.status")
local table_convert = require("perigee.array.table_convert")

local gather = {}

--- Where the elements that are not zero are: a row of indices for each, or for one dimension a flat list.
---@param array perigee.Array
---@return perigee.Array
function gather.nonzero(array)
  handle.check("nonzero", array)
  return handle.make("nonzero", C.perix_nonzero, array)
end

--- The row-major position of the first element that is not zero, or nil.
---@param array perigee.Array
---@return integer?
function gather.findfirst(array)
  handle.check("findfirst", array)
  local temp = scratch.take()
  status.call("findfirst", C.perix_find_first, array, temp.word)
  local position = tonumber(temp.word[0])
  scratch.give(temp)
  return position ~= 0 and position or nil
end

--- Leaves an array as it is, and converts a number or nested tables to int64 on the device of `array`.
---@param where string
---@param array perigee.Array
---@param indices any
---@return perigee.Array
local function as_indices(where, array, indices)
  handle.check(where, array)
  if handle.is(indices) then return indices end
  return copy.from_tables(where, indices, { dtype = "int64", memory = "device" }, array)
end

--- The elements at the given indices along a dimension, or without one at those row-major positions.
---@param array perigee.Array
---@param indices perigee.Array|table|integer
---@param dim integer?
---@return perigee.Array
function gather.take(array, indices, dim)
  indices = as_indices("take", array, indices)
  local d = type(dim) == "nil" and 0 or args.dimension("take", dim, array._rank)
  return handle.make("take", C.perix_take, array, indices, d - 1)
end

--- Picks from each line along `dim` by the same line of `indices`, which has as many dimensions as the array.
---@param array perigee.Array
---@param indices perigee.Array|table
---@param dim integer
---@return perigee.Array
function gather.take_along(array, indices, dim)
  indices = as_indices("take_along", array, indices)
  local d = args.dimension("take_along", dim, array._rank)
  return handle.make("take_along", C.perix_take_along, array, indices, d - 1)
end

--- The values of a write: an array, or else one number in a C array of one element.
---@param where string
---@param target perigee.Array
---@param value any
---@return perigee.Array? values
---@return ffi.cdata*? scalar
local function as_values(where, target, value)
  if handle.is(value) then return value, nil end
  local kind = handle.dtype(target)
  if kind.kind == "struct" or table_convert.is_level(value) then
    return copy.from_tables(where, value, { memory = "device" }, target), nil
  end
  local cell = kind.cell()
  element.store(where, kind, cell, 0, value)
  return nil, cell
end

--- As as_values, but Lua's numbers keep all their digits until they are summed. Each must still fit the target.
---@param target perigee.Array Of floats or complex numbers.
---@param value any
---@return perigee.Array? values
---@return ffi.cdata*? scalar
local function as_wide_values(target, value)
  if handle.is(value) then return value, nil end
  local kind = handle.dtype(target)
  local wide = dtype.by_name[kind.kind == "complex" and "complex128" or "float64"]
  if table_convert.is_level(value) then
    return copy.from_tables("index_add_", value, { dtype = wide.name, memory = "device" }, target), nil
  end
  local cell = wide.cell()
  element.store("index_add_", kind, kind.cell(), 0, value)
  element.store("index_add_", wide, cell, 0, value)
  return nil, cell
end

---@class perigee.IndexAddOptions
---@field atomic boolean? Add each value at once, in no fixed order, and round after each.

local INDEX_ADD_OPTIONS = { atomic = "boolean" }

--- Adds the values at the given indices along `dim` (default 1). An index that is repeated adds each of its values.
--- Floats are summed in double precision and in a fixed order, and rounded once.
---@param array perigee.Array
---@param indices perigee.Array|table|integer
---@param value any
---@param dim integer?
---@param given perigee.IndexAddOptions?
---@return perigee.Array array
---@overload fun(array: perigee.Array, indices: any, value: any, given: perigee.IndexAddOptions): perigee.Array
function gather.index_add_(array, indices, value, dim, given)
  if type(dim) == "table" and type(given) == "nil" then
    dim, given = nil, dim
  end
  local atomic = options.check("index_add_", given, INDEX_ADD_OPTIONS).atomic == true
  indices = as_indices("index_add_", array, indices)
  local d = args.dimension("index_add_", type(dim) == "nil" and 1 or dim, array._rank)
  local class = handle.dtype(array).kind
  local values, scalar
  if atomic or class ~= "float" and class ~= "complex" then
    values, scalar = as_values("index_add_", array, value)
  else
    values, scalar = as_wide_values(array, value)
  end
  status.call("index_add_", C.perix_index_add, array, indices, values, scalar, d - 1, atomic)
  return array
end

for name, is_largest in pairs({ index_min_ = false, index_max_ = true }) do
  --- Each element at the given indices along `dim` (default 1) becomes the extreme of itself and its values.
  ---@param array perigee.Array
  ---@param indices perigee.Array|table|integer
  ---@param value any
  ---@param dim integer?
  ---@return perigee.Array array
  gather[name] = function(array, indices, value, dim)
    indices = as_indices(name, array, indices)
    local d, kind = args.dimension(name, type(dim) == "nil" and 1 or dim, array._rank), handle.dtype(array)
    if kind.kind == "complex" or kind.kind == "struct" then
      errors.raise("%s: expected an array of real numbers, got %s", name, kind.name)
    end
    if handle.is(value) and value._dtype ~= array._dtype then
      value = alloc.like(name, handle.shape(value), array):copy_from(value)
    end
    local values, scalar = as_values(name, array, value)
    status.call(name, C.perix_index_extreme, array, indices, values, scalar, d - 1, is_largest)
    return array
  end
end

--- The indices that a mask in a list stands for.
---@param array perigee.Array
---@param mask perigee.Array
---@param d integer
---@return perigee.Array
function gather.indices_of(array, mask, d)
  if mask._rank ~= 1 or mask._shape[0] ~= array._shape[d - 1] then
    errors.raise(
      "index: a mask in a list must have the shape {%.0f} of its dimension, got {%s}",
      handle.extent(array, d),
      table.concat(handle.shape(mask), ", ")
    )
  end
  return handle.make("index", C.perix_nonzero, mask)
end

--- array[key], for a mask or an index array, which stands for dimension `d` if it came in a list.
---@param array perigee.Array
---@param key perigee.Array
---@param d integer?
---@return perigee.Array
function gather.get(array, key, d)
  handle.check("index", key)
  if key._dtype == C.PERI_BOOL then
    if not d then return handle.make("index", C.perix_mask_get, array, key) end
    key = gather.indices_of(array, key, d)
  end
  return handle.make("index", C.perix_index_get, array, key, (d or 1) - 1)
end

--- array[key] = value, for the same keys as `get`.
---@param array perigee.Array
---@param value any
---@param key perigee.Array
---@param d integer?
function gather.set(array, value, key, d)
  handle.check("assignment", array)
  handle.check("assignment", key)
  if key._dtype == C.PERI_BOOL and d then key = gather.indices_of(array, key, d) end
  if handle.is(value) then value = copy.conform("assignment", value, handle.dtype(array)) end
  local values, scalar = as_values("assignment", array, value)
  if key._dtype == C.PERI_BOOL then
    status.call("assignment", C.perix_mask_set, array, key, values, scalar)
  else
    status.call("assignment", C.perix_index_set, array, key, values, scalar, (d or 1) - 1)
  end
end

return gather
