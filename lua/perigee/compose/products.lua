-- Products of vectors and tensors. All but the cross product are one contraction, which `matmul` does unless it is
-- only element-wise work or a sum.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")

local products = {}

--- Sums the products over the last dimension, and gives the dtype that `matmul` would.
---@param a perigee.Array
---@param b perigee.Array
---@return perigee.Array
local function sum_of_products(a, b)
  local dtype = gpu.result_type(a, b)
  local is_half = dtype == "float16" or dtype == "bfloat16"
  return common.as(((is_half and a:astype("float32") or a) * b):sum(-1), dtype)
end

--- The array with its dimensions in some groups, each of which becomes one.
---@param array perigee.Array
---@param groups integer[][]
---@return perigee.Array
local function grouped(array, groups)
  local order, shape = {}, {}
  for g, group in ipairs(groups) do
    shape[g] = 1
    for _, d in ipairs(group) do order[#order + 1], shape[g] = d, shape[g] * array:size(d) end
  end
  local permuted, is_plain = array:permute(order), true
  for _, group in ipairs(groups) do is_plain = is_plain and #group <= 1 end
  return is_plain and permuted:reshape(shape) or common.reshape(permuted, shape)
end

--- The dimensions of an operand of a contraction. Those of the batch and the summed ones pair up with the other's.
---@class perigee.Contracted
---@field batch integer[]
---@field summed integer[]

--- The result has the batch's dimensions, then the other ones of `a`, and then those of `b`.
---@param a perigee.Array
---@param of_a perigee.Contracted
---@param b perigee.Array
---@param of_b perigee.Contracted
---@return perigee.Array
function products.contract(a, of_a, b, of_b)
  local shape, free = {}, { {}, {} }
  for i, d in ipairs(of_a.batch) do shape[i] = a:size(d) end
  for side, array in ipairs({ a, b }) do
    local roles, is_paired = side == 1 and of_a or of_b, {}
    for _, d in ipairs(roles.batch) do is_paired[d] = true end
    for _, d in ipairs(roles.summed) do is_paired[d] = true end
    for d = 1, array._rank do
      if not is_paired[d] then free[side][#free[side] + 1], shape[#shape + 1] = d, array:size(d) end
    end
  end
  local left = grouped(a, { of_a.batch, free[1], of_a.summed })
  local right = grouped(b, { of_b.batch, of_b.summed, free[2] })
  if left:size(3) == 1 then return common.reshape(left * right, shape) end
  if left:size(2) == 1 and right:size(3) == 1 then
    return sum_of_products(left, right:transpose(2, 3)):reshape(shape)
  end
  return left:matmul(right):reshape(shape)
end

---@param where string
---@param a perigee.Array
---@param of_a integer[]
---@param b perigee.Array
---@param of_b integer[]
---@return perigee.Array
local function sum_over(where, a, of_a, b, of_b)
  if #of_a ~= #of_b then errors.raise("%s: cannot pair %d dimensions with %d", where, #of_a, #of_b) end
  for i, d in ipairs(of_a) do
    if a:size(d) ~= b:size(of_b[i]) then
      errors.raise("%s: dimension %d of the shape %s does not match dimension %d of %s", where, d, handle.show_shape(a),
        of_b[i], handle.show_shape(b))
    end
  end
  return products.contract(a, { batch = {}, summed = of_a }, b, { batch = {}, summed = of_b })
end

--- Sums over the last `dims` dimensions of `a` and the first of `b`, or over two lists of dimensions.
---@param a perigee.Array
---@param b perigee.Array
---@param dims (integer|integer[][])? 2 if left out.
---@return perigee.Array
function products.tensordot(a, b, dims)
  common.check("tensordot", a)
  common.check("tensordot", b)
  if type(dims) == "table" then
    if args.length("tensordot", "the dimensions", dims) ~= 2 then
      errors.raise("tensordot: expected a count, or the dimensions of each operand, as in {{2, 3}, {1, 2}}")
    end
    return sum_over("tensordot", a, (common.dimensions("tensordot", dims[1], a._rank)), b,
      (common.dimensions("tensordot", dims[2], b._rank)))
  end
  local count, of_a, of_b = type(dims) == "nil" and 2 or args.integer("tensordot", "the count", dims), {}, {}
  if count < 0 or count > math.min(a._rank, b._rank) then
    errors.raise("tensordot: cannot sum over %d dimensions of the shapes %s and %s", count, handle.show_shape(a),
      handle.show_shape(b))
  end
  for i = 1, count do of_a[i], of_b[i] = a._rank - count + i, i end
  return sum_over("tensordot", a, of_a, b, of_b)
end

--- Sums over the last dimension of `a` and the last but one of `b`. Two vectors give a Lua value.
---@param a perigee.Array
---@param b perigee.Array
---@return any
function products.dot(a, b)
  common.check("dot", a)
  common.check("dot", b)
  if a._rank == 0 or b._rank == 0 then return a * b end
  if a._rank == 1 and b._rank == 1 and #a == #b then
    -- A Lua value has the range of a whole sum: 64-bit integers, or float64.
    local kind = handle.dtype(a)
    local wide = (kind.half or handle.dtype(b).half) and gpu.result_type(a, "float32")
      or kind.size < 8 and not common.is_inexact(a) and not common.is_inexact(b)
      and (handle.dtype(b).kind == "unsigned" and kind.kind ~= "signed" and "uint64" or "int64")
    return ((wide and a:astype(wide) or a) * b):sum()
  end
  return sum_over("dot", a, { a._rank }, b, { math.max(1, b._rank - 1) })
end

---@param where string
---@param a perigee.Array
---@param b perigee.Array
---@param dim any
---@return perigee.Array
---@return perigee.Array
local function vectors_last(where, a, b, dim)
  common.check(where, a, 1)
  common.check(where, b, 1)
  local x, y = a, b
  if type(dim) ~= "nil" then
    x, y = a:moveaxis(args.dimension(where, dim, a._rank), -1), b:moveaxis(args.dimension(where, dim, b._rank), -1)
  end
  if x:size(-1) ~= y:size(-1) then
    errors.raise("%s: the vectors have %d and %d elements", where, x:size(-1), y:size(-1))
  end
  return x, y
end

--- The dot products along a dimension, with `a` conjugated. The other dimensions broadcast.
---@param a perigee.Array
---@param b perigee.Array
---@param dim integer? The last if left out.
---@return perigee.Array
function products.vecdot(a, b, dim)
  local x, y = vectors_last("vecdot", a, b, dim)
  return sum_of_products(handle.dtype(x).kind == "complex" and x:conj() or x, y)
end

---@param a perigee.Array
---@param b perigee.Array
---@param dim integer? The last if left out.
---@return perigee.Array
function products.cross(a, b, dim)
  local x, y = vectors_last("cross", a, b, dim)
  if x:size(-1) ~= 3 then errors.raise("cross: expected vectors of 3 elements, got %d", x:size(-1)) end
  local product = (x * y:roll(-1, -1) - x:roll(-1, -1) * y):roll(-1, -1)
  return dim and product:moveaxis(-1, dim) or product
end

--- Each element of `a` times each of `b`, as a matrix. Both are taken as flat.
---@param a perigee.Array
---@param b perigee.Array
---@return perigee.Array
function products.outer(a, b)
  common.check("outer", a)
  common.check("outer", b)
  return common.reshape(a, { a:numel(), 1 }) * common.reshape(b, { b:numel() })
end

--- The Kronecker product: blocks of `b`, each scaled by an element of `a`.
---@param a perigee.Array
---@param b perigee.Array
---@return perigee.Array
function products.kron(a, b)
  common.check("kron", a)
  common.check("kron", b)
  local rank, of_a, of_b, shape = math.max(a._rank, b._rank), {}, {}, {}
  for d = 1, rank do
    local outer, inner = a.shape[d + a._rank - rank] or 1, b.shape[d + b._rank - rank] or 1
    shape[d] = outer * inner
    if outer ~= 1 then of_a[#of_a + 1], of_b[#of_b + 1] = outer, 1 end
    if inner ~= 1 then of_a[#of_a + 1], of_b[#of_b + 1] = 1, inner end
  end
  return common.reshape(a:reshape(of_a) * b:reshape(of_b), shape)
end

return products
