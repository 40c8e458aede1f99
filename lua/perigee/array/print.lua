-- Formats an array as text. For a large array, only the corners are copied from the device.

local ffi = require("ffi")
local C = require("perigee.clib")
local handle = require("perigee.array.handle")
local show = require("perigee.array.show")
local table_convert = require("perigee.array.table_convert")

local MAX_SHOWN = 400
local EDGE = 3
local LINE_WIDTH = 100
--- Marks the place of the entries that are left out.
local GAP = {}

--- The first and last `edge` entries of each dimension, as nested tables with a GAP between the two.
---@param array perigee.Array
---@param at table The indices so far.
---@param edge integer
---@return table
local function fetch_edges(array, at, edge)
  local d, level = #at + 1, {}
  local extent = handle.extent(array, d)
  local ranges = extent > 2 * edge and { { 1, edge }, { extent - edge + 1, extent } } or { { 1, extent } }
  for part, range in ipairs(ranges) do
    if part > 1 then level[#level + 1] = GAP end
    if d == array._rank then
      at[d] = range
      local piece = array[at]
      for _, value in ipairs(table_convert.read("tostring", piece)) do
        level[#level + 1] = value
      end
      C.peri_array_release(piece)
    else
      for i = range[1], range[2] do
        at[d] = i
        level[#level + 1] = fetch_edges(array, at, edge)
      end
    end
  end
  at[d] = nil
  return level
end

--- Replaces each value by its text, and gives the greatest width.
---@param level table
---@param kind perigee.DType
---@return integer
local function format_values(level, kind)
  local width = 0
  for i, value in ipairs(level) do
    if type(value) ~= "table" then
      level[i] = kind.kind == "struct" and show.member(level, i, ffi.cast("char *", value), kind.layout)
        or show.number(value, show.DIGITS[kind.name])
    end
    width = math.max(width, type(value) == "table" and format_values(value, kind) or #level[i])
  end
  return width
end

---@param level table
---@param depth integer
---@param rank integer
---@param width integer
---@return string
local function format_level(level, depth, rank, width)
  local per_line = depth < rank and 1 or math.max(1, math.floor((LINE_WIDTH - depth) / (width + 2)))
  local line_break = (depth < rank - 1 and ",\n\n" or ",\n") .. (" "):rep(depth)
  local parts = {}
  for i, entry in ipairs(level) do
    if i > 1 then parts[#parts + 1] = (i - 1) % per_line == 0 and line_break or ", " end
    parts[#parts + 1] = entry == GAP and "..."
      or depth < rank and format_level(entry, depth + 1, rank, width)
      or (" "):rep(width - #entry) .. entry
  end
  return "{" .. table.concat(parts) .. "}"
end

---@param array perigee.Array
---@return string
local function body(array)
  local kind, rank, count = handle.dtype(array), array._rank, handle.count(array)
  if count == 0 then return "{}" end
  local edge = EDGE
  while edge > 1 and (2 * edge) ^ rank > MAX_SHOWN do
    edge = edge - 1
  end
  local root = { count > MAX_SHOWN and fetch_edges(array, {}, edge) or table_convert.read("tostring", array) }
  local width = format_values(root, kind)
  return rank == 0 and root[1] or format_level(root[1], 1, rank, width)
end

---@param array perigee.Array
---@return string
return function(array)
  if array._storage == nil then return "[freed array]" end
  local extents = {}
  for d, extent in ipairs(handle.shape(array)) do
    extents[d] = ("%.0f"):format(extent)
  end
  local size = #extents > 0 and table.concat(extents, "x") or "scalar"
  return ("%s\n[%s %s, %s memory on %s]"):format(
    body(array),
    handle.dtype(array).name,
    size,
    array.memory,
    array.device
  )
end
