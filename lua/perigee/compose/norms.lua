-- The norms of vectors and matrices. They are found in float64, in which no square of a narrower float overflows or
-- underflows.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local norms = {}

---@class perigee.NormOptions
---@field ord (number|"fro"|"nuc")? Which norm: that of the squares if left out.
---@field dims (integer|integer[])?
---@field keepdims boolean? Keep each reduced dimension, with one element.

local OPTIONS = { ord = true, dims = true, keepdims = "boolean" }
local INFINITY = math.huge

--- Between this and its reciprocal, a vector's largest element needs no scaling before it is squared.
local SAFE_TO_SQUARE = 2 ^ 480

--- The dtype of an array's norm.
---@param a perigee.Array
---@return string
local function result_dtype(a)
  local kind = handle.dtype(a)
  if kind.kind == "float" then return kind.name end
  return kind.size >= (kind.kind == "complex" and 16 or 4) and "float64" or "float32"
end

---@param a perigee.Array
---@return perigee.Array
local function magnitudes(a) return a:astype(handle.dtype(a).kind == "complex" and "complex128" or "float64"):abs() end

--- The largest or the least of values that are not negative. With no values, the largest is 0.
---@param values perigee.Array
---@param dims integer[]
---@param sign number Negative for the least.
---@return perigee.Array
local function extreme(values, dims, sign)
  local kept = { dims = dims, keepdims = true }
  if sign < 0 then return values:min(kept) end
  return handle.count(values) == 0 and values:sum(kept) or values:max(kept)
end

--- The p-norm, in float64 and with its dimensions kept. The elements are divided by the one that counts most, so that
--- their powers stay in range.
---@param a perigee.Array
---@param p number
---@param dims integer[]
---@return perigee.Array
local function of_vectors(a, p, dims)
  local sizes, kept = magnitudes(a), { dims = dims, keepdims = true }
  if p == 0 then return sizes:count_nonzero(kept):astype("float64") end
  if p == 1 then return sizes:sum(kept) end
  if p == INFINITY or p == -INFINITY then return extreme(sizes, dims, p) end
  local scale
  if p ~= 2 or result_dtype(a) == "float64" then
    scale = extreme(gpu.stop_gradient(sizes), dims, p)
    local is_needed = scale:gt(0) * scale:lt(INFINITY)
    if p == 2 then is_needed = is_needed * (scale:gt(SAFE_TO_SQUARE) + scale:lt(1 / SAFE_TO_SQUARE)) end
    scale = gpu.where(is_needed, scale, 1)
    sizes = sizes / scale
  end
  local total = (p == 2 and sizes:square() or sizes ^ p):sum(kept)
  -- The root has no slope at 0, so a vector of zeros goes round it, and gets a gradient of 0.
  local is_zero = total:eq(0)
  total = gpu.where(is_zero, 1, total)
  local root = gpu.where(is_zero, p > 0 and 0 or INFINITY, p == 2 and total:sqrt() or total ^ (1 / p))
  return scale and root * scale or root
end

