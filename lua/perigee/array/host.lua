-- Direct access to an array's memory from the CPU: a:host(), a:with_data() and a:unsafe_ptr().

local bit = require("bit")
local ffi = require("ffi")
local C = require("perigee.clib")
local args = require("perigee.array.args")
local gc = require("perigee.gc")
local ctypes = require("perigee.ctypes")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local cfunctions = require("perigee.cfunctions")
local status = require("perigee.status")

local host = {}

--- What is behind a host view: a flat, 0-based, bounds-checked alias of an array, which keeps its storage alive.
---@class perigee.HostView
---@field _array perigee.Array
---@field _data any
---@field _count number
---@field _short_count integer The count, clamped to int32, which compiled code compares more cheaply.
---@field _access any Points to the storage's host access level: whether the CPU may read, or write, without waiting.
---@field [integer] any

local floor, bxor, tobit, SIGN_BIT = math.floor, bit.bxor, bit.tobit, -2 ^ 31
local STATE = "struct { $ *_data; double _count; int32_t _short_count; const int32_t *_access; peri_array _array; }"
local MAY_READ, MAY_WRITE = C.PERIX_MAY_READ, C.PERIX_MAY_WRITE

--- For each storage that has views, by its address: how many there are, and the dtype of those that need no fence.
---@type table<number, { count: integer, dtype: perigee.DType }?>
local viewed = {}

--- What users hold is a reference to an empty struct that lies at the data, since the FFI converts any struct to its
--- own address. So `ffi.copy(buffer, a:host(), n)` gets the elements.
---@type table<ffi.cdata*, perigee.HostView>
local states = setmetatable({}, { __mode = "k" })

--- For a view that a finalizer uses after the collector has taken its state.
local FREED = { _count = 0, _short_count = 0 }

---@param array perigee.Array
---@return number
local function storage_key(array)
  return tonumber(ffi.cast("uintptr_t", array._storage)) --[[@as number]]
end

---@param held perigee.Array
local function take_back(held)
  if held._storage ~= nil then C.perix_array_unlend(held) end
  C.peri_array_release(held)
end

--- A handle to hold while Lua code has a raw address into the storage. Until it is taken back or collected, work on
--- that storage is synchronous: it ends before the call that queues it returns.
---@param where string
---@param array perigee.Array
---@return perigee.Array
local function lend(where, array)
  local held = handle.Array()
  status.call(where, C.peri_array_share, held, array)
  status.call(where, C.perix_array_lend, held)
  return ffi.gc(held, take_back) --[[@as perigee.Array]]
end

--- The values are weak too, so that work stops being synchronous once all of a view's elements have been collected.
---@type table<perigee.HostView, perigee.Backing>
local view_backings = setmetatable({}, { __mode = "kv" })

---@param view perigee.HostView
---@return perigee.Backing
local function new_backing(view)
  local array = lend("host view", view._array)
  local backing = { _array = array, _access = view._access, const = C.perix_array_is_read_only(array) }
  view_backings[view] = backing
  return backing
end

--- The slow path of an access, which raises an error for a bad index, or else waits for the device.
---@param self perigee.HostView
---@param key any
---@param write boolean
---@return integer
local function check_and_wait(self, key, write)
  local index = args.integer("host view", "the index", key)
  if index < 0 or index >= self._count then
    errors.raise("host view: index %.0f is out of range; there are %.0f elements, counted from 0", index, self._count)
  end
  status.call("host view", C.perix_host_acquire, self._array, write)
  return index
end

--- Whether an access can go straight to memory. A released view is empty, so its access level is never read.
---@param self perigee.HostView
---@param key any
---@param needed integer
---@return boolean
local function is_accessible(self, key, needed)
  if type(key) ~= "number" then return false end
  -- Flipping the sign bits makes the comparison unsigned, so compiled code tests both ends with one branch.
  local inside = tobit(key) == key and bxor(key, SIGN_BIT) < bxor(self._short_count, SIGN_BIT)
    or key >= 0 and key < self._count and floor(key) == key
  return inside and self._access[0] >= needed
end

---@param dtype perigee.DType
---@param fenced boolean
---@return table
local function number_metatable(dtype, fenced)
  local load, store, fence = element.load, element.store, cfunctions.fence
  local meta = {}

  function meta.__index(self, key)
    if not is_accessible(self, key, MAY_READ) then key = check_and_wait(self, key, false) end
    return (load(dtype, self._data, key))
  end

  function meta.__newindex(self, key, value)
    if not is_accessible(self, key, MAY_WRITE) then key = check_and_wait(self, key, true) end
    store("host view", dtype, self._data, key, value)
  end

  if not fenced then return meta end
  return {
    __index = function(self, key)
      fence()
      return (meta.__index(self, key))
    end,
    __newindex = function(self, key, value)
      fence()
      meta.__newindex(self, key, value)
    end,
  }
