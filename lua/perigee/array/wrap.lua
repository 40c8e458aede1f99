-- Arrays over memory that Lua or C code owns, with no copy.

local ffi = require("ffi")
local C = require("perigee.clib")
local anchors = require("perigee.anchors")
local args = require("perigee.array.args")
local buffer = require("perigee.array.buffer")
local ctypes = require("perigee.ctypes")
local device = require("perigee.device")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local host = require("perigee.array.host")
local lazy = require("perigee.lazy")
local options = require("perigee.options")
local status = require("perigee.status")

local wrap = {}

---@class perigee.WrapOptions
---@field shape (integer|integer[])? Needed for a pointer.
---@field strides integer[]? In elements; row-major if left out.
---@field dtype (string|ffi.ctype*)? For bytes, or uint16 that holds a 16-bit float.
---@field owner (ffi.cdata*|userdata|string)? What keeps a pointer's or a reference's memory alive.
---@field device string?
---@field readonly boolean?
---@field async boolean? Calls may return while the device still uses the buffer.

local UNSAFE_OPTIONS =
  { shape = true, strides = "table", dtype = true, device = true, readonly = "boolean", async = "boolean" }
---@type table<string, string|true>
local OPTIONS = { owner = true }
for key, value in pairs(UNSAFE_OPTIONS) do
  OPTIONS[key] = value
end

---@param where string
---@param source perigee.Buffer
---@param wanted any
---@return perigee.DType
local function choose_dtype(where, source, wanted)
  if type(wanted) == "nil" then
    if not source.dtype then errors.raise("%s: untyped memory needs the option 'dtype'", where) end
    return source.dtype
  end
  local chosen = dtype.resolve(where, wanted)
  if not buffer.can_hold(source, chosen) then
    errors.raise(
      "%s: the buffer holds %s, not %s; a:view(dtype) reinterprets bytes",
      where,
      source.dtype.name,
      chosen.name
    )
  end
  return chosen
end

---@param where string
---@param source perigee.Buffer
---@param chosen perigee.DType
---@return integer[]
local function own_shape(where, source, chosen)
  if not source.bytes then errors.raise("%s: a pointer has no size, so it needs the option 'shape'", where) end
  if source.dtype and source.dtype.size == chosen.size then return source.shape end
  if source.bytes % chosen.size ~= 0 then
    errors.raise("%s: %d bytes are not a whole number of %s", where, source.bytes, chosen.name)
  end
  return { source.bytes / chosen.size }
end

