-- Interval arithmetic on the bounds of numbers. Rounding is monotonic, so bounds that are computed in float64 hold for
-- results that are.

local ranges = {}

jit.off(true, true)

local huge, max, min = math.huge, math.max, math.min

---@type perigee.Range
ranges.ANY = { lo = -huge, hi = huge, nan = true }
---@type perigee.Range
ranges.INT32 = { lo = -2 ^ 31, hi = 2 ^ 31 - 1 }
--- Where float64 holds each whole number and its neighbours.
---@type perigee.Range
ranges.EXACT = { lo = 1 - 2 ^ 53, hi = 2 ^ 53 - 1 }

---@param a perigee.Range
---@param b perigee.Range
---@return boolean
function ranges.within(a, b) return a.lo >= b.lo and a.hi <= b.hi and (b.nan or not a.nan) end

---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range
function ranges.hull(a, b) return { lo = min(a.lo, b.lo), hi = max(a.hi, b.hi), nan = a.nan or b.nan } end

---@param a perigee.Range
---@return boolean
function ranges.is_finite(a) return a.lo > -huge and a.hi < huge and not a.nan end

---@param a perigee.Range
---@return boolean
function ranges.excludes_zero(a) return a.lo > 0 or a.hi < 0 end

local is_finite = ranges.is_finite

---@param a perigee.Range
---@return perigee.Range
function ranges.negate(a) return { lo = 0 - a.hi, hi = 0 - a.lo, nan = a.nan } end

---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range
function ranges.add(a, b)
  if a.hi == huge and b.lo == -huge or a.lo == -huge and b.hi == huge then return ranges.ANY end
  return { lo = a.lo + b.lo, hi = a.hi + b.hi, nan = a.nan or b.nan }
end

---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range
function ranges.subtract(a, b) return ranges.add(a, ranges.negate(b)) end

---@param ... number
---@return perigee.Range
local function spanning(...) return { lo = min(...), hi = max(...) } end

---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range
function ranges.multiply(a, b)
  if not (is_finite(a) and is_finite(b)) then return ranges.ANY end
  return spanning(a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi)
end

---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range
function ranges.divide(a, b)
  if not (is_finite(a) and is_finite(b) and ranges.excludes_zero(b)) then return ranges.ANY end
  return spanning(a.lo / b.lo, a.lo / b.hi, a.hi / b.lo, a.hi / b.hi)
end

--- Only for whole numbers that are small enough for a - floor(a / b) * b to be exact. Otherwise it gives nil.
---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range?
function ranges.modulo(a, b)
  local safe = { lo = -2 ^ 52, hi = 2 ^ 52 }
  if not (ranges.within(a, safe) and ranges.within(b, safe) and ranges.excludes_zero(b)) then return nil end
  if b.hi < 0 then return { lo = b.lo + 1, hi = 0 } end
  return { lo = 0, hi = a.lo >= 0 and min(a.hi, b.hi - 1) or b.hi - 1 }
end

---@param a perigee.Range
---@return perigee.Range
function ranges.abs(a) return { lo = max(a.lo, -a.hi, 0), hi = max(a.hi, -a.lo), nan = a.nan } end

--- LuaJIT gives the second operand if either is NaN.
---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range
function ranges.min(a, b) return { lo = min(a.lo, b.lo), hi = a.nan and b.hi or min(a.hi, b.hi), nan = b.nan } end

---@param a perigee.Range
---@param b perigee.Range
---@return perigee.Range
function ranges.max(a, b) return ranges.negate(ranges.min(ranges.negate(a), ranges.negate(b))) end

---@param a perigee.Range
---@return perigee.Range
function ranges.floor(a) return { lo = math.floor(a.lo), hi = math.floor(a.hi), nan = a.nan } end

---@param a perigee.Range
---@return perigee.Range
function ranges.ceil(a) return { lo = math.ceil(a.lo), hi = math.ceil(a.hi), nan = a.nan } end

local THRESHOLDS = { 0, 2 ^ 30, ranges.INT32.hi, ranges.EXACT.hi, huge }

---@param bound number
---@return number
local function threshold_above(bound)
  local n = 1
  while THRESHOLDS[n] < bound do n = n + 1 end
  return THRESHOLDS[n]
end

--- Widening with thresholds, which ends the search for the bounds of a variable that a loop keeps changing.
---@param old perigee.Range
---@param new perigee.Range It covers `old`.
---@return perigee.Range
function ranges.widen(old, new)
  local lo = new.lo < old.lo and 0 - threshold_above(-new.lo) or new.lo
  return { lo = lo, hi = new.hi > old.hi and threshold_above(new.hi) or new.hi, nan = new.nan }
end

return ranges
