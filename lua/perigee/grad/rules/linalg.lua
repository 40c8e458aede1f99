-- The gradients of products, solves and decompositions. The formulas are those of Giles (2008), Murray (2016) for
-- Cholesky, Liao and others (2019) for QR, and Townsend (2016) for the SVD.

local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local scope = require("perigee.scope")
local shapes = require("perigee.grad.shapes")

---@type table<string, perigee.GradRule>
local rules = {}

local narrow, reshape, where = shapes.narrow, shapes.reshape, gpu.where

---@param a perigee.Array
---@return perigee.Array
local function T(a) return a:transpose(-1, -2) end

--- A product that is laid out as an operand is, so that the gradient of a transposed view needs no transposing.
---@param like perigee.Array
---@param left perigee.Array
---@param right perigee.Array
---@param how table?
---@return perigee.Array
local function product_like(like, left, right, how)
  local strides = like.strides
  if strides[#strides - 1] < strides[#strides] then return T(T(right):matmul(T(left), how)) end
  return left:matmul(right, how)
end

---@param array perigee.Array
---@return perigee.Array
local function as_rows(array)
  return reshape(array, { common.count({ unpack(array.shape, 1, #array.shape - 1) }), array:size(-1) })
end

rules.matmul = {
  reads_operands = true,
  backward = function(wanted, g, _, left, right, how)
    local a, b = left._rank == 1 and left:unsqueeze(1) or left, right._rank == 1 and right:unsqueeze(2) or right
    if right._rank == 1 then g = g:unsqueeze(-1) end
    if left._rank == 1 then g = g:unsqueeze(-2) end
    local of_a, of_b = wanted[1] and product_like(a, g, T(b), how), nil
    -- One matrix for a whole batch gets one product, and no sum.
    if wanted[2] and b._rank == 2 then a, g = as_rows(a), as_rows(g) end
    if wanted[2] then of_b = product_like(b, T(a), g, how) end
    return { of_a, of_b and right._rank == 1 and of_b:squeeze(-1) or of_b }
  end,
}

rules.solve = {
  reads_operands = true, reads_result = true,
  backward = function(wanted, g, x, a, b)
    if b._rank == 1 then g, x = g:unsqueeze(-1), x:unsqueeze(-1) end
    local of_b = T(a):solve(g)
    return { wanted[1] and -of_b:matmul(T(x)), b._rank == 1 and of_b:squeeze(-1) or of_b }
  end,
}

rules.inv = { reads_result = true, backward = function(_, g, y) return { -T(y):matmul(g):matmul(T(y)) } end }

--- Jacobi's formula: the gradient of the determinant's logarithm.
---@param name string
---@param g perigee.Array
---@param a perigee.Array
---@return perigee.Array
local function of_log_determinant(name, g, a)
  return g:unsqueeze(-1):unsqueeze(-1) * T(scope.run_as(name, gpu.inv, a))
end

rules.det = {
  reads_operands = true, reads_result = true,
  backward = function(_, g, y, a) return { of_log_determinant("the gradient of det", g * y, a) } end,
}

-- A complex matrix's sign turns with the imaginary part of that logarithm.
rules.slogdet = {
  reads_operands = true, reads_result = true,
  backward = function(_, g, y, a)
    local turn = g[1] and shapes.is_complex(a) and g[1] * y[1]
    local sum = turn and (g[2] or 0) + turn - turn:real() or g[2]
    return { sum and of_log_determinant("the gradient of slogdet", sum, a) }
  end,
}

rules.eig = {
  reads_result = true,
  backward = function(_, g, y)
    if g[2] then errors.raise("eig: only the eigenvalues have a gradient; eigh has one for its vectors too") end
    return { scope.run_as("the gradient of eig", gpu.solve, T(y[2]), g[1]:unsqueeze(-1) * T(y[2])) }
  end,
}

rules.eigvals = { refusal = "its gradient needs the eigenvectors; take the first result of eig" }

--- The rule of a decomposition, whose missing cotangents are nil.
---@param name string
---@param term fun(g: any, y: any, a: perigee.Array): perigee.Array
local function define(name, term)
  rules[name] = {
    reads_operands = true, reads_result = true,
    backward = function(_, g, y, a)
      if shapes.is_complex(a) then errors.raise("%s: it has a gradient only for real matrices", name) end
      return { term(g, y, a) }
    end,
  }
end

--- Each element's row less its column.
---@param a perigee.Array
---@return perigee.Array
local function below_diagonal(a)
  local place = { device = a.device }
  return gpu.range(1, a:size(-2), place):unsqueeze(2) - gpu.range(1, a:size(-1), place)
end

---@param a perigee.Array
---@return perigee.Array
local function symmetrised(a) return (a + T(a)) * 0.5 end

---@param a perigee.Array
---@return perigee.Array
local function lower_mirrored(a) return where(below_diagonal(a):ge(0), a, T(a)) end

rules.solve_triangular = {
  reads_operands = true, reads_result = true,
  backward = function(wanted, g, x, a, b, how)
    local lower, unit = how and how.lower, how and how.unit_diagonal
    if b._rank == 1 then g, x = g:unsqueeze(-1), x:unsqueeze(-1) end
    local of_b = T(a):solve_triangular(g, { lower = not lower, unit_diagonal = unit })
    local is_read = (below_diagonal(a) * (lower and 1 or -1)):ge(unit and 1 or 0)
    return { wanted[1] and where(is_read, -of_b:matmul(T(x)), 0), b._rank == 1 and of_b:squeeze(-1) or of_b }
  end,
}

-- The leading square of the matrix decides the square parts of both triangles, and with those the rest of the longer.
define("lu", function(g, y, a)
  local p, l, u, last, count = y[1], y[2], y[3], a._rank, y[3]:size(-2)
  local of_l = g[2] and where(below_diagonal(l):gt(0), g[2], 0) or l:zeros_like()
  local of_u = g[3] and where(below_diagonal(u):le(0), g[3], 0) or u:zeros_like()
  local square_l, square_u = narrow(l, last - 1, 1, count), narrow(u, last, 1, count)
  local function over_l(b) return T(square_l):solve_triangular(b) end
  local function over_u(b) return T(scope.run_as("the gradient of lu", gpu.solve_triangular, square_u, T(b))) end
  local rest_l, rest_u = l:size(-2) - count, u:size(-1) - count
  local from_l = T(square_l):matmul(narrow(of_l, last - 1, 1, count))
  local from_u = narrow(of_u, last, 1, count):matmul(T(square_u))
  if rest_l > 0 then from_u = from_u - T(l):matmul(of_l) + from_l end
  if rest_u > 0 then from_l = from_l - of_u:matmul(T(u)) + from_u end
  local sum = over_l(over_u(where(below_diagonal(square_l):gt(0), from_l, from_u)))
  if rest_l > 0 then sum = gpu.concat({ sum, over_u(narrow(of_l, last - 1, count + 1, rest_l)) }, last - 1) end
  if rest_u > 0 then sum = gpu.concat({ sum, over_l(narrow(of_u, last, count + 1, rest_u)) }, last) end
  return p._rank == last and p:matmul(sum) or sum:take_along(p:unsqueeze(-1):expand(a.shape), -2)
end)

define("cholesky", function(g, l)
  local inner = lower_mirrored(T(l):matmul(where(below_diagonal(l):ge(0), g, 0))) * 0.5
  return symmetrised(T(l):solve(T(T(l):solve(inner))))
end)

--- For a square `r`.
---@return perigee.Array
local function unfactor(q, r, of_q, of_r)
  local inner = lower_mirrored(r:matmul(T(where(below_diagonal(r):le(0), of_r, 0))) - T(of_q):matmul(q))
  return T(r:solve(T(of_q + q:matmul(inner))))
end

define("qr", function(g, y, a)
  if handle.is(y) then g, y = { nil, g }, { a:qr() } end -- The mode "r".
  local q, r, rows, columns, last = y[1], y[2], a:size(-2), a:size(-1), a._rank
  if q:size(-1) > columns then errors.raise('qr: the mode "complete" has no gradient for a tall matrix') end
  local of_q, of_r = g[1] or q:zeros_like(), g[2] or r:zeros_like()
  if rows >= columns then return unfactor(q, r, of_q, of_r) end
  local rest, of_rest = narrow(a, last, rows + 1, columns - rows), narrow(of_r, last, rows + 1, columns - rows)
  local square = unfactor(q, narrow(r, last, 1, rows), of_q + rest:matmul(T(of_rest)), narrow(of_r, last, 1, rows))
  return gpu.concat({ square, q:matmul(of_rest) }, last)
end)

--- Divides each element off the diagonal by its column's value less its row's, and zeroes the diagonal.
---@param a perigee.Array
---@param values perigee.Array
---@return perigee.Array
local function over_gaps(a, values)
  local is_diagonal = below_diagonal(a):eq(0)
  return where(is_diagonal, 0, a / where(is_diagonal, 1, values:unsqueeze(-2) - values:unsqueeze(-1)))
end

define("eigh", function(g, y)
  local values, vectors = y[1], y[2]
  local scaled = g[1] and vectors * g[1]:unsqueeze(-2)
  local turned = g[2] and vectors:matmul(over_gaps(T(vectors):matmul(g[2]), values))
  return symmetrised((scaled and turned and scaled + turned or scaled or turned):matmul(T(vectors)))
end)

define("eigvalsh", function(g, _, a) return rules.eigh.backward({ true }, { g }, { a:eigh() }, a)[1] end)

--- The term of one side's vectors, for a matrix that is `u s vh`.
---@return perigee.Array
local function of_left_vectors(of_u, u, s, vh)
  local inner = T(u):matmul(of_u)
  local term = u:matmul(over_gaps(inner - T(inner), s * s)) * s:unsqueeze(-2)
  if u:size(-2) > u:size(-1) then term = term + (of_u - u:matmul(inner)) / s:unsqueeze(-2) end
  return term:matmul(vh)
end

define("svd", function(g, y, a)
  local u, s, vh, count = y[1], y[2], y[3], y[2]:size(-1)
  if g[1] and u:size(-1) > count or g[3] and vh:size(-2) > count then
    errors.raise("svd: the extra vectors have no gradient; give { full_matrices = false }")
  end
  u, vh = narrow(u, a._rank, 1, count), narrow(vh, a._rank - 1, 1, count)
  local sum = g[2] and (u * g[2]:unsqueeze(-2)):matmul(vh) or a:zeros_like()
  if handle.is(g[1]) then sum = sum + of_left_vectors(g[1], u, s, vh) end
  return handle.is(g[3]) and sum + T(of_left_vectors(T(g[3]), T(vh), s, T(u))) or sum
end)

define("svdvals", function(g, _, a)
  local u, _, vh = a:svd({ full_matrices = false })
  return (u * g:unsqueeze(-2)):matmul(vh)
end)

return rules
