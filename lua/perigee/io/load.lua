-- gpu.load: an array, or a table of arrays and other values, from a file.

local ffi = require("ffi")
local C = require("perigee.clib")
local alloc = require("perigee.array.alloc")
local apply_dtype = require("perigee.io.dtype_option")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local outline = require("perigee.io.outline")
local path_of = require("perigee.io.path")
local record = require("perigee.io.record")
local record_type = require("perigee.io.record_type")
local status = require("perigee.status")
local struct_map = require("perigee.io.struct_map")
local values = require("perigee.io.values")

local loading = {}

---@class perigee.LoadOptions
---@field dtype (string|ffi.ctype*|table)? For a saved table, it may be a table of dtypes with the same keys.
---@field float string? The dtype for arrays of real floats. Those that `dtype` applies to are left to it.
---@field memory ("device"|"host"|"unified")?
---@field device string?
---@field names (string|integer)[]? The values of an .npz or .safetensors file, or the columns of a CSV, if not all.
---@field upright boolean? False leaves a JPEG as it is stored, whatever its EXIF orientation.
---@field format ("csv"|"tsv")? For a table in text whose name does not end in .csv, .tsv or .txt.
---@field delimiter string? For CSV, as are those below. By default it is found from the content.
---@field decimal ("."|",")?
---@field header boolean? Whether the table's first row has the names.
---@field skip (integer|integer[])? How many lines are above the table, or the numbers of lines to leave out.
---@field comment string? The characters that start a line which is to be left out.
---@field missing (string|number)[]? More words, and values, that stand for a missing number.
---@field pad boolean? True fills short rows with empty cells.
---@field keep_empty boolean? True makes an empty row one of missing cells.
---@field quotes boolean? False makes quotes ordinary characters.
---@field encoding string? Of a file with no byte-order mark, if it is not UTF-8.

local OPTIONS = { dtype = true, float = true, memory = "string", device = true, names = "table", upright = "boolean",
  format = "string" }
local CSV_OPTIONS = { delimiter = "string", decimal = "string", header = "boolean", skip = true, missing = "table",
  pad = "boolean", quotes = "boolean", encoding = "string", comment = "string", keep_empty = "boolean" }
for key, wanted in pairs(CSV_OPTIONS) do OPTIONS[key] = wanted end
local TEXT_EXTENSIONS = { csv = "csv", tsv = "tsv", txt = "csv" }
local HOLDS_MANY = { npz = true, safetensors = true }

---@alias perigee.ArrayReader fun(memory: integer, device: integer): perigee.Array

---@param file ffi.cdata*
---@return table<string, string>
local function metadata_of(file)
  local bytes, metadata = ffi.new("int64_t[1]"), {}
  local at, length = C.perix_file_metadata(file, bytes), ffi.new("uint32_t[1]")
  local last = at + bytes[0]
  local function take()
    ffi.copy(length, at, 4)
    at = at + 4 + length[0]
    return ffi.string(at - length[0], length[0])
  end
  while at < last do
    local key = take()
    metadata[key] = take()
  end
  return metadata
end

---@param where string
---@param file ffi.cdata*
---@param index integer
---@param kind perigee.DType?
---@return perigee.ArrayReader
local function struct_reader(where, file, index, kind)
  if kind and kind.kind ~= "struct" then
    errors.raise("%s: it holds structs, which cannot be loaded as %s", where, kind.name)
  end
  local stored = record.of_item(where, C.perix_file_item_at(file, index))
  kind = kind or dtype.resolve(where, record_type.of(where, stored))
  local wanted = record.of_dtype(where, kind)
  struct_map.check(where, stored, wanted, kind.name)
  return function(memory, id)
    local sources, limits, has_bools
    if C.perix_file_storage_of(file, index).bytes > 0 then
      sources = struct_map.sources(stored, wanted)
      limits, has_bools = struct_map.limits(wanted)
    end
    -- The file's own padding does no harm in memory, so it is not worth a pass over the data.
    local map = ffi.new("perix_struct_map", kind.id, sources, (sources or has_bools) and limits or nil)
    local array = handle.make(where, C.perix_file_read, file, index, map, memory, id)
    gc.keep_alive({ sources, limits })
    return array
  end
end

--- Checks that an item can be loaded as `kind`, and gives the function that does it.
---@param where string
---@param file ffi.cdata*
---@param index integer
---@param kind perigee.DType?
---@param float perigee.DType? What an array of floats becomes if there is no `kind`.
---@return perigee.ArrayReader
local function array_reader(where, file, index, kind, float)
  local item = C.perix_file_item_at(file, index)
  if item.refusal ~= nil then errors.raise("%s: %s", where, ffi.string(item.refusal)) end
  if item.member_count > 0 then return (struct_reader(where, file, index, kind)) end
  if kind and kind.kind == "struct" then
    errors.raise("%s: it holds plain numbers, which cannot be loaded as %s", where, kind.name)
  end
  return function(memory, id)
    local array = handle.make(where, C.perix_file_read, file, index, nil, memory, id)
    local wanted = kind or handle.is_float(array) and float
    if not wanted or array._dtype == wanted.id then return array end
    -- A copy alone would refuse the values that do not fit. The conversion is pending, and so is part of the copy.
    local narrowed = handle.make(where, C.perix_convert, array, wanted.id)
    local converted = handle.make(where, C.perix_duplicate, narrowed, wanted.id, memory, id)
    narrowed:free()
    array:free()
    return converted
  end
