-- Order statistics, covariance, and the logarithm of a sum of exponentials.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local statistics = {}

local NAN = 0 / 0

--- For a fractional place among sorted elements, counted from 0, the place that each method reads or interpolates at.
---@type table<string, fun(place: perigee.Array): perigee.Array>
local METHODS = {
  linear = function(place) return place end,
  lower = function(place) return place:floor() end,
  higher = function(place) return place:ceil() end,
  nearest = function(place) return place:round() end,
  midpoint = function(place) return (place:floor() + place:ceil()) * 0.5 end,
}

--- A matrix with a row for each result of a reduction, and the shape of those results.
---@param where string
---@param array perigee.Array
---@param chosen table
---@return perigee.Array
---@return integer[]
local function as_rows(where, array, chosen)
  local reduced, is_reduced = common.dimensions(where, chosen.dims, array._rank)
  local order, shape, length = {}, {}, 1
  for d, extent in ipairs(array.shape) do
    if not is_reduced[d] then order[#order + 1] = d end
    if not is_reduced[d] or chosen.keepdims then shape[#shape + 1] = is_reduced[d] and 1 or extent end
  end
  for _, d in ipairs(reduced) do order[#order + 1], length = d, length * array:size(d) end
  return common.reshape(array:permute(order), { common.count(shape), length }), shape
end

--- The quantiles of each row, in float64. A sort puts NaN last.
---@param rows perigee.Array
---@param fractions perigee.Array
---@param method function
---@param skips_nan boolean
---@return perigee.Array
local function quantiles_of(rows, fractions, method, skips_nan)
  local length = rows:size(2)
  if length == 0 then return gpu.full({ #rows, #fractions }, NAN, { dtype = "float64", device = rows.device }) end
  local sorted = rows:sort()
  local last = skips_nan and (sorted:eq(sorted):sum({ dims = 2, keepdims = true }) - 1):maximum(0) or length - 1
  local place = method(fractions:unsqueeze(1) * last)
  local low = sorted:take_along(place:floor():astype("int64") + 1, 2):astype("float64")
  local high = sorted:take_along(place:ceil():astype("int64") + 1, 2):astype("float64")
  local share = place - place:floor()
  local result = gpu.where(low:eq(high), low, low * (1 - share) + high * share)
  if skips_nan then return result end
  local largest = common.narrow(sorted, 2, length, length)
  return gpu.where(largest:eq(largest), result, NAN)
end

local MEDIAN_OPTIONS = { dims = true, keepdims = "boolean" }
local QUANTILE_OPTIONS = { dims = true, keepdims = "boolean", method = "string" }

---@param where string
---@param array perigee.Array
---@param wanted any
---@param how any
---@return any
local function quantile(where, array, wanted, how)
  common.check_real(where, array)
  if handle.is(wanted) and wanted._rank <= 1 then wanted = wanted._rank == 0 and wanted:item() or wanted:totable() end
  local chosen = common.read_how(where, how, where:find("median") and MEDIAN_OPTIONS or QUANTILE_OPTIONS)
  local method, list = METHODS[chosen.method or "linear"], type(wanted) == "table" and wanted or { wanted or false }
  if not method then
    errors.raise("%s: option 'method' is \"linear\", \"lower\", \"higher\", \"nearest\" or \"midpoint\", got \"%s\"",
      where,
      chosen.method)
  end
  for i = 1, args.length(where, "the fractions", list) do
    if type(list[i]) ~= "number" or not (list[i] >= 0 and list[i] <= 1) then
      errors.raise("%s: expected a fraction from 0 to 1, or a list of them, got %s", where, errors.describe(list[i]))
    end
  end
  local rows, shape = as_rows(where, array, chosen)
  local result = quantiles_of(rows, common.array(list, array, "float64"), method, where:find("^nan") ~= nil)
  if type(wanted) == "table" then
    table.insert(shape, 1, #list)
  elseif type(how) == "nil" then
    return common.value(result)
  end
  return result:t():astype(common.float_of(array)):reshape(shape)
end

for _, prefix in ipairs({ "", "nan" }) do
  --- The values below which these fractions of the elements lie. A list of them gives a first dimension.
  ---@param array perigee.Array
  ---@param fractions number|number[]|perigee.Array
  ---@param how perigee.ReduceHow
  ---@return any
  statistics[prefix .. "quantile"] = function(array, fractions, how)
    return quantile(prefix .. "quantile", array, fractions, how)
  end

  ---@param array perigee.Array
  ---@param how perigee.ReduceHow
  ---@return any
  statistics[prefix .. "median"] = function(array, how) return quantile(prefix .. "median", array, 0.5, how) end
end

---@class perigee.CovarianceOptions
---@field dim integer? Of a matrix, the one along which the observations lie: the last if left out.
---@field correction number? What is taken off their count, 1 if left out.

local COVARIANCE_OPTIONS, CORRELATION_OPTIONS = { dim = true, correction = "number" }, { dim = true }

--- The covariance matrix in working precision, and the dtype of the result.
---@param where string
---@param a perigee.Array
---@param b any
---@param how any
---@return perigee.Array
---@return string
local function covariance(where, a, b, how)
  if type(b) == "table" and type(how) == "nil" then b, how = nil, b end
  local chosen, parts = options.check(where, how, where == "cov" and COVARIANCE_OPTIONS or CORRELATION_OPTIONS), {}
  for i, array in ipairs({ a or false, b }) do
    common.check(where, array, 1)
    if array._rank > 2 then
      errors.raise("%s: expected vectors or matrices, got %s", where, handle.show_shape(array))
    end
    local is_turned = array._rank == 2 and common.dimension(where, chosen.dim, 2, 2) == 1
    parts[i] = array._rank == 1 and array:unsqueeze(1) or is_turned and array:t() or array
    if parts[i]:size(2) ~= parts[1]:size(2) then
      errors.raise("%s: the arrays have %d and %d observations", where, parts[1]:size(2), parts[i]:size(2))
    end
  end
  local variables = parts[2] and gpu.concat(parts) or parts[1]
  local values = common.working(variables)
  local centred = values - values:mean({ dims = 2, keepdims = true })
  if where == "corrcoef" and values:size(2) > 0 then
    -- The coefficients do not depend on the units, so these can be ones in which the squares stay within range.
    centred = centred / gpu.stop_gradient(centred):abs():max({ dims = 2, keepdims = true })
  end
  local product = centred:matmul((handle.dtype(centred).kind == "complex" and centred:conj() or centred):t())
  if a._rank == 1 and not b then product = product:reshape({}) end
  return product / math.max(values:size(2) - (chosen.correction or 1), 0), common.float_of(variables)
end

--- The covariance of each pair of variables, which are the rows of `a` and then those of `b`.
---@param a perigee.Array
---@param b (perigee.Array|perigee.CovarianceOptions)?
---@param how perigee.CovarianceOptions?
---@return perigee.Array
function statistics.cov(a, b, how) return common.as(covariance("cov", a, b, how)) end

--- The same for Pearson's correlation coefficient.
---@param a perigee.Array
---@param b (perigee.Array|{ dim: integer? })?
---@param how { dim: integer? }?
---@return perigee.Array
function statistics.corrcoef(a, b, how)
  local matrix, dtype = covariance("corrcoef", a, b, how)
  if matrix._rank == 0 then return common.as(matrix / matrix, dtype) end
  local deviations = matrix:diagonal():real():sqrt()
  local result = matrix / deviations / deviations:unsqueeze(2)
  return common.as(handle.dtype(result).kind == "complex" and result or result:clip(-1, 1), dtype)
end

--- `a:exp():sum():log()`, without overflow.
---@param array perigee.Array
---@param how perigee.ReduceHow
---@return any
function statistics.logsumexp(array, how)
  common.check_real("logsumexp", array)
  local chosen, values = common.read_how("logsumexp", how, MEDIAN_OPTIONS), common.working(array)
  local kept, shift = { dims = chosen.dims, keepdims = true }, 0
  if array:numel() > 0 then
    local largest = gpu.stop_gradient(values):max(kept)
    shift = gpu.where(largest:isfinite(), largest, 0)
  end
  local total = (values - shift):exp():sum(kept)
  if type(how) == "nil" then return common.value(total:astype("float64"):log() + shift) end
  local result = common.as(total:log() + shift, common.float_of(array))
  return chosen.keepdims and result or result:squeeze((common.dimensions("logsumexp", chosen.dims, array._rank)))
end

return statistics
