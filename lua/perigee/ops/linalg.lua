-- Linear algebra. A matrix is an array's last two dimensions, and any before them are a batch.

local C = require("perigee.clib")
local create = require("perigee.ops.create")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local scope = require("perigee.scope")
local status = require("perigee.status")

local linalg = {}

local LU_OPTIONS = { p_indices = "boolean" }
local MATMUL_OPTIONS = { tf32 = "boolean" }
local QR_OPTIONS = { mode = "string" }
local SVD_OPTIONS = { full_matrices = "boolean" }
local TRIANGULAR_OPTIONS = { lower = "boolean", unit_diagonal = "boolean" }
local NO_OPTIONS = {}

--- Checks the last array, and that nothing follows it. NumPy takes options there, and ignoring one would be wrong.
---@param where string
---@param array any
---@param extra any
local function check_last(where, array, extra)
  handle.check(where, array)
  if type(extra) ~= "nil" then errors.raise("%s: takes no options, got %s", where, errors.describe(extra)) end
end

--- The matrix product. A vector is a row on the left and a column on the right, and batches broadcast.
---@param a perigee.Array
---@param b perigee.Array
---@param given { tf32: boolean? }? Whether a GPU may round float32 operands to 10 bits of fraction, which is faster.
---@return perigee.Array
function linalg.matmul(a, b, given)
  handle.check("matmul", a)
  handle.check("matmul", b)
  local tf32 = options.check("matmul", given, MATMUL_OPTIONS).tf32 == true
  return (handle.make("matmul", C.perix_matmul, a, b, tf32, nil))
end

--- The `x` for which `a:matmul(x)` is `b`. Only a `b` of one dimension is a vector.
---@param a perigee.Array
---@param b perigee.Array
---@param ... nil
---@return perigee.Array
function linalg.solve(a, b, ...)
  handle.check("solve", a)
  check_last("solve", b, ...)
  return (handle.make("solve", C.perix_solve, a, b))
end

--- As `solve`, for a matrix of which only the upper triangle is read, or with `lower` the lower one.
---@param a perigee.Array
---@param b perigee.Array
---@param given { lower: boolean?, unit_diagonal: boolean? }? With `unit_diagonal`, the diagonal is taken to be ones.
---@return perigee.Array
function linalg.solve_triangular(a, b, given)
  handle.check("solve_triangular", a)
  handle.check("solve_triangular", b)
  local chosen = options.check("solve_triangular", given, TRIANGULAR_OPTIONS)
  local lower, unit = chosen.lower == true, chosen.unit_diagonal == true
  return (handle.make("solve_triangular", C.perix_solve_triangular, a, b, lower, unit))
end

--- The inverse. A matrix that is singular to working precision is an error.
---@param a perigee.Array
---@param ... nil
---@return perigee.Array
function linalg.inv(a, ...)
  check_last("inv", a, ...)
  return (handle.make("inv", C.perix_solve, a, nil))
end

--- A permutation, a lower triangle with ones on its diagonal, and an upper triangle, whose product is `a`.
---@param a perigee.Array
---@param given { p_indices: boolean? }? Whether `p` is the row of `l` for each row of `a`, in place of a matrix.
---@return perigee.Array p
---@return perigee.Array l
---@return perigee.Array u
function linalg.lu(a, given)
  handle.check("lu", a)
  local as_indices = options.check("lu", given, LU_OPTIONS).p_indices
  return scope.run_as("lu", function()
    local rows, l, u = handle.new(), handle.new(), handle.new()
    status.call("lu", C.perix_lu, rows, l, u, a)
    if as_indices then return rows, l, u end
    return rows:unsqueeze(-1):eq(create.range(1, a:size(-2), { device = a.device })):astype(l.dtype), l, u
  end)
end

--- As with a reduction, the result for one matrix and no options is a Lua value.
---@param result perigee.Array
---@param given table?
---@return any
local function as_asked(result, given)
  if given or result._rank > 0 then return result end
  local value = result:item()
  result:free()
  return value
end

--- The determinant, which is 0 for a singular matrix.
---@param a perigee.Array
---@param given {}? With it, one matrix gives an array too.
---@return any
function linalg.det(a, given)
  handle.check("det", a)
  options.check("det", given, NO_OPTIONS)
  return (as_asked(handle.make("det", C.perix_det, nil, a), given))
