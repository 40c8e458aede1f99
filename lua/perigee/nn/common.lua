-- The checks and conversions that the functions of perigee.nn share.

local errors = require("perigee.errors")
local handle = require("perigee.array.handle")

local common = {}

--- Raises unless the value is an array of floats, with a rank in this range.
---@param where string
---@param what string
---@param value any
---@param least integer?
---@param most integer?
function common.check_floats(where, what, value, least, most)
  if not handle.is_float(value) then
    handle.check(where .. ": " .. what, value)
    errors.raise("%s: %s must hold floats, got %s; convert it with astype", where, what, handle.dtype(value).name)
  end
  if value._rank < (least or 0) or most and value._rank > most then
    local ranks = least == most and tostring(least) or most and least .. " or " .. most or "at least " .. least
    errors.raise("%s: %s must have %s dimensions, got the shape %s", where, what, ranks, handle.show_shape(value))
  end
end

--- Raises unless a parameter is nil, or an array of floats with this shape.
---@param where string
---@param what string
---@param value any
---@param shape integer[]
function common.check_parameter(where, what, value, shape)
  if type(value) == "nil" then return end
  common.check_floats(where, what, value)
  if not handle.has_shape(value, shape) then
    errors.raise("%s: %s must have the shape {%s}, got %s", where, what, table.concat(shape, ", "),
      handle.show_shape(value))
  end
end

--- Positions from 1. A negative one would count from the end, so it becomes 0, which a gather reports.
---@param where string
---@param what string
---@param value any
---@return perigee.Array
function common.positions(where, what, value)
  handle.check(where .. ": " .. what, value)
  local kind = handle.dtype(value)
  if kind.kind ~= "signed" and kind.kind ~= "unsigned" then
    errors.raise("%s: %s must be integers, counted from 1, got %s", where, what, kind.name)
  end
  return value:maximum(0)
end

common.widen = require("perigee.compose.common").widen

---@param array perigee.Array
---@param like perigee.Array
---@return perigee.Array
function common.as(array, like) return array._dtype == like._dtype and array or array:astype(like.dtype) end

common.reshape = require("perigee.compose.common").reshape

return common
