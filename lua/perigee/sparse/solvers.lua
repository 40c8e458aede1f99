-- Krylov solvers. Their scalars stay on the device, so an iteration never waits. The host looks at the residual only
-- now and then, and the iterations after it has become small enough change nothing.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local engine = require("perigee.grad.engine")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local implicit = require("perigee.sparse.implicit")
local matrix = require("perigee.sparse.matrix")
local options = require("perigee.options")

local solvers = {}

--- A look at the residual leaves the device idle, and an iteration past the goal is wasted. So the host looks once this
--- share of the iterations that seem to be left has been done, within these limits.
local SHARE_OF_FORECAST, MIN_GAP, USUAL_GAP, MAX_SHARE_OF_DONE = 0.75, 4, 16, 0.25

--- A restart tries to shrink the residual by this factor.
local RESTART_GAIN = 16

--- A residual that rounding keeps above the default tolerance is accepted up to this share of the right-hand side.
local MAX_STALLED_RESIDUAL = 0.01

---@alias perigee.LinearOperator perigee.Sparse|perigee.Array|fun(x: perigee.Array): perigee.Array

---@class perigee.SolverOptions
---@field x0 perigee.Array?
---@field rtol number? 1e-5 if left out.
---@field atol number? 0 if left out.
---@field maxiter integer? Ten times the number of unknowns if left out.
---@field preconditioner perigee.LinearOperator? It is near the inverse.
---@field partial boolean? A solve that does not converge gives its last iterate, and is no error.

local OPTIONS = {
  x0 = true, rtol = "number", atol = "number", maxiter = "number", preconditioner = true, partial = "boolean",
}

---@param a perigee.Array
---@param b perigee.Array
---@return perigee.Array
local function inner(a, b) return ((handle.dtype(a).kind == "complex" and a:conj() or a) * b):sum({}) end

--- The operator as a function that keeps its argument's shape and dtype, and whose result is a constant. Given a second
--- array, it also gives the inner product of that with the result.
---@param where string
---@param what string
---@param given any
---@return fun(x: perigee.Array, w: perigee.Array?): perigee.Array, perigee.Array?
local function as_function(where, what, given)
  if type(given) ~= "function" and not matrix.is(given) and not handle.is(given) then
    errors.raise("%s: %s must be a sparse matrix, an array or a function, got %s", where, what, errors.describe(given))
  end
  return function(x, w)
    local y, dot
    if w and matrix.is(given) then y, dot = matrix.multiply_and_dot(given, x, w) end
    if y then return y, dot end
    if type(given) == "function" then y = given(x) else y = given:matmul(x) end
    if not (handle.is(y) and handle.has_shape(y, x.shape)) then
      errors.raise("%s: %s must give an array of shape %s, got %s", where, what, handle.show_shape(x),
        handle.is(y) and handle.show_shape(y) or errors.describe(y))
    end
    y = gpu.stop_gradient(y)
    -- A function may give the same array each time, which the next call overwrites.
    y = type(given) == "function" and y:astype(x.dtype) or common.as(y, x.dtype)
    return y, w and inner(w, y)
  end
end

--- A quotient that is 0 once the solve has ended, or if it has broken down.
---@param a perigee.Array
---@param b perigee.Array
---@param is_live perigee.Array
---@return perigee.Array
local function quotient(a, b, is_live)
  return gpu.where(is_live:logical_and(b:ne(0)), a / b, 0)
end

--- Each gives the next state. All have the iterate `x`, the residual `r`, and its squared norm `square`.
---@type table<string, fun(s: table, live: perigee.Array, apply: function, precondition: function?): table>
local STEPS = {}

--- Hestenes and Stiefel's conjugate gradients.
function STEPS.cg(s, live, apply, precondition)
  local z, rho = s.r, s.square
  if precondition then z, rho = precondition(s.r, s.r) end
  local p = s.p and z + (gpu.eval(quotient(rho, s.rho, live), s.count)) * s.p or z
  gpu.eval(p, s.x) -- Both read the last direction.
  local q, curvature = apply(p, p)
  local alpha = quotient(rho, curvature, live)
  local r = s.r - alpha * q
  return { x = s.x + alpha * p, r = r, square = inner(r, r):real(), p = p, rho = rho }
