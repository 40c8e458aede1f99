-- Spells the keys of nested tables as the names in a file, such as layers/2/weight, and reads them back.

local is_utf8 = require("perigee.io.is_utf8")

local keys = {}

--- Where a file keeps its index: the name of a member of an .npz, and a key of the metadata of a .safetensors.
keys.INDEX = "__perigee__"
--- An index is this line, and then one for each value that is not an array or a table with keys: its kind, a tab, and
--- its name. A table that was met before has the kind `same`, and after another tab the name under which it was.
keys.INDEX_TITLE, keys.INDEX_VERSION = "perigee tables ", "1"
keys.MAX_DEPTH = 64

--- These mean something to a format, or to a program that unpacks an archive.
local RESERVED = { [keys.INDEX] = true, __metadata__ = true, __MACOSX = true, ["."] = true, [".."] = true }

---@param byte string
---@return string
local function escape(byte) return ("%%%02X"):format(byte:byte()) end

--- An integer is its digits. A string is percent-encoded where it could be taken for anything else. Others give nil.
---@param key any
---@return string?
function keys.spell(key)
  if type(key) == "number" then
    return key % 1 == 0 and math.abs(key) <= 2 ^ 53 and ("%.0f"):format(key == 0 and 0 or key) or nil
  end
  if type(key) ~= "string" then return nil end
  if key == "" then return "%" end
  if RESERVED[key] or key:find("^%-?%d+$") then return escape(key) .. key:sub(2) end
  return (key:gsub(is_utf8(key) and "[\1-\31\127%%/\\]" or "[%z\1-\31\127-\255%%/\\]", escape))
end

--- The keys that a name stands for, or nil if `spell` would not have written it.
---@param name string
---@return (string|integer)[]?
function keys.split(name)
  local path = {}
  for part in (name .. "/"):gmatch("([^/]*)/") do
    local key = part == "%" and "" or part:find("^%-?%d+$") and tonumber(part)
      or part:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end)
    if keys.spell(key) ~= part or #path == keys.MAX_DEPTH then return nil end
    path[#path + 1] = key
  end
  return path
end

return keys
