-- Checks the options that gpu.load and gpu.save take for CSV and TSV, and keeps the order of a loaded table's columns.

local ffi = require("ffi")
local C = require("perigee.clib")
local errors = require("perigee.errors")

local csv_options = {}

--- The names of each table that was loaded, in the file's order, which saving it keeps.
---@type table<table, (string|integer)[]>
csv_options.orders = setmetatable({}, { __mode = "k" })

--- The delimiter and the decimal mark as bytes, or nil for those that are not given.
---@param where string
---@param chosen perigee.LoadOptions|perigee.SaveOptions
---@return integer? delimiter
---@return integer? decimal
function csv_options.marks(where, chosen)
  local delimiter, decimal = chosen.delimiter, chosen.decimal
  if delimiter and not delimiter:find("^[,;\t |:~^!&*/\\_\1-\8\14-\31]$") then
    errors.raise("%s: option 'delimiter' takes one character, such as \",\", \";\", \"\\t\", \"|\" or \" \", got %s",
      where, errors.describe(delimiter))
  end
  if decimal and decimal ~= "." and decimal ~= "," then
    errors.raise("%s: option 'decimal' takes \".\" or \",\", got %s", where, errors.describe(decimal))
  end
  return delimiter and delimiter:byte(), decimal and decimal:byte()
end

--- Raises unless a table is a list with no holes and no other keys.
---@param where string
---@param what string
---@param list table
---@return integer length
function csv_options.length(where, what, list)
  local length = 0
  for _ in pairs(list) do length = length + 1 end
  for i = 1, length do
    if type(list[i]) == "nil" then errors.raise("%s: %s must be a list, but has no item %d", where, what, i) end
  end
  return length
end

---@param where string
---@param value any
---@param least integer
---@return integer
local function line_count(where, value, least)
  if type(value) ~= "number" or value % 1 ~= 0 or value < least or value > 2 ^ 53 then
    errors.raise("%s: option 'skip' takes a number of lines, or a list of line numbers from 1, got %s", where,
      errors.describe(value))
  end
  return value
end

---@param where string
---@param skip table
---@return ffi.cdata*
local function skipped_lines(where, skip)
  local lines = {}
  for i = 1, csv_options.length(where, "option 'skip'", skip) do lines[i] = line_count(where, skip[i], 1) end
  table.sort(lines)
  local packed = ffi.new("int64_t[?]", #lines + 1)
  for i, line in ipairs(lines) do packed[i - 1] = line end
  return packed
end

--- A number is missing however it is spelled, so that "-999" also finds -999.0.
---@param where string
---@param missing table
---@return string words
---@return ffi.cdata* sentinels
local function read_missing(where, missing)
  local words, values = {}, {}
  for i = 1, csv_options.length(where, "option 'missing'", missing) do
    local word = missing[i]
    if type(word) ~= "number" and (type(word) ~= "string" or word:find("%z")) then
      errors.raise("%s: option 'missing' takes strings and numbers, as in { \"-\", -999 }, got %s", where,
        errors.describe(word))
    end
    if type(word) == "string" and word ~= "" then words[#words + 1] = word .. "\0" end
    local value = not tostring(word):find("[xXbB]") and tonumber(word)
    if value and value == value then values[#values + 1] = value end
  end
  values[#values + 1] = 0 / 0
  return table.concat(words), ffi.new("double[?]", #values, values)
end

--- The options for perix_file_open, and what has to stay alive as long as the file is open.
---@param where string
---@param chosen perigee.LoadOptions
---@param format string
---@return ffi.cdata* options
---@return table held
function csv_options.for_loading(where, chosen, format)
  local made = ffi.new("perix_csv_options") --[[@as any]]
  local delimiter, decimal = csv_options.marks(where, chosen)
  made.delimiter, made.decimal = delimiter or 0, decimal or 0
  made.usual_delimiter = (format == "tsv" and "\t" or ","):byte()
  made.plain_quotes, made.pad, made.keep_empty = chosen.quotes == false, chosen.pad == true, chosen.keep_empty == true
  if chosen.header ~= nil then made.header = chosen.header and C.PERIX_CSV_HEADER or C.PERIX_CSV_NO_HEADER end
  -- iconv takes an empty name for the locale's encoding, and a suffix after a slash for leave to drop characters.
  if chosen.encoding and not chosen.encoding:find("^[%w_.:-]+$") then
    errors.raise("%s: option 'encoding' takes a name such as \"windows-1252\", got %s", where,
      errors.describe(chosen.encoding))
  end
  if chosen.comment and not chosen.comment:find("^[%w%p]+$") then
    errors.raise("%s: option 'comment' takes the characters that start a comment, such as \"#\" or \"#@\", got %s",
      where, errors.describe(chosen.comment))
  end
  local held = { made, encoding = chosen.encoding, comments = chosen.comment }
  if chosen.missing then held.missing, held.sentinels = read_missing(where, chosen.missing) end
  local skip = chosen.skip
  if type(skip) == "table" then
    held.lines = skipped_lines(where, skip)
  elseif type(skip) ~= "nil" then
    made.first_line = line_count(where, skip, 0) + 1
  end
  made.encoding, made.missing, made.skipped_lines = held.encoding, held.missing, held.lines
  made.sentinels, made.comments = held.sentinels, held.comments
  return made, held
end

return csv_options
