-- The functions of matrices that follow from products and the SVD: powers, ranks, pseudoinverses and least squares.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local matrices = {}

--- A singular value counts as zero unless it is above `atol` plus `rtol` times the largest.
---@class perigee.CutoffOptions
---@field rtol number? If neither is given, it is the longer side of the matrix times epsilon.
---@field atol number?

local CUTOFF_OPTIONS = { rtol = "number", atol = "number" }
local REDUCED, ONLY_R = { full_matrices = false }, { mode = "r" }
local MIN_TALLNESS = 8

---@param where string
---@param a any
---@param rank integer
local function check_numbers(where, a, rank)
  handle.check(where, a)
  if a._rank < rank or handle.dtype(a).kind == "struct" then
    errors.raise("%s: expected %s of numbers, got %s of shape %s", where,
      rank == 1 and "a vector or a matrix" or "a matrix", handle.dtype(a).name, handle.show_shape(a))
  end
end

---@param where string
---@param how any
---@return perigee.CutoffOptions
local function read_cutoff(where, how)
  local chosen = options.check(where, how, CUTOFF_OPTIONS)
  for _, name in ipairs({ "rtol", "atol" }) do
    local value = chosen[name] or 0
    if value < 0 or value ~= value then
      errors.raise("%s: option '%s' must be 0 or more, got %s", where, name, value)
    end
  end
  return { rtol = chosen.rtol, atol = chosen.atol }
end

---@param a perigee.Array
---@return boolean
local function is_complex(a) return handle.dtype(a).kind == "complex" end

--- Whether the array's dtype becomes float64 or complex128 when it is factored.
---@param a perigee.Array
---@return boolean
local function is_double(a)
  local kind = handle.dtype(a)
  return kind.size >= (kind.kind == "complex" and 16 or kind.kind == "float" and 8 or 4)
end

---@param a perigee.Array
---@return perigee.Array
local function conj(a) return is_complex(a) and a:conj() or a end

---@param a perigee.Array
---@return perigee.Array
local function adjoint(a) return conj(a):transpose(-1, -2) end

--- Which of the matrix's singular values count.
---@param a perigee.Array
---@param values perigee.Array
---@param cutoff perigee.CutoffOptions
---@return perigee.Array
local function is_significant(a, values, cutoff)
  if values:size(-1) == 0 then return values:gt(0) end
  local epsilon = values.dtype == "float32" and 2 ^ -23 or 2 ^ -52
  local rtol = cutoff.rtol or cutoff.atol and 0 or math.max(a:size(-2), a:size(-1)) * epsilon
  return values:gt(values:max({ dims = -1, keepdims = true }) * rtol + (cutoff.atol or 0))
end

--- The cotangent of `a` from that of its pseudoinverse `p`, by Golub and Pereyra (1973). Unlike the SVD's own gradient,
--- it holds where singular values are equal. No product is square in the longer side.
---@param g perigee.Array
---@param a perigee.Array
---@param p perigee.Array
---@return perigee.Array
local function through_pseudoinverse(g, a, p)
  if a:size(-2) < a:size(-1) then return adjoint(through_pseudoinverse(adjoint(g), adjoint(a), adjoint(p))) end
  local turned, ph = g:transpose(-1, -2), adjoint(p)
  local left, right = turned:matmul(p:matmul(ph)), ph:matmul(p:matmul(turned))
  return conj(left - a:matmul(p:matmul(left)) + right - right:matmul(p:matmul(a)) - ph:matmul(conj(g):matmul(ph)))
end

local pseudoinverse = gpu.custom_vjp(function(a, cutoff)
  local u, s, vh = a:svd(REDUCED)
  return (adjoint(vh) / gpu.where(is_significant(a, s, cutoff), s, math.huge):unsqueeze(-2)):matmul(adjoint(u))
end, function(g, p, a) return through_pseudoinverse(g, a, p) end)

---@param g perigee.Array
---@param operand perigee.Array
---@return perigee.Array
local function sum_to(g, operand) return common.sum_broadcast(g, operand.shape):reshape(operand.shape) end

