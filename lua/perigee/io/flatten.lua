-- Turns the table that gpu.save is given into named leaves, and an index from which the table can be rebuilt.

local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local is_utf8 = require("perigee.io.is_utf8")
local keys = require("perigee.io.keys")
local values = require("perigee.io.values")

--- Together these keep an archive's directory within what gpu.load reads.
local MAX_VALUES, MAX_NAME_BYTES = 250000, 50000000

---@param root table
---@return boolean
local function is_flat(root)
  for key, value in next, root do
    if type(key) ~= "string" or not is_utf8(key) or not handle.is(value) then return false end
  end
  return true
end

--- Sorted, so that equal tables give equal files.
---@param where string
---@param parent { name: string, table: table }
---@return string[] names
---@return table<string, any> by_name
local function children_of(where, parent)
  local names, by_name = {}, {}
  for key, value in next, parent.table do
    local part = keys.spell(key)
    if not part then
      local place = parent.name == "" and "" or (" '%s':"):format(parent.name)
      errors.raise("%s:%s a key must be a string or an integer, got %s", where, place, errors.describe(key))
    end
    names[#names + 1] = parent.name == "" and part or parent.name .. "/" .. part
    by_name[names[#names]] = value
  end
  table.sort(names)
  return names, by_name
end

--- A table that has only arrays under names needs no index. Any other is searched breadth first, so that a table that
--- is met twice is stored under its shortest name.
---@param where string
---@param root table
---@return table<string, perigee.Array|perigee.StoredValue> leaves
---@return string? index
return function(where, root)
  local noun = errors.NOUNS[debug.getmetatable(root)]
  if noun then errors.raise("%s: %s cannot be saved", where, noun) end
  if is_flat(root) then return root, nil end
  local leaves, lines = {}, { keys.INDEX_TITLE .. keys.INDEX_VERSION }
  local queue, seen = { { name = "", table = root, depth = 1 } }, { [root] = "" }
  local count, name_bytes = 0, 0

  ---@param name string
  ---@param value any
  ---@param depth integer
  local function add(name, value, depth)
    count, name_bytes = count + 1, name_bytes + #name
    if count > MAX_VALUES or name_bytes > MAX_NAME_BYTES then
      errors.raise("%s: a nested table holds at most %d values, with %d bytes of names; put the rest in arrays", where,
        MAX_VALUES, MAX_NAME_BYTES)
    elseif depth > keys.MAX_DEPTH then
      errors.raise("%s: '%s': tables nest at most %d deep", where, name, keys.MAX_DEPTH)
    elseif handle.is(value) then
      leaves[name] = value
      return
    elseif type(value) == "table" then
      if seen[value] then return table.insert(lines, ("same\t%s\t%s"):format(name, seen[value])) end
      seen[value] = name
    end
    local stored = values.pack(value)
    if stored and #stored.bytes > values.MAX_BYTES then
      errors.raise("%s: '%s': a Lua value in a file has at most %d bytes", where, name, values.MAX_BYTES)
    elseif stored then
      leaves[name], lines[#lines + 1] = stored, stored.kind .. "\t" .. name
    elseif type(value) ~= "table" or errors.NOUNS[debug.getmetatable(value)] then
      errors.raise("%s: '%s': expected an array, a table, a number, a string or a boolean, got %s%s", where, name,
        errors.describe(value), type(value) == "cdata" and "; gpu.array makes an array of an FFI value" or "")
    elseif type(next(value)) == "nil" then
      lines[#lines + 1] = "table\t" .. name
    else
      queue[#queue + 1] = { name = name, table = value, depth = depth + 1 }
    end
  end

  for _, parent in ipairs(queue) do
    local names, by_name = children_of(where, parent)
    for _, name in ipairs(names) do add(name, by_name[name], parent.depth) end
  end
  return leaves, table.concat(lines, "\n") .. "\n"
end