end

--- Van der Vorst's stabilised biconjugate gradients, which start afresh from the residual after a breakdown.
function STEPS.bicgstab(s, live, apply, precondition)
  local shadow, p, rho = s.r, s.r, s.square
  if s.p then
    local next_rho = inner(s.shadow, s.r)
    local goes_on = next_rho:ne(0):logical_and(s.omega:ne(0))
    local beta = gpu.eval(quotient(next_rho * s.alpha, s.rho * s.omega, live:logical_and(goes_on)), s.count)
    shadow, rho = gpu.where(goes_on, s.shadow, s.r), gpu.where(goes_on, next_rho, s.square)
    p = s.r + beta * (s.p - s.omega * s.v)
  end
  gpu.eval(p, s.x)
  local y = precondition and precondition(p) or p
  local v, along_shadow = apply(y, shadow)
  local alpha = quotient(rho, along_shadow, live)
  local half = s.r - alpha * v
  local z = precondition and precondition(half) or half
  local t = apply(z)
  local omega = quotient(inner(t, half), inner(t, t), live)
  local r = half - omega * t
  return {
    x = s.x + alpha * y + omega * z, r = r, square = inner(r, r):real(), p = p, v = v, shadow = shadow, rho = rho,
    alpha = alpha, omega = omega,
  }
end

--- Takes a step, and frees what the new state has no use for. Its iterate and its count are left for the next step,
--- which computes them in kernels that it needs anyway.
---@param method string
---@param state table
---@param goal number For the squared norm.
---@param ... function?
---@return table
local function advance(method, state, goal, ...)
  local following, is_kept = gpu.scope(function(...)
    local live = state.square:gt(goal)
    local made = STEPS[method](state, live, ...)
    made.count = state.count + live
    return made
  end, ...), {}
  for _, array in pairs(following) do is_kept[array] = true end
  following.r:eval()
  following.square:eval()
  for _, array in pairs(state) do
    if not is_kept[array] then array:free() end
  end
  return following
end

--- Steps until the running residual is small enough or NaN, or the count has reached `most`.
---@param method string
---@param state table
---@param goal number For the squared norm.
---@param most integer
---@param ... function?
---@return table
local function iterate(method, state, goal, most, ...)
  local done, allowed, gap, square = 0, most - state.count:item(), USUAL_GAP, state.square:item()
  while square > goal and done < allowed do
    for _ = 1, math.min(gap, allowed - done) do state = advance(method, state, goal, ...) end
    local before = square
    done, square = done + gap, state.square:item()
    local forecast = square < before and gap * math.log(goal / square) / math.log(square / before) or math.huge
    local longest = math.max(USUAL_GAP, MAX_SHARE_OF_DONE * done)
    gap = math.ceil(math.max(MIN_GAP, math.min(SHARE_OF_FORECAST * forecast, longest)))
  end
  return state
end

---@class perigee.SolverReport
---@field converged boolean
---@field iterations integer
---@field residual number The norm of `b - A x`, computed afresh.

