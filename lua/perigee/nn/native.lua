-- What perigee.nn needs besides public operations and cuDNN. A graph runs these as primitives.

local C = require("perigee.clib")
local create = require("perigee.ops.create")
local eval = require("perigee.ops.elementwise").eval
local handle = require("perigee.array.handle")

local native = {}

--- Ends a kernel at these arrays. It is `eval`, except that a graph does not ignore it.
---@param ... perigee.Array
---@return perigee.Array ...
function native.store(...) return eval(...) end

--- Attention for one query, which sees the keys up to number `last` from 0. It gives nothing for arrays that its kernel
--- does not suit.
---@param q perigee.Array
---@param k perigee.Array
---@param v perigee.Array
---@param scale number
---@param last number|perigee.Array
---@return perigee.Array?
function native.attend_query(q, k, v, scale, last)
  local offset = nil
  if type(last) ~= "number" then
    offset = handle.is(last) and last or create.zeros({}, { dtype = "float64", device = q.device }) + last
    offset, last = offset:astype("float64"), 0
  end
  local result = handle.make("attention", C.perix_attend_query, q, k, v, scale, offset, last)
  if result._storage ~= nil then return result end
end

return native
