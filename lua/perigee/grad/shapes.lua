-- What the gradient rules share: undoing a broadcast, and scattering. Like the rules, it uses public operations.

local common = require("perigee.compose.common")
local dtype = require("perigee.dtype")
local gpu = require("perigee")
local handle = require("perigee.array.handle")

local shapes = {}

jit.off(true, true)

--- What is kept of an array whose values a rule does not read.
---@class perigee.Spec
---@field shape integer[]
---@field dtype string
---@field device string

---@param array perigee.Array
---@return perigee.Spec
function shapes.spec_of(array) return { shape = array.shape, dtype = array.dtype, device = array.device } end

---@param value any
---@return boolean
function shapes.is_inexact(value)
  local kind = handle.is(value) and handle.dtype(value).kind
  return kind == "float" or kind == "complex"
end

---@param array perigee.Array|perigee.Spec
---@return boolean
function shapes.is_complex(array) return dtype.by_name[array.dtype].kind == "complex" end

---@param shape integer[]
---@param like perigee.Array|perigee.Spec
---@return perigee.Array
function shapes.zeros(shape, like) return gpu.zeros(shape, { dtype = like.dtype, device = like.device }) end

--- The array in row-major order. Unlike `contiguous`, a copy is pending, and so fuses.
---@param array perigee.Array
---@return perigee.Array
function shapes.dense(array) return handle.is_contiguous(array) and array or array:astype(array.dtype) end

---@param shape integer[]
---@return string
local function without_ones(shape) return (("," .. table.concat(shape, ",,") .. ","):gsub(",1,", "")) end

--- `reshape` for any strides.
---@param array perigee.Array
---@param shape integer[]
---@return perigee.Array
function shapes.reshape(array, shape)
  if handle.has_shape(array, shape) then return array end
  return (without_ones(shape) == without_ones(array.shape) and array or shapes.dense(array)):reshape(shape)
end

--- Sums over the dimensions that an array of this shape was broadcast along.
---@param g perigee.Array
---@param shape integer[]
---@return perigee.Array
function shapes.unbroadcast(g, shape) return shapes.reshape(common.sum_broadcast(g, shape), shape) end

--- The cotangent of an operand, from that of its broadcast and promoted copy.
---@param g perigee.Array
---@param spec perigee.Spec
---@return perigee.Array
function shapes.conform(g, spec)
  if shapes.is_complex(g) and not shapes.is_complex(spec) then g = g:real() end
  if handle.dtype(g).size < dtype.by_name[spec.dtype].size then g = g:astype(spec.dtype) end
  g = shapes.unbroadcast(g, spec.shape)
  if g.dtype ~= spec.dtype then g = g:astype(spec.dtype) end
  return g.device == spec.device and g or g:to(spec.device)
end

--- The row-major positions of an array's elements, from 1.
---@param like perigee.Array|perigee.Spec
---@return perigee.Array
function shapes.positions(like)
  return gpu.range(1, common.count(like.shape), { device = like.device }):reshape(like.shape)
end

--- The adjoint of `take`: it adds slices into zeros, in a fixed order.
---@param g perigee.Array
---@param indices perigee.Array|table|integer
---@param shape integer[]
---@param dim integer? Without it, the indices are row-major positions.
---@return perigee.Array
function shapes.scatter(g, indices, shape, dim)
  if dim then return shapes.zeros(shape, g):index_add_(indices, g, dim) end
  return shapes.zeros({ common.count(shape) }, g):index_add_(indices, g):reshape(shape)
end

--- A range of one dimension.
---@param array perigee.Array
---@param dim integer
---@param first integer
---@param count integer
---@return perigee.Array
function shapes.narrow(array, dim, first, count) return common.narrow(array, dim, first, first + count - 1) end

--- A dimension as a number from 1.
---@param dim integer
---@param rank integer
---@return integer
function shapes.axis(dim, rank)
  dim = tonumber(dim) --[[@as integer]]
  return dim < 0 and dim + rank + 1 or dim
end

return shapes
