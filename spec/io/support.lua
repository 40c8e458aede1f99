-- What the specs of files share: scratch folders, raw bytes, and files put together by hand.

local assert = require("luassert")
local ffi = require("ffi")
local C = require("perigee.clib")
local gpu = require("perigee")
local support = require("spec.support")

local files = {}

files.SIZES = { bool = 1, int8 = 1, int16 = 2, int32 = 4, int64 = 8, uint8 = 1, uint16 = 2, uint32 = 4, uint64 = 8,
  float16 = 2, bfloat16 = 2, float32 = 4, float64 = 8, complex64 = 8, complex128 = 16 }

-- Gives the current `describe` a scratch folder, and returns the function that makes paths in it.
function files.scratch()
  local busted, folder = require("busted"), nil
  busted.lazy_setup(function() folder = support.shell("mktemp -d"):gsub("\n", "") end)
  busted.lazy_teardown(function() support.shell("rm -rf " .. support.quote(folder)) end)
  return function(name) return folder .. "/" .. name end
end

function files.shell(command)
  local output, code = support.shell(command)
  assert.equal(0, code, output)
  return output
end

-- Runs one of this folder's Python scripts.
function files.python(script, folder)
  return files.shell(("tools/python -B spec/io/%s %s"):format(script, folder))
end

function files.bytes_of(array)
  local count = files.SIZES[array.dtype] or ffi.sizeof(array.dtype)
  for _, extent in ipairs(array.shape) do count = count * extent end
  local buffer = ffi.new("uint8_t[?]", count + 1)
  assert.equal(0, C.peri_array_read(array, buffer, count))
  return ffi.string(buffer, count)
end

function files.from_bytes(bytes, dtype, shape)
  local array = gpu.empty(shape, { dtype = dtype })
  assert.equal(0, C.peri_array_write(array, bytes, #bytes))
  return array
end

-- Whether the file is refused on being opened, which makes no array.
function files.refused_early(path)
  local file = ffi.new("perix_file *[1]")
  if C.perix_file_open(file, path, true, nil) ~= 0 then return true end
  local refused, index = false, 0
  while C.perix_file_item_at(file[0], index) ~= nil do
    refused, index = refused or C.perix_file_item_at(file[0], index).refusal ~= nil, index + 1
  end
  C.perix_file_close(file[0])
  return refused
end

-- An unsigned integer in `count` bytes, the least significant first.
function files.little(value, count) return ffi.string(ffi.new("uint64_t[1]", value), count) end

function files.npy(header, data) return "\147NUMPY\1\0" .. files.little(#header, 2) .. header .. (data or "") end

function files.safetensors(header, data) return files.little(#header, 8) .. header .. (data or "") end

return files
