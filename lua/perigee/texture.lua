-- Textures: copies of arrays that kernels sample, with filtering and address modes.

local ffi = require("ffi")
local C = require("perigee.clib")
local arity = require("perigee.arity")
local create = require("perigee.ops.create")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local options = require("perigee.options")
local scope = require("perigee.scope")
local status = require("perigee.status")

local textures = {}

---@alias perigee.AddressMode "clamp"|"border"|"wrap"|"mirror"

---@class perigee.TextureOptions
---@field channels (1|2|4)? With 2 or 4, the array's last dimension holds each texel's numbers.
---@field filter ("point"|"linear")?
---@field address (perigee.AddressMode|perigee.AddressMode[])? What lies beyond the edges. A list has x first.
---@field normalized boolean? Coordinates go from 0 to 1.
---@field to_float boolean? Integers of 8 or 16 bits are read as fractions of their largest value.
---@field fetch boolean? It is read by tex1Dfetch.

--- A copy of an array, which kernels sample.
---@class perigee.Texture
---@field shape integer[] That of the array.
---@field dtype string
---@field device string
---@field _array perigee.Array An empty one, whose storage owns the texture.
---@field _object ffi.cdata* Its cudaTextureObject_t.
---@field _format string|false What a kernel's code depends on, such as "2D float4". False once it has been freed.
local Texture = {}
local metatable = {
  __index = Texture,
  __tostring = function(self)
    return ("texture of %s %s on %s"):format(table.concat(self.shape, "x"), self.dtype, self.device)
  end,
}
errors.NOUNS[metatable] = "a texture"

local OPTIONS = {
  channels = "number", filter = "string", address = true, normalized = "boolean", to_float = "boolean",
  fetch = "boolean",
}
local ADDRESS_MODES = {
  clamp = C.PERIX_ADDRESS_CLAMP, border = C.PERIX_ADDRESS_BORDER, wrap = C.PERIX_ADDRESS_WRAP,
  mirror = C.PERIX_ADDRESS_MIRROR,
}
--- The stem of the CUDA vector that each dtype is read as.
local READ_AS = {
  float32 = "float", float16 = "float", int8 = "int", int16 = "int", int32 = "int", uint8 = "uint", uint16 = "uint",
  uint32 = "uint",
}
--- The most texels, x first, that every CUDA device since Pascal takes.
local MAX_EXTENTS = { { 2 ^ 17 }, { 2 ^ 17, 2 ^ 16 }, { 2 ^ 14, 2 ^ 14, 2 ^ 14 }, fetch = { 2 ^ 27 } }

---@param format string
---@param ... any
local function refuse(format, ...) errors.raise("texture: " .. format, ...) end