end

--- The determinant's sign and the natural logarithm of its size, which are 0 and -inf for a singular matrix.
---@param a perigee.Array
---@param given {}? With it, one matrix gives arrays too.
---@return any sign
---@return any logarithm
function linalg.slogdet(a, given)
  handle.check("slogdet", a)
  options.check("slogdet", given, NO_OPTIONS)
  local sign, logarithm = handle.new(), handle.new()
  status.call("slogdet", C.perix_det, sign, logarithm, a)
  return as_asked(sign, given), as_asked(logarithm, given)
end

--- The lower triangle that gives `a` when multiplied by its conjugate transpose. `a` is symmetric or Hermitian.
---@param a perigee.Array
---@param ... nil
---@return perigee.Array
function linalg.cholesky(a, ...)
  check_last("cholesky", a, ...)
  return (handle.make("cholesky", C.perix_cholesky, a))
end

--- Orthonormal columns and an upper triangle whose product is `a`. In the mode "complete", `q` is square, and the
--- mode "r" gives only `r`.
---@param a perigee.Array
---@param given { mode: ("reduced"|"complete"|"r")? }?
---@return perigee.Array q
---@return perigee.Array r
function linalg.qr(a, given)
  handle.check("qr", a)
  local mode = options.check("qr", given, QR_OPTIONS).mode or "reduced"
  if mode ~= "reduced" and mode ~= "complete" and mode ~= "r" then
    errors.raise("qr: option 'mode' is \"reduced\", \"complete\" or \"r\", got %s", errors.describe(mode))
  end
  local q, r = mode ~= "r" and handle.new() or nil, handle.new()
  status.call("qr", C.perix_qr, q, r, a, mode == "complete")
  if not q then return r end ---@diagnostic disable-line: missing-return-value
  return q, r
end

--- The ascending eigenvalues of a symmetric or Hermitian matrix, and its eigenvectors as columns.
---@param a perigee.Array
---@param ... nil
---@return perigee.Array values
---@return perigee.Array vectors
function linalg.eigh(a, ...)
  check_last("eigh", a, ...)
  local values, vectors = handle.new(), handle.new()
  status.call("eigh", C.perix_eigh, values, vectors, a)
  return values, vectors
end

--- The eigenvalues of `eigh` alone.
---@param a perigee.Array
---@param ... nil
---@return perigee.Array
function linalg.eigvalsh(a, ...)
  check_last("eigvalsh", a, ...)
  return (handle.make("eigvalsh", C.perix_eigh, nil, a))
end

--- The eigenvalues of any square matrix, in no set order, and its right eigenvectors as columns. Both are complex.
---@param a perigee.Array
---@param ... nil
---@return perigee.Array values
---@return perigee.Array vectors
function linalg.eig(a, ...)
  check_last("eig", a, ...)
  local values, vectors = handle.new(), handle.new()
  status.call("eig", C.perix_eig, values, vectors, a)
  return values, vectors
end

--- The eigenvalues of `eig` alone.
---@param a perigee.Array
---@param ... nil
---@return perigee.Array
function linalg.eigvals(a, ...)
  check_last("eigvals", a, ...)
  return (handle.make("eigvals", C.perix_eig, nil, a))
end

--- The singular value decomposition, with `s` descending. `u` and `vh` are square unless `full_matrices` is false.
---@param a perigee.Array
---@param given { full_matrices: boolean? }?
---@return perigee.Array u
---@return perigee.Array s
---@return perigee.Array vh
function linalg.svd(a, given)
  handle.check("svd", a)
  local full = options.check("svd", given, SVD_OPTIONS).full_matrices ~= false
  local u, s, vh = handle.new(), handle.new(), handle.new()
  status.call("svd", C.perix_svd, u, s, vh, a, full)
  return u, s, vh
end

--- The singular values alone, descending.
---@param a perigee.Array
---@param ... nil
---@return perigee.Array
function linalg.svdvals(a, ...)
  check_last("svdvals", a, ...)
  local values = handle.new()
  status.call("svdvals", C.perix_svd, nil, values, nil, a, false)
  return values
end

return linalg