end

---@param chosen perigee.LoadOptions
---@return perigee.DType?
local function read_float(chosen)
  if type(chosen.float) == "nil" then return nil end
  local float = dtype.resolve("load", chosen.float)
  if float.kind ~= "float" then
    errors.raise("load: option 'float' takes float16, bfloat16, float32 or float64, got %s", float.name)
  end
  if type(chosen.dtype) ~= "nil" and type(chosen.dtype) ~= "table"
    and dtype.resolve("load", chosen.dtype).kind ~= "struct" then
    errors.raise("load: option 'dtype' converts every array of numbers, and leaves none for 'float'; give only one")
  end
  return float
end

--- Every array is checked before the first is read. They are read in the file's order, in which a disk is quickest.
---@param where string
---@param file ffi.cdata*
---@param chosen perigee.LoadOptions
---@param float perigee.DType?
---@param metadata table<string, string>
---@param memory integer
---@param id integer
---@return table
local function read_table(where, file, chosen, float, metadata, memory, id)
  local contents = outline.read(where, file, metadata)
  local root = chosen.names and outline.select(where, contents, chosen.names) or contents.root
  local tables, is_wanted = outline.reach(root)
  local wanted, labels, readers = {}, {}, {}
  for _, leaf in ipairs(contents.leaves) do
    if is_wanted[leaf] then
      wanted[#wanted + 1], labels[leaf] = leaf, ("%s: '%s'"):format(where, leaf.name)
      local refusal = C.perix_file_item_at(file, leaf.index).refusal
      if refusal ~= nil and not leaf.kind then
        -- An .xlsx or .ods file is a ZIP archive, as an .npz file is, and has one of these members.
        if contents.root["[Content_Types].xml"] or contents.root["META-INF/manifest.xml"] then
          errors.raise("%s: it is a workbook or another office document; save a sheet of it as CSV", where)
        end
        errors.raise("%s: %s; the option 'names' can leave it out", labels[leaf], ffi.string(refusal))
      end
    end
  end
  if type(chosen.dtype) ~= "nil" then apply_dtype(where, file, contents.root, chosen.dtype) end
  for _, leaf in ipairs(wanted) do
    readers[leaf] = not leaf.kind and array_reader(labels[leaf], file, leaf.index, leaf.dtype, float)
  end
  for _, leaf in ipairs(wanted) do
    if leaf.kind then
      leaf.value = values.read(labels[leaf], file, leaf.index, leaf.kind)
    else
      leaf.value = readers[leaf](memory, id)
    end
  end
  for _, parent in ipairs(tables) do
    for key, node in pairs(parent) do
      if outline.is_leaf(node) then parent[key] = node.value end
    end
  end
  return root
end

--- Text has no signature, so only its name or an option shows that a file may be CSV.
---@param where string
---@param path string
---@param chosen perigee.LoadOptions
---@return ffi.cdata*? options
---@return table? held
local function csv_options_of(where, path, chosen)
  if chosen.format and chosen.format ~= "csv" and chosen.format ~= "tsv" then
    errors.raise("%s: option 'format' takes \"csv\" or \"tsv\", got '%s'; the content shows the others", where,
      chosen.format)
  end
  local format = chosen.format or TEXT_EXTENSIONS[(path:match("%.(%w+)$") or ""):lower()]
  if not format then return nil end
  return require("perigee.io.csv_options").for_loading(where, chosen, format)
end

--- Reads an .npy, .npz, .safetensors, PNG or JPEG file, whatever its name, or a CSV or TSV file.
---@param path string
---@param given perigee.LoadOptions?
---@return any value An array, or the table that was saved.
---@return table? more The metadata of a .safetensors file, or the names of a CSV file's columns in order.
function loading.load(path, given)
  local where = path_of("load", path)
  local chosen = options.check("load", given, OPTIONS)
  local float = read_float(chosen)
  local _, memory, id = alloc.read("load", { memory = chosen.memory, device = chosen.device })
  local opened = ffi.new("perix_file *[1]")
  local csv, held = csv_options_of(where, path, chosen)
  status.call(where, C.perix_file_open, opened, path, chosen.upright ~= false, csv)
  local file = ffi.gc(opened[0], C.perix_file_close)

  local function read_all()
    local format = ffi.string(C.perix_file_format(file))
    if format == "csv" then
      return require("perigee.io.csv_load")(where, file, chosen, function(index, kind)
        return (array_reader(where, file, index, kind, float)(memory, id))
      end)
    end
    for key in pairs(chosen) do
      if CSV_OPTIONS[key] then errors.raise("%s: option '%s' does not apply to %s files", where, key, format) end
    end
    if not HOLDS_MANY[format] then
      if chosen.names then errors.raise("%s: it holds one array, so option 'names' does not apply", where) end
      local kind = type(chosen.dtype) ~= "nil" and dtype.resolve("load", chosen.dtype) or nil
      return (array_reader(where, file, 0, kind, float)(memory, id))
    end
    local metadata = metadata_of(file)
    local value = read_table(where, file, chosen, float, metadata, memory, id)
    if format == "safetensors" then return value, metadata end
    return value
  end

  local function close()
    C.perix_file_close(ffi.gc(file, nil))
    gc.keep_alive(held)
  end
  return errors.finally(close, pcall(read_all))
end

return loading
