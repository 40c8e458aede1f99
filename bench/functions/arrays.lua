-- Products, rearrangements, look-ups and random samples. peers/functions.py has the same for the peers.

local gpu = require("perigee")
local size = require("bench.steps.arguments").pair

local SIDE, PICKS, KNOTS = size(200, 8192), size(40000, 2 ^ 24), size(100, 2 ^ 16)
local MATRIX, VECTOR, LINE = { shape = { SIDE, SIDE } }, { shape = { size(40000, 2 ^ 26) } }, { shape = { SIDE } }
local PLACES, VALUES = { shape = { PICKS }, indices = SIDE }, { shape = { PICKS } }
local WIDE, NARROW, EDGE = size(96, 4096), size(8, 64), size(20, 256)

---@type bench.Function[]
return {
  { name = "dot", arguments = { VECTOR, VECTOR }, run = gpu.dot },
  { name = "outer", arguments = { LINE, LINE }, run = gpu.outer },
  { name = "kron", arguments = { { shape = { EDGE, EDGE } }, { shape = { size(7, 32), size(7, 32) } } },
    run = gpu.kron },
  { name = "cross", arguments = { { shape = { PICKS, 3 } }, { shape = { PICKS, 3 } } }, run = gpu.cross },

  { name = "tensordot", arguments = { { shape = { EDGE, EDGE, EDGE } }, { shape = { EDGE, EDGE, EDGE } } },
    run = function(a, b) return a:tensordot(b, { { 1, 3 }, { 2, 1 } }) end },

  { name = "einsum-chain",
    arguments = { { shape = { WIDE, WIDE } }, { shape = { WIDE, WIDE } }, { shape = { WIDE, NARROW } } },
    run = function(a, b, c) return gpu.einsum("ij,jk,kl->il", a, b, c) end },

  { name = "einsum-heads",
    arguments = { { shape = { 8, size(20, 512), 12, NARROW } }, { shape = { 8, size(20, 512), 12, NARROW } } },
    run = function(q, k) return gpu.einsum("bqhd,bkhd->bhqk", q, k) end },

  { name = "trace", arguments = { MATRIX }, run = gpu.trace },
  { name = "diag", arguments = { LINE }, run = gpu.diag },
  { name = "tril", arguments = { MATRIX }, run = gpu.tril },
  { name = "repeat-each", arguments = { VALUES }, run = function(a) return a:repeat_each(4) end },
  { name = "diff", arguments = { MATRIX }, run = gpu.diff },
  { name = "gradient", arguments = { MATRIX }, run = gpu.gradient },
  { name = "isclose", arguments = { MATRIX, MATRIX }, run = function(a, b) return a:isclose(b, { atol = 0.25 }) end },

  { name = "interp", arguments = { VALUES, { shape = { KNOTS }, ascending = true }, { shape = { KNOTS } } },
    run = gpu.interp },

  { name = "isin", run = gpu.isin, arguments = {
    { shape = { PICKS }, indices = size(400, 2 ^ 18) }, { shape = { KNOTS }, indices = size(400, 2 ^ 18) } } },

  { name = "unravel-index", arguments = { { shape = { PICKS }, indices = 60 * 70 * 80 } },
    run = function(at) return gpu.unravel_index(at, { 60, 70, 80 }) end },

  { name = "index-arrays", arguments = { MATRIX, PLACES, PLACES }, run = function(a, i, j) return a[{ i, j }] end },

  { name = "put-along", arguments = { MATRIX, { shape = { SIDE, size(50, 2048) }, indices = SIDE } },
    run = function(a, at) return a:put_along_(at, 2, 2) end },

  { name = "index-max", run = gpu.index_max_,
    arguments = { { shape = { size(2000, 2 ^ 20) } }, { shape = { PICKS }, indices = size(2000, 2 ^ 20) }, VALUES } },

  { name = "randperm", arguments = { VALUES }, run = function(a) return gpu.randperm(#a) end },

  { name = "choice", arguments = { { shape = { KNOTS } }, VALUES },
    run = function(weights, like) return gpu.choice(#weights, #like, { weights = weights }) end },
}
