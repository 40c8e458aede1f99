-- Copies: into new arrays, into arrays that exist, and to and from FFI buffers.

local ffi = require("ffi")
local C = require("perigee.clib")
local alloc = require("perigee.array.alloc")
local buffer = require("perigee.array.buffer")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local gc = require("perigee.gc")
local handle = require("perigee.array.handle")
local host = require("perigee.array.host")
local options = require("perigee.options")
local status = require("perigee.status")
local stream = require("perigee.stream")
local struct_layout = require("perigee.array.struct_layout")
local table_convert = require("perigee.array.table_convert")
local wrap = require("perigee.array.wrap")

local copy = {}

local MAX_STRING_BYTES = 2 ^ 31 - 257

--- Calls `use(where, temporary, ...)`, and frees the temporary array without waiting for the collector.
---@param where string
---@param temporary perigee.Array
---@param use fun(where: string, temporary: perigee.Array, ...: any): any
---@param ... any
---@return any
local function with_temporary(where, temporary, use, ...)
  return errors.finally(function() temporary:free() end, pcall(use, where, temporary, ...))
end

--- Whether these are two struct types, of one layout. It raises if they are of two layouts.
---@param where string
---@param from perigee.DType
---@param to perigee.DType
---@return boolean
local function are_twins(where, from, to)
  if from == to or from.kind ~= "struct" or to.kind ~= "struct" then return false end
  local problem = struct_layout.difference(from.layout, to.layout)
  if problem then errors.raise("%s: cannot copy %s into %s: %s", where, from.name, to.name, problem) end
  return true
end

--- Both arrays are sure to suit the type that needs less alignment.
---@param where string
---@param source perigee.Array
---@param target perigee.Array
local function copy_between_twins(where, source, target)
  local looser = ffi.alignof(source.dtype) < ffi.alignof(target.dtype) and source or target
  local from, to = source:view(looser.dtype), target:view(looser.dtype)
  errors.finally(function() from:free() to:free() end, pcall(status.call, where, C.peri_array_copy, to, from))
end

---@param where string
---@param source perigee.Array
---@param target perigee.Array
local function copy_into(where, source, target)
  if source._dtype ~= target._dtype and are_twins(where, handle.dtype(source), handle.dtype(target)) then
    copy_between_twins(where, source, target)
  else
    status.call(where, C.peri_array_copy, target, source)
  end
end

---@param where string
---@param source perigee.Array
---@param given perigee.Options?
---@return perigee.Array
local function duplicate(where, source, given)
  handle.check(where, source)
  local kind, memory, id = alloc.read(where, given, source)
  if not are_twins(where, handle.dtype(source), kind) then
    return handle.make(where, C.perix_duplicate, source, kind.id, memory, id)
  end
  local array = alloc.allocate(where, handle.shape(source), kind, memory, id)
  copy_into(where, source, array)
  return array
end

--- The array, or a copy of it with this dtype if that is another struct type of its layout.
---@param where string
---@param array perigee.Array
---@param kind perigee.DType
---@return perigee.Array
function copy.conform(where, array, kind)
  return are_twins(where, handle.dtype(array), kind) and duplicate(where, array, { dtype = kind.ctype }) or array
end

---@param where string
---@param value any
---@param given perigee.Options?
---@param like (perigee.Array|perigee.DType)?
---@return perigee.Array
local function from_tables(where, value, given, like)
  local shape, first = table_convert.measure(where, value)
  local kind, memory, id = alloc.read(where, given, like or table_convert.dtype_of(first))
  if kind.kind == "struct" then table_convert.drop_struct_levels(shape, first, kind.layout) end
  local by_default = not like and table_convert.is_default(kind, given)
  local flat = table_convert.flatten(where, value, shape, dtype.with_enumerators(kind, given), by_default)
  local array = alloc.allocate(where, shape, kind, memory, id)
  status.call(where, C.peri_array_write, array, flat, ffi.sizeof(flat))
  return array
