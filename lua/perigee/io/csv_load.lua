-- Makes the result of gpu.load from an open CSV file: a table of columns, or a matrix.

local ffi = require("ffi")
local C = require("perigee.clib")
local csv_options = require("perigee.io.csv_options")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local status = require("perigee.status")

--- The key of each column is its name, or its position if it has none.
---@param file ffi.cdata*
---@return (string|integer)[] keys
---@return boolean has_header
local function keys_of(file)
  local width, keys = ffi.new("int32_t[1]"), {}
  local at = C.perix_csv_names(file, width)
  local has_header = at ~= nil
  for i = 1, width[0] do
    local name = has_header and ffi.string(at) or ""
    keys[i] = name == "" and i or name
    if has_header then at = at + #name + 1 end
  end
  return keys, has_header
end

--- For each key, whether its column is to be loaded.
---@param where string
---@param keys (string|integer)[]
---@param names table?
---@return table<string|integer, boolean>
local function select_columns(where, keys, names)
  local selected, first = {}, {}
  for _, key in ipairs(keys) do selected[key] = not names end
  for i = 1, names and csv_options.length(where, "option 'names'", names) or 0 do
    local name = assert(names)[i]
    if selected[name] == nil then
      errors.raise("%s: it has no column '%s'%s", where, tostring(name), errors.suggest(name, selected))
    end
    selected[name] = true
  end
  for i, key in ipairs(keys) do
    if first[key] and selected[key] then
      errors.raise("%s: columns %d and %d of the header are both named '%s'; leave them out with the option 'names', "
        .. "or give header = false and skip the header's line", where, first[key], i, key)
    end
    first[key] = i
  end
  return selected
end

--- What to ask of the parser for a dtype, and what to convert its answer to.
---@param where string
---@param given any
---@return integer type
---@return perigee.DType?
local function wanted_type(where, given)
  if type(given) == "nil" then return C.PERIX_CSV_ANY end
  if type(given) == "string" and given == "string" then return C.PERIX_CSV_TEXT end
  local kind = dtype.resolve(where, given)
  if kind.kind == "struct" then errors.raise("%s: its cells cannot be loaded as %s", where, kind.name) end
  if kind.kind == "float" or kind.kind == "complex" then return C.PERIX_CSV_FLOAT, kind end
  return kind.name == "uint64" and C.PERIX_CSV_UNSIGNED or C.PERIX_CSV_INTEGER, kind
end

---@param where string
---@param file ffi.cdata*
---@param index integer
---@return string[]
local function read_texts(where, file, index)
  local bytes = tonumber(C.perix_file_storage_of(file, index).bytes)
  local buffer, texts, count, at = ffi.new("char[?]", bytes + 1), {}, 0, 0
  status.call(where, C.perix_file_read_bytes, file, index, buffer)
  while at < bytes do
    local text = ffi.string(buffer + at)
    count, at = count + 1, at + #text + 1
    texts[count] = text
  end
  gc.keep_alive(buffer)
  return texts
end

---@param where string
---@param file ffi.cdata*
---@param chosen perigee.LoadOptions
---@param read_array fun(index: integer, kind: perigee.DType?): perigee.Array
---@return perigee.Array|table value
---@return (string|integer)[]? names
return function(where, file, chosen, read_array)
  local keys, has_header = keys_of(file)
  local selected = select_columns(where, keys, chosen.names)
  local each = type(chosen.dtype) == "table" and chosen.dtype --[[@as table]] or nil
  for key in pairs(each or {}) do
    if selected[key] == nil then
      errors.raise("%s: option 'dtype' has the key '%s', which the file lacks%s", where, tostring(key),
        errors.suggest(key, selected))
    end
  end
  local types, kinds = ffi.new("uint8_t[?]", #keys), {}
  for i, key in ipairs(keys) do
    local given = chosen.dtype
    if each then given = each[key] end
    local wanted, kind = wanted_type(where, given)
    -- One dtype for all leaves the columns of text alone.
    if kind and not each then wanted = wanted + C.PERIX_CSV_UNLESS_TEXT end
    types[i - 1], kinds[i] = selected[key] and wanted or C.PERIX_CSV_OMITTED, kind
  end
  status.call(where, C.perix_csv_parse, file, types, not each and not chosen.names)
  if not has_header and C.perix_file_item_at(file, 0) ~= nil and C.perix_file_storage_of(file, 0).rank == 2 then
    return (read_array(0, kinds[1]))
  end
  local columns, names = {}, {}
  for i, key in ipairs(keys) do
    if types[i - 1] ~= C.PERIX_CSV_OMITTED then
      local is_text = types[i - 1] == C.PERIX_CSV_TEXT
      columns[key] = is_text and read_texts(where, file, #names) or read_array(#names, kinds[i])
      names[#names + 1] = key
    end
  end
  local order = {}
  for i, key in ipairs(names) do order[i] = key end
  csv_options.orders[columns] = order
  return columns, names
end
