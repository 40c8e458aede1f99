-- The gradient of a solve, by the adjoint method: a second solve, with the transposed operator. The iterations' own
-- derivative would be wrong wherever they end early, as they do for a symmetric right-hand side or a good first guess.

local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local matrix = require("perigee.sparse.matrix")

local implicit = {}

---@alias perigee.Solver fun(method: string, operator: any, b: perigee.Array, chosen: table): perigee.Array, table

--- What a solve needs besides the arrays that it is differentiated by.
---@class perigee.System
---@field solver perigee.Solver
---@field method string
---@field operator perigee.LinearOperator
---@field chosen perigee.SolverOptions
---@field report perigee.SolverReport?
local System = {}

--- With this, a gradient takes a system as one constant, and does not look inside it.
function System.__tostring() return "a linear system" end

--- The operator with other values. A function has none.
---@param operator any
---@param values any An array, or false.
---@return any
local function with_values(operator, values)
  return matrix.is(operator) and matrix.like(operator, values) or values or operator
end

--- The transpose of a linear function is the gradient of its product with an array.
---@param operator any
---@return any
local function transposed(operator)
  if type(operator) ~= "function" then return matrix.is(operator) and operator:t() or operator:matrix_transpose() end
  local gradient = gpu.grad(function(v, w) return (operator(v) * w):sum() end)
  return function(w) return gradient(w:zeros_like(), w) end
end

---@type fun(values: perigee.Array|false, b: perigee.Array, system: perigee.System): perigee.Array
local solution = gpu.custom_vjp(function(values, b, system)
  local x
  x, system.report = system.solver(system.method, with_values(system.operator, values), b, system.chosen)
  return x
end, function(g, x, values, _, system)
  if handle.dtype(x).kind == "complex" then errors.raise("%s: a complex solve has no gradient", system.method) end
  local operator, given = with_values(system.operator, values), system.chosen
  local chosen = {
    rtol = given.rtol ~= 0 and given.rtol or nil, maxiter = given.maxiter, partial = given.partial,
    preconditioner = given.preconditioner,
  }
  if system.method ~= "cg" then
    operator = transposed(operator)
    if chosen.preconditioner then chosen.preconditioner = transposed(chosen.preconditioner) end
  end
  local adjoint = implicit.solve(system.solver, system.method, operator, g, chosen)
  if not (values and handle.is_float(values)) then return nil, adjoint end
  local by_values = gpu.grad(function(own) return -(with_values(system.operator, own):matmul(x) * adjoint):sum() end)
  return by_values(values), adjoint
end)

--- What the solver gives, with a gradient by `b` and by a matrix's values.
---@param solver perigee.Solver
---@param method string
---@param operator any
---@param b perigee.Array
---@param chosen perigee.SolverOptions
---@return perigee.Array
---@return perigee.SolverReport
function implicit.solve(solver, method, operator, b, chosen)
  local system = setmetatable({ solver = solver, method = method, operator = operator, chosen = chosen }, System)
  local values = matrix.is(operator) and operator.values or handle.is(operator) and operator
  return solution(values, b, system), system.report
end

return implicit
