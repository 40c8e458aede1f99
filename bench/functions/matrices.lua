-- Dense and sparse linear algebra. peers/functions.py has the same for the peers.

local gpu = require("perigee")
local goals = require("bench.goals")
local size = require("bench.steps.arguments").pair
local sparse = require("perigee.sparse")

local SIDE, TALL, UNKNOWNS = size(48, 4096), size(400, 2 ^ 18), size(48 ^ 2, 2048 ^ 2)
local SQUARE = { shape = { SIDE, SIDE }, low = -1, dominant = true }
local VECTOR, PRECISE = { shape = { UNKNOWNS } }, { shape = { UNKNOWNS }, low = -1, dtype = "float64" }

---@param a any
---@param x any
---@return any
local function multiply(a, x) return a:matmul(x) end

---@type bench.Function[]
return {
  { name = "slogdet", arguments = { SQUARE }, run = gpu.slogdet },
  { name = "lu", arguments = { SQUARE }, run = gpu.lu },
  { name = "solve-triangular", arguments = { SQUARE, { shape = { SIDE, SIDE } } }, run = gpu.solve_triangular },
  { name = "pinv", arguments = { { shape = { size(96, 4096), size(12, 512) }, low = -1 } }, run = gpu.pinv },
  { name = "eig", arguments = { { shape = { size(24, 512), size(24, 512) }, low = -1 } }, run = gpu.eig },

  { name = "lstsq-float64", run = function(a, b) return (a:lstsq(b)) end, arguments = {
    { shape = { TALL, size(8, 64) }, low = -1, dtype = "float64" }, { shape = { TALL, 1 }, dtype = "float64" } } },

  { name = "sparse-regular", goals = { goals.sparse_product }, run = multiply,
    arguments = { { shape = { UNKNOWNS, UNKNOWNS }, sparse = "grid" }, VECTOR } },

  { name = "sparse-skewed", goals = { goals.sparse_product }, run = multiply,
    arguments = { { shape = { UNKNOWNS, UNKNOWNS }, sparse = "skewed" }, VECTOR } },

  { name = "cg-float64", goals = { goals.sparse_solve },
    arguments = { { shape = { UNKNOWNS, UNKNOWNS }, sparse = "grid", dtype = "float64" }, PRECISE },
    run = function(a, b) return (sparse.cg(a, b, { rtol = 1e-6 })) end },
}
