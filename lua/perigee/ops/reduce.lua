-- Reductions, scans and softmax.

local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local operator = require("perigee.ops.operator")
local options = require("perigee.options")
local scope = require("perigee.scope")
local status = require("perigee.status")

local reduce = {}

---@class perigee.ReduceOptions
---@field dims (integer|integer[])? All if left out.
---@field keepdims boolean? Keep each reduced dimension, with one element.
---@field correction number? For var and std: what is taken off the count, 0 if left out.
---@field dtype string? For sums, products and moments: that of the elements before, and of the result.

---@alias perigee.ReduceHow integer|perigee.ReduceOptions|nil

local OPTIONS = { dims = true, keepdims = "boolean" }
local TOTAL_OPTIONS = { dims = true, keepdims = "boolean", dtype = true }
local VARIANCE_OPTIONS = { dims = true, keepdims = "boolean", dtype = true, correction = "number" }
local FLAT = -1

--- As options, this gives what would be Lua values as arrays with no dimensions, and so does not wait.
reduce.TO_VALUE = {}

local NO_CORRECTION = ffi.new("double[1]")

--- Room for the results that come back as Lua values. A call takes it away while it uses it, because a finalizer that
--- runs meanwhile may reduce too.
---@type any
local spare

---@param value any A perix_reduce_result.
---@return any
local function load_value(value)
  local kind = dtype.by_id[value.dtype]
  return (element.load(kind, ffi.cast(kind.pointer, value.bits), 0))
end

--- Reduces all elements, and waits.
---@param where string
---@param array perigee.Array
---@param op integer
---@param custom any? The perix_operator.
---@param detail ffi.cdata*?
---@return any result
---@return any found The element at the position, for argmin and argmax.
local function to_values(where, array, op, custom, detail)
  local values = spare
  spare = nil
  values = values or ffi.new("perix_reduce_result[2]")
  status.call(where, C.perix_reduce_value, values, array, op, custom, detail)
  local result, found = load_value(values[0]), nil
  if op == C.PERIX_REDUCE_ARGMIN or op == C.PERIX_REDUCE_ARGMAX then found = load_value(values[1]) end
  spare = values
  return result, found
end

--- Checks a reduction's arguments, and gives its options, or nil if it is to give a Lua value.
---@param where string
---@param array perigee.Array
---@param allowed table<string, string|true>
---@param how perigee.ReduceHow
---@param surplus any
---@return table<string, any>?
local function read_options(where, array, allowed, how, surplus)
  handle.check(where, array)
  if type(surplus) ~= "nil" or type(how) == "table" and how[1] then
    errors.raise("%s: give several dimensions, or keepdims, as in { dims = {1, 3}, keepdims = true }", where)
  end
  if type(how) == "nil" then return nil end
  if rawequal(how, reduce.TO_VALUE) then return reduce.TO_VALUE end
  return type(how) == "table" and options.check(where, how, allowed) or { dims = how }
end

---@param where string
---@param dims any
---@param rank integer
---@return number
local function mask_of(where, dims, rank)
  if type(dims) == "number" then return 2 ^ (args.dimension(where, dims, rank) - 1) end
  local mask = 0
  for d in pairs(args.dimensions(where, dims, rank)) do
    mask = mask + 2 ^ (d - 1)
  end
  return mask
end

---@param where string
---@param array perigee.Array
---@param op integer
---@param chosen table<string, any>?
---@param custom any? The perix_operator.
---@param detail ffi.cdata*?
---@param found perigee.Array?
---@return any
local function run(where, array, op, chosen, custom, detail, found)
  if not chosen then return (to_values(where, array, op, custom, detail)) end
  local mask = chosen == reduce.TO_VALUE and C.PERIX_REDUCE_TO_VALUE or mask_of(where, chosen.dims, array._rank)
  return (handle.make(where, C.perix_reduce, found, array, op, mask, chosen.keepdims == true, custom, detail))
end

--- `run` for the option `dtype`. The copies are pending, so they take no memory.
---@param where string
---@param array perigee.Array
---@param op integer
---@param chosen table<string, any>
---@param detail ffi.cdata*?
---@return perigee.Array
local function run_in_dtype(where, array, op, chosen, detail)
  local kind = dtype.resolve(where, chosen.dtype)
  if where ~= "sum" and where ~= "prod" and kind.kind ~= "float" and kind.kind ~= "complex" then
    errors.raise("%s: option 'dtype' must be a float, got %s", where, kind.name)
  end
  return scope.run_as(where, function()
    local result = run(where, array:astype(kind.shown), op, chosen, nil, detail)
    return kind.kind ~= "complex" and result._dtype ~= kind.id and result:astype(kind.name) or result
  end)
end

