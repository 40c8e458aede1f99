-- Frees a layer's temporaries when it returns, as gpu.scope would, and reuses their handles. On small arrays that saves
-- over half of its time: a dropped handle costs the collector a finalizer, and a cache miss for each of its parts.
--
-- Reuse is safe because a layer calls no function of the user's, and so no handle gets out. A finalizer that runs
-- meanwhile has to `keep` the arrays that it makes, as in any scope.

local ffi = require("ffi")
local C = require("perigee.clib")
local dispatch = require("perigee.dispatch")
local engine = require("perigee.grad.engine")
local handle = require("perigee.array.handle")
local scope = require("perigee.scope")

local temporaries = {}

--- More than any layer makes outside its own scopes. Any further ones are left to the collector.
local SIZE = 96

---@type table<integer, perigee.Array>, table<perigee.Array, integer>
local handles, slots = {}, {}
local addresses = ffi.new("peri_array *[?]", SIZE)
--- How many handles the running layer has taken, and how many scopes were open when it began.
local used, depth = 0, 0
local is_running = false

---@param slot integer From 0.
local function renew(slot)
  local array = handle.Array()
  handles[slot], slots[array], addresses[slot] = array, slot, array
end

for slot = 0, SIZE - 1 do renew(slot) end

---@class perigee.HandlePool
local pool = {}

--- A scope inside the layer remembers its arrays by their handles, so it gets none of these.
---@return perigee.Array?
function pool.take()
  if used == SIZE or scope.open ~= depth then return nil end
  used = used + 1
  return handles[used - 1]
end

--- Gives up a handle for good, if it is one of these.
---@param array perigee.Array
function pool.forget(array)
  local slot = slots[array]
  if not slot then return end
  slots[array] = nil
  renew(slot)
end

--- Gives the result a handle of its own.
---@param layer fun(...: any): perigee.Array
---@return perigee.Array
local function call(layer, a, b, c, d, e, f)
  used, depth = 0, scope.open
  handle.pool = pool
  local result = layer(a, b, c, d, e, f)
  handle.pool = nil
  return slots[result] and handle.share("nn", result) or result
end

--- Wraps a function of up to six arguments that gives one array. A gradient's tape keeps the handles that it sees, so
--- under one it runs as it is.
---@param layer fun(...: any): perigee.Array
---@return fun(...: any): perigee.Array
function temporaries.freed_after(layer)
  return function(a, b, c, d, e, f)
    if dispatch.current or engine.is_open() or is_running then return (layer(a, b, c, d, e, f)) end
    is_running = true
    local ok, result = pcall(call, layer, a, b, c, d, e, f)
    handle.pool = nil
    C.perix_release_all(addresses, used)
    is_running = false
    if not ok then error(result, 0) end
    return result
  end
end

return temporaries
