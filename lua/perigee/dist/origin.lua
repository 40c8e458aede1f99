-- Keeps ranks from combining different arrays of one shape, as they would in the order that `pairs` gives each process.
--
-- Inside a loop over `pairs`, the ranks compare the order of its keys, which is exact. That order can also reach a call
-- through a list or an iterator, so each call site also tracks the names of the arrays that it is given. Ranks may well
-- pass differently named arrays. The error is a permutation: all ranks have passed the same names, in different orders.
-- A sum of the names' hashes does not depend on their order, so equal sums after unequal names reveal one.

local ffi = require("ffi")
local C = require("perigee.clib")
local callers = require("perigee.dist.callers")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local names = require("perigee.dist.names")
local status = require("perigee.status")

local origin = {}

local Origin = ctypes.typeof("perix_dist_origin")

--- One use of a function of perigee.dist.
---@class perigee.DistCall
---@field where string
---@field record any Its perix_dist_origin.
---@field site string? The same for each use from one place in the program. A job of one rank has none.
---@field pass perigee.DistPass? Set while the record holds a name that the ranks have yet to compare.

--- A call site's current pass over a table. A name that comes again starts a new pass, as `pairs` gives no key twice.
---@class perigee.DistPass
---@field seen table<string, true>
---@field count integer How many names are in `seen`.
---@field sum any The sum of their hashes.
---@field latest string? The name that is being compared.
---@field mismatch string? The first name that differed among the ranks.

---@type table<string, { searches: integer, pass: perigee.DistPass? }>
local sites = {}

--- The user's line of the call that a graph is replaying, which the stack does not show.
---@type string?
local traced_site

---@param site string?
---@param fn function
---@param ... any
---@return any
function origin.on_behalf_of(site, fn, ...)
  traced_site = site
  return (errors.finally(function() traced_site = nil end, pcall(fn, ...)))
end

---@param where string
---@param size integer How many ranks there are.
---@param detail any
---@return perigee.DistCall
function origin.begin(where, size, detail)
  ---@type perigee.DistCall
  local call = { where = where, record = Origin() --[[@as any]] }
  if size == 1 then return call end
  local loops, site = callers.loops()
  for _, keys in ipairs(loops) do C.perix_dist_add_loop(call.record, keys, #keys) end
  call.site = ("%d %s %s"):format(site, detail, traced_site)
  sites[call.site] = sites[call.site] or { searches = 0 }
  return call
end

--- The name under which the program holds a value, if that is an array and there are ranks to compare it with.
---@param call perigee.DistCall
---@param value any
---@return string?
function origin.name_of(call, value)
  return call.site and handle.is(value) and names.find(value, sites[call.site]) or nil
end

--- Adds a name to the call site's pass, and has the next origin.run compare that pass among the ranks.
---@param call perigee.DistCall
---@param name string? From origin.name_of.
---@param in_place boolean?
function origin.track(call, name, in_place)
  if not call.site then return end
  local site = sites[call.site]
  local pass = site.pass
  if not pass or pass.seen[name] then pass = { seen = {}, count = 0, sum = 0 } end
  site.pass, call.pass, pass.latest = pass, pass, name
  local record = call.record.names
  if name then
    record.latest = C.perix_dist_hash(name, #name)
    pass.seen[name], pass.count, pass.sum = true, pass.count + 1, pass.sum + record.latest
  end
  -- Ranks that take turns, as in all_reduce(rank == turn and t.value or t.zero), permute two names on purpose.
  record.sum, record.enough, record.mismatched = pass.sum, pass.count >= (in_place and 2 or 3), pass.mismatch ~= nil
end

---@param call perigee.DistCall
---@param pass perigee.DistPass?
local function raise_order_error(call, pass)
  if pass then
    sites[call.site].pass = nil
    -- This comparison fails too, with a message that gives two ranks' names.
    C.perix_dist_check_call("passes " .. (pass.mismatch or pass.latest), nil, Origin())
  end
  errors.raise("%s: %s; pairs has another order in each process, so pass the whole table, as in dist.%s(params), "
    .. "which goes by sorted keys", call.where, ffi.string(C.peri_last_error()), call.where)
end

--- As status.call, for a function whose last parameter is the origin.
---@param call perigee.DistCall
---@param f function|ffi.cdata*
---@param ... any
function origin.run(call, f, ...)
  local record, pass, count, arguments = call.record, call.pass, select("#", ...) + 1, { ... }
  arguments[count] = record
  status.call(call.where, function()
    local code = f(unpack(arguments, 1, count))
    if code ~= 0 and record.disordered then raise_order_error(call) end
    if code ~= 0 and record.permuted then raise_order_error(call, pass) end
    return code
  end)
  if not pass then return end
  if record.names.mismatched then pass.mismatch = pass.mismatch or pass.latest end
  call.pass = nil
  ffi.fill(record.names, ffi.sizeof(record.names) --[[@as integer]])
end

--- Whether all ranks give the same description, and their names have agreed so far. It takes one round of comparison,
--- which fails as any does if a rank is doing something else.
---@param call perigee.DistCall
---@param doing string
---@param description string
---@return boolean
function origin.is_unanimous(call, doing, description)
  local pass, record = call.site and sites[call.site].pass, call.record.names
  -- Ranks whose names have differed each remember their own, so that this text differs too.
  local text = description .. (pass and pass.mismatch or "")
  -- It travels as a name, since the comparison reports a difference in those without failing.
  record.latest = C.perix_dist_hash(text, #text)
  origin.run(call, C.perix_dist_check_call, doing, nil)
  local is_same = not record.mismatched
  record.latest, record.mismatched = 0, false
  return is_same
end

return origin
