-- Helpers that work round limits of LuaJIT's compiler. Two of them are lua_CFunctions in the core, and have slower
-- substitutes for a program that does not export LuaJIT's C API.

local ffi = require("ffi")
local C = require("perigee.clib")
local errors = require("perigee.errors")

local cfunctions = {}

---@param name string
---@return function|false|nil
local function find(name)
  return package.loadlib and C.perix_has_cfunctions() and package.loadlib(ffi.string(C.perix_library_path()), name)
end

--- An array's finalizer. Finalizers are never compiled, and an interpreted FFI call would cost more than all the rest
--- of releasing an array.
cfunctions.finalize = find("perix_finalize") or C.peri_array_release

local fence_byte = ffi.new("char[1]")

--- A compiler barrier. LuaJIT assumes that accesses of different types never alias, but moves none across this call.
function cfunctions.fence() ffi.fill(fence_byte, 1) end

---@param ... table
---@return integer
local function count_in_lua(...)
  local count = 0
  for _, entries in ipairs({ ... }) do
    for _ in pairs(entries) do count = count + 1 end
  end
  return count
end
jit.off(count_in_lua)

--- In a long trace, LuaJIT before April 2022 can compile `next` to code that crashes. Later releases of 2.1.0-beta3
--- cannot be told from those.
local NEXT_IS_SAFE = jit.version_num > 20100

--- How many keys some tables have in all. The core's count reads LuaJIT's own structures, so it is tested first.
---@type fun(...: table): integer
local count_keys = not NEXT_IS_SAFE and ffi.abi("gc64") and find("perix_count_keys") or count_in_lua
if count_keys({ 1, false, [9] = 1, key = 1, absent = nil }, {}) ~= 4 then count_keys = count_in_lua end

--- Set where each test below costs a call of this, so that one call for several tables is faster.
cfunctions.count_keys = not NEXT_IS_SAFE and count_keys or nil

--- The parser allows only so many nested calls.
local MAX_UNROLLED = 32

---@param count integer
---@return fun(entries: table): boolean
local function surplus_test(count)
  if not NEXT_IS_SAFE or count > MAX_UNROLLED then return function(entries) return count_keys(entries) > count end end
  local step_past = ("next(t, ("):rep(count) .. "next(t)" .. ("))"):rep(count)
  local source = "local next, type = ...; return function(t) return type((%s)) ~= 'nil' end"
  return assert(loadstring(source:format(step_past), errors.GENERATED .. "keys"))(next, type)
end

--- `has_more[n](t)` tells whether a table that is known to have n keys has any more. The tests contain no loop, because
--- an inner loop would keep the caller's own loop from being compiled.
---@type table<integer, fun(entries: table): boolean>
cfunctions.has_more = setmetatable({}, {
  __index = function(tests, count)
    tests[count] = surplus_test(count)
    return tests[count]
  end,
})

return cfunctions
