-- Reductions.

local ffi = require("ffi")
local C = require("perigee.library")
local args = require("perigee.array.args")
local cells = require("perigee.cells")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local status = require("perigee.status")

local reduce = {}

---@class perigee.ReduceOptions
---@field dims (integer|integer[])? All if left out.
---@field keepdims boolean? Keep each reduced dimension, with one element.

local OPTIONS = { dims = true, keepdims = "boolean" }

--- With no argument, the sum as a Lua value. With a dimension or options, an array, and it does not wait.
---@param array perigee.Array
---@param how (integer|perigee.ReduceOptions)?
---@param ... nil
---@return any
function reduce.sum(array, how, ...)
  handle.check("sum", array)
  if type((...)) ~= "nil" or type(how) == "table" and how[1] then
    errors.raise("sum: give several dimensions, or keepdims, as in { dims = {1, 3}, keepdims = true }")
  end
  if type(how) == "nil" then
    status.call("sum", C.perix_sum_value, array, cells.word, cells.int)
    local kind = dtype.by_id[cells.int[0]]
    return (element.load(kind, ffi.cast(kind.pointer, cells.word), 0))
  end
  local chosen = type(how) == "table" and options.check("sum", how, OPTIONS) or { dims = how }
  local mask = 0
  for d in pairs(args.dimensions("sum", chosen.dims, array._rank)) do mask = mask + 2 ^ (d - 1) end
  return handle.make("sum", C.perix_sum, array, mask, chosen.keepdims == true)
end

return reduce