--- The running residual drifts from the true one, so the solve restarts from that for as long as this halves it.
---@param method string
---@param operator perigee.LinearOperator
---@param b perigee.Array
---@param chosen perigee.SolverOptions
---@return perigee.Array
---@return perigee.SolverReport
local function solve(method, operator, b, chosen)
  local apply = as_function(method, "the operator", operator)
  local precondition = chosen.preconditioner and as_function(method, "the preconditioner", chosen.preconditioner)
  local rtol, atol, most = chosen.rtol or 1e-5, chosen.atol or 0, chosen.maxiter or (10 * b:numel())
  if not (rtol >= 0 and atol >= 0 and args.integer(method, "'maxiter'", most) >= 0) then
    errors.raise("%s: 'rtol', 'atol' and 'maxiter' must be at least 0", method)
  end
  local size = b:vector_norm()
  if size ~= size or size == math.huge then errors.raise("%s: the right-hand side is not finite", method) end
  if chosen.x0 and not (handle.is(chosen.x0) and handle.has_shape(chosen.x0, b.shape)) then
    errors.raise("%s: option 'x0' must be an array of shape %s", method, handle.show_shape(b))
  end
  local dtype = gpu.result_type(common.working(b), type(operator) == "function" and "float32" or operator.dtype)
  -- Scaling by a power of two is exact, and keeps the squares within range.
  local scale = size > 0 and 2 ^ math.floor(math.log(size) / math.log(2)) or 1
  local target, goal = b:astype(dtype) / scale, math.max(rtol * size, atol) / scale
  local x = chosen.x0 and size > 0 and gpu.stop_gradient(chosen.x0):astype(dtype) / scale or target:zeros_like()
  local r = chosen.x0 and target - apply(x) or target:astype(dtype)
  local count = gpu.zeros({}, { dtype = "int64", device = b.device })
  local aim, residual = goal, math.huge
  local solution, is_stalled
  repeat
    local start, before = { x = x, r = r, square = inner(r, r):real(), count = count }, residual
    local state = iterate(method, start, aim ^ 2, most, apply, precondition)
    local has_ended = state.square:item() <= aim ^ 2
    -- The residual is that of what the caller gets, which may have overflowed.
    solution, count = state.x * scale, state.count
    x = solution / scale
    r = target - apply(x)
    residual = r:vector_norm()
    local has_halved = residual < before / 2 -- Not if it is NaN.
    aim, is_stalled = math.max(goal, residual / RESTART_GAIN), has_ended and not has_halved
  until residual <= goal or is_stalled or not has_ended
  local takes_floor = is_stalled and not chosen.rtol and atol == 0
  local converged = residual <= goal or takes_floor and residual * scale <= MAX_STALLED_RESIDUAL * size
  local report = { converged = converged, iterations = count:item(), residual = residual * scale }
  if not converged and not chosen.partial then
    local remedy = is_stalled and ("the system is singular, or needs more digits or range than %s has"):format(dtype)
      or (method == "cg" and "check that the operator is symmetric and positive definite, " or "")
      .. "give a preconditioner, or change 'maxiter' or 'rtol'"
    errors.raise("%s: the residual is still %.3g times the right-hand side after %d iterations; %s", method,
      report.residual / size, report.iterations, remedy)
  end
  return solution, report
end

--- Checks the arguments, and hides the iterations from any gradient that is being taken.
---@param method string
---@param operator perigee.LinearOperator
---@param b perigee.Array
---@param how perigee.SolverOptions?
---@return perigee.Array
---@return perigee.SolverReport
local function run(method, operator, b, how)
  common.check(method, b)
  local chosen = options.check(method, how, OPTIONS)
  if not engine.is_open() then return solve(method, operator, b, chosen) end
  if type(operator) == "function" and engine.tracks({ (operator(gpu.stop_gradient(common.working(b)))) }) then
    errors.raise("%s: cannot differentiate by what the operator's function closes over; pass a matrix, or give the "
      .. "solve a rule with gpu.custom_vjp", method)
  end
  return implicit.solve(solve, method, operator, b, chosen)
end

--- Solves `A x = b` for a symmetric or Hermitian operator that is positive definite.
---@param operator perigee.LinearOperator
---@param b perigee.Array
---@param how perigee.SolverOptions?
---@return perigee.Array
---@return perigee.SolverReport
function solvers.cg(operator, b, how) return gpu.scope(run, "cg", operator, b, how) end

--- Solves `A x = b` for a square operator that need not be symmetric.
---@param operator perigee.LinearOperator
---@param b perigee.Array
---@param how perigee.SolverOptions?
---@return perigee.Array
---@return perigee.SolverReport
function solvers.bicgstab(operator, b, how) return gpu.scope(run, "bicgstab", operator, b, how) end

return solvers