end

---@param dtype perigee.DType
---@return table
local function struct_metatable(dtype)
  local struct_backing = lazy.require("perigee.array.struct_backing")
  local reference, meta = lazy.require("perigee.array.struct").reference, {}

  function meta.__index(self, key)
    if not is_accessible(self, key, MAY_READ) then key = check_and_wait(self, key, false) end
    local backing = view_backings[self] or new_backing(self)
    -- The FFI can write through the element's address, so taking it counts as a write.
    struct_backing.prepare_access(backing, not backing.const)
    return (reference(backing, dtype.layout, self._data + key))
  end

  function meta.__newindex(self, key, value)
    if not is_accessible(self, key, MAY_WRITE) then key = check_and_wait(self, key, true) end
    element.store("host view", dtype, self._data, key, value)
  end

  return meta
end

---@param dtype perigee.DType
---@param fenced boolean
---@return table
local function metatable_for(dtype, fenced)
  local meta = dtype.kind == "struct" and struct_metatable(dtype) or number_metatable(dtype, fenced)
  local get, set = meta.__index, meta.__newindex
  return {
    __index = function(view, key) return (get(states[view] or FREED, key)) end,
    __newindex = function(view, key, value) set(states[view] or FREED, key, value) end,
    __len = function(view) return (states[view] or FREED)._count end,
    __tostring = function(view) return ("host view of %.0f %s"):format(#view, dtype.name) end,
  }
end

---@param self perigee.HostView
local function release(self)
  local key = storage_key(self._array)
  local views = viewed[key]
  if views then
    views.count = views.count - 1
    viewed[key] = views.count > 0 and views or nil
  end
  self._count, self._short_count = 0, 0
  C.peri_array_release(self._array)
end

--- Pointers to the view's type, by whether it is fenced and then by dtype.
local view_types = { [true] = {}, [false] = {} }

---@param value any
---@return boolean
function host.is(value) return type(value) == "cdata" and states[value] ~= nil end

--- A flat, 0-based alias of a contiguous host or unified array, after waiting for it. Each access is checked, and
--- waits again if it must.
---@param array perigee.Array
---@return { [integer]: any }
function host.view(array)
  handle.check("host", array)
  local dtype = handle.dtype(array)
  local data, access, key = ffi.new("void *[1]"), ffi.new("const int32_t *[1]"), storage_key(array)
  status.call("host", C.perix_host_address, array, data, access)
  local views = viewed[key] or { count = 0, dtype = dtype }
  viewed[key], views.count = views, views.count + 1
  -- The JIT assumes that values of different types never alias, so a view that may alias another type needs a fence.
  local fenced = views.dtype ~= dtype or C.perix_array_is_wrap(array)
  local types = view_types[fenced]
  if not types[dtype] then
    local empty = ffi.metatype(ctypes.typeof("struct {}"), metatable_for(dtype, fenced))
    ctypes.set_name(empty, "perigee_host_view")
    types[dtype] = ctypes.derive("$ *", empty)
  end
  local self = ffi.gc(ctypes.derive(STATE, dtype.ctype)(), release) --[[@as any]]
  status.call("host", C.peri_array_share, self._array, array)
  self._data, self._access, self._count = data[0], access[0], handle.count(array)
  self._short_count = math.min(self._count, 2 ^ 31 - 1)
  local view = ffi.cast(types[dtype], data[0])[0]
  states[view] = self
  status.call("host", C.perix_host_acquire, array, not C.perix_array_is_read_only(array))
  return view
end

--- The array that a host view aliases, as a new handle.
---@param where string
---@param view any
---@return perigee.Array
function host.array_of(where, view)
  local array = handle.share(where, states[view]._array)
  gc.keep_alive(view)
  return array
end

--- Calls `fn(pointer, count)` on a contiguous host or unified array, after waiting for it, and gives `fn`'s results.
--- The pointer is good until `fn` returns, and sees the work that `fn` queues.
---@param array perigee.Array
---@param fn fun(pointer: ffi.cdata*, count: integer): ...
---@return any ...
function host.with_data(array, fn)
  handle.check("with_data", array)
  errors.check_function("with_data", fn)
  local data = ffi.new("void *[1]")
  status.call("with_data", C.perix_host_address, array, data, ffi.new("const int32_t *[1]"))
  local writable = not C.perix_array_is_read_only(array)
  status.call("with_data", C.perix_host_acquire, array, writable)
  local held, dtype = lend("with_data", array), handle.dtype(array)
  local pointer = ffi.cast(writable and dtype.pointer or ctypes.derive("const $ *", dtype.ctype), data[0])
  return errors.finally(function() take_back(held) end, pcall(fn, pointer, handle.count(array)))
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
