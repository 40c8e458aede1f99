-- The basic methods of an array: its size, its contents as Lua values, and `free` and `keep`.

local C = require("perigee.clib")
local anchors = require("perigee.anchors")
local args = require("perigee.array.args")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local scope = require("perigee.scope")
local table_convert = require("perigee.array.table_convert")

local properties = {}

--- The extent of a dimension.
---@param array perigee.Array
---@param d integer
---@return integer
function properties.size(array, d)
  handle.check("size", array)
  return handle.extent(array, args.dimension("size", d, array._rank))
end

--- The number of elements.
---@param array perigee.Array
---@return integer
function properties.numel(array)
  handle.check("numel", array)
  return handle.count(array)
end

--- The value of an array's only element.
---@param array perigee.Array
---@return any
function properties.item(array)
  handle.check("item", array)
  if handle.count(array) ~= 1 then errors.raise("item: expected one element, got %.0f", handle.count(array)) end
  return (lazy.require("perigee.array.index").first("item", array))
end

--- The elements as nested tables, or with no dimensions as one value.
---@param array perigee.Array
---@return any
function properties.totable(array) return table_convert.read("totable", array) end

--- Drops this handle now. Views and pending expressions live on; any other use of the handle is an error.
---@param array perigee.Array
function properties.free(array)
  if not handle.is(array) then handle.check("free", array) end
  local wrapped = C.perix_array_is_wrap(array)
  C.peri_array_release(array)
  if wrapped then anchors.release_finished() end
end

--- Saves the array from being freed by the scopes that it was made in.
---@param array perigee.Array
---@return perigee.Array array
function properties.keep(array)
  handle.check("keep", array)
  scope.forget(array)
  if handle.pool then handle.pool.forget(array) end
  return array
end

return properties