-- With no argument each gives a Lua value. With a dimension or options it gives an array, and does not wait.
for name in ("sum prod min max mean any all count_nonzero argmin argmax"):gmatch("%S+") do
  local op = C["PERIX_REDUCE_" .. name:upper()]
  local allowed = (name == "sum" or name == "prod" or name == "mean") and TOTAL_OPTIONS or OPTIONS
  ---@param array perigee.Array
  ---@param how perigee.ReduceHow
  ---@param surplus nil
  ---@return any
  reduce[name] = function(array, how, surplus)
    local chosen = read_options(name, array, allowed, how, surplus)
    if chosen and type(chosen.dtype) ~= "nil" then return (run_in_dtype(name, array, op, chosen)) end
    return (run(name, array, op, chosen))
  end
end

for name, op in pairs({ var = C.PERIX_REDUCE_VAR, std = C.PERIX_REDUCE_STD }) do
  ---@param array perigee.Array
  ---@param how perigee.ReduceHow
  ---@param surplus nil
  ---@return any
  reduce[name] = function(array, how, surplus)
    local chosen = read_options(name, array, VARIANCE_OPTIONS, how, surplus)
    local correction = chosen and chosen.correction and ffi.new("double[1]", chosen.correction) or NO_CORRECTION
    if chosen and type(chosen.dtype) ~= "nil" then return (run_in_dtype(name, array, op, chosen, correction)) end
    return (run(name, array, op, chosen, nil, correction))
  end
end

for name, op in pairs({ findmin = C.PERIX_REDUCE_ARGMIN, findmax = C.PERIX_REDUCE_ARGMAX }) do
  ---@param array perigee.Array
  ---@param how perigee.ReduceHow
  ---@param surplus nil
  ---@return any value
  ---@return any position
  reduce[name] = function(array, how, surplus)
    local chosen = read_options(name, array, OPTIONS, how, surplus)
    if not chosen then
      local position, value = to_values(name, array, op)
      return value, position
    end
    local found = handle.new()
    return found, run(name, array, op, chosen, nil, nil, found)
  end
end

--- Calls `fn` with the array as the operator wants it. That copy is pending, so it takes no memory.
---@param where string
---@param array perigee.Array
---@param given any
---@param fn fun(elements: perigee.Array, custom: any): any
---@return any
local function with_operator(where, array, given, fn)
  local custom = operator.resolve(where, given, array)
  local elements = custom.dtype and array:astype(custom.dtype) or array
  local result = fn(elements, custom.c)
  if custom.dtype then elements:free() end
  return result
end

--- Reduces the elements, in row-major order, with an associative function, or CUDA expression in `a` and `b`.
---@param array perigee.Array
---@param code function|string
---@param identity any The result for no elements.
---@param how perigee.ReduceHow
---@param surplus nil
---@return any
function reduce.reduce(array, code, identity, how, surplus)
  local chosen = read_options("reduce", array, OPTIONS, how, surplus)
  return (with_operator("reduce", array, code, function(elements, custom)
    if type(identity) == "nil" then errors.raise('reduce: expected an identity, as in reduce("a + b", 0)') end
    local kind = handle.dtype(elements)
    local start = kind.cell()
    element.store("reduce: identity", kind, start, 0, identity)
    return (run("reduce", elements, C.PERIX_REDUCE_CUSTOM, chosen, custom, start))
  end))
end

--- The dimension as C counts it.
---@param where string
---@param array perigee.Array
---@param dim any
---@param surplus any
---@return integer
local function one_dimension(where, array, dim, surplus)
  handle.check(where, array)
  if type(surplus) ~= "nil" then errors.raise("%s: works along one dimension, and takes no options", where) end
  return type(dim) == "nil" and FLAT or args.dimension(where, dim, array._rank) - 1
end

for name, op in pairs({ cumsum = C.PERIX_REDUCE_SUM, cumprod = C.PERIX_REDUCE_PROD }) do
  ---@param array perigee.Array
  ---@param dim integer? If left out, all elements, in row-major order.
  ---@param surplus nil
  ---@return perigee.Array
  reduce[name] = function(array, dim, surplus)
    return (handle.make(name, C.perix_scan, array, op, one_dimension(name, array, dim, surplus), nil))
  end
end

--- An inclusive scan with an associative function, or CUDA expression in `a` and `b`.
---@param array perigee.Array
---@param code function|string
---@param dim integer? If left out, all elements, in row-major order.
---@param surplus nil
---@return perigee.Array
function reduce.accumulate(array, code, dim, surplus)
  local d = one_dimension("accumulate", array, dim, surplus)
  return (with_operator("accumulate", array, code, function(elements, custom)
    return (handle.make("accumulate", C.perix_scan, elements, C.PERIX_REDUCE_CUSTOM, d, custom))
  end))
end

--- The exponentials, scaled to sum to 1 along a dimension.
---@param array perigee.Array
---@param dim integer? The last if left out.
---@param surplus nil
---@return perigee.Array
function reduce.softmax(array, dim, surplus)
  if type(dim) == "nil" then dim = -1 end
  return (handle.make("softmax", C.perix_softmax, array, one_dimension("softmax", array, dim, surplus)))
end

return reduce
