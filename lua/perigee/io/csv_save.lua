-- Saves a matrix, or a table of columns, as CSV or TSV.

local ffi = require("ffi")
local C = require("perigee.clib")
local csv_options = require("perigee.io.csv_options")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local handle = require("perigee.array.handle")
local is_utf8 = require("perigee.io.is_utf8")
local status = require("perigee.status")

--- The keys of the columns to save, in order: as given, or as they were loaded and then the others, sorted.
---@param where string
---@param columns table
---@param names table?
---@return (string|integer)[]
local function order_of(where, columns, names)
  local order, listed, others = {}, {}, {}
  if names then csv_options.length(where, "option 'names'", names) end
  for _, key in ipairs(names or csv_options.orders[columns] or {}) do
    if listed[key] then errors.raise("%s: option 'names' has '%s' twice", where, tostring(key)) end
    if type(columns[key]) ~= "nil" then
      order[#order + 1], listed[key] = key, true
    elseif names then
      errors.raise("%s: the table has no column '%s'%s", where, tostring(key), errors.suggest(key, columns))
    end
  end
  for key in pairs(columns) do
    local is_position = type(key) == "number" and key >= 1 and key % 1 == 0
    if not is_position and (type(key) ~= "string" or key == "" or not is_utf8(key)) then
      errors.raise("%s: a column's key must be a name in UTF-8 or a position, got %s", where, errors.describe(key))
    end
    if not names and not listed[key] then others[#others + 1] = key end
  end
  table.sort(others, function(a, b)
    if type(a) == type(b) then return a < b end
    return type(a) == "number"
  end)
  for _, key in ipairs(others) do order[#order + 1] = key end
  return order
end

--- Each of these fills in an item, and gives what that points to.
---@param where string
---@param item any
---@param array perigee.Array
---@param max_rank integer
---@return perigee.Array
local function set_array(where, item, array, max_rank)
  handle.check(where, array)
  local kind, shape = handle.dtype(array), handle.shape(array)
  if kind.kind == "complex" or kind.kind == "struct" then
    errors.raise("%s: a cell cannot hold %s; save its parts as columns", where, kind.name)
  end
  if #shape < 1 or #shape > max_rank then
    errors.raise("%s: expected %s, got the shape %s", where, max_rank == 1 and "1 dimension" or "1 or 2 dimensions",
      handle.show_shape(array))
  end
  if kind.half then array = array:astype("float32") end
  item.array, item.dtype, item.rank, item.shape[0], item.shape[1] = array, array._dtype, #shape, shape[1], shape[2] or 1
  return array
end

---@param where string
---@param item any
---@param list table
---@return string|ffi.cdata*
local function set_list(where, item, list)
  local length = csv_options.length(where, "a column", list)
  local sort, all_whole = type(list[1]) == "number" and "number" or "string", true
  for i, value in ipairs(list) do
    if type(value) ~= sort then
      errors.raise("%s: expected all strings or all numbers, got %s at %d", where, errors.describe(value), i)
    elseif sort == "number" then
      all_whole = all_whole and value % 1 == 0 and math.abs(value) <= 2 ^ 53
    elseif not is_utf8(value) then
      errors.raise("%s: item %d must be UTF-8 with no zero byte, got %s", where, i, errors.describe(value))
    end
  end
  item.rank, item.shape[0], item.shape[1] = 1, length, 1
  if sort == "string" then
    local cells = table.concat(list, "\0")
    item.data, item.bytes, item.is_text = cells, #cells + 1, true
    return cells
  end
  local numbers = ffi.new(all_whole and "int64_t[?]" or "double[?]", length)
  for i, value in ipairs(list) do numbers[i - 1] = value end
  item.data, item.dtype = numbers, dtype.by_name[all_whole and "int64" or "float64"].id
  return numbers
end

---@param where string
---@param held table
---@param columns table
---@param chosen perigee.SaveOptions
---@return any items
---@return integer count
local function column_items(where, held, columns, chosen)
  local order, has_names = order_of(where, columns, chosen.names), false
  for _, key in ipairs(order) do has_names = has_names or type(key) == "string" end
  if not has_names and type(columns[1]) == "table" and not csv_options.orders[columns] and not chosen.names then
    errors.raise("%s: a list of lists may hold rows or columns; give a matrix, or name the columns", where)
  end
  local items = ffi.new("perix_save_item[?]", #order + 1) --[[@as any]]
  for i, key in ipairs(order) do
    local label, item, column, name = ("%s: '%s'"):format(where, key), items[i - 1], columns[key], tostring(key)
    if type(key) == "number" and type(columns[name]) ~= "nil" then
      errors.raise("%s: two columns have that name", label)
    end
    if type(column) ~= "table" and not handle.is(column) then
      errors.raise("%s: expected an array or a list, got %s", label, errors.describe(column))
    end
    held[i] = { name, type(column) == "table" and set_list(label, item, column) or set_array(label, item, column, 1) }
    if has_names and chosen.header ~= false then item.name = name end
    if item.shape[0] ~= items[0].shape[0] then
      errors.raise("%s: it has %d rows, and '%s' has %d", label, tonumber(item.shape[0]), order[1],
        tonumber(items[0].shape[0]))
    end
  end
  return items, #order
end

--- It runs in a scope, which frees the arrays that it converts.
---@param where string
---@param path string
---@param value any
---@param chosen perigee.SaveOptions
---@param format string
return function(where, path, value, chosen, format)
  local request, held = ffi.new("perix_save_request") --[[@as any]], {}
  local delimiter, decimal = csv_options.marks(where, chosen)
  request.delimiter = delimiter or (format == "tsv" and "\t" or chosen.decimal == "," and ";" or ","):byte()
  request.decimal = decimal or ("."):byte()
  local items, count
  if type(value) == "table" then
    items, count = column_items(where, held, value, chosen)
  elseif chosen.names then
    errors.raise("%s: option 'names' is for a table of columns, as in { x = a:select(2, 1) }", where)
  else
    items, count = ffi.new("perix_save_item[1]") --[[@as any]], 1
    held[1] = set_array(where, items[0], value, 2)
  end
  local width, has_header = count * tonumber(items[0].shape[1]), items[0].name ~= nil
  if chosen.header and not has_header then errors.raise("%s: a header needs a table of named columns", where) end
  if width == 0 or items[0].shape[0] == 0 and not has_header then
    errors.raise("%s: there are no cells to save", where)
  end
  if width > C.PERIX_CSV_MAX_COLUMNS then
    errors.raise("%s: expected at most %d columns, got %d", where, C.PERIX_CSV_MAX_COLUMNS, width)
  end
  request.items, request.count, held.items = items, count, items
  status.call(where, C.perix_file_save, path, "csv", request)
  gc.keep_alive(held)
end
