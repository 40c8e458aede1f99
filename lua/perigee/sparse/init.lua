-- perigee.sparse: matrices in compressed sparse rows, and iterative solvers.

local arity = require("perigee.arity")
local build = require("perigee.sparse.build")
local market = require("perigee.sparse.market")
local solvers = require("perigee.sparse.solvers")

---@class perigee.sparse
local sparse = {
  coo = build.coo,
  diags = build.diags,
  from_dense = build.from_dense,
  cg = solvers.cg,
  bicgstab = solvers.bicgstab,
  load = market.load,
  save = market.save,
}

return arity.guard_compositions(sparse)
