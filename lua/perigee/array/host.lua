-- The CPU's direct ways into an array's memory: a:host(), a:with_data() and a:unsafe_ptr().

local ffi = require("ffi")
local C = require("perigee.library")
local args = require("perigee.array.args")
local collector = require("perigee.collector")
local ctypes = require("perigee.ctypes")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local recording = require("perigee.recording")
local status = require("perigee.status")

local host = {}

--- A flat, 0-based, bounds-checked alias of an array, which keeps its storage alive. `#h` is its length.
---@class perigee.HostView
---@field _array perigee.Array
---@field _data any
---@field _count number
---@field _clearance any
---@field [integer] any

local floor = math.floor
local MAY_READ, MAY_WRITE = C.PERIX_MAY_READ, C.PERIX_MAY_WRITE

--- A struct element is handed out as a reference, which keeps nothing alive by itself.
---@type table<ffi.cdata*, perigee.HostView>
local referenced = setmetatable({}, { __mode = "k" })

--- The arrays whose pointers with_data has lent.
---@type table<perigee.Array, true>
local lent = setmetatable({}, { __mode = "k" })

---@param array perigee.Array
---@param id integer
---@return boolean
local function is_allocated_on(array, id)
  return array._storage ~= nil and C.perix_array_device(array) == id and not C.perix_array_is_wrap(array)
end

--- Whether Lua may hold an address in the device's own memory that no check guards.
---@param id integer
---@return boolean
function host.has_lent(id)
  for array in pairs(lent) do
    if is_allocated_on(array, id) then return true end
  end
  for _, view in pairs(referenced) do
    if is_allocated_on(view._array, id) then return true end
  end
  return false
end

---@type table<perigee.HostView, true>
local views = setmetatable({}, { __mode = "k" })

local Clearance = ctypes.typeof("int32_t *")

---@param view perigee.HostView
local function revoke(view)
  if view._count > 0 then ffi.cast(Clearance, view._clearance)[0] = C.PERIX_MUST_WAIT end
end

--- Makes the next access through each view ask the core, which refuses it during a recording.
function host.revoke_views()
  for view in pairs(views) do revoke(view) end
end

--- The slow path of an access: words the error, or waits for the device.
---@param self perigee.HostView
---@param key any
---@param write boolean
---@return integer
local function admit(self, key, write)
  local index = args.integer("host view", "the index", key)
  if index < 0 or index >= self._count then
    errors.raise("host view: index %.0f is out of range; there are %.0f elements, counted from 0", index, self._count)
  end
  status.call("host view", C.perix_host_clear, self._array, write)
  return index
end

--- Whether an access can go straight to memory. A released view has no elements, so its clearance is never read.
---@param self perigee.HostView
---@param key any
---@param needed integer
---@return boolean
local function is_clear(self, key, needed)
  return type(key) == "number" and key >= 0 and key < self._count and floor(key) == key and self._clearance[0] >= needed
end

---@param dtype perigee.DType
---@return table
local function metatable_for(dtype)
  local load, store = element.load, element.store
  local meta = {}

  function meta.__index(self, key)
    if not is_clear(self, key, MAY_READ) then key = admit(self, key, false) end
    return (load(dtype, self._data, key))
  end

  function meta.__newindex(self, key, value)
    if not is_clear(self, key, MAY_WRITE) then key = admit(self, key, true) end
    store("host view", dtype, self._data, key, value)
  end

  if dtype.kind == "struct" then
    -- The reference may be written through, so taking it counts as a write.
    function meta.__index(self, key)
      if not is_clear(self, key, MAY_WRITE) then
        local writable = self._count > 0 and not C.perix_array_is_read_only(self._array)
        key = admit(self, key, writable)
        if not writable then return (load(dtype, self._data, key)) end
      end
      local reference = self._data[key]
      referenced[reference] = self
      return reference
    end
  end

  function meta.__len(self) return self._count end

  function meta.__tostring(self) return ("host view of %.0f %s"):format(self._count, dtype.name) end

  function meta.__gc(self)
    self._count = 0
    C.peri_array_release(self._array)
  end

  return meta
end

--- The view's ctype for each dtype, and the set of those ctypes' numbers.
local view_types, view_ids = {}, {}

---@param value any
---@return boolean
function host.is(value) return type(value) == "cdata" and view_ids[tonumber(ctypes.typeof(value))] == true end

--- A flat, 0-based alias of a contiguous host or unified array. Each access is checked, and waits if it must.
---@param array perigee.Array
---@return perigee.HostView
function host.view(array)
  handle.check("host", array)
  local dtype = handle.dtype(array)
  if not view_types[dtype] then
    local layout = "struct { $ *_data; double _count; const int32_t *_clearance; peri_array _array; }"
    view_types[dtype] = ffi.metatype(ctypes.typeof(layout, dtype.ctype), metatable_for(dtype))
    view_ids[tonumber(view_types[dtype])] = true
  end
  local data, clearance = ffi.new("void *[1]"), ffi.new("const int32_t *[1]")
  local self = view_types[dtype]()
  status.call("host", C.perix_host_address, array, data, clearance)
  status.call("host", C.peri_array_share, self._array, array)
  self._data, self._clearance, self._count = data[0], clearance[0], handle.count(array)
  views[self] = true
  if recording.current then revoke(self) end
  return self
end

--- The array that a host view aliases, as a new handle.
---@param where string
---@param view perigee.HostView
---@return perigee.Array
function host.array_of(where, view)
  local array = handle.share(where, view._array)
  collector.keep_alive(view)
  return array
end

--- Calls `fn(pointer, count)` on a contiguous host or unified array, after waiting for it, and gives `fn`'s results.
--- The pointer is good until `fn` returns.
---@param array perigee.Array
---@param fn fun(pointer: ffi.cdata*, count: integer): ...
---@return any ...
function host.with_data(array, fn)
  handle.check("with_data", array)
  errors.check_function("with_data", fn)
  local data, held = ffi.new("void *[1]"), handle.Array()
  status.call("with_data", C.perix_host_address, array, data, ffi.new("const int32_t *[1]"))
  local writable = not C.perix_array_is_read_only(array)
  status.call("with_data", C.perix_host_clear, array, writable)
  status.call("with_data", C.peri_array_share, held, array)
  lent[held] = true
  local dtype = handle.dtype(array)
  local pointer = ffi.cast(writable and dtype.pointer or ctypes.derive("const $ *", dtype.ctype), data[0])
  return errors.finally(function() C.peri_array_release(held) end, pcall(fn, pointer, handle.count(array)))
end

--- The address of the first element, after waiting for the array. It keeps nothing alive, and Perigee does not see what
--- is done through it.
---@param array perigee.Array
---@return ffi.cdata*
function host.unsafe_ptr(array)
  handle.check("unsafe_ptr", array)
  local data = ffi.new("void *[1]")
  status.call("unsafe_ptr", C.peri_array_pointer, array, data)
  return ffi.cast(handle.dtype(array).pointer, data[0])
end

return host
