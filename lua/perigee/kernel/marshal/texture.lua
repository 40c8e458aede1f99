-- The writer for cudaTextureObject_t. The C core checks the texture's device, and counts the launch as reading it.

local ffi = require("ffi")
local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local null = require("perigee.kernel.null")
local textures = require("perigee.texture")

local texture = {}

local Object = ctypes.derive("uint64_t *")

---@param wanted perigee.KernelType
---@return perigee.Writer
function texture.writer(wanted)
  return function(frame, offset, value)
    if rawequal(value, null) then return ffi.fill(frame.bytes + offset, wanted.size) end
    if not textures.is(value) then
      local message = "expected a texture (cudaTextureObject_t), got %s; gpu.texture makes one from an array"
      frames.refuse(frame, offset, wanted, message, errors.describe(value))
    end
    if not value._format then frames.refuse(frame, offset, wanted, "the texture has been freed") end
    ffi.cast(Object, frame.bytes + offset)[0] = value._object
    if frame.arrays then frame.arrays[frame.count] = value._array end
    frames.add_pointer_arg(frame, offset, C.PERIX_TEXTURE, 1, false).array = value._array
  end
end

return texture
