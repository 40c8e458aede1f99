-- The sparse matrix: a pattern in compressed sparse rows (CSR), and a value for each of its entries.

local ffi = require("ffi")
local args = require("perigee.array.args")
local arity = require("perigee.arity")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local patterns = require("perigee.sparse.pattern")

local matrix = {}

local I = ffi.new("complex", 0, 1)

---@class perigee.Sparse
---@field shape integer[]
---@field dtype string
---@field device string
---@field values perigee.Array Row by row. They may be written in place.
---@field package _pattern perigee.Pattern
---@operator add(perigee.Sparse): perigee.Sparse
---@operator sub(perigee.Sparse): perigee.Sparse
---@operator mul(any): perigee.Sparse
---@operator div(any): perigee.Sparse
---@operator unm: perigee.Sparse
local Sparse = {}
local metatable = { __index = Sparse }

---@param value any
---@return boolean
function matrix.is(value) return type(value) == "table" and getmetatable(value) == metatable end

---@param where string
---@param value any
---@return perigee.Pattern
local function pattern_of(where, value)
  if not matrix.is(value) then errors.raise("%s: expected a sparse matrix, got %s", where, errors.describe(value)) end
  if not handle.is(value.values) or not handle.has_shape(value.values, { #value._pattern.indices }) then
    errors.raise("%s: the matrix needs %d values, got %s", where, #value._pattern.indices,
      errors.describe(value.values))
  end
  return value._pattern
end

---@param pattern perigee.Pattern
---@param values perigee.Array
---@return perigee.Sparse
local function new(pattern, values)
  values = common.working(values)
  return setmetatable({
    shape = { pattern.rows, pattern.columns }, dtype = values.dtype, device = values.device, values = values,
    _pattern = pattern,
  }, metatable)
end

--- A matrix with the pattern of another, whose own values may have been freed.
---@param like perigee.Sparse
---@param values perigee.Array
---@return perigee.Sparse
function matrix.like(like, values) return new(like._pattern, values) end

--- The matrix that has the sums of some values at their row-major positions, which count from 0.
---@param positions perigee.Array
---@param values perigee.Array
---@param rows integer
---@param columns integer
---@return perigee.Sparse
function matrix.assemble(positions, values, rows, columns)
  local distinct, inverse = positions:unique({ inverse = true })
  values = common.working(values)
  local sums = gpu.zeros(#distinct, { dtype = values.dtype, device = values.device }):index_add_(inverse, values)
  return new(patterns.new(distinct, rows, columns), sums)
end

--- The row, the column and the value of each entry, row by row.
---@return perigee.Array rows
---@return perigee.Array columns
---@return perigee.Array values
function Sparse:entries()
  local pattern = pattern_of("entries", self)
  return patterns.rows_of(pattern), pattern.indices:astype("int64"), self.values
end

--- A matrix with the same pattern, and these values.
---@param values perigee.Array
---@return perigee.Sparse
function Sparse:with_values(values)
  local pattern = pattern_of("with_values", self)
  handle.check("with_values", values)
  if not handle.has_shape(values, self.values.shape) then
    errors.raise("with_values: expected %d values, got the shape %s", #self.values, handle.show_shape(values))
  end
  return new(pattern, values)
end

--- The kernel is for real numbers, so complex columns go through it as two real ones each.
---@param pattern perigee.Pattern
---@param values perigee.Array
---@param x perigee.Array
---@return perigee.Array
local function product(pattern, values, x)
  if handle.dtype(values).kind == "complex" then
    return product(pattern, values:real(), x) + product(pattern, values:imag(), x) * I
  elseif handle.dtype(x).kind == "complex" then
    if x._rank == 1 then return product(pattern, values, x:unsqueeze(2)):squeeze(2) end
    local both, width = product(pattern, values, gpu.concat({ x:real(), x:imag() }, 2)), x:size(2)
    return common.narrow(both, 2, 1, width) + common.narrow(both, 2, width + 1, 2 * width) * I
  end
  local dtype = values.dtype == x.dtype and x.dtype or gpu.result_type(values, x)
  return patterns.multiply(pattern, common.as(values, dtype), common.as(x, dtype))
end

--- The product with a dense vector or matrix.
---@param x perigee.Array
---@return perigee.Array
function Sparse:matmul(x)
  local pattern = pattern_of("matmul", self)
  if matrix.is(x) then errors.raise("matmul: expected a dense array; apply the two sparse matrices in turn") end
  handle.check("matmul", x)
  if x._rank < 1 or x._rank > 2 or #x ~= pattern.columns then
    errors.raise("matmul: expected a vector or a matrix of %d rows, got the shape %s", pattern.columns,
      handle.show_shape(x))
  end
  return product(pattern, self.values, x)
end

--- `m:matmul(x)`, and the inner product of `w` with that, if one kernel can give both. Neither has a gradient.
---@param m perigee.Sparse
---@param x perigee.Array
---@param w perigee.Array It is like `x`.
---@return perigee.Array?
---@return perigee.Array?
function matrix.multiply_and_dot(m, x, w)
  local pattern = pattern_of("matmul", m)
  local suits = x._rank == 1 and #x == pattern.rows and #x == pattern.columns and x.dtype == m.values.dtype
  if suits and handle.dtype(x).kind == "float" then return patterns.multiply_and_dot(pattern, m.values, x, w) end
end

---@return perigee.Sparse
function Sparse:t()
  local transposed, order = patterns.transpose(pattern_of("t", self))
  return new(transposed, self.values:take(order))
end

---@return perigee.Array
function Sparse:todense()
  local rows, columns, values = Sparse.entries(self)
  local dense = gpu.zeros(self.shape, { dtype = values.dtype, device = values.device })
  if #values > 0 then dense[{ rows, columns }] = values end
  return dense
end

---@return perigee.Array
function Sparse:diagonal()
  local rows, columns, values = Sparse.entries(self)
  local sums = gpu.zeros(self.shape[1], { dtype = values.dtype, device = values.device })
  sums:index_add_(rows, gpu.where(rows:eq(columns), values, 0))
  return common.narrow(sums, 1, 1, math.min(self.shape[1], self.shape[2]))
end

--- The sum of all entries as a Lua value, or the sums along a dimension as a vector.
---@param dim integer?
---@return any
function Sparse:sum(dim)
  pattern_of("sum", self)
  if type(dim) == "nil" then return self.values:sum() end
  local across = args.dimension("sum", dim, 2) == 2 and self or self:t()
  return across:matmul(gpu.ones(across.shape[2], { dtype = self.values.dtype, device = self.device }))
end

---@param a any
---@param b any
---@return perigee.Sparse
function metatable.__add(a, b)
  local own, other = pattern_of("+", a), pattern_of("+", b)
  if own.rows ~= other.rows or own.columns ~= other.columns then
    errors.raise("+: the shapes {%d, %d} and {%d, %d} differ", own.rows, own.columns, other.rows, other.columns)
  end
  if rawequal(own, other) then return new(own, a.values + b.values) end
  local positions = {}
  for i, each in ipairs({ own, other }) do
    positions[i] = (patterns.rows_of(each) - 1) * own.columns + each.indices - 1
  end
  return matrix.assemble(gpu.concat(positions), gpu.concat({ a.values, b.values }), own.rows, own.columns)
end

function metatable.__unm(a) return new(pattern_of("-", a), a.values:negative()) end
function metatable.__sub(a, b) return a + metatable.__unm(b) end

---@param where string
---@param factor any
---@return any
local function scalar(where, factor)
  if matrix.is(factor) or handle.is(factor) and factor._rank > 0 then
    errors.raise("%s: a sparse matrix is scaled only by a number; its product with an array is m:matmul(x)", where)
  end
  return factor
end

function metatable.__mul(a, b)
  if not matrix.is(a) then a, b = b, a end
  return new(pattern_of("*", a), a.values * scalar("*", b))
end

function metatable.__div(a, b) return new(pattern_of("/", a), a.values / scalar("/", b)) end

function metatable.__tostring(self)
  return ("[sparse %s %dx%d with %d entries, on %s]"):format(self.dtype, self.shape[1], self.shape[2], #self.values,
    self.device)
end

arity.guard_compositions(Sparse)

return matrix
