-- An axis: which values it can show, its range, and its ticks.

local errors = require("perigee.errors")
local number = require("perigee.plot.figure").number

local axis = {}

--- gnuplot's arithmetic on a range overflows beyond these.
local LARGEST, SMALLEST = 1e300, 1e-300
local LARGEST_FINITE, SMALLEST_POSITIVE = 1.7976931348623157e308, 2 ^ -1074
--- Ticks cannot be told apart in a range that is narrower than this share of its values.
local NARROWEST = 1e-13

---@class perigee.Axis
---@field where string
---@field name string The option that gives its range.
---@field is_log boolean
---@field given (number?)[] The ends that the caller has fixed.
---@field least number With `most`, the values that can appear on it at all.
---@field most number
---@field low number With `high`, the values that are shown.
---@field high number
---@field is_reversed boolean
local Axis = {}
Axis.__index = Axis

---@param where string
---@param name string
---@param range any[]? Either end may be nil.
---@param is_log boolean?
---@return perigee.Axis
function axis.new(where, name, range, is_log)
  range = range or {}
  for key, value in pairs(range) do
    if key ~= 1 and key ~= 2 or type(value) ~= "number" or value ~= value or math.abs(value) > LARGEST then
      errors.raise("%s: option '%s' takes { low, high }, each a finite number or nil", where, name)
    elseif is_log and value < SMALLEST then
      errors.raise("%s: option '%s' must be positive on a log scale, got %s", where, name, errors.describe(value))
    end
  end
  local low, high = range[1], range[2]
  if low and high and math.abs(high - low) <= NARROWEST * math.abs(low) then
    errors.raise("%s: the ends of option '%s' must differ, got %s and %s", where, name, low, high)
  end
  local is_reversed = low and high and low > high or false
  if is_reversed then low, high = high, low end
  local least = is_log and SMALLEST_POSITIVE or -LARGEST_FINITE
  return setmetatable({
    where = where, name = name, is_log = is_log or false, given = { low, high }, is_reversed = is_reversed,
    least = least, most = LARGEST_FINITE, low = low or least, high = high or LARGEST_FINITE,
  }, Axis)
end

--- What a value must be to appear, for messages.
---@return string
function Axis:condition() return self.is_log and "finite and positive" or "finite" end

--- A value in the units in which the axis is even.
---@param value number
---@return number
function Axis:forward(value) return self.is_log and math.log(value) or value end

--- The value that lies a share of the way from one value to another.
---@param from number
---@param to number
---@param share number
---@return number
function Axis:between(from, to, share)
  local position = self:forward(from) * (1 - share) + self:forward(to) * share
  return self.is_log and math.exp(position) or position
end

--- The same from `low` to `high`.
---@param share number
---@return number
function Axis:at(share) return self:between(self.low, self.high, share) end

--- Sets the ends that the caller left open, so that the values from `low` to `high` are shown.
---@param low number
---@param high number
---@param margin number The share of the range that is added at each such end.
function Axis:fit(low, high, margin)
  local first, last = self.given[1], self.given[2]
  low, high = first or math.min(low, last or low), last or math.max(high, first or high)
  if math.max(-low, high) > LARGEST or self.is_log and low < SMALLEST then
    errors.raise("%s: the values reach from %g to %g, and an axis ends at %g; scale them, or give the option '%s'",
      self.where, low, high, math.max(-low, high) > LARGEST and LARGEST or SMALLEST, self.name)
  end
  self.low, self.high = low, high
  if high - low > math.max(NARROWEST * math.abs(low), SMALLEST) then
    low, high = self:at(-margin), self:at(1 + margin)
  elseif self.is_log then
    low, high = low / 10, high * 10
  else
    local room = math.abs(low) > SMALLEST and math.abs(low) / 10 or 1
    low, high = low - room, high + room
  end
  self.low, self.high = first or math.max(low, self.is_log and SMALLEST or -LARGEST), last or math.min(high, LARGEST)
end

--- The least of 1, 2 and 5 times a power of ten that is at least `value`.
---@param value number
---@return number
local function round_step(value)
  local power = 10 ^ math.floor(math.log10(value))
  return power * (value <= power and 1 or value <= 2 * power and 2 or value <= 5 * power and 5 or 10)
end

--- The ticks as values and labels. They have as many digits as it takes to tell them apart, as for timestamps.
---@param most integer About the most that there is room for.
---@param is_whole boolean? Whether only whole numbers make sense.
---@return number[] values
---@return string[] labels
function Axis:ticks(most, is_whole)
  local values, labels = {}, {}
  local decades = self.is_log and math.log10(self.high) - math.log10(self.low) or 0
  local digits = 6
  if decades >= 1 then
    local step = math.max(1, round_step(decades / most))
    for power = math.floor(math.log10(self.low) / step) * step, math.log10(self.high) + step, step do
      for _, factor in ipairs(3 * decades <= most and { 1, 2, 5 } or { 1 }) do
        values[#values + 1] = tonumber(("%de%d"):format(factor, power))
      end
    end
  else
    local step, largest = round_step((self.high - self.low) / most), math.max(-self.low, self.high)
    step = is_whole and math.max(1, step) or step
    for i = math.floor(self.low / step), math.ceil(self.high / step) do values[#values + 1] = i * step + 0 end
    local magnitude = math.floor(math.log10(largest))
    local needed = magnitude - math.floor(math.log10(step) + 1e-9) + 1
    digits = math.max(digits, needed, (magnitude < 7 or needed > 3 and magnitude < 15) and magnitude + 1 or 0)
  end
  local shown = {}
  for _, value in ipairs(values) do
    local label = ("%." .. digits .. "g"):format(value)
    value = tonumber(label)
    if value >= self.low and value <= self.high then
      shown[#shown + 1], labels[#labels + 1] = value, (label:gsub("e%+?(%-?)0*", "e%1"))
    end
  end
  return shown, labels
end

--- Writes the settings of gnuplot's axis `letter`.
---@param on perigee.Figure
---@param letter "x"|"y"|"cb"
---@param is_whole boolean?
---@param share number? How much of the figure's width or height it takes, if not nearly all.
---@return integer widest The characters in its longest label.
function Axis:write(on, letter, is_whole, share)
  local is_across = letter == "x"
  local room = is_across and on.width / (on.is_text and 8 or 80) or on.height / (on.is_text and 3 or 55)
  room = room * (share or 1)
  local values, labels = self:ticks(math.max(3, room), is_whole)
  local widest = 0
  for _, label in ipairs(labels) do widest = math.max(widest, #label) end
  if is_across and widest > 5 then values, labels = self:ticks(math.max(3, room * 7 / (widest + 2)), is_whole) end
  for i, value in ipairs(values) do labels[i] = ("'%s' %s"):format(labels[i], number(value)) end
  local first, last = self.low, self.high
  if self.is_reversed then first, last = last, first end
  on:add("set %srange [%s:%s]", letter, number(first), number(last))
  if self.is_log then on:add("set logscale %s", letter) end
  on:add(labels[1] and "set %stics (%s)" or "unset %stics", letter, table.concat(labels, ", "))
  return widest
end

return axis