---@param spec any
---@param shape integer[]
---@param given perigee.TextureOptions
local function read_shape(spec, shape, given)
  local channels, shown = given.channels or 1, "{" .. table.concat(shape, ", ") .. "}"
  if channels ~= 1 and channels ~= 2 and channels ~= 4 then
    refuse("option 'channels' takes 1, 2 or 4, got %s%s", errors.describe(channels),
      channels == 3 and "; add a fourth with pad" or "")
  end
  if channels > 1 and shape[#shape] ~= channels then
    refuse("with %d channels the last dimension must have %d elements, got shape %s", channels, channels, shown)
  end
  local rank = #shape - (channels > 1 and 1 or 0)
  if rank < 1 or rank > 3 then refuse("expected 1 to 3 dimensions besides the channels, got shape %s", shown) end
  if given.fetch and rank > 1 then refuse("with fetch = true, expected one dimension, got shape %s", shown) end
  for axis, most in ipairs(MAX_EXTENTS[given.fetch and "fetch" or rank]) do
    local extent = shape[rank + 1 - axis]
    if extent < 1 or extent > most then
      refuse("dimension %d must have 1 to %d elements, got shape %s", rank + 1 - axis, most, shown)
    end
    spec.extent[axis - 1] = extent
  end
  spec.rank, spec.channels = rank, channels
end

---@param spec any
---@param given perigee.TextureOptions
local function read_sampling(spec, given)
  local filter, address = given.filter or "point", given.address
  local is_sampled = given.filter or type(address) ~= "nil" or given.normalized
  if given.fetch and is_sampled then refuse("tex1Dfetch has no filter, address mode or normalized coordinates") end
  -- A GPU keeps the two kinds in different memory, and does not notice if a kernel reads one as the other.
  if spec.rank == 1 and not is_sampled and type(given.fetch) == "nil" then
    refuse('say how a texture of one dimension is read: fetch = true for tex1Dfetch, or filter = "point" or "linear"')
  end
  if filter ~= "point" and filter ~= "linear" then
    refuse("option 'filter' takes \"point\" or \"linear\", got %s", errors.describe(filter))
  end
  if type(address) == "table" and #address ~= spec.rank then
    refuse("option 'address' takes one mode, or a list of %d, got a list of %d", spec.rank, #address)
  end
  for axis = 1, 3 do
    local mode = address
    if type(address) == "table" then mode = address[axis] end
    if axis > spec.rank or type(address) == "nil" then mode = "clamp" end
    if not ADDRESS_MODES[mode] then
      refuse("option 'address' takes \"clamp\", \"border\", \"wrap\" or \"mirror\", got %s", errors.describe(mode))
    end
    if (mode == "wrap" or mode == "mirror") and not given.normalized then
      refuse('the address mode "%s" needs normalized = true, and coordinates from 0 to 1', mode)
    end
    spec.address[axis - 1] = ADDRESS_MODES[mode]
  end
  spec.is_linear, spec.is_normalized = filter == "linear", given.normalized == true
  spec.is_fetched = given.fetch == true
end

---@param spec any
---@param kind perigee.DType
---@param given perigee.TextureOptions
---@return string stem Of the CUDA vector that it is read as.
local function read_dtype(spec, kind, given)
  local stem = READ_AS[kind.name]
  if not stem then
    refuse("expected float32, float16 or integers of up to 32 bits, got %s; convert it with astype", kind.name)
  end
  if given.to_float and (stem == "float" or kind.size > 2) then
    refuse("to_float needs integers of 8 or 16 bits, got %s", kind.name)
  end
  if spec.is_linear and stem ~= "float" and not given.to_float then
    refuse("linear filtering needs floats, got %s; convert it with astype%s", kind.name,
      kind.size <= 2 and ", or give to_float = true" or "")
  end
  spec.dtype, spec.to_float = kind.id, given.to_float == true
  return given.to_float and "float" or stem
end

--- The source as a contiguous array in the device's memory, which is all that a back end copies from.
---@param self perigee.Texture
---@param source any
---@return perigee.Array
local function stage(self, source)
  return create.empty(self.shape, { dtype = self.dtype, device = self.device }):copy_from(source)
end

--- Makes a texture with a copy of the array's elements, on its device.
---@param a perigee.Array
---@param given perigee.TextureOptions?
---@return perigee.Texture
function textures.new(a, given)
  handle.check("texture", a)
  given = options.check("texture", given, OPTIONS)
  ---@type any, any
  local spec, object = ffi.new("perix_texture_spec", { extent = { 1, 1, 1 } }), ffi.new("uint64_t[1]")
  read_shape(spec, a.shape, given)
  read_sampling(spec, given)
  local stem = read_dtype(spec, handle.dtype(a), given)
  local self = setmetatable({
    shape = a.shape, dtype = a.dtype, device = a.device,
    _array = handle.Array(), -- Not handle.new, which would let gpu.scope free it.
    _format = ("%dD%s %s%d"):format(spec.rank, given.fetch and "fetch" or "", stem, spec.channels),
  }, metatable)
  scope.run_as("texture", function()
    status.call("texture", C.perix_texture_create, self._array, spec, stage(self, a), object)
  end)
  self._object = object[0]
  return self
end

---@param value any
---@return boolean
function textures.is(value) return rawequal(getmetatable(value), metatable) end

---@param where string
---@param self any
local function check_self(where, self)
  if not textures.is(self) then errors.raise("%s: call it with a colon, as t:%s(...)", where, where) end
  if not self._format and where ~= "free" then errors.raise("%s: the texture has been freed", where) end
end

--- What a format says of a call of `sample` with so many coordinates. Gives nil and the reason if there can be none.
---@param format string|false
---@param count integer
---@return string? vector The CUDA type that it gives.
---@return string? problem
function textures.sampled_as(format, count)
  if not format then return nil, "the texture has been freed" end
  local rank, vector = format:match("^(%d)D (.*)")
  if not rank then return nil, "a texture that was made with fetch = true is read only by tex1Dfetch" end
  if tonumber(rank) == count then return vector end
  return nil, ("expected %s coordinate%s, got %d"):format(rank, rank == "1" and "" or "s", count)
end

--- Replaces the texels, with anything that an array of its shape and dtype can copy from.
---@param source any
---@return perigee.Texture self
function Texture:copy_from(source)
  check_self("copy_from", self)
  scope.run(function() status.call("copy_from", C.perix_texture_write, self._array, stage(self, source)) end)
  return self
end

---@type perigee.LuaKernel?
local sampler

--- The value at a point, with one result for each channel. The first texel's centre is at 0.5.
---@param ... number The coordinates, x first, which runs along the array's last dimension.
---@return number ...
function Texture:sample(...)
  check_self("sample", self)
  local vector, problem = textures.sampled_as(self._format, select("#", ...))
  if not vector then errors.raise("sample: %s", problem) end
  ---@cast vector string
  for n = 1, select("#", ...) do
    local x = select(n, ...)
    if type(x) ~= "number" then errors.raise("sample: a coordinate must be a number, got %s", errors.describe(x)) end
  end
  -- The device does it, so that the host and a kernel cannot disagree.
  sampler = sampler or lazy.require("perigee.kernel.lua_kernel")
    .new(lazy.require("perigee.translate.prelude").sample, { name = "sample" })
  local out = create.empty({ 1, tonumber(vector:sub(-1)) }, { dtype = "float64", device = self.device })
  sampler:launch({ over = 1 }, out, self, ...)
  local channels = out:totable()[1]
  out:free()
  return unpack(channels)
end

--- Gives its memory back, once the work that is queued has finished with it.
function Texture:free()
  check_self("free", self)
  self._format = false
  C.peri_array_release(self._array)
  status.call("free", C.perix_release_deferred)
end

textures.methods = arity.guard_all(Texture)

return textures
