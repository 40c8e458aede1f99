-- The outline of a file: the tables that it will load as, with a leaf in place of each value that has yet to be read.

local ffi = require("ffi")
local C = require("perigee.clib")
local errors = require("perigee.errors")
local keys = require("perigee.io.keys")
local values = require("perigee.io.values")

local outline = {}

---@class perigee.FileLeaf
---@field name string
---@field index integer Of the file's item.
---@field kind string? One of values.KINDS, unless it is an array.
---@field dtype perigee.DType? What an array is to be loaded as.
---@field value any Once it has been read.

---@class perigee.FileOutline
---@field root table
---@field is_nested boolean
---@field leaves perigee.FileLeaf[] In the file's order.

local Leaf = {}

---@param node any
---@return boolean
function outline.is_leaf(node) return getmetatable(node) == Leaf end

--- Takes the index out of the metadata or the leaves. No earlier release could write or load a string in an .npz, so
--- none of their arrays passes for one.
---@param where string
---@param file ffi.cdata*
---@param by_name table<string, perigee.FileLeaf>
---@param metadata table<string, string>
---@return string?
local function take_index(where, file, by_name, metadata)
  local leaf, text = by_name[keys.INDEX], metadata[keys.INDEX]
  local is_member = leaf and ffi.string(C.perix_file_storage_of(file, leaf.index).dtype) == "string"
  if is_member then text = values.read(("%s: '%s'"):format(where, keys.INDEX), file, leaf.index, "string") end
  local version, lines = (text or ""):match("^" .. keys.INDEX_TITLE .. "(%d+)\n(.*)")
  if not version then return nil end
  if version ~= keys.INDEX_VERSION then
    errors.raise("%s: its tables are in version %s of the format, which needs a later Perigee", where, version)
  end
  if is_member then by_name[keys.INDEX] = nil else metadata[keys.INDEX] = nil end
  return lines
end

--- The node under a name, if there is one.
---@param root table
---@param name string
---@return any
local function find(root, name)
  if name == "" then return root end
  local path = keys.split(name)
  local node = path and root
  for _, key in ipairs(path or {}) do node = node and not outline.is_leaf(node) and node[key] or nil end
  return node
end

---@param where string
---@param leaves perigee.FileLeaf[]
---@param by_name table<string, perigee.FileLeaf>
---@param lines string
---@return table
local function nest(where, leaves, by_name, lines)
  local root, links, LINK = {}, {}, setmetatable({}, Leaf)

  ---@param name string
  ---@param node table
  ---@return table parent
  ---@return string|integer key
  local function place(name, node)
    local parent = root
    local path = keys.split(name) or errors.raise("%s: '%s' is not the name of a place in a table", where, name)
    ---@cast path table
    for depth, key in ipairs(path) do
      if parent[key] and (depth == #path or outline.is_leaf(parent[key])) then
        errors.raise("%s: '%s' takes the place of another value", where, name)
      elseif depth == #path then
        parent[key] = node
      else
        parent[key] = parent[key] or {}
        parent = parent[key]
      end
    end
    return parent, path[#path]
  end

  if not lines:find("\n$") and lines ~= "" then errors.raise("%s: its index is cut short", where) end
  for line in lines:gmatch("([^\n]*)\n") do
    local kind, name, rest = line:match("^(%w+)\t([^\t]+)(.*)")
    if kind == "same" and rest ~= "" then
      links[#links + 1] = { name = name, target = rest:sub(2), place(name, LINK) }
    elseif kind == "table" and rest == "" then
      place(name, {})
    elseif not values.KINDS[kind] or rest ~= "" then
      errors.raise("%s: its index is damaged at %s", where, errors.describe(line))
    else
      local leaf = by_name[name] or errors.raise("%s: its index lists '%s', which it does not have", where, name)
      leaf.kind = kind
    end
  end
  for _, leaf in ipairs(leaves) do place(leaf.name, leaf) end
  for _, link in ipairs(links) do
    local target = find(root, link.target)
    if not target or target == LINK then
      errors.raise("%s: its index gives '%s' as '%s', which it does not have", where, link.name, link.target)
    end
    link[1][link[2]] = target
  end
  return root
end

--- A file with no index is flat, whatever its names. The index is removed from `metadata`.
---@param where string
---@param file ffi.cdata*
---@param metadata table<string, string>
---@return perigee.FileOutline
function outline.read(where, file, metadata)
  local all, by_name, leaves = {}, {}, {}
  for index = 0, math.huge do
    local item = C.perix_file_item_at(file, index)
    if item == nil then break end
    local leaf = setmetatable({ name = ffi.string(item.name, item.name_bytes), index = index }, Leaf)
    all[index + 1], by_name[leaf.name] = leaf, leaf
  end
  local lines = take_index(where, file, by_name, metadata)
  for _, leaf in ipairs(all) do leaves[#leaves + 1] = by_name[leaf.name] end
  return { root = lines and nest(where, leaves, by_name, lines) or by_name, is_nested = lines ~= nil, leaves = leaves }
end

--- The part of the outline that the option `names` asks for.
---@param where string
---@param self perigee.FileOutline
---@param names table
---@return table
function outline.select(where, self, names)
  local chosen = {}
  for position, name in pairs(names) do
    if type(position) ~= "number" or type(name) ~= "string" then
      errors.raise("%s: option 'names' takes a list of strings", where)
    end
    local path = self.root[name] and { name } or self.is_nested and find(self.root, name) and keys.split(name)
    if not path then
      local known = {}
      for key in pairs(self.root) do known[key] = true end
      for _, leaf in ipairs(self.leaves) do known[leaf.name] = true end
      errors.raise("%s: it has no array '%s'%s", where, name, errors.suggest(name, known))
    end
    local from, to = self.root, chosen
    for depth, key in ipairs(path --[[@as table]]) do
      to[key] = depth == #path and from[key] or to[key] or {}
      from, to = from[key], to[key]
    end
  end
  return chosen
end

--- Each table that can be reached from `root`, and the set of the leaves in them.
---@param root table
---@return table[] tables
---@return table<perigee.FileLeaf, true> leaves
function outline.reach(root)
  local tables, seen, leaves = { root }, { [root] = true }, {}
  for _, parent in ipairs(tables) do
    for _, node in pairs(parent) do
      if outline.is_leaf(node) then
        leaves[node] = true
      elseif not seen[node] then
        tables[#tables + 1], seen[node] = node, true
      end
    end
  end
  return tables, leaves
end

return outline
