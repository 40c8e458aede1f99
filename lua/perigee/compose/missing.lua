-- Functions that take NaN for a missing value, and leave it out or replace it.

local ffi = require("ffi")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")

local missing = {}

local NAN, I = 0 / 0, ffi.new("complex", 0, 1)
local OPTIONS = { dims = true, keepdims = "boolean" }
local MEAN_OPTIONS = { dims = true, keepdims = "boolean", dtype = true }
local VARIANCE_OPTIONS = { dims = true, keepdims = "boolean", dtype = true, correction = "number" }

---@param array perigee.Array
---@param value number
---@return perigee.Array
local function filled(array, value)
  return common.is_inexact(array) and gpu.where(array:isnan(), value, array) or array
end

for name, identity in pairs({ sum = 0, prod = 1 }) do
  ---@param array perigee.Array
  ---@param how perigee.ReduceHow
  ---@return any
  missing["nan" .. name] = function(array, how)
    common.check("nan" .. name, array)
    return gpu[name](filled(array, identity), how)
  end
end

--- A result with its reduced dimensions kept, in the form that was asked for.
---@param where string
---@param result perigee.Array
---@param how perigee.ReduceHow
---@param chosen table
---@param dtype string|ffi.ctype*
---@return any
local function finish(where, result, how, chosen, dtype)
  if type(how) == "nil" then return common.value(result) end
  result = common.as(result, dtype)
  return chosen.keepdims and result or result:squeeze((common.dimensions(where, chosen.dims, result._rank)))
end

for name, worst in pairs({ min = math.huge, max = -math.huge }) do
  --- NaN where there is nothing else.
  ---@param array perigee.Array
  ---@param how perigee.ReduceHow
  ---@return any
  missing["nan" .. name] = function(array, how)
    common.check_real("nan" .. name, array)
    if not common.is_inexact(array) then return gpu[name](array, how) end
    local chosen = common.read_how("nan" .. name, how, OPTIONS)
    local kept = { dims = chosen.dims, keepdims = true }
    local result = gpu.where(array:isnan():all(kept), NAN, gpu[name](filled(array, worst), kept))
    return finish("nan" .. name, result, how, chosen, array.dtype)
  end

  --- Where there is nothing but NaN, the position is 0, which is an error as an index.
  ---@param array perigee.Array
  ---@param how perigee.ReduceHow
  ---@return any
  missing["nanarg" .. name] = function(array, how)
    common.check_real("nanarg" .. name, array)
    local chosen = common.read_how("nanarg" .. name, how, OPTIONS)
    local kept, values = { dims = chosen.dims, keepdims = true }, gpu.stop_gradient(array)
    local is_found, position = values:eq(gpu[name](filled(values, worst), kept)):findmax(kept)
    return finish("nanarg" .. name, position * is_found, how, chosen, "int64")
  end
end

for _, name in ipairs({ "nanmean", "nanvar", "nanstd" }) do
  --- The sums are in double precision, and the variance takes a second pass.
  ---@param array perigee.Array
  ---@param how perigee.ReduceHow
  ---@return any
  missing[name] = function(array, how)
    common.check(name, array)
    local chosen = common.read_how(name, how, name == "nanmean" and MEAN_OPTIONS or VARIANCE_OPTIONS)
    if chosen.dtype then array = array:astype(chosen.dtype) end
    if chosen.dtype and not common.is_inexact(array) then
      errors.raise("%s: option 'dtype' must be a float, got %s", name, handle.dtype(array).name)
    end
    local kept, values = { dims = chosen.dims, keepdims = true }, common.precise(array)
    local is_missing = values:isnan()
    local count, known = is_missing:logical_not():sum(kept), filled(values, 0)
    local mean = known:sum(kept) / count
    if name == "nanmean" then return finish(name, mean, how, chosen, common.float_of(array)) end
    local freedom = count:astype("float64") - (chosen.correction or 0)
    local variance = gpu.where(is_missing, 0, known - mean):abs():square():sum(kept) / gpu.where(freedom:gt(0), freedom,
      NAN)
    local dtype = gpu.finfo(common.float_of(array)).dtype
    return finish(name, name == "nanstd" and variance:sqrt() or variance, how, chosen, dtype)
  end
end

local REPLACEMENTS = { nan = "number", posinf = "number", neginf = "number" }

--- A copy with 0 for NaN, and the dtype's limits for the infinities, or else with the numbers in the options.
---@param array perigee.Array
---@param how { nan: number?, posinf: number?, neginf: number? }?
---@return perigee.Array
function missing.nan_to_num(array, how)
  common.check("nan_to_num", array)
  local chosen = options.check("nan_to_num", how, REPLACEMENTS)
  if not common.is_inexact(array) then return array:astype(array.dtype) end
  if handle.dtype(array).kind == "complex" then
    return missing.nan_to_num(array:real(), how) + missing.nan_to_num(array:imag(), how) * I
  end
  local largest = gpu.finfo(array).max
  local finite = gpu.where(array:eq(-math.huge), chosen.neginf or -largest, filled(array, chosen.nan or 0))
  return gpu.where(array:eq(math.huge), chosen.posinf or largest, finite)
end

return missing