end
copy.from_tables = from_tables

---@param where string
---@param source perigee.Buffer
local function refuse_pointer(where, source)
  if source.bytes then return end
  errors.raise(
    "%s: a bare pointer has no size to check; gpu.wrap(pointer, { shape =, owner = }) makes an array of it",
    where
  )
end

--- A new array with a copy of nested tables, one value, an FFI array, a string or another array.
---@param value any
---@param given perigee.Options?
---@return perigee.Array
function copy.array(value, given)
  if host.is(value) then return with_temporary("array", host.array_of("array", value), duplicate, given) end
  if handle.is(value) then return duplicate("array", value, given) end
  local source = buffer.describe("array", value)
  if not source then return from_tables("array", value, given) end
  refuse_pointer("array", source)
  local kind, memory, id = alloc.read("array", given, source.dtype)
  if source.dtype and kind ~= source.dtype then
    status.call("array", C.perix_check_values, source.data, source.bytes / source.dtype.size, source.dtype.id, kind.id)
  end
  local array = alloc.allocate("array", source.shape, source.dtype or kind, memory, id)
  status.call("array", C.peri_array_write, array, source.data, source.bytes)
  gc.keep_alive(value)
  return kind == source.dtype and array or with_temporary("array", array, duplicate, given)
end

--- A row-major copy with the same dtype, memory kind and device.
---@param array perigee.Array
---@return perigee.Array
function copy.clone(array) return duplicate("clone", array) end

--- An alias of the array if it is row-major already, and otherwise a clone.
---@param array perigee.Array
---@return perigee.Array
function copy.contiguous(array)
  handle.check("contiguous", array)
  return C.perix_array_is_contiguous(array) and handle.share("contiguous", array) or duplicate("contiguous", array)
end

--- A copy in device memory with another dtype. No other conversion takes values that do not fit. Here an integer
--- wraps round, a float saturates to an integer, and NaN gives 0.
---@param array perigee.Array
---@param wanted string|ffi.ctype*
---@return perigee.Array
function copy.astype(array, wanted)
  handle.check("astype", array)
  local kind = dtype.resolve("astype", wanted)
  if kind.kind == "struct" and handle.dtype(array).kind == "struct" then
    return duplicate("astype", array, { dtype = kind.ctype, memory = "device" })
  end
  return handle.make("astype", C.perix_convert, array, kind.id)
end

--- The bytes of the elements, in row-major order.
---@param array perigee.Array
---@return string
function copy.tostring(array)
  handle.check("tostring", array)
  local size = array.nbytes
  if size > MAX_STRING_BYTES then errors.raise("tostring: %.0f bytes are too many for a Lua string", size) end
  local bytes = ffi.new("uint8_t[?]", size)
  status.call("tostring", C.peri_array_read, array, bytes, size)
  return ffi.string(bytes, size)
end

--- A copy on another device or in another kind of memory: `a:to("cpu:0")`, `a:to("host")`, or with options.
---@param array perigee.Array
---@param target string|perigee.Options
---@return perigee.Array
function copy.to(array, target)
  if type(target) == "table" then return duplicate("to", array, target) end
  if type(target) ~= "string" or dtype.by_name[target] then
    errors.raise(
      "to: expected a device, a memory kind or options, got %s; astype changes the dtype",
      errors.describe(target)
    )
  end
  return duplicate("to", array, alloc.MEMORY_KINDS[target] and { memory = target } or { device = target })
end

---@param where string
---@param array perigee.Array
---@param value any
local function fill(where, array, value)
  local kind = handle.dtype(array)
  local cell = kind.cell()
  element.store(where, kind, cell, 0, value)
  status.call(where, C.perix_fill, array, cell)
end

--- Sets every element to one value.
---@param array perigee.Array
---@param value any
---@return perigee.Array array
function copy.fill_(array, value)
  handle.check("fill_", array)
  fill("fill_", array, value)
  return array
