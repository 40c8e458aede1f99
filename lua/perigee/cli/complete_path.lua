-- Finds the file names that could finish a quoted string.

local ffi = require("ffi")
local C = require("perigee.clib")
local is_utf8 = require("perigee.io.is_utf8")

--- A name as it is written between these quotes. It has no control character, which a terminal would act on.
---@param name string
---@param quote string
---@return string
local function escape(name, quote)
  local unprintable = is_utf8(name) and "%c" or "[%c\128-\255]"
  name = name:gsub("[\\" .. quote .. "]", "\\%0")
  return (name:gsub(unprintable, function(byte) return ("\\%03d"):format(byte:byte()) end))
end

---@param opened string An unfinished string, from its opening quote on.
---@return string[] names Sorted. A folder's ends in a slash.
---@return string typed The start that they share with the string's end.
return function(opened)
  local quote, written, typed = opened:match("^(.)(.-)([^/]*)$")
  local literal = load("return " .. quote .. written .. quote) -- It is one string, so it runs none of the user's code.
  local path = literal and literal()
  local folder = path and not path:find("%z") and C.perix_folder_open(path == "" and "." or path) or nil
  if folder == nil then return {}, "" end
  local names, is_folder = {}, ffi.new("bool[1]")
  local entry = C.perix_folder_next(folder, is_folder)
  while entry ~= nil do
    local name = escape(ffi.string(entry), quote)
    local is_hidden = name == "." or name == ".." and typed ~= ".." or typed == "" and name:find("^%.")
    if name:sub(1, #typed) == typed and not is_hidden then names[#names + 1] = name .. (is_folder[0] and "/" or "") end
    entry = C.perix_folder_next(folder, is_folder)
  end
  C.perix_folder_close(folder)
  table.sort(names)
  return names, typed
end
