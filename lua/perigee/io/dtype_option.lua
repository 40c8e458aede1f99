-- Decides which arrays of a file the option `dtype` of gpu.load applies to.

local C = require("perigee.clib")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local keys = require("perigee.io.keys")
local outline = require("perigee.io.outline")

---@param where string
---@param leaf perigee.FileLeaf
---@param kind perigee.DType
local function assign(where, leaf, kind)
  if leaf.dtype and leaf.dtype ~= kind then
    errors.raise("%s: option 'dtype' gives two dtypes for '%s', whose table has two names", where, leaf.name)
  end
  leaf.dtype = kind
end

--- One dtype for a table applies to the arrays in it that are of its sort: structs, or numbers.
---@param where string
---@param file ffi.cdata*
---@param node table
---@param kind perigee.DType
local function spread(where, file, node, kind)
  local is_struct, found = kind.kind == "struct", false
  for leaf in pairs((select(2, outline.reach(node)))) do
    if not leaf.kind and (C.perix_file_item_at(file, leaf.index).member_count > 0) == is_struct then
      assign(where, leaf, kind)
      found = true
    end
  end
  if is_struct and not found then
    errors.raise("%s: option 'dtype' gives %s, but there is no array of structs to load as that", where, kind.name)
  end
end

--- Sets the `dtype` of leaves, from one dtype or from a table of them that has the keys of the saved one.
---@param where string
---@param file ffi.cdata*
---@param root table
---@param option any
return function(where, file, root, option)
  ---@param node any
  ---@param given any
  ---@param name string
  ---@param depth integer
  local function apply(node, given, name, depth)
    local label, prefix = name == "" and where or ("%s: '%s'"):format(where, name), name == "" and "" or name .. "/"
    if outline.is_leaf(node) then
      if node.kind then errors.raise("%s: it is not an array, so option 'dtype' does not apply", label) end
      assign(where, node, dtype.resolve(label, given))
    elseif type(given) ~= "table" then
      spread(label, file, node, dtype.resolve(label, given))
    elseif depth > keys.MAX_DEPTH then
      errors.raise("%s: option 'dtype' nests more than %d deep", where, keys.MAX_DEPTH)
    else
      for key, inner in pairs(given) do
        if not node[key] then
          errors.raise("%s: option 'dtype' has the key '%s', which the file lacks%s", label, tostring(key),
            errors.suggest(key, node))
        end
        apply(node[key], inner, prefix .. key, depth + 1)
      end
    end
  end
  apply(root, option, "", 1)
end
