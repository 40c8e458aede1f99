-- Stores Lua's numbers, strings and booleans as small arrays, which other programs can read, and takes them back.

local bit = require("bit")
local ffi = require("ffi")
local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local status = require("perigee.status")

local values = {}

---@class perigee.StoredValue
---@field kind string What the index calls it.
---@field dtype string
---@field shape integer[]
---@field bytes string

--- The dtype and the rank of each kind. `numbers` is a list of them. NumPy's formats have a string type too.
values.KINDS = {
  number = { "float64", 0 },
  numbers = { "float64", 1 },
  boolean = { "bool", 0 },
  int64 = { "int64", 0 },
  uint64 = { "uint64", 0 },
  string = { "uint8", 1 },
}

local QUIET_NAN = "\0\0\0\0\0\0\xf8\x7f"

---@param list number[]
---@return string
local function pack_numbers(list)
  local buffer = ffi.new("double[?]", #list)
  for i, number in ipairs(list) do
    if number == number then buffer[i - 1] = number else ffi.copy(buffer + i - 1, QUIET_NAN, 8) end
  end
  return ffi.string(buffer, 8 * #list)
end

--- LuaJIT keeps its own objects in the payloads of NaNs, so one from a file must never be read as a double.
---@param buffer ffi.cdata*
---@param count integer
---@return number[]
local function unpack_numbers(buffer, count)
  local list, words, doubles = {}, ffi.cast("int32_t *", buffer), ffi.cast("double *", buffer)
  for i = 0, count - 1 do
    local high = bit.band(words[2 * i + 1], 0x7fffffff)
    local is_nan = high > 0x7ff00000 or high == 0x7ff00000 and words[2 * i] ~= 0
    list[i + 1] = is_nan and 0 / 0 or doubles[i]
  end
  return list
end

---@param list table
---@return boolean
local function is_list_of_numbers(list)
  local count = 0
  for _ in next, list do
    count = count + 1
    if type(rawget(list, count)) ~= "number" then return false end
  end
  return count > 0
end

--- Gives nil for a value that is none of the kinds.
---@param value any
---@return perigee.StoredValue?
function values.pack(value)
  local kind, bytes, length = type(value) --[[@as string]], nil, nil
  if kind == "number" then
    bytes = pack_numbers({ value })
  elseif kind == "boolean" then
    bytes = value and "\1" or "\0"
  elseif kind == "string" then
    bytes, length = value, #value
  elseif kind == "table" and is_list_of_numbers(value) then
    kind, bytes, length = "numbers", pack_numbers(value), #value
  elseif kind == "cdata" then
    kind = ffi.istype("int64_t", value) and "int64" or ffi.istype("uint64_t", value) and "uint64" or kind
    bytes = values.KINDS[kind] and not ctypes.is_ctype(value) and ffi.string(ffi.new("uint64_t[1]", value), 8)
  end
  return bytes and { kind = kind, dtype = values.KINDS[kind][1], shape = { length }, bytes = bytes } or nil
end

--- LuaJIT's strings and FFI arrays hold less than 2 GiB, and its lists about 2^27 numbers.
values.MAX_BYTES = 2 ^ 30

--- Reads an item of a file as a value of that kind.
---@param where string
---@param file ffi.cdata*
---@param index integer
---@param kind string
---@return any
function values.read(where, file, index, kind)
  local storage, wanted = C.perix_file_storage_of(file, index), values.KINDS[kind]
  local dtype, bytes = ffi.string(storage.dtype), tonumber(storage.bytes) --[[@as integer]]
  if not (dtype == wanted[1] and storage.rank == wanted[2] or dtype == "string" and kind == "string") then
    errors.raise("%s: the file's index lists it as %s, which takes little-endian %s in %d dimensions", where, kind,
      wanted[1], wanted[2])
  end
  if bytes > values.MAX_BYTES then
    errors.raise("%s: a Lua value in a file has at most %d bytes, got %.0f", where, values.MAX_BYTES, bytes)
  end
  local buffer = ffi.new("int64_t[?]", math.floor(bytes / 8) + 1)
  status.call(where, C.perix_file_read_bytes, file, index, buffer)
  if kind == "string" then return (ffi.string(buffer, bytes)) end
  if kind == "boolean" then return buffer[0] ~= 0 end
  if kind == "int64" or kind == "uint64" then return (ffi.cast(kind .. "_t", buffer[0])) end
  local list = unpack_numbers(buffer, bytes / 8)
  gc.keep_alive(buffer)
  return kind == "numbers" and list or list[1]
end

return values
