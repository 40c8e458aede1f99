-- Element types: a Lua copy of the core's table of dtypes, to which each FFI struct is added at its first use.

local ffi = require("ffi")
local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local lazy = require("perigee.lazy")
local status = require("perigee.status")

local dtype = {}

---@class perigee.DType
---@field id integer
---@field name string
---@field kind "bool"|"signed"|"unsigned"|"float"|"complex"|"struct"
---@field size integer
---@field half boolean The host holds it as the bits in a uint16_t.
---@field ctype ffi.ctype*
---@field pointer ffi.ctype*
---@field cell ffi.ctype* A C array of one element. A value of this type is called a cell.
---@field buffer ffi.ctype* A variable-length array, which must be passed to C: LuaJIT's optimiser can remove one that
--- is only indexed, and then rebuilds it with the wrong size when it leaves the compiled code.
---@field layout perigee.CType
---@field shown string|ffi.ctype* What `a.dtype` gives.

---@type table<integer, perigee.DType>
dtype.by_id = {}
---@type table<string, perigee.DType>
dtype.by_name = {}

local KINDS = { [0] = "bool", "signed", "unsigned", "float", "complex", "struct" }

---@param id integer
---@param ctype ffi.ctype*
---@return perigee.DType
local function add(id, ctype)
  local info = C.perix_dtype_describe(id)
  local name, kind = ffi.string(info.name), KINDS[tonumber(info.kind)]
  dtype.by_id[id] = {
    id = id,
    name = name,
    kind = kind,
    size = info.size,
    half = kind == "float" and info.size == 2,
    ctype = ctype,
    pointer = ctypes.derive("$ *", ctype),
    cell = ctypes.derive("$[1]", ctype),
    buffer = ctypes.derive("$[?]", ctype),
    layout = ctypes.describe(ctype),
    shown = kind == "struct" and ctype or name,
  }
  return dtype.by_id[id]
end

---@type table<string, perigee.DType>
local by_kind_and_size = {}
for id = 0, math.huge do
  local info = C.perix_dtype_describe(id)
  if info == nil then break end
  local entry = add(id, ctypes.typeof(ffi.string(info.host_type)))
  dtype.by_name[entry.name] = entry
  if not entry.half then by_kind_and_size[entry.kind .. entry.size] = entry end
end

--- What new arrays of floats hold, unless their options say otherwise.
dtype.default = dtype.by_name.float32

---@type table<integer, perigee.DType>
local structs = {}

--- The dtype that holds values of an FFI type, if there is one.
---@param layout perigee.CType
---@return perigee.DType?
function dtype.of_layout(layout)
  local kind = layout.kind
  if kind ~= "struct" and kind ~= "union" then
    return by_kind_and_size[(kind == "enum" and "signed" or kind) .. tostring(layout.size)]
  end
  if not structs[layout.id] and (layout.size or 0) > 0 then
    local ctype, id_cell = ctypes.of_id(layout.id), ffi.new("peri_dtype[1]")
    status.call("dtype", C.peri_dtype_define, ctypes.name(layout), layout.size, ffi.alignof(ctype), id_cell)
    structs[layout.id] = add(id_cell[0], ctype)
  end
  return structs[layout.id]
end

--- The dtype that a number takes where a float is needed: float32 for bool and for 8- and 16-bit integers, and float64
--- for wider ones. A float or a complex keeps its own.
---@param kind perigee.DType Not a struct.
---@return perigee.DType
function dtype.float_of(kind) return dtype.by_id[C.perix_float_dtype(kind.id)] end

--- Hints for names that lack a size. Going by spelling would suggest float16 for "float", and int8 for "int".
local UNSIZED = {
  half = "'float16'",
  float = "'float32' or 'float64'",
  double = "'float64'",
  int = "'int32' or 'int64'",
  long = "'int64'",
  complex = "'complex64' or 'complex128'",
}

--- A dtype as users give it: a name, which may be a declared struct's, or a ctype.
---@param where string
---@param value any
---@return perigee.DType
function dtype.resolve(where, value)
  local found = dtype.by_name[value] or ctypes.is_ctype(value) and dtype.of_layout(ctypes.referent(value))
  if found then return found end
  if type(value) == "string" then
    local named = not UNSIZED[value] and lazy.require("perigee.cdef").named(where, value)
    local layout = named and ctypes.describe(named)
    if layout and (layout.fields or layout.enumerators) then return dtype.resolve(where, named) end
    local hint = UNSIZED[value] and "; write " .. UNSIZED[value] or errors.suggest(value, dtype.by_name)
    errors.raise("%s: unknown dtype '%s'%s", where, value, hint)
  end
  errors.raise(
    "%s: expected a dtype's name or the ctype of a struct of fixed size, got %s",
    where,
    errors.describe(value)
  )
  return found --[[@as perigee.DType]]
end

---@param where string
---@param name any
---@return perigee.DType
local function default_named(where, name)
  if name ~= "float32" and name ~= "float64" then
    errors.raise('%s: expected "float32" or "float64", got %s', where, errors.describe(name))
  end
  return dtype.by_name[name]
end

--- Chooses the default float for this Lua state, and gives the name of the one before.
---@param name "float32"|"float64"
---@return string
function dtype.set_default(name)
  local before = dtype.default
  dtype.default = default_named("set_dtype", name)
  return before.name
end

--- Calls `fn` with that default, and gives its results. All coroutines share the default, so `fn` cannot yield.
---@param name "float32"|"float64"
---@param fn function
---@param ... any
---@return any ...
function dtype.with_default(name, fn, ...)
  errors.check_function("with_dtype", fn)
  local before, whole = dtype.default, lazy.require("perigee.no_yield")
  dtype.default = default_named("with_dtype", name)
  return errors.finally(function() dtype.default = before end, whole.pcall("with_dtype", fn, ...))
end

--- The dtype for storing Lua values in a new array. If the options name an enum, it takes that one's names.
---@param kind perigee.DType What the options have resolved to.
---@param options perigee.Options?
---@return perigee.DType
function dtype.with_enumerators(kind, options)
  local given = options and options.dtype
  if not given or kind.kind ~= "signed" or dtype.by_name[given] then return kind end
  local ctype = type(given) == "string" and lazy.require("perigee.cdef").named("dtype", given) or given
  return setmetatable({ layout = ctypes.referent(ctype --[[@as ffi.ctype*]]) }, { __index = kind })
end

return dtype
