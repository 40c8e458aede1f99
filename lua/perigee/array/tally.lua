-- bincount and histogram.

local C = require("perigee.library")
local args = require("perigee.array.args")
local create = require("perigee.array.create")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local index = require("perigee.array.index")
local move = require("perigee.array.move")
local options = require("perigee.options")
local selection = require("perigee.array.selection")

local tally = {}

local DEFAULT_BINS, MOST_BINS = 10, 2 ^ 31 - 1

--- Float weights are summed in double precision, and rounded once.
---@param where string
---@param array perigee.Array
---@param weights any
---@param edges perigee.Array?
---@param bins integer
---@return perigee.Array
local function count(where, array, weights, edges, bins)
  if type(weights) == "nil" then return handle.make(where, C.perix_tally, array, nil, edges, bins) end
  handle.check(where .. ": weights", weights)
  local totals = handle.make(where, C.perix_tally, array, weights, edges, bins)
  local kind = handle.dtype(weights).kind
  if kind ~= "float" and kind ~= "complex" or totals._dtype == weights._dtype then return totals end
  return move.astype(totals, weights.dtype)
end

---@class perigee.BincountOptions
---@field weights perigee.Array? Summed in place of ones. They have the array's shape.
---@field minlength integer? The least number of entries.

local BINCOUNT_OPTIONS = { weights = true, minlength = true }

--- How often each value from 0 up occurs: entry i counts the value i - 1.
---@param array perigee.Array
---@param given perigee.BincountOptions?
---@return perigee.Array
function tally.bincount(array, given)
  handle.check("bincount", array)
  local chosen, kind = options.check("bincount", given, BINCOUNT_OPTIONS), handle.dtype(array)
  if kind.kind ~= "signed" and kind.kind ~= "unsigned" and kind.kind ~= "bool" then
    errors.raise("bincount: expected integers, got %s; histogram counts other numbers", kind.name)
  end
  local bins = type(chosen.minlength) == "nil" and 0 or args.integer("bincount", "minlength", chosen.minlength)
  if bins < 0 then errors.raise("bincount: minlength must not be negative, got %.0f", bins) end
  if handle.count(array) > 0 then
    -- As unsigned, a negative value is the largest, so one pass finds both.
    local unsigned = move.astype(array, "uint64")
    local largest = unsigned:max()
    unsigned:free()
    if type(largest) ~= "number" then
      local least = array:min()
      if least < 0 then errors.raise("bincount: the values must not be negative, got %s", errors.describe(least)) end
      errors.raise("bincount: the value %s is too large for any memory", errors.describe(largest))
    end
    bins = math.max(bins, largest + 1)
  end
  return count("bincount", array, chosen.weights, nil, bins)
end

---@param array perigee.Array
---@param range table?
---@return number low
---@return number high
local function limits(array, range)
  local low, high = 0, 1
  if range then
    if args.length("histogram", "range", range) ~= 2 then errors.raise("histogram: range is {low, high}") end
    low, high = range[1], range[2]
  elseif handle.count(array) > 0 then
    local numbers = array._dtype == C.PERI_BOOL and move.astype(array, "uint8") or array
    low, high = numbers:min(), numbers:max()
  end
  low, high = args.is_boxed(low) and tonumber(low) or low, args.is_boxed(high) and tonumber(high) or high
  if type(low) ~= "number" or type(high) ~= "number" or not (low <= high and high - low < math.huge) then
    local message = "histogram: %s from %s to %s, and must be finite and in order"
    errors.raise(message, range and "the range runs" or "the values run", errors.describe(low), errors.describe(high))
  end
  if low == high then return low - 0.5, high + 0.5 end
  return low, high
end

--- The user's own edges, in float64, which holds them and the samples exactly where any dtype does.
---@param array perigee.Array
---@param bins perigee.Array|table
---@return perigee.Array
local function given_edges(array, bins)
  local place = { dtype = "float64", memory = "device", device = array.device }
  local edges = handle.is(bins) and move.to(bins, place) or move.from_tables("histogram", bins, place)
  if edges._rank ~= 1 or #edges < 2 then errors.raise("histogram: the edges are a flat list of two or more") end
  local rising = index.get(edges, { { 1, -2 } }):le(index.get(edges, { { 2, -1 } }))
  local fall = selection.functions.findfirst(rising:eq(false))
  if fall then errors.raise("histogram: the edges must not fall, but do after edge %.0f", fall) end
  return edges
end

---@class perigee.HistogramOptions
---@field bins (integer|perigee.Array|number[])? How many even bins (10 if left out), or their edges.
---@field range number[]? The first and last of even edges. By default the least and greatest value.
---@field weights perigee.Array? Summed in place of ones. They have the array's shape.

local HISTOGRAM_OPTIONS = { bins = true, range = "table", weights = true }

--- Counts the elements between each edge and the next. A bin includes its first edge, and the last bin both.
---@param array perigee.Array
---@param given perigee.HistogramOptions?
---@return perigee.Array counts
---@return perigee.Array edges
function tally.histogram(array, given)
  handle.check("histogram", array)
  local chosen, kind = options.check("histogram", given, HISTOGRAM_OPTIONS), handle.dtype(array)
  if kind.kind == "struct" or kind.kind == "complex" then
    errors.raise("histogram: expected real numbers, got %s", kind.name)
  end
  local bins = chosen.bins
  local edges
  if type(bins) == "table" or handle.is(bins) then
    if chosen.range then errors.raise("histogram: give edges or a range, not both") end
    edges = given_edges(array, bins)
  else
    bins = type(bins) == "nil" and DEFAULT_BINS or args.integer("histogram", "bins", bins)
    if bins < 1 or bins > MOST_BINS then errors.raise("histogram: bins must be from 1 to 2^31 - 1, got %.0f", bins) end
    local low, high = limits(array, chosen.range)
    local narrow = kind.kind == "float" and kind.size < 8
    edges = create.linspace(low, high, bins + 1, { dtype = narrow and "float32" or "float64", device = array.device })
  end
  return count("histogram", array, chosen.weights, edges, #edges - 1), edges
end

return tally
