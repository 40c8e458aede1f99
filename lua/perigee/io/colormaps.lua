-- Reads the option `colormap`, which gpu.save and gpu.imshow share.

local ffi = require("ffi")
local C = require("perigee.clib")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local status = require("perigee.status")

local colormaps = {}

local NAMED =
  { gray = C.PERIX_COLORMAP_GRAY, sequential = C.PERIX_COLORMAP_SEQUENTIAL, diverging = C.PERIX_COLORMAP_DIVERGING }
local MAX_COLORS = 65536

---@param where string
---@param colormap any A name, or an array of colours.
---@return integer which A perix_colormap.
---@return any colors For an array: its red, green and blue bytes, interleaved.
---@return integer? count
function colormaps.read(where, colormap)
  if type(colormap) == "string" then
    return NAMED[colormap]
      or errors.raise("%s: unknown colour map '%s'%s", where, colormap, errors.suggest(colormap, NAMED))
  end
  local shape = handle.is(colormap) and colormap.dtype == "uint8" and colormap.shape or {}
  if #shape ~= 2 or shape[2] ~= 3 or shape[1] < 2 or shape[1] > MAX_COLORS then
    errors.raise("%s: option 'colormap' takes a name, or a uint8 array of shape {2 to %d, 3}", where, MAX_COLORS)
  end
  local colors = ffi.new("uint8_t[?]", 3 * shape[1])
  status.call(where, C.peri_array_read, colormap, colors, 3 * shape[1])
  return C.PERIX_COLORMAP_GIVEN, colors, shape[1]
end

return colormaps
