-- gpu.save: an array, or a table of arrays and other values, to a file.

local ffi = require("ffi")
local C = require("perigee.clib")
local descr = require("perigee.io.descr")
local dtype = require("perigee.dtype")
local colormaps = require("perigee.io.colormaps")
local errors = require("perigee.errors")
local flatten = require("perigee.io.flatten")
local gc = require("perigee.gc")
local handle = require("perigee.array.handle")
local is_utf8 = require("perigee.io.is_utf8")
local keys = require("perigee.io.keys")
local options = require("perigee.options")
local path_of = require("perigee.io.path")
local record = require("perigee.io.record")
local scope = require("perigee.scope")
local status = require("perigee.status")
local struct_map = require("perigee.io.struct_map")
local values = require("perigee.io.values")

local saving = {}

---@class perigee.SaveOptions
---@field format ("npy"|"npz"|"safetensors"|"png"|"csv"|"tsv")? By default, the path's extension.
---@field compress boolean? For .npz.
---@field metadata table<string, string>? For .safetensors.
---@field colormap ("sequential"|"diverging"|"gray"|perigee.Array)? For PNG.
---@field range number[]? For PNG: the values at the two ends of the scale.
---@field names (string|integer)[]? For CSV, as are those below: the columns to save, in order.
---@field header boolean? False leaves the names out.
---@field delimiter string?
---@field decimal ("."|",")?

local OPTIONS = { format = "string", compress = "boolean", metadata = "table", colormap = true, range = "table",
  names = "table", header = "boolean", delimiter = "string", decimal = "string" }
local CSV = { names = true, header = true, delimiter = true, decimal = true }
--- The options that each format takes.
local FORMATS = {
  npy = {},
  npz = { compress = true },
  safetensors = { metadata = true },
  png = { colormap = true, range = true },
  csv = CSV,
  tsv = CSV,
}

---@param where string
---@param path string
---@param chosen perigee.SaveOptions
---@return string
local function choose_format(where, path, chosen)
  local format = chosen.format or (path:match("%.(%w+)$") or ""):lower()
  if chosen.format and not FORMATS[format] then
    errors.raise("%s: unknown format '%s'%s", where, format, errors.suggest(format, FORMATS))
  elseif not FORMATS[format] then
    errors.raise("%s: expected a name that ends in .npy, .npz, .safetensors, .png, .csv or .tsv, "
      .. "or the option 'format'", where)
  end
  for key in pairs(chosen) do
    if key ~= "format" and not FORMATS[format][key] then
      errors.raise("%s: option '%s' does not apply to .%s files", where, key, format)
    end
  end
  return format
end

---@param where string
---@param what string
---@param value any
local function check_string(where, what, value)
  if type(value) ~= "string" then
    errors.raise("%s: %s must be a string, got %s", where, what, errors.describe(value))
  end
  if value:find("%z") then errors.raise("%s: %s cannot hold a zero byte", where, what) end
  if not is_utf8(value) then errors.raise("%s: %s must be UTF-8, got %s", where, what, errors.describe(value)) end
end

