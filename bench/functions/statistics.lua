-- Order statistics, missing values, covariance and norms. peers/functions.py has the same for the peers.

local gpu = require("perigee")
local size = require("bench.steps.arguments").pair

local SIDE = size(200, 8192)
-- The count is odd, because PyTorch's median takes the lower of two in the middle.
local ODD = size(201, 8191)
local MATRIX, GAPPY = { shape = { SIDE, SIDE }, low = -1, high = 3 }, { shape = { SIDE, SIDE }, missing = true }
local VARIABLES = { shape = { size(20, 256), size(2000, 2 ^ 18) } }

---@type bench.Function[]
return {
  { name = "median", arguments = { { shape = { ODD, ODD } } }, run = gpu.median },
  { name = "median-rows", arguments = { { shape = { SIDE, ODD } } }, run = function(a) return a:median(2) end },
  { name = "median-columns", arguments = { { shape = { ODD, SIDE } } }, run = function(a) return a:median(1) end },

  -- PyTorch takes no more elements than these.
  { name = "quantile", arguments = { { shape = { size(40000, 16000000) } } },
    run = function(a) return a:quantile({ 0.25, 0.5, 0.75 }) end },

  { name = "nansum", arguments = { GAPPY }, run = gpu.nansum },
  { name = "nanmean", arguments = { GAPPY }, run = function(a) return a:nanmean(1) end },
  { name = "nanstd", arguments = { GAPPY }, run = function(a) return a:nanstd(2) end },
  { name = "nanmax", arguments = { GAPPY }, run = function(a) return a:nanmax(2) end },
  { name = "nan-to-num", arguments = { GAPPY }, run = gpu.nan_to_num },
  { name = "logsumexp", arguments = { MATRIX }, run = function(a) return a:logsumexp(2) end },
  { name = "cov", arguments = { VARIABLES }, run = gpu.cov },
  { name = "corrcoef", arguments = { VARIABLES }, run = gpu.corrcoef },
  { name = "norm", arguments = { MATRIX }, run = gpu.norm },
  { name = "norm-float64", arguments = { { shape = { SIDE, SIDE }, dtype = "float64" } }, run = gpu.norm },
}
