-- The diagonals and the triangles of matrices, which are an array's last two dimensions. Diagonal 0 is the main one,
-- and those above it are positive.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")

local diagonals = {}

---@param where string
---@param offset any
---@return integer
local function read_offset(where, offset)
  return type(offset) == "nil" and 0 or args.integer(where, "the offset", offset)
end

--- How many rows and columns come before a diagonal's first element, and its length.
---@param rows integer
---@param columns integer
---@param k integer
---@return integer above
---@return integer left
---@return integer length
local function locate(rows, columns, k)
  local above, left = math.max(-k, 0), math.max(k, 0)
  return above, left, math.max(0, math.min(rows - above, columns - left))
end

--- The range that a diagonal takes in a flattened matrix.
---@param rows integer
---@param columns integer
---@param k integer
---@return integer[]
local function flat_range(rows, columns, k)
  local above, left, length = locate(rows, columns, k)
  local first = above * columns + left + 1
  return length > 0 and { first, first + (length - 1) * (columns + 1), columns + 1 } or { 1, 0 }
end

--- A copy that is only for reading, as a write to it would not reach the array.
---@param array perigee.Array
---@param offset integer?
---@return perigee.Array
function diagonals.diagonal(array, offset)
  common.check("diagonal", array, 2)
  local above, left, length = locate(array:size(-2), array:size(-1), read_offset("diagonal", offset))
  local steps, key = common.range(length, array), {}
  for d = 1, array._rank - 2 do key[d] = {} end
  key[array._rank - 1], key[array._rank] = steps + above, steps + left
  return array[key]
end

--- The matrix that has a vector as a diagonal, or that diagonal of a matrix.
---@param array perigee.Array
---@param offset integer?
---@return perigee.Array
function diagonals.diag(array, offset)
  common.check("diag", array, 1)
  if array._rank > 2 then
    errors.raise("diag: expected a vector or a matrix, got the shape %s; see diagonal", handle.show_shape(array))
  end
  if array._rank == 2 then return diagonals.diagonal(array, offset) end
  local k = read_offset("diag", offset)
  local size = #array + math.abs(k)
  local matrix = gpu.zeros({ size, size }, { dtype = array.dtype, device = array.device })
  matrix:reshape({ size * size })[{ flat_range(size, size, k) }] = array
  return matrix
end

--- The sum of a diagonal: a Lua value for one matrix, and an array for a batch.
---@param array perigee.Array
---@param offset integer?
---@return any
function diagonals.trace(array, offset)
  common.check("trace", array, 2)
  if array._rank == 2 and handle.is_contiguous(array) then
    local rows, columns = handle.extent(array, 1), handle.extent(array, 2)
    return array:reshape(rows * columns)[{ flat_range(rows, columns, read_offset("trace", offset)) }]:sum()
  end
  local elements = diagonals.diagonal(array, offset)
  if array._rank == 2 then return elements:sum() end
  return elements:sum(-1)
end

for name, keeps in pairs({ tril = "le", triu = "ge" }) do
  --- A copy with zeros above, or below, a diagonal.
  ---@param array perigee.Array
  ---@param offset integer?
  ---@return perigee.Array
  diagonals[name] = function(array, offset)
    common.check(name, array, 2)
    local rows, columns, device = array:size(-2), array:size(-1), array.device
    local k = math.max(-rows, math.min(read_offset(name, offset), columns))
    local on_diagonal = gpu.range(1 + k, rows + k, { device = device }):unsqueeze(2)
    local zero = common.is_inexact(array) and 0 or gpu.zeros({}, { dtype = array.dtype, device = device })
    return gpu.where(gpu[keeps](common.range(columns, array), on_diagonal), array, zero)
  end
end

return diagonals