--- The strides in bytes, or nil for row-major, and how far the elements reach on each side of the first.
---@param where string
---@param spec any
---@param given integer[]?
---@param size integer
---@return ffi.cdata*? strides
---@return number before
---@return number after
local function measure(where, spec, given, size)
  if given and args.length(where, "strides", given) ~= spec.rank then
    errors.raise("%s: %d strides for %d dimensions", where, #given, spec.rank)
  end
  local strides = ffi.new("int64_t[PERI_MAX_RANK]")
  local before, after, packed, empty = 0, size, size, false
  for d = spec.rank, 1, -1 do
    local extent = tonumber(spec.shape[d - 1])
    local stride = given and args.integer(where, "a stride", args.integer(where, "a stride", given[d]) * size) or packed
    local reach = (extent - 1) * stride
    before, after = before - math.min(reach, 0), after + math.max(reach, 0)
    strides[d - 1], packed, empty = stride, packed * extent, empty or extent <= 0
  end
  return given and strides, empty and 0 or before, empty and 0 or after
end

--- Wraps a buffer that has been described. With no owner, the memory is taken on trust.
---@param where string
---@param source perigee.Buffer
---@param chosen perigee.WrapOptions
---@param owner any
---@return perigee.Array
function wrap.buffer(where, source, chosen, owner)
  local kind = choose_dtype(where, source, chosen.dtype)
  ---@type any
  local spec = ffi.new("peri_array_spec")
  spec.dtype, spec.device = kind.id, device.resolve(where, chosen.device)
  spec.rank = args.shape(where, chosen.shape or own_shape(where, source, kind), spec.shape)
  local strides, before, after = measure(where, spec, chosen.strides, kind.size)
  local room_before, room_after = source.bytes and 0, source.bytes
  if type(owner) ~= "nil" and not source.owns then
    local owned_before, owned_after = buffer.check_owner(where, source, owner)
    room_before, room_after = room_before or owned_before, room_after or owned_after
  end
  if room_after and after > room_after then
    errors.raise("%s: the shape needs %.0f bytes and the buffer has %.0f", where, after, room_after)
  elseif room_before and before > room_before then
    errors.raise(
      "%s: the negative strides reach %.0f bytes before the start of the buffer",
      where,
      before - room_before
    )
  end
  local read_only = chosen.readonly or source.read_only or type(owner) == "string"
  local flags = (read_only and C.PERI_WRAP_READ_ONLY or 0) + (chosen.async and C.PERI_WRAP_ASYNC or 0)
  local array = handle.new()
  status.call(where, anchors.wrap, owner, array, spec, source.data, strides, flags)
  return array
end

--- What keeps a buffer alive: the value itself, or the owner that the user named.
---@param where string
---@param value any
---@param source perigee.Buffer
---@param owner any
---@return any
function wrap.owner_of(where, value, source, owner)
  if source.owns and (type(owner) == "nil" or rawequal(owner, value)) then return value end
  if source.owns then errors.raise("%s: the buffer owns its memory, so it takes no other owner", where) end
  local is_inside = buffer.check_owner(where, source, owner)
  if type(owner) == "cdata" and not is_inside and not ctypes.has_finalizer(owner) then
    local message = "%s: the owner, %s, neither holds the memory nor has a finalizer, so it keeps nothing alive; "
      .. "name the buffer itself, or what ffi.gc gave"
    errors.raise(message, where, errors.describe(owner))
  end
  return owner
end

---@param where string
---@param value any
---@return perigee.Buffer
local function describe(where, value)
  if handle.is(value) or host.is(value) then
    errors.raise("%s: this is Perigee's memory already; gpu.asarray gives an array over it", where)
  end
  local source = buffer.describe(where, value)
  if not source then
    errors.raise("%s: expected an FFI array, struct or pointer, or a string, got %s", where, errors.describe(value))
  end
  return source --[[@as perigee.Buffer]]
end

--- An array over an FFI buffer or a string, which it keeps alive.
---@param value ffi.cdata*|string|userdata
---@param given perigee.WrapOptions?
---@return perigee.Array
function wrap.wrap(value, given)
  local chosen = options.check("wrap", given, OPTIONS)
  local source = describe("wrap", value)
  return wrap.buffer("wrap", source, chosen, wrap.owner_of("wrap", value, source, chosen.owner))
end

--- The alignment of Perigee's own allocations, and the most that ffi.new can then allocate.
local ALIGNMENT, MAX_BUFFER_BYTES = 256, 2 ^ 31 - 1024

--- A new FFI array of zeros, which is aligned for any kernel.
---@param element string|ffi.ctype* A ctype, or the name of a C type or of a dtype.
---@param count integer
---@return ffi.cdata*
function wrap.new_buffer(element, count)
  ---@type any
  local ctype = ctypes.is_ctype(element) and element or type(element) == "string"
    and (dtype.by_name[element] and dtype.by_name[element].ctype
      or lazy.require("perigee.cdef").named("buffer", element) or select(2, pcall(ctypes.typeof, element)))
  local size = ctypes.is_ctype(ctype) and ctypes.describe(ctype).size
  if not size or size == 0 then
    errors.raise("buffer: expected a ctype of a fixed size, or its name, got %s", errors.describe(element))
  end
  count = args.integer("buffer", "the count", count)
  if count < 0 or count * size > MAX_BUFFER_BYTES then
    errors.raise("buffer: the count must be from 0 to %d, as the FFI allocates under 2 GiB; got %.0f",
      MAX_BUFFER_BYTES / size, count)
  end
  local alignment = math.max(ALIGNMENT, ffi.alignof(ctype))
  return ctypes.derive(("$[?] __attribute__((aligned(%d)))"):format(alignment), ctype)(count)
end

--- An array over memory that the caller keeps alive, until it has freed the array and all its views.
---@param value ffi.cdata*|userdata
---@param given perigee.WrapOptions?
---@return perigee.Array
function wrap.unsafe_wrap(value, given)
  local chosen = options.check("unsafe_wrap", given, UNSAFE_OPTIONS)
  local source = describe("unsafe_wrap", value)
  return wrap.buffer("unsafe_wrap", source, chosen, source.owns and value or nil)
end

return wrap
