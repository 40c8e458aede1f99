-- Applies a collective to an array, or to all those in a nested table, in the order of the sorted keys.

local C = require("perigee.clib")
local buckets = require("perigee.dist.buckets")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local origin = require("perigee.dist.origin")
local scope = require("perigee.scope")
local status = require("perigee.status")
local tree = require("perigee.tree")

local tables = {}

---@class perigee.Collective
---@field in_place boolean?
---@field is_elementwise boolean? Arrays may be joined end to end, and go through it as one.
---@field check fun(where: string, value: any, detail: any) Raises for all that one rank can see is wrong.
---@field run fun(call: perigee.DistCall, value: any, detail: any, in_place: boolean?): any

---@param call perigee.DistCall
---@param path string
local function set_key(call, path) C.perix_dist_set_key(call.record, path, #path) end

--- For each array that has come before among the leaves, the place where it first did.
---@param leaves any[]
---@return table<integer, integer>
local function find_repeats(leaves)
  local repeats, firsts = {}, {}
  for place, leaf in ipairs(leaves) do
    if handle.is(leaf) then repeats[place], firsts[leaf] = firsts[leaf], firsts[leaf] or place end
  end
  return repeats
end

--- All that the ranks compare of a leaf's value.
---@param leaf perigee.Array|number
---@return string
local function describe(leaf)
  if type(leaf) == "number" then return "number" end
  return ("%s %s %s"):format(handle.dtype(leaf).name, handle.show_shape(leaf), leaf.device:match("%a+"))
end

--- Has the ranks compare every key, shape and dtype, before any array changes. One round does if all is the same.
--- Otherwise a round for each leaf finds the difference, and whether it is an error.
---@param call perigee.DistCall
---@param leaves any[]
---@param paths string[]
---@param repeats table<integer, integer>
---@param in_place boolean?
---@return boolean is_same The ranks have the same repeats too.
local function compare(call, leaves, paths, repeats, in_place)
  local is_listed, names, lines = {}, {}, {}
  for place, leaf in ipairs(leaves) do
    -- A list may have been filled in the order of `pairs`. String keys say by themselves which array is meant.
    is_listed[place] = paths[place]:find("%[%d") ~= nil
    names[place] = is_listed[place] and origin.name_of(call, leaf) or nil
    lines[place] = ("%s %s %s %s\n"):format(paths[place], describe(leaf), names[place], repeats[place])
  end
  local doing = "is in " .. call.where
  local is_same = origin.is_unanimous(call, doing .. " of a table", table.concat(lines))
  for place, leaf in ipairs(leaves) do
    if is_listed[place] then origin.track(call, names[place], in_place) end
    if not is_same then
      set_key(call, paths[place])
      origin.run(call, C.perix_dist_check_call, doing, handle.is(leaf) and leaf or nil)
    end
  end
  if not is_same then
    set_key(call, "")
    origin.run(call, C.perix_dist_check_call, doing .. ", at the end of its table", nil)
  end
  return is_same
end

--- The places of the leaves that may share elements with another. In place, those would be summed twice.
---@param leaves perigee.Array[]
---@param repeats table<integer, integer> These are not sent.
---@return table<integer, true>
local function find_shared(leaves, repeats)
  local shared, holders = {}, {}
  for place, leaf in ipairs(leaves) do
    if not repeats[place] then
      local storage = C.perix_array_is_wrap(leaf) and "wrapped" or tostring(leaf._storage)
      if holders[storage] then shared[place], shared[holders[storage]] = true, true end
      holders[storage] = place
    end
  end
  return shared
end

--- Runs an element-wise collective once for each bucket, and gives each leaf's result.
---@param call perigee.DistCall
---@param collective perigee.Collective
---@param leaves any[]
---@param paths string[]
---@param repeats table<integer, integer>
---@param detail any
---@return any[]
local function run_in_buckets(call, collective, leaves, paths, repeats, detail)
  local where, in_place, results = call.where, collective.in_place, {}
  local arrays, shared = buckets.as_arrays(leaves), in_place and find_shared(leaves, repeats) or {}
  local function is_written(place) return in_place and not shared[place] end
  ---@param places integer[]
  local function send(places)
    local first = places[1]
    set_key(call, paths[first])
    if #places == 1 then
      results[first] = collective.run(call, arrays[first], detail, is_written(first))
      return results[first]
    end
    local joined, parts = buckets.join(where, arrays, places)
    collective.run(call, joined, detail, true)
    local made = {}
    for i, place in ipairs(places) do
      if is_written(place) then
        status.call(where, C.peri_array_copy, arrays[place], parts[i])
      else
        results[place] = parts[i]:clone()
        made[#made + 1] = results[place]
      end
    end
    return made
  end
  for _, places in ipairs(buckets.plan(arrays, repeats)) do scope.run(send, places) end
  for place, leaf in ipairs(leaves) do
    if shared[place] then status.call(where, C.peri_array_copy, leaf, results[place]) end
    if repeats[place] and not in_place then results[place] = results[repeats[place]]:clone() end
    if type(leaf) == "number" then results[place] = results[place]:item() end
  end
  return results
end

---@param call perigee.DistCall
---@param collective perigee.Collective
---@param value table
---@param detail any
---@return table
local function apply_to_table(call, collective, value, detail)
  local leaves, outline = tree.flatten(call.where, value)
  local paths, repeats, results = tree.paths(outline), find_repeats(leaves), {}
  for place, leaf in ipairs(leaves) do collective.check(call.where .. ": at " .. paths[place], leaf, detail) end
  local is_same = compare(call, leaves, paths, repeats, collective.in_place)
  if collective.is_elementwise then
    results = run_in_buckets(call, collective, leaves, paths, is_same and repeats or {}, detail)
  else
    for place, leaf in ipairs(leaves) do
      set_key(call, paths[place])
      results[place] = scope.run(collective.run, call, leaf, detail, collective.in_place)
    end
  end
  return collective.in_place and value or tree.build(outline, results)
end

---@param call perigee.DistCall
---@param collective perigee.Collective
---@param value any
---@param detail any The operation or the root.
---@return any
function tables.apply(call, collective, value, detail)
  if type(value) == "table" and not errors.is_object(value) then
    return (scope.run(apply_to_table, call, collective, value, detail))
  end
  collective.check(call.where, value, detail)
  origin.track(call, origin.name_of(call, value), collective.in_place)
  return (scope.run(collective.run, call, value, detail, collective.in_place))
end

return tables