end

--- Does `target[{}] = value`, for an array, nested tables or one value.
---@param where string
---@param target perigee.Array
---@param value any
function copy.assign(where, target, value)
  if handle.is(value) then
    copy_into(where, value, target)
  elseif table_convert.is_level(value) then
    with_temporary(where, from_tables(where, value, nil, target), copy_into, target)
  else
    fill(where, target, value)
  end
end

---@class perigee.CopyOptions
---@field async boolean? Return an event at once, which tells when a buffer may be used again.
---@field owner (ffi.cdata*|userdata)? What keeps a reference into a larger object alive.

local COPY_OPTIONS = { async = "boolean", owner = true }

---@param where string
---@param array perigee.Array
---@param value any
---@param outward boolean
---@return perigee.Buffer
local function check_buffer(where, array, value, outward)
  local other = buffer.describe(where, value)
  if not other then errors.raise("%s: expected an array or an FFI array, got %s", where, errors.describe(value)) end
  ---@cast other perigee.Buffer
  refuse_pointer(where, other)
  local kind, count = handle.dtype(array), handle.count(array)
  if not buffer.can_hold(other, kind) then
    errors.raise("%s: the buffer holds %s and the array %s; convert with astype", where, other.dtype.name, kind.name)
  elseif other.bytes ~= count * kind.size then
    local message = "%s: the buffer has %.0f bytes, and the array's %.0f %s take %.0f"
    errors.raise(message, where, other.bytes, count, kind.name, count * kind.size)
  elseif outward and other.read_only then
    errors.raise("%s: the buffer is read-only", where)
  end
  return other
end

---@param where string
---@param other perigee.Array
---@param array perigee.Array
---@param outward boolean
---@return perigee.Array target
local function copy_between(where, other, array, outward)
  local target = outward and other or array
  copy_into(where, outward and array or other, target)
  return target
end

---@param where string
---@param array perigee.Array
---@param value any
---@param given perigee.CopyOptions?
---@param outward boolean
---@return perigee.Event?
local function transfer(where, array, value, given, outward)
  handle.check(where, array)
  local chosen = options.check(where, given, COPY_OPTIONS)
  local id = C.perix_array_device(array)
  if host.is(value) then value = host.array_of(where, value) end
  if handle.is(value) then
    id = C.perix_array_device(copy_between(where, value, array, outward))
  elseif type(value) == "table" and not outward then
    copy.assign(where, array, value)
  elseif chosen.async then
    local other = check_buffer(where, array, value, outward)
    local as = { shape = handle.shape(array), dtype = array.dtype, device = array.device, async = true }
    with_temporary(
      where,
      wrap.buffer(where, other, as, wrap.owner_of(where, value, other, chosen.owner)),
      copy_between,
      array,
      outward
    )
  else
    local other = check_buffer(where, array, value, outward)
    status.call(where, outward and C.peri_array_read or C.peri_array_write, array, other.data, other.bytes)
    gc.keep_alive(value)
    gc.keep_alive(chosen)
  end
  return chosen.async and stream.event(stream.current(where, id)) or nil
end

--- Copies in an array (which is broadcast, and whose values must fit), nested tables, or an FFI array or string of the
--- same type and size. Gives the array, or with `async` an event.
---@param array perigee.Array
---@param source any
---@param given perigee.CopyOptions?
---@return perigee.Array|perigee.Event
function copy.copy_from(array, source, given)
  if given ~= nil or not (handle.is(array) and handle.is(source)) then
    return transfer("copy_from", array, source, given, false) or array
  end
  copy_into("copy_from", source, array)
  return array
end

--- Copies out to an array, or to an FFI array of the same type and size. Gives the target, or with `async` an event.
---@param array perigee.Array
---@param target any
---@param given perigee.CopyOptions?
---@return any
function copy.copy_to(array, target, given) return transfer("copy_to", array, target, given, true) or target end

return copy