--- Sorted, so that equal tables give equal files.
---@param named table<string, any>
---@return string[]
local function names_of(named)
  local names = {}
  for name in next, named do names[#names + 1] = name end
  table.sort(names)
  return names
end

---@param where string
---@param request any
---@param held table Keeps alive what the request points to.
---@param given table<string, string>
---@param index string?
local function set_metadata(where, request, held, given, index)
  local metadata = { [keys.INDEX] = index }
  for key, text in pairs(given) do
    check_string(where, "a key of the metadata", key)
    check_string(where, ("the metadata's '%s'"):format(key), text)
    if key == keys.INDEX then errors.raise("%s: the metadata's key '%s' is reserved", where, key) end
    metadata[key] = text
  end
  local names = names_of(metadata)
  local pointers = ffi.new("const char *[?]", 2 * #names + 1)
  for i, key in ipairs(names) do pointers[2 * i - 2], pointers[2 * i - 1] = key, metadata[key] end
  request.metadata, request.metadata_count, held[pointers] = pointers, #names, metadata
end

--- How NumPy's formats store a dtype. `held` keeps the answer, for the other arrays of that dtype too.
---@param where string
---@param held table
---@param kind perigee.DType
---@return { descr: string, limits: ffi.cdata*? }
local function numpy_type(where, held, kind)
  if held[kind] then return held[kind] end
  if kind.kind == "struct" then
    local struct = record.of_dtype(where, kind)
    held[kind] = { descr = descr.of_record(struct), limits = struct_map.limits(struct) }
  else
    held[kind] = { descr = descr.of_dtype(kind) }
  end
  if not held[kind].descr then
    errors.raise("%s: NumPy's formats have no %s; use .safetensors, or astype(\"float32\")", where, kind.name)
  end
  return held[kind]
end

---@param where string
---@param item any
---@param held table
---@param leaf any An array, or a perigee.StoredValue.
---@param format string
local function set_item(where, item, held, leaf, format)
  local is_stored = type(leaf) == "table"
  local kind, shape
  if is_stored then
    kind, shape = dtype.by_name[leaf.dtype], leaf.shape
    item.data, item.bytes = leaf.bytes, #leaf.bytes
  else
    handle.check(where, leaf)
    kind, shape = handle.dtype(leaf), handle.shape(leaf)
    item.array, item.bytes = leaf, kind.size * leaf:numel()
  end
  item.dtype, item.rank = kind.id, #shape
  for d, extent in ipairs(shape) do item.shape[d - 1] = extent end
  if format ~= "npy" and format ~= "npz" then return end
  -- NumPy drops the zeros at the end of a string and has no empty one, so those stay arrays of bytes.
  if is_stored and leaf.kind == "string" and (leaf.bytes:byte(-1) or 0) ~= 0 then
    held[leaf] = descr.of_string(#leaf.bytes)
    item.descr, item.rank = held[leaf], 0
  else
    local described = numpy_type(where, held, kind)
    item.descr, item.limits = described.descr, described.limits
  end
end

---@param where string
---@param request any
---@param held table
---@param colormap any
local function set_colormap(where, request, held, colormap)
  local which, colors, count = colormaps.read(where, colormap)
  held.colors, request.colormap, request.colors, request.color_count = colors, which, colors, count or 0
end

---@param value any
---@return boolean
local function is_finite(value) return type(value) == "number" and math.abs(value) < math.huge end

--- Fills in how values become pixels, and gives the array in a dtype that the PNG writer takes.
---@param where string
---@param request any
---@param held table
---@param array perigee.Array
---@param chosen perigee.SaveOptions
---@return perigee.Array
local function prepare_image(where, request, held, array, chosen)
  local kind, range, mapped = handle.dtype(array), chosen.range, type(chosen.colormap) ~= "nil"
  local pixels = kind.name == "uint8" or kind.name == "uint16"
  if pixels and not range and not mapped or kind.kind == "complex" or kind.kind == "struct" then return array end
  if mapped then
    set_colormap(where, request, held, chosen.colormap)
  elseif array._rank == 2 and not pixels and kind.kind ~= "bool" then
    request.colormap, request.default_colormap = C.PERIX_COLORMAP_SEQUENTIAL, true
  elseif not range and array._rank == 3 and kind.kind ~= "float" and kind.kind ~= "bool" then
    errors.raise("%s: %s channels need the option 'range', or astype(\"uint8\")", where, kind.name)
  end
  if range then
    if #range ~= 2 or not is_finite(range[1]) or not is_finite(range[2]) or range[1] == range[2] then
      errors.raise("%s: option 'range' takes two different finite numbers, as in {0, 1}", where)
    end
    request.has_range, request.low, request.high = true, range[1], range[2]
  end
  if kind.kind == "float" and not kind.half then return array end
  return array:astype(kind.size <= 2 and "float32" or "float64")
end

---@param where string
---@param path string
---@param value any
---@param chosen perigee.SaveOptions
local function save(where, path, value, chosen)
  local format = choose_format(where, path, chosen)
  if FORMATS[format] == CSV then return require("perigee.io.csv_save")(where, path, value, chosen, format) end
  local request = ffi.new("perix_save_request") --[[@as any]]
  local held, is_single, leaves, index = {}, format == "npy" or format == "png", {}, nil
  if is_single then
    handle.check(where, value)
    leaves[""] = format == "png" and prepare_image(where, request, held, value, chosen) or value
  elseif type(value) == "table" then
    leaves, index = flatten(where, value)
  else
    errors.raise("%s: expected a table of named arrays, as in { x = a }, got %s", where, errors.describe(value))
  end
  if index and format == "npz" then leaves[keys.INDEX], index = values.pack(index), nil end
  set_metadata(where, request, held, chosen.metadata or {}, index)
  local names = names_of(leaves)
  local items = ffi.new("perix_save_item[?]", #names + 1)
  for i, name in ipairs(names) do
    items[i - 1].name = name
    set_item(is_single and where or ("%s: '%s'"):format(where, name), items[i - 1], held, leaves[name], format)
  end
  request.items, request.count, request.compress, held[items] = items, #names, chosen.compress == true, leaves
  status.call(where, C.perix_file_save, path, format, request)
  gc.keep_alive(held)
end

--- Writes an array as .npy or PNG, or a table as .npz or .safetensors. The table may nest, and hold numbers, strings
--- and booleans beside arrays. CSV and TSV take a matrix or a table of columns. The file appears whole or not at all.
---@param path string
---@param value perigee.Array|table<string|integer, any>
---@param given perigee.SaveOptions?
function saving.save(path, value, given)
  scope.run(save, path_of("save", path), path, value, options.check("save", given, OPTIONS))
end

return saving
