-- Goes through nested tables of arrays, such as a network's weights, in an order that is the same in every process.

local C = require("perigee.clib")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")

-- Old LuaJITs miscompile `next`.
jit.off(true, true)

local tree = {}

local MAX_DEPTH = 100

--- How the tables of a value are nested. A leaf's is its place in the list of leaves.
---@alias perigee.Outline integer|{ keys: any[], parts: perigee.Outline[], metatable: table? }

--- Numbers come before strings.
---@param a string|number
---@param b string|number
---@return boolean
local function precedes(a, b)
  if type(a) == type(b) then return a < b end
  return type(a) == "number"
end

---@param where string
---@param branch table
---@return (string|number)[]
function tree.sorted_keys(where, branch)
  local keys = {}
  for key in next, branch do
    if type(key) ~= "string" and type(key) ~= "number" then
      errors.raise("%s: a key must be a string or a number, got %s", where, errors.describe(key))
    end
    keys[#keys + 1] = key
  end
  table.sort(keys, precedes)
  return keys
end

---@param where string
---@param value any
---@param depth integer
---@param leaves any[]
---@return perigee.Outline
local function visit(where, value, depth, leaves)
  if type(value) ~= "table" or errors.is_object(value) then
    leaves[#leaves + 1] = value
    return #leaves
  end
  if depth > MAX_DEPTH then errors.raise("%s: the table holds itself, or is over %d deep", where, MAX_DEPTH) end
  local keys, parts = tree.sorted_keys(where, value), {}
  for i, key in ipairs(keys) do parts[i] = visit(where, rawget(value, key), depth + 1, leaves) end
  local metatable = getmetatable(value)
  return { keys = keys, parts = parts, metatable = type(metatable) == "table" and metatable or nil }
end

--- The values in nested tables, in the order of their sorted keys. Anything but a table is its own only leaf.
---@param where string
---@param value any Not nil.
---@return any[] leaves
---@return perigee.Outline
function tree.flatten(where, value)
  local leaves = {}
  return leaves, visit(where, value, 1, leaves)
end

--- The place at which each array first comes among the leaves.
---@param leaves any[]
---@return integer[]
function tree.distinct_arrays(leaves)
  local places, seen = {}, {}
  for place, leaf in ipairs(leaves) do
    if handle.is(leaf) and not seen[leaf] then places[#places + 1], seen[leaf] = place, true end
  end
  return places
end

--- Two of these places whose arrays may share elements, if there are any.
---@param leaves any[]
---@param places integer[]
---@return integer? first
---@return integer? second
function tree.find_overlap(leaves, places)
  local by_storage = {}
  for _, place in ipairs(places) do
    local leaf = leaves[place]
    local storage = C.perix_array_is_wrap(leaf) and "wrapped" or tostring(leaf._storage)
    by_storage[storage] = by_storage[storage] or {}
    for _, other in ipairs(by_storage[storage]) do
      if C.perix_array_may_overlap(leaves[other], leaf) then return other, place end
    end
    table.insert(by_storage[storage], place)
  end
end

--- New tables that are nested as the outline says, with these leaves.
---@param outline perigee.Outline
---@param leaves table<integer, any>
---@param with_metatables boolean?
---@return any
function tree.build(outline, leaves, with_metatables)
  if type(outline) == "number" then return leaves[outline] end
  local made = {}
  for i, key in ipairs(outline.keys) do made[key] = tree.build(outline.parts[i], leaves, with_metatables) end
  return with_metatables and setmetatable(made, outline.metatable) or made
end

---@param path string
---@param key string|number
---@return string
local function extend(path, key)
  if type(key) == "number" then return ("%s[%.17g]"):format(path, key) end
  if not key:find("^[%a_][%w_]*$") then return ("%s[%q]"):format(path, key) end
  return path == "" and key or path .. "." .. key
end

--- The path to each leaf, such as `layers[2].bias`.
---@param outline perigee.Outline
---@param path string? That of the whole.
---@param paths string[]? To add them to.
---@return string[]
function tree.paths(outline, path, paths)
  paths = paths or {}
  if type(outline) == "number" then
    paths[outline] = path or ""
    return paths
  end
  for i, key in ipairs(outline.keys) do tree.paths(outline.parts[i], extend(path or "", key), paths) end
  return paths
end

--- What another value has in the places of the leaves. It may lack some, but may have nothing more.
---@param where string
---@param outline perigee.Outline
---@param value any
---@param path string What messages call the value.
---@param found table<integer, any>? To add them to.
---@return table<integer, any>
function tree.match(where, outline, value, path, found)
  found = found or {}
  if type(outline) == "number" then
    found[outline] = value
  elseif type(value) == "table" then
    local known = {}
    for i, key in ipairs(outline.keys) do
      known[key] = true
      tree.match(where, outline.parts[i], rawget(value, key), extend(path, key), found)
    end
    for _, key in ipairs(tree.sorted_keys(where, value)) do
      if not known[key] then errors.raise("%s: %s has an entry too many, '%s'", where, path, tostring(key)) end
    end
  elseif type(value) ~= "nil" then
    errors.raise("%s: %s must be a table, got %s", where, path, errors.describe(value))
  end
  return found
end

return tree