--- Likewise for a matrix norm, whose `dims` are those of the rows and of the columns.
---@param a perigee.Array
---@param ord any
---@param dims integer[]
---@return perigee.Array
local function of_matrices(a, ord, dims)
  local rows, columns = dims[1], dims[2]
  if ord == "fro" then return of_vectors(a, 2, dims) end
  if ord == 1 or ord == -1 then return extreme(of_vectors(a, 1, { rows }), { columns }, ord) end
  if ord == INFINITY or ord == -INFINITY then return extreme(of_vectors(a, 1, { columns }), { rows }, ord) end
  local order, shape = {}, a.shape
  for d = 1, #shape do
    if d ~= rows and d ~= columns then order[#order + 1] = d end
  end
  order[#shape - 1], order[#shape], shape[rows], shape[columns] = rows, columns, 1, 1
  return of_vectors(a:permute(order):svdvals(), ord == "nuc" and 1 or ord * INFINITY, { -1 }):reshape(shape)
end

--- Checks a norm's array and options, and gives the options with the dimensions as a list of positive numbers.
---@param where string
---@param a perigee.Array
---@param how any
---@param usual_dims integer[]?
---@return table<string, any> chosen
---@return integer[] dims
local function read(where, a, how, usual_dims)
  handle.check(where, a)
  if handle.dtype(a).kind == "struct" then
    errors.raise("%s: expected numbers, got an array of %s", where, handle.dtype(a).name)
  end
  -- In NumPy that would be the order, and in a reduction the dimension.
  if type(how) == "number" then errors.raise("%s: write { ord = %s } or { dims = %s }", where, how, how) end
  local chosen, dims = options.check(where, how, OPTIONS), {}
  local given = chosen.dims
  if type(given) == "nil" then given = usual_dims end
  if given == usual_dims and a._rank < #(usual_dims or {}) then
    errors.raise("%s: expected a matrix, got shape %s", where, handle.show_shape(a))
  end
  local is_reduced = args.dimensions(where, given, a._rank)
  for d = 1, a._rank do
    if is_reduced[d] then dims[#dims + 1] = d end
  end
  if type(given) == "table" and dims[1] and args.dimension(where, given[1], a._rank) == dims[2] then
    dims[1], dims[2] = dims[2], dims[1]
  end
  return chosen, dims
end

--- Finds the norms, and gives them as a Lua number if there is one and no options were given.
---@param find fun(a: perigee.Array, ord: any, dims: integer[]): perigee.Array
---@param a perigee.Array
---@param ord number|string
---@param dims integer[]
---@param how perigee.NormOptions?
---@return any
local function finish(find, a, ord, dims, how)
  local found = find(a, ord, dims)
  if not how and #dims == a._rank then return found:reshape(1)[1] end
  found = found:astype(result_dtype(a))
  return how and how.keepdims and found or found:squeeze(dims)
end

---@param where string
---@param a perigee.Array
---@param ord any
---@param dims integer[]
---@param how perigee.NormOptions?
---@return any
local function vector_norm(where, a, ord, dims, how)
  if type(ord) == "nil" then ord = 2 end
  if type(ord) ~= "number" or ord ~= ord then
    errors.raise("%s: for a vector, option 'ord' is a number, got %s", where, errors.describe(ord))
  end
  -- A plain call that gives a number waits anyway, so it can try the squares as they are, and read the array only once.
  if ord == 2 and not how and handle.dtype(a).kind == "float" and not dispatch.is_diverted() then
    local total = common.precise(a):square():sum()
    if total > 1 / SAFE_TO_SQUARE and total < SAFE_TO_SQUARE then return math.sqrt(total) end
  end
  return finish(of_vectors, a, ord, dims, how)
end

---@param where string
---@param a perigee.Array
---@param ord any
---@param dims integer[]
---@param how perigee.NormOptions?
---@return any
local function matrix_norm(where, a, ord, dims, how)
  if #dims ~= 2 then errors.raise("%s: option 'dims' must name a matrix's 2 dimensions, got %d", where, #dims) end
  if type(ord) == "nil" then ord = "fro" end
  local size = type(ord) == "number" and math.abs(ord) or ord
  if type(ord) == "cdata" or size ~= "fro" and size ~= "nuc" and size ~= 1 and size ~= 2 and size ~= INFINITY then
    errors.raise([[%s: for a matrix, option 'ord' is "fro", "nuc", or 1, 2 or math.huge of either sign, got %s]], where,
      errors.describe(ord))
  end
  return finish(of_matrices, a, ord, dims, how)
end

--- The p-norm of the elements along `dims`, or of all of them.
---@param a perigee.Array
---@param how perigee.NormOptions?
---@return any
function norms.vector_norm(a, how)
  local chosen, dims = read("vector_norm", a, how)
  return vector_norm("vector_norm", a, chosen.ord, dims, how)
end

--- The norm of each matrix: Frobenius's, unless `ord` names another.
---@param a perigee.Array
---@param how perigee.NormOptions?
---@return any
function norms.matrix_norm(a, how)
  local chosen, dims = read("matrix_norm", a, how, { -2, -1 })
  return matrix_norm("matrix_norm", a, chosen.ord, dims, how)
end

--- The root of the sum of squares. With `ord`, a vector norm over one dimension, and a matrix norm over two.
---@param a perigee.Array
---@param how perigee.NormOptions?
---@return any
function norms.norm(a, how)
  local chosen, dims = read("norm", a, how)
  if type(chosen.ord) == "nil" or #dims == 1 then return vector_norm("norm", a, chosen.ord, dims, how) end
  if #dims ~= 2 then
    errors.raise("norm: option 'ord' needs 1 or 2 dimensions, got %d; give dims, or use vector_norm", #dims)
  end
  return matrix_norm("norm", a, chosen.ord, dims, how)
end

return norms