--- It applies the factors one by one, which is backward stable, as a product with the pseudoinverse is not.
--- A tall system is first cut down to a square one, by the QR decomposition of the matrix beside its right-hand sides.
local least_squares = gpu.custom_vjp(function(a, b, cutoff)
  local matrix, columns = a, a:size(-1)
  if a._rank == 2 and b._rank == 2 and #a >= MIN_TALLNESS * columns and b:size(2) <= columns and b:numel() > 0 then
    -- A right-hand side that is not finite spoils only its own solution. So does one whose norm is not: it is divided
    -- by a power of two that keeps its part of the factor in range.
    local headroom = 2 ^ math.ceil(math.log(#a) / math.log(4) + 3)
    local r = common.narrow(gpu.concat({ a, gpu.where(b:isfinite(), b / headroom, 0) }, 2):qr(ONLY_R), 1, 1, columns)
    matrix, b = common.narrow(r, 2, 1, columns), common.narrow(r, 2, columns + 1, r:size(2)) * headroom + (b * 0):sum(1)
  end
  local u, s, vh = matrix:svd(REDUCED)
  local counts = is_significant(a, s, cutoff)
  local x = adjoint(vh):matmul(adjoint(u):matmul(b) / gpu.where(counts, s, math.huge):unsqueeze(-1))
  return x, counts:count_nonzero(-1), s
end, function(g, _, a, b, cutoff)
  local p, u, _, vh = pseudoinverse(a, cutoff), a:svd(REDUCED)
  local of_a = through_pseudoinverse(sum_to(g[1]:matmul(b:transpose(-1, -2)), p), a, p)
  return of_a + conj((u * g[3]:unsqueeze(-2)):matmul(vh)), sum_to(p:transpose(-1, -2):matmul(g[1]), b)
end)

--- The Moore-Penrose pseudoinverse.
---@param a perigee.Array
---@param how perigee.CutoffOptions?
---@return perigee.Array
function matrices.pinv(a, how)
  check_numbers("pinv", a, 2)
  return pseudoinverse(a, read_cutoff("pinv", how))
end

--- How many singular values count. For one matrix and no options, it is a Lua number.
---@param a perigee.Array
---@param how perigee.CutoffOptions?
---@return any
function matrices.matrix_rank(a, how)
  check_numbers("matrix_rank", a, 2)
  local cutoff = read_cutoff("matrix_rank", how)
  local counts = is_significant(a, gpu.stop_gradient(a):svdvals(), cutoff)
  return counts:count_nonzero((how or a._rank > 2) and -1 or nil)
end

--- The shortest `x` that brings `a:matmul(x)` nearest to `b`. Only a `b` of one dimension is a vector.
---
--- As in NumPy, the work is in double precision. In float32 the usual cutoff for a million rows would be an eighth of
--- the largest singular value, and would spoil the fit.
---@param a perigee.Array
---@param b perigee.Array
---@param how perigee.CutoffOptions?
---@return perigee.Array x
---@return perigee.Array residuals The sum of the squared errors, for each column of `b`.
---@return any rank For one matrix, a Lua number.
---@return perigee.Array singular_values
function matrices.lstsq(a, b, how)
  check_numbers("lstsq", a, 2)
  check_numbers("lstsq", b, 1)
  local cutoff, is_vector = read_cutoff("lstsq", how), b._rank == 1
  local fits = b:size(is_vector and 1 or -2) == a:size(-2)
  for d = -3, -math.min(a._rank, b._rank), -1 do
    fits = fits and (a:size(d) == b:size(d) or a:size(d) == 1 or b:size(d) == 1)
  end
  if not fits then
    errors.raise("lstsq: a matrix of shape %s does not fit a right-hand side of shape %s", handle.show_shape(a),
      handle.show_shape(b))
  end
  local wide = (is_complex(a) or is_complex(b)) and "complex128" or "float64"
  local real = (is_double(a) or is_double(b)) and "float64" or "float32"
  local dtype = wide == "float64" and real or real == "float64" and wide or "complex64"
  local matrix, targets = a:astype(wide), (is_vector and b:unsqueeze(2) or b):astype(wide)
  local x, rank, s = least_squares(matrix, targets, cutoff)
  local residuals = (matrix:matmul(x) - targets):abs():square():sum(-2)
  if is_vector then x, residuals = x:squeeze(-1), residuals:squeeze(-1) end
  return x:astype(dtype), residuals:astype(real), a._rank == 2 and rank:item() or rank, s:astype(real)
end

--- A square matrix to a whole power, by repeated squaring. A negative power is that of the inverse.
---@param a perigee.Array
---@param exponent integer
---@return perigee.Array
function matrices.matrix_power(a, exponent)
  check_numbers("matrix_power", a, 2)
  exponent = args.integer("matrix_power", "the exponent", exponent)
  if a:size(-1) ~= a:size(-2) then
    errors.raise("matrix_power: expected a square matrix, got shape %s", handle.show_shape(a))
  end
  if exponent == 0 then return gpu.eye(a:size(-1), { dtype = a.dtype, device = a.device }):expand(a.shape):clone() end
  if exponent == 1 then return a:clone() end
  local square, left, result = exponent < 0 and a:inv() or a, math.abs(exponent), nil
  while true do
    if left % 2 == 1 then result = result and result:matmul(square) or square end
    if left == 1 then return result --[[@as perigee.Array]] end
    square, left = square:matmul(square), math.floor(left / 2)
  end
end

return matrices
